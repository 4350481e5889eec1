"""Hands the cluster playbook's steps what only Ansible knows: the inventory, the limit and the variables."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import Any

from ..module_utils import _values as values
from ..module_utils._control_plane import addons, finish
from ..module_utils._control_plane.run import ClusterRun
from ..module_utils._control_plane.spec import OPTION, ClusterSpec
from ..module_utils._control_plane.state import ClusterState, Declaration
from ..module_utils._errors import InputError
from ..module_utils._host.kubelet.credentials import authority
from ..module_utils._job.declared import check_declared
from ..module_utils._module import Result
from ..module_utils._run.declared import narrowed, parse_declared
from ..plugin_utils._action import plain
from ..plugin_utils._connection import connection_options, named_cluster
from ..plugin_utils._paths import place_for, with_located_source
from ..plugin_utils._pool_action import PoolAction
from ..plugin_utils._roles.supplies import ControllerSupplies
from ..plugin_utils._run_files import cluster_state


class ActionModule(PoolAction):
    _VALID_ARGS = frozenset(("step", "playbook"))

    def act(self, check_mode: bool) -> Result:
        step, state = self._task.args["step"], cluster_state()
        if step == "declare":
            return self._declare(state, self._task.args["playbook"])
        declaration = state.declaration.read()
        connection = connection_options(declaration.cluster, self.report.secrets)
        run = ClusterRun(state, declaration, connection, check_mode, self.report)
        steps: dict[str, Callable[[], Result]] = {
            "choose": lambda: run.choose(self._supplies),
            "plan": run.plan,
            "publish": run.publish,
            "early_addons": lambda: finish.apply_early_addons(run),
            "await_nodes": lambda: finish.await_nodes(run),
            "addons": lambda: finish.apply_addons(run),
        }
        return steps[step]()

    def visible_hosts(self) -> Iterable[str]:
        return list(plain(self.task_vars["ansible_play_hosts"]))

    @property
    def _supplies(self) -> ControllerSupplies:
        return ControllerSupplies(self.task_vars, self.report.warn)

    def _declare(self, state: ClusterState, playbook: str) -> Result:
        """Refuses all that can be refused without a look at the hosts."""
        state.clear()
        variables, inventory = self.variables, self.inventory
        declared = values.mapping(variables.anywhere(OPTION), OPTION)
        if not declared and playbook == "site":
            return {}
        variables.check_spelling()
        if not declared:
            raise InputError(OPTION, "is not set, so there is no cluster to build. Set it in group_vars/all.")
        pools = parse_declared(variables.anywhere("muster_pools"), inventory)
        spec = ClusterSpec.parse(self._located(declared), has_pools=any(pool.present for pool in pools))
        if playbook == "site":
            narrowed(pools, values.sequence(variables.anywhere("muster_only"), "muster_only", commas=True) or None)
            if jobs := variables.anywhere("muster_jobs"):
                check_declared(jobs, None)
        addons.check(spec.addons)
        cluster = named_cluster(variables.for_pools, self.task_vars)
        if not isinstance(cluster["kubeconfig"], str) or os.pathsep in cluster["kubeconfig"]:
            raise InputError("muster_kubeconfig", f"with {OPTION}, it is the file to write. Give the path of one file.")
        kubeconfig = place_for(cluster["kubeconfig"], self.task_vars)
        candidates, visible = self._candidates(spec), list(inventory.visible)
        oidc_ca = spec.oidc and spec.oidc.ca_file
        state.declaration.write(
            Declaration(
                spec,
                candidates,
                visible,
                kubeconfig,
                {**cluster, "kubeconfig": str(kubeconfig)},
                self.holder(),
                force_unlock=self.flag("muster_force_unlock"),
                with_pools=playbook == "site" and any(pool.present for pool in pools),
                audit_policy=self._supplies.text(spec.audit, f"{OPTION}.audit")
                if isinstance(spec.audit, str)
                else None,
                oidc_ca=authority(oidc_ca, f"{OPTION}.oidc.ca_file", self._supplies) if oidc_ca else None,
            )
        )
        state.plays["controller"] = visible[:1]
        state.plays["candidates"] = [host for host in candidates if host in inventory.visible] or visible[:1]
        return {}

    def _located(self, declared: dict[str, Any]) -> dict[str, Any]:
        entries = values.sequence(declared.get("addons"), f"{OPTION}.addons")
        located = [with_located_source(each, self.task_vars) if isinstance(each, dict) else each for each in entries]
        return {**declared, "addons": located}

    def _candidates(self, spec: ClusterSpec) -> list[str]:
        option, pattern = f"{OPTION}.control_plane.machines", spec.control_plane.machines
        hosts = self.inventory.match(pattern)
        # Ansible passes over a misspelt name, and the host that it meant may hold the cluster.
        for stray in self.inventory.strays(pattern) or ([] if hosts else [pattern]):
            raise InputError(option, f"{values.quoted(stray)} matches no host of the inventory. Correct it.")
        if len(hosts) < spec.control_plane.size:
            raise InputError(
                option, f"matches {values.listed(hosts)} only, and size is {spec.control_plane.size}. Add hosts."
            )
        return hosts
