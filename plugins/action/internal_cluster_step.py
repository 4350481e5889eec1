"""Hands the cluster playbook's steps what only Ansible knows: the inventory, the limit and the variables."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ..module_utils._control_plane import status
from ..module_utils._control_plane.hosts import first_workers, teardown
from ..module_utils._control_plane.in_cluster import finish, publishing
from ..module_utils._control_plane.recovery import restore
from ..module_utils._control_plane.rounds import choosing, planning
from ..module_utils._control_plane.state import ClusterProgress, ClusterState, Playbook
from ..module_utils._errors import MusterError
from ..module_utils._module import Result
from ..module_utils._pool.options.names import OWN
from ..module_utils._pool.options.spec import PoolSpec
from ..module_utils._run.declared import narrowed, parse_declared
from ..plugin_utils._action import plain
from ..plugin_utils._cluster_declaration import DeclarationReader
from ..plugin_utils._extra_work import only
from ..plugin_utils._pool_action import PoolAction, display
from ..plugin_utils._roles.supplies import ControllerSupplies
from ..plugin_utils._run_files import cluster_state, run_state


class ActionModule(PoolAction):
    _VALID_ARGS = frozenset(("step", "playbook"))

    def act(self, check_mode: bool) -> Result:
        step, state = self._task.args["step"], cluster_state()
        if step == "declare":
            return self._declare(state, self._task.args["playbook"])
        if step == "note_failure":
            return self._note_failure(state)
        if step == "first_workers":
            problems = {host: state.problems.get(host, []) for host in state.plays["first_workers"]}
            first_workers.refuse_unfit(self._own_pools(), problems)
            return {}
        if step == "report":
            if state.progress.exists() and (failure := state.progress.read().failure):
                raise MusterError(failure)
            return {}
        run = self.cluster_run(check_mode)
        steps: dict[str, Callable[[], Result | None]] = {
            "former": lambda: choosing.note_former_members(run),
            "choose": lambda: choosing.choose(run, ControllerSupplies(self.task_vars, self.report.warn)),
            "plan": lambda: planning.plan(run),
            "publish": lambda: publishing.publish(run),
            "passed": lambda: planning.note_passed(run),
            "close": lambda: planning.close(run),
            "square": lambda: restore.square(run, self._declared_pool),
            "remove_kubeconfig": lambda: teardown.remove_kubeconfig(run),
            "status": lambda: status.show(run, in_full=display.verbosity > 0),
            "early_addons": lambda: finish.apply_early_addons(run),
            "await_nodes": lambda: finish.await_nodes(run),
            "addons": lambda: finish.apply_addons(run),
        }
        return steps[step]() or {}

    def visible_hosts(self) -> Iterable[str]:
        return list(plain(self.task_vars["ansible_play_hosts"]))

    def _declare(self, state: ClusterState, playbook: Playbook) -> Result:
        """What is wrong with muster_cluster keeps neither the status from being shown nor the pools from healing."""
        state.clear()
        try:
            declaration = DeclarationReader(self, playbook).read()
        except MusterError as error:
            if playbook not in ("status", "reconcile"):
                raise
            self.report.warn(str(error))
            state.progress.write(ClusterProgress(failure=str(error)))
            return {}
        if declaration is None:
            return {}
        state.declare(declaration)
        state.progress.write(ClusterProgress())
        workers = first_workers.to_look_at(declaration, self._own_pools() if declaration.with_pools else [])
        state.plays["first_workers"] = list(workers)
        run_state().survey_settings.update(workers)
        return {}

    def _note_failure(self, state: ClusterState) -> Result:
        with state.progress.edit() as progress:
            progress.failure = "The control plane could not be seen to; its error is above."
        return {}

    def _own_pools(self) -> list[PoolSpec]:
        pools = narrowed(parse_declared(self.variables.anywhere("muster_pools"), self.inventory), only(self))
        return [pool.spec(None) for pool in pools if pool.provider == OWN and pool.present]

    def _declared_pool(self, name: str) -> PoolSpec | None:
        pools = parse_declared(self.variables.anywhere("muster_pools"), self.inventory)
        return next((pool.spec(None) for pool in pools if (pool.name, pool.provider) == (name, OWN)), None)
