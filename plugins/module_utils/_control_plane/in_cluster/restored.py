"""After a restore, makes the Nodes and the pools' records agree with the hosts as they are now."""

from __future__ import annotations

import time
from collections.abc import Callable

from ..._clients.kubernetes import Cluster, path
from ..._cluster.built import PROXY_LISTS
from ..._cluster.lock import LEASE
from ..._cluster.nodes import edit_nodes, list_nodes
from ..._cluster.records import Records
from ..._labels import CONTROL_PLANE_LABEL, SYSTEM_NAMESPACE
from ..._module import Reporter
from ..._pool.model import Member, PoolRecord
from ..._pool.options.spec import PoolSpec
from ..._values import listed
from ..operations.restore import Stopped


def correct_records(
    cluster: Cluster, restored: Stopped, declared: Callable[[str], PoolSpec | None], report: Reporter
) -> None:
    """`declared` gives a pool of muster_pools by its name."""
    cluster.delete(path("leases", LEASE, namespace=SYSTEM_NAMESPACE))
    nodes, staying = list_nodes(cluster), {restored.hosts[host].node_name for host in restored.roster.members}
    gone = {name for name, node in nodes.items() if CONTROL_PLANE_LABEL in node.labels}
    gone = (gone | _correct_pools(Records(cluster), restored, declared, report)) - staying
    for name in sorted(gone):
        cluster.delete(path("nodes", name))
    told = {each.node_name for each in restored.workers} - gone
    patch = {"metadata": {"annotations": {PROXY_LISTS: None}}}
    edit_nodes(
        cluster,
        [nodes[name] for name in told & set(nodes)],
        lambda node: patch if PROXY_LISTS in node.annotations else {},
    )
    age = (time.time() - restored.archive.time) / 3600
    left = f" Nodes that have left since: {listed(sorted(gone))}" if gone else ""
    report.progress(f"The cluster is as it was {age:.1f} hours ago.{left}")


def _correct_pools(
    pools: Records, restored: Stopped, declared: Callable[[str], PoolSpec | None], report: Reporter
) -> set[str]:
    """Returns the nodes of the members that have been made blank since the backup."""
    seen = {
        host.lower()
        for host in (*restored.roster.members, *(e.host for e in restored.snapshot.workers if not e.unseen))
    }
    ours, joined, gone = {each.host.lower() for each in restored.workers}, dict[str, dict[str, str]](), set[str]()
    for each in (each for each in restored.workers if each.pool):
        joined.setdefault(each.pool, {})[each.host.lower()] = each.node_name
    for name in sorted({*pools.own, *joined}):
        record, found = pools.own.get(name) or ((spec := declared(name)) and PoolRecord(spec)), joined.get(name, {})
        if not record:
            report.warn(f"{listed(found)} joined the pool '{name}' after the backup. Declare it with takeover: true.")
            continue
        left = {
            key for key, member in record.members.items() if key in seen and key not in found and not member.adopted
        }
        gone |= {record.members[key].node for key in left - ours}
        new = {key: Member(key, node, applied=record.spec.host_settings.digest) for key, node in found.items()}
        pools.save(record.with_members({**new, **{k: v for k, v in record.members.items() if k not in left}}.values()))
    return gone
