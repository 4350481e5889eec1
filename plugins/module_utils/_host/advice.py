"""Warnings about a host that will work, but perhaps not as its user expects."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator

from .._agent import layout
from .._agent.model import Facts
from .._values import Version
from .context import HostContext
from .kubelet import removals
from .model import HostPlan

_OPENING = {
    "firewalld": " (firewall-cmd --permanent --add-port={port}/tcp, then firewall-cmd --reload)",
    "ufw": " (ufw allow {port}/tcp)",
}


def warnings(plan: HostPlan, context: HostContext, kubelet: Version) -> Iterator[str]:
    spec = context.spec
    networks = _cni_configs(plan, context)
    if len(networks) > 1 and (spec.cni_config or spec.cni_config_dir):
        yield f"{layout.CNI_CONFIG} holds {', '.join(networks)}, and containerd loads only the first."
    if plan.level == "join" and not plan.config.get("clusterDNS") and not spec.standalone:
        yield "The cluster's DNS address was not found. Set kubelet_cluster_dns."
    if spec.register_node:
        yield from _firewalls(plan, context.facts)
    yield from drop_ins(context.facts, layout.KUBELET)
    if spec.runtime == "containerd":
        yield from drop_ins(context.facts, layout.CONTAINERD)
    dropped = removals.lacking((plan.notes["inherited"] or {}).get("flags", []), kubelet)
    if dropped and (kubelet != context.installed_version or not context.notes):
        yield (
            f"The kubelet that was taken over had {', '.join(dropped)}, which kubelet {kubelet} no longer has. "
            "The role leaves that out."
        )


def drop_ins(facts: Facts, unit: str) -> Iterator[str]:
    variables = "kubelet_extra_args or kubelet_proxy" if unit == layout.KUBELET else "containerd_service_overrides"
    if paths := [path for path in facts.drop_ins if f"/{unit}.d/" in path]:
        yield (
            f"{unit} is changed by {', '.join(paths)}, which the role did not write and leaves alone. This host may "
            f"differ from the others. Remove that, and use {variables} instead."
        )


def _firewalls(plan: HostPlan, facts: Facts) -> Iterator[str]:
    """A node behind one is Ready all the same, since it is the kubelet that calls the API server for that."""
    port = plan.config["port"]
    for name, ranges in facts.firewalls.items():
        if plan.level == "join" or not any(first <= port <= last for first, last in ranges):
            how = _OPENING.get(name, "")
            yield (
                f"The firewall {name} is active, and the role opens no ports. Logs, exec and metrics need {port}/tcp"
                f"{how.format(port=port)}. Also open 30000-32767 for NodePort Services and the pod network's ports, "
                "such as 8472/udp or 4789/udp for VXLAN and 179/tcp for BGP, and allow forwarding for pods."
            )


def _cni_configs(plan: HostPlan, context: HostContext) -> list[str]:
    """Those that the host will have."""
    written = {file.path for change in plan.changes for file in change.write}
    removed = {path for change in plan.changes for path in change.remove}
    return sorted(
        posixpath.basename(path)
        for path in {*context.facts.files, *written} - removed
        if posixpath.dirname(path) == layout.CNI_CONFIG and path.endswith((".conf", ".conflist", ".json"))
    )
