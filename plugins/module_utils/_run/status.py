"""The status playbook's tables."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from .._clients.kubernetes import Cluster, if_permitted
from .._cluster.lock import Holder, Lock, Locked
from .._cluster.nodes import list_nodes
from .._cluster.records import Records
from .._cluster.serving import expiring
from .._job.cron_jobs import list_schedules, warn_of
from .._job.listing import list_jobs
from .._labels import POOL_LABEL
from .._module import Reporter, Result
from .._pool.describe import describe, table
from .._pool.model import Node
from .._values import listed

Row = Sequence[Any]

MOST_ROWS = 30
_WELL = ("ready", "succeeded")


def show_status(cluster: Cluster, report: Reporter) -> Result:
    records, nodes = Records(cluster), list_nodes(cluster)
    pool_rows: list[Row] = []
    node_rows: list[Row] = []
    off: list[str] = []
    for name, entry in sorted(records.entries.items()):
        pool = _own(records, name, nodes) if name in records.own else _providers(name, nodes)
        ready = sum(member["status"] == "ready" for member in pool["nodes"])
        taints = ",".join(map(str, entry.taints))
        pool_rows.append((name, pool["status"], entry.provider, ready, pool["size"], pool["version"], taints))
        off += pool.get("switched_off", [])
        for member in pool["nodes"]:
            status = member["status"] + (",cordoned" if member["cordoned"] else "")
            node_rows.append((member["name"], status, name, member["version"]))
    newest_first = sorted(list_jobs(cluster, None), key=lambda job: job["created_at"], reverse=True)
    job_rows = [(j["name"], j["status"], j["namespace"], j["pool"], j["node"], j["rc"]) for j in newest_first]
    sections = (
        _section("pools", ("POOL", "STATUS", "PROVIDER", "READY", "SIZE", "VERSION", "TAINTS"), pool_rows),
        _section("nodes", ("NODE", "STATUS", "POOL", "VERSION"), node_rows),
        _section("jobs", ("JOB", "STATUS", "NAMESPACE", "POOL", "NODE", "RC"), job_rows),
    )
    schedules = list_schedules(cluster, None)
    header = ("SCHEDULED JOB", "LAST STATUS", "NAMESPACE", "SCHEDULE", "LAST RUN", "NEXT RUN")
    rows = [
        [each[key] for key in ("name", "last_status", "namespace", "schedule", "last_run", "next_run")]
        for each in schedules
    ]
    more = [rows and _section("schedules", header, rows), off and f"Switched off: {listed(off, MOST_ROWS)}"]
    report.progress("\n\n".join([*sections, *map(str, filter(None, more))]) + "\n")
    warn_of(schedules, report)
    with if_permitted():
        _tell_of_the_lock(cluster, report)
    for name, expiry in sorted(expiring(cluster).items()):
        report.warn(
            f"The serving certificate of {name} expires at {expiry}. Run muster.kube.pools to approve a new one."
        )
    return {}


def _own(records: Records, name: str, nodes: Mapping[str, Node]) -> dict[str, Any]:
    pool = describe(records.own[name], nodes, records.timestamps(name))
    bounds = f" ({pool['min_size']} to {pool['max_size']})" if pool["autoscaling"] else ""
    return {**pool, "size": f"{pool['size']}{bounds}"}


def _providers(name: str, nodes: Mapping[str, Node]) -> dict[str, Any]:
    """Of a cloud pool, the cluster knows only the nodes."""
    members = [
        {
            "name": node.name,
            "status": "ready" if node.ready else "not_ready",
            "cordoned": node.cordoned,
            "version": node.version.lstrip("v"),
        }
        for node in nodes.values()
        if node.labels.get(POOL_LABEL) == name
    ]
    return {"status": None, "size": None, "version": None, "nodes": members}


def _tell_of_the_lock(cluster: Cluster, report: Reporter) -> None:
    try:
        if Lock(cluster, Holder.of(os.getpid())).check_free():
            report.warn("A run was interrupted while it changed the pools. Run muster.kube.pools to finish its work.")
    except Locked as held:
        report.progress(f"{held}\n")


def _section(kind: str, header: Sequence[str], rows: Sequence[Row]) -> str:
    """A long table keeps the rows that need attention."""
    if len(rows) <= MOST_ROWS:
        return table([header, *rows]) if rows else f"No {kind}."
    shown = sorted(rows, key=lambda row: row[1] in _WELL)[:MOST_ROWS]
    return f"{table([header, *shown])}\nand {len(rows) - MOST_ROWS} more {kind}"
