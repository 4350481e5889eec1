"""Changes a set of files so that the last good set can always be put back, even by a later run."""

from __future__ import annotations

import contextlib
import copy
import os
import shutil
from collections.abc import Iterable

from . import layout
from .files import discard, keep, payload, write
from .model import HostChange, Owned, Part
from .record import HostRecord, signature
from .services import SERVICES


class Transaction:
    def __init__(self, record: HostRecord, change: HostChange) -> None:
        self.record = record
        self.change = change
        self._wanted = {path: entry for part in change.parts.values() if part for path, entry in part["files"].items()}

    def begin(self, active: Iterable[str]) -> None:
        """Saves what will be replaced, and claims the new files before they exist."""
        record, change = self.record, self.change
        owned, interrupted = record.owned, record.last_good is not None
        os.makedirs(layout.STATE_DIR, mode=0o700, exist_ok=True)
        if record.last_good is None:
            shutil.rmtree(layout.LAST_GOOD, ignore_errors=True)
            record.last_good = {"parts": copy.deepcopy(record.parts), "saved": {}, "active": list(active)}
            record.last_good.update(images=list(record.images), restarted=[])
        record.unconfirmed = False
        record.last_good["restarted"] = sorted({*self.restarted, *change.restart})
        record.last_good["cleared_pods"] = record.last_good.get("cleared_pods") or change.clear_pods
        saved = record.last_good["saved"]
        for path in (*change.write, *change.remove):
            exists = os.path.lexists(path)
            if path not in saved:
                saved[path] = exists
                if exists:
                    keep(path, layout.LAST_GOOD + path)
            if exists and path in change.write and not self._is_ours(path, owned, interrupted):
                keep(path, layout.ORIGINALS + path)
        for name, part in change.parts.items():
            before = record.parts.get(name) or Part(files={}, stamp=None, notes={})
            record.parts[name] = Part(
                files={**before["files"], **(part["files"] if part else {})},
                stamp=None if f"{name}.service" in change.restart else before["stamp"],
                notes=before["notes"] or (part["notes"] if part else {}),
            )
        for directory in (*change.directories, *map(os.path.dirname, change.write)):
            self._make(directory)
        record.save()

    def _is_ours(self, path: str, owned: dict[str, Owned], interrupted: bool) -> bool:
        if path not in owned:
            return False
        # An edit to a file in a shared place makes it someone else's, to be saved; to any other, it is only drift.
        shared = os.path.dirname(path) == layout.CNI_BIN or path == layout.CONTAINERD_CONFIG
        return interrupted or not shared or self.record.digest(path) == owned[path]["digest"]

    def _make(self, directory: str) -> None:
        if not os.path.isdir(directory):
            self._make(os.path.dirname(directory))
            os.mkdir(directory)
            os.chmod(directory, 0o755)
            self.record.made = sorted({*self.record.made, directory})

    def lay(self, paths: Iterable[str]) -> None:
        for path in paths:
            digest = self._wanted[path]["digest"]
            with payload(self.change, digest) as source:
                write(path, source, self.change.write[path], digest)
            self.record.digests[path] = [signature(path), digest]

    def remove_unwanted(self) -> None:
        owned = self.record.owned
        for path in self.change.remove:
            if path in owned and owned[path]["restores"] and os.path.lexists(layout.ORIGINALS + path):
                keep(layout.ORIGINALS + path, path)
            else:
                discard(path)

    @property
    def restarted(self) -> list[str]:
        """The units that may be running on something other than the last good files."""
        last_good = self.record.last_good
        return list(last_good.get("restarted", [service.unit for service in SERVICES])) if last_good else []

    def complete(self) -> None:
        """The new files are the record's now. The last good ones stay until `confirm`."""
        record = self.record
        restored = [path for path, entry in record.owned.items() if entry["restores"] and path not in self._wanted]
        for name, part in self.change.parts.items():
            if part:
                record.parts[name] = part
            else:
                record.parts.pop(name, None)
        record.last_good = after = record.last_good or {"parts": {}, "saved": {}, "active": []}
        after["restored"] = sorted({*after.get("restored", []), *restored})
        after["takeover"] = after.get("takeover") or self.change.takeover
        after["wanted_images"] = self.change.images
        record.unconfirmed = True

    def confirm(self) -> None:
        record = self.record
        if record.last_good is not None:
            record.taken_over |= record.last_good["takeover"]
            self._finish(spent=[path for path in record.last_good["restored"] if path not in record.owned])

    def commit(self) -> None:
        self.complete()
        self.confirm()

    def roll_back(self) -> list[str]:
        """Puts the last good files back. Returns the units that were up with them."""
        record = self.record
        if record.last_good is None:
            return []
        for path, existed in record.last_good["saved"].items():
            if existed:
                keep(layout.LAST_GOOD + path, path)
            else:
                discard(path)
        return list(record.last_good["active"])

    def forget_attempt(self) -> None:
        """Once the services run on the last good files again."""
        if self.record.last_good is not None:
            self.record.parts = self.record.last_good["parts"]
            self._finish(spent=[path for path in self.record.last_good["saved"] if path not in self.record.owned])

    def _finish(self, spent: list[str]) -> None:
        record = self.record
        record.last_good, record.unconfirmed = None, False
        record.digests = {path: [signature(path), record.digest(path)] for path in record.owned if os.path.isfile(path)}
        for directory in sorted(record.made, reverse=True):
            if "kubelet" not in record.parts or directory.startswith(layout.REGISTRIES):
                with contextlib.suppress(OSError):
                    os.rmdir(directory)
        record.made = [directory for directory in record.made if os.path.isdir(directory)]
        record.save()
        for directory in (layout.LAST_GOOD, layout.STAGED):
            shutil.rmtree(directory, ignore_errors=True)
        for path in spent:
            discard(layout.ORIGINALS + path)
        for directory in [*(found[0] for found in os.walk(layout.ORIGINALS, topdown=False)), layout.STATE_DIR]:
            with contextlib.suppress(OSError):
                os.rmdir(directory)
