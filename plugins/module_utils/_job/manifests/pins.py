"""Sends a run's jobs to the node that holds their cache. The scheduler would not: it ignores finished pods."""

from __future__ import annotations

import threading

from ..._clients.kubernetes import ApiError, Cluster, path
from ..._clock import Deadline
from ..._module import Reporter
from .. import names, store
from ..options.spec import JobSpec
from ..reporting import outcome

#: How long to wait for an earlier task's job, which was not waited for, to be given its node.
_SCHEDULING_PATIENCE = 5


class CachePins:
    def __init__(self, cluster: Cluster, report: Reporter) -> None:
        self._cluster, self._report = cluster, report
        self._nodes: dict[str, str] = {}
        self._leaders: dict[str, str] = {}
        self._chosen = threading.Condition()

    def claim(self, spec: JobSpec) -> str | None:
        """The node for this job. With None it goes first, and the others wait until it calls `choose`."""
        cache = spec.cache_label
        if not cache or not (spec.run_id or spec.set_name):
            return None
        with self._chosen:
            # The leader's own start_timeout bounds this wait.
            self._chosen.wait_for(lambda: cache in self._nodes or cache not in self._leaders)
            if cache in self._nodes:
                return self._nodes[cache]
            self._leaders[cache] = spec.name
        node = self._earlier_node(spec)
        if node:
            self.choose(spec, node)
        return node

    def choose(self, spec: JobSpec, node: str | None) -> None:
        cache = spec.cache_label or ""
        with self._chosen:
            if self._leaders.get(cache) == spec.name:
                del self._leaders[cache]
                self._nodes.update({cache: node} if node else {})
                self._chosen.notify_all()

    def _earlier_node(self, spec: JobSpec) -> str | None:
        selector = f"{names.CACHE_LABEL}={spec.cache_label}"
        nodes: list[str] = []
        for _ in Deadline(_SCHEDULING_PATIENCE).attempts():
            jobs = [job for job in store.list_jobs(self._cluster, spec.namespace, selector) if job.id != spec.id]
            pods = store.by_job(store.list_pods(self._cluster, spec.namespace, selector)) if jobs else {}
            known = [outcome.best_known(job, pods.get(job.uid, ())) for job in sorted(jobs, key=lambda j: j.created)]
            nodes = list(dict.fromkeys(part.node for seen in known for part in seen.parts if part.node))
            if nodes or all(seen.status != "pending" for seen in known):
                break
        node = next(filter(self._usable, nodes), None)
        if nodes and not node:
            self._report.warn(
                f"Node {nodes[0]} holds the cache of job '{spec.name}', but is gone, cordoned or not ready. "
                "The job starts with an empty cache elsewhere."
            )
        return node

    def _usable(self, name: str) -> bool:
        try:
            node = self._cluster.find(path("nodes", name))
        except ApiError as error:
            if error.status == 403:
                return True
            raise
        if not node or node["spec"].get("unschedulable"):
            return False
        return all(item["status"] == "True" for item in node["status"].get("conditions", ()) if item["type"] == "Ready")
