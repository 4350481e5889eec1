"""What `job` and `job_set` do once their options are parsed."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping

from .. import _values as values
from .._clients.credentials.kubeconfig import NoCredentials
from .._clients.kubernetes import Cluster
from .._clients.remote_command import refuse_without_permission
from .._errors import MusterError
from .._module import Params, Reporter, Result
from . import cron_jobs, records
from .files import cache
from .following.observer import Observer
from .manifests.manifest import Setting
from .manifests.pins import CachePins
from .options import sensitive
from .options.cautions import cautions
from .options.sets import SetSpec
from .options.spec import JobSpec
from .reporting import logs, results
from .reporting.outcome import Outcome
from .reporting.screen import Screen
from .running import launch, plan, policies, survey, ttls
from .running.execute import Site
from .running.plan import JobStep
from .running.runner import Runner
from .running.submit import Submitter


def isolate_all(option: object = False) -> bool:
    return bool(option) or values.boolean(os.environ.get("MUSTER_ISOLATE_ALL") or False, "MUSTER_ISOLATE_ALL")


def run_jobs(
    wanted: SetSpec, params: Params, check_mode: bool, report: Reporter, known_taints: survey.Taints | None = None
) -> tuple[dict[str, Result], Result]:
    """Each job's result by its name, and the diff."""
    for caution in (caution for job in wanted.jobs if job.present for caution in cautions(job)):
        report.warn(caution)
    cron_jobs.check(wanted.jobs)
    cluster = _connect(wanted, params)
    wanted = wanted.in_namespace(survey.default_namespace(cluster))
    settings = {job.name: Setting() for job in wanted.jobs}
    settings = survey.settings(cluster, wanted, known_taints, report.warn) if cluster else settings
    report.secrets.add(
        *sensitive.secrets_in([(setting.clone, setting.clone_metadata) for setting in settings.values()])
    )
    if cluster:
        survey.read_secrets(cluster, wanted, settings, report.secrets)
    existing = survey.existing_jobs(cluster, wanted) if cluster else {}
    # A job has a Job or a CronJob, never both, so only one with no Job can have had a schedule.
    unsure = [job for job in wanted.jobs if job.schedule or job.name not in existing]
    schedules = cron_jobs.plan(cluster, unsure, settings, survey.selector(wanted)) if cluster else {}
    wanted = wanted.without_scheduled()
    steps = plan.forecast(wanted, settings, existing)
    screen = Screen(report)
    submitter = Submitter(cluster, screen, report) if cluster else None

    @functools.cache
    def known(name: str) -> Outcome | None:
        job = None if steps[name].changes else steps[name].existing
        return records.recalled(cluster, job, report.secrets) if cluster and job else None

    for step in (step for step in steps.values() if step.takes_inputs):
        for need in (need for need in step.spec.needs if steps[need].verb == "keep"):
            if (result := known(need)) and result.lacks_outputs:
                raise results.without_inputs(step.spec, need, result)
    # Also for a job that runs already or on a schedule, since nodes come and go.
    unfinished = [step.spec for step in steps.values() if step.verb != "keep"]
    outdated = policies.outdated(cluster, [*unfinished, *(each.spec for each in schedules.values())]) if cluster else []
    if submitter:
        _check(submitter, steps, schedules, check_mode=check_mode)
    diff = results.diff(steps.values(), {name: change.diff for name, change in schedules.items() if change.changes})
    for line in results.kept_lines(list(steps.values())):
        report.progress(line)
    left_out = {name: results.files_left_out(step) for name, step in steps.items() if step.setting.files}
    if private := sorted({path for name in left_out if steps[name].runs for path in left_out[name]}):
        report.progress(f"Left out of files, being private: {values.listed(private)}")
    if check_mode:
        for name, step in steps.items():
            if step.changes:
                report.progress(f"{name}: would {'run' if step.runs else 'be deleted'}")
        jobs = {name: results.predicted(step, known(name), report) for name, step in steps.items()}
    else:
        for namespace, policy in outdated:
            if cluster:
                policies.put(cluster, namespace, policy)
        for change in schedules.values():
            if submitter:
                change.carry_out(submitter, dry_run=False)
        jobs = _carry_out(wanted, submitter, steps, settings, existing, screen, report)
    for name, paths in left_out.items():
        jobs[name]["files_left_out"] = paths
    for name, change in schedules.items():
        own = change.result(cluster, report, check_mode=check_mode) if cluster and change.wanted else jobs[name]
        jobs[name] = {**own, "changed": change.changes or jobs[name]["changed"]}
    return jobs, diff


def _check(
    submitter: Submitter,
    steps: Mapping[str, JobStep],
    schedules: Mapping[str, cron_jobs.CronJobChange],
    *,
    check_mode: bool,
) -> None:
    """Whatever the cluster would refuse later, before anything is created."""
    to_run = [step for step in steps.values() if step.runs and step.spec.isolated]
    helped = {
        s.spec.namespace: s.spec.name
        for s in steps.values()
        if s.spec.has_helpers and s.spec.present and s.verb != "keep"
    }
    for namespace, name in helped.items():
        refuse_without_permission(
            submitter.cluster, namespace, f"The files, artifacts or keep_failed of job '{name}' need"
        )
    for change in schedules.values():
        change.carry_out(submitter, dry_run=True)
    # For a lone new job, the real request is the check.
    if check_mode or schedules or len(steps) > 1 or any(step.existing or step.spec.objects for step in to_run):
        launch.dry_run(submitter, to_run, check_mode=check_mode)


def _carry_out(
    wanted: SetSpec,
    submitter: Submitter | None,
    steps: Mapping[str, JobStep],
    settings: dict[str, Setting],
    existing: ttls.Jobs,
    screen: Screen,
    report: Reporter,
) -> dict[str, Result]:
    # A lone job's TTL is set when its result is recorded.
    in_set = submitter.cluster if submitter and wanted.name else None
    if in_set and any(step.runs or step.verb == "attach" for step in steps.values()):
        existing = ttls.hold(in_set, wanted, existing)
    runner = _run(wanted, submitter, settings, existing, screen, report)
    jobs = {job.name: _result(runner, job, report) for job in wanted.jobs}
    if in_set and not any(entry.get("failed") for entry in jobs.values()):
        try:
            ttls.start(in_set, wanted, {name: it.job for name, it in runner.executions.items() if it.job})
        except MusterError as error:
            report.warn(f"The set succeeded, but its Jobs could not be given their TTLs: {error}")
    if any(step.runs and step.spec.artifacts for step in steps.values()):
        cache.prune()
    return jobs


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
    entry = results.of_job(spec, execution.outcome, report.secrets, changed=execution.changed, message=message)
    return {
        **results.why_kept(execution.step),
        **entry,
        **({"artifacts": execution.artifacts} if spec.artifacts else {}),
    }
