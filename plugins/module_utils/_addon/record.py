"""What the cluster remembers of an add-on, as the data of a ConfigMap."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from .._errors import MusterError
from .._formats import Formats
from .._labels import SYSTEM_NAMESPACE
from .objects import Ref

ADDON_FORMATS = Formats({1: dict})


@dataclass(frozen=True)
class ReleaseNote:
    """Of an add-on that is a chart. It holds nothing that is derived from the values, which may be secret."""

    namespace: str
    #: The last revision that a run began.
    revision: int = 0
    #: The digest of that revision's chart. Empty until helm has finished it.
    chart: str = ""


@dataclass(frozen=True)
class Record:
    #: Whatever a run may have applied and none has deleted. An object is listed before it is sent.
    objects: frozenset[Ref] = frozenset()
    release: ReleaseNote | None = None
    #: The digest of each Job that has been sent and will delete itself. Since format 2.
    jobs: Mapping[Ref, str] = field(default_factory=dict)

    def including(self, refs: Iterable[Ref]) -> Record:
        return replace(self, objects=self.objects.union(refs))


def record_name(addon: str) -> str:
    return f"addon-{addon}"


def encode(record: Record) -> dict[str, str]:
    document = {
        "objects": [ref._asdict() for ref in sorted(record.objects)],
        "release": vars(record.release) if record.release else None,
        "jobs": [[*ref, digest] for ref, digest in sorted(record.jobs.items())],
    }
    return {"format": str(ADDON_FORMATS.newest), "record": json.dumps(document)}


def decode(addon: str, data: Mapping[str, str]) -> Record:
    subject = f"The record of add-on '{addon}', the ConfigMap {SYSTEM_NAMESPACE}/{record_name(addon)},"
    try:
        ADDON_FORMATS.refuse_newer(subject, written := int(data["format"]))
        document = ADDON_FORMATS.migrate(json.loads(data["record"]), written)
        refs = frozenset(Ref(*(str(item[part]) for part in Ref._fields)) for item in document["objects"])
        note = document["release"]
        release = note and ReleaseNote(str(note["namespace"]), int(note["revision"]), str(note["chart"]))
        return Record(refs, release, {Ref(*map(str, ref)): str(digest) for *ref, digest in document.get("jobs", ())})
    except (KeyError, TypeError, ValueError):
        raise MusterError(
            f"{subject} is damaged. It was left as it is. Restore it from a backup, or delete it and apply the "
            "add-on again."
        ) from None
