"""Checks a hook's task file before anything changes. Ansible would end the whole run on meeting a bad one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.mod_args import ModuleArgsParser
from ansible.playbook.block import Block

from ..module_utils._errors import InputError
from ._paths import locate

_SECTIONS = ("block", "rescue", "always")


def find_hook(written: str, option: str, task_vars: Mapping[str, Any], loader: DataLoader) -> Path:
    file = locate(written, task_vars)
    if file is None or not file.is_file():
        raise InputError(option, f"there is no file {written} beside the inventory or the playbook. Correct the path.")
    try:
        _check_tasks(list(_tasks(loader.load_from_file(str(file), cache="none") or [])), file, task_vars)
    except (AnsibleError, OSError, ValueError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise InputError(option, f"{file} is not a usable task file: {cause}. Correct it.") from None
    return file


def _tasks(written: object) -> Iterator[tuple[str, dict[str, Any], dict[str, Any]]]:
    """Each task's action without its collection, its arguments, and the task itself."""
    if not isinstance(written, list) or not all(isinstance(task, dict) for task in written):
        raise ValueError("it must be a list of tasks")
    for task in written:
        if "hosts" in task:
            raise ValueError("it holds a play, and a hook holds only the tasks")
        if Block.is_block(task):
            for section in _SECTIONS:
                yield from _tasks(task.get(section) or [])
        else:
            action, arguments, _ = ModuleArgsParser(task, collection_list=task.get("collections")).parse()
            yield str(action).rpartition(".")[2], arguments, task


def _check_tasks(
    tasks: list[tuple[str, dict[str, Any], dict[str, Any]]], file: Path, task_vars: Mapping[str, Any]
) -> None:
    may_bring_handlers = any(action.startswith(("include_", "import_")) for action, _, _ in tasks)
    for action, arguments, task in tasks:
        named = str(arguments.get("file") or arguments.get("_raw_params") or "")
        if action == "meta" and named in ("end_host", "end_batch", "end_play"):
            raise ValueError(f"meta: {named} would end the wave with its nodes cordoned; use fail or when")
        if "notify" in task and not may_bring_handlers:
            raise ValueError("it notifies a handler, and only a role that it includes could bring one")
        is_certain = action == "import_tasks" or (action == "include_tasks" and "when" not in task)
        if is_certain and "{{" not in named and not ((file.parent / named).exists() or locate(named, task_vars)):
            raise ValueError(f"it includes {named}, which does not exist")
