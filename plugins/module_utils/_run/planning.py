"""Plans the pools, and does so again with the cluster's volumes whenever a member is to retire."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from .._clients.kubernetes import Cluster
from .._cluster.volumes import read_local_volumes
from .._pool.autoscaling.scale import Workload
from .._pool.model import PoolRecord, World
from .._pool.options.spec import PoolSpec
from .._pool.planning.fleet import FleetPlan, plan_fleet


def plan_around_volumes(
    cluster: Cluster,
    specs: Sequence[PoolSpec],
    stored: Mapping[str, PoolRecord],
    world: World,
    workload: Workload | None,
) -> FleetPlan:
    fleet = plan_fleet(specs, stored, world, workload)
    if not fleet.retires:
        return fleet
    return plan_fleet(specs, stored, replace(world, volumes=read_local_volumes(cluster, world.nodes)), workload)
