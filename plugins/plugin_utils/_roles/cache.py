"""Downloads and what is learnt about big files, kept on the controller so that each is done once for all hosts."""

from __future__ import annotations

import contextlib
import gzip
import hashlib
import json
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlsplit

from ...module_utils._cache import cache_directory, surplus
from ...module_utils._errors import InputError, MusterError
from ...module_utils._host.parts import Blob, digest_of
from ...module_utils._host.sources import Source, is_url, shown
from ...module_utils._processes import take_lock
from . import downloads
from .downloads import LONGEST_WAIT

MOST_BYTES = 5 << 30


def hashed(file: IO[bytes], algorithm: str = "sha256") -> str:
    digest = hashlib.new(algorithm)
    while chunk := file.read(1 << 20):
        digest.update(chunk)
    return digest.hexdigest()


class DownloadCache:
    def __init__(self, root: Path | None = None) -> None:
        self.root = root or cache_directory() / "nodes-v1"

    def made(self, key: object, make: Callable[[Path], object]) -> Path:
        """A file or directory that `make` creates once, however many forks ask at the same time."""
        done = self.root / digest_of(key)
        if not done.exists():
            with self._lock(done.with_suffix(".lock")):
                if not done.exists():
                    draft = done.with_suffix(".draft")
                    try:
                        _clear(draft)
                        make(draft)
                        draft.rename(done)
                    finally:
                        _clear(draft)
                    self._prune()
        # The time of the lock's file is that of the last use. The entry's own is part of other entries' keys.
        done.with_suffix(".lock").touch()
        return done

    def _prune(self) -> None:
        """Another run may be pruning too."""
        with contextlib.suppress(OSError):
            last_used = {lock.with_suffix(""): lock.stat().st_mtime for lock in self.root.glob("*.lock")}
            for entry in surplus(last_used, MOST_BYTES):
                _clear(entry)
                entry.with_suffix(".lock").unlink()

    def learnt(self, key: object, learn: Callable[[], Any]) -> Any:
        return json.loads(self.made(key, lambda draft: draft.write_text(json.dumps(learn()))).read_text())

    def digest(self, path: Path, algorithm: str = "sha256") -> str:
        def learn() -> str:
            with path.open("rb") as file:
                return hashed(file, algorithm)

        status = path.stat()
        key = [algorithm, str(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        return learn() if status.st_size < 1 << 16 else str(self.learnt(key, learn))

    def blob(self, path: Path) -> Blob:
        return Blob(str(path), self.digest(path))

    def packed(self, blob: Blob) -> Path:
        """Gzipped once, for all hosts."""

        def pack(draft: Path) -> None:
            with open(blob.path, "rb") as plain, gzip.open(draft, "wb", compresslevel=2) as file:
                shutil.copyfileobj(plain, file, 1 << 20)
            if self.digest(Path(blob.path)) != blob.digest:
                raise MusterError(f"{blob.path} changed while the role was running. Run again.")

        with open(blob.path, "rb") as file:
            return Path(blob.path) if file.read(2) == b"\x1f\x8b" else self.made(["packed", blob.digest], pack)

    def download(self, source: Source) -> Path:
        """Only a file that matches its checksum is kept. Hosts that wait for a download share its failure too."""
        asked = time.time()

        def fetch(draft: Path) -> None:
            failure = draft.with_suffix(".failed")
            with contextlib.suppress(OSError, ValueError):
                when, cause = json.loads(failure.read_text())
                if asked < when <= time.time():
                    raise InputError(source.option, cause)
            failure.unlink(missing_ok=True)
            try:
                downloads.download(source.location, draft)
            except downloads.DownloadError as error:
                failure.write_text(json.dumps([time.time(), str(error)]))
                raise InputError(source.option, str(error)) from None
            self.verify(draft, source)

        return self.made(["download", source.location, source.checksum], fetch)

    def verify(self, path: Path, source: Source) -> None:
        if not source.checksum:
            return
        algorithm, _, expected = source.checksum.partition(":")
        if is_url(expected):
            listing = self.download(Source(f"{source.option}'s checksum", expected))
            try:
                expected = _listed(listing.read_text(errors="replace"), source)
            except InputError:
                listing.unlink(missing_ok=True)
                raise
        actual = self.digest(path, algorithm)
        if actual != expected:
            raise InputError(
                source.option,
                f"{shown(source.location)} has the checksum {algorithm}:{actual}, not {expected}. "
                "Fetch the file again, or correct the checksum.",
            )

    @contextlib.contextmanager
    def _lock(self, path: Path) -> Iterator[None]:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        with path.open("w") as lock:
            if not take_lock(lock.fileno(), LONGEST_WAIT):
                raise MusterError(f"Another run has held {path} for an hour. Stop it, then run again.")
            yield


def _clear(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def _listed(listing: str, source: Source) -> str:
    """The digest in a checksum file: its only one, or the one beside the file's name."""
    rows = re.findall(r"^\s*([0-9a-fA-F]{64,128})\b[ \t*]*(\S*)", listing, re.MULTILINE)
    name = os.path.basename(urlsplit(source.location).path)
    matching = [digest for digest, listed in rows if len(rows) == 1 or os.path.basename(listed) == name]
    if not matching:
        raise InputError(source.option, f"its checksum file does not list {name}. Correct the checksum's URL.")
    return str(matching[0]).lower()
