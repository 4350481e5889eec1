"""The controller's part of the pools playbook: declare, plan, open and close each wave, finish.

Each step runs in a process of its own, so what one tells the next travels as a variable, the `agenda`.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .._clients.kubernetes import Cluster, Unreachable
from .._cluster.demand import read_workload
from .._cluster.drain import refuse_losses, targets_of, tenants
from .._cluster.lock import Holder, Lock, Locked
from .._cluster.nodes import list_nodes
from .._cluster.records import Records, check_size
from .._cluster.serving import approve_renewals
from .._cluster.settle import (
    check_kubelet,
    forget_dropped,
    settle,
    unmarked,
    wait_until_ready,
    would_change,
    would_write,
)
from .._cluster.tokens import remove_leftovers
from .._errors import MusterError
from .._job import declared as jobs
from .._job.cleanup import clean_up
from .._kapsule.declared import apply_declared
from .._module import Reporter, Result
from .._pool.describe import diff, plan_table, summary, wave_title
from .._pool.fleet import FleetPlan, plan_fleet
from .._pool.model import Mode, Node, Step, World
from .._pool.names import OWN
from .._pool.scale import Workload
from .._pool.spec import PoolSpec
from .._values import listed
from . import survey as agendas
from .declared import Declared, Inventory, find_hosts, parse_declared
from .rollout import Rollout

Agenda = Mapping[str, Any]
_IDLE: Agenda = {"survey": {}, "rounds": [], "waves": 0, "locked": False, "obstacles": [], "active": False}


@dataclass(frozen=True)
class Variables:
    muster_pools: object = None
    #: Only under `site`, which is about to run them.
    muster_jobs: object = None
    force_unlock: bool = False


@dataclass
class PoolsRun:
    connection: Mapping[str, Any]
    variables: Variables
    inventory: Inventory
    holder: Holder
    mode: Mode
    check_mode: bool
    report: Reporter

    @cached_property
    def cluster(self) -> Cluster:
        return Cluster.connect(self.connection)

    @cached_property
    def lock(self) -> Lock:
        return Lock(self.cluster, self.holder)

    @cached_property
    def declared(self) -> list[Declared]:
        return [] if self.mode == "reconcile" else parse_declared(self.variables.muster_pools, self.inventory)

    def declare(self) -> Result:
        """Refuses all that can be refused without a look at the hosts, and says which hosts to survey."""
        own = self.mode == "reconcile" or any(pool.provider == OWN for pool in self.declared)
        if not own and not self.declared and not self.variables.muster_jobs:
            self.report.warn("muster_pools is empty or not set, so there is nothing to do. Set it in group_vars/all.")
            return {"agenda": _IDLE}
        records = None
        # A Kapsule cluster has no control plane until it has a pool.
        with contextlib.suppress(*([] if own else [Unreachable])):
            records = Records(self.cluster)
        self._check_jobs(records)
        for pool in self.declared if len(self.declared) > 1 else ():
            if pool.provider != OWN:
                apply_declared(pool.options, self.cluster, True, self.report)
        if not own or records is None:
            return {"agenda": _IDLE}
        self.report.progress(f"Cluster: {self.cluster.access.server}")
        try:
            if not self.variables.force_unlock:
                self.lock.check_free()
        except Locked as error:
            if self.mode == "reconcile":
                self.report.progress(f"Nothing is done this time. {error}")
                return {"agenda": _IDLE}
            if not self.check_mode:
                raise
            self.report.warn(str(error))
        draft, world, _ = self._look(records, {})
        for pool in self.declared:
            plan = draft.plans.get(pool.name)
            if plan and plan.record.spec != (current := records.current_spec(pool.name)):
                check_kubelet(self.cluster, plan.record.spec, current, f"{pool.option}.")
                check_size(plan.record)
                pool.refuse_retiring_by_a_typo(plan, self.inventory)
        return {"agenda": {**_IDLE, "active": True, "survey": agendas.to_survey(draft, world)}}

    def _check_jobs(self, records: Records | None) -> None:
        if self.variables.muster_jobs:
            known = {*(records.entries if records else ()), *(pool.name for pool in self.declared)}
            jobs.check_declared(self.variables.muster_jobs, known - {p.name for p in self.declared if not p.present})

    def _look(self, records: Records, surveys: Mapping[str, Any]) -> tuple[FleetPlan, World, dict[str, Node]]:
        specs = [pool.spec(records.current_spec(pool.name)) for pool in self.declared if pool.provider == OWN]
        if self.mode == "reconcile":
            specs = [record.spec for record in records.own.values() if record.spec.present]
        nodes = list_nodes(self.cluster)
        world = World(nodes, find_hosts(specs, records.own, self.inventory, surveys), time.time(), self.mode)
        return plan_fleet(specs, records.own, world, self._workload(specs)), world, nodes

    def _workload(self, specs: Sequence[PoolSpec]) -> Workload | None:
        if not any(spec.autoscaling and spec.present for spec in specs):
            return None
        expected = []
        if self.variables.muster_jobs:
            taints = {spec.name: spec.taints for spec in specs}
            expected = jobs.unfinished_pod_specs(self.cluster, self.variables.muster_jobs, taints)
        return read_workload(
            self.cluster, [spec for pool, spec in expected if any(s.name == pool for s in specs)], self.report.warn
        )

    def plan(self, agenda: Agenda, surveys: Mapping[str, Any]) -> Result:
        """Shows the plan, and does all of it that precedes the waves. A run with nothing to write takes no lock."""
        if not agenda["active"]:
            return {"agenda": agenda}
        records = Records(self.cluster)
        fleet, world, nodes = self._look(records, surveys)
        writing = fleet.waves or any(would_write(plan, records, nodes) for plan in fleet.plans.values())
        locking = not self.check_mode and bool(writing or self.variables.force_unlock or self.lock.abandoned())
        if locking:
            self.lock.acquire(force=self.variables.force_unlock)
        with self.lock.released_on_failure():
            if locking and (fresh := Records(self.cluster)).entries != records.entries:
                records = fresh
                fleet, world, nodes = self._look(records, surveys)
            result = self._present(fleet, records, nodes)
            for plan in fleet.plans.values() if locking else ():
                settle(self.cluster, plan, records, nodes)
            result["changed"] |= self._upkeep()
        rounds = agendas.rounds(fleet.waves, fleet.records, world)
        waves = sum(len(play["sizes"]) for play in rounds)
        later = (
            ["Some machines move more often than one run can follow. Run again."] if waves < len(fleet.waves) else []
        )
        result["agenda"] = {
            **_IDLE,
            "active": True,
            "rounds": [] if self.check_mode else rounds,
            "waves": waves,
            "locked": locking,
            "obstacles": fleet.obstacles + later,
        }
        return result

    def _present(self, fleet: FleetPlan, records: Records, nodes: Mapping[str, Node]) -> Result:
        at_once, diffs = [], []
        for name, plan in fleet.plans.items():
            drifted = [node.name for node in unmarked(plan, nodes) if node.name not in plan.adopted]
            at_once += [
                (name, "adopt", plan.adopted, "already in the cluster"),
                (name, "label", drifted, "labels or taints differ"),
                (name, "uncordon", plan.uncordon, "left by an interrupted run"),
            ]
            if would_change(plan, records, nodes):
                diffs.append(diff(records.own.get(name), plan.record, drifted))
        if table := plan_table(fleet.waves, at_once):
            self.report.progress(table)
        for note in (note for plan in fleet.plans.values() for note in plan.notes):
            self.report.progress(note)
        for warning in fleet.warnings:
            self.report.warn(warning)
        if self.check_mode:
            self._foresee_refusals(fleet, nodes)
        return {"changed": bool(diffs or fleet.waves), "diff": diffs}

    def _foresee_refusals(self, fleet: FleetPlan, nodes: Mapping[str, Node]) -> None:
        targets = targets_of((step for wave in fleet.waves for step in wave), fleet.records, nodes)
        try:
            refuse_losses(tenants(self.cluster, targets), targets)
        except MusterError as refusal:
            self.report.warn(f"A real run would stop. {refusal}")

    def _upkeep(self) -> bool:
        """Before the waves, so that a roll that keeps failing cannot let certificates expire."""
        approved = approve_renewals(self.cluster, check_mode=self.check_mode)
        removed = clean_up(self.cluster, None, check_mode=self.check_mode) if self.mode == "reconcile" else []
        if approved:
            self.report.progress(f"Serving certificates to renew: {listed(approved)}")
        if removed:
            self.report.progress(f"Leftovers of jobs to remove: {listed(item['name'] for item in removed)}")
        return bool(approved or removed)

    def open_wave(self, agenda: Agenda, visits: Sequence[Mapping[str, Any]]) -> Result:
        wave = tuple(Step(**visit["step"]) for visit in visits)
        self.report.progress(wave_title(visits[0]["wave"] + 1, agenda["waves"], wave))
        with self.lock.released_on_failure():
            return {"changed": any(step.drains for step in wave), "heartbeats": self._roll().open(wave)}

    def close_wave(
        self, visits: Sequence[Mapping[str, Any]], failures: Mapping[str, str], heartbeats: Mapping[str, str]
    ) -> Result:
        """`failures` says, by host, why the kubelet role did not succeed there."""
        wave = tuple(Step(**visit["step"]) for visit in visits)
        with self.lock.released_on_failure():
            self.lock.check()
            if failures:
                remove_leftovers(self.cluster, [step.node for step in wave])
            for unhealed in self._roll().close(wave, {host.lower(): why for host, why in failures.items()}, heartbeats):
                self.report.warn(unhealed)
        return {"changed": True}

    def _roll(self) -> Rollout:
        return Rollout(self.cluster, Records(self.cluster), self.lock, self.report.progress)

    def finish(self, agenda: Agenda) -> Result:
        """Lets go of the lock, sees to Kapsule's pools, and fails unless every pool is as declared."""
        own = [pool.name for pool in self.declared if pool.provider == OWN]
        watching = agenda["active"] and not self.check_mode and (agenda["locked"] or own)
        with self.lock.released_on_failure() if agenda["locked"] else contextlib.nullcontext():
            records, nodes = (Records(self.cluster), list_nodes(self.cluster)) if watching else (None, {})
            if records and agenda["locked"]:
                self.lock.renew(0)
                forget_dropped(records, nodes, own)
                remove_leftovers(self.cluster)
                self.lock.release()
        result = self._apply_kapsule_pools()
        stored = [records.own[name] for name in own if name in records.own] if records else []
        obstacles = [*agenda["obstacles"]]
        for record in stored:
            sick = [m.node for m in record.members.values() if m.restarted and m.counts and not _ready(m.node, nodes)]
            if sick and record.spec.wait_for_pool_ready:
                obstacles.append(
                    f"Pool '{record.spec.name}': a restart did not heal {listed(sick)}. A run after "
                    "healing.replace_after replaces it."
                )
        if obstacles:
            raise MusterError(" ".join(obstacles), **result)
        for record in stored:
            wait_until_ready(self.cluster, record, nodes, self.report.progress)
            self.report.progress(summary(record, nodes))
        undeclared = set(records.entries if records and own else ()) - {pool.name for pool in self.declared}
        if undeclared:
            self.report.progress(f"Not in muster_pools, so left alone: {listed(sorted(undeclared))}")
        return result

    def _apply_kapsule_pools(self) -> Result:
        diffs = []
        # New capacity comes up before any goes.
        for pool in sorted(self.declared, key=lambda pool: not pool.present):
            if pool.provider != OWN:
                outcome = apply_declared(pool.options, self.cluster, self.check_mode, self.report)
                if outcome["changed"]:
                    self.report.progress(f"Pool '{pool.name}' ({pool.provider}): {', '.join(outcome['actions'])}")
                    diffs.append(outcome.get("diff") or {})
        return {"changed": bool(diffs), "diff": diffs}


def _ready(name: str, nodes: Mapping[str, Node]) -> bool:
    return name in nodes and nodes[name].ready
