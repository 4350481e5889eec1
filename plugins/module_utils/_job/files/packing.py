"""Makes the one archive that a job's pods are sent. For one Job it is always the same, so a rerun can resume it."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tarfile
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from ..._errors import MusterError
from . import helpers, untrusted
from .options import Kind, Placed, TreeEntry

#: The archive is a whole number of these, since the pod can be told only how many to read.
BLOCK = 1 << 16
_TYPES = {"file": tarfile.REGTYPE, "folder": tarfile.DIRTYPE, "link": tarfile.SYMTYPE}


class Package:
    """A file with no name, which goes when this does. Any number of threads may read it."""

    def __init__(self, directory: Path) -> None:
        self._file: IO[bytes] = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
        self._digest, self.size = hashlib.md5(usedforsecurity=False), 0

    def write(self, data: bytes) -> None:
        self._digest.update(data)
        self.size += self._file.write(data)

    def tell(self) -> int:
        return self.size

    def seal(self) -> None:
        self.write(bytes(-self.size % BLOCK))
        self._file.flush()

    @property
    def md5(self) -> str:
        """It only has to show a stream that was cut, and busybox is quickest at this one."""
        return self._digest.hexdigest()

    def chunks(self, start: int) -> Iterator[bytes]:
        return (os.pread(self._file.fileno(), 2 * BLOCK, offset) for offset in range(start, self.size, 2 * BLOCK))

    def close(self) -> None:
        # A full disk would be reported once more, by the last flush.
        with contextlib.suppress(OSError):
            self._file.close()


def pack(files: Sequence[Placed], inputs: Mapping[str, Path | None], mtime: int, directory: Path) -> Package:
    """`inputs` are the artifacts' archives by their paths under /inputs. None gives an empty folder."""
    package, folders = Package(directory), helpers.folders_of(files)
    try:
        with tarfile.TarFile(fileobj=package, mode="w", format=tarfile.GNU_FORMAT, copybufsize=1 << 20) as archive:  # type: ignore[arg-type]
            for placed in files:
                _add_tree(archive, placed, folders[placed.target], mtime)
            for path, source in inputs.items():
                _add_input(archive, f"inputs/{path}", source, mtime)
        package.seal()
    except BaseException:
        package.close()
        raise
    return package


def _header(name: str, entry: TreeEntry, mtime: int) -> tarfile.TarInfo:
    """The job may run as any user, and must be able to build in its sources."""
    header = tarfile.TarInfo(name)
    header.type, header.size, header.linkname, header.mtime = _TYPES[entry.kind], entry.size, entry.link, mtime
    header.mode = 0o666 if entry.kind == "file" and not entry.executable else 0o777
    return header


def _add_tree(archive: tarfile.TarFile, placed: Placed, name: str, mtime: int) -> None:
    for entry in placed.tree.entries:
        header = _header(f"{name}/{entry.path}".rstrip("/"), entry, mtime)
        if entry.kind != "file":
            archive.addfile(header)
            continue
        full = os.path.join(placed.tree.root, entry.path) if entry.path else placed.tree.root
        with open(full, "rb") as file:
            if _is_as_scanned(file, entry):
                archive.addfile(header, file)
            if not _is_as_scanned(file, entry):
                raise MusterError(f"{full} has changed since the task began. Run again, or exclude it")


def _is_as_scanned(file: IO[bytes], entry: TreeEntry) -> bool:
    status = os.fstat(file.fileno())
    return (status.st_size, status.st_mtime_ns) == (entry.size, entry.modified)


def _add_input(archive: tarfile.TarFile, folder: str, source: Path | None, mtime: int) -> None:
    archive.addfile(_header(folder, TreeEntry("", "folder"), mtime))
    if source is None:
        return
    with tarfile.open(source, "r:") as held:
        for member in untrusted.safe_members(held, []):
            kind: Kind = "folder" if member.isdir() else "file" if member.isreg() or member.islnk() else "link"
            entry = TreeEntry(
                "", kind, member.size if member.isreg() else 0, bool(member.mode & 0o100), member.linkname
            )
            header = _header(f"{folder}/{member.name}", entry, mtime)
            if member.islnk():
                header.type, header.linkname = tarfile.LNKTYPE, f"{folder}/{member.linkname}"
            archive.addfile(header, held.extractfile(member) if member.isreg() else None)
