"""Plans the pools, reading the cluster's volumes only if the plan has a choice of which member to retire."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from .._clients.kubernetes import Cluster
from .._cluster.drain import tenants
from .._cluster.volumes import read_storage
from .._pool.autoscaling.scale import Workload
from .._pool.model import PoolRecord, World
from .._pool.options.spec import PoolSpec
from .._pool.planning.fleet import FleetPlan, plan_fleet
from .._values import listed


def plan_around_volumes(
    cluster: Cluster,
    specs: Sequence[PoolSpec],
    stored: Mapping[str, PoolRecord],
    world: World,
    workload: Workload | None,
    warn: Callable[[str], None],
) -> FleetPlan:
    fleet = plan_fleet(specs, stored, world, workload)
    # The autoscaler has made its own choice, and a dead member is none.
    retiring = [s.node for wave in fleet.waves for s in wave if s.verb == "retire" and not (s.shrinks or s.dead)]
    claiming = sorted({pod.node for pod in tenants(cluster, retiring) if pod.claimed_volumes})
    if not claiming:
        return fleet
    storage = read_storage(cluster)
    if set(storage.forbidden) - {"storageclasses"}:
        warn(
            f"Pods on {listed(claiming)} have claims, and the kubeconfig may not list {listed(storage.forbidden)}, so "
            "the run cannot check that it retires no node with a local volume. See docs/rbac.md."
        )
    holders = frozenset(
        name for name, node in world.nodes.items() if any(v.claim for v in storage.on_node(name, node.labels))
    )
    return plan_fleet(specs, stored, replace(world, with_local_volumes=holders), workload)
