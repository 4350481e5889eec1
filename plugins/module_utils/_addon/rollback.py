"""Takes an update that does not become ready back to the last one that did. It deletes no data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from .._clients.kubernetes import path
from . import removal
from .changes import ObjectChange
from .last_good import LastGood, with_earlier
from .objects import CLAIM, CRD, JOB, NAMESPACE, SERVERS_METADATA, STATEFUL_SET, VOLUME, Object, Ref, in_order
from .readiness import lack_of, pod_selector
from .run import Run

#: An older schema could drop stored fields, a volume cannot shrink, and an older Job would run again.
_NEVER_PUT_BACK = (CRD, NAMESPACE, CLAIM, VOLUME, JOB)


def was_ready(run: Run) -> bool:
    """Before this run changes it. A first install has nothing to go back to."""
    refs = [ref for ref in run.store.record.objects if ref.group_kind not in _NEVER_PUT_BACK]
    found = [live for live in map(run.api.find, refs) if live] if run.spec.rolls_back else []
    return bool(found) and not any(map(lack_of, found))


def keep_objects(run: Run, changes: Iterable[ObjectChange]) -> None:
    """An add-on that is not ready keeps what an earlier run noted, and gets no note otherwise."""
    if touched := [(change.ref, change.before) for change in changes if change.changes]:
        is_ready = was_ready(run)
        earlier = None if is_ready or not run.spec.rolls_back else run.last_good.find()
        if is_ready or earlier:
            run.store.lock()
            run.last_good.keep(with_earlier(touched, earlier))


def sparing_data(run: Run) -> Run:
    return replace(run, spec=replace(run.spec, delete_data=False))


def put_objects_back(run: Run, good: LastGood) -> dict[Ref, Object]:
    """Returns the objects to wait for."""
    earlier = {ref: body for ref, body in good.objects.items() if body and ref.group_kind not in _NEVER_PUT_BACK}
    created = {ref for ref, body in good.objects.items() if body is None}
    run.store.save(record := run.store.record.including(earlier))
    for ref in in_order(earlier):
        _put_back(run, earlier[ref])
    leaving = removal.plan_pruning(sparing_data(run), record.objects - created, record)
    removal.carry_out(run, leaving)
    gone = {change.ref for change in leaving if change.changes}
    run.store.save(replace(record, objects=record.objects - gone))
    return earlier


def _put_back(run: Run, body: Object) -> None:
    metadata = {key: value for key, value in body["metadata"].items() if key not in SERVERS_METADATA}
    where = run.api.path_of(body)
    if not run.api.cluster.find(where):
        run.api.cluster.create(where.rpartition("/")[0], {**body, "metadata": metadata})
    run.api.put_back(body)


def replace_stuck_pods(run: Run, objects: Mapping[Ref, Object]) -> None:
    """A StatefulSet waits for good on a pod that is not ready, even once its template has been put back."""
    for ref in (ref for ref in objects if ref.group_kind == STATEFUL_SET):
        for _attempt in run.deadline().attempts():
            live = run.api.find(ref)
            if not live or live["status"].get("observedGeneration") == live["metadata"]["generation"]:
                break
        pods = path("pods", namespace=ref.namespace)
        for pod in (
            run.api.cluster.list(pods, labels=selector).items if live and (selector := pod_selector(live)) else ()
        ):
            is_own = any(owner["name"] == ref.name for owner in pod["metadata"].get("ownerReferences", ()))
            is_bad = live and pod["metadata"]["labels"].get("controller-revision-hash") != live["status"].get(
                "updateRevision"
            )
            if is_own and is_bad and lack_of({**pod, "apiVersion": "v1", "kind": "Pod"}):
                run.api.cluster.delete(path("pods", pod["metadata"]["name"], namespace=ref.namespace))
