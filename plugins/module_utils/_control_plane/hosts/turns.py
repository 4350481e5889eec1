"""Takes the control plane's hosts through the pools' table of phases, one at a time and behind the quorum check."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..._agent.control_plane import quorum
from ..._agent.control_plane.request import ETCD
from ..._agent.model import Observation
from ..._cluster import rolls, store
from ..._cluster.drain import refuse_losses, targets_of, tenants
from ..._cluster.nodes import find_nodes
from ..._errors import MusterError
from ..._module import Result
from ..._pool.model import PLAYBOOK, Member, PoolRecord, Step, Verb
from ..._pool.options.hooks import ROLL
from ..._pool.options.names import OWN
from ..._pool.options.windows import is_open
from ..._pool.planning.postpone import Postponed
from ..._run.state import PlannedWave, RunProgress, RunSettings, RunState
from ..._run.waves.backend import LiveBackend
from ..._run.waves.phases import HOST_TIMEOUT
from ..._run.waves.wave_tasks import WaveTasks, refuse_to_go_on
from ..._values import listed
from ..config.spec import CONTROL_PLANE
from ..in_cluster import records
from ..rounds import maintenance, renewal
from ..run import ClusterRun
from ..state import ClusterState, Design
from .work import HostWork

#: Member.applied for a host that has last good files. What it runs is known from the host itself.
IN_SERVICE = "control-plane"
OVERRIDE = "muster_ignore_windows=true"
#: How long the Lease is kept for the work that comes before the first turn: a backup, images, and hosts that join.
TIME_ON_HOSTS = 2 * HOST_TIMEOUT
#: What the plan says before a step's reason.
VERBS: dict[Verb, str] = {
    "retire": "remove it: ",
    "join": "verify it: ",
    "heal": "restart it: ",
    "drain": "drain it: ",
    "maintenance": "drain it: ",
    "update": "",
}


def plan(run: ClusterRun, design: Design, work: Sequence[HostWork]) -> tuple[dict[str, Step], Postponed, list[str]]:
    """The steps by host, in order; those that wait for a window; and the hosts that wait for a maintenance to end."""
    postponed, policy = Postponed(), run.declaration.spec.control_plane.policy
    if design.record is None:
        return {}, postponed, []
    members = {host: design.record.members[host.lower()] for host in (*design.addresses, design.leaving) if host}
    away, put_off = maintenance.away(run, design, members), list[str]()
    if design.stage.move:
        steps = _of_a_move(design, members, work)
    else:
        steps = _of_changes(run, design, members, [each for each in work if each.host not in away])
        put_off = maintenance.put_off(run, design, away, steps)
        steps = {
            **{host: step for host, step in steps.items() if host not in put_off},
            **maintenance.steps(run, design, members),
        }
    opened = run.declaration.ignore_windows or not work or is_open(policy.windows, work[0].context.now)
    due = {host: step for host, step in steps.items() if not postponed.takes(step, window_is_open=opened)}
    return due, postponed, put_off


def _has_network(design: Design, work: Sequence[HostWork]) -> bool:
    """A pod network that is an add-on may be still to come."""
    return design.built.provider == "routed" or any(each.node_is_ready for each in work)


def _of_a_move(design: Design, members: Mapping[str, Member], work: Sequence[HostWork]) -> dict[str, Step]:
    move = design.stage.move
    if move is None or move.verb == "join":
        return {}
    host = move.hosts[0]
    step = Step(
        CONTROL_PLANE,
        "join",
        members[host].machine,
        members[host].node,
        "apply",
        move.reason,
        wait=_has_network(design, work),
        host=host,
    )
    if move.verb == "restart":
        step = replace(step, verb="heal", work="restart", heals=True, restarts_to_heal=True)
    elif move.verb == "remove":
        step = replace(step, verb="retire", work="remove", dead=move.dead, heals=move.dead, may_strand_pods=True)
    return {host: step}


def _of_changes(
    run: ClusterRun, design: Design, members: Mapping[str, Member], work: Sequence[HostWork]
) -> dict[str, Step]:
    """A host that is unwell or half done goes first, since the others' turns may depend on it."""

    def is_unfinished(each: HostWork) -> bool:
        held, member = each.membership, members[each.host]
        left_open = bool(
            member.phase or member.maintenance or each.context.facts.unconfirmed or (held and held["unconfirmed"])
        )
        return left_open and (design.stage.kind != "renew" or run.declaration.playbook != "reconcile")

    def cannot_wait(member: Member) -> bool:
        """For a later round. A window may put that off for days, and a patch or roll has none."""
        return member.maintenance or member.drained or bool(run.declaration.extra_work.kind)

    due = [each for each in work if not each.is_new and (each.changes or each.extra_work or is_unfinished(each))]
    if design.stage.kind == "rewrite":
        due = []
    elif design.stage.kind == "renew":
        due = [
            each
            for each in due
            if each.due
            or each.extra_work
            or (each.membership and each.membership["restart_due"])
            or (is_unfinished(each) and cannot_wait(members[each.host]))
        ]
    steps: dict[str, Step] = {}
    for each in sorted(due, key=lambda each: (len(run.seen(each.host).ready), not is_unfinished(each))):
        member, working = members[each.host], run.seen(each.host).serves and each.context.facts.healthy
        urgent = bool(each.due and each.due.expires - each.context.now < renewal.URGENT)
        steps[each.host] = Step(
            CONTROL_PLANE,
            "drain" if each.node.level == "drain" or each.extra_work else "update",
            member.machine,
            member.node,
            "apply",
            "; ".join(filter(None, [*each.changes, each.extra_work])) or member.why_unfinished,
            # No number of nodes must stay available: the quorum check stands in for a pool's budget.
            min_available=0 if each.disrupts else None,
            wait=_has_network(design, [each]),
            needs_window=each.disrupts and working and not urgent and not member.unverified,
            canary=each.disrupts and not steps and len(due) > 1,
            resumes=is_unfinished(each),
            extra_work=design.extra_work if each.extra_work else None,
            updates=each.updates,
            host=each.host,
            # The only host has nowhere to send its pods.
            may_strand_pods=bool(each.extra_work) and len(design.addresses) == 1,
        )
    return steps


def refuse_unsafe(
    run: ClusterRun, design: Design, steps: Mapping[str, Step], health: Mapping[str, Observation | None]
) -> None:
    """For the first of the steps that takes a host down. `health` has what each host has last said of itself."""
    views = [view for view in health.values() if view]
    source = next((view for view in views if ETCD in view["ready"] and view["members"]), None)
    seats = quorum.seats(source["members"] if source else [], {view["address"]: view["ready"] for view in views})
    for host, step in steps.items():
        work = run.state.work.get(host)
        # A kubelet's restart stops no static pod, and two members could never spare one.
        spared = work and len(seats) == 2 and not (work.restarts or work.pauses or work.extra_work)
        if (work and work.disrupts and step.work == "apply" and not spared) or (
            step.verb == "maintenance" and not step.dead
        ):
            if objection := quorum.objection(
                seats, source["alarms"] if source else [], "visit", design.addresses[host]
            ):
                down = design.roster.down
                causes = "; ".join(f"{each}: {run.seen(each).unseen}" for each in down)
                when = f"while {listed(down)} cannot be reached" if down else "now"
                raise MusterError(
                    f"{host} must change ({step.reason}), which is not safe {when}: {objection}. Bring the control "
                    f"plane back to health, or undo the change; see docs/recovery.md.{causes and f' ({causes})'}"
                )
            return


def prepare(run: ClusterRun, design: Design, steps: Mapping[str, Step], postponed: Postponed) -> None:
    """Stores the members, and sets up the state that the table of phases works from."""
    if design.record is None:
        return
    declaration, waves = run.declaration, run.waves
    targets = targets_of(
        steps.values(), {CONTROL_PLANE: design.record.spec}, find_nodes(run.cluster, [s.node for s in steps.values()])
    )
    refuse_losses(tenants(run.cluster, targets), targets)
    records.save_phases(run.cluster, design.record)
    if any(step.extra_work for step in steps.values()):
        rolls.begin(run.cluster, design.extra_work)
    waves.clear()
    waves.settings.write(
        RunSettings(
            PLAYBOOK,
            declaration.cluster,
            declaration.holder,
            ignore_windows=declaration.ignore_windows,
            control_plane=True,
        )
    )
    waves.progress.write(
        RunProgress(
            active=True,
            locked=True,
            waves=len(steps),
            hook_files={CONTROL_PLANE: {**declaration.hook_files, ROLL: design.extra_work.tasks}},
        )
    )
    waves.records[CONTROL_PLANE] = (store.PoolSummary(CONTROL_PLANE, OWN, (), {}, 0), design.record)
    waves.postponed.write(postponed)
    for number, (host, step) in enumerate(steps.items(), 1):
        waves.planned_waves[str(number)] = PlannedWave(number, (step,), {step.machine: host})


def were_postponed(state: ClusterState, waves: RunState) -> bool:
    """A window may close during a round."""
    return state.round.read().holds_lease and waves.postponed.exists() and bool(waves.postponed.read().nodes)


def _can_work(run: ClusterRun, design: Design, host: str) -> bool:
    """A member that was never in service may lack the certificates with which to take itself out of etcd."""
    seen = run.seen(host)
    return seen.in_service if host == design.leaving and host in design.roster.members else bool(seen.facts)


class _Backend(LiveBackend):
    def save(self, record: PoolRecord) -> None:
        entry, current = self._records[CONTROL_PLANE]
        if record != current:
            records.save_phases(self._cluster, record)
            self._records[CONTROL_PLANE] = (entry, record)


class TurnTasks(WaveTasks):
    """A turn is a wave of one host. All of the control plane is in the play, so that one can stand in for another."""

    def __init__(self, run: ClusterRun) -> None:
        super().__init__(run.waves, run.waves.settings.read(), run.cluster, run.report)
        self._run, self._backend = run, _Backend(run.cluster, self._lock, run.waves.records, run.report)

    def start(self, play: str, host: str) -> Result:
        run, planned, design = self._run, self.state.planned_waves[play], self._run.state.design.read()
        (step,), (name,) = planned.steps, planned.host_names.values()
        refuse_to_go_on(self.state)
        if not (step.needs_window and were_postponed(run.state, run.waves)):
            health = {host: run.state.health.get(host) for host in run.state.round.read().locked}
            refuse_unsafe(run, design, {name: step}, health)
        result = self._start(planned)
        with self.state.wave.edit() as wave:
            for visit in wave.visits:
                visit.role, visit.stand_in = "control_plane", "" if _can_work(run, design, name) else design.roster.lead
                # Hooks run for a host, with its variables.
                if name not in (*run.declaration.candidates, *run.declaration.former):
                    visit.spec = replace(visit.spec, hooks={})
        return result
