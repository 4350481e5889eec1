"""Scheduled jobs, each of which is a CronJob with the pod that the job would have had."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from .._clients.kubernetes import ApiError, Cluster, if_permitted, path
from .._clock import Deadline, format_time
from .._errors import InputError, MusterError
from .._labels import POOL_LABEL
from .._module import Reporter, Result
from .._values import quoted, time_zone
from . import names, store
from .following.views import JobView, summary
from .manifests import manifest
from .manifests.manifest import Setting
from .options.containers import Object
from .options.cron import OVERLAPS, CronSchedule
from .options.spec import JobSpec
from .reporting import outcome
from .running import launch
from .running.submit import Submitter

#: How many finished Jobs of each kind stay.
HISTORY = 3


def next_run(schedule: CronSchedule, now: float, option: str = "schedule") -> datetime:
    try:
        from cronsim import CronSim, CronSimError
    except ImportError:
        raise MusterError("A schedule needs the Python package cronsim. Install it: pip install cronsim") from None
    try:
        return next(
            CronSim(schedule.for_debians_cron, datetime.fromtimestamp(now, time_zone(schedule.timezone, option)))
        )
    except (CronSimError, StopIteration) as error:
        cause = str(error).lower() or "there is no such day"
        raise InputError(option, f"{quoted(schedule.cron)} would never run ({cause}). Correct it.") from None


def check(specs: Iterable[JobSpec]) -> None:
    for spec in specs:
        if spec.schedule and spec.present:
            next_run(spec.schedule, time.time(), f"{spec.prefix}schedule")


def build(spec: JobSpec, schedule: CronSchedule, setting: Setting) -> Object:
    job = manifest.build(replace(spec, wait=False), setting, manifest.fingerprint(spec, setting))
    metadata = job["metadata"]
    template = {"labels": {**metadata["labels"], names.SCHEDULED_LABEL: "true"}, "annotations": metadata["annotations"]}
    wanted = {
        "schedule": schedule.cron,
        "timeZone": schedule.timezone,
        "concurrencyPolicy": OVERLAPS[schedule.overlap],
        # Without this, a run that `skip` has passed over would start as soon as the one before it ends.
        "startingDeadlineSeconds": spec.start_timeout,
        "successfulJobsHistoryLimit": HISTORY,
        "failedJobsHistoryLimit": HISTORY,
        "jobTemplate": {"metadata": template, "spec": job["spec"]},
    }
    notes = {**metadata["annotations"], names.DECLARED_NOTE: names.digest(wanted)}
    return {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {**metadata, "annotations": notes}, "spec": wanted}


def _is_ours(cron_job: Object) -> bool:
    labels = cron_job["metadata"].get("labels") or {}
    return (labels.get(names.CREATOR_LABEL), labels.get(names.ID_LABEL)) == (
        names.CREATOR,
        cron_job["metadata"]["name"],
    )


def _summary(cron_job: Object | None) -> Object:
    """What a diff shows. The digest stands for the rest."""
    if cron_job is None:
        return {}
    spec, job = cron_job["spec"], {"metadata": cron_job["metadata"], "spec": cron_job["spec"]["jobTemplate"]["spec"]}
    declared = (cron_job["metadata"].get("annotations") or {}).get(names.DECLARED_NOTE)
    shown = {"schedule": spec["schedule"], "timezone": spec.get("timeZone"), "overlap": spec["concurrencyPolicy"]}
    return {**shown, **summary(job), "declared": declared}


@dataclass(frozen=True)
class CronJobChange:
    """For one job. With nothing `wanted`, a CronJob from when it had a schedule goes."""

    spec: JobSpec
    existing: Object | None
    wanted: Object | None

    @property
    def diff(self) -> tuple[Object, Object]:
        return _summary(self.existing), _summary(self.wanted)

    @property
    def changes(self) -> bool:
        return self.diff[0] != self.diff[1]

    def carry_out(self, submitter: Submitter, *, dry_run: bool) -> None:
        cluster, spec, existing, wanted = submitter.cluster, self.spec, self.existing, self.wanted
        if not self.changes:
            return
        if wanted is None:
            if existing and not dry_run:
                store.delete(cluster, "cronjobs", spec.namespace, spec.id, existing["metadata"]["uid"])
            return
        try:
            if existing is None:
                submitter.post(spec, "cronjobs", wanted, Deadline(spec.start_timeout), dry_run=dry_run)
                return
            # Whoever has suspended it had a reason.
            body = {**wanted, "spec": {**wanted["spec"], "suspend": existing["spec"].get("suspend")}}
            query = {"fieldValidation": "Strict", "dryRun": "All" if dry_run else None}
            cluster.request("PUT", path("cronjobs", spec.id, namespace=spec.namespace), body=body, query=query)
        except ApiError as error:
            if not (error.reason == "AlreadyExists" and error.repeated):
                raise launch.refusal(spec, wanted, error) from None

    def result(self, cluster: Cluster, report: Reporter, *, check_mode: bool) -> Result:
        """For a job that has a schedule."""
        if self.wanted is None:
            raise AssertionError(f"{self.spec.name} has no schedule")
        runs = (
            store.list_jobs(cluster, self.spec.namespace, f"{names.ID_LABEL}={self.spec.id}") if self.existing else []
        )
        suspended = bool(self.existing and self.existing["spec"].get("suspend"))
        described = describe(
            {**self.wanted, "spec": {**self.wanted["spec"], "suspend": suspended}}, runs, cluster.now()
        )
        warn_of([described], report)
        report.progress(
            f"{self.spec.name}: scheduled" + (f", next at {described['next_run']}" if described["next_run"] else "")
        )
        shown = {"manifest": report.secrets.scrub(self.wanted)} if check_mode else {}
        blank = outcome.Outcome("scheduled").as_result(self.spec.id, self.spec.namespace)
        return {"changed": self.changes, "status": "scheduled", **blank, "schedule": described, **shown}


def plan(
    cluster: Cluster, specs: Sequence[JobSpec], settings: Mapping[str, Setting], selector: str
) -> dict[str, CronJobChange]:
    """By the job's name, for those of `specs` that have a schedule or a CronJob."""
    found: dict[tuple[str, str], Object] = {}
    for namespace in sorted({spec.namespace for spec in specs}):
        # An account that runs only plain jobs need not know of CronJobs.
        with (
            contextlib.nullcontext()
            if any(spec.schedule and spec.namespace == namespace for spec in specs)
            else if_permitted()
        ):
            listed = cluster.list(path("cronjobs", namespace=namespace), labels=selector).items
            found.update({(namespace, each["metadata"]["name"]): each for each in listed if _is_ours(each)})
    changes = {}
    for spec in specs:
        existing = found.get((spec.namespace, spec.id))
        if existing and existing["metadata"].get("annotations", {}).get(names.FORMAT_NOTE) != names.FORMAT:
            raise MusterError(
                f"CronJob {spec.namespace}/{spec.id} was written by a newer muster.kube. Upgrade the collection."
            )
        wanted = build(spec, spec.schedule, settings[spec.name]) if spec.schedule and spec.present else None
        if existing or wanted:
            changes[spec.name] = CronJobChange(spec, existing, wanted)
    return changes


def describe(cron_job: Object, jobs: Sequence[JobView], now: float) -> Object:
    metadata, spec = cron_job["metadata"], cron_job["spec"]
    labels, notes = metadata.get("labels") or {}, metadata.get("annotations") or {}
    runs = [job for job in jobs if (job.namespace, job.cron_job) == (metadata["namespace"], metadata["name"])]
    runs.sort(key=lambda job: job.created)
    ended = [job for job in runs if job.verdict]
    upcoming = None
    # Someone may have edited it into a form that only Kubernetes knows.
    with contextlib.suppress(MusterError):
        schedule = CronSchedule(spec["schedule"], spec.get("timeZone") or "UTC", "")
        upcoming = None if spec.get("suspend") else next_run(schedule, now).isoformat()
    return {
        "name": notes.get(names.NAME_NOTE, metadata["name"]),
        "cron_job_name": metadata["name"],
        "namespace": metadata["namespace"],
        "set": notes.get(names.SET_NOTE),
        "pool": labels.get(POOL_LABEL),
        "schedule": spec["schedule"],
        "timezone": spec.get("timeZone"),
        "suspended": bool(spec.get("suspend")),
        "running": len(runs) - len(ended),
        "last_run": format_time(ended[-1].created) if ended else None,
        "last_status": ended[-1].verdict if ended else None,
        "next_run": upcoming,
    }


def list_schedules(cluster: Cluster, namespace: str | None) -> list[Object]:
    """None for an account that may not list CronJobs."""
    with if_permitted():
        found = list(filter(_is_ours, cluster.list(path("cronjobs", namespace=namespace), labels=names.OURS).items))
        runs = store.list_jobs(cluster, namespace, f"{names.OURS},{names.SCHEDULED_LABEL}") if found else []
        return [describe(each, runs, cluster.now()) for each in found]
    return []


def warn_of(schedules: Sequence[Object], report: Reporter) -> None:
    for each in schedules:
        if each["last_status"] == "failed":
            report.warn(
                f"The last run of the scheduled job '{each['name']}', at {each['last_run']}, failed. Read its log with "
                "job_info and logs: true."
            )
        if each["suspended"]:
            report.warn(f"The scheduled job '{each['name']}' does not run, because someone has suspended its CronJob.")
