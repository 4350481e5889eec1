"""Reads muster_cluster against the inventory, and refuses all that can be refused without a look at the hosts."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Any

from ..module_utils import _values as values
from ..module_utils._control_plane import age
from ..module_utils._control_plane.config.spec import CONTROL_PLANE, OPTION, ClusterSpec, default_backups, users_folder
from ..module_utils._control_plane.declaration import Declaration, Scope
from ..module_utils._control_plane.in_cluster import addons
from ..module_utils._control_plane.planning import stages
from ..module_utils._control_plane.private_files import check_writable, local_path
from ..module_utils._errors import InputError
from ..module_utils._host.kubelet.credentials import authority
from ..module_utils._job.options.declared import check_declared
from ..module_utils._pool.planning.patching import ExtraWork
from ..module_utils._run.declared import in_maintenance, machines_by_pool, narrowed, parse_declared
from ._backup_choice import with_its_backup
from ._connection import named_cluster
from ._extra_work import extra_work, only
from ._job_paths import declared_jobs
from ._paths import place_for, with_located_source
from ._pool_action import PoolAction
from ._roles.supplies import ControllerSupplies


@dataclass
class DeclarationReader:
    action: PoolAction
    scope: Scope
    check_mode: bool

    def read(self) -> Declaration | None:
        """None if the playbook has nothing to do with a control plane."""
        variables, task_vars, scope = self.action.variables, self.action.task_vars, self.scope
        declared = values.mapping(variables.anywhere(OPTION), OPTION)
        if (scope.is_optional and not declared) or (scope.heals_only and not _wants_a_timer(declared)):
            return None
        variables.check_spelling()
        work = extra_work(self.action, scope.extra_work)
        if work.only and CONTROL_PLANE not in work.only:
            return None
        if not declared:
            raise InputError(OPTION, f"is not set, and muster.kube.{scope.name} needs it. Set it in group_vars/all.")
        has_pools = self._check_the_pools(work)
        spec = ClusterSpec.parse(self.located(declared), has_pools=has_pools)
        if not (spec.present or scope.builds) and scope.changes_hosts:
            raise InputError(
                f"{OPTION}.state", f"is absent, so muster.kube.{scope.name} has nothing to do. Set it to present."
            )
        if scope.builds or scope.restores:
            addons.check(spec.addons)
        cluster = named_cluster(variables.for_pools, task_vars)
        if not isinstance(cluster["kubeconfig"], str) or os.pathsep in cluster["kubeconfig"]:
            raise InputError(
                "muster_kubeconfig",
                f"with {OPTION}, it is the file to write. Give the path of one file on this machine.",
            )
        kubeconfig = place_for(local_path(cluster["kubeconfig"], "muster_kubeconfig"), task_vars)
        if scope.changes_hosts and spec.present and not kubeconfig.exists():
            check_writable(kubeconfig.parent, "muster_kubeconfig")
        directory = local_path(spec.backups.directory or default_backups(spec.name), f"{OPTION}.backup.directory")
        declaration = Declaration(
            scope,
            spec,
            candidates := self.candidates(spec),
            inventory=self.action.inventory.names,
            visible=list(self.action.inventory.visible),
            kubeconfig=kubeconfig,
            backups=place_for(directory, task_vars),
            users=place_for(users_folder(spec.name), task_vars),
            cluster={**cluster, "kubeconfig": str(kubeconfig)},
            has_pools=has_pools,
            check_mode=self.check_mode,
            force_unlock=not scope.heals_only and self.action.flag("muster_force_unlock"),
            ignore_windows=scope.restores or self.action.flag("muster_ignore_windows"),
            confirmed=self._is_confirmed(spec),
            extra_work=work,
            in_maintenance=[host for host in candidates if in_maintenance(host, self.action.inventory)],
        )
        if scope.restores:
            declaration = with_its_backup(self.action, declaration)
        if scope.rotates:
            declaration = replace(
                declaration, rotates=self._keys(declaration), pauses=self.action.flag("muster_rotate_pause")
            )
        if spec.users and spec.present and scope.changes_hosts and not scope.heals_only:
            check_writable(declaration.users, f"{OPTION}.users")
        age.check_recipients(spec.backups.encrypt_to if not scope.shows_only else (), f"{OPTION}.backup.encrypt_to")
        if spec.backups.copy and not scope.shows_only:
            tasks = self.action.inventory.hook_file(spec.backups.copy, f"{OPTION}.backup.copy")
            declaration = replace(declaration, copy_tasks=tasks)
        if declaration.reaches_the_workers:
            by_pool = machines_by_pool(variables.anywhere("muster_pools"), self.action.inventory)
            pooled = [host for hosts in (*by_pool.values(), self.action.inventory.created) for host in hosts]
            declaration = replace(declaration, pooled=pooled)
        return self._with_files(declaration) if scope.changes_hosts else declaration

    def _check_the_pools(self, work: ExtraWork) -> bool:
        """And the jobs, before the control plane changes. Says whether there are pools."""
        variables, scope = self.action.variables, self.scope
        if scope.heals_only or not scope.changes_hosts:
            return bool(variables.anywhere("muster_pools"))
        pools = parse_declared(variables.anywhere("muster_pools"), self.action.inventory)
        narrowed(
            pools,
            only(self.action) if scope.with_pools else [name for name in work.only or () if name != CONTROL_PLANE],
        )
        if scope.with_pools and (jobs := variables.anywhere("muster_jobs")):
            check_declared(declared_jobs(jobs, self.action.task_vars), None)
        return any(pool.present for pool in pools)

    def located(self, declared: dict[str, Any]) -> dict[str, Any]:
        entries, task_vars = values.sequence(declared.get("addons"), f"{OPTION}.addons"), self.action.task_vars
        return {
            **declared,
            "addons": [with_located_source(e, task_vars) if isinstance(e, dict) else e for e in entries],
        }

    def candidates(self, spec: ClusterSpec) -> list[str]:
        option, pattern, inventory = (
            f"{OPTION}.control_plane.machines",
            spec.control_plane.machines,
            self.action.inventory,
        )
        hosts = inventory.match(pattern)
        # Ansible passes over a misspelt name, and the host that it meant may hold the cluster.
        for stray in inventory.strays(pattern) or ([] if hosts else [pattern]):
            raise InputError(option, f"{values.quoted(stray)} matches no host of the inventory. Correct it.")
        if len(hosts) < spec.control_plane.size and spec.present and self.scope.changes_hosts:
            raise InputError(
                option, f"matches {values.listed(hosts)} only, and size is {spec.control_plane.size}. Add hosts."
            )
        return hosts

    def _is_confirmed(self, spec: ClusterSpec) -> bool:
        written = self.action.variables.anywhere("muster_confirm")
        if written not in (None, "") and values.text(written, "muster_confirm").strip() != spec.name:
            raise InputError(
                "muster_confirm",
                f"{values.quoted(written)} must be the cluster's name. Write {spec.name}.",
            )
        return written not in (None, "")

    def _keys(self, declaration: Declaration) -> list[str]:
        option = "muster_rotate"
        written = values.sequence(self.action.variables.anywhere(option), option, commas=True)
        named = {values.choice(each, option, (*stages.KINDS, "all")) for each in written}
        if not (declaration.confirmed or self.check_mode):
            raise InputError(
                "muster_confirm",
                "a rotation restarts the control plane and the pods that use the API, and ends every kubeconfig and "
                f"token that was issued before. If that is meant, run with -e muster_confirm={declaration.spec.name}.",
            )
        return [] if "all" in named else [kind for kind in stages.KINDS if kind in named]

    def _with_files(self, declaration: Declaration) -> Declaration:
        spec, policy = declaration.spec, declaration.spec.control_plane.policy
        supplies, oidc_ca = (
            ControllerSupplies(self.action.task_vars, self.action.report.warn),
            spec.oidc and spec.oidc.ca_file,
        )
        policy.check_time_zones(f"{OPTION}.control_plane.")
        hook_files = {}
        for hook, written in policy.hooks.items():
            try:
                hook_files[hook] = self.action.inventory.hook_file(written, f"{OPTION}.control_plane.hooks.{hook}")
            except InputError as error:
                if not self.scope.heals_only:
                    raise
                self.action.report.warn(str(error))
        if self.scope.heals_only:
            return replace(declaration, hook_files=hook_files)
        return replace(
            declaration,
            hook_files=hook_files,
            audit_policy=supplies.text(spec.audit, f"{OPTION}.audit") if isinstance(spec.audit, str) else None,
            oidc_ca=authority(oidc_ca, f"{OPTION}.oidc.ca_file", supplies) if oidc_ca else None,
        )


def _wants_a_timer(declared: dict[str, Any]) -> bool:
    """Without these options the reconciler needs no way to the control plane's hosts."""
    control_plane, backup = (
        values.mapping(declared.get(key), f"{OPTION}.{key}") for key in ("control_plane", "backup")
    )
    heals = values.boolean(control_plane.get("autohealing") or False, f"{OPTION}.control_plane.autohealing")
    return heals or bool(backup.get("every"))
