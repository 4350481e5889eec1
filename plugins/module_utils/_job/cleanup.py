"""Removes the Jobs and pods that the collection has left behind."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from .._clients.kubernetes import Cluster
from .._labels import COLLECTOR
from .._secrets import Secrets
from . import names, records, store
from .following import diagnose, proxies
from .following.views import JobView, PodView
from .options.containers import Object
from .options.table import CLEANUP_AGE
from .reporting import outcome
from .reporting.outcome import Outcome

#: Another container may need a moment after the main one, to send off what that made.
LINGER_GRACE = 60


@dataclass(frozen=True)
class Removal:
    job: JobView | None
    #: With pods, only those go, and the Job stays.
    pods: tuple[PodView, ...]
    reason: str
    #: To be recorded on the Job before its pods go.
    result: Outcome | None = None
    secrets: Secrets = field(default_factory=Secrets)

    def described(self) -> list[Object]:
        targets = [("Pod", pod.namespace, pod.name) for pod in self.pods]
        targets = targets or ([("Job", self.job.namespace, self.job.id)] if self.job else [])
        return [
            {"kind": kind, "namespace": place, "name": name, "reason": self.reason} for kind, place, name in targets
        ]


def choose(
    jobs: Sequence[JobView], pods: Mapping[str, tuple[PodView, ...]], older_than: int, now: float
) -> Iterator[Removal]:
    for job, own in (proxies.judged(job, pods.get(job.uid, ())) for job in jobs):
        if not job.ours or job.format != names.FORMAT or job.deleting:
            continue
        # It is kept for keep_failed, or its artifacts are still to be fetched. It ends by itself.
        if any(pod.runs(COLLECTOR) and pod.began for pod in own):
            continue
        reason = _why(job, own, older_than, now)
        if reason and (job.verdict == "succeeded" or proxies.result_is_lost(job)):
            # The Job is the record that keeps this work from running twice, so only its ttl ends it.
            if left := tuple(pod for pod in own if not pod.deleting):
                yield Removal(job, left, reason)
        elif reason:
            yield Removal(job, (), reason)
    for uid in pods.keys() - {job.uid for job in jobs}:
        if orphans := tuple(pod for pod in pods[uid] if pod.job_id and not pod.deleting):
            yield Removal(None, orphans, "orphaned")


def _why(job: JobView, pods: tuple[PodView, ...], older_than: int, now: float) -> str | None:
    grace = min(older_than, LINGER_GRACE)
    if job.overruled and (open_pods := [pod for pod in pods if pod.held_open]):
        return "lingering" if all(now - (pod.main.finished or now) >= grace for pod in open_pods) else None
    if job.queued and not job.verdict:
        return None
    if job.verdict:
        return "finished" if now - (job.finished or job.created) >= older_than else None
    if not job.began and all(item.state == "waiting" for pod in pods for item in pod.containers):
        return "never_started" if now - job.created >= older_than and outcome.standing(job) != "succeeded" else None
    live = [pod for pod in pods if not pod.ended]
    stuck = all(diagnose.lingering(pod) and now - (pod.main.finished or now) >= grace for pod in live)
    return "lingering" if live and stuck else None


def clean_up(
    cluster: Cluster, namespace: str | None = None, older_than: int = CLEANUP_AGE, check_mode: bool = False
) -> list[Object]:
    """What it removed. With no namespace, it covers them all."""
    # Pods first: the Job of any pod in this list is then in the next, unless it is really gone.
    pods = store.by_job(store.list_pods(cluster, namespace, names.OURS))
    jobs = store.list_jobs(cluster, namespace, names.OURS)
    removals = [it for it in choose(jobs, pods, older_than, time.time()) if it.job or _has_no_job(cluster, it.pods[0])]
    removals = [it for it in (_with_result(cluster, removal) for removal in removals) if it]
    if not check_mode:
        with ThreadPoolExecutor(6) as workers:
            removals = list(filter(None, workers.map(lambda removal: _remove(cluster, removal), removals)))
    return [item for removal in removals for item in removal.described()]


def _has_no_job(cluster: Cluster, pod: PodView) -> bool:
    """A Job whose labels someone has edited is in no list of ours, and is still there."""
    job = store.find(cluster, pod.namespace, pod.job_id or "")
    return not job or job.uid != pod.job_uid


def _with_result(cluster: Cluster, removal: Removal) -> Removal | None:
    """None if the pods must stay, because they alone hold outputs that this account cannot mask."""
    job = removal.job
    if not job or not removal.pods or job.verdict != "succeeded":
        return removal
    stored = outcome.recorded(job)
    if stored and stored.parts and not job.overruled and not _only_in_pods(job):
        return removal
    result = records.found_out(cluster, job, removal.pods, removal.secrets)
    for part in () if stored else result.parts:
        part.whole = False
    # At its deadline a Job loses the pods that a proxy keeps open, and with them all proof that it succeeded.
    is_held = any(part.lost and part.pod in {pod.name for pod in removal.pods} for part in result.parts)
    return None if is_held and not job.overruled else replace(removal, result=result)


def _only_in_pods(job: JobView) -> bool:
    stored = outcome.recorded(job)
    return job.unmasked_in != "secret" and bool(stored and any(part.lost for part in stored.parts))


def _remove(cluster: Cluster, removal: Removal) -> Removal | None:
    """None if the pods stay after all, because the cluster would not have the Secret for their outputs."""
    job, result = removal.job, removal.result
    if job and not removal.pods:
        store.delete(cluster, "jobs", job.namespace, job.id, job.uid)
    elif job and result:
        written = records.write(cluster, job, result, removal.secrets)
        if _only_in_pods(written) and not (job.overruled or any(part.lost for part in result.parts)):
            return None
    for pod in removal.pods:
        store.delete(cluster, "pods", pod.namespace, pod.name, pod.uid)
    return removal
