"""The controller's steps of the playbook `verify`."""

from __future__ import annotations

from collections.abc import Iterable

from ..module_utils._control_plane import verify
from ..module_utils._module import Result
from ..plugin_utils._action import plain
from ..plugin_utils._pool_action import PoolAction
from ..plugin_utils._run_files import verify_state


class ActionModule(PoolAction):
    _VALID_ARGS = frozenset(("step",))

    def act(self, check_mode: bool) -> Result:
        if self._task.args["step"] == "begin":
            self.variables.check_spelling()
            verify.begin(self.connect(), verify_state(), self.inventory.visible, self.report)
        else:
            verify.finish(self.connect(), verify_state(), self.report)
        return {}

    def visible_hosts(self) -> Iterable[str]:
        return list(plain(self.task_vars["ansible_play_hosts"]))
