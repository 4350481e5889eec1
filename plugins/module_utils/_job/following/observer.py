"""One watch of Jobs and one of pods per namespace, shared by every job of a task."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from ..._clients.kubernetes import ApiError, Cluster, path
from ..._clients.watch import WatchEvent, changes
from ..._errors import MusterError
from ..._module import Reporter
from .. import store
from . import proxies, views
from .views import NO_PULL_SECRET, JobSnapshot, JobView, Notice, PodView

_DULL_EVENTS = ("Scheduled", "FailedScheduling", "Created", "Started", "Killing", "Completed", "BackOff")


@dataclass
class _Slot:
    """All that is known under one Job's name, of this Job and of any that it replaced."""

    jobs: dict[str, JobView] = field(default_factory=dict)
    pods: dict[str, PodView] = field(default_factory=dict)
    gone: set[str] = field(default_factory=set)
    changed: threading.Event = field(default_factory=threading.Event)

    def put_job(self, job: JobView) -> None:
        # A direct read can overtake the watch.
        if job.uid not in self.jobs or job.version >= self.jobs[job.uid].version:
            self.jobs[job.uid] = job

    def put_pod(self, pod: PodView) -> None:
        if pod.uid not in self.pods or pod.version >= self.pods[pod.uid].version:
            self.pods[pod.uid] = pod


class Observer:
    def __init__(self, cluster: Cluster, selector: str, places: set[tuple[str, str]], report: Reporter) -> None:
        self._cluster, self._selector, self._report = cluster, selector, report
        self._slots = {place: _Slot() for place in places}
        self._slot_of: dict[str, _Slot] = {}
        self._notices: dict[str, Notice] = {}
        self._watching: set[tuple[str, str]] = set()
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._failure: BaseException | None = None
        self._without_pull_secret: frozenset[str] = frozenset()

    def close(self) -> None:
        self._stop.set()

    def watch(self, namespace: str) -> None:
        self._start("jobs", namespace, self._on_job, labels=self._selector)
        self._start("pods", namespace, self._on_pod, labels=self._selector)

    def watch_events(self, namespace: str) -> None:
        """Only a job that is slow to start needs them."""
        self._start("events", namespace, self._on_event, fields=",".join(f"reason!={it}" for it in _DULL_EVENTS))

    def wait(self, job: JobView, seconds: float) -> None:
        """Until there is news of the Job."""
        self._slots[job.namespace, job.id].changed.wait(seconds)
        if self._failure:
            raise self._failure

    def look(self, job: JobView) -> JobSnapshot:
        slot = self._slots[job.namespace, job.id]
        with self._lock:
            slot.changed.clear()
            slot.put_job(job)
            pods = views.in_order([pod for pod in slot.pods.values() if pod.job_uid == job.uid])
            pods = tuple(pod.as_deleted() if pod.uid in slot.gone else pod for pod in pods)
            notices = {uid: self._notices[uid] for uid in (job.uid, *(pod.uid for pod in pods)) if uid in self._notices}
            gone = job.uid in slot.gone or slot.jobs[job.uid].deleting
            return JobSnapshot(*proxies.judged(slot.jobs[job.uid], pods), notices, gone, self._without_pull_secret)

    def look_afresh(self, job: JobView) -> JobSnapshot:
        """Asks the server, for decisions that a lagging watch must not make."""
        current = store.find(self._cluster, job.namespace, job.id)
        pods = store.pods_of(self._cluster, job)
        slot = self._slots[job.namespace, job.id]
        with self._lock:
            if current and current.uid == job.uid:
                slot.put_job(current)
            else:
                slot.gone.add(job.uid)
            for pod in pods:
                slot.put_pod(pod)
        return self.look(job)

    def _start(self, resource: str, namespace: str, handle: Callable[[WatchEvent], None], **selectors: str) -> None:
        def follow() -> None:
            try:
                for change in changes(self._cluster, path(resource, namespace=namespace), self._stop, **selectors):
                    with self._lock:
                        handle(change)
            except Exception as error:
                if resource != "events" or not isinstance(error, MusterError):
                    self._failure = error
                elif isinstance(error, ApiError) and error.status == 403:
                    self._report.warn(
                        f"Events in namespace {namespace} cannot be read, so some failures to start show only at "
                        "start_timeout. Grant list and watch on events."
                    )

        with self._lock:
            if (resource, namespace) not in self._watching:
                self._watching.add((resource, namespace))
                threading.Thread(target=follow, daemon=True).start()

    def _on_job(self, change: WatchEvent) -> None:
        job = JobView.of(change.item) if change.item else None
        slot = self._slots.get((job.namespace, job.id)) if job else self._slot_of.get(change.uid)
        if slot:
            if job:
                slot.put_job(job)
            self._note(slot, change)

    def _on_pod(self, change: WatchEvent) -> None:
        pod = PodView.of(change.item) if change.item else None
        slot = self._slots.get((pod.namespace, pod.job_id or "")) if pod else self._slot_of.get(change.uid)
        if slot:
            if pod:
                slot.put_pod(pod)
            self._note(slot, change)

    def _note(self, slot: _Slot, change: WatchEvent) -> None:
        self._slot_of[change.uid] = slot
        if change.deleted:
            slot.gone.add(change.uid)
        slot.changed.set()

    def _on_event(self, change: WatchEvent) -> None:
        subject = change.item.get("involvedObject", {}) if change.item and not change.deleted else {}
        if change.item and subject.get("kind") in ("Job", "Pod") and "uid" in subject:
            notice, known = Notice.of(change.item), self._notices.get(subject["uid"])
            if notice and notice.reason == NO_PULL_SECRET:
                self._without_pull_secret |= {subject["uid"]}
            elif notice and (not known or notice.order >= known.order):
                self._notices[subject["uid"]] = notice
