"""Finds the files that users name by a relative path."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def _inventories(task_vars: Mapping[str, Any]) -> list[Path]:
    sources = [Path(source) for source in task_vars.get("ansible_inventory_sources") or [] if os.path.exists(source)]
    own = [Path(task_vars["inventory_dir"])] if task_vars.get("inventory_dir") else []
    return [each.absolute() for each in (*own, *(source if source.is_dir() else source.parent for source in sources))]


def inventory_directory(task_vars: Mapping[str, Any]) -> Path:
    """Or else the working directory. Never the playbook's, which an upgrade of the collection deletes."""
    return next(iter(_inventories(task_vars)), Path.cwd())


def search_directories(task_vars: Mapping[str, Any]) -> list[Path]:
    """Beside the inventory, its parent, then where Ansible looks.

    The inventory comes first because in our playbooks `playbook_dir` is the installed collection.
    """
    inventories = _inventories(task_vars)
    ansibles = [Path(base) / sub for base in task_vars.get("ansible_search_path") or [] for sub in ("files", "")]
    ordered = [*inventories, *(directory.parent for directory in inventories), *ansibles, Path.cwd()]
    return list(dict.fromkeys(directory.absolute() for directory in ordered))


def locate(written: str, task_vars: Mapping[str, Any]) -> Path | None:
    """The controller's file or directory of that name, if there is one."""
    path = Path(os.path.expanduser(written.strip()))
    candidates = [path] if path.is_absolute() else [base / path for base in search_directories(task_vars)]
    return next((candidate for candidate in candidates if os.path.exists(candidate)), None)


def place_for(written: str, task_vars: Mapping[str, Any]) -> Path:
    """For a file that may have to be made. Then that is done beside the inventory."""
    return locate(written, task_vars) or inventory_directory(task_vars) / os.path.expanduser(written.strip())


def with_located_credentials(args: Mapping[str, Any], task_vars: Mapping[str, Any]) -> dict[str, Any]:
    """Connection options with their relative paths made absolute. A path that is not found stays, to be reported."""
    located = dict(args)
    for option in ("kubeconfig", "ca_cert", "client_cert", "client_key"):
        written = args.get(option)
        if isinstance(written, str) and written and "\n" not in written:
            parts = filter(None, written.split(os.pathsep))
            located[option] = os.pathsep.join(str(locate(part, task_vars) or part) for part in parts)
    return located


def with_located_source(entry: Mapping[str, Any], task_vars: Mapping[str, Any]) -> dict[str, Any]:
    """The add-on with the path of its manifest or chart made absolute. One that is not found stays, to be reported."""
    located = dict(entry)
    for option in ("manifest",) if entry.get("repo") else ("manifest", "chart"):
        written = entry.get(option)
        if isinstance(written, str) and written.strip() and "://" not in written:
            located[option] = str(locate(written, task_vars) or written)
    return located
