"""Hands the pools playbook's steps what only Ansible knows: the inventory, the limit and the variables."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from ..module_utils._control_plane.config.spec import CONTROL_PLANE
from ..module_utils._control_plane.declaration import SCOPES, Scope
from ..module_utils._control_plane.planning.stages import UNFINISHED
from ..module_utils._errors import MusterError
from ..module_utils._module import Result
from ..module_utils._pool.model import PLAYBOOK, RECONCILER
from ..module_utils._reports import Part
from ..module_utils._run import bundle
from ..module_utils._run.declared import parse_declared
from ..module_utils._run.pools import PoolsRun
from ..module_utils._run.providers import PROVIDERS
from ..module_utils._run.state import RunSettings
from ..module_utils._run.status import show_status
from ..plugin_utils import _journal as journal
from ..plugin_utils._action import plain
from ..plugin_utils._connection import connection_options, named_cluster
from ..plugin_utils._extra_work import extra_work, only
from ..plugin_utils._job_paths import declared_jobs
from ..plugin_utils._kept_back import fail_if_kept_back
from ..plugin_utils._pool_action import PoolAction, display
from ..plugin_utils._run_files import cluster_state, machines_state, run_state


def _is_called_for(scope: Scope, *, ends: bool) -> bool:
    """A rotation and a restore run the pools only to give their nodes other CAs."""
    if not (scope.rotates or scope.restores):
        return True
    with cluster_state().progress.edit() as progress:
        is_due, progress.calls_for_the_pools = progress.calls_for_the_pools, progress.calls_for_the_pools and not ends
    return is_due


class ActionModule(PoolAction):
    _VALID_ARGS = frozenset(("step", "playbook"))

    def act(self, check_mode: bool) -> Result:
        step, state = self._task.args["step"], run_state()
        if step == "status":
            return self._status()
        if step == "declare":
            state.clear()
            state.settings.write(self._settings(SCOPES[self._task.args["playbook"]]))
        if step in ("declare", "choose_hosts"):
            state.visible.write(list(self.inventory.visible))
        settings = state.settings.read()
        for provider in PROVIDERS.values():
            self.report.secrets.add(*provider.secrets(settings.muster_pools))
        connection = connection_options(settings.cluster, self.report.secrets)
        run = PoolsRun(state, machines_state(), settings, connection, self.inventory, check_mode, self.report)
        if cluster_state().is_gone or not _is_called_for(SCOPES[settings.playbook], ends=step == "finish"):
            return {}
        if check_mode and cluster_state().awaits_building:
            return run.foresee() if step == "declare" else {}
        try:
            result: Result = getattr(run, step)()
        except MusterError as error:
            if SCOPES[settings.playbook].rotates:
                raise MusterError(f"{UNFINISHED} {error}", **error.result) from None
            raise
        if step == "finish":
            fail_if_kept_back(result, check_mode=check_mode)
        return result

    def _status(self) -> Result:
        self.variables.check_spelling()
        state, cluster = cluster_state(), self.connect()
        parts = state.parts.read() if state.parts.exists() else []
        if failure := state.progress.read().failure:
            parts.append(Part("declaration", "muster_cluster", failure, is_well=False))
        away = [part.name.lower() for part in parts if part.state == "maintenance"]
        try:
            parts += show_status(cluster, self.report, away, in_full=display.verbosity > 0)
            if journal.wants_a_bundle():
                journal.collected()["api"] = dict(bundle.of_the_api(cluster, self.report.secrets))
        except MusterError as error:
            parts.append(Part("system", "API", str(error), is_well=False))
        self.report.parts = parts
        if problems := [part.problem for part in parts if not part.is_well]:
            more = [f"and {len(problems) - 20} more"] if problems[20:] else []
            raise MusterError("\n- ".join(["The cluster is not well:", *problems[:20], *more]))
        return {}

    def visible_hosts(self) -> Iterable[str]:
        first = self._task.args["step"] in ("declare", "choose_hosts", "status")
        return list(plain(self.task_vars["ansible_play_hosts"]) if first else run_state().visible.read())

    def _settings(self, scope: Scope) -> RunSettings:
        variables = self.variables
        variables.check_spelling()
        holder = self.holder()
        muster_pools = None if scope.heals_only else variables.declaration("muster_pools")
        cluster = named_cluster(variables.for_pools, self.task_vars)
        ignore_windows = self.flag("muster_ignore_windows")
        if scope.heals_only:
            return RunSettings(RECONCILER, cluster, holder, ignore_windows=ignore_windows, playbook=scope.name)
        settings = RunSettings(
            PLAYBOOK,
            cluster,
            holder,
            muster_pools,
            muster_jobs=declared_jobs(variables.anywhere("muster_jobs"), self.task_vars) if scope.with_pools else None,
            only=only(self),
            force_unlock=self.flag("muster_force_unlock"),
            ignore_windows=ignore_windows,
            extra_work=extra_work(self, scope.extra_work),
            with_control_plane=cluster_state().declaration.exists(),
            playbook=scope.name,
        )
        return self._after_the_control_plane(settings) if settings.extra_work.kind else settings

    def _after_the_control_plane(self, settings: RunSettings) -> RunSettings:
        state = cluster_state()
        if not state.round.exists():
            return settings
        spec, only_these = state.declaration.read().spec.control_plane.policy, settings.only
        operation = state.round.read().operation
        record = operation.record if operation.plans_hosts else None
        counts = settings.extra_work.kind == "roll" or spec.patching.reboot == "always"
        pools = [pool.name for pool in parse_declared(settings.muster_pools, self.inventory)]
        return replace(
            settings,
            only=only_these and tuple(name for name in only_these if name != CONTROL_PLANE or name in pools),
            other_nodes=tuple(member.node for member in record.members.values()) if record and counts else (),
        )
