"""Follows one Job to its end, and ends it if it cannot get there."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

from ..._clients.kubernetes import Cluster, if_permitted
from ..._clock import Deadline
from ..._module import Reporter
from .. import names, store
from ..files.transfers import Transfers
from ..options import sensitive
from ..options.containers import Object
from ..options.spec import JobSpec
from ..reporting import outcome
from ..reporting.logs import JobLogs
from ..reporting.outcome import Outcome
from ..reporting.screen import Screen
from . import diagnose, proxies, startup
from .diagnose import Cause
from .observer import Observer
from .patience import Patience
from .views import JobSnapshot, JobView

_TICK = 0.5
#: A job that has not started after this long may have events that say why.
_SLOW_START = 1.5
_STOP_PATIENCE = 20
#: A proxy that the command has told to quit does so within this long, and Kubernetes then ends the Job itself.
_PROXY_GRACE = 2


class Follower:
    def __init__(
        self,
        cluster: Cluster,
        observer: Observer,
        screen: Screen,
        report: Reporter,
        logs: JobLogs,
        spec: JobSpec,
        transfers: Transfers,
    ) -> None:
        self._cluster, self._observer, self._screen, self._logs, self._spec = cluster, observer, screen, logs, spec
        self._report, self._transfers = report, transfers
        self._deleted: set[str] = set()
        self._said: set[str] = set()
        self._variables: Object = {"of": [spec.main, spec.pod_spec, spec.sidecars, spec.patch]}

    def follow(self, job: JobView, start: Deadline, seen: Callable[[JobSnapshot], None]) -> tuple[JobView, Outcome]:
        """The finished Job and its outcome, as yet without logs."""
        waiting_since = time.monotonic() - (start.seconds - start.remaining)
        patience = Patience(self._spec.start_timeout, self._spec.timeout, waiting_since)
        slow = Deadline(_SLOW_START)
        snapshot, fresh = self._observer.look(job), False
        while not snapshot.job.verdict and not snapshot.gone:
            seen(snapshot)
            self._logs.update(snapshot.pods)
            if slow.passed and not (snapshot.pods and all(pod.began for pod in snapshot.pods)):
                self._observer.watch_events(job.namespace)
            obstacles = startup.obstacles(snapshot)
            cause = self._transfers.tend(snapshot) or self._make_room(snapshot)
            cause = cause or patience.give_up(snapshot, obstacles, time.monotonic())
            if cause and fresh:
                return self._stop(snapshot, cause)
            if cause:
                snapshot, fresh = self._observer.look_afresh(job), True
                continue
            self._tell(snapshot, obstacles)
            self._observer.wait(job, _TICK)
            snapshot, fresh = self._observer.look(job), False
        seen(snapshot)
        grace = Deadline(_PROXY_GRACE)
        while snapshot.job.overruled and any(pod.held_open for pod in snapshot.pods) and not grace.passed:
            self._logs.update(snapshot.pods)
            self._observer.wait(job, _TICK)
            later = self._observer.look(job)
            snapshot = later if later.job.verdict == snapshot.job.verdict else snapshot
        return self._conclude(snapshot)

    def _make_room(self, snapshot: JobSnapshot) -> Cause | None:
        """Lets retries and further entries start, where a proxy keeps finished pods open. A Cause if it may not."""
        job = snapshot.job
        if parallelism := proxies.wider_parallelism(
            job, snapshot.pods, self._spec.pods_at_once, len(self._transfers.kept)
        ):
            store.patch(self._cluster, job, spec={"parallelism": parallelism})
        for pod in proxies.to_retry(job, snapshot.pods):
            if pod.uid not in self._deleted:
                self._logs.read_to_end(pod)
                with if_permitted():
                    store.delete(self._cluster, "pods", pod.namespace, pod.name, pod.uid)
                    self._deleted.add(pod.uid)
            if pod.uid not in self._deleted:
                self._report.warn(
                    f"Job '{self._spec.name}' cannot be retried: a container that a webhook added keeps its failed pod "
                    "open. Grant delete on pods."
                )
                return diagnose.pod_failure(pod)
        return None

    def _tell(self, snapshot: JobSnapshot, obstacles: dict[str, Cause]) -> None:
        news = [f"waiting ({cause.reason}): {self._masked(cause).detail}" for cause in obstacles.values()]
        if self._spec.matrix is None:
            for attempt, pod in enumerate(snapshot.pods):
                again = f" (try {attempt + 1})" if attempt else ""
                news += [f"running on {pod.node}{again}"] if pod.main.state == "running" else []
                if other := diagnose.lingering(pod):
                    news.append(f"its main container has ended; waiting for container '{other.name}'")
        for words in news:
            if words not in self._said and len(self._said) < 50:
                self._said.add(words)
                self._screen.say(self._spec.name, words)

    def _masked(self, cause: Cause) -> Cause:
        return replace(cause, detail=sensitive.without_variables(cause.detail, self._variables))

    def _conclude(self, snapshot: JobSnapshot) -> tuple[JobView, Outcome]:
        # The watch of pods can lag behind the watch of Jobs.
        ended = {pod.index for pod in snapshot.pods if pod.ended}
        lagging = len(ended) < (snapshot.job.entries or 1) or not all(pod.ended for pod in snapshot.pods)
        lagging = lagging or snapshot.job.several_pods
        if not snapshot.job.overruled and (lagging or snapshot.job.verdict == "failed" or self._spec.retries):
            snapshot = self._observer.look_afresh(snapshot.job)
        self._logs.update(snapshot.pods, final=True)
        job = snapshot.job
        if job.verdict == "succeeded" or (job.verdict and outcome.recorded(job)):
            known = outcome.best_known(job, snapshot.pods)
            return job, outcome.with_outputs_of(known, snapshot.pods, self._report.secrets)
        cause = diagnose.job_failure(job, snapshot.pods) if job.verdict else diagnose.DELETED
        return job, outcome.observed(job, snapshot.pods, self._masked(cause))

    def _stop(self, snapshot: JobSnapshot, cause: Cause) -> tuple[JobView, Outcome]:
        """Brings the Job's deadline forward, so that Kubernetes fails it and removes its pods, and the Job stays."""
        failure = outcome.observed(snapshot.job, snapshot.pods, self._masked(cause))
        if cause.reason == "DeadlineExceeded":
            failure.duration = self._spec.timeout
            self._transfers.rescue(snapshot)
        # The logs go with the pods.
        self._logs.update(snapshot.pods, final=True)
        self._logs.close(patience=3)
        job = snapshot.job
        if job.queued and job.began:
            # What it has done so far would be lost with it.
            failure.message += " Its Job stays in the queue: run again to re-attach to it."
            return job, failure
        if job.suspended:
            store.delete(self._cluster, "jobs", job.namespace, job.id, job.uid)
            return job, failure
        note = {names.RESULT_NOTE: failure.masked(self._report.secrets).as_record()}
        job = store.patch(self._cluster, job, notes=note, spec={"activeDeadlineSeconds": 1}) or job
        # With no pod at all the controller may be down, or far behind; it meets the deadline before it starts one.
        deadline = Deadline(_STOP_PATIENCE if snapshot.pods else 2)
        while not (snapshot := self._observer.look(job)).job.verdict and not snapshot.gone and not deadline.passed:
            self._observer.wait(job, _TICK)
        if snapshot.job.verdict == "succeeded":
            return self._conclude(snapshot)
        return snapshot.job, failure
