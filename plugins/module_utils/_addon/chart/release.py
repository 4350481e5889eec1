"""A helm release as helm stores it, and the decision whether helm has anything to do."""

from __future__ import annotations

import base64
import gzip
import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..._errors import MusterError
from ..objects import Object, Ref
from ..ownership import addon_of
from ..record import ReleaseNote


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

    @classmethod
    def of(cls, secret: Object) -> Release:
        """From a Secret of the type helm.sh/release.v1, which helm 3 and 4 share."""
        metadata = secret["metadata"]
        try:
            stored = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(secret["data"]["release"]))))
            return cls(
                metadata["name"],
                metadata["uid"],
                addon_of(secret),
                int(stored["version"]),
                stored["info"]["status"],
                stored.get("config") or {},
                (stored.get("manifest") or "").encode(),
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

    def is_current(self, note: ReleaseNote | None, chart: str, values: Mapping[str, Any]) -> bool:
        """By what went in. What comes out can differ every time, as when a template makes up a password."""
        return (
            note is not None
            and (self.status, self.revision, chart) == ("deployed", note.revision, note.chart)
            and _comparable(self.values) == _comparable(values)
        )


def _comparable(value: object) -> object:
    """helm stores every number as a float, and to Python true equals 1."""
    if isinstance(value, Mapping):
        return {key: _comparable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_comparable(item) for item in value]
    return ("number", float(value)) if isinstance(value, (int, float)) and not isinstance(value, bool) else value
