"""Deletes what has left an add-on, or all of it. Only an object that is in the record and bears its mark can go."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable

from .bystanders import at_stake
from .changes import ObjectChange
from .objects import CRD, NAMESPACE, Object, Ref, defined_by, in_order
from .ownership import KEEP_POLICY, NEVER_PRUNED, chart_asks_to_keep, is_going, is_ours
from .record import Record
from .run import Run
from .waiting import await_gone


def still_ours(run: Run, record: Record, but: Iterable[Ref] = ()) -> dict[Ref, Object]:
    """The recorded objects that exist and are the add-on's, in the order in which to delete them."""
    release = record.release
    found = {ref: run.api.find(ref) for ref in reversed(in_order(sorted(record.objects.difference(but))))}
    return {
        ref: live
        for ref, live in found.items()
        if live and is_ours(live, run.spec.name, release.namespace if release else None)
    }


def plan_pruning(run: Run, wanted: Collection[Ref], record: Record) -> list[ObjectChange]:
    # A namespace that objects are still in is kept without a warning.
    in_use = {Ref(*NAMESPACE, "", ref.namespace) for ref in wanted}
    changes = []
    for ref, live in still_ours(run, record, but=wanted).items():
        if record.release and ref == Ref(*NAMESPACE, "", record.release.namespace):
            changes.append(ObjectChange(ref, "unchanged", live))
        elif ref.group_kind in NEVER_PRUNED and not is_going(live):
            why = "it has left the add-on, but may hold data. Delete it yourself, or state: absent will."
            changes.append(ObjectChange(ref, "kept", live, reason="" if ref in in_use else why))
        elif not is_going(live):
            changes.append(ObjectChange(ref, "kept" if _chart_keeps(record, live) else "deleted", live))
    return changes


def plan_removal(run: Run, ours: dict[Ref, Object], also_going: Collection[Ref] = ()) -> list[ObjectChange]:
    staying = {ref for ref, live in ours.items() if _chart_keeps(run.store.record, live)}
    going = {*ours, *also_going} - staying
    changes = []
    for ref, live in ours.items():
        if is_going(live):
            continue
        if ref in staying:
            changes.append(ObjectChange(ref, "kept", live, reason=f"its chart asks for that with {KEEP_POLICY}."))
        elif why := at_stake(run.api, live, going):
            changes.append(ObjectChange(ref, "kept", live, reason=f"{why}. Once that is settled, a rerun deletes it."))
        else:
            changes.append(ObjectChange(ref, "deleted", live))
    return changes


def _chart_keeps(record: Record, live: Object) -> bool:
    return record.release is not None and chart_asks_to_keep(live)


def carry_out(run: Run, changes: list[ObjectChange]) -> None:
    """The add-on's custom resources go first: its controller must still run to take their finalizers off."""
    if run.check_mode:
        run.note(changes)
        return
    defined = {defined_by(change.before) for change in changes if change.before and change.ref.group_kind == CRD}

    def is_later(change: ObjectChange) -> bool:
        return change.ref.group_kind not in defined

    for later, group in itertools.groupby(sorted(changes, key=is_later), key=is_later):
        deleted = []
        for change in group:
            if change.action == "deleted" and change.before:
                run.api.delete(change.before)
                deleted.append(change.before)
            run.note([change])
        if not later:
            await_gone(run, deleted)
