"""What a run does besides the plan: certificates, leftovers, and pods that are stuck on dead members."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from .._clients.kubernetes import Cluster
from .._cluster.drain import tenants
from .._cluster.serving import approve_renewals
from .._job.cleanup import clean_up
from .._module import Reporter
from .._pool.model import Node, PoolRecord
from .._pool.planning.power import OUT_OF_SERVICE
from .._values import listed


def renew_and_clean(cluster: Cluster, report: Reporter, *, jobs_too: bool, check_mode: bool) -> bool:
    """Before the waves, so that a roll that keeps failing cannot let certificates expire."""
    approved = approve_renewals(cluster, check_mode=check_mode)
    removed = clean_up(cluster, None, check_mode=check_mode) if jobs_too else []
    if approved:
        report.progress(f"Serving certificates to renew: {listed(approved)}")
    if removed:
        report.progress(f"Leftovers of jobs to remove: {listed(item['name'] for item in removed)}")
    return bool(approved or removed)


def warn_of_stuck_pods(
    cluster: Cluster, records: Iterable[PoolRecord], nodes: Mapping[str, Node], report: Reporter
) -> None:
    for record in records:
        retiring = (nodes.get(member.node) for member in record.members.values() if member.state == "retiring")
        for node in (node for node in retiring if node and not node.ready and OUT_OF_SERVICE not in node.taints):
            if pods := sorted(map(str, tenants(cluster, [node.name]))):
                report.warn(
                    f"Pool '{record.spec.name}': {listed(pods, 20)} {'are' if pods[1:] else 'is'} still stuck on "
                    f"{node.name}, which is dead. Once you know that the machine is off, free them with: kubectl "
                    f"taint node {node.name} node.kubernetes.io/out-of-service:NoExecute"
                )
