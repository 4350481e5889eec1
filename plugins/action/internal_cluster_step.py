"""Hands the cluster playbook's tasks what only Ansible knows: the inventory, the limit and the variables."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial

from ..module_utils._clients.kubernetes import Unreachable
from ..module_utils._cluster import history
from ..module_utils._control_plane import observe, status
from ..module_utils._control_plane.declaration import SCOPES, Declaration, Scope
from ..module_utils._control_plane.execution import first_workers, on_controller, paths, rounds
from ..module_utils._control_plane.execution.state import ClusterState, Progress
from ..module_utils._control_plane.in_cluster import finish
from ..module_utils._control_plane.planning.control_plane import ControlPlane
from ..module_utils._errors import MusterError
from ..module_utils._module import Result
from ..module_utils._pool.options.names import OWN
from ..module_utils._pool.options.spec import PoolSpec
from ..module_utils._run.declared import machines_by_pool, narrowed, parse_declared
from ..plugin_utils import _journal as journal
from ..plugin_utils._action import plain
from ..plugin_utils._backup_choice import with_the_chosen_backup
from ..plugin_utils._cluster_declaration import DeclarationReader
from ..plugin_utils._connection import cluster_run
from ..plugin_utils._extra_work import only
from ..plugin_utils._pool_action import PoolAction, display
from ..plugin_utils._roles.supplies import ControllerSupplies
from ..plugin_utils._roles.templates import render
from ..plugin_utils._run_files import cluster_state, run_state

#: The steps that change the cluster after the rounds, and what the list of runs calls each.
_AFTER_THE_LOCK = {"early_addons": "add-ons", "await_nodes": "the nodes and DNS", "addons": "add-ons and users"}


class ActionModule(PoolAction):
    _VALID_ARGS = frozenset(("step", "playbook", "number"))

    def act(self, check_mode: bool) -> Result:
        step, state = self._task.args["step"], cluster_state()
        if step == "declare":
            return self._declare(state, SCOPES[self._task.args["playbook"]], check_mode)
        if step == "report":
            if failure := state.progress.read().failure:
                raise MusterError(failure)
            return {}
        run = cluster_run(self.report)
        steps: dict[str, Callable[[], Result | None]] = {
            "former": lambda: observe.find_former_members(run),
            "open_backup": self._open_backup,
            "rotated": lambda: rounds.insist_on_the_rotation(run),
            "first_workers": self._check_first_workers,
            "plan_paths": lambda: state.paths.update(
                paths.requests(ControlPlane(observe.snapshot_of(run), run.declaration))
            ),
            "judge_paths": lambda: paths.refuse_broken(dict(state.paths.items()), dict(state.heard.items())),
            "decide": lambda: rounds.decide(run, ControllerSupplies(self.task_vars, self.report.warn)),
            "plan": lambda: rounds.plan(run),
            "take": lambda: on_controller.take(run, int(self._task.args["number"]), self._declared_pool),
            "passed": lambda: rounds.note_passed(run),
            "close": lambda: rounds.close(run),
            "note_failure": lambda: self._note_failure(state),
            "show": lambda: status.show(run, in_full=display.verbosity > 0),
            "early_addons": lambda: finish.apply_early_addons(run),
            "await_nodes": lambda: finish.await_nodes(run),
            "addons": lambda: finish.apply_addons(run, render),
        }
        if step not in _AFTER_THE_LOCK or check_mode or state.is_gone:
            return steps[step]() or {}
        note = partial(history.note, run.cluster, run.holder, run.declaration.scope.name, _AFTER_THE_LOCK[step])
        try:
            result = steps[step]() or {}
        except MusterError as error:
            if not isinstance(error, Unreachable):
                note(self.report.shown(str(error)))
            raise
        if result.get("changed"):
            note(None)
        return result

    def visible_hosts(self) -> Iterable[str]:
        return list(plain(self.task_vars["ansible_play_hosts"]))

    def _declare(self, state: ClusterState, scope: Scope, check_mode: bool) -> Result:
        """What is wrong with muster_cluster keeps neither the status from being shown nor the pools from healing."""
        state.clear()
        state.progress.write(Progress(self.holder()))
        try:
            declaration = DeclarationReader(self, scope, check_mode).read()
        except MusterError as error:
            if not (scope.shows_only or scope.heals_only):
                raise
            self.report.warn(str(error))
            return self._note_failure(state, str(error))
        if scope.shows_only and journal.wants_a_bundle():
            with state.progress.edit() as progress:
                progress.plays["collect"] = self._hosts_of_a_bug_report(declaration)
        if declaration:
            state.declaration.write(declaration)
            observe.find_hosts(cluster_run(self.report))
            workers = first_workers.to_look_at(declaration, self._own_pools() if scope.with_pools else [])
            run_state().survey_settings.update(workers)
            with state.progress.edit() as progress:
                progress.plays["first_workers"] = list(workers)
                is_new = progress.plays.get("without_api") and not declaration.kubeconfig.exists()
                progress.plays["paths"] = [*progress.plays["without_api"], *workers] if is_new else []
        return {}

    def _hosts_of_a_bug_report(self, declaration: Declaration | None) -> list[str]:
        pooled = machines_by_pool(self.variables.anywhere("muster_pools"), self.inventory).values()
        hosts = [*(declaration.candidates if declaration else ()), *(host for each in pooled for host in each)]
        return list(dict.fromkeys([*hosts, *self.inventory.created]))

    def _open_backup(self) -> None:
        state = cluster_state()
        state.declaration.write(with_the_chosen_backup(self, state.declaration.read()))
        observe.find_hosts(cluster_run(self.report))

    def _check_first_workers(self) -> None:
        first_workers.refuse_unfit(
            self._own_pools(), {host: each.problems for host, each in run_state().surveys.items()}
        )

    def _note_failure(
        self, state: ClusterState, error: str = "The control plane has failed; its error is above."
    ) -> Result:
        with state.progress.edit() as progress:
            progress.failure = error
        return {}

    def _own_pools(self) -> list[PoolSpec]:
        pools = narrowed(parse_declared(self.variables.anywhere("muster_pools"), self.inventory), only(self))
        return [pool.spec(None) for pool in pools if pool.provider == OWN and pool.present]

    def _declared_pool(self, name: str) -> PoolSpec | None:
        pools = parse_declared(self.variables.anywhere("muster_pools"), self.inventory)
        return next((pool.spec(None) for pool in pools if (pool.name, pool.provider) == (name, OWN)), None)
