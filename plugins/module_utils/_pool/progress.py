"""How a pool's record follows its waves. Intent is stored before a host is touched, and success afterwards."""

from __future__ import annotations

from dataclasses import replace

from .model import Member, PoolRecord, Wave


def after_opening(record: PoolRecord, wave: Wave) -> PoolRecord:
    """The record once the wave's nodes are drained, and before any host is touched."""
    members, size = dict(record.members), record.spec.size
    for step in wave:
        member = members.get(step.machine)
        if step.verb == "join" and not step.work:
            members[step.machine] = Member(step.machine, step.node, adopted=True, kept=tuple(step.kept))
        elif step.verb == "join" and not (member and member.counts):
            members[step.machine] = Member(step.machine, step.node, "joining", surge=step.surge)
        elif step.verb == "retire" and member:
            members[step.machine] = replace(member, state="retiring", surge=False, idle_since=0)
            size -= step.shrinks
        elif step.verb == "heal" and member:
            members[step.machine] = replace(member, restarted=True)
    return replace(record, spec=replace(record.spec, size=size)).with_members(members.values())


def after_closing(record: PoolRecord, done: Wave) -> PoolRecord:
    """The record once these steps have succeeded."""
    members = dict(record.members)
    for step in done:
        member = members.get(step.machine)
        if member and step.verb == "retire" and (step.work or member.adopted):
            del members[step.machine]
        elif member and step.work == "apply":
            settings = record.spec.host_settings
            members[step.machine] = replace(member, state="active", adopted=False, applied=settings)
        elif member and step.verb == "heal":
            members[step.machine] = replace(member, restarted=False)
    if any(step.verb == "retire" for step in done) and sum(m.counts for m in members.values()) <= record.spec.size:
        members = {key: replace(member, surge=False) for key, member in members.items()}
    return record.with_members(members.values())
