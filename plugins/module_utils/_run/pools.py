"""The controller's part of the pools playbook, before and after the waves: declare, plan and finish."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from .._clients.kubernetes import Cluster, Unreachable
from .._cluster import built_record, history, rolls
from .._cluster.demand import read_workload
from .._cluster.drain import refuse_losses, targets_of, tenants
from .._cluster.lock import Lock, Locked
from .._cluster.marking import forget_dropped, store_and_mark, wait_until_ready, would_write
from .._cluster.nodes import Patch, edit_nodes, find_nodes, list_nodes
from .._cluster.record_format import check_size
from .._cluster.records import Records
from .._cluster.tokens import remove_leftovers
from .._errors import InputError, MusterError
from .._host import discovery
from .._job.options import declared as jobs
from .._module import Reporter, Result
from .._pool import created, waiting
from .._pool.autoscaling.scale import Workload
from .._pool.describe import lag, summary, work_in_short
from .._pool.model import Host, Node, PoolRecord, World
from .._pool.options.hooks import ROLL
from .._pool.options.names import OWN
from .._pool.options.spec import PoolSpec
from .._pool.planning import on_demand, power
from .._pool.planning.fleet import FleetPlan, in_rounds
from .._pool.planning.marks import with_spec
from .._pool.planning.postpone import Postponed
from .._reports import Planned, shown_once
from .._values import listed
from . import listing, upkeep
from .declared import Declared, Inventory, find_hosts, narrowed, parse_declared
from .listing import MachinesState
from .planning import plan_around_volumes
from .presentation import present
from .providers import PROVIDERS
from .state import PlannedWave, Play, RunProgress, RunSettings, RunState
from .survey import to_survey
from .validation import check_options
from .waves.backend import stored_records
from .waves.wave_tasks import WAKE, refuse_to_go_on

#: How many plays of waves the playbook has. Only a machine that has two turns in one run needs the second.
ROUNDS = 2
#: How many more machines a run tries when those that it chose do not wake.
_MOST_IN_RESERVE = 10
_OVERRIDE = "muster_ignore_windows=true"


@dataclass
class PoolsRun:
    state: RunState
    machines: MachinesState
    settings: RunSettings
    #: The connection options, with their token.
    connection: Mapping[str, object]
    inventory: Inventory
    check_mode: bool
    report: Reporter

    @cached_property
    def cluster(self) -> Cluster:
        return Cluster.connect(self.connection)

    @cached_property
    def lock(self) -> Lock:
        return Lock(self.cluster, self.settings.holder)

    @property
    def _from_records(self) -> bool:
        """A run that rolls nothing has no use for a declaration, which may be stale."""
        return not self.settings.scope.rolls

    @cached_property
    def _all_declared(self) -> list[Declared]:
        return [] if self._from_records else parse_declared(self.settings.muster_pools, self.inventory)

    @cached_property
    def declared(self) -> list[Declared]:
        return narrowed(self._all_declared, self.settings.only)

    def declare(self) -> Result:
        """Refuses all that can be refused without a look at the hosts, and notes which hosts to survey.

        If a pool creates its machines, that last part waits for its list hook.
        """
        self.state.progress.write(RunProgress())
        if self.settings.extra_work.kind:
            self.settings = replace(self.settings, extra_work=rolls.resumed(self.cluster, self.settings.extra_work))
            self.state.settings.write(self.settings)
        own = self._from_records or any(pool.provider == OWN for pool in self.declared)
        if self.settings.extra_work.kind:
            for pool in (pool for pool in self.declared if pool.provider != OWN):
                self.report.progress(f"Pool '{pool.name}' is left alone: {pool.provider} looks after its machines.")
            self.declared = [pool for pool in self.declared if pool.provider == OWN]
        if not own and not self.declared and not self.settings.muster_jobs:
            if not self.settings.with_control_plane:
                self.report.warn(
                    "muster_pools is empty or not set, so there is nothing to do. Set it in group_vars/all."
                )
            return {}
        records = None
        # A Kapsule cluster has no control plane until it has a pool.
        with contextlib.suppress(*([] if own else [Unreachable])):
            records = Records(self.cluster)
        self._check_jobs(records)
        for pool in self.declared if len(self.declared) > 1 else ():
            if pool.provider in PROVIDERS:
                PROVIDERS[pool.provider].apply(pool.options, self.cluster, True, self.report)
        if not own or records is None:
            return {}
        self.report.progress(f"Cluster: {self.cluster.access.server}")
        if not self._may_go_ahead():
            return {}
        wanted = self._wanted(records)
        for spec in (spec for spec in wanted if spec.on_demand and not self._from_records):
            self._hook_files(spec)
        if listing.ask(self.machines, wanted, records.own, self.cluster, self.inventory):
            return {}
        return self.choose_hosts(records)

    def choose_hosts(self, records: Records | None = None) -> Result:
        records = records or Records(self.cluster)
        draft, world, _ = self._look(records, {})
        for pool in self.declared:
            plan = draft.plans.get(pool.name)
            if plan and plan.record.spec != (current := records.current_spec(pool.name)):
                check_options(self.cluster.version, plan.record.spec, current, f"{pool.option}.")
                check_size(plan.record)
                pool.refuse_retiring_by_a_typo(plan, self.inventory)
            elif pool.name in self._unlisted:
                continue
            elif pool.provider == OWN and not plan and (pool.present or pool.name in records.own):
                self.report.warn(f"Pool '{pool.name}' is left alone, because --limit hides all of its machines.")
        tasks = {ROLL: self.settings.extra_work.tasks}
        hook_files = {name: {**self._hook_files(plan.record.spec), **tasks} for name, plan in draft.plans.items()}
        surveyed = to_survey(draft, world)
        self.state.survey_settings.update(surveyed)
        self.state.plays["survey"] = Play(list(surveyed), [])
        self.state.progress.write(RunProgress(active=True, hook_files=hook_files))
        return {}

    def foresee(self) -> Result:
        """For --check, when the cluster itself is still to be built."""
        for pool in (pool for pool in self.declared if pool.present and pool.provider == OWN):
            spec = pool.spec(None)
            machines = listed(machine.name for machine in spec.candidates.values())
            action = f"create {spec.size} machines" if spec.on_demand else f"join {spec.size} of: {machines}"
            self.report.plan.append(Planned(f"pool {pool.name}", "create" if spec.on_demand else "join", reason=action))
            self.report.progress(f"Pool '{pool.name}' would {action}")
        return {"changed": bool(self.declared)}

    def _may_go_ahead(self) -> bool:
        try:
            if not self.settings.force_unlock:
                self.lock.check_free()
        except Locked as error:
            if self._from_records:
                self.report.progress(f"Nothing is done this time. {error}")
                return False
            raise
        return True

    def _check_jobs(self, records: Records | None) -> None:
        if self.settings.muster_jobs:
            known = {*(records.entries if records else ()), *(pool.name for pool in self._all_declared)}
            jobs.check_declared(self.settings.muster_jobs, known - {p.name for p in self.declared if not p.present})

    def _hook_files(self, spec: PoolSpec) -> dict[str, str]:
        """The reconciler heals whatever is wrong with a hook. Any other step fails before it touches its node."""
        option = next((pool.option for pool in self.declared if pool.name == spec.name), f"pool '{spec.name}'")
        found = {}
        for hook, written in spec.hooks.items():
            try:
                found[hook] = self.inventory.hook_file(written, f"{option}.hooks.{hook}")
            except InputError as error:
                if not self._from_records:
                    raise
                self.report.warn(str(error))
        return found

    def _wanted(self, records: Records) -> list[PoolSpec]:
        if self._from_records:
            # A removed pool may still have machines to destroy.
            return [
                record.spec
                for record in records.own.values()
                if record.spec.present or (record.spec.on_demand and not any(m.counts for m in record.members.values()))
            ]
        return [
            pool.spec(records.current_spec(pool.name), lambda: discovery.release(self.cluster))
            for pool in self.declared
            if pool.provider == OWN
        ]

    @property
    def _unlisted(self) -> dict[str, str]:
        """By pool: why its list hook has failed."""
        return {pool: found.error for pool, found in self.machines.listings.items() if found.error}

    def _specs(self, records: Records) -> list[PoolSpec]:
        listed_pools = set(self.machines.listings) - set(self._unlisted)
        hidden = {name.lower() for name in self.inventory.names} - {name.lower() for name in self.inventory.visible}

        def is_hidden(spec: PoolSpec) -> bool:
            if spec.on_demand:
                return spec.name not in listed_pools
            members = set(records.own[spec.name].members if spec.name in records.own else ())
            machines = members | set(spec.candidates if spec.present else ())
            # Pools may share candidates, so a pool with members is in sight by those, or by a spare that is free.
            taken = {key for name, record in records.own.items() if name != spec.name for key in record.members}
            return bool(machines & hidden) and not machines - hidden - taken

        return [spec for spec in self._wanted(records) if not is_hidden(spec)]

    def _look(
        self, records: Records, surveys: Mapping[str, Host], *, may_wake: bool = True
    ) -> tuple[FleetPlan, World, dict[str, Node]]:
        specs, nodes = self._specs(records), list_nodes(self.cluster)
        listings = {spec.name: self.machines.listings[spec.name] for spec in specs if spec.on_demand}
        hosts = find_hosts(specs, records.own, self.inventory, surveys, listings)
        world = World(nodes, hosts, self.cluster.now(), self.settings.scope, self.settings.ignore_windows)
        world = replace(world, extra_work=self.settings.extra_work, may_wake=may_wake)
        world = replace(world, listings=listings, salt=self.settings.salt)
        fleet = plan_around_volumes(self.cluster, specs, records.own, world, self._workload(specs))
        return fleet, world, nodes

    def _workload(self, specs: Sequence[PoolSpec]) -> Workload | None:
        if not any(spec.autoscaling and spec.present for spec in specs):
            return None
        taints = {spec.name: spec.taints for spec in specs}
        muster_jobs = self.settings.muster_jobs
        expected = jobs.unfinished_pod_specs(self.cluster, muster_jobs, taints) if muster_jobs else []
        return read_workload(self.cluster, [spec for pool, spec in expected if pool in taints], self.report.warn)

    def plan(self) -> Result:
        """Shows the plan, and does all of it that precedes the waves. A run with nothing to write takes no lock."""
        progress = self.state.progress.read()
        if not progress.active:
            return {}
        surveys = {
            name: self.state.surveys.get(name) or Host(name, "", change="none", problems=("its survey failed.",))
            for name in self.state.plays["survey"].hosts
        }
        woken = self.state.plays.get(WAKE) or Play([], [])
        # One that has not woken was never surveyed.
        surveys.update({name: self.state.surveys.get(name) or Host(name, "", "unreachable") for name in woken.hosts})
        with self.lock.released_on_failure() if progress.locked else contextlib.nullcontext():
            refuse_to_go_on(self.state)
            _refuse_unknown_updates(surveys.values())
            records = Records(self.cluster)
            fleet, world, nodes = self._look(records, surveys, may_wake=not progress.woken)
        if not self.check_mode and power.waking(fleet.plans, world)[0]:
            return self._wake_first(fleet, world, progress)
        writing = (
            progress.locked or fleet.waves or any(would_write(plan, records, nodes) for plan in fleet.plans.values())
        )
        locking = not self.check_mode and bool(writing or self.settings.force_unlock or self.lock.abandoned())
        if locking:
            self.lock.acquire(force=self.settings.force_unlock)
        with self.lock.released_on_failure():
            if locking and (fresh := Records(self.cluster)).entries != records.entries:
                records = fresh
                fleet, world, nodes = self._look(records, surveys, may_wake=False)
            result = present(fleet, records, world, self.report, check_mode=self.check_mode)
            result["diff"] += shown_once(self.state.diffs)
            self._say_which_pools_lag(fleet, nodes)
            if self.check_mode:
                progress.obstacles += self._foreseen_refusals(fleet, nodes)
            self._begin_extra_work(fleet, nodes, locking=locking)
            if locking:
                work = work_in_short(fleet.waves) or f"store or label {listed(fleet.plans)}"
                history.begin(self.cluster, self.settings.holder, self.settings.playbook, work)
            for plan in fleet.plans.values() if locking else ():
                store_and_mark(self.cluster, plan, records, nodes)
            result["changed"] |= upkeep.renew_and_clean(
                self.cluster, self.report, jobs_too=self._from_records, check_mode=self.check_mode
            )
        progress.locked = locking
        progress.obstacles += fleet.obstacles + [
            f"Pool '{pool}' is left alone, because its list hook failed: {error.rstrip('.')}."
            for pool, error in self._unlisted.items()
        ]
        self._note_waves(fleet, world, progress)
        steps = [step for wave in fleet.waves for each in on_demand.and_its_fallbacks(wave) for step in each]
        progress.joined = [step.host for step in steps if step.verb == "join"]
        if not self.check_mode:
            progress.in_passage = [step.machine for step in steps if step.destroys or step.creates]
            self.machines.add({step.machine: step.pool for step in steps if step.pool in world.listings})
        progress.joined += [
            world.host(key).name
            for plan in fleet.plans.values()
            for key, member in plan.record.members.items()
            if member.node in plan.adopted
        ]
        self.state.records.update(stored_records(records) if fleet.waves else {})
        self.state.postponed.write(fleet.postponed)
        self.state.progress.write(progress)
        return result

    def _wake_first(self, fleet: FleetPlan, world: World, progress: RunProgress) -> Result:
        """A machine that is off cannot be surveyed, so the plan is made again once those that it needs are running."""
        needed, reserve = power.waking(fleet.plans, world)
        self.lock.acquire(force=self.settings.force_unlock)
        with self.lock.released_on_failure():
            records = Records(self.cluster)
            for pool in {step.pool for step in needed}:
                record = records.own.get(pool)
                # The size stays, since the autoscaler adds to it again in the next plan.
                spec = fleet.records[pool].spec
                records.save(
                    with_spec(record, replace(spec, size=record.spec.size) if record and spec.autoscaling else spec)
                )
        waves = [tuple(needed), *((step,) for step in reserve[:_MOST_IN_RESERVE])]
        for place, wave in enumerate(waves):
            names = {step.machine: world.host(step.machine).name for step in wave}
            self.state.planned_waves[f"{WAKE} {place}"] = PlannedWave(place + 1, wave, names)
        hosts = [world.host(step.machine).name for wave in waves for step in wave]
        self.state.plays[WAKE] = Play(hosts, [len(wave) for wave in waves])
        self.state.plays["plan_again"] = Play(list(self.inventory.visible)[:1], [])
        self.state.records.update(stored_records(records))
        self.state.postponed.write(Postponed())
        progress.locked, progress.woken = True, Counter(step.pool for step in needed)
        self.state.progress.write(progress)
        return {"changed": True}

    def _begin_extra_work(self, fleet: FleetPlan, nodes: Mapping[str, Node], *, locking: bool) -> None:
        work = self.settings.extra_work
        if done := [name for name, node in nodes.items() if work.kind == "roll" and work.is_done(node.annotations)]:
            self.report.progress(
                f"The roll that began at {work.began} has been through {listed(done)} already. To start it afresh: "
                f"{rolls.how_to_start_afresh(work)}"
            )
        if locking and any(step.extra_work for wave in fleet.waves for step in wave):
            rolls.begin(self.cluster, work)

    def _end_extra_work(self, records: Sequence[PoolRecord]) -> None:
        """A patch finds what is left by itself, unless it reboots whatever it finds."""
        work = self.settings.extra_work
        if self.check_mode or not work.kind:
            return
        counted = [record for record in records if work.kind == "roll" or record.spec.patching.reboot == "always"]
        names = [member.node for record in counted for member in record.members.values() if member.counts]
        nodes = find_nodes(self.cluster, [*self.settings.other_nodes, *names])
        if left := [name for name, node in nodes.items() if not work.is_done(node.annotations)]:
            self.report.progress(f"Left for the next run of muster.kube.{work.kind}: {listed(sorted(left))}")
        else:
            rolls.end(self.cluster, work)

    def _say_which_pools_lag(self, fleet: FleetPlan, nodes: Mapping[str, Node]) -> None:
        """Only in a cluster from muster_cluster, whose user may expect one version to hold for every node."""
        names = [pool.name for pool in self.declared if pool.name in fleet.plans and not pool.options.get("version")]
        if names and built_record.find(self.cluster):
            server = self.cluster.version()
            for line in filter(None, (lag(fleet.records[name], nodes, server) for name in names)):
                self.report.progress(line)

    def _note_waves(self, fleet: FleetPlan, world: World, progress: RunProgress) -> None:
        for number, waves in enumerate(in_rounds(fleet.waves)[:ROUNDS]):
            play = Play([], [])
            for planned in waves:
                progress.waves += 1
                for wave in on_demand.and_its_fallbacks(planned):
                    names = {step.machine: world.host(step.machine).name for step in wave}
                    self.state.planned_waves[f"{number} {len(play.sizes)}"] = PlannedWave(progress.waves, wave, names)
                    play.hosts.extend(names.values())
                    play.sizes.append(len(wave))
            if not self.check_mode:
                self.state.plays[str(number)] = play
        if progress.waves < len(fleet.waves):
            progress.obstacles.append("Some machines have more turns than one run can give them. Run again.")

    def _foreseen_refusals(self, fleet: FleetPlan, nodes: Mapping[str, Node]) -> list[str]:
        specs = {name: record.spec for name, record in fleet.records.items()}
        targets = targets_of((step for wave in fleet.waves for step in wave), specs, nodes)
        try:
            refuse_losses(tenants(self.cluster, targets), targets)
        except MusterError as refusal:
            return [f"A real run would stop. {refusal}"]
        return []

    def finish(self) -> Result:
        """Lets go of the lock, updates the clouds' pools, and fails unless every pool is as declared."""
        progress, error = self.state.progress.read(), None
        try:
            return self._finish(progress)
        except MusterError as failure:
            error = self.report.shown(str(failure))
            raise
        finally:
            if progress.locked:
                history.end(self.cluster, self.settings.holder, error)

    def _note_groups(self, records: Records, progress: RunProgress) -> None:
        names, joined = {name.lower(): name for name in self.inventory.names}, set(progress.joined)
        self.state.groups.write(
            {
                names[key]: [
                    created.group_of(pool),
                    *(["muster_joined"] if names[key] in joined else []),
                ]
                for pool, record in records.own.items()
                for key, member in record.members.items()
                if member.state == "active" and key in names
            }
        )

    def _note_who_waits(self, records: Sequence[PoolRecord], nodes: Mapping[str, Node]) -> None:
        """For `status`. Only a run that patches finds out whether a node needs a reboot."""
        postponed, work = self.state.postponed.read().reasons, self.settings.extra_work
        members = {member.node: (record, key) for record in records for key, member in record.members.items()}

        def patch(node: Node) -> Patch:
            (record, key), found = members[node.name], {waiting.FOR_A_WINDOW: postponed.get(node.name, "")}
            survey = self.state.surveys.get(record.spec.machine(key).name) if work.kind else None
            # Once the node is patched, its survey is out of date.
            if survey and survey.updates and not work.is_done(node.annotations):
                found |= waiting.for_a_reboot(node, survey.updates.reboot)
            if cause := self.state.reboots.get(node.name):
                found |= waiting.for_a_reboot(node, cause)
            return waiting.patch(node, found)

        edit_nodes(self.cluster, (nodes[name] for name in members if name in nodes), patch)

    def _finish(self, progress: RunProgress) -> Result:
        if not progress.active:
            self._end_extra_work([])
            return self._apply_cloud_pools()
        with self.lock.released_on_failure() if progress.locked else contextlib.nullcontext():
            refuse_to_go_on(self.state)
            records, nodes = Records(self.cluster), list_nodes(self.cluster)
            specs = self._specs(records)
            if progress.locked:
                self.lock.renew(0)
                forget_dropped(records, nodes, [] if self._from_records else [spec.name for spec in specs])
                remove_leftovers(self.cluster)
                self.lock.release()
        result = self._apply_cloud_pools()
        stored = [records.own[spec.name] for spec in specs if spec.name in records.own]
        self._end_extra_work(stored)
        if self.settings.scope.rolls:
            self._note_groups(records, progress)
        if not (self.check_mode or self._from_records):
            self._note_who_waits(stored, nodes)
        upkeep.warn_of_stuck_pods(self.cluster, stored, nodes, self.report)
        for line in self.state.postponed.read().explain(specs, self.cluster.now(), _OVERRIDE):
            self.report.progress(line)
        awaited = [] if self.check_mode or self._from_records else stored
        obstacles = [*progress.obstacles]
        for record in stored:
            if left := [key for key, m in record.members.items() if key in progress.in_passage and not m.counts]:
                obstacles.append(f"{record.spec.title} has not destroyed {listed(left)}. The next run tries again.")
        for record in awaited:
            sick = [m.node for m in record.members.values() if m.restarted and m.counts and not _ready(m.node, nodes)]
            if sick and record.spec.wait_for_pool_ready:
                obstacles.append(
                    f"Pool '{record.spec.name}': a restart did not heal {listed(sick)}. A run after "
                    "healing.replace_after replaces it."
                )
        if obstacles:
            raise MusterError(" ".join(obstacles), **result)
        for record in awaited:
            wait_until_ready(self.cluster, record, nodes, self.report.progress)
            self.report.progress(summary(record, nodes))
        declared = {pool.name for pool in self._all_declared}
        self.report.left_alone("muster_pools", set(records.entries if self.declared else ()) - declared)
        return result

    def _apply_cloud_pools(self) -> Result:
        diffs = []
        # New capacity comes up before any goes.
        for pool in sorted(self.declared, key=lambda pool: not pool.present):
            if pool.provider in PROVIDERS and not self.settings.extra_work.kind:
                outcome = PROVIDERS[pool.provider].apply(pool.options, self.cluster, self.check_mode, self.report)
                if outcome["changed"]:
                    self.report.progress(f"Pool '{pool.name}' ({pool.provider}): {', '.join(outcome['actions'])}")
                    self.report.plan += [Planned(f"pool {pool.name}", action) for action in outcome["actions"]]
                    diffs.append(outcome.get("diff") or {})
        return {"changed": bool(diffs), "diff": diffs}


def _refuse_unknown_updates(hosts: Iterable[Host]) -> None:
    problems: dict[str, list[str]] = {}
    for host in (host for host in hosts if host.update_problem):
        problems.setdefault(host.update_problem.rstrip("."), []).append(host.name)
    for problem, names in problems.items():
        raise MusterError(f"The updates of {listed(names)} cannot be found: {problem}. No node was changed.")


def _ready(name: str, nodes: Mapping[str, Node]) -> bool:
    return name in nodes and nodes[name].ready
