"""Says why a job failed, and what to do about it."""

from __future__ import annotations

import signal
from dataclasses import dataclass, replace

from .views import ContainerView, JobView, PodView


@dataclass(frozen=True)
class Cause:
    reason: str
    #: Completes a sentence that begins with the job's name. "{}" stands for `detail`.
    what: str
    remedy: str
    #: The cluster's own words, which may quote the manifest.
    detail: str = ""
    #: How long it may last before it fails the job. None: until start_timeout.
    grace: float | None = None
    #: True when the cluster's words say only that an earlier failure goes on.
    vague: bool = False

    def sentence(self) -> str:
        shown = " ".join(self.detail.split()).rstrip(".")[:700]
        return f"{self.what.replace('{}', shown)}. {self.remedy}"


DELETED = Cause("Deleted", "was deleted before it finished", "Find out who deleted it, then run it again.")


def on_node(pod: PodView) -> str:
    return f" on node {pod.node}" if pod.node else ""


def timed_out(timeout: int, pods: tuple[PodView, ...] = ()) -> Cause:
    return _overran(f"its timeout of {timeout} s", pods)


def _overran(limit: str, pods: tuple[PodView, ...]) -> Cause:
    for pod in pods:
        if other := lingering(pod):
            what = f"ran past {limit}: its main container ended, but container '{other.name}' runs on"
            return Cause("DeadlineExceeded", what, "Make that container one of the job's sidecars.")
    return Cause("DeadlineExceeded", f"ran past {limit} and was stopped", "Raise timeout, or find what holds it up.")


def lingering(pod: PodView) -> ContainerView | None:
    """An ordinary container that holds the pod open after the main one has ended."""
    others = (item for item in pod.containers if item.role == "other" and item.state == "running")
    return next(others, None) if pod.main.state == "terminated" and not pod.ended else None


def pod_failure(pod: PodView) -> Cause:
    container = pod.telling
    inside = "" if container.role == "main" else f" in container '{container.name}'"
    if pod.reason == "Evicted" or pod.disruption:
        remedy = "Run it again, or set retries. If it outgrew a limit, raise that in resources."
        return Cause("Evicted", f"was evicted{on_node(pod)} ({{}})", remedy, pod.message or pod.disruption or "")
    if container.reason == "OOMKilled":
        limit = f"its memory limit of {container.memory_limit}" if container.memory_limit else "the node's memory"
        what = f"was OOMKilled{inside}{on_node(pod)}: it used more than {limit}"
        return Cause("OOMKilled", what, "Raise resources.limits.memory, or make it use less.")
    if container.reason in ("StartError", "ContainerCannotRun"):
        remedy = "Check that the image has that command (and /bin/sh, for a matrix)."
        return Cause("StartError", f"could not run its command{inside} ({{}})", remedy, container.message)
    if pod.reason:
        what = f"was ended by the kubelet{on_node(pod)} ({pod.reason}: {{}})"
        return Cause(pod.reason, what, "Run it again, or set retries.", pod.message)
    if pod.deleting and (container.rc is None or container.rc > 128):
        return Cause("PodDeleted", f"lost its pod {pod.name}, which was deleted", "Run it again, or set retries.")
    if container.rc is None:
        return Cause("Error", f"failed{on_node(pod)} with no exit code", f"See kubectl describe pod {pod.name}.")
    cause = exit_failure(container.rc, inside + on_node(pod))
    if container.rc == 128 + signal.SIGKILL and container.memory_limit:
        # containerd misses an OOM kill that comes before it has begun to watch for one.
        remedy = f"It may have passed its memory limit of {container.memory_limit}: raise resources.limits.memory."
        return replace(cause, remedy=remedy)
    return cause


def exit_failure(rc: int, where: str = "") -> Cause:
    killer = next((f" ({item.name})" for item in signal.Signals if item.value == rc - 128), "")
    return Cause("Error", f"failed with exit code {rc}{killer}{where}", "Correct the cause, then run it again.")


def job_failure(job: JobView, pods: tuple[PodView, ...]) -> Cause:
    """Why a Job whose conditions say Failed did so."""
    if job.reason == "DeadlineExceeded":
        return _overran(f"its deadline of {job.deadline} s (start_timeout and timeout together)", pods)
    last = {pod.index: pod for pod in pods}
    # Without indexes, several pods may run at once, and the one that failed need not be the last.
    candidates = sorted(pods, key=lambda pod: pod.deleting) if job.several_pods else list(last.values())
    failed = next((pod for pod in candidates if pod.phase == "Failed" or pod.deleting), None)
    if failed:
        return pod_failure(failed)
    remedy = "Its pod is gone, and the cause with it. Run it again."
    return Cause(job.reason or "Error", "failed ({})", remedy, job.message or job.reason)


def lost_result(job: JobView) -> Cause:
    return Cause(
        "OutcomeUnknown",
        "reached its deadline with no run watching, as it also does after a success beside a mesh's proxy, "
        "so nobody knows whether its command did its work",
        f"Check that. To run it again, set rerun or retries, or do: "
        f"kubectl delete job {job.id} --namespace {job.namespace}.",
    )
