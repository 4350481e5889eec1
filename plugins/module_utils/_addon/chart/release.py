"""A helm release as helm stores it, and the decision whether helm has anything to do."""

from __future__ import annotations

import base64
import gzip
import hashlib
import json
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..._errors import MusterError
from ..objects import Object, Ref, dig
from ..ownership import addon_of
from ..record import ReleaseNote


def is_hidden(file: str) -> bool:
    return any(part.startswith(".") for part in file.split("/"))


@dataclass(frozen=True)
class ChartFiles:
    """The digests of a chart's files, by name, so that packing it again changes nothing."""

    #: All of an archive's. Of a folder's, those that are not hidden.
    listed: Mapping[str, str]
    #: Of a folder: the hidden files that helm loads.
    hidden: Mapping[str, str] | None = None

    @property
    def digest(self) -> str:
        parts = (json.dumps(part, sort_keys=True) for part in (self.listed, self.hidden) if part is not None)
        return "+".join(f"sha256:{hashlib.sha256(part.encode()).hexdigest()}" for part in parts)


def _unpacked(secret: Object) -> Any:
    return json.loads(gzip.decompress(base64.b64decode(base64.b64decode(secret["data"]["release"]))))


def with_manifest(secret: Object, objects: Iterable[Object]) -> Object:
    """A patch for a revision's Secret, after which helm knows only of these objects."""
    stored = {**_unpacked(secret), "manifest": "".join(f"---\n{json.dumps(body)}\n" for body in objects)}
    packed = base64.b64encode(base64.b64encode(gzip.compress(json.dumps(stored).encode())))
    return {
        "metadata": {"resourceVersion": secret["metadata"]["resourceVersion"]},
        "data": {"release": packed.decode()},
    }


@dataclass(frozen=True)
class Release:
    """One revision."""

    #: The name and uid of the Secret that holds it.
    secret: str
    uid: str
    addon: str | None
    revision: int
    status: str
    values: Mapping[str, Any] = field(repr=False)
    manifest: bytes = field(repr=False)
    #: The digests of its chart's own hidden files. helm does not store those of subcharts.
    hidden: Mapping[str, str] = field(repr=False)

    @classmethod
    def of(cls, secret: Object) -> Release:
        """From a Secret of the type helm.sh/release.v1, which helm 3 and 4 share."""
        metadata = secret["metadata"]
        try:
            stored = _unpacked(secret)
            files = {file["name"]: file["data"] or "" for file in dig(stored, "chart", "files") or ()}
            return cls(
                metadata["name"],
                metadata["uid"],
                addon_of(secret),
                int(stored["version"]),
                stored["info"]["status"],
                stored.get("config") or {},
                (stored.get("manifest") or "").encode(),
                {name: hashlib.sha256(base64.b64decode(files[name])).hexdigest() for name in filter(is_hidden, files)},
            )
        except (KeyError, TypeError, ValueError, OSError, EOFError, zlib.error):
            ref = Ref("", "Secret", metadata["namespace"], metadata["name"])
            raise MusterError(f"helm's record of a release, {ref}, is damaged. Restore or delete it.") from None

    @property
    def is_pending(self) -> bool:
        return self.status.startswith("pending")

    @property
    def is_leaving(self) -> bool:
        return self.status in ("uninstalling", "uninstalled")

    def is_current(self, note: ReleaseNote | None, chart: ChartFiles, values: Mapping[str, Any]) -> bool:
        """By what went in. What comes out can differ every time, as when a template makes up a password."""
        return (
            note is not None
            and (self.status, self.revision) == ("deployed", note.revision)
            and (note.chart == chart.digest or self._had_the_same_files(note, chart))
            and _comparable(self.values) == _comparable(values)
        )

    def _had_the_same_files(self, note: ReleaseNote, chart: ChartFiles) -> bool:
        """For a record whose digest leaves hidden files out. Upgrading for that alone would run the hooks again."""
        own = {name: digest for name, digest in (chart.hidden or {}).items() if not name.startswith("charts/")}
        return note.chart == ChartFiles(chart.listed).digest and own == self.hidden


def _comparable(value: object) -> object:
    """helm stores every number as a float, and to Python true equals 1."""
    if isinstance(value, Mapping):
        return {key: _comparable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_comparable(item) for item in value]
    return ("number", float(value)) if isinstance(value, (int, float)) and not isinstance(value, bool) else value
