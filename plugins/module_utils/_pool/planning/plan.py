"""Decides what must happen to one pool. Only the record outlives a run, so any run can be cut short."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ..._errors import MusterError
from ..._values import listed
from ..model import Member, PoolPlan, PoolRecord, ScaleRequest, Step, World
from ..options.spec import HostSettings
from . import on_demand
from .choose import HIDDEN, Others, Spares, TooFewMachines, first_to_leave
from .members import MemberStatus, current_members, runs_version
from .power import OUT_OF_SERVICE
from .progress import after_surge
from .waves import WaveSchedule


def plan_pool(
    record: PoolRecord, world: World, others: Others | None = None, scaling: ScaleRequest | None = None
) -> PoolPlan:
    plan, surged_in_vain = _PoolPlanner(record, world, others or Others(), scaling or ScaleRequest()).plan(surge=True)
    if surged_in_vain:
        plan, _ = _PoolPlanner(record, world, others or Others(), scaling or ScaleRequest()).plan(surge=False)
    return plan


class _PoolPlanner:
    def __init__(self, record: PoolRecord, world: World, others: Others, scaling: ScaleRequest) -> None:
        self.record, self.spec, self.world, self.scaling = record, record.spec, world, scaling
        self.scope = world.scope
        self.size = self.spec.size if self.spec.present else 0
        self.members = {status.member.machine: status for status in current_members(record, world)}
        self.spares = Spares(record, [status.member for status in self.members.values()], world, others)
        self.staying = {key: status for key, status in self.members.items() if status.member.counts}
        self.newcomers: dict[str, Member] = {}
        #: The newcomers that take the place of a dead member.
        self.replacements: set[str] = set()
        #: Whether --limit hides spares that the pool needs.
        self.limited = False
        self.retirements: list[Step] = []
        #: Members that have a step to take, and that this run cannot get at.
        self.out_of_reach: set[str] = set()
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.obstacles: list[str] = []

    def plan(self, *, surge: bool) -> tuple[PoolPlan, bool]:
        """The plan, and whether it joins a spare for a roll that cannot proceed even so."""
        self._refuse_settings_that_fit_nowhere()
        self._dismiss_former_candidates()
        self._fill()
        if self.scope.heals:
            self._give_up_failed_joins()
            self._replace_the_dead()
            self._autoscale()
        if self.scope.resizes:
            self._shrink()
        if self.scope.rolls:
            self._replace_the_outdated()
            if surge:
                self._surge()
            self._end_surge()
        self._clean_up_after_retirements()
        schedule = self._schedule()
        self._report(schedule)
        steps = [step for wave in schedule.waves for step in wave]
        busy = self.out_of_reach | {step.machine for step in (*steps, *schedule.blocked) if step.drains}
        plan = PoolPlan(
            self._record(),
            schedule.waves,
            adopted=tuple(m.node for key, m in self.newcomers.items() if m.adopted and key in self.members),
            uncordon=tuple(s.member.node for key, s in self.members.items() if key not in busy and self._forgotten(s)),
            notes=tuple(f"Pool '{self.spec.name}': {text}" for text in self.notes),
            warnings=tuple(f"Pool '{self.spec.name}': {text}" for text in self.warnings),
            obstacles=tuple(f"Pool '{self.spec.name}': {text}" for text in self.obstacles),
            asleep=self.spares.asleep(),
        )
        return plan, any(step.surge for step in steps) and any(step.drains for step in schedule.blocked)

    def _forgotten(self, status: MemberStatus) -> bool:
        """Whether the node carries our cordon with no drain to account for it."""
        node, member = status.node, status.member
        if not node or not node.our_cordon or not member.counts or member.phase or status.in_maintenance:
            return False
        # Only a survey can tell that the interrupted work on a host was finished.
        return (
            not node.cordoned
            or member.adopted
            or (self.scope.updates_hosts and status.can_restart and not status.unfinished)
        )

    def _refuse_settings_that_fit_nowhere(self) -> None:
        hosts = [s.host for s in self.staying.values() if s.host.change is not None and s.ready]
        if self.scope.updates_hosts and self.size and hosts and all(host.problems for host in hosts):
            raise MusterError(
                f"Pool '{self.spec.name}' cannot be applied to {listed(host.name for host in hosts)}: "
                f"{' '.join(hosts[0].problems)} Nothing was changed."
            )

    def _staying_members(self) -> list[Member]:
        return [status.member for status in self.staying.values()]

    def _admit(self, members: list[Member]) -> int:
        most = self.size + self.spec.upgrade_policy.budget(self.size).surge
        room = most - sum(status.member.counts for status in self.members.values())
        for member in members:
            self.newcomers[member.machine] = member
            self.staying[member.machine] = MemberStatus(member, self.spec, self.world)
            # Adoption needs no wave, unless members that are on their way out still fill the pool.
            if member.adopted and room > 0:
                self.members[member.machine] = self.staying[member.machine]
                room -= 1
        return len(members)

    def _dismiss(
        self, status: MemberStatus, reason: str, *, dead: bool = False, shrinks: bool = False, replaced: bool = False
    ) -> None:
        key = status.member.machine
        if status.can_leave:
            step = status.retire(reason, dead=dead, shrinks=shrinks)
            self.retirements.append(
                replace(step, may_strand_pods=not replaced, replaced=replaced and not status.member.surge)
            )
            del self.staying[key]
            if step.dead and (stranded := self.world.volumes.stranded([step.node])):
                self.warnings.append(f"{status.title} is dead, so no pod can reach {listed(stranded)}.")
        else:
            self.out_of_reach.add(key)

    def _dismiss_former_candidates(self) -> None:
        for key, status in list(self.staying.items()):
            unwanted = self.spec.present and key not in self.spec.candidates
            if unwanted and status.host.access != "missing" and self.scope.resizes:
                self._dismiss(status, "no longer one of the pool's machines")

    def _fill(self) -> None:
        self._admit(self.spares.take(self.size - len(self.staying), self._staying_members()))
        missing = self.size - len(self.staying)
        if missing <= 0:
            return
        shortage = (
            f"size is {self.size} and only {len(self.staying)} of its machines can be used, so it needs "
            f"{missing} more.{self.spares.explain('Add the missing machines, or lower the size.')}"
        )
        if self._needs_hidden_spares(missing):
            return
        if self.scope.resizes:
            raise TooFewMachines(f"Pool '{self.spec.name}' has too few machines: {shortage}")
        self.obstacles.append(shortage)

    def _needs_hidden_spares(self, missing: int) -> bool:
        hidden = self.spares.passed_over.get(HIDDEN, [])
        if len(hidden) >= missing and not self.limited:
            self.limited = True
            self.warnings.append(f"it needs a spare, and {listed(hidden)}: {HIDDEN}. Run without --limit.")
        return len(hidden) >= missing

    def _give_up_failed_joins(self) -> None:
        """One bad spare must not keep the reconciler from trying the others. A user's own run tries it again."""
        for status in list(self.staying.values()) if self.spec.autohealing and not self.scope.rolls else ():
            if status.join_is_hopeless and status.can_leave and not status.why_it_must_stay:
                for spare in self.spares.take(1, self._staying_members(), sound=True):
                    self._dismiss(status, "it could not join")
                    self._admit([spare])
                    self.replacements.add(spare.machine)

    def _replace_the_dead(self) -> None:
        broken = [s for key, s in self.staying.items() if s.broken and key not in self.newcomers]
        dead = [status for status in broken if status.beyond_repair] if self.spec.autohealing else []
        limit = self.spec.healing.max_unhealthy.rounded_up(self.size)
        if dead and self.size and len(broken) > limit:
            self.obstacles.append(
                f"{len(broken)} members are NotReady ({listed(s.title for s in broken)}), more than "
                f"healing.max_unhealthy ({limit}), so none is replaced. Look for a common cause, such as the network."
            )
            return
        for status in dead:
            beside = [member for member in self._staying_members() if member is not status.member]
            spares = self.spares.take(int(len(self.staying) <= self.size), beside, sound=True)
            self._admit(spares)
            if len(self.staying) > self.size:
                self.replacements.update(spare.machine for spare in spares)
                self._dismiss(status, "NotReady for too long", dead=True)
            elif not self._needs_hidden_spares(1):
                self.obstacles.append(
                    f"{status.title} is NotReady and there is no spare to replace it."
                    + self.spares.explain("Add a machine, or repair that one.")
                )

    def _autoscale(self) -> None:
        self.notes += self.scaling.notes
        if self.scaling.grow:
            surplus = min(max(len(self.staying) - self.size, 0), self.scaling.grow)
            grown = surplus + self._admit(
                self.spares.take(self.scaling.grow - surplus, self._staying_members(), sound=True)
            )
            self.size += grown
            self.record = replace(self.record, spec=replace(self.spec, size=self.size))
            if grown < self.scaling.grow:
                self.warnings.append(
                    f"pending pods need {self.scaling.grow - grown} more nodes than it has spares."
                    + self.spares.explain()
                )
        elif len(self.staying) == self.size and not self.newcomers:
            for key in self.scaling.unneeded:
                if key in self.staying and self.staying[key].can_leave:
                    self._dismiss(self.staying[key], "underused", shrinks=True)
                    self.size -= 1

    def _shrink(self) -> None:
        def dispensable(member: Member) -> tuple[bool, ...]:
            s = self.staying[member.machine]
            ours, cordoned = (s.node.our_cordon, s.node.cordoned) if s.node else (False, False)
            unwell = (s.host.access == "missing" or not s.host.is_listed, not s.ready, ours, cordoned)
            return (*unwell, not s.has_local_volume, s.replaceable or bool(s.why_outdated), bool(member.idle_since))

        regular = [member for member in self._staying_members() if not (member.surge and self.size)]
        earlier = [member for member in regular if member.machine not in self.newcomers]
        for member in first_to_leave(self.spec, earlier, len(regular) - self.size, dispensable):
            reason = f"size is {self.size}" if self.spec.present else "the pool is removed"
            self._dismiss(self.staying[member.machine], reason)

    def _replace_the_outdated(self) -> None:
        reason = ""
        for key, status in list(self.staying.items()):
            if status.why_outdated and key not in self.newcomers and not status.in_maintenance:
                self._dismiss(status, reason := status.why_outdated, replaced=True)
        new = self.spares.take(self.size - len(self.staying), self._staying_members()) if reason else []
        self._admit([replace(member, surge=True) for member in new])

    def _surge(self) -> None:
        budget = self.spec.upgrade_policy.budget(self.size)
        due = sum(status.drain_due and status.available for status in self.staying.values())
        # Members on their way out leave last, so they serve as well as a spare does.
        surplus = len(self.staying) - self.size + sum(self.members[step.machine].available for step in self.retirements)
        if min(budget.surge, due) <= surplus:
            return
        taken = self.spares.take(min(budget.surge, due) - surplus, self._staying_members(), sound=True, blank=True)
        if self._admit([replace(member, surge=True) for member in taken]) or surplus > 0 or not due:
            return
        if not budget.unavailable:
            if self._needs_hidden_spares(1):
                return
            raise TooFewMachines(
                f"Pool '{self.spec.name}' has too few machines: with max_unavailable 0 its roll needs a spare to surge "
                f"onto, so it needs 1 more.{self.spares.explain()} Add a machine, or raise max_unavailable."
            )
        self.warnings.append("there is no spare to surge onto, so it rolls in place.")

    def _end_surge(self) -> None:
        """Retiring an outdated member in the spare's place saves a drain. With none, the spare itself goes."""

        def outgoing(member: Member) -> tuple[bool, ...]:
            status = self.staying[member.machine]
            return (status.replaceable and status.available, not status.has_local_volume, member.surge)

        surplus = min(len(self.staying) - self.size, sum(member.surge for member in self._staying_members()))
        for member in first_to_leave(self.spec, self._staying_members(), surplus, outgoing):
            reason = "the roll is over" if member.surge else "replaced by a spare"
            self._dismiss(self.staying[member.machine], reason, replaced=True)

    def _clean_up_after_retirements(self) -> None:
        for key, status in self.members.items():
            if status.member.state != "retiring" or key in self.newcomers:
                continue
            if status.ready and status.why_it_must_stay:
                self.obstacles.append(
                    f"{status.title} is retiring and works again, and stays cordoned, because {status.why_it_must_stay}"
                )
            elif self.spec.on_demand:
                self._destroy(status)
            elif status.can_restart or (status.member.adopted and status.in_sight):
                self.retirements.append(status.retire("left to clean"))
            elif self._can_fence(status):
                self.retirements.append(status.fence())
            elif self.record.power.get(key) == "fenced" and self.spec.present:
                self.notes.append(f"{status.host.name} is fenced. Once it is repaired and on, a run makes it a spare.")
            else:
                (self.warnings if self.spec.present else self.obstacles).append(
                    f"{status.host.name} is retiring, and stays cordoned until its host can be cleaned. If it is "
                    "gone for good, take it out of the inventory and delete its Node."
                )

    def _destroy(self, status: MemberStatus) -> None:
        if not (cause := status.why_not_destroyed or status.why_it_must_stay):
            self.retirements.append(status.retire("it is no member"))
            return
        (self.warnings if self.spec.present else self.obstacles).append(
            f"{status.title} is not destroyed, because {cause}"
        )
        if self._can_fence(status):
            self.retirements.append(status.fence())

    def _can_fence(self, status: MemberStatus) -> bool:
        node = status.node
        is_due = node and not node.ready and not any(taint.key == OUT_OF_SERVICE.key for taint in node.taints)
        return bool(is_due and "fence" in self.spec.hooks and self.scope.heals and status.host.access == "unreachable")

    def _steps_for(self, status: MemberStatus) -> list[Step]:
        step = status.update
        if step and not status.can_take(step):
            self.out_of_reach.add(status.member.machine)
            step = None
        if not (self.spec.autohealing and self.scope.heals and status.restart_due):
            return [step] if step else []
        # A pending change may be the repair, so it goes first and stands for the restart.
        if step and step.work:
            return [replace(step, restarts_to_heal=True)]
        return [status.heal(), *([step] if step else [])]

    def _joins(self, wait: bool) -> list[Step]:
        joins = [
            replace(MemberStatus(member, self.spec, self.world).join(f"size is {self.size}", wait=wait), heals=heals)
            for heals in (True, False)
            for key, member in self.newcomers.items()
            if heals == (key in self.replacements) and not (member.adopted and key in self.members)
        ]
        return [replace(step, reason="replaces a broken member") if step.heals else step for step in joins]

    def _with_proven_settings(self, steps: list[Step]) -> list[Step]:
        """A join that the pool depends on uses the proven settings. That member's turn in the roll comes last."""
        proven, declared = self._proven(), self.spec.host_settings
        if proven is None:
            return steps
        failed = any(status.member.failed == declared.identity for status in self.members.values())
        untried_is_fine = self.scope.rolls and not failed and self.world.window_is_open(self.spec)
        now, later = [], []
        for step in steps:
            joins = step.verb == "join" and step.work == "apply" and not step.surge
            uses_proven = joins and self.scope.visits_hosts and (step.heals or not untried_is_fine)
            now.append(replace(step, uses_proven=uses_proven))
            if uses_proven and self.scope.rolls:
                update = self.staying[step.machine].changing(declared.disruption_from(proven), "the declared settings")
                later.append(replace(update, needs_window=True))
        return now + later

    def _behind_the_canary(self, steps: list[Step]) -> list[Step]:
        """While a member that may hold the change can be neither verified nor rolled back, no other gets it."""
        lost = [self.staying[key] for key in sorted(self.out_of_reach) if self.staying[key].member.unverified]
        waiting = [
            s
            for s in steps
            if (s.work == "apply" or s.extra_work or s.replaced) and not (s.uses_proven or s.heals or s.resumes)
        ]
        if not (lost and waiting and self.scope.updates_hosts):
            return steps
        hidden = all(status.host.access == "hidden" for status in lost)
        (self.warnings if hidden else self.obstacles).append(
            f"{listed(status.host.name for status in lost)} may hold a change that has not passed, and this run cannot "
            f"verify it there, so the change does not go on to {listed(step.title for step in waiting)}."
        )
        return [step for step in steps if step not in waiting]

    def _proven(self) -> HostSettings | None:
        """A working member that needs no change shows that the declared settings work."""
        shown = any(s.has_declared_settings and s.ready and not s.member.surge for s in self.members.values())
        return None if shown else self.record.proven

    def _unfinished_surge(self) -> list[Step]:
        """A spare that leaves again after the roll must first make room for it, also if a run died as it joined."""
        leaving = (
            s for key, s in self.members.items() if s.member.surge and s.member.counts and key not in self.staying
        )
        return [step for s in leaving if (step := s.own_update) and step.verb == "join" and s.can_take(step)]

    def _schedule(self) -> WaveSchedule:
        due = [status for status in self.staying.values() if status.member.state != "chosen"]
        # What an earlier run began or failed on goes first. A broken node makes a poor canary, so it goes last.
        due.sort(
            key=lambda s: (not (s.member.phase or (s.node and s.node.our_cordon)), not s.ready, not s.member.failed)
        )
        steps = [step for status in due for step in self._steps_for(status)]
        steps += self._unfinished_surge() if any(step.verb == "drain" for step in steps) else []
        steps += self.retirements
        wait = self.spec.wait_for_pool_ready or any(step.min_available is not None and not step.dead for step in steps)
        if any(step.dead and step.verb == "retire" for step in self.retirements):
            # An earlier run may have begun to join the replacement.
            steps = [replace(step, heals=True) if step.verb == "join" else step for step in steps]
        steps = self._behind_the_canary(self._with_proven_settings(steps + self._joins(wait)))
        steps = [on_demand.with_fallbacks(step, self.spec, self.world) if step.creates else step for step in steps]
        members = {key: status for key, status in self.members.items() if status.member.counts}
        draining = self.out_of_reach | {step.machine for step in steps if step.drains}
        cordoned = {key: s for key, s in {**self.staying, **self.members}.items() if s.node and s.node.cordoned}
        # One that was retired with a change that had not passed still holds it, until its host is cleaned.
        unverified = {key for key, s in self.members.items() if s.member.unverified and s.member.counts}
        unverified |= {key for key, s in self.members.items() if s.member.state == "retiring" and s.member.failed}
        closed = {key for key, s in cordoned.items() if key in draining or not self._forgotten(s)}
        return WaveSchedule(
            steps,
            self.spec.upgrade_policy.budget(self.size),
            members=members,
            available={key for key, status in members.items() if status.ready and key not in closed},
            cordoned={key for key, s in cordoned.items() if s.node and not s.node.our_cordon},
            unverified=unverified,
            untried=self._proven() is not None or any(status.change_due for status in due),
            machines_to_spare=self._most_machines - len(self.members) if self.spec.on_demand else None,
        )

    @property
    def _most_machines(self) -> int:
        return on_demand.most_machines(self.record.spec)

    def _troubles(self, key: str, status: MemberStatus) -> Iterator[tuple[str, bool]]:
        """Why a member that stays is not as declared, and whether that fails the run."""
        host, updating = status.host, self.scope.updates_hosts
        untouched = status.member.adopted and not self.spec.takeover
        due = key in self.out_of_reach
        if status.in_maintenance and not status.returns and not due:
            return
        if host.access == "hidden":
            yield f"{HIDDEN}, so left alone{' with work left' if due else ''}. Run without --limit.", False
        elif host.access == "missing" and not self.scope.visits_hosts:
            yield "not among its machines, and stays a member.", due
        elif host.access == "missing":
            remedy = "Put it back (outside the pool's machines, to retire it), or delete its Node if it is gone"
            yield f"not in the inventory, so left alone. {remedy}.", due or updating
        elif not host.is_listed:
            yield "not shown by the list hook, so left alone. If it is gone for good, delete its Node.", due
        elif host.access == "unreachable" and (not untouched or self.world.extra_work.kind == "patch"):
            yield f"{host.why_unreachable}, so left alone. Restore ssh and run again.", due or updating
        elif host.problems and key in self.members and not untouched and updating:
            yield f"unfit, so left alone. {' '.join(host.problems)}", True
        if status.member.phase and not self.scope.rolls and status.update is None:
            what = "held after a failure" if status.member.held else "left unfinished by an earlier run"
            yield f"{what}. Run muster.kube.pools.", False
        if untouched and status.node and not runs_version(status.node, self.spec.version):
            yield f"adopted, so not moved to {self.spec.version}. Set takeover for that.", False

    def _report(self, schedule: WaveSchedule) -> None:
        troubles: dict[tuple[str, bool], list[str]] = defaultdict(list)
        for key, status in self.staying.items():
            for trouble in self._troubles(key, status):
                troubles[trouble].append(status.host.name)
        for (cause, serious), names in troubles.items():
            who = f"{'members' if names[1:] else 'member'} {listed(names)}"
            (self.obstacles if serious else self.warnings).append(f"{who}: {cause}")
        if self.spec.on_demand and (strangers := self.world.listings[self.spec.name].strangers):
            self.warnings.append(f"{listed(strangers)}: left alone, since the pool has not named what bears its tags.")
        if self.newcomers:
            for cause in sorted(self.spares.faults):
                self.warnings.append(f"passed over {listed(self.spares.passed_over[cause])}: {cause}.")
        repaired = [s.member.node for s in self.staying.values() if s.in_maintenance and not s.returns]
        if repaired:
            self.notes.append(f"{listed(repaired)} {'are' if repaired[1:] else 'is'} in maintenance.")
        down = [s.member.node for s in self.members.values() if s.member.counts and not s.available]
        if repaired and set(down) <= set(repaired) and all(s.verb != "maintenance" for s in schedule.blocked):
            if schedule.blocked:
                self.warnings.append(
                    f"the work on {listed(step.title for step in schedule.blocked)} is put off, because "
                    f"upgrade_policy leaves no room for it while {listed(repaired)} is in maintenance."
                )
        elif any(step.creates for step in schedule.blocked) and (schedule.machines_to_spare or 0) <= 0:
            self.obstacles.append(f"it needs a new machine, and may have {self._most_machines} at most.")
        elif schedule.blocked:
            (self.warnings if self.limited else self.obstacles).append(
                f"upgrade_policy leaves no room to {schedule.blocked[0].verb} "
                f"{listed(step.title for step in schedule.blocked)}"
                + (f", because of the unavailable {listed(down)}" if down else "")
                + ". Repair or uncordon what is down, or raise max_unavailable."
            )

    def _record(self) -> PoolRecord:
        members = {key: status.member for key, status in self.members.items()}
        if not self.scope.visits_hosts:
            # A playbook holds the lock until it has joined them; a module must set its choice aside.
            members = {**{key: m for key, m in self.newcomers.items() if not m.adopted}, **members}
        record = replace(self.record, proven=self._proven()).with_members(members.values())
        if not any(step.verb == "retire" for step in self.retirements) and len(self.staying) <= self.size:
            record = after_surge(record)
        return on_demand.with_only_members(record)
