"""Compares the files that a service should have with what a host holds."""

from __future__ import annotations

import hashlib
import json
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from .._agent import layout
from .._agent.model import Facts, Owned, Part


class Render(Protocol):
    def __call__(self, template: str, /, **variables: Any) -> str: ...


def digest_of(value: object) -> str:
    data = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(data).hexdigest()


@dataclass(frozen=True)
class Blob:
    """A file on the controller."""

    path: str
    digest: str


@dataclass(frozen=True)
class File:
    path: str
    content: str | Blob = field(repr=False)
    mode: int = 0o644
    #: The service reads it only when it starts.
    restarts: bool = False
    secret: bool = False
    #: Somebody else's file of this name is left alone.
    yields: bool = False
    #: The content without what only registration reads.
    restart_content: str | None = field(default=None, repr=False)

    @property
    def digest(self) -> str:
        return self.content.digest if isinstance(self.content, Blob) else digest_of(self.content.encode())

    @property
    def restart_hash(self) -> str:
        return self.digest if self.restart_content is None else digest_of(self.restart_content.encode())


@dataclass(frozen=True)
class WantedPart:
    name: str
    files: list[File]
    notes: dict[str, Any] = field(repr=False)
    #: Anything else whose change calls for a restart.
    also_reads: object = None
    #: Our files that from now on are somebody else's.
    abandons: tuple[str, ...] = ()


@dataclass
class ServiceChange:
    name: str
    part: Part | None = field(repr=False)
    write: list[File] = field(default_factory=list)
    remove: list[str] = field(default_factory=list)
    #: The paths that differ in more than what registration reads.
    changed: list[str] = field(default_factory=list)
    restart: bool = False
    #: Other people's files that stand in the way.
    conflicts: list[str] = field(default_factory=list)


def _is_shared(path: str) -> bool:
    in_shared_place = posixpath.dirname(path) in layout.SHARED_DIRECTORIES or path.startswith(f"{layout.REGISTRIES}/")
    return in_shared_place or path == layout.CONTAINERD_CONFIG


def _replaced(path: str, owned: Mapping[str, Owned], facts: Facts) -> bool:
    """Whether somebody has put their own file where ours was."""
    differs = path in facts.files and facts.files[path]["digest"] != owned[path]["digest"]
    return differs and _is_shared(path) and not facts.interrupted


def compare(wanted: WantedPart, facts: Facts) -> ServiceChange:
    before = facts.parts.get(wanted.name) or Part(files={}, stamp=None, notes={})
    owned = before["files"]
    inputs_hash = digest_of(
        [{file.path: file.restart_hash for file in wanted.files if file.restarts}, wanted.also_reads]
    )
    part = Part(files={}, stamp=inputs_hash, notes=wanted.notes)
    change = ServiceChange(wanted.name, part, restart=inputs_hash != before["stamp"])
    for file in wanted.files:
        path, seen, ours = file.path, facts.files.get(file.path), owned.get(file.path)
        if file.yields and seen and (not ours or _replaced(path, owned, facts)):
            continue
        guarded = _is_shared(path) and posixpath.dirname(path) != layout.CNI_BIN and path != layout.CONTAINERD_CONFIG
        if guarded and seen and not ours and seen["digest"] != file.digest:
            change.conflicts.append(path)
        # A kubelet that was taken over must not come back when ours goes.
        restores = _is_shared(path) or wanted.name == "containerd"
        part["files"][path] = Owned(
            digest=file.digest, essence=file.restart_hash, secret=file.secret, restores=restores
        )
        intact = bool(seen and ours and seen["digest"] == ours["digest"])
        proper = bool(seen and seen["mode"] == file.mode and seen["root"])
        if not (ours and intact and proper and ours["digest"] == file.digest):
            change.write.append(file)
        if not (ours and intact and proper and ours["essence"] == file.restart_hash):
            change.changed.append(path)
        change.restart |= file.restarts and not intact
    unwanted = [path for path in owned if path not in part["files"]]
    change.remove = [path for path in unwanted if path not in wanted.abandons and not _replaced(path, owned, facts)]
    change.changed += unwanted
    return change


def removal(name: str, facts: Facts) -> ServiceChange:
    change = compare(WantedPart(name, [], {}), facts)
    return ServiceChange(name, None, remove=change.remove, changed=change.changed)


def diffs(change: ServiceChange, facts: Facts) -> list[dict[str, str]]:
    """For --diff. Neither a secret nor somebody else's file is shown, nor the source of the collection's programs."""
    owned = facts.parts[change.name]["files"] if change.name in facts.parts else {}

    def before(path: str) -> str:
        if path not in facts.files:
            return ""
        if path not in owned or _replaced(path, owned, facts):
            return "(somebody else's file)\n"
        shown = path in facts.texts and "\0" not in facts.texts[path] and not path.endswith(".py")
        return facts.texts[path] if shown else "(secret)\n" if owned[path]["secret"] else _named(owned[path]["digest"])

    def after(file: File) -> str:
        if file.secret:
            return "(secret, changed)\n"
        return _named(file.digest) if isinstance(file.content, Blob) or file.path.endswith(".py") else file.content

    texts = {**{file.path: after(file) for file in change.write}, **dict.fromkeys(change.remove, "")}
    return [
        {"before_header": path, "after_header": path, "before": before(path), "after": text}
        for path, text in texts.items()
    ]


def _named(digest: str) -> str:
    return f"(file with sha256 {digest})\n"
