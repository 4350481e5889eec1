"""muster_maintenance on a control-plane host. Its owner may switch it off at any time, so it counts as down."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..._agent.control_plane import quorum
from ..._cluster.nodes import find_nodes
from ..._errors import InputError
from ..._pool.model import Member, Step
from ..._values import listed
from ..config.spec import CONTROL_PLANE
from ..run import ClusterRun
from ..state import Design


def _can_spare(design: Design) -> int:
    return len(design.addresses) - quorum.majority(len(design.addresses))


def away(run: ClusterRun, design: Design, members: Mapping[str, Member]) -> list[str]:
    """The hosts that are in maintenance after this round. A timer's run brings none back."""
    stay = design.addresses if run.declaration.playbook == "reconcile" else design.roster.down
    return [
        host
        for host in design.addresses
        if host in run.declaration.in_maintenance or (members[host].maintenance and host in stay)
    ]


def steps(run: ClusterRun, design: Design, members: Mapping[str, Member]) -> dict[str, Step]:
    """For the hosts that are still to be drained."""
    hosts = [host for host in design.addresses if host in run.declaration.in_maintenance]
    if not (hosts and design.answers) or run.declaration.playbook == "reconcile":
        return {}
    if len(hosts) > max(_can_spare(design), 1):
        raise InputError(
            "muster_maintenance",
            f"is set for {listed(hosts)}, and etcd can do without {_can_spare(design)} of its {len(design.addresses)} "
            "members. Take them in turn.",
        )
    nodes, found = find_nodes(run.cluster, [members[host].node for host in hosts]), {}
    for host in hosts:
        member, is_off = members[host], host in design.roster.down
        if not member.maintenance or (member.node in nodes and not nodes[member.node].cordoned):
            found[host] = Step(
                CONTROL_PLANE,
                "maintenance",
                member.machine,
                member.node,
                "",
                "muster_maintenance is set",
                dead=is_off,
                heals=is_off,
                may_strand_pods=True,
                host=host,
            )
    return found


def put_off(run: ClusterRun, design: Design, hosts_away: Sequence[str], due: Mapping[str, Step]) -> list[str]:
    """The working hosts that etcd cannot spare as well. What would not wait for a window does not wait for this."""
    waiting = [host for host, step in due.items() if step.needs_window]
    if not (hosts_away and waiting) or len(hosts_away) < _can_spare(design):
        return []
    run.report.warn(
        f"The control plane puts off its changes to {listed(waiting)}, since it cannot spare another host while "
        f"{listed(hosts_away)} is in maintenance."
    )
    return waiting
