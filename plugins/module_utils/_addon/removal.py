"""Deletes what has left an add-on, or all of it. Only an object that is in the record and bears its mark can go."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Mapping

from . import data
from .bystanders import at_stake
from .changes import ObjectChange
from .objects import CRD, NAMESPACE, Object, Ref, defined_by, in_order
from .ownership import KEEP_POLICY, NEVER_PRUNED, asks_to_be_kept, is_going, is_ours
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
    left = {ref: live for ref, live in still_ours(run, record, but=wanted).items() if not is_going(live)}
    home = Ref(*NAMESPACE, "", record.release.namespace) if record.release else None
    in_use = {Ref(*NAMESPACE, "", ref.namespace) for ref in wanted}
    why = "it has left the add-on, but deleting it would delete all that it holds. Do that yourself, if it is meant."
    # What stays by the user's own wish needs no warning.
    kept = {ref: "" if ref in in_use else why for ref in left if ref.group_kind in NEVER_PRUNED}
    kept |= {ref: "" for ref, live in left.items() if asks_to_be_kept(live)}
    kept |= _for_data(run, left, kept, pruning=True)
    return [
        ObjectChange(ref, "unchanged", live) if ref == home else _change(ref, live, kept) for ref, live in left.items()
    ]


def plan_removal(run: Run, ours: Mapping[Ref, Object], also_going: Collection[Ref] = ()) -> list[ObjectChange]:
    left = {ref: live for ref, live in ours.items() if not is_going(live)}
    kept = {ref: f"it is marked with {KEEP_POLICY}: keep." for ref, live in left.items() if asks_to_be_kept(live)}
    kept |= _for_data(run, left, kept, pruning=False)
    going = {*ours, *also_going} - kept.keys()
    for ref, live in left.items():
        if ref not in kept and (why := at_stake(run.api, live, going)):
            kept[ref] = f"{why}. Once that is settled, a rerun deletes it."
    return [_change(ref, live, kept) for ref, live in left.items()]


def _for_data(run: Run, left: Mapping[Ref, Object], kept: Collection[Ref], *, pruning: bool) -> dict[Ref, str]:
    leaving = {ref: live for ref, live in left.items() if ref not in kept}
    return data.must_stay(run.api, leaving, delete_data=run.spec.delete_data, pruning=pruning)


def _change(ref: Ref, live: Object, kept: Mapping[Ref, str]) -> ObjectChange:
    return ObjectChange(ref, "kept" if ref in kept else "deleted", live, reason=kept.get(ref, ""))


def make_room(run: Run, change: ObjectChange) -> None:
    """For an object that is made anew."""
    if change.replaces and change.before:
        run.api.delete(change.before)
        await_gone(run, [change.before])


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
                run.store.lock()
                run.api.delete(change.before)
                deleted.append(change.before)
            run.note([change])
        if not later:
            await_gone(run, deleted)
