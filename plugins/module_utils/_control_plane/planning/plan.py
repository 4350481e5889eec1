"""Puts an operation's own steps between those that every operation has."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..._values import listed
from ..config.spec import OPTION
from ..operations.base import Changes, Operation, Steps
from . import renewal
from .stages import UNFINISHED
from .steps import (
    PLAYS,
    BackUp,
    CopyBackup,
    Lock,
    Note,
    OnController,
    Prepare,
    Register,
    SaveRecords,
    Share,
    Step,
    Turn,
)
from .turns import refuse_losing_the_quorum


@dataclass(frozen=True)
class Plan:
    steps: Sequence[Step] = ()
    notes: Sequence[Note] = ()

    @property
    def lines(self) -> list[str]:
        return [line for step in self.steps for line in step.lines]

    @property
    def waits(self) -> bool:
        return any(note.waits for note in self.notes)

    @property
    def changed_hosts(self) -> list[str]:
        """Those that come out of it on their Change."""
        turns = [step for step in self.steps if type(step) is Turn and step.step.work == "apply"]
        return [host for step in (*turns, *(e for e in self.steps if isinstance(e, Prepare))) for host in step.hosts]


def plan_for(operation: Operation, changes: Changes) -> Plan:
    cluster, steps = operation.cluster, list[Step]()
    found = [*_records(operation, changes), *operation.steps(changes)]
    for step in (each for each in found if isinstance(each, Step) and (each.hosts or isinstance(each, OnController))):
        if not (step.once and any(type(each) is type(step) for each in (*cluster.snapshot.done, *steps))):
            steps.append(step)
            steps += [CopyBackup()] if isinstance(step, BackUp) and cluster.declared.copy_tasks else []
    steps += _registration(operation, changes, Plan(steps))
    for turn in [step for step in steps if isinstance(step, Turn) and step.takes_down][:1]:
        refuse_losing_the_quorum(operation, turn, [each.host.observation for each in changes.values()])
    # Of two runs that race, the one that loses the first host asks for no other.
    locks = [Lock(hosts) for hosts in (operation.locked_hosts[:1], operation.locked_hosts[1:]) if hosts and steps]
    warnings = [Note(text, is_warning=True) for text in _warnings(operation, changes)] if changes else []
    in_order = sorted([*locks, *steps], key=lambda step: PLAYS.index(step.play))
    return Plan(in_order, [*warnings, *(each for each in found if isinstance(each, Note))])


def _records(operation: Operation, changes: Changes) -> Steps:
    cluster = operation.cluster
    records = {host: each.host.membership for host, each in changes.items() if each.host.in_service}
    if hosts := [
        h for h, r in records.items() if r and (r["members"], r["fixed"]) != (cluster.roster.addresses, cluster.fixed)
    ]:
        line = f"{listed(hosts)}: note the members ({listed(cluster.roster.members)}) and their settings"
        yield SaveRecords(hosts, [line], cluster.fixed)


def _registration(operation: Operation, changes: Changes, plan: Plan) -> list[Step]:
    cluster, shares = operation.cluster, any(isinstance(step, Share) for step in plan.steps)
    members, lines = [], []
    for host, each in changes.items() if cluster.has_api or shares else ():
        if each.node.outstanding is None or host in cluster.declared.in_maintenance:
            continue
        if host in plan.changed_hosts:
            members.append(host)
        elif each.host.in_service and (each.node.outstanding or shares):
            members.append(host)
            lines += [f"{host}: {'; '.join(each.node.outstanding)}"] if each.node.outstanding else []
    return [Register((), lines, members)] if members else []


def _warnings(operation: Operation, changes: Changes) -> Iterator[str]:
    cluster, away = operation.cluster, operation.cluster.declared.in_maintenance
    if down := [host for host in cluster.roster.down if host not in (operation.leaving, *away)]:
        yield f"The control plane is without {listed(down)}, which cannot be reached. ({cluster.why_unseen(down)})"
    if cluster.rotation and not cluster.declared.scope.rotates:
        yield f"{UNFINISHED} Run muster.kube.rotate."
    for host, each in changes.items():
        if not (each.host.serves or each.summary or host in away):
            yield f"The API server of {host} is not ready. See its log under /var/log/pods there."
        yield from renewal.ca_warnings(each.host.expiries, cluster.snapshot.now)
    for member in (each for each in cluster.roster.etcd if each["address"] not in cluster.roster.addresses.values()):
        yield (
            f"etcd has the member {member['name'] or member['address']}, which this collection did not add. "
            f"Put its host in control_plane.machines with {OPTION}.adopt: true, or remove it with etcdctl."
        )
