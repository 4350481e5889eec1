"""Reading pools: for node_pool_info, the inventory plugin and the status playbook."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from .._clients.kubernetes import Cluster
from .._labels import POOL_LABEL
from .._pool import created
from .._pool.describe import describe
from .._pool.options.machines import PICKERS
from . import host_keys
from .nodes import list_nodes
from .records import Records


def find_pools(cluster: Cluster, name: str | None = None, tags: Collection[str] = ()) -> list[dict[str, Any]]:
    records = Records(cluster, name)
    found = {pool: record for pool, record in sorted(records.own.items()) if set(tags) <= set(record.spec.tags)}
    nodes = list_nodes(cluster) if found else {}
    return [describe(record, nodes, records.timestamps(pool)) for pool, record in found.items()]


@dataclass(frozen=True)
class InventoryHost:
    groups: list[str]
    variables: dict[str, Any]
    #: Variables that the user's own inventory knows better.
    defaults: dict[str, Any]


def inventory_hosts(cluster: Cluster, ssh_args: str) -> dict[str, InventoryHost]:
    """Any node can give itself the pool label, so that counts only where a provider keeps the members."""
    records, hosts = Records(cluster), {}
    members = {m.node: (record.spec, m) for record in records.own.values() for m in record.members.values() if m.counts}
    for name, node in sorted(list_nodes(cluster).items()):
        label = node.labels.get(POOL_LABEL)
        pool, tags, host = label if label in records.entries and label not in records.own else None, list[str](), name
        if name in members:
            spec, member = members[name]
            pool, tags, host = spec.name, list(spec.tags), spec.machine(member.machine).name
        addresses = {address["type"]: address["address"] for address in reversed(node.addresses)}
        defaults = {f"muster_{trait}": node.labels.get(key) for trait, key in PICKERS.items()}
        defaults["ansible_host"] = addresses.get("InternalIP") or addresses.get("ExternalIP")
        words = [("pool", pool), ("zone", defaults["muster_zone"]), *(("tag", tag) for tag in tags)]
        groups = [f"{kind}_{word}" for kind, word in words if word]
        if name in members and spec.on_demand:
            groups += [created.GROUP, created.group_of(spec.name)]
            defaults |= member.login.as_variables() | host_keys.ssh_variables(name, member.login.host_key, ssh_args)
        facts = {
            "name": name,
            "ready": node.ready,
            "cordoned": node.cordoned,
            "version": node.version.lstrip("v"),
            "labels": dict(node.labels),
            "taints": [taint.as_api() for taint in node.taints],
            "addresses": addresses,
        }
        hosts[host] = InventoryHost(
            groups,
            {"muster_pool": pool, "muster_tags": tags, "muster_node": facts},
            {variable: value for variable, value in defaults.items() if value},
        )
    return hosts
