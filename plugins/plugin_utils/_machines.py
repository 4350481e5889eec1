"""The machines that pools create, as hosts of the run's inventory."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible import constants
from ansible.plugins.loader import connection_loader

from ..module_utils._pool import created
from ._paths import inventory_directory
from ._run_files import machines_state, run_state, unsealed


def configured_ssh_args() -> str:
    connection_loader.get("ssh", class_only=True)
    return str(constants.config.get_config_value("ssh_args", plugin_type="connection", plugin_name="ssh") or "")


def for_add_host(hosts: Mapping[str, str], task_vars: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Takes each host's pool. Ansible would leave inventory_dir empty, which users' paths are often made from."""
    variables = machines_state().variables
    return [
        {
            "inventory_dir": str(inventory_directory(task_vars)),
            **(unsealed(variables[name]) if name in variables else {}),
            "name": name,
            "groups": [created.GROUP, created.group_of(pool)],
        }
        for name, pool in hosts.items()
    ]


def remove_spent_hosts(hostvars: Any) -> None:
    """Or the user's later plays would try to reach them. Ansible has no task for this, so it is done for `hosts`."""
    state, records = machines_state(), run_state().records
    temporary = state.temporary
    if not temporary:
        return
    state.add({})
    state.requests.clear()
    for name, pool in list(temporary.items()):
        member = records[pool][1].members.get(name) if pool in records else None
        if not (member and member.counts) and (host := hostvars._inventory.hosts.get(name)):
            hostvars._inventory._inventory.remove_host(host)
            hostvars._inventory.reconcile_inventory()
        del temporary[name]
