"""Which hosts take a turn through the table of phases, in which order, and which must wait."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ..._agent.control_plane import quorum
from ..._agent.control_plane.context import ETCD
from ..._agent.model import Observation
from ..._errors import InputError, MusterError
from ..._pool.model import Member, PoolRecord, Verb, Work
from ..._pool.model import Step as NodeStep
from ..._pool.planning.postpone import Postponed
from ..._values import listed
from ..config.spec import CONTROL_PLANE
from ..operations.base import Changes, Operation, Steps
from . import renewal
from .changes import Change
from .steps import CheckHealth, InstallPackages, Note, Step, Turn

#: What the plan says before a turn's reason.
_VERBS = {"retire": "remove it: ", "join": "verify it: ", "heal": "restart it: ", "update": ""}


def node_step(operation: Operation, host: str, verb: Verb, work: Work, reason: str, **more: Any) -> NodeStep:
    """A pod network that is an add-on may be still to come, and then no Node is waited for."""
    cluster, member = operation.cluster, operation.record.members[host.lower()]
    is_own = verb in ("update", "drain")
    nodes = [cluster.nodes.get(each) for each in ([host] if is_own else operation.planned_hosts)]
    wait = cluster.built.provider != "addon" or any(node and node.ready for node in nodes)
    return NodeStep(CONTROL_PLANE, verb, member.machine, member.node, work, reason, wait=wait, host=host, **more)


def with_no_node(host: str, subject: str, reason: str, *, verifies: bool = True) -> NodeStep:
    """It counts as begun, so whatever fails, it is undone."""
    return NodeStep(
        CONTROL_PLANE, "update", host.lower(), "", "apply", reason, None, verifies, resumes=True, host=subject
    )


def record_with_no_node(operation: Operation) -> PoolRecord:
    """With no Node to keep cordoned, a failure is always undone."""
    return replace(operation.record, spec=replace(operation.record.spec, on_failure="rollback"))


def record_after_a_build(operation: Operation, stored: PoolRecord | None) -> PoolRecord:
    """A backup may have been taken while a host was drained, and that host is still owed its return to service."""
    before = stored.members if stored else {}
    return operation.record.with_members(before.get(key, each) for key, each in operation.record.members.items())


def taking(operation: Operation, changes: Changes, steps: Iterable[NodeStep]) -> Steps:
    """One turn after another, but for those that wait for a maintenance window."""
    cluster, postponed = operation.cluster, Postponed()
    due = [step for step in steps if not postponed.takes(step, window_is_open=cluster.window_is_open)]
    applied = [changes[step.host] for step in due if step.work == "apply"]
    if len(cluster.roster.members) == 1 and any(each.restarts or each.extra_work for each in applied):
        yield Note("The control plane has one host, so the API may not answer while its servers restart.", True)
        yield operation.back_up()
    yield InstallPackages([each.host.host for each in applied if each.node.packages])
    for step in due:
        yield CheckHealth([host for host in operation.locked_hosts if host in operation.addresses])
        turn = _turn(operation, step, changes[step.host] if step.work == "apply" else None)
        yield replace(turn, checks_the_controllers=step is due[0] and step.verb != "join")
    for line in postponed.explain([cluster.policy], cluster.snapshot.now, "muster_ignore_windows=true"):
        yield Note(line, waits=True)


def _turn(operation: Operation, step: NodeStep, change: Change | None) -> Turn:
    cluster, seen = operation.cluster, operation.cluster.hosts[step.host]
    # A member that was never in service may lack the certificates with which to take itself out of etcd.
    can_work = seen.in_service if step.verb == "retire" and step.host in cluster.roster.members else seen.facts
    turn = Turn(
        [step.host],
        [f"{step.host}: {_VERBS.get(step.verb, 'drain it: ')}{step.reason}"],
        step,
        takes_down=step.verb == "maintenance" and not step.dead,
        stand_in="" if can_work else cluster.roster.lead,
    )
    if change is None:
        return turn
    # A kubelet's restart stops no static pod, and two members could never spare one.
    is_spared = len(cluster.roster.etcd) == 2 and not (change.restarts or change.node.pauses or change.extra_work)
    return replace(
        turn,
        takes_down=change.disrupts and not is_spared,
        renews=bool(change.due),
        restarts=[*change.restarted, *change.node.restarts],
    )


def rolling(
    operation: Operation, changes: Changes, then: Iterable[Step | Note] = (), *, urgent_only: bool = False
) -> Steps:
    """A turn for each host that differs from the target. `then` is left out if a turn must wait for a later run."""
    turns = list(_turns(operation, changes, urgent_only=urgent_only))
    if any(isinstance(each, Note) and each.waits for each in turns):
        yield from turns
    elif all(_only_takes_a_copy(turn, changes) for turn in turns if isinstance(turn, Turn)):
        # The hosts' copies go into backups, so they get no setting that then fails on its canary.
        yield from (*then, *turns)
    else:
        yield from (*turns, *then)


def _only_takes_a_copy(turn: Turn, changes: Changes) -> bool:
    change = changes.get(turn.step.host)
    is_plain = turn.step.verb == "update" and not turn.step.resumes
    return bool(is_plain and change and change.is_of_the_addons and not (change.node.reasons or change.lacks_kubeadm))


def _turns(operation: Operation, changes: Changes, *, urgent_only: bool) -> Steps:
    """A host in maintenance is drained. Its owner may switch it off at any time, so it counts as down."""
    cluster, members = operation.cluster, {host: operation.record.members[host.lower()] for host in operation.addresses}
    declared, can_spare = cluster.declared, len(members) - quorum.majority(len(members))
    # A timer's run brings none back.
    stay = members if declared.scope.heals_only else cluster.roster.down
    away = [h for h, member in members.items() if h in declared.in_maintenance or (member.maintenance and h in stay)]
    working = {host: change for host, change in changes.items() if host not in away and change.host.in_service}
    due = [e for host, e in working.items() if _is_due(operation, e, members[host], urgent_only=urgent_only)]
    steps = _updates(operation, due, members)
    # What would not wait for a window does not wait for a maintenance either.
    if away and len(away) >= can_spare and (waiting := [step.host for step in steps if step.needs_window]):
        steps = [step for step in steps if step.host not in waiting]
        why = f"since it cannot spare another host while {listed(away)} is in maintenance"
        yield Note(f"The control plane puts off its changes to {listed(waiting)}, {why}.", True, waits=True)
    yield from taking(operation, changes, [*steps, *_drains(operation, members, can_spare)])


def _is_unfinished(operation: Operation, change: Change, member: Member) -> bool:
    facts, record = change.host.facts, change.host.membership
    is_open = member.phase or member.maintenance or (facts and facts.unconfirmed) or (record and record["unconfirmed"])
    return bool(is_open) and not operation.cluster.declared.scope.heals_only


def _is_due(operation: Operation, change: Change, member: Member, *, urgent_only: bool) -> bool:
    is_unfinished, record = _is_unfinished(operation, change, member), change.host.membership
    if not urgent_only:
        return bool(change.summary or change.extra_work or is_unfinished)
    # A window may put the rest off for days, and a patch or roll has no later round.
    cannot_wait = member.maintenance or member.drained or operation.cluster.declared.scope.extra_work
    return bool(
        change.due or change.extra_work or (record and record["restart_due"]) or (is_unfinished and cannot_wait)
    )


def _updates(operation: Operation, due: list[Change], members: Mapping[str, Member]) -> list[NodeStep]:
    """A host that is unwell or half done goes first, since the others' turns may depend on it."""
    cluster, steps = operation.cluster, list[NodeStep]()
    unfinished = [each.host.host for each in due if _is_unfinished(operation, each, members[each.host.host])]
    for each in sorted(due, key=lambda each: (len(each.host.ready), each.host.host not in unfinished)):
        host, member = each.host.host, members[each.host.host]
        is_working = each.host.serves and bool(each.host.facts and each.host.facts.healthy)
        is_urgent = bool(each.due and each.due.expires - cluster.snapshot.now < renewal.URGENT)
        step = node_step(
            operation,
            host,
            "drain" if each.node.level == "drain" or each.extra_work else "update",
            "apply",
            "; ".join(filter(None, [*each.summary, each.extra_work])) or member.why_unfinished,
            # No number of nodes must stay available: the quorum check stands in for a pool's budget.
            min_available=0 if each.disrupts else None,
            needs_window=each.disrupts and is_working and not is_urgent and not member.unverified,
            canary=each.disrupts and not steps and len(due) > 1,
            resumes=host in unfinished,
            extra_work=cluster.api.extra_work if each.extra_work else None,
            updates=each.updates,
            # The only host has nowhere to send its pods.
            may_strand_pods=bool(each.extra_work) and len(members) == 1,
        )
        steps.append(step)
    return steps


def _drains(operation: Operation, members: Mapping[str, Member], can_spare: int) -> Iterable[NodeStep]:
    cluster, reason = operation.cluster, "muster_maintenance is set"
    hosts = [h for h in members if h in cluster.declared.in_maintenance and not cluster.declared.scope.heals_only]
    if len(hosts) > max(can_spare, 1):
        raise InputError(
            "muster_maintenance",
            f"is set for {listed(hosts)}, and etcd can do without {can_spare} of its {len(members)} members. "
            "Take them in turn.",
        )
    for host in hosts:
        if not members[host].maintenance or (host in cluster.nodes and not cluster.nodes[host].cordoned):
            is_off = host in cluster.roster.down
            yield node_step(operation, host, "maintenance", "", reason, dead=is_off, heals=is_off, may_strand_pods=True)


def refuse_losing_the_quorum(operation: Operation, turn: Turn, health: Iterable[Observation | None]) -> None:
    """`health` has what each member has last said of itself."""
    views, cluster, (host,) = [view for view in health if view], operation.cluster, turn.hosts
    source = next((view for view in views if ETCD in view["ready"] and view["members"]), None)
    seats = quorum.seats(source["members"] if source else [], {view["address"]: view["ready"] for view in views})
    if objection := quorum.objection(seats, source["alarms"] if source else [], "visit", operation.addresses[host]):
        down = cluster.roster.down
        when, causes = (
            (f"while {listed(down)} cannot be reached", f" ({cluster.why_unseen(down)})") if down else ("now", "")
        )
        raise MusterError(
            f"{host} must change ({turn.step.reason}), which is not safe {when}: {objection}. Bring the control plane "
            f"back to health, or undo the change; see docs/recovery.md.{causes}"
        )
