"""The node's own account of what we laid down on it."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, cast

from .._errors import MusterError
from .._formats import Formats
from .._processes import take_lock
from . import layout
from .model import ContainerdNotes, KubeletNotes, Owned, Part

#: To store something new, see _cluster/migrations.py.
FORMATS = Formats({1: lambda stored: {**stored, "unconfirmed": False}, 2: dict})
LOCK_TIMEOUT = 300


@dataclass
class HostRecord:
    parts: dict[str, Part] = field(default_factory=dict)
    #: The images that we pinned, and whether we also brought each.
    images: dict[str, bool] = field(default_factory=dict)
    made: list[str] = field(default_factory=list)
    #: Digests by path and stat, which spare every run the hashing of big binaries.
    digests: dict[str, list[str]] = field(default_factory=dict)
    #: While a change is unfinished: the parts before it, the files saved, and the units that were up.
    last_good: dict[str, Any] | None = None
    taken_over: bool = False
    #: The change since `last_good` is complete, and waits for a pool to confirm or revert it.
    unconfirmed: bool = False
    #: The checks that failed before the last change began. Since format 3.
    failed_before: list[str] = field(default_factory=list)

    @classmethod
    def load(cls) -> HostRecord:
        try:
            with open(layout.RECORD, encoding="utf-8") as file:
                stored = json.load(file)
            written = stored.pop("format")
            if written > FORMATS.newest:
                raise MusterError(f"{layout.RECORD} was written by a newer muster.kube. Upgrade the collection.")
            return cls(**FORMATS.migrate(stored, written))
        except FileNotFoundError:
            return cls()
        except (ValueError, TypeError, KeyError, AttributeError):
            raise MusterError(
                f"{layout.RECORD}, the list of files that the role owns, is damaged. "
                "Restore it, or delete it and run once with kubelet_takeover: true."
            ) from None

    def save(self) -> None:
        if not (self.parts or self.last_good or self.taken_over or self.images):
            with contextlib.suppress(OSError):
                os.unlink(layout.RECORD)
                os.rmdir(layout.STATE_DIR)
            return
        os.makedirs(layout.STATE_DIR, mode=0o700, exist_ok=True)
        fresh = f"{layout.RECORD}.new"
        with os.fdopen(os.open(fresh, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            json.dump({"format": FORMATS.newest, **asdict(self)}, file)
            file.flush()
            os.fsync(file.fileno())
        os.replace(fresh, layout.RECORD)

    @property
    def owned(self) -> dict[str, Owned]:
        return {path: entry for part in self.parts.values() for path, entry in part["files"].items()}

    def notes(self, part: str) -> dict[str, Any]:
        return self.parts[part]["notes"] if part in self.parts else {}

    @property
    def kubelet(self) -> KubeletNotes:
        """Empty unless the kubelet is ours."""
        return cast(KubeletNotes, self.notes("kubelet"))

    @property
    def containerd(self) -> ContainerdNotes:
        return cast(ContainerdNotes, self.notes("containerd"))

    def digest(self, path: str) -> str:
        known = self.digests.get(path)
        if known and known[0] == signature(path):
            return known[1]
        digest = hashlib.sha256()
        with open(path, "rb") as file:
            while chunk := file.read(1 << 20):
                digest.update(chunk)
        return digest.hexdigest()


def signature(path: str) -> str:
    status = os.stat(path)
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


@contextlib.contextmanager
def locked() -> Iterator[None]:
    """A module outlives a killed controller, so the next run waits for it. Locking a directory writes nothing."""
    descriptor = os.open(layout.UNITS if os.path.isdir(layout.UNITS) else "/etc", os.O_RDONLY)
    try:
        if not take_lock(descriptor, LOCK_TIMEOUT):
            raise MusterError(f"Another run has been changing this host for {LOCK_TIMEOUT} s. Let it finish first.")
        yield
    finally:
        os.close(descriptor)
