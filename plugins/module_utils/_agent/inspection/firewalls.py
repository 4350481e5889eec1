"""Finds what on the host would stop the traffic of other nodes, or of pods."""

from __future__ import annotations

import os
import re

from .. import system

HOOKS = ("input", "forward")
#: On the rules that we add to somebody else's.
COMMENT = "muster.kube"
_ANYWHERE = ("0.0.0.0/0", "::/0")


def found(root: str = "") -> dict[str, list[str]]:
    """For each firewall, which of input and forward it shuts. A chain of nftables is named as `nft inet filter a`."""

    def is_active(unit: str) -> bool:
        # systemd keeps this link, for journald, as long as the unit is active.
        return os.path.lexists(f"{root}/run/systemd/units/invocation:{unit}")

    shut = {"firewalld": list(HOOKS)} if is_active("firewalld.service") else {}
    # Ubuntu's ufw.service is active even while ufw is off.
    enabled = re.search(r"^ENABLED=[\"']?yes", system.read(f"{root}/etc/ufw/ufw.conf"), re.MULTILINE | re.IGNORECASE)
    if enabled and system.matching("/usr/sbin/ufw", root):
        shut["ufw"] = list(HOOKS)
    listed = {hook: system.attempt("iptables", "--wait", "5", "--list-rules", hook.upper()) or "" for hook in HOOKS}
    shut["iptables"] = [hook for hook in HOOKS if iptables_shuts(listed[hook], policy_is_ufws="ufw" in shut)]
    if is_active("nftables.service"):
        for chain, hook in nft_chains(system.attempt("nft", "list", "chains") or "").items():
            if nft_shuts(system.attempt("nft", "--stateless", "list", "chain", *chain.split()) or ""):
                shut[f"nft {chain}"] = [hook]
    return {name: hooks for name, hooks in shut.items() if hooks}


def iptables_shuts(rules: str, *, policy_is_ufws: bool) -> bool:
    """From what `iptables --list-rules CHAIN` prints."""
    catch_all = re.search(r'^-A \w+ (-m comment --comment ("[^"]*"|\S+) )?-j (DROP|REJECT)\b', rules, re.MULTILINE)
    return bool(catch_all or (re.search(r"^-P \w+ DROP", rules, re.MULTILINE) and not policy_is_ufws))


def nft_chains(listed: str) -> dict[str, str]:
    """The hook of each, from what `nft list chains` prints. Those that iptables manages are left to it."""
    return {
        f"{family} {table} {chain}": hook
        for family, table, body in re.findall(
            r"^table (ip6?|inet) ([\w-]+) \{(.*?)^\}", listed, re.MULTILINE | re.DOTALL
        )
        for chain, hook in re.findall(r"chain ([\w-]+) \{[^}]*?type filter hook (input|forward) ", body)
        if table != "firewalld" and (family == "inet" or (table, chain) != ("filter", hook.upper()))
    }


def nft_shuts(chain: str) -> bool:
    return re.search(r"policy drop;|^\s*((counter|log)\b.* )?(drop|reject)\b", chain, re.MULTILINE) is not None


def ufw_rules(root: str = "") -> dict[str, bool]:
    """Each rule that allows something, in the words of ufw's command line, and whether it is ours."""
    saved = "".join(system.read(f"{root}/etc/ufw/{name}.rules") for name in ("user", "user6"))
    rules = {}
    for route, protocol, ports, target, source, comment in re.findall(
        r"^### tuple ### (route:)?allow (\S+) (\S+) (\S+) any (\S+) in(?: comment=(\w+))?$", saved, re.MULTILINE
    ):
        ends = "from {} to {}".format(*("any" if each in _ANYWHERE else each for each in (source, target)))
        words = [route and "route", "allow", protocol != "any" and f"proto {protocol}", ends]
        rules[" ".join(filter(None, [*words, ports != "any" and f"port {ports}"]))] = comment == COMMENT.encode().hex()
    return rules
