"""What a task returns for its jobs."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from ..._clock import format_time
from ..._errors import InputError
from ..._module import Reporter, Result
from ..._secrets import Secrets
from ..._values import listed
from ..files.artifacts import Delivery
from ..following import views
from ..manifests import manifest
from ..options.containers import Object
from ..options.spec import JobSpec
from ..running.plan import JobStep
from . import outcome, outputs
from .outcome import Outcome

_MOST_COMPLAINTS = 5
_MOST_KEPT = 5
_AGAIN = "set rerun: true; to repeat it, set schedule"


def of_job(spec: JobSpec, result: Outcome, secrets: Secrets, *, changed: bool, message: str | None = None) -> Result:
    failure = secrets.scrub(message) or (result.status == "failed" and result.masked(secrets).complaint(spec.name))
    return {
        "changed": changed,
        "status": result.status,
        **result.as_result(spec.id, spec.namespace),
        **({"failed": True, "msg": failure} if failure else {}),
    }


def skipped(spec: JobSpec, unmet_needs: list[str]) -> Result:
    why = f"it needs {', '.join(map(repr, unmet_needs))}, which did not succeed" if unmet_needs else "the set stopped"
    entry = of_job(spec, Outcome("skipped", "NeedsFailed" if unmet_needs else "SetStopped"), Secrets(), changed=False)
    return {**entry, "skipped": True, "msg": f"job '{spec.name}' was skipped: {why}."}


def predicted(step: JobStep, known: Outcome | None, report: Reporter) -> Result:
    """For check mode. `known` is how its Job stands, if that is to stay."""
    spec = step.spec
    if not spec.present:
        return of_job(spec, Outcome("absent"), report.secrets, changed=step.changes)
    result = known or Outcome("pending")
    shown, changed = why_kept(step), step.changes
    if spec.artifacts and step.verb == "keep" and step.existing:
        delivery = Delivery(spec, step.existing.uid, result, report).make(check_mode=True)
        shown["artifacts"], changed = delivery.described, bool(delivery.saved or delivery.problems)
    if spec.isolated:
        body = manifest.build(spec, step.setting, step.fingerprint)
        shown["manifest"] = report.secrets.scrub(manifest.held_for_objects(body) if spec.objects else body)
    # As with `command`, there is an rc for later tasks to test.
    return {"rc": 0, **of_job(spec, result, report.secrets, changed=changed), **shown}


def files_left_out(step: JobStep) -> list[str]:
    """The private files that the job is not sent, by their paths where the task runs."""
    named = {each.tree.root for each in step.setting.files}
    found = (os.path.join(each.tree.root, path) for each in step.setting.files for path in each.tree.left_out)
    return sorted(set(found) - named)


def without_inputs(spec: JobSpec, need: str, result: Outcome) -> InputError:
    """For a job whose need has succeeded, and whose outputs cannot be had."""
    if any(part.garbled for part in result.parts):
        problem = f"they are not JSON, or are over {outputs.LONGEST} bytes. Correct its command"
    else:
        problem = "its pod is gone, and its record is masked or missing. To run it again, set rerun: true on it"
    return InputError(
        f"{spec.prefix}needs",
        f"job '{spec.name}' cannot be given the outputs of job '{need}': {problem}. If they are not used, take "
        f"'{need}' out of needs, since it has succeeded.",
    )


def why_kept(step: JobStep) -> Result:
    """For a job that is not run because it has succeeded before."""
    if step.verb != "keep" or not step.existing:
        return {}
    when = format_time(step.existing.finished or step.existing.created)
    words = f"not run, because it succeeded at {when}. To run it again, {_AGAIN}"
    return {"msg": f"job '{step.spec.name}' was {words}.", "succeeded_at": when}


def kept_lines(steps: Sequence[JobStep]) -> list[str]:
    """One at most, however many jobs there are."""
    kept = {step.spec.name: said for step in steps if (said := why_kept(step))}
    if len(kept) < 2:
        return [said["msg"] for said in kept.values()]
    dated = listed((f"{name} ({said['succeeded_at']})" for name, said in kept.items()), _MOST_KEPT)
    return [f"Not run, because they succeeded before: {dated}. To run one again, {_AGAIN}."]


def diff(steps: Iterable[JobStep], schedules: Mapping[str, tuple[Object, Object]]) -> Result:
    before, after = ({name: sides[side] for name, sides in schedules.items() if sides[side]} for side in (0, 1))
    for step in (step for step in steps if step.changes):
        spec = step.spec
        if step.existing:
            before[spec.name] = {**step.existing.summary, "status": outcome.standing(step.existing)}
        if step.runs:
            shown = views.summary(manifest.build(spec, step.setting, step.fingerprint)) if spec.isolated else {}
            after[spec.name] = {**(shown or {"command": spec.main["command"]}), "status": "new"}
    return {"before": before, "after": after}


def of_set(name: str, jobs: Mapping[str, Result]) -> Result:
    result = {"changed": any(entry["changed"] for entry in jobs.values()), "jobs": dict(jobs)}
    complaints = list(dict.fromkeys(entry["msg"] for entry in jobs.values() if entry.get("failed")))
    if not complaints:
        return result
    counts = Counter(entry["status"] for entry in jobs.values())
    tally = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
    more = len(complaints) - _MOST_COMPLAINTS
    lines = [*complaints[:_MOST_COMPLAINTS], *([f"{more} more jobs failed."] if more > 0 else [])]
    if passed_over := [job for job, entry in jobs.items() if entry["status"] == "skipped"]:
        lines.append(f"Skipped: {listed(passed_over)}.")
    return {**result, "failed": True, "msg": "\n".join([f"The set '{name}' did not succeed: {tally}.", *lines])}
