"""Gets a job's Job into the cluster, exactly once."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable

from ..._clients.kubernetes import ApiError, Cluster, path
from ..._clock import Deadline
from ..._errors import InputError, MusterError
from .. import names, store
from ..files.cache import JobArtifacts
from ..following.views import JobView
from ..manifests import manifest
from ..options import sensitive
from ..options.containers import Object
from ..options.spec import JobSpec
from ..options.table import OBJECT_RESOURCES
from .plan import JobStep
from .submit import NotAdmitted, Submitter, passing_refusal

# Linux refuses to start a program with a longer variable.
_LONGEST_VARIABLE = 131_000


def manifest_for(step: JobStep) -> Object:
    inputs = manifest.variables(step.spec, step.setting).get("MUSTER_INPUTS", "")
    if len(inputs) > _LONGEST_VARIABLE:
        raise MusterError(
            f"job '{step.spec.name}' cannot start: the outputs of its needs come to {len(inputs)} bytes, and "
            f"MUSTER_INPUTS holds {_LONGEST_VARIABLE}. Pass large results through a cache or a volume."
        )
    return manifest.build(step.spec, step.setting, step.fingerprint)


def dry_run(submitter: Submitter, steps: Iterable[JobStep], *, check_mode: bool) -> None:
    """Has the server check each Job, and its objects, without storing any. Jobs that are alike are checked once."""
    cluster, checked = submitter.cluster, set()
    for step in steps:
        spec = step.spec
        structure = {**spec.main, "command": None, "args": None}
        structure["env"] = [{**item, "value": None} for item in spec.main.get("env", ())]
        parts = (
            spec.pod,
            spec.pod_spec,
            spec.sidecars,
            spec.patch,
            spec.cache,
            step.setting.clone,
            spec.matrix is None,
            (spec.has_collector, spec.has_helpers and spec.helper_image, spec.network),
        )
        shape = json.dumps([spec.namespace, structure, *parts], default=str)
        bodies = [(OBJECT_RESOURCES[item["kind"]], manifest.owned(item, spec, None)) for item in spec.objects]
        for resource, body in bodies:
            _own_object(cluster, spec, resource, body)
        if shape not in checked:
            checked.add(shape)
            bodies.append(("jobs", manifest_for(step)))
        for resource, body in bodies:
            try:
                submitter.post(spec, resource, body, Deadline(spec.start_timeout), dry_run=True, await_quota=False)
            except ApiError as error:
                if error.reason == "AlreadyExists" and resource == "jobs":
                    found = store.find(cluster, spec.namespace, spec.id)
                    if found:
                        store.check_ours(found)
                elif cause := passing_refusal(error, body):
                    # What is being replaced still counts against a quota.
                    if check_mode and not step.existing:
                        submitter.warn(spec, f"it would wait for room: {cause.detail}")
                elif error.reason != "AlreadyExists":
                    raise refusal(spec, body, error) from None


def check_secret_inputs(submitter: Submitter, step: JobStep) -> None:
    try:
        dry_run(submitter, [step], check_mode=False)
    except ApiError as error:
        if error.status != 403:
            raise
        raise MusterError(
            f"job '{step.spec.name}' cannot start: the outputs of its needs hold a secret, so they must reach it in a "
            f"Secret. Grant get, create and delete on secrets in namespace {step.spec.namespace}."
        ) from None


def clear(cluster: Cluster, job: JobView, *, wait: bool = True) -> None:
    store.delete(cluster, "jobs", job.namespace, job.id, job.uid, wait=wait)
    JobArtifacts(job.uid).discard()


def with_hold(submitter: Submitter, spec: JobSpec, body: Object, start: Deadline) -> Object:
    """The Job, suspended until its objects exist, unless a queue is going to suspend it.

    A Job has one `suspend` field. Afterwards nothing would tell our hold from the queue's, and we would lift both.
    """
    if not spec.objects:
        return body
    try:
        admitted = submitter.post(spec, "jobs", body, start, dry_run=True)
    except ApiError as error:
        if _may_exist(error) and store.find(submitter.cluster, spec.namespace, spec.id):
            return body
        raise refusal(spec, body, error) from None
    return body if admitted["spec"].get("suspend") else manifest.held_for_objects(body)


def create(submitter: Submitter, step: JobStep, body: Object, start: Deadline) -> tuple[JobView, bool]:
    """The Job, and whether this call created it. An identical one that another run has just created will do."""
    cluster, spec = submitter.cluster, step.spec
    try:
        return JobView.of(submitter.post(spec, "jobs", body, start)), True
    except ApiError as error:
        # A repeat of a create that took effect can also be refused by the quota that the first try filled.
        found = store.find(cluster, spec.namespace, spec.id) if _may_exist(error) else None
        if not found:
            raise refusal(spec, body, error) from None
        if store.check_ours(found).fingerprint != step.fingerprint or found.deleting:
            raise MusterError(
                f"job '{spec.name}' was started with other options by another run at the same moment. "
                "Let that run finish, or give each its own run_id."
            ) from None
        return found, error.repeated


def _may_exist(error: ApiError) -> bool:
    return error.repeated or error.status == 409 or "exceeded quota" in error.detail


def release(submitter: Submitter, spec: JobSpec, job: JobView, start: Deadline, *, fresh: bool) -> JobView:
    """Creates the Job's objects and lets it start. On a Job that was there already, it updates the limits too."""
    cluster = submitter.cluster
    if fresh or job.suspended or not job.began:
        try:
            for item in spec.objects:
                _create_object(submitter, spec, job, item, start)
        except (InputError, NotAdmitted):
            # A suspended Job has no deadline, so it would stay for ever.
            clear(cluster, job, wait=False)
            raise
    changes: Object = {"suspend": False} if job.awaits_objects else {}
    deadline = spec.deadline
    if job.deadline != deadline and not (fresh or job.verdict) and not spec.patches("activeDeadlineSeconds"):
        changes["activeDeadlineSeconds"] = deadline
    if not changes:
        return job
    return store.patch(cluster, job, notes={names.AWAITS_OBJECTS_NOTE: None}, spec=changes) or job


def _own_object(cluster: Cluster, spec: JobSpec, resource: str, body: Object) -> Object | None:
    """The object of that name, which must be this job's, if there is one."""
    name = body["metadata"]["name"]
    found = cluster.find(path(resource, name, namespace=spec.namespace))
    owner = (found["metadata"].get("labels") or {}).get(names.ID_LABEL) if found else spec.id
    if owner != spec.id:
        whose = f"belongs to Job {owner}" if owner else "was not created by muster.kube"
        raise InputError(
            f"{spec.prefix}objects",
            f"{body['kind']} '{name}' already exists in namespace {spec.namespace} and {whose}, so it is left alone. "
            "Use another name, for example with the run_id in it.",
        )
    return found


def _create_object(submitter: Submitter, spec: JobSpec, job: JobView, item: Object, start: Deadline) -> None:
    cluster = submitter.cluster
    resource, body = OBJECT_RESOURCES[item["kind"]], manifest.owned(item, spec, job.uid)
    found = _own_object(cluster, spec, resource, body)
    if found:
        if any(owner["uid"] == job.uid for owner in found["metadata"].get("ownerReferences", ())):
            return
        store.delete(cluster, resource, spec.namespace, found["metadata"]["name"], found["metadata"]["uid"], wait=True)
    try:
        submitter.post(spec, resource, body, start)
    except ApiError as error:
        if not (_may_exist(error) and _own_object(cluster, spec, resource, body)):
            raise refusal(spec, body, error) from None


def refusal(spec: JobSpec, body: Object, error: ApiError) -> MusterError:
    if error.status == 404 and error.details.get("kind") == "namespaces":
        return InputError(f"{spec.prefix}namespace", f"'{spec.namespace}' does not exist. Create it, or name another.")
    if error.status not in (400, 403, 413, 422):
        return error
    detail = sensitive.without_variables(error.detail, body)
    detail = re.sub(
        r'^\w*Job(?:\.batch)? (?:"[^"]*" is invalid|in version "v1" cannot be handled as a \w+): ', "", detail
    )
    forbidden = "Change it to fit the cluster's policy, or grant the permission (see docs/rbac.md)."
    return InputError(
        spec.prefix.rstrip(".") or f"job '{spec.name}'",
        f"the API server refuses its {body['kind']}: {detail.rstrip('.')[:1000]}. "
        + (forbidden if error.status == 403 else "Correct the option that sets that field."),
    )
