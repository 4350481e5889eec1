"""For a pool that creates its machines: what the planner is told of them, and how the record follows them.

Each machine is a member from before its create hook until after its destroy hook. The planner takes the names of
machines that do not exist yet for spares.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from ..._clock import format_time
from ..created import Backoff, Listing, Login
from ..model import Host, Member, PoolRecord, Step, Wave, World
from ..options.machines import Machine
from ..options.spec import PoolSpec


def written(machine: object) -> str:
    """The option `machine`, as a member remembers it."""
    return json.dumps(machine, sort_keys=True)


def most_machines(spec: PoolSpec) -> int:
    return max(spec.bounds[1], spec.size) + spec.upgrade_policy.budget(spec.size).surge


def _with_machines(record: PoolRecord, zones: Mapping[str, str]) -> PoolRecord:
    spec = record.spec
    machines = tuple(Machine(name, spec.node_type, zones[name], spec.region) for name in sorted(zones))
    return replace(record, spec=replace(spec, machines=machines))


def with_only_members(record: PoolRecord, more: Mapping[str, str] | None = None) -> PoolRecord:
    """As it is stored. `more` gives the zones of members that are new to it."""
    if not record.spec.on_demand:
        return record
    return _with_machines(record, {key: record.spec.machine(key).zone for key in record.members} | dict(more or {}))


def with_listing(record: PoolRecord, world: World) -> PoolRecord:
    """Takes in the machines that the record has lost, as by a restore, and adds names for all that may be created."""
    spec, listing = record.spec, world.listings[record.spec.name]
    members = dict(record.members)
    for name, login in listing.machines.items():
        known = members.get(name)
        if known is None:
            is_a_node = name in world.nodes
            applied = spec.host_settings.digest if is_a_node else ""
            members[name] = Member(name, name, "active" if is_a_node else "retiring", applied=applied, login=login)
        elif login.address and not known.awaits_machine:
            members[name] = replace(known, login=replace(login, host_key=known.login.host_key or login.host_key))
    record = replace(record, cluster_tag=listing.cluster_tag).with_members(members.values())
    record = replace(record, watched_until=record.watched_until if record.watched_until > world.now else 0)
    record = without(record, _to_forget(record, listing, world), world.now, is_certain=False)
    zones = {key: listing.namer.zone_of(key, listing.zones) or spec.machine(key).zone for key in record.members}
    count = most_machines(spec) if spec.present else 0
    zones |= {listing.namer.new(zone, world.salt, n): zone for zone in spec.zones or [""] for n in range(count)}
    return _with_machines(record, zones)


def _to_forget(record: PoolRecord, listing: Listing, world: World) -> list[str]:
    """These may not be destroyed, and could not leave otherwise. One that turns up later is taken in again."""
    return [
        key
        for key, member in record.members.items()
        if member.state == "retiring"
        and not (listing.machines and listing.is_ours(key))
        and member.node not in world.nodes
        and world.now >= member.created_at + record.spec.power_timeout
    ]


def with_spares(world: World, records: Iterable[PoolRecord]) -> World:
    names = [key for record in records for key in record.spec.by_key if key not in record.members]
    return replace(world, hosts={**world.hosts, **{name: Host(name, name) for name in names}})


def as_listed(
    hosts: Mapping[str, Host], stored: Mapping[str, PoolRecord], listings: Mapping[str, Listing]
) -> dict[str, Host]:
    """Only the list hook knows all of a machine's variables, so one that it does not show is left alone."""
    found = dict(hosts)
    for pool, listing in listings.items():
        members = stored[pool].members if pool in stored else {}
        for key in (*members, *listing.machines):
            host = found[key] = found.get(key) or Host(key, key)
            is_awaited = key in members and members[key].awaits_machine
            if not (is_awaited or listing.machines.get(key, Login()).address):
                found[key] = replace(host, access="unreachable", is_listed=False)
    return found


def why_it_waits(record: PoolRecord, now: float) -> str:
    """Why the reconciler creates no machine now, or nothing."""
    backoff = record.backoff
    if not backoff or now >= backoff.until:
        return ""
    return f"The reconciler creates no machine before {format_time(backoff.until)}. {last_failure(backoff)}"


def last_failure(backoff: Backoff) -> str:
    tries = "The last try" if backoff.failures == 1 else f"The last {backoff.failures} tries"
    return f"{tries} failed: {backoff.cause}."


def with_fallbacks(step: Step, spec: PoolSpec, world: World) -> Step:
    """Each further try has a name of its own, since the failed machine may yet turn up under the first."""
    zone, namer = spec.machine(step.machine).zone, world.listings[spec.name].namer
    after = spec.zones.index(zone) + 1 if zone in spec.zones else 0
    others = [each for each in (*spec.zones[after:], *spec.zones[:after]) if each != zone]
    names = tuple((namer.new(each, world.salt, step.machine), each) for each in others)
    return replace(step, zone=zone, fallbacks=names)


def and_its_fallbacks(wave: Wave) -> Iterator[Wave]:
    """The wave, and one for each further zone. A step of those is taken only if all before it have failed."""
    while wave:
        yield wave
        wave = tuple(
            replace(
                step,
                **dict.fromkeys(("machine", "node", "host"), step.fallbacks[0][0]),  # type: ignore[arg-type]
                zone=step.fallbacks[0][1],
                fallbacks=step.fallbacks[1:],
                replaces=(*step.replaces, step.machine),
            )
            for step in wave
            if step.fallbacks
        )


def is_moot(step: Step, record: PoolRecord) -> bool:
    """As its wave starts: a try in another zone that is not needed, or a step for a machine that never came."""
    if step.creates:
        return any(key in record.members and record.members[key].counts for key in step.replaces)
    return record.spec.on_demand and step.machine not in record.members


def with_intent(record: PoolRecord, steps: Iterable[Step], now: float) -> PoolRecord:
    """The record before the create hook runs."""
    members, zones = dict(record.members), {}
    for step in steps:
        made_from = written(record.settings_for(step).machine)
        new = Member(step.machine, step.node, "joining", surge=step.surge, made_from=made_from)
        members[step.machine] = replace(members.get(step.machine, new), created_at=int(now))
        zones[step.machine] = step.zone
    return with_only_members(record.with_members(members.values()), zones)


def with_failure(record: PoolRecord, cause: str, now: float) -> PoolRecord:
    failures = record.backoff.failures + 1 if record.backoff else 1
    return replace(record, backoff=Backoff(failures, int(now), " ".join(cause.split()).rstrip(".")[:500]))


def without(record: PoolRecord, machines: Iterable[str], now: float, *, is_certain: bool = True) -> PoolRecord:
    """A machine that never answered may have been hidden from the destroy hook, so the record stays to look for it."""
    gone = [record.members[key] for key in machines if key in record.members]
    if any(member.awaits_machine or not is_certain for member in gone):
        record = replace(record, watched_until=int(now) + record.spec.power_timeout)
    return with_only_members(record.with_members(m for m in record.members.values() if m not in gone))
