"""Keeps the CRDs in a chart's folder crds up to date. helm itself sends them only as it first installs."""

from __future__ import annotations

from collections.abc import Mapping

from ..._clients.kubernetes import ApiError
from ..._errors import InputError
from ..changes import ObjectChange
from ..manifest.manifests import refused
from ..objects import Object, Ref
from ..ownership import addon_of, release_of
from ..run import Run
from ..waiting import await_ready


def foresee(run: Run, crds: Mapping[Ref, Object]) -> list[ObjectChange]:
    """Those that are missing or differ. `after` is what the server would make of one."""
    changes = []
    for ref, body in crds.items():
        live = run.api.find(ref, body["apiVersion"])
        if ref.kind not in run.api.resources(body["apiVersion"]):
            if live is None:
                raise InputError("chart", f"the cluster does not serve the apiVersion of {ref}. Use a newer chart.")
        elif live is None:
            changes.append(ObjectChange(ref, "created", None, body))
        elif _came_with_a_chart(run, live):
            changes.append(ObjectChange.between(ref, live, _send(run, body, dry_run=True)))
    return [change for change in changes if change.changes]


def apply(run: Run, crds: Mapping[Ref, Object]) -> None:
    for ref, body in crds.items():
        if run.api.find(ref):
            _send(run, body, dry_run=False)
        else:
            # Unlike an apply, this passes over the stray fields that helm does.
            collection = run.api.path_of(body).rpartition("/")[0]
            run.api.cluster.request("POST", collection, body=body, query={"fieldManager": run.manager})
    await_ready(run, crds)


def _came_with_a_chart(run: Run, live: Object) -> bool:
    """Whoever has installed it in another way may need the version that it has."""
    fields = live["metadata"].get("managedFields") or ()
    managers = {entry.get("manager") for entry in fields if "f:versions" in entry.get("fieldsV1", {}).get("f:spec", {})}
    return managers <= {"helm", run.manager} and not (addon_of(live) or release_of(live))


def _send(run: Run, body: Object, *, dry_run: bool) -> Object:
    try:
        return run.api.apply(body, run.manager, dry_run=dry_run)
    except ApiError as error:
        raise refused(Ref.of(body), error, "chart") from None
