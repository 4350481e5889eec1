"""Which Python runs the collection's code on a host."""

from __future__ import annotations

from typing import Any

from ansible import constants


def found_quietly(task_vars: dict[str, Any]) -> dict[str, Any]:
    """By default Ansible warns that it may find another Python later. Any will do, since only its library is used."""
    _, origin = constants.config.get_config_value_and_origin("INTERPRETER_PYTHON", variables=task_vars)
    return {**task_vars, "ansible_python_interpreter": "auto_silent"} if origin == "default" else task_vars
