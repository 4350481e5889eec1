"""Lists the collection's jobs."""

from __future__ import annotations

from .._clients.kubernetes import Cluster
from .._clock import format_time
from .._labels import POOL_LABEL
from .._secrets import Secrets
from . import names, records, store
from .following.views import JobView, PodView
from .options.containers import Object
from .reporting import outcome, stored_logs
from .reporting.outcome import Outcome
from .running import claims


def list_jobs(
    cluster: Cluster,
    namespace: str | None = None,
    secrets: Secrets | None = None,
    *,
    name: str | None = None,
    run_id: str | None = None,
    pool: str | None = None,
    status: str | None = None,
    with_logs: bool = False,
) -> list[Object]:
    """Oldest first. With no namespace, those of all namespaces. `name` is the job's own or its Job's.

    `secrets` gets those that the listing holds. Without it, the listing has no outputs.
    """
    wanted = {names.RUN_LABEL: run_id and names.label(run_id), POOL_LABEL: pool}
    selector = ",".join([names.OURS, *(f"{key}={value}" for key, value in wanted.items() if value)])
    jobs = [
        job
        for job in store.list_jobs(cluster, namespace, selector)
        if (job.ours or job.cron_job) and name in (None, job.name, job.id)
    ]
    if len(jobs) == 1:
        namespace, selector = jobs[0].namespace, f"{names.ID_LABEL}={jobs[0].cron_job or jobs[0].id}"
    pods = store.by_job(store.list_pods(cluster, namespace, selector)) if jobs else {}
    listed, shown = list[Object](), []
    for job in sorted(jobs, key=lambda job: (job.created, job.namespace, job.name)):
        known = _known(cluster, job, pods.get(job.uid, ()), secrets)
        if status in (None, known.status):
            listed.append(
                {
                    **known.as_job(job.id, job.namespace),
                    "name": job.name,
                    "job_name": job.id,
                    "run_id": job.run_id,
                    "set": job.set_name,
                    "pool": job.pool,
                    "created_at": format_time(job.created),
                    "rc": known.rc,
                    **({} if known.lacks_outputs else {"outputs": known.outputs}),
                    "scheduled": bool(job.cron_job),
                }
            )
            shown.append((job, known, pods.get(job.uid, ())))
    if with_logs:
        for entry, logs in zip(listed, stored_logs.read(cluster, shown)):
            entry["logs"] = logs
    return listed


def _known(cluster: Cluster, job: JobView, pods: tuple[PodView, ...], secrets: Secrets | None) -> Outcome:
    if job.claim and claims.Claim.on(job).abandoned(cluster.now()):
        return outcome.observed(job, (), claims.unknown_outcome(job))
    return (
        records.found_out(cluster, job, pods, secrets) if secrets else outcome.best_known(job, pods).without_outputs()
    )
