"""Collected artifacts, kept where the module runs, for the jobs that need them in this run or a later one."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ..._cache import cache_directory, surplus
from .. import names
from .options import Artifact

#: Unused artifacts go after this long, and the oldest sooner while there are more bytes than that.
LONGEST_UNUSED, MOST_BYTES = 30 * 86400, 10 << 30


@dataclass(frozen=True)
class Collected:
    #: None if the folder was missing or empty.
    archive: Path | None
    size: int = 0
    checksum: str = ""


def root() -> Path:
    """Private, since a job may write secrets."""
    directory = cache_directory() / "artifacts"
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory


class JobArtifacts:
    """Those of one Job. An entry is the index in a matrix, and otherwise 0."""

    def __init__(self, uid: str) -> None:
        self._directory = cache_directory() / "artifacts" / names.digest(uid)

    @staticmethod
    def file_name(artifact: Artifact, entry: int) -> str:
        return f"{names.digest(artifact.path)}-{entry}.tar"

    def find(self, artifact: Artifact, entry: int) -> Collected | None:
        archive = self._directory / self.file_name(artifact, entry)
        with contextlib.suppress(OSError, ValueError):
            size, checksum = json.loads(archive.with_suffix(".json").read_text())
            os.utime(self._directory)
            if not checksum or archive.stat().st_size == size:
                return Collected(archive if checksum else None, size, checksum)
        return None

    def put(self, artifact: Artifact, entry: int, fetch: Callable[[IO[bytes]], str | None]) -> None:
        """`fetch` fills the file and returns its checksum, or None. The note beside it says that it is whole."""
        root()
        self._directory.mkdir(exist_ok=True)
        archive = self._directory / self.file_name(artifact, entry)
        with tempfile.TemporaryDirectory(dir=self._directory) as drafts:
            with open(f"{drafts}/archive", "wb") as file:
                checksum, size = fetch(file), file.tell()
            Path(drafts, "note").write_text(json.dumps([size, checksum or ""]))
            os.replace(f"{drafts}/archive", archive)
            os.replace(f"{drafts}/note", archive.with_suffix(".json"))

    def discard(self) -> None:
        shutil.rmtree(self._directory, ignore_errors=True)


def prune() -> None:
    with contextlib.suppress(OSError):
        last_used = {folder: folder.stat().st_mtime for folder in root().iterdir()}
        for folder in surplus(last_used, MOST_BYTES, LONGEST_UNUSED):
            shutil.rmtree(folder, ignore_errors=True)
