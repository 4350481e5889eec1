"""What the playbooks' steps on the controller share."""

from __future__ import annotations

import multiprocessing
import os
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils import _values as values
from ..module_utils._clients.kubernetes import Cluster
from ..module_utils._cluster.lock import Holder
from ..module_utils._module import Module, Reporter, Result
from . import _journal as journal
from ._action import end_with_parent, plain
from ._connection import connection_options, named_cluster
from ._inventory import PlayInventory
from ._variables import PlaybookVariables

display = Display()


class PoolAction(ActionBase):
    """Always runs on the controller, whichever host the play has it run for."""

    _requires_connection = False

    def act(self, check_mode: bool) -> Result:
        raise NotImplementedError

    def visible_hosts(self) -> Iterable[str]:
        return [str(self.task_vars["inventory_hostname"])]

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> Result:
        end_with_parent()
        self.task_vars = task_vars or {}
        super().run(tmp, self.task_vars)
        self.report = Reporter(display.display)
        module = Module({}, lambda _params, check_mode, _report: self._begin_and_act(check_mode))
        result = module.execute({}, self.report, check_mode=bool(self._task.check_mode), diff=bool(self._task.diff))
        for warning in self.report.warnings:
            display.warning(warning)
        journal.note(self.step, result, self.report, check_mode=bool(self._task.check_mode), playbook=self.playbook)
        return result

    def _begin_and_act(self, check_mode: bool) -> Result:
        if self.playbook:
            journal.begin(self.variables.own("muster_report"), self.playbook)
        return self.act(check_mode)

    @property
    def step(self) -> str:
        return str(self._task.args.get("step", ""))

    @property
    def playbook(self) -> str:
        """Only for a step that may be a run's first."""
        return str(self._task.args.get("playbook", ""))

    @cached_property
    def inventory(self) -> PlayInventory:
        return PlayInventory(self.task_vars, self._templar, self._loader, self.visible_hosts())

    @cached_property
    def variables(self) -> PlaybookVariables:
        return PlaybookVariables(self.task_vars, self._templar, self.inventory, self.report.warn)

    def flag(self, name: str) -> bool:
        return values.boolean(self.variables.for_pools(name) or False, name)

    @staticmethod
    def holder() -> Holder:
        """This process ends with the task. A lock belongs to ansible-playbook, which forked it."""
        parent = multiprocessing.parent_process()
        return Holder.of((parent and parent.pid) or os.getpid())

    def connect(self) -> Cluster:
        """To the pools' cluster, for a task that no step of the pools playbook comes before."""
        cluster = named_cluster(self.variables.for_pools, self.task_vars)
        return Cluster.connect(connection_options(cluster, self.report.secrets))

    def why_it_failed(self, host: str) -> str | None:
        """Ansible keeps no result for a task whose host was unreachable."""
        result, task = (
            plain(self.inventory.definitions(host).get(f"ansible_failed_{name}")) or {} for name in ("result", "task")
        )
        if not result:
            return None
        if result.get("_ansible_no_log") or task.get("no_log"):
            return "no_log hides why"
        items = result["results"] if isinstance(result.get("results"), list) else []
        result = next((item for item in items if isinstance(item, dict) and item.get("failed")), result)
        said = str(result.get("stderr") or "").strip().rpartition("\n")[2]
        return " ".join(filter(None, [str(result.get("msg") or ""), said])) or "see above"
