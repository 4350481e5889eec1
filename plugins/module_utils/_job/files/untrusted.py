"""Reads an archive that came out of a pod. Nothing in it may lead outside its own folder."""

from __future__ import annotations

import os
import re
import shutil
import tarfile
from collections.abc import Iterator
from pathlib import Path

from ..._errors import MusterError
from .options import MOST_BYTES, MOST_ENTRIES, link_stays_inside


def _path(written: str) -> str | None:
    parts = [part for part in written.split("/") if part not in ("", ".")]
    return None if written.startswith("/") or ".." in parts or "\0" in written else "/".join(parts)


def safe_members(archive: tarfile.TarFile, skipped: list[str]) -> Iterator[tarfile.TarInfo]:
    """With plain paths, each after its folder and none twice. The names of the others are added to `skipped`."""
    folders, files, links, size = {""}, set[str](), set[str](), 0
    for count, member in enumerate(archive):
        size += member.size
        if count > MOST_ENTRIES or size > MOST_BYTES:
            raise MusterError(f"it holds more than {MOST_ENTRIES} files and folders, or {MOST_BYTES >> 30} GiB")
        path = _path(member.name)
        if path == "" and member.isdir():
            continue
        is_new = path and not (path in folders or path in files or path in links) and path.rpartition("/")[0] in folders
        if path and is_new and member.isdir():
            folders.add(path)
        elif path and is_new and member.isreg():
            files.add(path)
        elif path and is_new and member.islnk() and (original := _path(member.linkname)) and original in files:
            member.linkname = original
            files.add(path)
        elif (
            path
            and is_new
            and member.issym()
            and "\0" not in member.linkname
            and link_stays_inside(path, member.linkname)
        ):
            # In a loop of links, Python's realpath takes what follows a doubled slash for an absolute path.
            member.linkname = re.sub("/+", "/", member.linkname)
            links.add(path)
        else:
            skipped.append(member.name.removeprefix("./"))
            continue
        member.name = path
        yield member


def unpack(archive: tarfile.TarFile, folder: Path, skipped: list[str], *, without: str) -> None:
    """Into an empty folder, leaving out what lies under the name `without`.

    Nothing is ever written over or through what exists, so this also holds where names ignore case. tarfile's own
    filters would do less, and Debian 12's Python lacks them.
    """
    folders = []
    for member in safe_members(archive, skipped):
        path = folder / member.name
        if without in (member.name.partition("/")[0], member.islnk() and member.linkname.partition("/")[0]):
            continue
        if member.issym():
            path.symlink_to(member.linkname)
        elif member.islnk():
            os.link(folder / member.linkname, path)
        elif member.isdir():
            path.mkdir()
            folders.append((path, member.mtime))
        elif content := archive.extractfile(member):
            with path.open("xb") as file:
                shutil.copyfileobj(content, file, 1 << 20)
            path.chmod(member.mode & (0o755 if member.mode & 0o100 else 0o644) | 0o600)
            os.utime(path, (member.mtime, member.mtime))
    for path, changed in folders:
        os.utime(path, (changed, changed))
