"""Changes a set of files so that the last good set can always be put back, even by a later run."""

from __future__ import annotations

import base64
import contextlib
import copy
import gzip
import hashlib
import io
import os
import shutil
import tarfile
from collections.abc import Iterable, Iterator

from .._errors import MusterError
from . import layout
from .model import HostChange, Owned, Part
from .record import HostRecord, signature

BUNDLE = "bundle.tar"


@contextlib.contextmanager
def payload(order: HostChange, digest: str) -> Iterator[io.BufferedIOBase]:
    """What the controller sent under this digest: inline, or gzipped, alone or in the bundle of small files."""
    if digest in order.contents:
        yield io.BytesIO(base64.b64decode(order.contents[digest]))
    elif os.path.exists(os.path.join(order.staging, digest)):
        with gzip.open(os.path.join(order.staging, digest)) as file:
            yield file
    else:
        with tarfile.open(os.path.join(order.staging, BUNDLE)) as bundle:
            yield gzip.GzipFile(fileobj=bundle.extractfile(digest))


def _beside(path: str) -> str:
    """The kubelet and containerd both pass over a hidden name with this ending."""
    return os.path.join(os.path.dirname(path), f".{os.path.basename(path)}.muster-new")


def discard(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def write(path: str, source: io.BufferedIOBase, mode: int, digest: str | None = None) -> None:
    fresh, actual = _beside(path), hashlib.sha256()
    discard(fresh)
    try:
        with os.fdopen(os.open(fresh, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            while chunk := source.read(1 << 20):
                actual.update(chunk)
                file.write(chunk)
            os.fchmod(file.fileno(), mode)
            os.fchown(file.fileno(), os.geteuid(), os.getegid())
            file.flush()
            os.fsync(file.fileno())
        if digest not in (None, actual.hexdigest()):
            raise MusterError(f"{path} was damaged on its way to the host. Run again.")
        os.replace(fresh, path)
    finally:
        discard(fresh)


def _keep(path: str, copy_path: str) -> None:
    """Copies the file, atomically. Files are only ever replaced, never rewritten, so a hard link will do."""
    os.makedirs(os.path.dirname(copy_path), exist_ok=True)
    fresh = _beside(copy_path)
    discard(fresh)
    try:
        os.link(path, fresh, follow_symlinks=False)
    except OSError:
        shutil.copy2(path, fresh, follow_symlinks=False)
    os.replace(fresh, copy_path)
    # Renaming a link onto another link to the same file leaves both.
    discard(fresh)


class Transaction:
    def __init__(self, record: HostRecord, order: HostChange) -> None:
        self.record = record
        self.order = order
        self._wanted = {path: entry for part in order.parts.values() if part for path, entry in part["files"].items()}

    def begin(self, active: Iterable[str]) -> None:
        """Saves what will be replaced, and claims the new files before they exist."""
        record, order = self.record, self.order
        owned, interrupted = record.owned, record.last_good is not None
        os.makedirs(layout.STATE_DIR, mode=0o700, exist_ok=True)
        if record.last_good is None:
            shutil.rmtree(layout.LAST_GOOD, ignore_errors=True)
            record.last_good = {"parts": copy.deepcopy(record.parts), "saved": {}, "active": list(active)}
        saved = record.last_good["saved"]
        for path in (*order.write, *order.remove):
            exists = os.path.lexists(path)
            if path not in saved:
                saved[path] = exists
                if exists:
                    _keep(path, layout.LAST_GOOD + path)
            if exists and path in order.write and not self._is_ours(path, owned, interrupted):
                _keep(path, layout.ORIGINALS + path)
        for name, part in order.parts.items():
            before = record.parts.get(name) or Part(files={}, stamp=None, notes={})
            record.parts[name] = Part(
                files={**before["files"], **(part["files"] if part else {})},
                stamp=None if f"{name}.service" in order.restart else before["stamp"],
                notes=before["notes"] or (part["notes"] if part else {}),
            )
        for directory in (*order.directories, *map(os.path.dirname, order.write)):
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
            with payload(self.order, digest) as source:
                write(path, source, self.order.write[path], digest)
            self.record.digests[path] = [signature(path), digest]

    def remove_unwanted(self) -> None:
        owned = self.record.owned
        for path in self.order.remove:
            if path in owned and owned[path]["restores"] and os.path.lexists(layout.ORIGINALS + path):
                _keep(layout.ORIGINALS + path, path)
            else:
                discard(path)

    def commit(self) -> None:
        record = self.record
        restored = [path for path, entry in record.owned.items() if entry["restores"] and path not in self._wanted]
        for name, part in self.order.parts.items():
            if part:
                record.parts[name] = part
            else:
                record.parts.pop(name, None)
        record.taken_over |= self.order.takeover
        self._finish(spent=[path for path in restored if path not in record.owned])

    def roll_back(self) -> list[str]:
        """Puts the last good files back. Returns the units that were up with them."""
        record = self.record
        if record.last_good is None:
            return []
        for path, existed in record.last_good["saved"].items():
            if existed:
                _keep(layout.LAST_GOOD + path, path)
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
        record.last_good = None
        record.digests = {path: [signature(path), record.digest(path)] for path in record.owned if os.path.isfile(path)}
        for directory in sorted(record.made, reverse=True):
            if "kubelet" not in record.parts or directory.startswith(layout.REGISTRIES):
                with contextlib.suppress(OSError):
                    os.rmdir(directory)
        record.made = [directory for directory in record.made if os.path.isdir(directory)]
        record.save()
        shutil.rmtree(layout.LAST_GOOD, ignore_errors=True)
        for path in spent:
            discard(layout.ORIGINALS + path)
        for directory in [*(found[0] for found in os.walk(layout.ORIGINALS, topdown=False)), layout.STATE_DIR]:
            with contextlib.suppress(OSError):
                os.rmdir(directory)
