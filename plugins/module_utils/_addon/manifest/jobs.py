"""Remembers the Jobs that delete themselves once they have finished, so that a rerun does not run them again."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ..changes import ObjectChange
from ..objects import JOB, Object, Ref
from ..readiness import cleans_up_after_itself, lack_of
from ..record import Record


def digests(wanted: Mapping[Ref, Object], live: Mapping[Ref, Object | None]) -> dict[Ref, str]:
    """Of each such Job, but for one that is there and has failed."""
    return {
        ref: hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()[:16]
        for ref, body in wanted.items()
        if ref.group_kind == JOB and cleans_up_after_itself(body) and not _has_failed(live.get(ref))
    }


def _has_failed(live: Object | None) -> bool:
    return bool(live and (lack := lack_of(live)) and lack.final)


def without_repeats(changes: Sequence[ObjectChange], jobs: Mapping[Ref, str], record: Record) -> list[ObjectChange]:
    """If another of the add-on's objects has to be made again, what a Job once did may be gone too."""
    missing = {change.ref for change in changes if change.action == "created"} & record.objects
    ran = {ref for ref in missing if ref in jobs and record.jobs.get(ref) == jobs[ref]}
    if any(ref.group_kind != JOB for ref in missing):
        return list(changes)
    return [ObjectChange(change.ref, "unchanged") if change.ref in ran else change for change in changes]


def forgetting(record: Record, not_ready: Iterable[Object]) -> Record:
    """A Job that was not seen to succeed runs again once it is gone."""
    unfinished = {(each["kind"], each["namespace"], each["name"]) for each in not_ready}
    return replace(record, jobs={ref: digest for ref, digest in record.jobs.items() if ref[1:] not in unfinished})
