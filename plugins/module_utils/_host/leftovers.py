"""What another pod network has left on a host, which the runtime would use in place of the cluster's."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable
from ipaddress import ip_address, ip_network

from .._agent import layout
from . import routed
from .context import HostContext
from .model import HostPlan
from .parts import File
from .reading import Findings

#: Their addresses and routes would draw the pods' traffic. Whoever needs one makes it again.
_LINKS = (layout.BRIDGE, "flannel.1")


def _configs(paths: Iterable[str]) -> list[str]:
    """In the order in which the runtime tries them. It loads only the first."""
    return sorted(
        path
        for path in paths
        if posixpath.dirname(path) == layout.CNI_CONFIG and path.endswith((".conf", ".conflist", ".json"))
    )


def clear(plan: HostPlan, context: HostContext, cni: list[File], findings: Findings) -> None:
    facts, built = context.facts, context.built
    ours = _configs(file.path for file in cni)
    owned = facts.parts["kubelet"]["files"] if context.notes else {}
    theirs = [path for path in _configs(facts.files) if path not in (*ours, *owned) and (not ours or path < ours[0])]
    if context.notes or facts.foreign:
        # Its pods use that network, which may be meant: Multus puts itself first.
        if theirs and ours:
            findings.warnings.append(
                f"{theirs[0]} comes before {posixpath.basename(ours[0])}, and the runtime loads only the first. "
                "Remove it, unless pods are meant to use it."
            )
        return
    # In a cluster that was built elsewhere, the host may have been given its network beforehand.
    if not ours and (not built or built.adopted):
        return
    plan.set_aside = theirs
    plan.mends += [f"set {path} aside" for path in theirs]
    addresses = {each["device"]: routed.address_of(each) for each in facts.networks if each["device"] in _LINKS}
    if not facts.bridge_ports:
        plan.delete_links = sorted(addresses)
        plan.mends += [f"delete the unused {name} ({addresses[name]})" for name in plan.delete_links]
    elif layout.BRIDGE in addresses and not _suits(addresses[layout.BRIDGE], context):
        findings.problems.append(
            f"The bridge {layout.BRIDGE} has the address {addresses[layout.BRIDGE]} of another pod network, and "
            f"{len(facts.bridge_ports)} containers are still attached to it. Stop them, then run: ip link delete "
            f"{layout.BRIDGE}"
        )


def _suits(address: str, context: HostContext) -> bool:
    built, place = context.built, routed.own_place(context)
    if built and built.node_subnet and place:
        return ip_address(address) in routed.pods_of(routed.address_of(place), built.node_subnet, built.pod_subnet)
    return not built or any(ip_address(address) in ip_network(each) for each in built.pod_subnet.split(","))
