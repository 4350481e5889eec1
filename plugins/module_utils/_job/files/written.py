"""Tells what a job wrote in a `dest` from what the user has saved or changed there since."""

from __future__ import annotations

import hashlib
import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..._errors import MusterError
from ..._values import listed

#: In each `dest`: which Job's artifact it holds, and under "files" what that Job wrote.
MARKER = ".muster-artifact"
_FOLDER = "folder"


def _paths(place: Path) -> Iterator[str]:
    """Each after its folder."""

    def fail(error: OSError) -> None:
        raise error

    for top, folders, files in os.walk(place, onerror=fail):
        found = (os.path.relpath(os.path.join(top, name), place) for name in sorted((*folders, *files)))
        yield from (path for path in found if path != MARKER)


def _content(path: Path) -> str:
    mode = path.lstat().st_mode
    if not stat.S_ISREG(mode):
        return f"link to {os.readlink(path)}" if stat.S_ISLNK(mode) else _FOLDER if stat.S_ISDIR(mode) else "special"
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()[:32]


def contents(place: Path) -> dict[str, str]:
    return {path: _content(place / path) for path in _paths(place)}


def _is_older_than_the_marker(path: Path, marker: os.stat_result) -> bool:
    """For a marker with no list. It was written last, and tar gives files a time in whole seconds."""
    status = path.lstat()
    is_from_tar = stat.S_ISLNK(status.st_mode) or status.st_mtime_ns % 10**9 == 0
    return is_from_tar and status.st_ctime_ns <= marker.st_mtime_ns


def carry_over(place: Path, by_the_job: Mapping[str, str] | None, new: Path) -> None:
    """Gives `new` all that no job wrote in `place`, which is left as it is."""
    marker, in_the_way = (place / MARKER).stat(), []
    for path in _paths(place):
        old, target = place / path, new / path
        content = _content(old)
        if os.path.ismount(old):
            raise MusterError(f"something is mounted at {old}. Mount it elsewhere")
        if _is_older_than_the_marker(old, marker) if by_the_job is None else by_the_job.get(path) == content:
            continue
        folders = [new / each for each in Path(path).parents]
        if any(each.is_symlink() or each.is_file() for each in folders) or os.path.lexists(target):
            is_the_same = os.path.lexists(target) and not any(map(Path.is_symlink, folders))
            in_the_way += [] if is_the_same and _content(target) == content else [path]
        elif content == _FOLDER:
            target.mkdir(parents=True)
            shutil.copymode(old, target)
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(old, target, follow_symlinks=False)
            except OSError:
                shutil.copy2(old, target, follow_symlinks=False)
    if in_the_way:
        raise MusterError(f"it would replace what has been saved or changed there since: {listed(in_the_way)}. Move it")
