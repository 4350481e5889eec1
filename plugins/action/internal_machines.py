"""Takes what a pool's list and create hooks have found, for the host that each has run for."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any

from ..module_utils import _values as values
from ..module_utils._clients.kubernetes import Cluster
from ..module_utils._cluster import host_keys
from ..module_utils._cluster.records import Records
from ..module_utils._control_plane.config.table import cluster_name
from ..module_utils._errors import MusterError
from ..module_utils._module import Result
from ..module_utils._pool.created import Listing
from ..module_utils._pool.options.names import OWN
from ..module_utils._run import listing
from ..module_utils._run.declared import parse_declared
from ..module_utils._run.waves.wave_tasks import PoolWaves
from ..module_utils._secrets import secrets_in
from ..plugin_utils._action import plain
from ..plugin_utils._connection import connection_options
from ..plugin_utils._machines import configured_ssh_args
from ..plugin_utils._pool_action import PoolAction
from ..plugin_utils._run_files import machines_state, run_state, sealed


class ActionModule(PoolAction):
    _VALID_ARGS = frozenset(("step", "playbook"))

    def act(self, check_mode: bool) -> Result:
        self._host, self._state = str(self.task_vars["inventory_hostname"]), machines_state()
        getattr(self, f"_{self._task.args['step']}")()
        return {}

    def visible_hosts(self) -> list[str]:
        return list(plain(self.task_vars["ansible_play_hosts"]))

    def _find(self) -> None:
        """For the playbooks that visit the nodes, and plan no pool. What is wrong here, their next step reports."""
        with contextlib.suppress(MusterError):
            if self._task.args["playbook"] == "restore":
                pools = parse_declared(self.variables.anywhere("muster_pools"), self.inventory)
                name = cluster_name(values.mapping(self.variables.anywhere("muster_cluster"), "").get("name") or "", "")
                listing.ask(self._state, [p.spec(None) for p in pools if p.provider == OWN], {}, name, self.inventory)
            else:
                records = Records(cluster := self.connect()).own
                listing.ask(self._state, [each.spec for each in records.values()], records, cluster, self.inventory)

    def _listed(self) -> None:
        request = self._state.requests[self._host]
        if request.listing.error:
            self._note(request.listing)
            return
        found, variables = listing.answered(request, self._set_by_the_hook("muster_machines"), self._ssh_args)
        self._note(found)
        self._state.variables.update({name: sealed(own) for name, own in variables.items()})

    def _not_listed(self) -> None:
        found = self._state.requests[self._host].listing
        self._note(replace(found, error=self.why_it_failed(self._host) or "see above"))

    def _note(self, found: Listing) -> None:
        self._state.listings[found.namer.pool] = replace(found, error=self.report.shown(found.error))
        if found.error:
            self.report.warn(f"The list hook of pool '{found.namer.pool}' failed: {found.error.rstrip('.')}.")

    def _created(self) -> None:
        state, given = run_state(), self._set_by_the_hook("muster_machine")
        settings = state.settings.read()
        cluster = Cluster.connect(connection_options(settings.cluster, self.report.secrets))
        if login := PoolWaves(state, settings, cluster, self.report).note_machine(self._host, given):
            login = replace(login, host_key=host_keys.known(self._host) or login.host_key)
            self._state.variables[self._host] = sealed(listing.host_variables(self._host, given, login, self._ssh_args))

    def _set_by_the_hook(self, name: str) -> Any:
        value = plain(self._templar.template(self.task_vars.get(name)))
        self.report.secrets.add(*secrets_in(value))
        return value

    @property
    def _ssh_args(self) -> str:
        return str(self.variables.own("ansible_ssh_args") or configured_ssh_args())
