from __future__ import annotations

from typing import Any

from ansible.utils.display import Display

from ..module_utils._errors import InputError
from ..module_utils._job.options.declared import parse_declared
from ..module_utils._module import Result
from ..module_utils._values import listed
from ..modules.internal_job_declared import MODULE
from ..plugin_utils._action import InProcessAction, plain
from ..plugin_utils._connection import kubeconfig_in_use, named_kubeconfig
from ..plugin_utils._inventory import PlayInventory
from ..plugin_utils._job_paths import declared_jobs
from ..plugin_utils._run_files import cluster_state
from ..plugin_utils._variables import PlaybookVariables


class ActionModule(InProcessAction):
    """Takes the module's options from the playbook's variables."""

    module = MODULE

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> Result:
        task_vars = task_vars or {}
        if cluster_state().is_gone:
            return {"changed": False}
        inventory = PlayInventory(task_vars, self._templar, self._loader, plain(task_vars["ansible_play_hosts"]))
        variables = PlaybookVariables(task_vars, self._templar, inventory, Display().warning)
        wanted = ("context", "pools") if self._task.check_mode else ("context",)
        try:
            variables.check_spelling()
            found = {"jobs": declared_jobs(variables.declaration("muster_jobs"), task_vars)}
            if found["jobs"]:
                if self._task.check_mode and cluster_state().awaits_building:
                    names = [job.name for job in parse_declared(found["jobs"]).jobs if job.present]
                    Display().display(f"Jobs that would run: {listed(names)}")
                    return {"changed": bool(names)}
                found["kubeconfig"] = kubeconfig_in_use(named_kubeconfig(variables.anywhere, task_vars))
                found.update({option: variables.anywhere(f"muster_{option}") for option in wanted})
        except InputError as error:
            return {"changed": False, "failed": True, "msg": str(error)}
        self._task.args.update({option: value for option, value in found.items() if value is not None})
        return super().run(tmp, task_vars)
