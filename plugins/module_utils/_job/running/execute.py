"""Takes one job from its plan to its recorded outcome."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Protocol

from ..._clients.kubernetes import Cluster
from ..._clock import Deadline
from ..._errors import InputError, MusterError
from ..._labels import COLLECTOR
from ..._module import Reporter
from .. import names, records, store
from ..files.artifacts import Delivery, inputs_of
from ..files.helpers import JOB
from ..files.transfers import NotCollected, Transfers
from ..following import diagnose, proxies
from ..following.follow import Follower
from ..following.observer import Observer
from ..following.views import JobSnapshot, JobView
from ..manifests import manifest
from ..manifests.pins import CachePins
from ..options.containers import Object
from ..reporting import outcome, outputs
from ..reporting.logs import JobLogs, LogReaders
from ..reporting.outcome import Outcome
from ..reporting.screen import Screen
from . import claims, launch, plan
from .claims import Claim
from .local import run_locally
from .plan import JobStep
from .submit import Submitter


class Listener(Protocol):
    def placed(self) -> None:
        """The job no longer waits for the Job controller. May be said more than once."""

    def finished(self, result: Outcome, uid: str) -> None:
        """Its status and outputs are final. Its logs may still be on their way."""


@dataclass
class Site:
    """What the jobs of one task share in a cluster."""

    cluster: Cluster
    observer: Observer
    log_readers: LogReaders
    pins: CachePins
    submitter: Submitter


class Execution:
    """`site` is None only when every job runs locally and no cluster is configured."""

    def __init__(self, step: JobStep, site: Site | None, screen: Screen, report: Reporter, tail_limit: int) -> None:
        self.step, self._site, self._screen, self._report, self._tail_limit = step, site, screen, report, tail_limit
        self.changed = False
        self.job: JobView | None = None
        self.outcome = Outcome("pending")
        #: For the task's result.
        self.artifacts: list[Object] = []

    def run(self, listener: Listener) -> None:
        site, step = self._site, self.step
        if step.verb == "keep" and step.existing and site:
            self._recall(site, step.existing, listener)
        elif not step.spec.present:
            self._remove(site)
        elif site and step.existing and step.existing.claim:
            self._await_other_run(site, step.existing, listener)
        elif step.verb == "attach" and step.existing and proxies.result_is_lost(step.existing):
            listener.placed()
            self.outcome = outcome.observed(step.existing, (), diagnose.lost_result(step.existing))
        elif site and (step.spec.isolated or step.verb == "attach"):
            try:
                self._run_in_cluster(site, listener)
            finally:
                site.pins.choose(step.spec, None)
        else:
            self._run_here(site, listener)
        if self.outcome.status == "succeeded" and any(part.garbled for part in self.outcome.parts):
            self._report.warn(
                f"Job '{step.spec.name}' wrote outputs that are not JSON, are over {outputs.LONGEST} bytes or are "
                f"nested more than {outputs.DEEPEST} deep, so they are left out."
            )
        elif self.outcome.status == "succeeded" and self.outcome.lacks_outputs:
            self._report.warn(
                f"Job '{step.spec.name}' succeeded, but its outputs are left out: its pod is gone, and its record is "
                "masked or missing."
            )

    def _remove(self, site: Site | None) -> None:
        if site and self.step.existing:
            self.changed = True
            launch.clear(site.cluster, self.step.existing, wait=self.step.spec.wait)
        self.outcome = Outcome("absent")

    def _recall(self, site: Site, job: JobView, listener: Listener) -> None:
        secrets = self._report.secrets
        job = self.job = records.opened(site.cluster, job, secrets)
        stored = outcome.recorded(job)
        if self.step.spec.has_collector:
            self._recall_with_artifacts(site, job, listener)
            return
        if stored and stored.says_all:
            self.outcome = stored
            listener.finished(stored, job.uid)
        else:
            with site.submitter.writers:
                pods = store.pods_of(site.cluster, job)
            self.outcome = outcome.with_outputs_of(outcome.best_known(job, pods), pods, secrets)
            listener.finished(self.outcome, job.uid)
            logs = JobLogs(site.log_readers, self.step.spec, live=False)
            logs.update(pods, final=True)
            logs.fill(self.outcome)
        # A record from an older release may hold a secret, or have no Secret for what it has masked.
        is_stale = not job.is_opened and self.outcome.masked(secrets) != self.outcome
        if not stored or is_stale or self._new_ttl(job):
            self._record(site, job)

    def _recall_with_artifacts(self, site: Site, job: JobView, listener: Listener) -> None:
        """The run that started it may have died before it had them."""
        with site.submitter.writers:
            pods = proxies.judged(job, store.pods_of(site.cluster, job))[1]
        self.outcome = outcome.with_outputs_of(outcome.best_known(job, pods), pods, self._report.secrets)
        if not self.outcome.says_all or not job.record:
            logs = JobLogs(site.log_readers, self.step.spec, live=False)
            logs.update(pods, final=True)
            logs.fill(self.outcome)
        if not job.record or self._new_ttl(job):
            self._record(site, job)
        self._collect(Transfers(site.cluster, self.step.spec, job), JobSnapshot(job, pods))
        listener.finished(self.outcome, job.uid)

    def _collect(self, transfers: Transfers, snapshot: JobSnapshot) -> None:
        """After the result is recorded. For a job that has failed anyway, what goes wrong here is only a warning."""
        spec, job, result = self.step.spec, snapshot.job, self.outcome
        try:
            transfers.finish(snapshot)
            delivery = Delivery(spec, job.uid, result, self._report).make()
            self.artifacts, self.changed = delivery.described, self.changed or bool(delivery.saved)
            for place in delivery.saved:
                self._screen.say(spec.name, f"saved {place}")
            if delivery.problems:
                raise MusterError(f"job '{spec.name}' {result.status}, but {'; and '.join(delivery.problems)}.")
        except MusterError as error:
            advice = " Run again, which does not repeat the command." if isinstance(error, NotCollected) else ""
            if result.status == "succeeded":
                raise MusterError(f"{error}{advice}") from None
            self._report.warn(str(error))
        for pod in transfers.kept[:3]:
            result.message += (
                f"\nIts pod stays for {spec.keep_failed} s, with its files under {JOB}: "
                f"kubectl exec -it --namespace {job.namespace} {pod} --container {COLLECTOR} -- sh"
            )

    def _await_other_run(self, site: Site, claimed: JobView, listener: Listener) -> None:
        """Another run has claimed the command. Its result, good or bad, is this run's too."""
        spec = self.step.spec
        listener.placed()
        claim = Claim.on(claimed)
        if not claim.abandoned(site.cluster.now()):
            self._screen.say(spec.name, f"another run has started it, on {claim.controller}; waiting for that")
        job = claims.await_end(site.cluster, claimed, spec.timeout)
        step = plan.decide(replace(spec, rerun=False), self.step.setting, job)
        if job and job.claim and step.verb == "attach" and not (spec.rerun or spec.retries):
            self.outcome = outcome.observed(job, (), claims.unknown_outcome(job))
        elif job and not job.claim and job.fingerprint == step.fingerprint and job.verdict:
            self._recall(site, job, listener)
        else:
            if job and job.claim:
                self._report.warn(f"Job '{spec.name}' runs again: the run that started it died before it had a result.")
                self.changed = True
                launch.clear(site.cluster, job)
            self.step = plan.decide(spec, step.setting, None if job and job.claim else job)
            self.run(listener)

    def _run_here(self, site: Site | None, listener: Listener) -> None:
        step = self.step
        listener.placed()
        if site and step.existing:
            self.changed = True
            launch.clear(site.cluster, step.existing)
        renewal: AbstractContextManager[None] = nullcontext()
        if site:
            claim = Claim.new(site.cluster)
            job = self.job = self._claim(site, claim)
            if job and Claim.on(job).token != claim.token:
                self._join(site, job, listener)
                return
            renewal = claims.renewed(site.cluster, job, claim) if job else renewal
        self.changed = True
        with renewal:
            self.outcome = run_locally(step, self._screen, self._report, self._tail_limit)
        if site and self.job:
            self._record(site, self.job)
        self._announce()
        listener.finished(self.outcome, self.job.uid if self.job else "")

    def _claim(self, site: Site, claim: Claim) -> JobView | None:
        """The job's Job, which holds this claim unless another run was first. None if it may go without one."""
        step = self.step
        body = manifest.receipt(step.spec, step.fingerprint, claim.as_note())
        try:
            return launch.create(site.submitter, step, body, Deadline(step.spec.start_timeout))[0]
        except InputError as error:
            if step.spec.rerun:
                return None
            raise MusterError(
                f"job '{step.spec.name}' cannot be recorded, so every run would run it: {error} To have it so, set "
                "rerun: true on it."
            ) from None

    def _join(self, site: Site, job: JobView, listener: Listener) -> None:
        """Takes the result of the identical Job that another run has just created."""
        if job.verdict:
            self._recall(site, job, listener)
        else:
            self.step = replace(self.step, verb="attach", existing=job)
            self.run(listener)

    def _run_in_cluster(self, site: Site, listener: Listener) -> None:
        spec = self.step.spec
        if spec.wait:
            site.observer.watch(spec.namespace)
        inputs = inputs_of(spec, self.step.setting.after)
        job, start = self._launch(site)
        self.job = job
        if not spec.wait:
            self.outcome = outcome.observed(job, () if self.changed else store.pods_of(site.cluster, job))
            return

        def seen(snapshot: JobSnapshot) -> None:
            if snapshot.pods:
                listener.placed()
            if node := next((pod.node for pod in snapshot.pods if pod.node), None):
                site.pins.choose(spec, node)

        logs = JobLogs(site.log_readers, spec, live=True)
        transfers = Transfers(site.cluster, spec, job, self.step.setting.files, inputs)
        try:
            follower = Follower(site.cluster, site.observer, self._screen, self._report, logs, spec, transfers)
            self.job, self.outcome = follower.follow(job, start, seen)
        except BaseException:
            logs.close(patience=0)
            raise
        finally:
            transfers.close()
        # The jobs that need its artifacts must wait for them.
        if not spec.has_collector:
            listener.finished(self.outcome, job.uid)
        logs.fill(self.outcome)
        self._announce()
        # A Job that stays in its queue has no result yet.
        if self.job.verdict or not self.job.queued:
            self._record(site, self.job)
        if spec.has_collector:
            self._collect(transfers, site.observer.look(job))
            listener.finished(self.outcome, job.uid)

    def _launch(self, site: Site) -> tuple[JobView, Deadline]:
        """The Job, and when it must have started."""
        step, spec = self.step, self.step.spec
        if step.existing and spec.needs:
            # It was read before its needs ran, which may be hours ago.
            current = store.find(site.cluster, spec.namespace, spec.id)
            found = store.judged(site.cluster, [current] if current else [], f"{names.ID_LABEL}={spec.id}")
            step = plan.decide(spec, step.setting, store.check_ours(found[0]) if found else None)
        if held := step.takes_inputs and self._report.secrets.within(list(step.setting.inputs.values())):
            spec = manifest.with_secret_inputs(spec, step.setting, held)
            step = replace(step, spec=spec)
            launch.check_secret_inputs(site.submitter, step)
        if step.existing and not step.runs:
            if spec.wait:
                self._screen.say(spec.name, "was started earlier; following it")
            start = Deadline(spec.start_timeout)
            return launch.release(site.submitter, spec, step.existing, start, fresh=False), start
        step = replace(step, setting=replace(step.setting, node=site.pins.claim(spec)))
        body = launch.manifest_for(step)
        if step.existing:
            self.changed = True
            if not step.existing.verdict:
                self._screen.say(spec.name, "waiting for the pods of its earlier Job to go")
            launch.clear(site.cluster, step.existing)
        start = Deadline(spec.start_timeout)
        job, created = launch.create(site.submitter, step, launch.with_hold(site.submitter, spec, body, start), start)
        self.changed = self.changed or created
        return launch.release(site.submitter, spec, job, start, fresh=True), start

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
            with site.submitter.writers:
                self.job = records.write(site.cluster, job, self.outcome, self._report.secrets, self._new_ttl(job))
        except MusterError as error:
            # The Job's conditions or its pods still say how it ended, except for a command that ran here.
            effect = ", so the next run will not know it" if job.claim else ""
            self._report.warn(f"The result of job '{job.name}' could not be recorded on its Job{effect}: {error}")
