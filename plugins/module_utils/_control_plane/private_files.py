"""The folders on the controller that hold a cluster's kubeconfig and backups."""

from __future__ import annotations

import os
from pathlib import Path

from .._errors import InputError
from .config.spec import HOME


def check_writable(path: Path, option: str) -> None:
    """For a file or folder that may still have to be made."""
    existing = next(parent for parent in (path.resolve(), *path.resolve().parents) if parent.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(option, f"{path} cannot be written. Name a path in a folder that you own.")


def make_folder(folder: Path) -> None:
    """The cluster's own folder is private, and hidden from git."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for own in (each for each in (folder, folder.parent) if each.parent.name == HOME):
        own.chmod(0o700)
        (own / ".gitignore").write_text("*\n")
