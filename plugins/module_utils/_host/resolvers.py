"""Gives pods the host's real name servers. One on loopback is, to a pod, the pod itself: CoreDNS would ask itself."""

from __future__ import annotations

import re

from .._agent import layout
from .context import HostContext
from .kubelet import flags
from .model import HostPlan
from .parts import File
from .reading import Findings

_ANY = re.compile(r"^[ \t]*nameserver[ \t]+\S", re.MULTILINE)
_LOOPBACK = re.compile(r"^[ \t]*nameserver[ \t]+(127\.[\d.]+|0\.0\.0\.0|::1?)(?![\w:]).*\n?", re.MULTILINE)


def choose(plan: HostPlan, context: HostContext, arguments: list[str], findings: Findings) -> list[File]:
    """Sets resolvConf in the plan's config. Returns that file, if it is one of ours."""
    texts, spec = context.facts.resolv_confs, context.spec
    local = _LOOPBACK.findall(texts.get(layout.RESOLV_CONF, ""))
    is_chosen = any("resolvConf" in config for config in spec.configs.values())
    if not local or is_chosen or plan.config.get("resolvConf", layout.RESOLV_CONF) != layout.RESOLV_CONF:
        return []
    upstream = [path for path in layout.RESOLV_CONFS if _ANY.search(_LOOPBACK.sub("", texts.get(path, "")))]
    # systemd-resolved may learn its servers later.
    if "127.0.0.53" in local and layout.RESOLVED in texts and not _LOOPBACK.search(texts[layout.RESOLVED]):
        upstream.insert(0, layout.RESOLVED)
    if whole := [path for path in upstream if not _LOOPBACK.search(texts[path])]:
        plan.config["resolvConf"] = whole[0]
    elif upstream:
        plan.config["resolvConf"] = layout.POD_RESOLV_CONF
        heading = f"# Written by muster.kube from {upstream[0]}, without the name servers on loopback.\n"
        return [File(layout.POD_RESOLV_CONF, heading + _LOOPBACK.sub("", texts[upstream[0]]))]
    elif not spec.standalone and "resolv-conf" not in dict(flags.pairs(arguments)):
        # To refuse a node that is already in service would only keep every other change from it.
        (findings.warnings if context.notes else findings.problems).append(
            f"{layout.RESOLV_CONF} names only {local[0]}, which a pod cannot reach, so the cluster's DNS would fail "
            f"once CoreDNS runs here. Add a server that pods reach: echo 'nameserver ADDRESS' >> {layout.RESOLV_CONF}. "
            "Or set kubelet_config.resolvConf to a file that names one."
        )
    return []
