from __future__ import annotations

import contextlib
from typing import Any

from ansible.utils.display import Display

from ..module_utils._clients.kubernetes import Cluster
from ..module_utils._cluster import history
from ..module_utils._errors import InputError, MusterError
from ..module_utils._job.cron_jobs import list_schedules
from ..module_utils._job.options.declared import SET_NAME, parse_declared
from ..module_utils._module import Result
from ..module_utils._reports import Planned
from ..module_utils._values import listed
from ..modules.internal_job_declared import MODULE
from ..plugin_utils import _journal as journal
from ..plugin_utils._action import InProcessAction, plain
from ..plugin_utils._connection import connection_options, kubeconfig_in_use, named_cluster, named_kubeconfig
from ..plugin_utils._inventory import PlayInventory
from ..plugin_utils._job_paths import declared_jobs
from ..plugin_utils._pool_action import PoolAction
from ..plugin_utils._run_files import cluster_state, run_state
from ..plugin_utils._variables import PlaybookVariables


class ActionModule(InProcessAction):
    """Takes the module's options from the playbook's variables."""

    module = MODULE

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> Result:
        task_vars, check_mode = task_vars or {}, bool(self._task.check_mode)
        try:
            result = self._run_the_jobs(tmp, task_vars, check_mode=check_mode)
        except InputError as error:
            result = {"changed": False, "failed": True, "msg": str(error)}
        journal.note("jobs", result, self.report, check_mode=check_mode, playbook="jobs")
        return result

    def _run_the_jobs(self, tmp: str | None, task_vars: dict[str, Any], *, check_mode: bool) -> Result:
        state = cluster_state()
        if state.is_gone:
            return {"changed": False}
        inventory = PlayInventory(task_vars, self._templar, self._loader, plain(task_vars["ansible_play_hosts"]))
        variables = PlaybookVariables(task_vars, self._templar, inventory, Display().warning)
        journal.begin(variables.own("muster_report"), "jobs")
        variables.check_spelling()
        found = {"jobs": declared_jobs(variables.declaration("muster_jobs"), task_vars)}
        if check_mode and state.awaits_building:
            names = [job.name for job in parse_declared(found["jobs"]).jobs if job.present]
            self.report.plan += [Planned("jobs", "run", reason=name) for name in names]
            self.report.progress(f"Jobs that would run: {listed(names) or 'none'}")
            return {"changed": bool(names)}
        # Under `site`, the steps before have reached a cluster.
        is_site = run_state().progress.exists() and (run_state().progress.read().active or state.round.exists())
        if found["jobs"] or is_site:
            found["kubeconfig"] = kubeconfig_in_use(named_kubeconfig(variables.anywhere, task_vars))
            found["context"] = variables.anywhere("muster_context")
            found["pools"] = variables.anywhere("muster_pools") if check_mode else None
        self._task.args.update({option: value for option, value in found.items() if value is not None})
        result = super().run(tmp, task_vars)
        if (found["jobs"] or is_site) and (not result.get("failed") or "jobs" in result):
            with contextlib.suppress(MusterError):
                cluster = Cluster.connect(
                    connection_options(named_cluster(variables.anywhere, task_vars), self.report.secrets)
                )
                self._look_back(cluster, found["jobs"], result, is_listed=is_site and not check_mode)
        return result

    def _look_back(self, cluster: Cluster, muster_jobs: object, result: Result, *, is_listed: bool) -> None:
        declared = {job.name for job in parse_declared(muster_jobs).jobs}
        scheduled = (each["name"] for each in list_schedules(cluster, None) if each["set"] == SET_NAME)
        self.report.left_alone(SET_NAME, (f"the schedule {name}" for name in scheduled if name not in declared))
        if is_listed and (result["changed"] or result.get("failed")):
            history.note(cluster, PoolAction.holder(), "site", "jobs", result["msg"] if result.get("failed") else None)
