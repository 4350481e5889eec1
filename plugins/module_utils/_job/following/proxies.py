"""Judges a job by its own containers, when a webhook has added others to its pods, or they have a collector.

A service mesh's proxy never exits, so Kubernetes never ends the pod, and never says how the Job went. A collector
exits only after the result has been recorded.
"""

from __future__ import annotations

from dataclasses import replace

from ..._labels import COLLECTOR
from .views import JobView, PodView


def judged(job: JobView, pods: tuple[PodView, ...]) -> tuple[JobView, tuple[PodView, ...]]:
    """The Job and its pods as they would be with nothing added."""
    pods = tuple(_judged_pod(job, pod) for pod in pods)
    if job.verdict != "succeeded" and any(pod.overruled for pod in pods):
        verdict = _verdict(job, pods)
        if verdict and verdict != job.verdict:
            job = replace(job, verdict=verdict, overruled=True)
    return job, pods


def _judged_pod(job: JobView, pod: PodView) -> PodView:
    own = tuple(item for item in pod.containers if item.role != "other" or item.name in job.containers)
    proxied = len(own) < len(pod.containers)
    if not (proxied or job.has_collector):
        return pod
    if not pod.began:
        return pod
    pod = replace(pod, containers=own)
    codes = [item.rc for item in own if item.role in ("main", "other")]
    # A command that was told to stop may exit with 0, and has not done its work.
    interrupted = pod.deleting or pod.disruption or pod.reason
    if interrupted or None in codes or (any(codes) and pod.restarts_in_place):
        return pod
    phase = "Failed" if any(codes) else "Succeeded"
    return pod if phase == pod.phase else replace(pod, phase=phase, overruled=True, held_open=proxied and not pod.ended)


def _verdict(job: JobView, pods: tuple[PodView, ...]) -> str | None:
    succeeded = [pod for pod in pods if pod.phase == "Succeeded"]
    failed = [pod for pod in pods if pod.phase == "Failed" and pod.overruled]
    # With retries, the Job controller says when the last one has failed, unless a collector holds that.
    failed = [pod for pod in failed if not job.retries or (job.has_collector and is_last_try(job, pods, pod))]
    if job.entries is None:
        return "succeeded" if len(succeeded) >= (job.completions or 1) else "failed" if failed else None
    good = job.completed_indexes | {pod.index for pod in succeeded}
    ended = good | job.failed_indexes | {pod.index for pod in failed}
    return "succeeded" if len(good) >= job.entries else "failed" if len(ended) >= job.entries else None


def is_last_try(job: JobView, pods: tuple[PodView, ...], pod: PodView) -> bool:
    """For a pod that has not ended yet, and so is not among the Job's failures."""
    earlier = pod.attempt if job.entries else max(job.failures, pods.index(pod))
    return earlier >= job.retries


def result_is_lost(job: JobView) -> bool:
    """With no run watching, a proxy keeps a Job to its deadline whatever its command did. The pod is then deleted, and
    with it the only sign of whether there was a proxy.
    """
    return job.verdict == "failed" and job.reason == "DeadlineExceeded" and not job.record


def to_retry(job: JobView, pods: tuple[PodView, ...]) -> list[PodView]:
    """The pods whose command has failed, and which must go before the Job controller tries again."""
    failed = [pod for pod in pods if job.retries and pod.held_open and pod.phase == "Failed"]
    return [pod for pod in failed if not pod.runs(COLLECTOR)]


def wider_parallelism(job: JobView, pods: tuple[PodView, ...], wanted: int, kept: int = 0) -> int | None:
    """The parallelism that lets `wanted` commands run beside the finished pods. None if the Job's own will do.

    Those pods cannot be deleted to make room: the Job controller would count them as failed, and run them again.
    """
    finished = max(sum(pod.held_open for pod in pods) - len(to_retry(job, pods)), kept)
    parallelism = min(wanted + finished, job.completions or 1)
    return parallelism if finished and parallelism > job.parallelism else None
