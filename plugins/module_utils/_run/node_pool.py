"""What the node_pool module does: everything about one pool that needs no visit to a host."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile

from .._clients.kubernetes import Cluster
from .._cluster.lock import Holder, Lock
from .._cluster.marking import (
    forget_dropped,
    store_and_mark,
    unmarked,
    wait_until_ready,
    would_change,
    would_write,
)
from .._cluster.nodes import list_nodes
from .._cluster.record_format import check_size
from .._cluster.records import Records
from .._errors import MusterError
from .._host import discovery
from .._module import Params, Reporter, Result
from .._pool.describe import describe, diff, plan_rows, wave_title
from .._pool.model import MODULE, Host, Node, PoolPlan, Wave, World
from .._pool.options.names import pool_name
from .._pool.options.spec import PoolSpec, with_cluster_version
from .._pool.planning.postpone import Postponed
from .planning import plan_around_volumes
from .validation import check_options
from .waves.backend import LiveBackend, stored_records
from .waves.runner import WaveRunner

_OVERRIDE = "ignore_windows: true"


def ensure_pool(params: Params, check_mode: bool, report: Reporter) -> Result:
    """Takes the lock only when there is something to write, so that a rerun only reads."""
    cluster = Cluster.connect(params)
    name, lock = pool_name(params["name"], "name"), Lock(cluster, Holder.of(os.getpid()))
    records = Records(cluster)
    plan, nodes = _look(cluster, params, records, report)
    writing = plan is not None and (would_write(plan, records, nodes) or bool(_hostless(plan)))
    locking = not check_mode and (writing or lock.abandoned())
    if locking:
        lock.acquire(force=bool(params.get("force_unlock")))
    with lock.released_on_failure():
        if locking and (fresh := Records(cluster)).entries != records.entries:
            records = fresh
            plan, nodes = _look(cluster, params, records, report)
        result: Result = {"changed": _changes(plan, records, nodes), "pool": None, "plan": []}
        if plan:
            drifted = [node.name for node in unmarked(plan, nodes)]
            result.update(diff=diff(records.own.get(name), plan.record, drifted), plan=plan_rows(plan.waves))
        if plan and locking:
            with _reporting(result):
                result["plan"] = plan_rows(_carry_out(cluster, records, lock, plan, nodes, report, params))
    if locking:
        lock.release()
    if plan is None:
        return result

    for warning in plan.warnings:
        report.warn(warning)
    if plan.waves and plan.record.spec.hooks:
        report.warn(f"Pool '{name}' has hooks, so its waves are left to the playbook muster.kube.pools.")
    records = Records(cluster, name) if locking and _hostless(plan) else records
    record = plan.record if check_mode else records.own.get(name)
    with _reporting(result):
        if plan.obstacles:
            raise MusterError(" ".join(plan.obstacles))
        if record and record.spec.present and not check_mode:
            wait_until_ready(cluster, record, nodes, report.progress)
    if record and (record.spec.present or not check_mode):
        result["pool"] = describe(record, nodes, records.timestamps(name))
    return result


def _look(
    cluster: Cluster, params: Params, records: Records, report: Reporter
) -> tuple[PoolPlan | None, dict[str, Node]]:
    """No plan means that the pool is absent, as wanted."""
    name = pool_name(params["name"], "name")
    current = records.current_spec(name)
    if current and current.on_demand:
        raise MusterError(f"Pool '{name}' creates its machines, which needs its hooks. Change it in muster_pools.")
    spec = PoolSpec.parse(with_cluster_version(params, lambda: discovery.release(cluster)), current=current)
    if spec != current:
        spec.check_time_zones()
        check_options(cluster.version, spec, current)
    nodes = list_nodes(cluster)
    hosts = {machine.key: Host(machine.name, machine.key) for machine in spec.machines}
    world = World(nodes, hosts, cluster.now(), MODULE, bool(params.get("ignore_windows")))
    fleet = plan_around_volumes(cluster, [spec], records.own, world, None)
    plan = fleet.plans.get(name)
    for line in fleet.postponed.explain([spec], world.now, _OVERRIDE):
        report.warn(line)
    if plan and spec != current:
        check_size(plan.record)
    return plan, nodes


def _changes(plan: PoolPlan | None, records: Records, nodes: dict[str, Node]) -> bool:
    return plan is not None and (would_change(plan, records, nodes) or bool(_hostless(plan)))


def _hostless(plan: PoolPlan) -> list[Wave]:
    """The waves before the first that needs a host. Only a playbook can run hooks."""
    if plan.record.spec.hooks:
        return []
    return list(takewhile(lambda wave: not any(step.work for step in wave), plan.waves))


def _carry_out(
    cluster: Cluster,
    records: Records,
    lock: Lock,
    plan: PoolPlan,
    nodes: dict[str, Node],
    report: Reporter,
    params: Params,
) -> tuple[Wave, ...]:
    """Returns the waves that are left. Updates `nodes`."""
    store_and_mark(cluster, plan, records, nodes)
    waves, spec, postponed = _hostless(plan), plan.record.spec, Postponed()
    backend = LiveBackend(cluster, lock, stored_records(records), report)
    for number, wave in enumerate(waves, 1):
        report.progress(wave_title(number, len(plan.waves), wave))
        runner = WaveRunner.start(
            wave, backend, report, postponed=postponed, ignore_windows=bool(params.get("ignore_windows"))
        )
        if errors := runner.run_all(lambda _task, _visit: "node_pool cannot work on a host"):
            raise MusterError("\n".join(list(errors.values())[:5]))
    for line in postponed.explain([spec], cluster.now(), _OVERRIDE):
        report.warn(line)
    if waves:
        nodes.update(list_nodes(cluster))
        forget_dropped(Records(cluster, spec.name), nodes, [spec.name])
    return plan.waves[len(waves) :]


@contextmanager
def _reporting(result: Result) -> Iterator[None]:
    """A failure still says what changed before it."""
    try:
        yield
    except MusterError as error:
        raise MusterError(str(error), **result) from None
