"""How a pool's record follows its waves. Intent is stored before a host is touched, and success afterwards."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ..model import PHASE_ORDER, Member, PhaseName, PoolRecord, Step

#: A member that no run is at work on.
AT_REST: Mapping[str, Any] = {"phase": "", "drained": False, "awaited": False, "owners": (), "held": False}
#: One that has left its pool, and whose machine is still to be cleaned or destroyed.
OUT: Mapping[str, Any] = {**AT_REST, "state": "retiring", "surge": False, "idle_since": 0, "maintenance": False}


def with_changes(record: PoolRecord, changes: Mapping[str, Mapping[str, Any]]) -> PoolRecord:
    """`changes` holds new values of Member's fields, by machine. One that is not a member is passed over."""
    members = {key: replace(record.members[key], **fields) for key, fields in changes.items() if key in record.members}
    return replace(record, members={**record.members, **members})


def entering(record: PoolRecord, machines: Iterable[str], phase: PhaseName) -> PoolRecord:
    """A member's phase never goes back, since a host that may hold a change must be verified whatever comes next."""
    behind = [
        key
        for key in machines
        if key in record.members and PHASE_ORDER.index(record.members[key].phase) < PHASE_ORDER.index(phase)
    ]
    return with_changes(record, {key: {"phase": phase} for key in behind})


def before_work(record: PoolRecord, steps: Iterable[Step]) -> PoolRecord:
    """The record once the steps' nodes are drained, and before any host is touched."""
    members, size = dict(record.members), record.spec.size
    for step in steps:
        member = members.get(step.machine)
        if step.verb == "join" and not step.work:
            members[step.machine] = Member(step.machine, step.node, adopted=True, kept=tuple(step.kept), phase="work")
        elif step.verb == "join" and not (member and member.counts):
            members[step.machine] = Member(step.machine, step.node, "joining", surge=step.surge, phase="work")
        elif step.verb == "retire" and member:
            failed = record.spec.host_settings.identity if member.unverified else ""
            members[step.machine] = replace(member, failed=failed, **OUT)
            size -= step.shrinks
        elif step.restarts_to_heal and member:
            members[step.machine] = replace(member, restarted=True)
    spec = record.spec if size == record.spec.size else replace(record.spec, size=size)
    power = {key: state for key, state in record.power.items() if not (key in members and members[key].counts)}
    return replace(record, spec=spec, power=power).with_members(members.values())


def after_success(record: PoolRecord, steps: Iterable[Step]) -> PoolRecord:
    """The record once these steps have passed every phase."""
    members, proven, retired, power = dict(record.members), record.proven, False, dict(record.power)
    for step in steps:
        member = members.get(step.machine)
        if member is None or step.verb == "fence":
            continue
        if step.verb != "retire":
            member = replace(member, restarted=False, maintenance=step.verb == "maintenance", **AT_REST)
        if step.work == "apply":
            applied = record.settings_for(step).digest
            member = replace(member, state="active", adopted=False, applied=applied, failed="")
            # A spare that has joined for a roll has run none of the pool's workloads yet.
            proven = None if step.wait and not step.uses_proven and not member.surge else proven
        elif step.replaced:
            proven = None
        members[step.machine] = member
        record = replace(record, backoff=None) if step.creates else record
        retired |= step.verb == "retire"
        if step.verb == "retire" and (step.work or member.adopted):
            del members[step.machine]
            power.pop(step.machine, None)
            power.update({step.machine: "stopping"} if step.powers_off else {})
    record = replace(record, members=members, proven=proven, power=power)
    is_at_size = sum(member.counts for member in members.values()) <= record.spec.size
    return after_surge(record) if retired and is_at_size else record


def after_surge(record: PoolRecord) -> PoolRecord:
    """The spares have become members. If every member now runs the declared settings, older ones are forgotten."""
    spares = {key: {"surge": False} for key, member in record.members.items() if member.surge}
    applied = {member.applied for member in record.members.values() if member.counts and not member.adopted}
    is_rolled = spares and applied == {record.spec.host_settings.digest}
    return replace(with_changes(record, spares), proven=None if is_rolled else record.proven)
