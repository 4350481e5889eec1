"""Finds the host's firewalls, from files alone: asking each tool, or systemd, would slow every run."""

from __future__ import annotations

import os
import re

from .. import system

#: Services that load a file of rules. Debian and RHEL ship files that let everything in.
_LOADERS = {
    "nftables.service": ("/etc/nftables.conf", "/etc/sysconfig/nftables.conf"),
    "iptables.service": ("/etc/sysconfig/iptables",),
    "netfilter-persistent.service": ("/etc/iptables/rules.v4",),
}
_SHUTS_INPUT = r"hook input\b[^}]*?policy drop|^:INPUT DROP|^-A INPUT -j (?:DROP|REJECT)"


def found(root: str = "") -> dict[str, list[list[int]]]:
    """For each, the ranges of ports that its rules name. `root` is where the host's files are."""

    def read(*patterns: str) -> str:
        text = "\n".join(system.read(root + path) for pattern in patterns for path in system.matching(pattern, root))
        return re.sub(r"#.*", "", text)

    def is_active(unit: str) -> bool:
        # systemd keeps this link, for journald, as long as the unit is active.
        return os.path.lexists(f"{root}/run/systemd/units/invocation:{unit}")

    rules = {}
    if is_active("firewalld.service"):
        # firewalld's own services of these names hold the kubelet's usual port.
        rules["firewalld"] = re.sub(
            r'name="(?:kubelet|kube-worker)"', 'port="10250"', read("/etc/firewalld/zones/*.xml")
        )
    # Ubuntu's ufw.service is active even while ufw is off.
    enabled = re.search(r"^ENABLED=[\"']?yes", read("/etc/ufw/ufw.conf"), re.MULTILINE | re.IGNORECASE)
    if enabled and system.matching("/usr/sbin/ufw", root):
        rules["ufw"] = read("/etc/ufw/user.rules")
    for unit, files in _LOADERS.items():
        if is_active(unit) and re.search(_SHUTS_INPUT, text := read(*files), re.MULTILINE):
            rules[unit.partition(".")[0]] = text
    return {name: _ports(text) for name, text in rules.items()}


def _ports(rules: str) -> list[list[int]]:
    lists = re.findall(r"(?:dports? |\bport=)[ \"{]*(\d[\d ,:-]*)", rules)
    ranges = (each for written in lists for each in re.findall(r"(\d+)(?:[:-](\d+))?", written))
    return [[int(first), int(last or first)] for first, last in ranges]
