"""Hands the pools playbook's steps what only Ansible knows: the inventory, the limit and the hosts' results."""

from __future__ import annotations

import multiprocessing
import os
import uuid
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from ..module_utils import _values as values
from ..module_utils._cluster.lock import Holder
from ..module_utils._kapsule.declared import declared_secrets
from ..module_utils._module import Result
from ..module_utils._run.pools import PoolsRun, Variables
from ..module_utils._run.status import show_status
from ..plugin_utils._action import plain
from ..plugin_utils._connection import POOLS_CLUSTER, connection_options, named_cluster
from ..plugin_utils._pool_action import PoolAction
from ..plugin_utils._run_files import keep, kept

_VARIABLES = "the pools' variables"
_VISIBLE = "the hosts within the limit"


class ActionModule(PoolAction):
    _VALID_ARGS = frozenset(("step",))

    def act(self, check_mode: bool) -> Result:
        step = self._task.args["step"]
        if step == "status":
            return show_status(self.connect(), self.report)
        if step == "declare":
            self._read_variables()
        run = self._pools_run(check_mode)
        if step == "declare":
            return run.declare()
        if step == "plan":
            surveys = {host: self.inventory.variable(host, "__kubelet_survey") for host in self._agenda["survey"]}
            return run.plan(self._agenda, surveys)
        if step == "finish":
            return run.finish(self._agenda)
        visits = self._visits()
        if step == "open":
            # The id tells this wave's failures from those that an earlier play left on the same hosts.
            return {**run.open_wave(self._agenda, list(visits.values())), "id": uuid.uuid4().hex}
        failures = {host: why for host, visit in visits.items() if visit["tasks_from"] and (why := self._failure(host))}
        return run.close_wave(list(visits.values()), failures, plain(self.task_vars["__muster_opened"]["heartbeats"]))

    def visible_hosts(self) -> Iterable[str]:
        first = self._task.args["step"] in ("declare", "status")
        return list(plain(self.task_vars["ansible_play_hosts"]) if first else kept(_VISIBLE))

    @property
    def _reconciling(self) -> bool:
        return "__muster_reconcile" in self.task_vars

    @cached_property
    def _agenda(self) -> dict[str, Any]:
        return dict(plain(self.task_vars["hostvars"]["localhost"]["__muster_agenda"]))

    def _read_variables(self) -> None:
        """Once for the whole run, since its later steps run for other hosts, which may have other variables."""
        self.variables.warn_of_misspellings()
        variables = Variables()
        if not self._reconciling:
            variables = Variables(
                self.variables.declaration("muster_pools"),
                self.variables.anywhere("muster_jobs") if "__muster_site" in self.task_vars else None,
                values.boolean(self.variables.for_pools("muster_force_unlock") or False, "muster_force_unlock"),
            )
        keep(_VARIABLES, variables)
        keep(_VISIBLE, list(self.inventory.visible))
        keep(POOLS_CLUSTER, named_cluster(self.variables.for_pools, self.task_vars))

    def _pools_run(self, check_mode: bool) -> PoolsRun:
        variables: Variables = kept(_VARIABLES)
        self.report.secrets.add(*declared_secrets(variables.muster_pools))
        # This process ends with the task. The lock belongs to ansible-playbook, which forked it.
        parent = multiprocessing.parent_process()
        return PoolsRun(
            connection=connection_options(kept(POOLS_CLUSTER), self.report.secrets),
            variables=variables,
            inventory=self.inventory,
            holder=Holder.of((parent and parent.pid) or os.getpid()),
            mode="reconcile" if self._reconciling else "playbook",
            check_mode=check_mode,
            report=self.report,
        )

    def _visits(self) -> dict[str, Any]:
        """Those of the wave that this batch of hosts stands for."""
        visits = self._agenda["rounds"][int(self.task_vars["__muster_round"])]["visit"]
        wave = visits[self.task_vars["inventory_hostname"]]["wave"]
        return {host: visit for host, visit in visits.items() if visit["wave"] == wave}

    def _failure(self, host: str) -> str:
        """Why the kubelet role did not succeed on the host, if it did not."""
        if host not in self.task_vars["ansible_play_batch"]:
            return "it dropped out of the play"
        noted = self.inventory.variable(host, "__muster_failure")
        return str(noted["msg"]) if noted and noted["id"] == self.task_vars["__muster_opened"]["id"] else ""
