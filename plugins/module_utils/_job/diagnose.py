"""Says why a job failed, or is not starting, and what to do about it."""

from __future__ import annotations

import re
import signal
from dataclasses import dataclass, replace

from .._clock import format_time
from .views import ContainerView, JobSnapshot, JobView, Notice, PodView

#: Long enough for a kubelet's second try, which comes ten seconds after the first.
PULL_GRACE = 15
#: Long enough for what is being created at the same moment, such as a new namespace's service account.
SHORT_GRACE = 4

_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "RegistryUnavailable", "ImageInspectError")
_NO_SUCH_IMAGE = re.compile(r"not found|manifest unknown|name unknown|no match for platform", re.IGNORECASE)
_MISSING = re.compile(r'(?:configmap|secret|persistentvolumeclaim) "[^"]*" not found|non-existent \w+ key|find key')
_CREATE_IT = "Create it in the job's namespace, give it in objects, or correct the name."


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

    def sentence(self) -> str:
        shown = " ".join(self.detail.split()).rstrip(".")[:700]
        return f"{self.what.replace('{}', shown)}. {self.remedy}"


DELETED = Cause("Deleted", "was deleted before it finished", "Find out who deleted it, then run it again.")


def _where(pod: PodView) -> str:
    return f" on node {pod.node}" if pod.node else ""


def _container_obstacle(pod: PodView, container: ContainerView, notice: Notice | None) -> Cause | None:
    reason, detail = container.reason, container.message or container.reason
    if reason in _PULL_FAILURES:
        under_way = (notice and notice.reason == "Pulling") or "QPS exceeded" in detail
        return Cause(
            "ImagePullFailed",
            f"cannot start: the pull of image '{container.image}'{_where(pod)} failed ({{}})",
            "Correct the image's name or image_pull_secrets, or preload it with kubelet_seed_images "
            "under a tag other than latest.",
            detail,
            None if under_way else SHORT_GRACE if _NO_SUCH_IMAGE.search(detail) else PULL_GRACE,
        )
    if reason in ("InvalidImageName", "ErrImageNeverPull"):
        what = f"cannot start: image '{container.image}' cannot be used{_where(pod)} ({{}})"
        return Cause(reason, what, "Correct the image's name, or preload it with kubelet_seed_images.", detail, 0)
    if reason == "CreateContainerConfigError" and _MISSING.search(detail):
        return Cause("MissingObject", "cannot start: {}", _CREATE_IT, detail, SHORT_GRACE)
    if reason in ("CreateContainerConfigError", "CreateContainerError", "RunContainerError", "CrashLoopBackOff"):
        what = f"cannot start: container '{container.name}' does not come up{_where(pod)} ({{}})"
        return Cause(reason, what, "Correct its command, mounts or security context.", detail, PULL_GRACE)
    return None


def _pod_obstacle(pod: PodView, notice: Notice | None) -> Cause | None:
    if pod.unschedulable and not pod.node:
        if _MISSING.search(pod.unschedulable):
            return Cause("MissingObject", "cannot start: {}", _CREATE_IT, pod.unschedulable, SHORT_GRACE)
        remedy = "Lower its resources, check its pool, or add nodes."
        return Cause("Unschedulable", "has no node: {}", remedy, pod.unschedulable)
    for container in pod.containers:
        if container.state == "waiting" and (cause := _container_obstacle(pod, container, notice)):
            return cause
    if not notice or not notice.reason.startswith(("Failed", "Network")):
        return None
    if any(container.state != "waiting" for container in pod.containers):
        return None
    if notice.reason == "FailedMount" and _MISSING.search(notice.message):
        return Cause("MissingObject", "cannot start: {}", _CREATE_IT, notice.message, SHORT_GRACE)
    return Cause(notice.reason, f"is held up{_where(pod)}: {{}}", "Check that node and its volumes.", notice.message)


def obstacles(snapshot: JobSnapshot, busy_until: float = 0) -> dict[str, Cause]:
    """What keeps pods from starting, by the UID of the pod or Job.

    A full quota does not count against a job while other pods of the same task may still free it: `busy_until` is
    when one of those was last seen, on the clock of the notices.
    """
    live = [pod for pod in snapshot.pods if not pod.ended and not pod.deleting]
    found = {pod.uid: _pod_obstacle(pod, snapshot.notices.get(pod.uid)) for pod in live if not pod.began}
    notice = snapshot.notices.get(snapshot.job.uid)
    newest = format_time(max((pod.created for pod in snapshot.pods), default=0))
    # A refusal from before the last pod was created is over.
    if notice and notice.reason == "FailedCreate" and not live and notice.order[0] > newest[:19]:
        may_pass = "exceeded quota" in notice.message and notice.received < busy_until + SHORT_GRACE
        found[snapshot.job.uid] = Cause(
            "FailedCreate",
            "cannot start: its pod cannot be created ({})",
            "WatchEvent the job to fit the namespace's quota, policy and service accounts, or change those.",
            notice.message.removeprefix("Error creating: "),
            None if may_pass else SHORT_GRACE,
        )
    return {uid: cause for uid, cause in found.items() if cause}


class Patience:
    """Decides when to give up on one Job. Times are seconds on any steady clock."""

    def __init__(self, start_timeout: int, timeout: int, now: float) -> None:
        self._start_timeout, self._timeout = start_timeout, timeout
        self._created = now
        self._began: float | None = None
        self._first_seen: dict[tuple[str, str], tuple[float, Cause]] = {}

    def give_up(self, snapshot: JobSnapshot, found: dict[str, Cause], now: float) -> Cause | None:
        if self._began is None and (snapshot.job.began or any(pod.began for pod in snapshot.pods)):
            self._began = now
        seen, self._first_seen = self._first_seen, {}
        for uid, cause in found.items():
            if cause.grace is not None:
                since, earlier = seen.get((uid, cause.reason), (now, cause))
                # "Back-off pulling image" says less than the error that came before it.
                best = earlier if len(earlier.detail) > len(cause.detail) else cause
                self._first_seen[uid, cause.reason] = (since, best)
                if now - since >= (best.grace or 0):
                    return best
        if self._began is None and now - self._created >= self._start_timeout:
            return self._not_started(snapshot, next(iter(found.values()), None))
        # Once every main container has ended, only the Job's conditions are still to come.
        done = len({pod.index for pod in snapshot.pods if pod.phase == "Succeeded"}) >= (snapshot.job.entries or 1)
        if self._began is not None and now - self._began >= self._timeout and not done:
            return timed_out(self._timeout, snapshot.pods)
        return None

    def _not_started(self, snapshot: JobSnapshot, obstacle: Cause | None) -> Cause:
        late = f"did not start within its start_timeout of {self._start_timeout} s"
        if obstacle:
            what = f"{late}, and {obstacle.what}"
            return Cause(obstacle.reason, what, f"{obstacle.remedy} Or raise start_timeout.", obstacle.detail)
        if not snapshot.pods:
            return Cause("StartTimeout", f"{late}: it has no pod", "Check the cluster's controller manager.")
        pod = snapshot.pods[-1]
        initial = next((item for item in pod.containers if item.role == "init" and item.state == "running"), None)
        state = f"init container '{initial.name}' is still running" if initial else f"its pod is pending{_where(pod)}"
        return Cause("StartTimeout", f"{late}: {state}", "Raise start_timeout, or check the node.")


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
        return Cause("Evicted", f"was evicted{_where(pod)} ({{}})", remedy, pod.message or pod.disruption or "")
    if container.reason == "OOMKilled":
        limit = f"its memory limit of {container.memory_limit}" if container.memory_limit else "the node's memory"
        what = f"was OOMKilled{inside}{_where(pod)}: it used more than {limit}"
        return Cause("OOMKilled", what, "Raise resources.limits.memory, or make it use less.")
    if container.reason in ("StartError", "ContainerCannotRun"):
        remedy = "Check that the image has that command (and /bin/sh, for a matrix)."
        return Cause("StartError", f"could not run its command{inside} ({{}})", remedy, container.message)
    if pod.reason:
        what = f"was ended by the kubelet{_where(pod)} ({pod.reason}: {{}})"
        return Cause(pod.reason, what, "Run it again, or set retries.", pod.message)
    if pod.deleting and (container.rc is None or container.rc > 128):
        return Cause("PodDeleted", f"lost its pod {pod.name}, which was deleted", "Run it again, or set retries.")
    if container.rc is None:
        return Cause("Error", f"failed{_where(pod)} with no exit code", f"See kubectl describe pod {pod.name}.")
    cause = exit_failure(container.rc, inside + _where(pod))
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
    failed = next((pod for pod in last.values() if pod.phase == "Failed" or pod.deleting), None)
    if failed:
        return pod_failure(failed)
    remedy = "Its pod is gone, and the cause with it. Run it again."
    return Cause(job.reason or "Error", "failed ({})", remedy, job.message or job.reason)
