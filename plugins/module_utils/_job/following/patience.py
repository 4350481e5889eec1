"""Decides when to give up on a Job."""

from __future__ import annotations

from . import diagnose
from .diagnose import Cause, on_node
from .views import JobSnapshot


class Patience:
    """For one Job. Times are seconds on any steady clock."""

    def __init__(self, start_timeout: int, timeout: int, now: float) -> None:
        self._start_timeout, self._timeout = start_timeout, timeout
        self._waiting_since = now
        self._began: float | None = None
        #: The pods from before the Job was last suspended. None if it never was.
        self._earlier_pods: set[str] | None = None
        self._first_seen: dict[tuple[str, str], tuple[float, Cause]] = {}

    def give_up(self, snapshot: JobSnapshot, obstacles: dict[str, Cause], now: float) -> Cause | None:
        self._note_start(snapshot, now)
        self._note_obstacles(obstacles, now)
        for since, cause in self._first_seen.values():
            if cause.grace is not None and now - since >= cause.grace:
                return cause
        if self._began is None and now - self._waiting_since >= self._start_timeout:
            obstacle = next((cause for _, cause in self._first_seen.values()), None)
            return too_late(self._start_timeout, obstacle) if obstacle else self._slow_start(snapshot)
        # Once every main container has ended, only the Job's conditions are still to come.
        done = sum(pod.phase == "Succeeded" for pod in snapshot.pods) >= (snapshot.job.completions or 1)
        if self._began is not None and now - self._began >= self._timeout and not done:
            return diagnose.timed_out(self._timeout, snapshot.pods)
        return None

    def _note_start(self, snapshot: JobSnapshot, now: float) -> None:
        if snapshot.job.queued:
            # Kubernetes removes a suspended Job's pods and resets its deadline, so both limits start again here too.
            self._earlier_pods = {pod.uid for pod in snapshot.pods}
            if self._began is not None:
                self._began, self._waiting_since = None, now
        elif self._began is None:
            if self._earlier_pods is None:
                began = snapshot.job.began or any(pod.began for pod in snapshot.pods)
            else:
                began = any(
                    pod.began and (pod.uid not in self._earlier_pods or not (pod.ended or pod.deleting))
                    for pod in snapshot.pods
                )
            self._began = now if began else None

    def _note_obstacles(self, obstacles: dict[str, Cause], now: float) -> None:
        seen, self._first_seen = self._first_seen, {}
        for uid, cause in obstacles.items():
            since, earlier = seen.get((uid, cause.reason), (now, cause))
            best = earlier if cause.vague else cause
            # The time spent on a cause that could pass does not count against a lasting one that follows it.
            self._first_seen[uid, cause.reason] = (now if earlier.grace is None else since, best)

    def _slow_start(self, snapshot: JobSnapshot) -> Cause:
        late = _late(self._start_timeout)
        if not snapshot.pods:
            return Cause("StartTimeout", f"{late}: it has no pod", "Check the cluster's controller manager.")
        pod = snapshot.pods[-1]
        first = pod.starting
        if not first or first.state != "running":
            state, remedy = f"its pod is pending{on_node(pod)}", "check the node"
        elif first.role == "sidecar":
            state, remedy = f"sidecar '{first.name}' has not passed its startupProbe", "correct that probe"
        else:
            state, remedy = f"init container '{first.name}' is still running", "find what holds it up"
        return Cause("StartTimeout", f"{late}: {state}", f"Raise start_timeout, or {remedy}.")


def too_late(start_timeout: int, obstacle: Cause) -> Cause:
    what = f"{_late(start_timeout)}, and {obstacle.what}"
    return Cause(obstacle.reason, what, f"{obstacle.remedy} Or raise start_timeout.", obstacle.detail)


def _late(start_timeout: int) -> str:
    return f"did not start within its start_timeout of {start_timeout} s"
