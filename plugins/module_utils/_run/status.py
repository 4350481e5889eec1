"""The status playbook's tables."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from .._clients.kubernetes import Cluster, if_permitted
from .._cluster import history, unprovided, users
from .._cluster.lock import Holder, Lock, Locked
from .._cluster.nodes import list_nodes
from .._cluster.records import Records
from .._cluster.serving import expiring
from .._job.cron_jobs import list_schedules, warn_of
from .._job.listing import list_jobs
from .._labels import POOL_LABEL
from .._module import Reporter
from .._pool import findings
from .._pool.describe import describe, table
from .._pool.model import Node, called
from .._pool.options.windows import is_open, next_opening_in_words
from .._pool.planning.on_demand import last_failure, why_it_waits
from .._reports import Part
from .._values import listed
from . import health

Row = Sequence[Any]

#: So that all of it fits on a screen. With -v, the tables are whole.
MOST_ROWS, MOST_RUNS = 8, 3
_WELL = ("ready", "succeeded")


def show_status(cluster: Cluster, report: Reporter, away: Collection[str] = (), *, in_full: bool = False) -> list[Part]:
    """Returns how each part is. `away` has the nodes of the control plane that are in maintenance."""
    records, nodes, most = Records(cluster), list_nodes(cluster), None if in_full else MOST_ROWS
    pools = {
        name: _own(records, name, nodes) if name in records.own else _providers(name, nodes)
        for name in sorted(records.entries)
    }
    pool_rows = [
        (
            name,
            pool["status"],
            records.entries[name].provider,
            pool["ready"],
            pool["size"],
            pool["version"],
            ",".join(map(str, records.entries[name].taints)),
        )
        for name, pool in pools.items()
    ]
    newest_first = sorted(list_jobs(cluster, None), key=lambda job: job["created_at"], reverse=True)
    job_rows = [(j["name"], j["status"], j["namespace"], j["pool"], j["node"], j["rc"], _why(j)) for j in newest_first]
    schedules = list_schedules(cluster, None)
    schedule_rows = [
        [each[key] for key in ("name", "last_status", "namespace", "schedule", "last_run", "next_run")]
        for each in schedules
    ]
    lock, system = _lock(cluster, report), list(health.of_the_system(cluster, nodes))
    is_locked = lock.state == "held"
    sections = [
        table(
            [("SYSTEM", "STATUS"), *((p.name if p.kind == "system" else f"add-on {p.name}", p.state) for p in system)]
        ),
        _section("pools", ("POOL", "STATUS", "PROVIDER", "READY", "SIZE", "VERSION", "TAINTS"), pool_rows, None),
        _section(
            "nodes", ("NODE", "STATUS", "POOL", "VERSION", "NOTES"), list(_node_rows(records, pools, nodes)), most
        ),
        "\n".join([*_pool_notes(records, pools, cluster.now()), *unprovided.notes(cluster), *users.notes(cluster)]),
        _section("jobs", ("JOB", "STATUS", "NAMESPACE", "POOL", "NODE", "RC", "NOTES"), job_rows, most),
        schedule_rows
        and _section(
            "schedules",
            ("SCHEDULED JOB", "LAST STATUS", "NAMESPACE", "SCHEDULE", "LAST RUN", "NEXT RUN"),
            schedule_rows,
            most,
        ),
        _runs(history.read(cluster)[None if in_full else -MOST_RUNS :], is_locked=is_locked),
    ]
    report.progress("\n\n".join(map(str, filter(None, sections))) + "\n")
    warn_of(schedules, report)
    for name, expiry in sorted(expiring(cluster).items()):
        report.warn(
            f"The serving certificate of {name} expires at {expiry}. Run muster.kube.pools to approve a new one."
        )
    # A job that fails says nothing about the cluster.
    ended = [*((j, j["status"]) for j in reversed(newest_first)), *((s, s["last_status"]) for s in schedules)]
    jobs = {f"{each['namespace']}/{each['name']}": state or "scheduled" for each, state in ended}
    return [
        *system,
        lock,
        *_pool_parts(records, pools, is_locked=is_locked),
        *_node_parts(pools, nodes, away),
        *(
            Part("job", name, state, figures={"muster_job_failed": int(state == "failed")})
            for name, state in jobs.items()
        ),
    ]


def _pool_parts(records: Records, pools: Mapping[str, Any], *, is_locked: bool) -> Iterator[Part]:
    """A pool may lack members while a run is at work, and those that are in maintenance."""
    for name, pool in pools.items():
        own, ready = records.own.get(name), pool["ready"]
        size = own.spec.size if own and own.spec.present else ready
        is_whole = ready + sum(each["status"] == "maintenance" for each in pool["nodes"]) >= size
        figures = {"muster_pool_size": size, "muster_pool_ready_nodes": ready}
        yield Part("pool", name, f"{ready} of {size} nodes are ready", is_whole or is_locked, figures)


def _node_parts(pools: Mapping[str, Any], nodes: Mapping[str, Node], away: Collection[str]) -> Iterator[Part]:
    """A member that is on its way in or out counts for its pool."""
    states = {each["name"]: each["status"] for pool in pools.values() for each in pool["nodes"]}
    for name, node in nodes.items():
        state = "maintenance" if name in away else states.get(name, "")
        fault = "held after a failure" if state == "held" else node.complaint.rstrip(".") or listed(node.pressures)
        is_excused = state in ("maintenance", "deleting", "creating", "upgrading")
        yield Part("node", name, state if is_excused else fault or "ready", is_excused or not fault)


def _why(job: Mapping[str, Any]) -> str:
    return "" if job["status"] == "succeeded" else str(job["reason"])


def _own(records: Records, name: str, nodes: Mapping[str, Node]) -> dict[str, Any]:
    record = records.own[name]
    pool = describe(record, nodes, records.timestamps(name))
    bounds = f" ({pool['min_size']} to {pool['max_size']})" if pool["autoscaling"] else ""
    for shown, member in zip(pool["nodes"], record.members.values()):
        shown["notes"] = list(findings.of_a_member(member, nodes.get(member.node), record))
    return {
        **pool,
        "size": f"{pool['size']}{bounds}",
        "ready": sum(each["status"] == "ready" for each in pool["nodes"]),
    }


def _as_a_member(node: Node) -> dict[str, Any]:
    return {
        "name": node.name,
        "machine": node.name,
        "status": "ready" if node.ready else "not_ready",
        "cordoned": node.cordoned,
        "version": node.version.lstrip("v"),
        "notes": list(findings.of_a_node(node)),
    }


def _providers(name: str, nodes: Mapping[str, Node]) -> dict[str, Any]:
    """Of a cloud pool, the cluster knows only the nodes."""
    members = [node for node in nodes.values() if node.labels.get(POOL_LABEL) == name]
    ready = sum(node.ready for node in members)
    return {"status": None, "size": None, "version": None, "ready": ready, "nodes": list(map(_as_a_member, members))}


def _node_rows(records: Records, pools: Mapping[str, Any], nodes: Mapping[str, Node]) -> Iterator[Row]:
    """A node outside the pools, such as the control plane's, has a row only if there is something to say of it."""
    members = [(name, member) for name, pool in pools.items() for member in pool["nodes"]]
    pooled = {member["name"] for _pool, member in members}
    others = (_as_a_member(node) for name, node in nodes.items() if name not in pooled)
    for pool, member in (*members, *((None, each) for each in others if each["notes"])):
        status = member["status"] + (",cordoned" if member["cordoned"] else "")
        yield called(member["machine"], member["name"]), status, pool, member["version"], "; ".join(member["notes"])


def _pool_notes(records: Records, pools: Mapping[str, Any], now: float) -> Iterator[str]:
    if off := [machine for pool in pools.values() for machine in pool.get("switched_off", [])]:
        yield f"Switched off: {listed(off)}"
    for record in records.own.values():
        spec = record.spec
        if record.backoff:
            yield f"{spec.title} cannot get a new machine. {why_it_waits(record, now) or last_failure(record.backoff)}"
        if spec.windows and not is_open(spec.windows, now):
            opening = next_opening_in_words(spec.windows, now)
            yield f"The next window of pool '{spec.name}' opens on {opening}."


def _runs(entries: Sequence[history.PastRun], *, is_locked: bool) -> str:
    def result(entry: history.PastRun) -> str:
        return "interrupted" if entry.result == "running" and not (is_locked and entry is entries[-1]) else entry.result

    rows = [(each.began, result(each), each.user, each.playbook, each.work) for each in reversed(entries)]
    errors = [f"The run of {each.began} said: {each.error}" for each in entries[-1:] if each.error]
    return "\n".join([table([("RUN", "RESULT", "BY", "PLAYBOOK", "WORK"), *rows]), *errors]) if rows else ""


def _lock(cluster: Cluster, report: Reporter) -> Part:
    try:
        with if_permitted():
            if Lock(cluster, Holder.of(os.getpid())).check_free():
                state = "A run was interrupted while it changed the pools. Run muster.kube.pools to finish its work"
                return Part("lock", "pools", state, is_well=False)
    except Locked as held:
        report.progress(f"{held}\n")
        return Part("lock", "pools", "held")
    return Part("lock", "pools", "free")


def _section(kind: str, header: Sequence[str], rows: Sequence[Row], most: int | None) -> str:
    """A long table keeps every row that needs attention, up to a point, and fills up with the others."""
    notable = [row for row in rows if row[1] not in _WELL or (header[-1] == "NOTES" and row[-1])]
    if most is None or len(rows) <= most:
        return table([header, *rows]) if rows else f"No {kind}."
    shown = [*notable, *(row for row in rows[: 2 * most] if row not in notable)][
        : min(max(len(notable), most), 3 * most)
    ]
    return f"{table([header, *shown])}\nand {len(rows) - len(shown)} more {kind}; -v shows all"
