"""What `job` and `job_set` do once their options are parsed."""

from __future__ import annotations

import os

from .. import _values as values
from .._clients.kubeconfig import NoCredentials
from .._clients.kubernetes import Cluster
from .._errors import MusterError
from .._module import Params, Reporter, Result
from . import launch, logs, plan, results, sensitive, survey, ttls
from .cautions import cautions
from .execute import Site
from .manifest import Setting
from .observer import Observer
from .pins import CachePins
from .runner import Runner
from .screen import Screen
from .sets import SetSpec
from .spec import JobSpec
from .submit import Submitter


def isolate_all(option: object = False) -> bool:
    return bool(option) or values.boolean(os.environ.get("MUSTER_ISOLATE_ALL") or False, "MUSTER_ISOLATE_ALL")


def run_jobs(
    wanted: SetSpec, params: Params, check_mode: bool, report: Reporter, known_taints: survey.Taints | None = None
) -> tuple[dict[str, Result], Result]:
    """Each job's result by its name, and the diff."""
    for caution in (caution for job in wanted.jobs if job.present for caution in cautions(job)):
        report.warn(caution)
    cluster = _connect(wanted, params)
    wanted = wanted.in_namespace(survey.default_namespace(cluster))
    settings = (
        survey.settings(cluster, wanted, known_taints) if cluster else {job.name: Setting() for job in wanted.jobs}
    )
    report.secrets.add(
        *sensitive.secrets_in([(setting.clone, setting.clone_metadata) for setting in settings.values()])
    )
    existing = survey.existing_jobs(cluster, wanted) if cluster else {}
    steps = plan.forecast(wanted, settings, existing)
    to_run = [step for step in steps.values() if step.runs and step.spec.isolated]
    screen = Screen(report)
    submitter = Submitter(cluster, screen, report) if cluster else None
    # For a lone new job, the real request is the check.
    if submitter and (check_mode or len(steps) > 1 or any(step.existing or step.spec.objects for step in to_run)):
        launch.dry_run(submitter, to_run, check_mode=check_mode)
    diff = results.diff(steps.values())
    if check_mode:
        for name, step in steps.items():
            if step.changes:
                report.progress(f"{name}: would {'run' if step.runs else 'be deleted'}")
        return {name: results.predicted(step, report.secrets) for name, step in steps.items()}, diff

    # A lone job's TTL is set when its result is recorded.
    in_set = cluster if wanted.name else None
    if in_set and any(step.runs or step.verb == "attach" for step in steps.values()):
        existing = ttls.hold(in_set, wanted, existing)
    runner = _run(wanted, submitter, settings, existing, screen, report)
    jobs = {job.name: _result(runner, job, report) for job in wanted.jobs}
    if in_set and not any(entry.get("failed") for entry in jobs.values()):
        try:
            ttls.start(in_set, wanted, {name: it.job for name, it in runner.executions.items() if it.job})
        except MusterError as error:
            report.warn(f"The set succeeded, but its Jobs could not be given their TTLs: {error}")
    return jobs, diff


def _run(
    wanted: SetSpec,
    submitter: Submitter | None,
    settings: dict[str, Setting],
    existing: ttls.Jobs,
    screen: Screen,
    report: Reporter,
) -> Runner:
    limit = logs.tail_limit(sum(job.pod_count for job in wanted.jobs))
    site = None
    if submitter:
        cluster = submitter.cluster
        observer = Observer(cluster, survey.selector(wanted), {(job.namespace, job.id) for job in wanted.jobs}, report)
        site = Site(
            cluster, observer, logs.LogReaders(cluster, screen, report, limit), CachePins(cluster, report), submitter
        )
    runner = Runner(wanted, site, screen, report, limit)
    try:
        runner.run(settings, existing)
    finally:
        if site:
            site.observer.close()
    return runner


def _connect(wanted: SetSpec, params: Params) -> Cluster | None:
    try:
        return Cluster.connect(params) if wanted.jobs else None
    except NoCredentials:
        if any(job.isolated for job in wanted.jobs):
            raise
        return None


def _result(runner: Runner, spec: JobSpec, report: Reporter) -> Result:
    if spec.name not in runner.executions:
        return results.skipped(spec, runner.schedule.unmet_needs(spec.name))
    execution, error = runner.executions[spec.name], runner.errors.get(spec.name)
    message = None if error is None else str(error)
    if execution.outcome.reason == "Interrupted":
        message = f"{message} What was started goes on in the cluster: run again to re-attach to it."
    return results.of_job(spec, execution.outcome.masked(report.secrets), changed=execution.changed, message=message)
