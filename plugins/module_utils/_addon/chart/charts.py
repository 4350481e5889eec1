"""Installs, upgrades and uninstalls a chart with helm, and clears up after a helm that was killed."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ..._clients.kubernetes import path
from ..._clock import Deadline
from ..._errors import InputError, MusterError
from .. import removal
from ..bystanders import at_stake
from ..changes import ObjectChange
from ..manifest import documents
from ..manifest.placement import by_ref
from ..objects import ADDON_LABEL, NAMESPACE, Object, Ref, namespace_object, with_metadata
from ..ownership import (
    NEVER_PRUNED,
    RELEASE_NAME,
    RELEASE_NAMESPACE,
    SHIELD,
    chart_asks_to_keep,
    is_going,
    is_ours,
    marked,
    release_of,
)
from ..readiness import cleans_up_after_itself
from ..record import Record, ReleaseNote
from ..run import Run
from ..sensitive import secret_values, secrets_in_objects
from ..spec import Chart
from ..waiting import await_gone
from .helm import Helm, HelmFailed, chart_digest
from .release import Release

#: A helm whose run has given no sign of life for this many seconds is dead.
SILENCE = 10
#: How long to wait for that silence.
PATIENCE = SILENCE + 5


@dataclass(frozen=True)
class _Plan:
    #: The chart's folder or archive, and its digest.
    file: Path
    digest: str
    #: The record, with the objects of a release that was handed over.
    known: Record
    #: The release's namespace, if it must be created.
    home: Mapping[Ref, Object]
    wanted: Mapping[Ref, Object]
    changes: list[ObjectChange]
    leaving: list[ObjectChange]


def apply_chart(run: Run, chart: Chart) -> Mapping[Ref, Object]:
    """Returns the objects to wait for."""
    namespace, record = run.spec.namespace, run.store.record
    with _helm(run, namespace) as helm:
        _check_record(run)
        file = helm.fetch(chart)
        digest = chart_digest(file)
        release = _own_release(run)
        installed = _objects(run, release.manifest, namespace, release.values) if release else {}
        present = {ref: body for ref, body in installed.items() if _is_present(run, ref, body)}
        if release and release.is_current(record.release, digest, chart.values) and present == installed:
            run.note(ObjectChange(ref, "unchanged") for ref in installed)
            run.note(change for change in removal.plan_pruning(run, installed, record) if not change.changes)
            return installed
        wanted, crds = _render(run, helm, file, chart, release)
        home = _namespace_to_create(run, wanted)
        changes = [
            ObjectChange.between(ref, present.get(ref), body) for ref, body in {**home, **crds, **wanted}.items()
        ]
        known = replace(record, release=ReleaseNote(namespace)).including(installed)
        plan = _Plan(file, digest, known, home, wanted, changes, removal.plan_pruning(run, wanted, known))
        if not run.check_mode:
            return _carry_out(run, helm, plan, _clear_the_way(run, helm, release))
    run.ran_helm = True
    run.note([*plan.changes, *plan.leaving])
    return wanted


def _carry_out(run: Run, helm: Helm, plan: _Plan, release: Release | None) -> Mapping[Ref, Object]:
    note = ReleaseNote(run.spec.namespace, release.revision + 1 if release else 1)
    run.store.save(replace(plan.known.including([*plan.wanted, *plan.home]), release=note))
    run.ran_helm = True
    for body in plan.home.values():
        run.api.apply(body, run.manager)
    _shield(run, plan.leaving)
    run.store.beat()
    helm.upgrade(plan.file, run.store.beat)
    run.note(plan.changes)
    run.api.forget()
    # helm has pruned these already, but for what a killed revision left.
    removal.carry_out(run, plan.leaving)
    # A template may make up names, so that the rehearsal's differ from the real ones.
    release = _latest(run, note.namespace)
    applied = _objects(run, release.manifest, note.namespace, release.values) if release else plan.wanted
    staying = [change.ref for change in plan.leaving if not change.changes]
    run.store.save(Record(release=replace(note, chart=plan.digest)).including([*applied, *plan.home, *staying]))
    return applied


def _is_present(run: Run, ref: Ref, body: Object) -> bool:
    return cleans_up_after_itself(body) or run.api.find(ref, body["apiVersion"]) is not None


def refuse_if_installed(run: Run) -> None:
    note = run.store.record.release
    if note and revisions(run, note.namespace):
        raise InputError("manifest", f"'{run.spec.name}' is installed as a chart. Remove it first, with state: absent.")


def plan_uninstalling(run: Run, note: ReleaseNote) -> list[ObjectChange] | None:
    """What helm will delete, or None if there is no release of ours. helm spares nothing, so this refuses instead."""
    release = _latest(run, note.namespace)
    if release is None or release.addon != run.spec.name:
        return None
    if release.is_pending:
        _await_death(run, release, note)
    objects = _objects(run, release.manifest, note.namespace, release.values)
    found = {ref: run.api.find(ref) for ref, body in reversed(objects.items()) if not chart_asks_to_keep(body)}
    doomed = {ref: live for ref, live in found.items() if live and not is_going(live)}
    going = {*doomed, *run.store.record.objects, *revisions(run, note.namespace)}
    for ref, live in doomed.items():
        ours = is_ours(live, run.spec.name, note.namespace)
        if why := at_stake(run.api, live, going) if ours else "it is no longer the release's":
            raise InputError(
                "state",
                f"helm would delete {ref}, but {why}. Settle that first, or run helm uninstall yourself.",
            )
    return [ObjectChange(ref, "deleted", live) for ref, live in doomed.items()]


def uninstall(run: Run, note: ReleaseNote) -> None:
    with _helm(run, note.namespace) as helm:
        run.ran_helm = True
        if not run.check_mode:
            helm.uninstall()


def revisions(run: Run, namespace: str) -> dict[Ref, Object]:
    """The Secrets in which helm keeps the release."""
    listed = run.api.cluster.list(path("secrets", namespace=namespace), labels=f"owner=helm,name={run.spec.name}")
    return {Ref("", "Secret", namespace, secret["metadata"]["name"]): secret for secret in listed.items}


@contextlib.contextmanager
def _helm(run: Run, namespace: str) -> Iterator[Helm]:
    with tempfile.TemporaryDirectory(prefix="muster-helm-") as scratch:
        yield Helm(run.api.cluster, run.spec, namespace, Path(scratch))


def _check_record(run: Run) -> None:
    note, name = run.store.record.release, run.spec.name
    # What a removal had to keep is no obstacle.
    if not note and any(ref.group_kind not in NEVER_PRUNED for ref in run.store.record.objects):
        raise InputError("chart", f"'{name}' is installed from a manifest. Remove it first, with state: absent.")
    if note and note.namespace != run.spec.namespace and revisions(run, note.namespace):
        raise InputError(
            "namespace",
            f"'{name}' is installed in {note.namespace}, and helm cannot move a release. Name that namespace, or "
            "remove the add-on first, with state: absent.",
        )


def _latest(run: Run, namespace: str) -> Release | None:
    secrets = revisions(run, namespace).values()
    # Their names differ only in the revision's number.
    latest = max(
        secrets, key=lambda secret: (len(secret["metadata"]["name"]), secret["metadata"]["name"]), default=None
    )
    return Release.of(latest) if latest else None


def _own_release(run: Run) -> Release | None:
    name, namespace = run.spec.name, run.spec.namespace
    release = _latest(run, namespace)
    if release and release.addon != name:
        raise InputError(
            "name",
            f"the helm release {namespace}/{name} exists, and is not this add-on's. Choose another name, or hand it "
            f"over: kubectl label secrets -n {namespace} -l owner=helm,name={name} {ADDON_LABEL}={name}",
        )
    if release and release.is_pending:
        _await_death(run, release, run.store.record.release)
    return release


def _await_death(run: Run, release: Release, note: ReleaseNote | None) -> None:
    """Returns only if the pending revision is that of a run of ours that was killed."""
    if note is None or note.chart or note.revision != release.revision:
        raise MusterError(
            f"Someone's own helm has left revision {release.revision} of '{run.spec.name}' {release.status}. Let it "
            "end, or if it was killed undo it with helm rollback. Then run again."
        )
    for _attempt in Deadline(PATIENCE).attempts(longest=1):
        if run.store.seconds_since_beat() > SILENCE:
            if release == _latest(run, note.namespace):
                return
            break
    raise MusterError(f"Another run is installing the add-on '{run.spec.name}'. Let it end, then run again.")


def _objects(run: Run, manifest: bytes, namespace: str, chart_values: object) -> dict[Ref, Object]:
    objects = documents.parse(manifest, "chart", "what helm rendered")
    run.secrets.add(*secret_values(chart_values), *secrets_in_objects(objects, chart_values))
    return by_ref(run.api, objects, namespace)


def _render(
    run: Run, helm: Helm, file: Path, chart: Chart, release: Release | None
) -> tuple[dict[Ref, Object], dict[Ref, Object]]:
    """The release's objects, and the CRDs that helm will install before them."""
    namespace = run.spec.namespace
    first = release is None or release.is_leaving or (release.is_pending and release.revision == 1)
    crds = _objects(run, helm.crds(file), namespace, None) if first else {}
    crds = {ref: body for ref, body in crds.items() if not run.api.find(ref)}
    manifest = None
    if not release or not (release.is_pending or release.is_leaving):
        try:
            manifest = helm.rehearse(file)
        except HelmFailed as error:
            # helm's dry run does not install the chart's CRDs, and then misses them.
            if not crds or "no matches for kind" not in error.cause:
                raise
    if manifest is None:
        manifest = helm.template(file, [version for versions in run.api.groups().values() for version in versions])
    objects = [*crds.values(), *documents.parse(manifest, "chart", "what helm rendered")]
    run.secrets.add(*secrets_in_objects(objects, chart.values))
    return {ref: body for ref, body in by_ref(run.api, objects, namespace).items() if ref not in crds}, crds


def _namespace_to_create(run: Run, wanted: Mapping[Ref, Object]) -> dict[Ref, Object]:
    """Not left to helm's --create-namespace, which leaves no mark of who made it."""
    ref = Ref(*NAMESPACE, "", run.spec.namespace)
    live = run.api.find(ref)
    if live and not is_going(live):
        return {}
    if live and not run.check_mode:
        await_gone(run, [live])
    body = marked(namespace_object(ref.name), None, run.spec.name)
    if ref in wanted:
        # The chart has it too, and helm takes over only what bears these marks.
        body = with_metadata(body, "labels", {"app.kubernetes.io/managed-by": "Helm"})
        body = with_metadata(body, "annotations", {RELEASE_NAME: run.spec.name, RELEASE_NAMESPACE: ref.name})
    return {ref: body}


def _clear_the_way(run: Run, helm: Helm, release: Release | None) -> Release | None:
    """helm refuses to go on from a revision that it did not finish. Returns the one that is then the latest."""
    if release and release.is_pending:
        run.say(f"revision {release.revision} was left unfinished, and is made again")
        run.api.cluster.delete(path("secrets", release.secret, namespace=run.spec.namespace), uid=release.uid)
    elif release and release.is_leaving:
        helm.uninstall()
    else:
        return release
    return _latest(run, run.spec.namespace)


def _shield(run: Run, leaving: list[ObjectChange]) -> None:
    """helm would prune a namespace, a CRD or a claim like anything else."""
    for change in leaving:
        if not change.changes and change.before and release_of(change.before) and not chart_asks_to_keep(change.before):
            run.api.cluster.patch(run.api.path_of(change.before), {"metadata": {"annotations": SHIELD}})
