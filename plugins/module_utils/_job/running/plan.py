"""Whether a job has to run, given the Job that the cluster already holds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from ..following import proxies
from ..following.views import JobView
from ..manifests import manifest
from ..manifests.manifest import Setting
from ..options.sets import SetSpec
from ..options.spec import JobSpec
from ..reporting import outcome
from . import graph

Verb = Literal["create", "replace", "attach", "keep", "delete", "nothing"]


@dataclass(frozen=True)
class JobStep:
    verb: Verb
    spec: JobSpec
    setting: Setting
    fingerprint: str
    existing: JobView | None

    @property
    def runs(self) -> bool:
        return self.verb in ("create", "replace")

    @property
    def takes_inputs(self) -> bool:
        return self.runs or bool(self.verb == "attach" and self.existing and self.existing.awaits_objects)

    @property
    def changes(self) -> bool:
        return self.runs or self.verb == "delete"


def decide(spec: JobSpec, setting: Setting, existing: JobView | None) -> JobStep:
    if not spec.present:
        return JobStep("delete" if existing else "nothing", spec, setting, "", existing)
    fingerprint = manifest.fingerprint(spec, setting)
    verb: Verb = "replace" if existing else "create"
    if existing and not existing.deleting and _is_same_work(existing, spec, setting, fingerprint):
        status = outcome.standing(existing)
        if status == "succeeded" and not spec.rerun:
            verb = "keep"
        elif status in ("pending", "running") or (
            proxies.result_is_lost(existing) and not (spec.rerun or spec.retries)
        ):
            verb = "attach"
    return JobStep(verb, spec, setting, fingerprint, existing)


def _is_same_work(job: JobView, spec: JobSpec, setting: Setting, fingerprint: str) -> bool:
    return job.fingerprint == fingerprint or job.fingerprint in manifest.earlier_fingerprints(spec, setting)


def forecast(wanted: SetSpec, settings: Mapping[str, Setting], existing: Mapping[str, JobView]) -> dict[str, JobStep]:
    """What a run would do with each job, if all of them succeed."""
    by_name = {job.name: job for job in wanted.jobs}
    steps: dict[str, JobStep] = {}
    for name in graph.in_order(wanted.needs):
        # A job that runs gets a new UID, and so whatever needs it runs too.
        after = {need: "new" if steps[need].runs else existing[need].uid for need in by_name[name].needs}
        steps[name] = decide(by_name[name], replace(settings[name], after=after), existing.get(name))
    return {job.name: steps[job.name] for job in wanted.jobs}
