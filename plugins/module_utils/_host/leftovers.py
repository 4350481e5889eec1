"""What another pod network has left on a host, which the runtime would use in place of the cluster's."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable
from ipaddress import ip_network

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
    # A node that joins again may still have its own.
    wanted = re.findall(r'"subnet": *"([^"]+)"', "".join(str(file.content) for file in cni if file.path in ours))
    links = {each["device"]: routed.subnet_of(each) for each in facts.networks if each["device"] in _LINKS}
    links = {name: subnet for name, subnet in links.items() if str(subnet) not in wanted}
    if not facts.bridge_ports:
        plan.delete_links = sorted(links)
        plan.mends += [f"delete the unused {name} ({links[name]})" for name in plan.delete_links]
    elif built and (subnet := links.get(layout.BRIDGE)):
        # An add-on gives the node its share of the pod subnet only later.
        may_suit = not wanted and any(subnet.overlaps(ip_network(each)) for each in built.pod_subnet.split(","))
        if not may_suit:
            findings.problems.append(
                f"The bridge {layout.BRIDGE} is on {subnet}, of another pod network, and containers are still attached "
                f"to it. Stop them, then run: ip link delete {layout.BRIDGE}"
            )
