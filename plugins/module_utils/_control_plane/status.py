"""The control plane's tables for the status playbook. They come from the hosts, so they need no API."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence

from .. import _releases as releases
from .._agent.control_plane.context import API_SERVER, COMPONENTS, ETCD
from .._clock import format_time
from .._module import Result
from .._pool.describe import table
from .._reports import Part
from .._values import listed
from . import backups, kubeconfig, observe
from .execution.run import ClusterRun
from .planning import renewal, roster
from .planning.stages import Stage
from .snapshot import HIDDEN, Candidate


def show(run: ClusterRun, *, in_full: bool) -> Result:
    spec, now = run.declaration.spec, time.time()
    seen = observe.hosts_of(run)
    hosts = [each for each in seen.values() if each.observation or not each.facts]
    for host, each in seen.items():
        for problem in each.problems:
            run.report.warn(f"{host}: {problem}")
    sections = [
        _members(hosts, run.declaration.in_maintenance),
        _certificates(hosts, spec.renew_before, now, in_full=in_full),
    ]
    notes = [
        f"etcd has raised the alarm {alarm}."
        for alarm in sorted({a for e in hosts if e.observation for a in e.observation["alarms"]})
    ]
    if not any(ETCD in each.ready for each in hosts) and any(each.observation for each in hosts):
        notes.append("etcd has no quorum. See docs/recovery.md.")
    if any(each.rotation and each.rotation["stage"] < Stage.ENDED for each in hosts):
        notes.append("A rotation is unfinished. Run muster.kube.rotate.")
    if expiry := kubeconfig.expiry_of_the_file(run.declaration):
        notes.append(f"The kubeconfig's certificate: {_shown(expiry, spec.renew_before, now)}")
    if running := [each.release for each in hosts if each.release]:
        notes += filter(None, [releases.support(min(running, key=lambda each: each.order), format_time(now)[:10])])
    newest = backups.of_cluster(run.declaration.backups, spec.name)[-1:]
    notes.append(f"The newest backup: {newest[0] if newest else 'none'}")
    run.report.progress("\n\n".join(filter(None, [*sections, "\n".join(notes)])) + "\n")
    backup = {"muster_backup_timestamp_seconds": backups.newest_time(run.declaration.backups, spec.name)}
    kept = Part("backup", spec.name, newest[0].name if newest else "none", figures=backup)
    run.state.parts.write([*_parts(hosts, run.declaration.in_maintenance, now), kept])
    if run.unsaved_kubeconfig.read():
        addresses = {each.host: each.observation["address"] for each in hosts if each.observation and each.serves}
        kubeconfig.point_at_members(run, spec, addresses, {each.host: each for each in hosts})
    return {}


def _parts(hosts: Sequence[Candidate], in_maintenance: Sequence[str], now: float) -> Iterator[Part]:
    """A spare may be off. If no host answers, each may be a member."""
    members, views = roster.remembered(hosts), [each.observation for each in hosts if each.observation]
    for each in hosts:
        if each.facts or (each.unseen != HIDDEN and (each.host in members or not views)):
            down, first = (
                [name for name in COMPONENTS if name not in each.ready],
                min(each.expiries, key=lambda e: e.expires, default=None),
            )
            fault = "unreachable" if not each.facts else f"{listed(down)} down" if down else ""
            if first and not fault and first.expires - now < min(renewal.URGENT, (first.expires - first.starts) / 20):
                fault = f"the certificate {first.name} expires at {format_time(first.expires)}"
            figures = {"muster_certificate_expiry_timestamp_seconds": first.expires} if first else {}
            figures |= {"muster_etcd_database_bytes": each.observation["size"]} if each.observation else {}
            is_away = each.host in in_maintenance
            yield Part(
                "control plane",
                each.host,
                "maintenance" if is_away else fault or "ready",
                is_away or not fault,
                figures,
            )
    for alarm in sorted({alarm for view in views for alarm in view["alarms"]}):
        yield Part("etcd", alarm, "the alarm is raised", is_well=False)


def _members(hosts: Sequence[Candidate], in_maintenance: Sequence[str]) -> str:
    views = sorted(
        filter(None, (each.observation for each in hosts)),
        key=lambda view: (ETCD not in view["ready"], not view["members"]),
    )
    members = {member["address"]: member for view in views[:1] for member in view["members"]}
    addresses, rows = roster.remembered(hosts), list[Sequence[object]]()
    for each in hosts:
        view = each.observation
        member = members.pop(view["address"] if view else addresses.get(each.host, ""), None)
        role = member and ("learner" if member["learner"] else "leader" if member["leader"] else "member")
        health = "healthy" if member and ETCD in member["up"] else "down"
        unwell = [name for name in COMPONENTS if name not in each.ready]
        state = "unreachable" if not view else f"{listed(unwell)} down" if unwell else "ready"
        rows.append(
            (
                each.host,
                f"maintenance, {state}" if each.host in in_maintenance else state,
                view and view["tags"].get(API_SERVER),
                role and f"{role}, {health}",
                view and view["tags"].get(ETCD),
                f"{view['size'] / (1 << 20):.1f} of {view['quota'] >> 20} MiB" if view and view["size"] else None,
            )
        )
    for member in members.values():
        health = "healthy" if ETCD in member["up"] else "down"
        rows.append((member["name"] or member["address"], "not in machines", None, f"member, {health}", None, None))
    return table([("CONTROL PLANE", "STATUS", "VERSION", "ETCD", "ETCD VERSION", "DATABASE"), *rows]) if rows else ""


def _shown(expiry: renewal.Expiry, renew_before: int | None, now: float) -> str:
    due = not expiry.is_ca and expiry.is_due(renew_before, now)
    return format_time(expiry.expires)[:10] + (" expired" if expiry.expires <= now else " due" if due else "")


def _certificates(hosts: Sequence[Candidate], renew_before: int | None, now: float, *, in_full: bool) -> str:
    by_host = {
        each.host: {found.name: _shown(found, renew_before, now) for found in each.expiries}
        for each in hosts
        if each.observation
    }
    names = dict.fromkeys(name for own in by_host.values() for name in own)
    alike: dict[object, list[str]] = {}
    for name in names:
        alike.setdefault(name if in_full else tuple(own.get(name) for own in by_host.values()), []).append(name)
    rows = [(listed(group, 3), *(own.get(group[0]) for own in by_host.values())) for group in alike.values()]
    return table([("CERTIFICATE EXPIRES", *by_host), *rows]) if rows else ""
