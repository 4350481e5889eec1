"""Reads what a job's `files` name, where the module runs."""

from __future__ import annotations

import functools
import hashlib
import os
import stat
from collections.abc import Callable, Collection, Iterator
from fnmatch import fnmatchcase

from ..._errors import InputError
from ..._values import listed
from ..options.spec import JobSpec
from . import private
from .options import MOST_BYTES, MOST_ENTRIES, FileSource, Placed, Tree, TreeEntry, link_stays_inside


def root_of(source: FileSource) -> str:
    root = os.path.realpath(os.path.expanduser(source.src))
    if not (os.path.isdir(root) or os.path.isfile(root)):
        remedy = (
            "Name a folder, and leave things out with exclude." if set(source.src) & set("*?") else "Correct the path."
        )
        raise InputError(f"{source.option}.src", f"there is no file or folder {source.src}. {remedy}")
    if private.is_ours(root):
        raise InputError(
            f"{source.option}.src",
            f"{source.src} is among the collection's own secrets, which no job is sent. To let a job reach the "
            "cluster, give it a service_account.",
        )
    return root


class Scanner:
    """Jobs with the same `src` share one look at it. `saved` are paths that are never part of a tree."""

    def __init__(self, saved: Collection[str], warn: Callable[[str], None]) -> None:
        self._saved, self._warn = saved, warn
        self._trees: dict[tuple[str, tuple[str, ...]], Tree] = {}

    def files_of(self, spec: JobSpec) -> tuple[Placed, ...]:
        placed: list[Placed] = []
        for source in spec.files:
            tree = self._tree(source)
            target = source.target(is_folder=tree.is_folder)
            if any(each.target == target and not (tree.is_folder and each.tree.is_folder) for each in placed):
                raise InputError(
                    f"{source.option}.dest", f"{target} is taken by an earlier item. End it with / to mean a folder."
                )
            placed.append(Placed(tree, target))
        entries = [entry for each in placed for entry in each.tree.entries]
        _check_limits(len(entries), sum(entry.size for entry in entries), f"{spec.prefix}files")
        return tuple(placed)

    def _tree(self, source: FileSource) -> Tree:
        key = root_of(source), source.exclude
        if key not in self._trees:
            left_out, skipped = list[str](), list[str]()
            try:
                entries = self._entries(source, key[0], left_out, skipped)
                digest = _digest(key[0], entries)
            except OSError as error:
                raise InputError(
                    f"{source.option}.src",
                    f"{error.filename} cannot be read ({error.strerror}). Correct that, or exclude it.",
                ) from None
            whole = functools.cache(lambda: self._whole_digest(source, key[0]) if left_out else digest)
            self._trees[key] = Tree(key[0], tuple(entries), digest, tuple(left_out), whole)
            if skipped:
                self._warn(
                    f"{source.option}: these are left out, being special files or links that may lead out of "
                    f"{source.src}: {listed(skipped)}."
                )
        return self._trees[key]

    def _whole_digest(self, source: FileSource, root: str) -> str:
        try:
            return _digest(root, self._entries(source, root, None, []))
        except (InputError, OSError):
            return ""

    def _entries(
        self, source: FileSource, root: str, left_out: list[str] | None, skipped: list[str]
    ) -> list[TreeEntry]:
        entries, size = list[TreeEntry](), 0
        for entry in self._walk(source, root, left_out, skipped):
            entries.append(entry)
            size += entry.size
            _check_limits(len(entries), size, f"{source.option}.src")
        return entries

    def _walk(
        self, source: FileSource, root: str, left_out: list[str] | None, skipped: list[str]
    ) -> Iterator[TreeEntry]:
        """Private files go to `left_out`. With None, they are entries like any other."""
        pending, is_named = [""], private.is_private(root)
        while pending:
            path = pending.pop()
            full = os.path.join(root, path) if path else root
            status = os.lstat(full)
            if path and left_out is not None and (private.is_ours(full) or (not is_named and private.is_private(full))):
                left_out.append(path)
            elif stat.S_ISREG(status.st_mode):
                yield TreeEntry(
                    path, "file", status.st_size, bool(status.st_mode & stat.S_IXUSR), modified=status.st_mtime_ns
                )
            elif stat.S_ISDIR(status.st_mode):
                yield TreeEntry(path, "folder")
                inside = (os.path.join(path, name) for name in sorted(os.listdir(full), reverse=True))
                pending += [
                    each
                    for each in inside
                    if not (_is_excluded(each, source.exclude) or f"{root}/{each}" in self._saved)
                ]
            elif stat.S_ISLNK(status.st_mode) and link_stays_inside(path, os.readlink(full)):
                yield TreeEntry(path, "link", link=os.readlink(full))
            else:
                skipped.append(path)


def _is_excluded(path: str, patterns: Collection[str]) -> bool:
    """As in .gitignore, a pattern with a slash before its end starts at the top, and any other matches at any depth."""
    for pattern in (each.rstrip("/") for each in patterns):
        anywhere = pattern.removeprefix("**/")
        if "/" not in anywhere and fnmatchcase(os.path.basename(path), anywhere):
            return True
        if "/" in pattern and any(
            fnmatchcase(path, form) for form in (pattern.removeprefix("./").lstrip("/"), anywhere)
        ):
            return True
    return False


def _check_limits(entries: int, size: int, option: str) -> None:
    if entries > MOST_ENTRIES or size > MOST_BYTES:
        limit = f"{MOST_ENTRIES} files and folders" if entries > MOST_ENTRIES else f"{MOST_BYTES >> 30} GiB"
        raise InputError(option, f"holds more than {limit}. Leave some out with exclude, or use a volume.")


def _digest(root: str, entries: Collection[TreeEntry]) -> str:
    """It is part of the fingerprint, so a change here would run every job with files again."""
    digest = hashlib.sha256()
    for entry in entries:
        digest.update(os.fsencode(f"{entry.kind}\0{entry.path}\0{entry.size}\0{entry.executable:d}\0{entry.link}\0"))
        if entry.kind == "file":
            with open(os.path.join(root, entry.path) if entry.path else root, "rb", buffering=0) as file:
                while chunk := file.read(min(entry.size + 1, 1 << 20)):
                    digest.update(chunk)
    return digest.hexdigest()
