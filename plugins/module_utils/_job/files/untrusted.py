"""Reads an archive that came out of a pod. Nothing in it may lead outside its own folder."""

from __future__ import annotations

import re
import tarfile
from collections.abc import Iterator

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
