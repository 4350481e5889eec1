"""Makes the relative paths in jobs' `files` and `artifacts` absolute. What is misshapen stays, to be reported."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..module_utils._errors import InputError
from ..module_utils._values import looks_remote, quoted
from ._paths import search_directories


def beside_the_inventory(task_vars: Mapping[str, Any]) -> Path:
    """Never within an inventory's folder, where Ansible would read a report as more inventory."""
    sources = [
        Path(each).absolute() for each in task_vars.get("ansible_inventory_sources") or [] if os.path.exists(each)
    ]
    return sources[0].parent if sources else Path.cwd()


def with_located_files(options: Any, task_vars: Mapping[str, Any], home: Path) -> Any:
    """For a job, a list of them, or a set's options. A `dest` is relative to `home`."""

    def found(written: str) -> str:
        path = os.path.expanduser(written.strip())
        candidates = [] if os.path.isabs(path) else [base / path for base in search_directories(task_vars)]
        existing = list(filter(os.path.exists, candidates))
        if len(places := dict.fromkeys(map(os.path.realpath, existing))) > 1:
            raise InputError(
                "files",
                f"{quoted(written)} is ambiguous: it could be {' or '.join(places)}. Write the "
                'whole path, which may begin with "{{ inventory_dir }}" or "{{ playbook_dir }}".',
            )
        is_contents = os.path.basename(path) in ("", ".", "..")
        return f"{existing[0]}{'/' * is_contents}" if existing else written

    def at_home(dest: str) -> str:
        return dest if looks_remote(dest) else str(home / os.path.expanduser(dest.strip()))

    if isinstance(options, list):
        return [with_located_files(each, task_vars, home) for each in options]
    if not isinstance(options, dict):
        return options
    changes: dict[str, Callable[[Any], Any]] = {
        "files": lambda value: _changed(value, "src", found, is_also_text=True),
        "artifacts": lambda value: _changed(value, "dest", at_home),
        **dict.fromkeys(("jobs", "defaults"), lambda value: with_located_files(value, task_vars, home)),
    }
    return {key: changes[key](value) if key in changes else value for key, value in options.items()}


def _changed(value: Any, key: str, change: Callable[[str], str], *, is_also_text: bool = False) -> Any:
    if isinstance(value, list):
        return [_changed(each, key, change, is_also_text=is_also_text) for each in value]
    if isinstance(value, dict) and key in value:
        return {**value, key: _changed(value[key], key, change, is_also_text=True)}
    return change(value) if is_also_text and isinstance(value, str) and value.strip() else value


def declared_jobs(muster_jobs: Any, task_vars: Mapping[str, Any]) -> Any:
    return with_located_files(muster_jobs, task_vars, beside_the_inventory(task_vars))
