"""Checks the reconciler role's variables and its host, and words them for systemd."""

from __future__ import annotations

import contextlib
import re

from ..module_utils import _values as values
from ..module_utils._errors import InputError, MusterError
from ..module_utils._module import Result
from ..module_utils._run.declared import pools_with_machine
from ..plugin_utils._pool_action import PoolAction
from ..plugin_utils._roles.templates import unit_argument, unit_value
from ..plugin_utils._variables import Disagreement

_ENVIRONMENT = {"LC_ALL": "C.UTF-8", "ANSIBLE_INVENTORY_UNPARSED_FAILED": "true"}


def _line(value: object, option: str) -> str:
    written = values.text(value, option)
    if not written.isprintable():
        raise InputError(option, "holds a line break or another control character. Write it on one line.")
    return written


class ActionModule(PoolAction):
    """It sees only its own host, since management hosts of one play may each look after another cluster."""

    def act(self, check_mode: bool) -> Result:
        if values.choice(self.variables.own("reconciler_state"), "reconciler_state", ("present", "absent")) == "absent":
            return {"present": False}
        command = self._command()
        environment = {**_ENVIRONMENT, **self._environment()}
        user = _line(self.variables.own("reconciler_user"), "reconciler_user").strip()
        if not re.fullmatch(r"\w[\w.@-]*", user, re.ASCII):
            raise InputError("reconciler_user", f"{values.quoted(user)} is not a user name. Name an existing user.")
        result = {
            "present": True,
            "command": command,
            "environment": environment,
            "user": user,
            "interval": values.timeout(self.variables.own("reconciler_interval"), "reconciler_interval"),
            "timeout": values.timeout(self.variables.own("reconciler_timeout"), "reconciler_timeout"),
            # env finds a bare command name in the PATH that reconciler_environment may set.
            "exec_start": " ".join(map(unit_argument, ["/usr/bin/env", *command])),
            "assignments": [
                '"' + re.sub(r'["\\]', r"\\\g<0>", unit_value(f"{name}={value}")) + '"'
                for name, value in sorted(environment.items())
            ],
        }
        # Where other hosts' variables name several clusters, nothing says which of them this timer is for.
        with contextlib.suppress(Disagreement):
            self._refuse_a_pools_machine()
        return result

    def _command(self) -> list[str]:
        inventories = values.sequence(self.variables.own("reconciler_inventory"), "reconciler_inventory")
        if not inventories:
            raise InputError("reconciler_inventory", "is missing. Give the inventory's path on the management host.")
        command = [_line(self.variables.own("reconciler_ansible_playbook"), "reconciler_ansible_playbook")]
        command.append("muster.kube.reconcile")
        for inventory in (_line(item, "reconciler_inventory") for item in inventories):
            if not inventory.startswith(("/", "~")):
                raise InputError("reconciler_inventory", f"{values.quoted(inventory)} is relative. Give its full path.")
            command.append(f"--inventory={inventory}")
        extra = values.sequence(self.variables.own("reconciler_extra_args"), "reconciler_extra_args")
        return [*command, *(_line(item, "reconciler_extra_args") for item in extra)]

    def _environment(self) -> dict[str, str]:
        given = values.mapping(self.variables.own("reconciler_environment"), "reconciler_environment")
        for name in given:
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                raise InputError("reconciler_environment", f"{values.quoted(name)} cannot name a variable. Correct it.")
        return {name: _line(value, f"reconciler_environment.{name}") for name, value in given.items()}

    def _refuse_a_pools_machine(self) -> None:
        host = str(self.task_vars["inventory_hostname"])
        connect = self.connect if self.variables.for_pools("muster_kubeconfig") else None
        pools = pools_with_machine(host, self.variables.anywhere("muster_pools"), self.inventory, connect)
        if pools:
            raise MusterError(
                f"{host} is one of the machines of pool '{pools[0]}', so the reconciler would go down with what it "
                "should heal. Install it on a management host."
            )
