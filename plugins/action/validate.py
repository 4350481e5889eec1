"""Finds all that is wrong with an inventory, as far as that can be told with no host and no cluster."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..module_utils import _values as values
from ..module_utils._control_plane.config.spec import OPTION, ClusterSpec
from ..module_utils._control_plane.config.variables import VARIABLES
from ..module_utils._control_plane.declaration import SCOPES
from ..module_utils._control_plane.in_cluster import addons
from ..module_utils._errors import InputError
from ..module_utils._host.containerd.spec import ContainerdSpec
from ..module_utils._host.kubelet import schema
from ..module_utils._host.kubelet.spec import REMOVED_VARIABLES, KubeletSpec
from ..module_utils._host.reading import Findings
from ..module_utils._job.options.declared import check_declared, declared_pool_names
from ..module_utils._module import Result
from ..module_utils._pool.options.names import OWN
from ..module_utils._releases import NEWEST
from ..module_utils._run.declared import parse_entry
from ..module_utils._run.validation import check_options
from ..module_utils._secrets import secrets_in
from ..module_utils._spelling import is_task_result, misspelt, slip_of
from ..plugin_utils._action import plain
from ..plugin_utils._cluster_declaration import DeclarationReader
from ..plugin_utils._job_paths import declared_jobs
from ..plugin_utils._pool_action import PoolAction
from ..plugin_utils._roles import templates


class ActionModule(PoolAction):
    _VALID_ARGS = frozenset(VARIABLES.options)
    playbook = step = "validate"

    def visible_hosts(self) -> Iterable[str]:
        return list(plain(self.task_vars["ansible_play_hosts"]))

    def act(self, check_mode: bool) -> Result:
        self._findings, self._hosts, given = Findings(), dict[str, None](), dict[str, Any]()
        with self._findings.collected():
            self.variables.check_spelling()
        for name in VARIABLES.options:
            with self._findings.collected():
                own = self.inventory.as_typed(self._task.args.get(name), name)
                given[name] = own or (self.variables.anywhere if name == OPTION else self.variables.declaration)(name)
        self.report.secrets.add(*secrets_in(given))
        cluster = self._cluster(given.get(OPTION))
        self._pools(given.get("muster_pools"), cluster)
        with self._findings.collected():
            # Without a cluster of its own, a site may send jobs to pools that another declares.
            pools = declared_pool_names(given.get("muster_pools")) if given.get(OPTION) else None
            check_declared(declared_jobs(given.get("muster_jobs"), self.task_vars), pools)
        self._role_variables()
        self._findings.stop_at_problems()
        checked = [name for name, value in given.items() if value]
        if not checked:
            raise InputError("inventory", f"has none of {', '.join(given)}. Name it with -i, or declare one of them.")
        self.report.progress(f"No mistake in {', '.join(checked)}, or in the variables of {len(self._hosts)} hosts.")
        return {}

    def _cluster(self, written: object) -> ClusterSpec | None:
        reader, spec = DeclarationReader(self, SCOPES["cluster"], check_mode=True), None
        with self._findings.collected():
            if declared := values.mapping(written, OPTION):
                spec = ClusterSpec.parse(reader.located(declared), has_pools=True)
        if spec:
            with self._findings.collected():
                self._hosts.update(dict.fromkeys(reader.candidates(spec)))
            for addon in spec.addons:
                with self._findings.collected():
                    addons.check([addon], needs_helm=False)
            files = {f"control_plane.hooks.{hook}": file for hook, file in spec.control_plane.policy.hooks.items()}
            self._task_files({**files, "backup.copy": spec.backups.copy}, OPTION)
        return spec

    def _pools(self, written: object, cluster: ClusterSpec | None) -> None:
        names: dict[str, str] = {}
        with self._findings.collected():
            for index, item in enumerate(values.sequence(written, "muster_pools")):
                with self._findings.collected():
                    pool = parse_entry(item, f"muster_pools[{index}]", self.inventory, names, with_credentials=False)
                    if pool.provider != OWN or not pool.present:
                        continue
                    spec = pool.spec(None)
                    self._hosts.update(dict.fromkeys(machine.name for machine in spec.machines))
                    self._task_files({f"hooks.{hook}": file for hook, file in spec.hooks.items()}, pool.option)
                    if not spec.on_demand and len(spec.candidates) < spec.size:
                        problem = (
                            f"{spec.size} is more than its {len(spec.candidates)} machines. Add some, or lower it."
                        )
                        self._findings.problems.append(f"{pool.option}.size: {problem}")
                    server = cluster.version if cluster else spec.version or NEWEST
                    check_options(lambda server=server: server, spec, None, f"{pool.option}.")  # type: ignore[misc]

    def _task_files(self, files: dict[str, str], option: str) -> None:
        for key, file in files.items():
            with self._findings.collected():
                if file:
                    self.inventory.hook_file(file, f"{option}.{key}")

    def _role_variables(self) -> None:
        """Hosts with one mistake share one line."""
        defaults, found = {**templates.defaults("kubelet"), **templates.defaults("containerd")}, dict[str, list[str]]()
        for host in self._hosts:
            findings, written, variables = Findings(), self.inventory.definitions(host), dict(defaults)
            for name in (name for name in written if not name.startswith(("ansible_", "_"))):
                with findings.collected():
                    # A template may need the host's facts.
                    if (name in defaults or name in REMOVED_VARIABLES) and "{{" not in str(written[name]):
                        variables[name] = self.inventory.variable(host, name)
                    meant = None if name in defaults or is_task_result(written[name]) else slip_of(name, defaults)
                    if meant and meant not in written:
                        raise misspelt(name, meant, "the roles")
            with findings.collected():
                ContainerdSpec.parse(variables)
            with findings.collected():
                spec = KubeletSpec.parse(variables, {})
                for option, config in spec.configs.items():
                    schema.validate(config, option, spec.version or NEWEST)
            for problem in findings.problems:
                found.setdefault(problem, []).append(host)
        self._findings.problems += [f"{values.listed(hosts)}: {problem}" for problem, hosts in found.items()]
