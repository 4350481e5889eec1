"""A set's TTLs run only while the whole set has succeeded, so that no record expires while it is still needed."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ..._clients.kubernetes import Cluster
from .. import store
from ..following.views import JobView
from ..options.sets import SetSpec
from ..reporting import outcome

Jobs = Mapping[str, JobView]


def hold(cluster: Cluster, wanted: SetSpec, jobs: Jobs) -> dict[str, JobView]:
    """The Jobs as they are afterwards. One that expired meanwhile is left out."""
    return _apply(cluster, jobs, dict.fromkeys(_managed(wanted, jobs)))


def start(cluster: Cluster, wanted: SetSpec, jobs: Jobs) -> None:
    """Kubernetes counts a TTL from each Job's own end, so the earlier ones get the difference on top."""
    ttls = _managed(wanted, jobs)
    ends = {name: jobs[name].finished or jobs[name].created for name in ttls}
    last = max((_end_of_work(jobs[name]) for name in ttls), default=0)
    _apply(cluster, jobs, {name: None if ttl is None else ttl + round(last - ends[name]) for name, ttl in ttls.items()})


def _end_of_work(job: JobView) -> float:
    """The Job of a command that ran outside the cluster is complete from the command's start."""
    if job.finished and job.completions != 0:
        return job.finished
    result = outcome.recorded(job)
    return job.created + ((result and result.duration) or 0)


def _managed(wanted: SetSpec, jobs: Jobs) -> dict[str, int | None]:
    return {
        spec.name: spec.ttl
        for spec in wanted.jobs
        if spec.name in jobs and spec.present and spec.wait and not spec.patches("ttlSecondsAfterFinished")
    }


def _apply(cluster: Cluster, jobs: Jobs, ttls: Mapping[str, int | None]) -> dict[str, JobView]:
    def patch(name: str) -> JobView | None:
        job = jobs[name]
        patched = store.patch(cluster, job, spec={"ttlSecondsAfterFinished": ttls[name]})
        return replace(job, ttl=ttls[name]) if patched and job.overruled else patched

    stale = [name for name, ttl in ttls.items() if jobs[name].ttl != ttl]
    with ThreadPoolExecutor(6) as workers:
        patched = {**jobs, **dict(zip(stale, workers.map(patch, stale)))}
    return {name: job for name, job in patched.items() if job}
