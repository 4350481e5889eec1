"""A job's `files` and `artifacts`, checked and typed."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ... import _values as values
from ..._errors import InputError

#: For all of a job's files together, and for each of its artifacts.
MOST_BYTES, MOST_ENTRIES = 4 << 30, 100_000
MOST_ITEMS = 50
#: Where a job finds the artifacts of the jobs that it needs.
INPUTS = "/inputs"


@dataclass(frozen=True)
class FileSource:
    """One item of `files`."""

    option: str
    #: Each as it was written, since a last slash has a meaning.
    src: str
    dest: str
    exclude: tuple[str, ...]

    def target(self, *, is_folder: bool) -> str:
        """Where it is in the container, by the rules of `copy`."""
        name = posixpath.basename(self.src)
        is_whole = name not in ("", ".", "..") and (is_folder or self.dest.endswith("/"))
        target = posixpath.normpath(posixpath.join(self.dest, name) if is_whole else self.dest)
        if target == "/" or is_within(target, INPUTS):
            raise InputError(f"{self.option}.dest", f"{target} cannot be replaced. Name a folder such as /src.")
        return target


Kind = Literal["file", "folder", "link"]


@dataclass(frozen=True)
class TreeEntry:
    """A file, folder or link, by its path within its tree. The tree itself is ""."""

    path: str
    kind: Kind
    size: int = 0
    executable: bool = False
    link: str = ""
    modified: int = 0


@dataclass(frozen=True)
class Tree:
    """What a `src` held when the task looked."""

    root: str
    entries: tuple[TreeEntry, ...] = field(repr=False)
    #: Of the names, the contents, the links and the executable bits.
    digest: str
    #: The private files that are not among the entries.
    left_out: tuple[str, ...] = ()
    #: The digest with those too, from which older releases took the fingerprint.
    whole_digest: Callable[[], str] = field(default=str, compare=False)

    @property
    def is_folder(self) -> bool:
        return self.entries[0].kind == "folder"


@dataclass(frozen=True)
class Placed:
    tree: Tree
    #: Its path in the container.
    target: str


@dataclass(frozen=True)
class Artifact:
    option: str
    path: str
    #: Where the module runs.
    dest: str | None
    optional: bool

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)


@dataclass(frozen=True)
class Input:
    """An artifact of a job that this one needs."""

    job: str
    artifact: Artifact
    #: How many entries that job's matrix has, if it has one.
    entries: int | None


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _items(items: Sequence[dict[str, Any]], option: str, first: str) -> Iterator[tuple[str, dict[str, Any]]]:
    if len(items) > MOST_ITEMS:
        raise InputError(
            option, f"has {len(items)} items, and the limit is {MOST_ITEMS}. Name the folder that holds them."
        )
    for index, given in enumerate(items):
        if not given[first]:
            raise InputError(f"{option}[{index}].{first}", "is empty. Give a path.")
        yield f"{option}[{index}]", given


def _in_the_container(written: str, option: str, working_dir: str | None) -> str:
    """It keeps a last slash."""
    path = posixpath.join(working_dir or "", written)
    if not path.startswith("/") or ".." in path.split("/"):
        problem = f"{values.quoted(written)} must start with / and hold no '..'" if written else "is missing"
        raise InputError(option, f"{problem}. Give a path in the container, or set working_dir.")
    return "/" + path.lstrip("/") + ("/" if path.endswith("/.") else "")


def parse_files(items: Sequence[dict[str, Any]], option: str, working_dir: str | None) -> tuple[FileSource, ...]:
    return tuple(
        FileSource(
            where, each["src"], _in_the_container(each["dest"] or "", f"{where}.dest", working_dir), each["exclude"]
        )
        for where, each in _items(items, option, "src")
    )


def parse_artifacts(items: Sequence[dict[str, Any]], option: str, working_dir: str | None) -> tuple[Artifact, ...]:
    found: dict[str, Artifact] = {}
    for where, given in _items(items, option, "path"):
        path = posixpath.normpath(_in_the_container(given["path"], f"{where}.path", working_dir))
        if path == "/" or set(path) & set("*?"):
            raise InputError(f"{where}.path", f"{values.quoted(path)} is not one folder. Name one, such as /reports.")
        if path in found:
            raise InputError(f"{where}.path", f"{path} is {found[path].option} too. Keep one.")
        if values.looks_remote(given["dest"] or ""):
            raise InputError(
                f"{where}.dest",
                "looks like a place on another machine, and artifacts are saved where the task runs. Name a folder "
                "there; if its name has a colon, begin with ./",
            )
        found[path] = Artifact(where, path, given["dest"] or None, given["optional"])
    return tuple(found.values())


def check_inputs(inputs: Sequence[Input]) -> None:
    """Each must have a folder of its own under /inputs."""
    taken: dict[tuple[str, str], Input] = {}
    for each in inputs:
        if "/" in each.job or each.job in (".", "..") or len(each.job.encode()) > 255:
            raise InputError(
                each.artifact.option, f"{values.quoted(each.job)} cannot name a folder under {INPUTS}. Rename that job."
            )
        if (other := taken.setdefault((each.job, each.artifact.name), each)) is not each:
            raise InputError(
                f"{each.artifact.option}.path",
                f"it and {other.artifact.path} would both be {INPUTS}/{each.job}/{each.artifact.name} for the jobs "
                "that need it. Rename one folder.",
            )


def link_stays_inside(path: str, link: str) -> bool:
    """For a link in a tree whose folders are no links. A `..` after a name could follow another link out."""
    parts = [part for part in link.split("/") if part not in ("", ".")]
    ups = next((place for place, part in enumerate(parts) if part != ".."), len(parts))
    return bool(link) and not link.startswith("/") and ".." not in parts[ups:] and ups <= path.count("/")
