"""A set's options, checked as a whole."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ... import _values as values
from ..._errors import InputError, Mistakes
from ..files.options import Input, check_inputs
from ..manifests import manifest
from ..running import graph
from . import containers
from .spec import JobSpec
from .table import IN_A_SET, SET, any_name

MOST_JOBS = 2000
MOST_PODS = 10_000


@dataclass(frozen=True)
class SetSpec:
    #: A lone job is a set of one with no name.
    name: str | None
    jobs: tuple[JobSpec, ...]
    max_parallel: int | None = None
    fail_fast: bool = False

    @property
    def needs(self) -> graph.Needs:
        return {job.name: job.needs for job in self.jobs}

    def in_namespace(self, default: str) -> SetSpec:
        jobs = tuple(job if job.namespace else replace(job, namespace=default) for job in self.jobs)
        _check_objects(jobs)
        return replace(self, jobs=jobs)

    def without_scheduled(self) -> SetSpec:
        """A job that has a schedule must have no Job of its own."""
        jobs = (replace(job, present=False, wait=False) if job.schedule else job for job in self.jobs)
        return replace(self, jobs=tuple(jobs))

    @classmethod
    def of_one(cls, options: Mapping[str, Any]) -> SetSpec:
        job = JobSpec.parse(options)
        _check_schedule_options(options, "")
        _check_pod(job)
        return cls(None, (job,))

    @classmethod
    def parse(cls, options: Mapping[str, Any], option: str = "jobs") -> SetSpec:
        name = any_name(options.get("name"), "name")
        items = values.sequence(options.get("jobs"), option)
        if len(items) > MOST_JOBS:
            raise InputError(option, f"has {len(items)} jobs, and the limit is {MOST_JOBS}. Split it, or use a matrix.")
        shared = {key: options[key] for key in ("run_id", "namespace") if options.get(key) not in (None, "")}
        defaults = {
            **shared,
            **values.mapping(options.get("defaults"), "defaults", keys=set(IN_A_SET.options) - {"name"}),
        }
        # Alone first, so that a mistake in a default is not blamed on the first job.
        for given, prefix in ((shared, ""), (defaults, "defaults.")):
            JobSpec.parse({**given, "name": name, "state": "absent"}, prefix)
        forced = {"isolated": True} if options.get("isolate_all") else {}
        parsed = []
        with Mistakes() as mistakes:
            for where, item in ((f"{option}[{index}]", item) for index, item in enumerate(items)):
                with mistakes.noted():
                    parsed.append(JobSpec.parse({**_over(defaults, item, where), **forced}, f"{where}.", name))
        jobs = tuple(parsed)
        pods = sum(job.pod_count for job in jobs)
        if pods > MOST_PODS:
            raise InputError(option, f"would run {pods} pods, and the limit is {MOST_PODS}. Split the set.")
        _check_needs(jobs, option)
        _check_objects(jobs)
        jobs = _with_inputs(jobs)
        for job in jobs:
            _check_pod(job)
        limit = options.get("max_parallel")
        return cls(
            name,
            jobs,
            None if limit in (None, "") else SET.options["max_parallel"].type.parse(limit, "max_parallel"),
            bool(options.get("fail_fast")),
        )


def _over(defaults: Mapping[str, Any], item: object, option: str) -> dict[str, Any]:
    own = values.mapping(item, option, keys=IN_A_SET.options)
    options = values.merged(defaults, own)
    _check_schedule_options({**own, "schedule": options.get("schedule")}, f"{option}.")
    if defaults.get("env") and own.get("env"):
        both = {
            **containers.variables(defaults["env"], "defaults.env"),
            **containers.variables(own["env"], f"{option}.env"),
        }
        options["env"] = [{"name": name, **source} for name, source in both.items()]
    if "parallelism" not in own and options.get("matrix") is None:
        options.pop("parallelism", None)
    return options


def _check_schedule_options(options: Mapping[str, Any], prefix: str) -> None:
    for option in ("timezone", "overlap") if not options.get("schedule") else ():
        if options.get(option):
            raise InputError(prefix + option, "applies to a scheduled job. Set schedule, or leave it out.")


def _with_inputs(jobs: tuple[JobSpec, ...]) -> tuple[JobSpec, ...]:
    by_name = {job.name: job for job in jobs}

    def given(job: JobSpec) -> JobSpec:
        needed = [by_name[need] for need in job.needs if job.isolated]
        inputs = tuple(
            Input(need.name, artifact, len(need.matrix) if need.matrix else None)
            for need in needed
            for artifact in need.artifacts
        )
        check_inputs(inputs)
        if inputs and not job.wait:
            raise InputError(
                f"{job.prefix}wait",
                f"is false, and the task must stay to send it the artifacts of '{inputs[0].job}'. Leave it out.",
            )
        return replace(job, inputs=inputs) if inputs else job

    return tuple(map(given, jobs))


def _check_pod(job: JobSpec) -> None:
    """A clone can be checked only once its pod has been read."""
    if job.present and job.isolated and not job.from_pod:
        manifest.build(job, manifest.Setting())


def _check_needs(jobs: tuple[JobSpec, ...], option: str) -> None:
    by_name: dict[str, JobSpec] = {}
    for job in jobs:
        first = by_name.setdefault(job.name, job)
        if first is not job:
            raise InputError(
                f"{job.prefix}name", f"{values.quoted(job.name)} is a duplicate of {first.prefix}name. Rename one."
            )
    for job in jobs:
        for need in job.needs:
            if need not in by_name:
                remedy = values.suggestion(need, by_name)
                remedy = remedy if len(remedy) < 300 else "Name a job of this set."
                raise InputError(f"{job.prefix}needs", f"{values.quoted(need)} is unknown in this set. {remedy}")
            if by_name[need].schedule:
                raise InputError(
                    f"{job.prefix}needs",
                    f"{values.quoted(need)} has a schedule, so it never ends. Remove one or the other.",
                )
            if not (by_name[need].wait and by_name[need].present):
                raise InputError(
                    f"{job.prefix}needs",
                    f"{values.quoted(need)} has wait: false or state: absent, so it is never seen to succeed. "
                    "Remove one or the other.",
                )
    cycle = graph.find_cycle({job.name: job.needs for job in jobs})
    if cycle:
        shown = [values.quoted(name) for name in cycle]
        chain = " needs ".join(shown if len(shown) <= 12 else [*shown[:10], "...", shown[-1]])
        raise InputError(option, f"the needs form a cycle: {chain}. Remove one of these needs.")


def _check_objects(jobs: tuple[JobSpec, ...]) -> None:
    owners: dict[tuple[str, str, str], str] = {}
    for job in jobs:
        for index, owned in enumerate(job.objects if job.present else ()):
            kind, name = owned["kind"], owned["metadata"]["name"]
            option = f"{job.prefix}objects[{index}]"
            first = owners.setdefault((job.namespace, kind, name), option)
            if first != option:
                raise InputError(option, f"{kind} '{name}' is also {first}, and it can have one owner. Rename one.")
            if job.namespace and owned["metadata"].get("namespace", job.namespace) != job.namespace:
                raise InputError(option, "is in another namespace than its job, which cannot own it. Leave that out.")
