"""Installs, upgrades and uninstalls a chart with helm, and clears up after a helm that was killed."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ..._clients.kubernetes import path
from ..._errors import InputError, MusterError
from .. import removal, rollback
from ..changes import ObjectChange
from ..last_good import LastGood
from ..manifest import documents
from ..manifest.placement import by_ref
from ..objects import ADDON_LABEL, CLAIM, JOB, NAMESPACE, VOLUME, Object, Ref, dig, namespace_object, with_metadata
from ..ownership import (
    NEVER_PRUNED,
    RELEASE_NAME,
    RELEASE_NAMESPACE,
    SHIELD,
    asks_to_be_kept,
    is_going,
    is_ours,
    marked,
    release_of,
)
from ..readiness import cleans_up_after_itself, is_finished_job
from ..record import Record, ReleaseNote
from ..run import Run
from ..sensitive import secret_values, secrets_in_objects
from ..spec import Chart
from ..waiting import await_gone
from . import crds
from .helm import Helm, HelmFailed
from .release import Release, with_manifest

#: How helm's dry run fails while the cluster lacks a CRD, or a CRD's new field.
_MISSES_A_CRD = ("no matches for kind", "unknown field", "field not declared")


@dataclass(frozen=True)
class _Plan:
    #: The chart's folder or archive, and its digest.
    file: Path
    digest: str
    #: The record, with the objects of a release that was handed over.
    known: Record
    #: The release's namespace, if it must be created.
    home: Mapping[Ref, Object]
    #: Those of its folder crds that are missing or differ.
    crds: Mapping[Ref, Object]
    wanted: Mapping[Ref, Object]
    changes: list[ObjectChange]
    leaving: list[ObjectChange]


def apply_chart(run: Run, chart: Chart) -> Mapping[Ref, Object]:
    """Returns the objects to wait for."""
    namespace, record = run.spec.namespace, run.store.record
    with _helm(run, namespace) as helm:
        _check_record(run)
        file = helm.fetch(chart)
        files = helm.files(file)
        release = _own_release(run)
        installed = _objects(run, release.manifest, namespace, release.values) if release else {}
        present = {ref: body for ref, body in installed.items() if _is_present(run, ref, body)}
        note = record.release
        if release and note and release.is_current(note, files, chart.values) and present == installed:
            run.note(ObjectChange(ref, "unchanged") for ref in installed)
            leaving = removal.plan_pruning(run, installed, record)
            removal.carry_out(run, leaving)
            if not run.check_mode:
                objects = record.objects - {change.ref for change in leaving if change.changes}
                run.store.save(Record(objects, replace(note, chart=files.digest)))
            return installed
        shipped = _objects(run, helm.crds(file, _api_versions(run)), namespace, None)
        of_crds = crds.foresee(run, shipped)
        due = {change.ref: shipped[change.ref] for change in of_crds}
        wanted = _render(run, helm, file, chart, release, due)
        home = _namespace_to_create(run, wanted)
        changes = [
            *(ObjectChange(ref, "created", None, body) for ref, body in home.items() if ref not in wanted),
            *of_crds,
            *(_change(run, ref, present.get(ref), body) for ref, body in wanted.items()),
        ]
        known = replace(record, release=ReleaseNote(namespace)).including(installed)
        plan = _Plan(file, files.digest, known, home, due, wanted, changes, removal.plan_pruning(run, wanted, known))
        if not run.check_mode:
            run.store.lock()
            if release and note and release.status == "deployed" and rollback.was_ready(run):
                run.last_good.keep(
                    LastGood(revision=release.revision, chart=note.chart * (note.revision == release.revision))
                )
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
    crds.apply(run, plan.crds)
    for change in plan.changes:
        removal.make_room(run, change)
    helm.upgrade(plan.file)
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


def roll_back(run: Run, good: LastGood) -> Mapping[Ref, Object]:
    """Returns the objects to wait for."""
    namespace, record = run.spec.namespace, run.store.record
    releases = {each.revision: each for each in map(Release.of, revisions(run, namespace).values())}
    if not (earlier := releases.get(good.revision)):
        raise MusterError(f"helm no longer has revision {good.revision}.")
    wanted = _objects(run, earlier.manifest, namespace, earlier.values)
    leaving = removal.plan_pruning(rollback.sparing_data(run), wanted, record)
    note = ReleaseNote(namespace, max(releases) + 1)
    run.store.save(replace(record.including(wanted), release=note))
    _shield(run, leaving)
    with _helm(run, namespace) as helm:
        helm.roll_back(good.revision)
    run.note(leaving)
    staying = record.objects - {change.ref for change in leaving if change.changes}
    run.store.save(Record(staying, replace(note, chart=good.chart)).including(wanted))
    return {ref: body for ref, body in wanted.items() if ref.group_kind != JOB}


def _change(run: Run, ref: Ref, before: Object | None, after: Object) -> ObjectChange:
    """helm fails on a Job whose pod has changed, so one that has finished is deleted first."""
    if ref.group_kind == JOB and before and dig(before, "spec", "template") != dig(after, "spec", "template"):
        live = run.api.find(ref)
        if live and is_finished_job(live) and is_ours(live, run.spec.name, run.spec.namespace):
            metadata = {**before["metadata"], "uid": live["metadata"]["uid"]}
            return ObjectChange(ref, "updated", {**before, "metadata": metadata}, after, replaces=True)
    return ObjectChange.between(ref, before, after)


def _is_present(run: Run, ref: Ref, body: Object) -> bool:
    return cleans_up_after_itself(body) or run.api.find(ref, body["apiVersion"]) is not None


def refuse_if_installed(run: Run) -> None:
    note = run.store.record.release
    if note and revisions(run, note.namespace):
        raise InputError("manifest", f"'{run.spec.name}' is installed as a chart. Remove it first, with state: absent.")


def deleted_by_uninstalling(run: Run, note: ReleaseNote) -> dict[Ref, Object] | None:
    """What helm would delete, or None if there is no release of ours."""
    release = _latest(run, note.namespace)
    if release is None or release.addon != run.spec.name:
        return None
    if release.is_pending:
        _refuse_unless_killed(run, release)
    objects = _objects(run, release.manifest, note.namespace, release.values)
    return {ref: body for ref, body in objects.items() if not asks_to_be_kept(body)}


def uninstall(
    run: Run, record: Record, note: ReleaseNote, objects: Mapping[Ref, Object], going: Collection[Ref]
) -> None:
    """helm deletes all that its last revision lists, whatever the objects say. So those that stay are struck out."""
    with _helm(run, note.namespace) as helm:
        if not run.check_mode:
            # With no digest, a run that wants the add-on after all upgrades it, and so makes the revision whole.
            run.store.save(replace(record, release=replace(note, chart="")))
            run.store.lock()
            secret = _latest_secret(run, note.namespace)
            if secret and any(run.api.find(ref) for ref in objects if ref not in going):
                where = path("secrets", secret["metadata"]["name"], namespace=note.namespace)
                run.api.cluster.patch(where, with_manifest(secret, (objects[ref] for ref in objects if ref in going)))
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
    if not note and any(ref.group_kind not in (*NEVER_PRUNED, CLAIM, VOLUME) for ref in run.store.record.objects):
        raise InputError("chart", f"'{name}' is installed from a manifest. Remove it first, with state: absent.")
    if note and note.namespace != run.spec.namespace and revisions(run, note.namespace):
        raise InputError(
            "namespace",
            f"'{name}' is installed in {note.namespace}, and helm cannot move a release. Name that namespace, or "
            "remove the add-on first, with state: absent.",
        )


def _latest_secret(run: Run, namespace: str) -> Object | None:
    secrets = revisions(run, namespace).values()
    # Their names differ only in the revision's number.
    return max(secrets, key=lambda secret: (len(secret["metadata"]["name"]), secret["metadata"]["name"]), default=None)


def _latest(run: Run, namespace: str) -> Release | None:
    secret = _latest_secret(run, namespace)
    return Release.of(secret) if secret else None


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
        _refuse_unless_killed(run, release)
    return release


def _refuse_unless_killed(run: Run, release: Release) -> None:
    """For a pending revision. A run of ours that is still at work on it holds the lock."""
    if not run.check_mode:
        run.store.lock()
    note = run.store.record.release
    if note is None or note.chart or note.revision != release.revision:
        raise MusterError(
            f"Someone's own helm has left revision {release.revision} of '{run.spec.name}' {release.status}. Let it "
            "end, or if it was killed undo it with helm rollback. Then run again."
        )


def _objects(run: Run, manifest: bytes, namespace: str, chart_values: object) -> dict[Ref, Object]:
    objects = documents.parse(manifest, "chart", "what helm rendered")
    run.secrets.add(*secret_values(chart_values), *secrets_in_objects(objects, chart_values))
    return by_ref(run.api, objects, namespace)


def _api_versions(run: Run) -> list[str]:
    return [version for versions in run.api.groups().values() for version in versions]


def _render(
    run: Run, helm: Helm, file: Path, chart: Chart, release: Release | None, new_crds: Mapping[Ref, Object]
) -> dict[Ref, Object]:
    manifest = None
    if not release or not (release.is_pending or release.is_leaving):
        try:
            manifest = helm.rehearse(file)
        except HelmFailed as error:
            if not new_crds or not any(words in error.cause for words in _MISSES_A_CRD):
                raise
    if manifest is None:
        manifest = helm.template(file, _api_versions(run))
    objects = [*new_crds.values(), *documents.parse(manifest, "chart", "what helm rendered")]
    run.secrets.add(*secrets_in_objects(objects, chart.values))
    return {ref: body for ref, body in by_ref(run.api, objects, run.spec.namespace).items() if ref not in new_crds}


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
    """helm would prune a namespace, a CRD or what holds data like anything else."""
    for change in leaving:
        if not change.changes and change.before and release_of(change.before) and not asks_to_be_kept(change.before):
            run.api.cluster.patch(run.api.path_of(change.before), {"metadata": {"annotations": SHIELD}})
