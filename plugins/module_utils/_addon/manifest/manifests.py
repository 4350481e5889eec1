"""Applies a manifest: tries every object first, then records, sends and prunes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..._clients.kubernetes import ApiError
from ..._errors import InputError, MusterError
from .. import removal, rollback
from ..api import is_malformed
from ..changes import ObjectChange
from ..objects import CRD, JOB, NAMESPACE, Object, Ref, defined_by, namespace_object
from ..ownership import addon_of, is_going, marked
from ..readiness import is_finished_job
from ..record import Record
from ..run import Run
from ..sensitive import secrets_in_objects
from ..waiting import await_gone, await_ready
from . import jobs
from .placement import by_ref, check_manifest

#: How long the control plane may take to act on an earlier object, in seconds.
_SETTLING = 10


def apply_manifest(run: Run, objects: Sequence[Object]) -> dict[Ref, Object]:
    """Returns the objects to wait for."""
    run.secrets.add(*secrets_in_objects(objects))
    check_manifest(run.api, objects, run.spec.namespace)
    wanted = by_ref(run.api, objects, run.spec.namespace)
    wanted = by_ref(run.api, [*_namespace_to_add(run, wanted), *wanted.values()], run.spec.namespace)
    live = _observe(run, wanted)
    record = run.store.record
    home = record.release.namespace if record.release else None
    wanted = {ref: marked(body, live[ref], run.spec.name, home) for ref, body in wanted.items()}
    changes: list[ObjectChange] = []
    for ref, body in wanted.items():
        changes.append(_foresee(run, body, live[ref], [change for change in changes if change.changes]))
    changes = jobs.without_repeats(changes, jobs.digests(wanted, live), record)
    leaving = removal.plan_pruning(run, wanted, record)
    if run.check_mode:
        run.note([*changes, *leaving])
        return wanted
    rollback.keep_objects(run, [*changes, *leaving])
    run.store.save(record.including(wanted))
    _send_all(run, wanted, changes)
    removal.carry_out(run, leaving)
    sent = jobs.digests(wanted, {change.ref: change.before for change in changes if not change.replaces})
    kept = [change.ref for change in leaving if change.action == "kept"]
    run.store.save(Record(jobs=sent).including([*wanted, *kept]))
    return wanted


def _namespace_to_add(run: Run, wanted: Mapping[Ref, Object]) -> list[Object]:
    """The one that the `namespace` option names, if the add-on makes it. Any other must exist or be in the manifest."""
    added = []
    for name in sorted({ref.namespace for ref in wanted if ref.namespace}):
        ref = Ref(*NAMESPACE, "", name)
        if ref in wanted:
            continue
        live = run.api.find(ref)
        if live is None or is_going(live):
            if name != run.spec.namespace:
                raise InputError(
                    "manifest",
                    f"has objects in the namespace {name}, which does not exist. Add it to the manifest, or set "
                    f"namespace: {name}.",
                )
            added.append(namespace_object(name))
        elif name == run.spec.namespace and addon_of(live) == run.spec.name:
            added.append(namespace_object(name))
    return added


def _observe(run: Run, wanted: Mapping[Ref, Object]) -> dict[Ref, Object | None]:
    """An object that is being deleted would vanish after it was applied, so it must go first."""
    live = {ref: run.api.find(ref, body["apiVersion"]) for ref, body in wanted.items()}
    going = {ref: found for ref, found in live.items() if found and is_going(found)}
    if going and not run.check_mode:
        await_gone(run, going.values())
        run.api.forget()
        return {ref: run.api.find(ref, body["apiVersion"]) for ref, body in wanted.items()}
    return {ref: None if ref in going or Ref(*NAMESPACE, "", ref.namespace) in going else live[ref] for ref in live}


def _foresee(run: Run, body: Object, live: Object | None, earlier: Sequence[ObjectChange]) -> ObjectChange:
    """Asks the server what applying would do. Where that depends on `earlier` changes, the manifest must stand in."""
    ref = Ref.of(body)
    guess = ObjectChange(ref, "updated" if live else "created", live, body)
    if ref.kind not in run.api.resources(body["apiVersion"]):
        return guess
    home = Ref(*NAMESPACE, "", ref.namespace)
    new_schema = any(c.after and c.ref.group_kind == CRD and defined_by(c.after) == ref.group_kind for c in earlier)
    try:
        if any(change.ref == home and change.action == "created" for change in earlier):
            if not new_schema:
                _validate_elsewhere(run, body)
            return guess
        after = run.api.apply(body, run.manager, dry_run=True, warn=run.warn)
        for _again in range(3):
            # A controller wrote between the two requests, and its change is not ours.
            if live is None or live["metadata"]["resourceVersion"] == after["metadata"].get("resourceVersion"):
                break
            live = run.api.find(ref, body["apiVersion"])
            after = run.api.apply(body, run.manager, dry_run=True)
    except ApiError as error:
        # Admission may miss a service account or a role that this run has yet to create, or a webhook's pods.
        lacks_another = bool(earlier) and error.status in (403, 404) and " cannot " not in error.detail
        if new_schema or lacks_another or _webhook_is_down(error):
            return guess
        if live and is_finished_job(live) and addon_of(live) == run.spec.name and "immutable" in error.detail:
            return _in_place_of_a_job(run, guess, body)
        raise refused(ref, error) from None
    return ObjectChange.between(ref, live, after if live else body)


def _in_place_of_a_job(run: Run, change: ObjectChange, body: Object) -> ObjectChange:
    try:
        _validate_elsewhere(run, body)
    except ApiError as error:
        raise refused(change.ref, error) from None
    return replace(change, replaces=True)


def _validate_elsewhere(run: Run, body: Object) -> None:
    """A dry run needs a namespace that exists. Only its verdict on the object itself holds for the real one too."""
    collection = run.api.resources(body["apiVersion"])[body["kind"]].path("default")
    try:
        run.api.cluster.request(
            "POST",
            collection,
            body={**body, "metadata": {**body["metadata"], "namespace": "default"}},
            query={"dryRun": "All", "fieldValidation": "Strict"},
            patience=0,
        )
    except ApiError as error:
        if error.status in (400, 422) and "denied" not in error.detail:
            raise


def _send_all(run: Run, wanted: Mapping[Ref, Object], changes: Sequence[ObjectChange]) -> None:
    crds = {ref: body for ref, body in wanted.items() if ref.group_kind == CRD}
    for change in changes:
        if crds and change.ref not in crds:
            await_ready(run, crds)
            crds = {}
        if change.changes:
            run.store.lock()
            removal.make_room(run, change)
            after = _send(run, wanted[change.ref])
            run.note([ObjectChange.between(change.ref, change.before, after if change.before else wanted[change.ref])])
        else:
            run.note([change])


def _send(run: Run, body: Object) -> Object:
    ref = Ref.of(body)
    failure = MusterError(f"The cluster does not serve {ref} although its CRD is established. Run again.")
    deadline = run.deadline()
    for _attempt in deadline.attempts():
        if ref.kind not in run.api.resources(body["apiVersion"]):
            run.api.forget()
            if ref.kind not in run.api.resources(body["apiVersion"]):
                continue
        try:
            return run.api.apply(body, run.manager, warn=run.warn)
        except ApiError as error:
            failure = refused(ref, error)
            # Both come a moment after their cause: a new namespace's service account, and a changed CRD's schema.
            soon = "serviceaccount" in error.detail and "not found" in error.detail
            soon = soon or (is_malformed(error) and _has_new_schema(run, ref))
            if not _webhook_is_down(error) and not (soon and deadline.seconds - deadline.remaining < _SETTLING):
                break
    raise failure


def _has_new_schema(run: Run, ref: Ref) -> bool:
    crds = (change.after for change in run.done if change.action == "updated" and change.ref.group_kind == CRD)
    return any(crd and defined_by(crd) == ref.group_kind for crd in crds)


def _webhook_is_down(error: ApiError) -> bool:
    return "failed calling webhook" in error.detail


def refused(ref: Ref, error: ApiError, option: str = "manifest") -> MusterError:
    if error.status not in (400, 413, 422) and not is_malformed(error):
        return error
    fixed = "immutable" in error.detail or "cannot change" in error.detail
    remedy = "Delete the object so that it is made anew, or undo the change." if fixed else "Correct it."
    if fixed and ref.group_kind == JOB:
        remedy = "A Job of the add-on's own is replaced once it has finished. Wait for that, or delete it."
    # For an immutable field, the server may quote a whole pod template.
    detail = error.detail if len(error.detail) < 2000 or not fixed else "a field that changed is immutable"
    return InputError(option, f"the API server refuses {ref}: {detail.rstrip('.')}. {remedy}")
