"""Hands a wave's tasks what only Ansible knows: the host that a task runs for, and why one failed."""

from __future__ import annotations

from collections.abc import Callable

from ..module_utils._clients.kubernetes import Cluster
from ..module_utils._control_plane.execution.turns import TurnTasks
from ..module_utils._module import Result
from ..module_utils._run.waves.wave_tasks import PoolWaves, WaveTasks
from ..plugin_utils._action import plain
from ..plugin_utils._connection import cluster_run, connection_options
from ..plugin_utils._pool_action import PoolAction
from ..plugin_utils._run_files import run_state


class ActionModule(PoolAction):
    _VALID_ARGS = frozenset(("step", "task", "round"))

    def act(self, check_mode: bool) -> Result:
        state, args = run_state(), plain(self._task.args)
        settings = state.settings.read()
        if settings.control_plane:
            tasks: WaveTasks = TurnTasks(cluster_run(self.report), int(args["round"]) if "round" in args else None)
        else:
            cluster = Cluster.connect(connection_options(settings.cluster, self.report.secrets))
            tasks = PoolWaves(state, settings, cluster, self.report)
        host = str(self.task_vars["inventory_hostname"])
        steps: dict[str, Callable[[], Result]] = {
            "start": lambda: tasks.start(str(args["round"]), host),
            "run": lambda: tasks.run(args["task"]),
            "begin_hook": lambda: tasks.begin_hook(args["task"], host),
            "end_hook": lambda: tasks.end_hook(args["task"], host),
            "end_round": lambda: tasks.end_round(args["task"]),
            "note_failure": lambda: tasks.note_failure(args["task"], host, self.why_it_failed),
            "recover": tasks.recover,
            "close": tasks.close,
            "report": lambda: tasks.report_errors(host),
        }
        return steps[args["step"]]()
