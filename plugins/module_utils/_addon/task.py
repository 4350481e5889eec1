"""Makes one add-on as it is declared. A list of add-ons is `ensure` for each in turn.

To apply an add-on now and wait for it later, ensure it with `wait` off and then again with it on.
"""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

from .._clients.kubernetes import Cluster
from .._errors import MusterError
from .._module import Reporter, Result
from . import removal, rollback
from .api import Api
from .changes import ObjectChange
from .chart import charts
from .last_good import LastGood
from .lock import AddonLock
from .manifest import jobs
from .manifest.manifests import apply_manifest
from .manifest.sources import read_manifest
from .objects import Object, Ref
from .run import Run
from .sensitive import secret_values, secrets_in_objects
from .spec import AddonSpec, Chart, Manifest
from .store import Overtaken, Store
from .waiting import await_gone, await_ready


def ensure(cluster: Cluster, spec: AddonSpec, check_mode: bool, report: Reporter) -> Result:
    objects = read_manifest(spec.source, spec.timeout) if isinstance(spec.source, Manifest) else []
    with AddonLock(cluster, spec, report) as lock:
        while True:
            # It looks with no lock, so that a rerun only reads. Once it holds the lock, none can overtake it.
            with contextlib.suppress(Overtaken):
                return _ensure(Run(spec, Api(cluster), Store(cluster, spec.name, lock), report, check_mode), objects)


def _ensure(run: Run, objects: Sequence[Object]) -> Result:
    spec = run.spec
    try:
        if spec.source is None:
            _remove(run)
            return _result(run)
        if isinstance(spec.source, Chart):
            run.secrets.add(*secret_values(spec.source.values))
            applied = charts.apply_chart(run, spec.source)
        else:
            charts.refuse_if_installed(run)
            applied = apply_manifest(run, objects)
        if spec.wait and not run.check_mode:
            _await(run, applied)
    except MusterError as error:
        result = _result(run)
        raise MusterError(run.secrets.scrub(str(error)), **result, **error.result) from None
    return _result(run)


def _await(run: Run, applied: Mapping[Ref, Object]) -> None:
    try:
        await_ready(run, applied)
    except MusterError as error:
        if run.store.record.jobs:
            run.store.save(jobs.forgetting(run.store.record, error.result.get("not_ready", ())))
        if not (run.spec.rolls_back and (good := run.last_good.find())):
            raise MusterError(f"{error} Nothing was undone.", **error.result) from None
        raise MusterError(f"{error} {_roll_back(run, good)}", **error.result) from None
    run.last_good.drop()


def _roll_back(run: Run, good: LastGood) -> str:
    """Returns the sentence that says how the add-on was left."""
    run.store.lock()
    run.say("rolling back")
    try:
        objects = charts.roll_back(run, good) if good.revision else rollback.put_objects_back(run, good)
        rollback.replace_stuck_pods(run, objects)
        await_ready(run, objects)
    except MusterError as error:
        return f"Rolling it back failed too: {error}"
    run.last_good.drop()
    return "It was rolled back to how it was when it was last ready."


def _remove(run: Run) -> None:
    if not run.store.exists:
        return
    record, note = run.store.record, run.store.record.release
    helms = charts.deleted_by_uninstalling(run, note) if note else None
    revisions = charts.revisions(run, note.namespace) if note else {}
    if note and revisions and helms is None:
        run.warn(f"the helm release {note.namespace}/{run.spec.name} is someone else's now, and is kept")
        record, revisions = replace(record, release=None), {}
    record = record.including(helms or ())
    ours = removal.still_ours(run, record)
    changes = removal.plan_removal(run, ours, revisions)
    by_helm = {change.ref: change for change in changes if change.action == "deleted" and change.ref in (helms or ())}
    if note and helms is not None:
        charts.uninstall(run, record, note, helms, by_helm)
        run.note(by_helm.values())
    removal.carry_out(run, [change for change in changes if change.ref not in by_helm])
    if run.check_mode:
        return
    run.last_good.drop()
    kept = frozenset(change.ref for change in changes if change.action == "kept")
    if run.spec.wait:
        await_gone(run, [live for ref, live in ours.items() if ref not in kept])
    if kept:
        run.store.save(replace(record, objects=kept, jobs={}))
    else:
        run.store.remove()


def _result(run: Run) -> Result:
    shown = [change for change in run.done if change.changes]
    run.secrets.add(*secrets_in_objects(change.before for change in shown if change.before))
    return {
        "changed": run.changed,
        "objects": [
            {"kind": ref.kind, "namespace": ref.namespace or None, "name": ref.name, "action": action}
            for ref, action in ((change.ref, change.action) for change in run.done)
        ],
        "diff": [_diff(run, change) for change in shown],
    }


def _diff(run: Run, change: ObjectChange) -> dict[str, str]:
    import yaml

    class Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
        def represent_scalar(self, tag: str, value: str, style: str | None = None) -> object:
            """A file in a ConfigMap is then compared line by line."""
            return super().represent_scalar(tag, value, "|" if "\n" in value else style)

    before, after = (
        yaml.dump(run.secrets.scrub_data(side), Dumper=Dumper, allow_unicode=True, width=1 << 20) if side else ""
        for side in change.sides()
    )
    if before == after:
        after += "# A masked value changes.\n"
    return {"before_header": str(change.ref), "after_header": str(change.ref), "before": before, "after": after}
