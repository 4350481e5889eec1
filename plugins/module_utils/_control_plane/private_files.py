"""The folders on the controller that hold a cluster's kubeconfig and backups."""

from __future__ import annotations

import os
import re
from pathlib import Path

from .._errors import InputError, MusterError
from .._values import looks_remote, quoted
from .config.spec import HOME


def local_path(written: str, option: str) -> str:
    """With its environment variables filled in. Taken as it is, such text would name a folder beside the inventory."""
    path = os.path.expanduser(os.path.expandvars(written.strip()))
    if looks_remote(path):
        problem = "looks like a place on another machine, and only this one is written to. Mount it, and name the mount"
    elif re.search(r"^~|\$[{\w]", path):
        problem = "names a user or an environment variable that the controller does not have. Write the whole path"
    else:
        return path
    raise InputError(
        option, f"{quoted(written)} {problem}. If an earlier run has made a folder of that name, it holds secrets."
    )


def check_writable(path: Path, option: str) -> None:
    """For a folder that may still have to be made."""
    existing = next(parent for parent in (path.resolve(), *path.resolve().parents) if parent.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(option, f"{path} cannot be written. Name a path in a folder that you own.")


def make_folder(folder: Path, *patterns: str) -> None:
    """For secret files whose names match these patterns of git's. Call it before the first is written.

    The user may keep other files there, so a folder that exists keeps its mode, and git goes on seeing those.
    """
    try:
        _make_folder(folder, patterns)
    except OSError as error:
        raise MusterError(
            f"{folder} is to hold secrets, and cannot be hidden from git ({error.filename}: {error.strerror}). "
            "Name a folder that you own."
        ) from None


def _make_folder(folder: Path, patterns: tuple[str, ...]) -> None:
    is_new = not folder.exists()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for own in (each for each in (folder, folder.parent) if each.parent.name == HOME):
        own.chmod(0o700)
        (own / ".gitignore").write_text("*\n")
        return
    file = folder / ".gitignore"
    before = file.read_text(errors="replace") if file.exists() else ""
    wanted = [f"/{pattern}" for pattern in (*patterns, *([file.name] if is_new else []))]
    if missing := [line for line in wanted if line not in before.splitlines()]:
        with file.open("a") as ignored:
            ignored.write("\n" * bool(before and not before.endswith("\n")) + "".join(f"{line}\n" for line in missing))


def literally(name: str) -> str:
    """As a pattern of git's."""
    return re.sub(r"[\\*?\[ ]", r"\\\g<0>", name)
