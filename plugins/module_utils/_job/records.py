"""A job's result on its Job. That is masked, so one that holds a secret is also kept whole, in a Secret."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterable
from dataclasses import replace

from .._clients.kubernetes import ApiError, Cluster, if_permitted, path
from .._secrets import Secrets
from . import names, store
from .following.views import JobView, PodView
from .options import sensitive
from .options.containers import Object
from .reporting import outcome
from .reporting.outcome import Outcome


def write(cluster: Cluster, job: JobView, result: Outcome, secrets: Secrets, spec: Object | None = None) -> JobView:
    """Where the Job's conditions cannot say how it ended, that is stored in the same write."""
    masked = result.masked(secrets)
    notes: Object = {names.RESULT_NOTE: masked.as_record()}
    if job.unmasked_in != "secret":
        notes[names.UNMASKED_NOTE] = None
        if not any(part.lost for part in result.parts):
            is_whole = masked.parts == result.parts
            notes[names.UNMASKED_NOTE] = "record" if is_whole else _keep_whole(cluster, job, result, secrets)
    if job.claim or job.overruled:
        notes.update({names.VERDICT_NOTE: result.status, names.CLAIM_NOTE: None})
    more = store.STOP if job.overruled else {}
    if job.overruled and job.has_collector:
        # Should its pod be lost while the artifacts are fetched, no other may take its place.
        more = {} if job.entries else {"backoffLimit": 0}
    return store.patch(cluster, job, notes=notes, spec={**(spec or {}), **more}) or job


def _secret_name(job: JobView) -> str:
    return f"{job.id}-{names.digest(job.uid)}"


def _keep_whole(cluster: Cluster, job: JobView, result: Outcome, secrets: Secrets) -> str | None:
    """None if the cluster will not have the Secret. The pods are then all that holds the result."""
    metadata = {
        "name": _secret_name(job),
        "labels": {names.CREATOR_LABEL: names.CREATOR, names.ID_LABEL: job.id},
        "ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": job.id, "uid": job.uid}],
    }
    # A later run may no longer know these as secrets.
    held = secrets.within([[part.outputs, part.stdout] for part in result.parts])
    data = {"record": replace(result, message=secrets.scrub(result.message)).as_record(), "secrets": json.dumps(held)}
    try:
        cluster.create(path("secrets", namespace=job.namespace), {"metadata": metadata, "stringData": data})
    except ApiError as error:
        return "secret" if error.reason == "AlreadyExists" else None
    return "secret"


def opened(cluster: Cluster, job: JobView, secrets: Secrets) -> JobView:
    """The Job with the record from its Secret, if it has one that may be read. `secrets` gets those within it."""
    with if_permitted():
        if job.unmasked_in == "secret" and not job.is_opened:
            found = cluster.find(path("secrets", _secret_name(job), namespace=job.namespace)) or {}
            data = {key: base64.b64decode(value).decode() for key, value in (found.get("data") or {}).items()}
            if {"record", "secrets"} <= data.keys():
                secrets.add(*json.loads(data["secrets"]))
                return replace(job, record=data["record"], is_opened=True)
    return job


def recalled(cluster: Cluster, job: JobView, secrets: Secrets) -> Outcome:
    """Without logs. It looks at the pods only if the record lacks the outputs."""
    job = opened(cluster, job, secrets)
    known = outcome.best_known(job, ())
    pods = store.pods_of(cluster, job) if known.lacks_outputs else ()
    return outcome.with_outputs_of(outcome.best_known(job, pods), pods, secrets) if pods else known


def found_out(cluster: Cluster, job: JobView, pods: tuple[PodView, ...], secrets: Secrets) -> Outcome:
    """For tasks that lack the job's options. It has no outputs that they could not mask."""
    job = opened(cluster, job, secrets)
    stored, known = outcome.recorded(job), outcome.best_known(job, pods)
    is_recorded = bool(stored and stored.parts)
    if not pods or not (known.lacks_outputs if is_recorded else any(part.outputs for part in known.parts)):
        return known
    if find_secrets(cluster, job, secrets):
        return outcome.with_outputs_of(known, pods, secrets)
    return known if is_recorded else known.without_outputs()


def find_secrets(cluster: Cluster, job: JobView, secrets: Secrets) -> bool:
    """Adds those of a job whose options are not at hand. False if the Secrets among its objects may not be read."""
    secrets.add(*sensitive.secrets_in_pod(job.pod))
    read_secrets(cluster, job.namespace, sensitive.secrets_named_by(job.pod) - set(job.own_secrets), secrets)
    return read_secrets(cluster, job.namespace, job.own_secrets, secrets)


def read_secrets(cluster: Cluster, namespace: str, wanted: Iterable[str], secrets: Secrets) -> bool:
    """Adds the values of these Secrets. False if one may not be read."""
    unread = set(wanted)
    for name in sorted(unread):
        with if_permitted():
            found = cluster.find(path("secrets", name, namespace=namespace)) or {}
            secrets.add(*sensitive.secrets_in({"kind": "Secret", "data": found.get("data") or {}}))
            unread.remove(name)
    return not unread
