"""Checks a hook's task file before anything changes. Ansible would end the whole run on meeting a bad one."""

from __future__ import annotations

from collections.abc import Mapping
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
        _check_tasks(loader.load_from_file(str(file), cache="none") or [])
    except (AnsibleError, OSError, ValueError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise InputError(option, f"{file} is not a usable task file: {cause}. Correct it.") from None
    return file


def _check_tasks(tasks: object) -> None:
    if not isinstance(tasks, list) or not all(isinstance(task, dict) for task in tasks):
        raise ValueError("it must be a list of tasks")
    for task in tasks:
        if "hosts" in task:
            raise ValueError("it holds a play, and a hook holds only the tasks")
        if Block.is_block(task):
            for section in _SECTIONS:
                _check_tasks(task.get(section) or [])
        else:
            ModuleArgsParser(task, collection_list=task.get("collections")).parse()
