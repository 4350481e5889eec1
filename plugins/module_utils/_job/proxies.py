"""Judges a job by its own containers, when a webhook has added others to its pods.

A service mesh's proxy never exits, so Kubernetes never ends the pod, and never says how the Job went.
"""

from __future__ import annotations

from dataclasses import replace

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
    if len(own) == len(pod.containers):
        return pod
    if not pod.began:
        return replace(pod, proxied=True)
    pod = replace(pod, containers=own, proxied=True)
    codes = [item.rc for item in own if item.role in ("main", "other")]
    # A command that was told to stop may exit with 0, and has not done its work.
    interrupted = pod.deleting or pod.disruption or pod.reason
    if interrupted or None in codes or (any(codes) and pod.restarts_in_place):
        return pod
    phase = "Failed" if any(codes) else "Succeeded"
    return pod if phase == pod.phase else replace(pod, phase=phase, overruled=True, held_open=not pod.ended)


def _verdict(job: JobView, pods: tuple[PodView, ...]) -> str | None:
    succeeded = [pod for pod in pods if pod.phase == "Succeeded"]
    # With retries, the Job controller says when the last one has failed.
    failed = [] if job.retries else [pod for pod in pods if pod.phase == "Failed" and pod.overruled]
    if job.entries is None:
        return "succeeded" if len(succeeded) >= (job.completions or 1) else "failed" if failed else None
    good = job.completed_indexes | {pod.index for pod in succeeded}
    ended = good | job.failed_indexes | {pod.index for pod in failed}
    return "succeeded" if len(good) >= job.entries else "failed" if len(ended) >= job.entries else None


def result_is_lost(job: JobView) -> bool:
    """With no run watching, such a Job reaches its deadline whatever its command did, and its pod is then deleted."""
    return job.proxied and job.verdict == "failed" and job.reason == "DeadlineExceeded" and not job.record


def to_retry(job: JobView, pods: tuple[PodView, ...]) -> list[PodView]:
    """The pods whose command has failed, and which must go before the Job controller tries again."""
    return [pod for pod in pods if job.retries and pod.held_open and pod.phase == "Failed"]


def wider_parallelism(job: JobView, pods: tuple[PodView, ...], wanted: int) -> int | None:
    """The parallelism that lets `wanted` commands run beside the finished pods. None if the Job's own will do.

    Those pods cannot be deleted to make room: the Job controller would count them as failed, and run them again.
    """
    finished = sum(pod.held_open for pod in pods) - len(to_retry(job, pods))
    parallelism = min(wanted + finished, job.completions or 1)
    return parallelism if finished and parallelism > job.parallelism else None
