"""Makes one add-on as it is declared. A list of add-ons is `ensure` for each in turn.

To apply an add-on now and wait for it later, ensure it with `wait` off and then again with it on.
"""

from __future__ import annotations

from dataclasses import replace

from .._clients.kubernetes import Cluster
from .._errors import MusterError
from .._module import Reporter, Result
from . import removal
from .api import Api
from .changes import ObjectChange
from .chart import charts
from .manifest.manifests import apply_manifest
from .manifest.sources import read_manifest
from .run import Run
from .sensitive import secret_values, secrets_in_objects
from .spec import AddonSpec, Chart, Manifest
from .store import Store
from .waiting import await_gone, await_ready


def ensure(cluster: Cluster, spec: AddonSpec, check_mode: bool, report: Reporter) -> Result:
    objects = read_manifest(spec.source, spec.timeout) if isinstance(spec.source, Manifest) else []
    run = Run(spec, Api(cluster), Store(cluster, spec.name), report, check_mode)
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
        if spec.wait and not check_mode:
            await_ready(run, applied)
    except MusterError as error:
        result = _result(run)
        raise MusterError(run.secrets.scrub(str(error)), **result, **error.result) from None
    return _result(run)


def _remove(run: Run) -> None:
    if not run.store.exists:
        return
    record = run.store.record
    by_helm = charts.plan_uninstalling(run, record.release) if record.release else None
    helms = [change.ref for change in by_helm or ()]
    if record.release and by_helm is not None:
        helms += charts.revisions(run, record.release.namespace)
    elif record.release and charts.revisions(run, record.release.namespace):
        run.warn(f"the helm release {record.release.namespace}/{run.spec.name} is someone else's now, and is kept")
        record = replace(record, release=None)
    ours = removal.still_ours(run, record, but=helms)
    changes = removal.plan_removal(run, ours, helms)
    if record.release and by_helm is not None:
        charts.uninstall(run, record.release)
        run.note(by_helm)
    removal.carry_out(run, changes)
    if run.check_mode:
        return
    kept = frozenset(change.ref for change in changes if change.action == "kept")
    if run.spec.wait:
        going = [live for ref, live in ours.items() if ref not in kept]
        await_gone(run, [*going, *(change.before for change in by_helm or () if change.before)])
    if kept:
        run.store.save(replace(record, objects=kept))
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
