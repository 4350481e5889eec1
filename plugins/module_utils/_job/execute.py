"""Takes one job from its plan to its recorded outcome."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field, replace
from typing import Protocol

from .._clients.kubernetes import Cluster
from .._errors import MusterError
from .._module import Reporter
from . import launch, manifest, names, outcome, plan, store
from .follow import Follower
from .local import run_locally
from .logs import JobLogs, LogReaders
from .observer import Observer
from .outcome import Outcome
from .pins import CachePins
from .plan import Step
from .screen import Screen
from .views import JobSnapshot, JobView


class Listener(Protocol):
    def placed(self) -> None:
        """The job no longer waits for the Job controller. May be said more than once."""

    def settled(self, result: Outcome, uid: str) -> None:
        """Its status and outputs are final. Its logs may still be on their way."""


@dataclass
class Site:
    """What the jobs of one task share in a cluster."""

    cluster: Cluster
    observer: Observer
    log_readers: LogReaders
    pins: CachePins
    #: Keeps a burst of jobs to a few connections.
    writers: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(6))


class Execution:
    """`site` is None only when every job runs locally and no cluster is configured."""

    def __init__(self, step: Step, site: Site | None, screen: Screen, report: Reporter, tail_limit: int) -> None:
        self.step, self._site, self._screen, self._report, self._tail_limit = step, site, screen, report, tail_limit
        self.changed = False
        self.job: JobView | None = None
        self.outcome = Outcome("pending")

    def run(self, listener: Listener) -> None:
        site, step = self._site, self.step
        if step.verb == "keep" and step.existing and site:
            self._recall(site, step.existing, listener)
        elif not step.spec.present:
            self._remove(site)
        elif site and (step.spec.isolated or step.verb == "attach"):
            try:
                self._run_in_cluster(site, listener)
            finally:
                site.pins.settle(step.spec, None)
        else:
            self._run_here(site, listener)
        if self.outcome.status == "succeeded" and any(part.garbled for part in self.outcome.parts):
            self._report.warn(
                f"Job '{step.spec.name}' wrote outputs that are not JSON, or are over 4096 bytes, so they are left out."
            )

    def _remove(self, site: Site | None) -> None:
        if site and self.step.existing:
            self.changed = True
            launch.clear(site.cluster, self.step.existing, wait=self.step.spec.wait)
        self.outcome = Outcome("absent")

    def _recall(self, site: Site, job: JobView, listener: Listener) -> None:
        self.job = job
        stored = outcome.recorded(job)
        if stored and stored.parts and all(part.whole for part in stored.parts):
            self.outcome = stored
            listener.settled(stored, job.uid)
            if self._new_ttl(job):
                self._record(site, job)
            return
        with site.writers:
            pods = store.pods_of(site.cluster, job)
        self.outcome = outcome.best_known(job, pods)
        if not pods and not (stored and stored.parts):
            self._report.warn(
                f"Job '{job.name}' succeeded earlier, but its pods went before its stdout and outputs were read."
            )
        listener.settled(self.outcome, job.uid)
        logs = JobLogs(site.log_readers, self.step.spec, live=False)
        logs.update(pods, final=True)
        logs.fill(self.outcome)
        if not stored or self._new_ttl(job):
            self._record(site, job)

    def _run_here(self, site: Site | None, listener: Listener) -> None:
        step = self.step
        listener.placed()
        self.changed = True
        if site and step.existing:
            launch.clear(site.cluster, step.existing)
        self.outcome = run_locally(step, self._screen, self._report, self._tail_limit)
        if site and self.outcome.status == "succeeded":
            receipt = manifest.receipt(step.spec, step.fingerprint, self.outcome.as_record())
            try:
                self.job, _ = launch.create(site.cluster, step, receipt)
            except MusterError as error:
                self._report.warn(
                    f"Job '{step.spec.name}' succeeded, but that is not recorded, so it will rerun: {error}"
                )
        self._announce()
        listener.settled(self.outcome, self.job.uid if self.job else "")

    def _run_in_cluster(self, site: Site, listener: Listener) -> None:
        spec = self.step.spec
        if spec.wait:
            site.observer.watch(spec.namespace)
        job = self.job = self._launch(site)
        if not spec.wait:
            self.outcome = outcome.observed(job, () if self.changed else store.pods_of(site.cluster, job))
            return

        def seen(snapshot: JobSnapshot) -> None:
            if snapshot.pods:
                listener.placed()
            if node := next((pod.node for pod in snapshot.pods if pod.node), None):
                site.pins.settle(spec, node)

        logs = JobLogs(site.log_readers, spec, live=True)
        try:
            self.job, self.outcome = Follower(site.cluster, site.observer, self._screen, logs, spec).follow(job, seen)
        except BaseException:
            logs.close(patience=0)
            raise
        listener.settled(self.outcome, job.uid)
        logs.fill(self.outcome)
        self._announce()
        self._record(site, self.job)

    def _launch(self, site: Site) -> JobView:
        step, spec = self.step, self.step.spec
        if step.existing and spec.needs:
            # It was read before its needs ran, which may be hours ago.
            current = store.find(site.cluster, spec.namespace, spec.id)
            step = plan.decide(spec, step.setting, current and store.check_ours(current))
        if step.existing and not step.runs:
            if spec.wait:
                self._screen.say(spec.name, "was started earlier; following it")
            return launch.release(site.cluster, spec, step.existing, fresh=False)
        step = replace(step, setting=replace(step.setting, node=site.pins.claim(spec)))
        body = launch.manifest_for(step)
        if step.existing:
            self.changed = True
            if not step.existing.verdict:
                self._screen.say(spec.name, "waiting for the pods of its earlier Job to go")
            launch.clear(site.cluster, step.existing)
        with site.writers:
            job, created = launch.create(site.cluster, step, body)
        self.changed = self.changed or created
        return launch.release(site.cluster, spec, job, fresh=True)

    def _announce(self) -> None:
        result = self.outcome
        took = "" if result.duration is None else f" after {result.duration} s"
        cause = f" ({result.reason})" if result.status == "failed" else ""
        self._screen.say(self.step.spec.name, f"{result.status}{took}{cause}")

    def _new_ttl(self, job: JobView) -> dict[str, int | None] | None:
        spec = self.step.spec
        own_ttl = spec.set_name is None and not spec.patches("ttlSecondsAfterFinished")
        return {"ttlSecondsAfterFinished": spec.ttl} if own_ttl and job.ttl != spec.ttl else None

    def _record(self, site: Site, job: JobView) -> None:
        try:
            with site.writers:
                store.patch(
                    site.cluster, job, notes={names.RESULT_NOTE: self.outcome.as_record()}, spec=self._new_ttl(job)
                )
        except MusterError as error:
            # The Job's conditions still say how it ended, and its pods hold the rest.
            self._report.warn(f"The result of job '{job.name}' could not be recorded on its Job: {error}")
