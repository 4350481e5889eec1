"""`muster_jobs`: the jobs that an inventory declares, which run as one set."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ... import _values as values
from ..._clients.kubernetes import Cluster
from ..._cluster.placement import find_placement
from ..._errors import InputError, Mistakes
from .. import cron_jobs
from ..files import destinations, sources
from ..manifests import manifest
from ..running import plan, survey
from ..task import isolate_all
from .containers import Object
from .sets import SetSpec

SET_NAME = "muster_jobs"


def parse_declared(muster_jobs: object) -> SetSpec:
    return SetSpec.parse({"name": SET_NAME, "jobs": muster_jobs, "isolate_all": isolate_all()}, "muster_jobs")


def check_declared(muster_jobs: object, pool_names: Collection[str] | None) -> None:
    """Refuses bad jobs, with no request. With `pool_names`, a job on any other pool is one."""
    jobs = parse_declared(muster_jobs).jobs
    with Mistakes() as mistakes:
        with mistakes.noted():
            cron_jobs.check(jobs)
        with mistakes.noted():
            destinations.check_all(each for job in jobs for each in job.artifacts)
        for job in jobs:
            for source in job.files:
                with mistakes.noted():
                    sources.root_of(source)
            if job.pool and job.present and job.isolated and pool_names is not None and job.pool not in pool_names:
                remedy = values.suggestion(job.pool, pool_names) if pool_names else "Declare it in muster_pools."
                problem = f"there is no pool {values.quoted(job.pool)}. {remedy}"
                mistakes.errors.append(InputError(f"{job.prefix}pool", problem))


def pools_to_come(cluster: Cluster, pool_names: Collection[str]) -> set[str]:
    """Those of the pools that the cluster has no record of."""
    missing = set()
    for name in pool_names:
        try:
            find_placement(cluster, name, "pool")
        except InputError:
            missing.add(name)
    return missing


def declared_pool_names(muster_pools: object) -> set[str]:
    """The pools playbook reports what is wrong with this list, so here a bad entry is passed over."""
    return {
        str(entry.get("name")).strip()
        for entry in values.sequence(muster_pools, "muster_pools")
        if isinstance(entry, Mapping) and str(entry.get("state")).strip().lower() != "absent"
    }


def unfinished_pod_specs(
    cluster: Cluster, muster_jobs: object, taints: survey.Taints | None = None
) -> list[tuple[str, Object]]:
    """The pool and the spec of each pod that the set would start. A Job that is running has its own pods to show.

    A pod tolerates `taints[pool]`, else the pool's recorded taints, else (the pool has no record yet) everything.
    """
    wanted = parse_declared(muster_jobs).in_namespace(survey.default_namespace(cluster))
    pools = {job.pool for job in wanted.jobs if job.pool}
    if not pools:
        return []
    unrecorded = pools_to_come(cluster, pools - set(taints or ()))
    settings = survey.settings(cluster, wanted, {**dict.fromkeys(unrecorded, ()), **(taints or {})})
    demand = []
    for step in plan.forecast(wanted, settings, survey.existing_jobs(cluster, wanted)).values():
        if step.runs and step.spec.isolated and step.spec.pool and not step.spec.schedule:
            job = manifest.build(step.spec, step.setting)["spec"]
            anything = {"tolerations": [{"operator": "Exists"}]} if step.spec.pool in unrecorded else {}
            demand += [(step.spec.pool, {**job["template"]["spec"], **anything})] * job.get("parallelism", 1)
    return demand
