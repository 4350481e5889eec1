# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: internal_run
short_description: Internal. Reads the state of a run of the cluster or pools playbook
description:
  - This lookup is internal to the collection's playbooks, and carries no promise. Use the playbooks.
author: The muster.kube maintainers (!UNKNOWN)
options:
  _terms:
    description: What to read, and the name of the play or of the task that it is for.
    type: list
    elements: str
    required: true
"""

EXAMPLES = r"""
- name: Show the hosts that are surveyed
  ansible.builtin.debug:
    msg: "{{ query('muster.kube.internal_run', 'hosts', 'survey') }}"
"""

RETURN = r"""
_list:
  description: What was asked for.
  type: list
  elements: raw
"""

from dataclasses import asdict
from typing import Any

from ansible.plugins.lookup import LookupBase

from ..module_utils._control_plane.planning import steps
from ..module_utils._pool.options.hooks import ON_DEMAND, POWER
from ..module_utils._run.state import Play
from ..module_utils._run.waves import phases
from ..module_utils._run.waves.phases import TASKS, CreateHook, Hook, OnController, OnHosts
from ..module_utils._run.waves.runner import role_settings_for
from ..module_utils._run.waves.wave import Visit
from ..plugin_utils._machines import for_add_host, remove_spent_hosts
from ..plugin_utils._run_files import cluster_state, machines_state, run_state, verify_state

_FILES = {OnController: "on_controller.yml", OnHosts: "on_hosts.yml", Hook: "hook.yml", CreateHook: "create.yml"}


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: dict[str, Any] | None = None, **_options: Any) -> list[Any]:
        self._state, self._variables = run_state(), variables or {}
        self._host = str(self._variables.get("inventory_hostname"))
        return list(getattr(self, f"_{terms[0]}")(*map(str, terms[1:])))

    def _play(self, name: str) -> Play:
        return self._state.plays.get(name) or Play([], [])

    def _hosts(self, play: str) -> list[str]:
        return self._play(play).hosts or ["!all"]

    def _everyone(self) -> list[str]:
        """For the controller's steps, since --limit may hide localhost."""
        remove_spent_hosts(self._variables.get("hostvars"))
        return ["localhost", "all"]

    def _hosts_if(self, condition: str) -> list[str]:
        state = machines_state()
        if condition == "listed":
            return self._everyone() if state.requests else ["!all"]
        return ["localhost", "all"] if state.to_add.exists() and state.to_add.read() else ["!all"]

    def _hosts_to_list(self) -> list[str]:
        return list(machines_state().requests) or ["!all"]

    def _list_hook(self) -> list[dict[str, Any]]:
        request = machines_state().requests[self._host]
        hook = {"file": request.file, "timeout": request.timeout, "muster_step": request.muster_step}
        return [hook] if request.file else []

    def _hosts_to_add(self, which: str) -> list[dict[str, Any]]:
        state = machines_state()
        if which == "listed":
            hosts = {name: pool for pool, found in state.listings.items() for name in found.machines}
        elif which == "created":
            hosts = {visit.host: visit.step.pool for visit in self._state.wave.read().visits if visit.login.address}
        else:
            hosts = state.to_add.read()
        return for_add_host(hosts, self._variables)

    def _cluster_hosts(self, play: str) -> list[str]:
        progress = cluster_state().progress
        plays = progress.read().plays if progress.exists() else {}
        return plays.get(play) or (plays.get("controller") if play == "unproven" else None) or ["!all"]

    def _hosts_to_verify(self) -> list[str]:
        hosts = verify_state().hosts
        return hosts.read() if hosts.exists() else ["!all"]

    def _steps(self, play: str) -> list[dict[str, Any]]:
        """Of the control plane's plan."""
        files = {
            steps.Turn: "turn.yml",
            steps.CopyBackup: "copy_backup.yml",
            steps.OnController: "on_controller.yml",
            steps.Step: "on_hosts.yml",
        }
        return [
            {
                "number": number,
                "title": step.title,
                "file": next(files[each] for each in files if isinstance(step, each)),
            }
            for number, step in enumerate(cluster_state().round.read().plan.steps)
            if step.play == play
        ]

    def _backup_to_copy(self) -> list[dict[str, str]]:
        state = cluster_state()
        return [{"tasks": state.declaration.read().copy_tasks, "file": state.progress.read().backup}]

    def _goes_on(self) -> list[bool]:
        return [cluster_state().progress.read().goes_on]

    def _groups(self) -> list[dict[str, Any]]:
        groups = self._state.groups.read() if self._state.groups.exists() else {}
        return [{"host": host, "groups": own} for host, own in groups.items()]

    def _sizes(self, play: str) -> list[int]:
        return self._play(play).sizes or [1]

    def _survey_settings(self) -> list[dict[str, Any]]:
        return [self._state.survey_settings[self._host]]

    def _tasks(self) -> list[dict[str, str]]:
        tasks = phases.tasks_for(self._state.wave.read())
        return [{"name": task.name, "title": task.title, "file": _FILES[type(task)]} for task in tasks]

    def _went_wrong(self) -> list[bool]:
        return [self._state.wave.read().went_wrong]

    def _is_due(self, task: str) -> list[bool]:
        return [bool(phases.due(self._state.wave.read(), TASKS[task]))]

    def _own_visit(self, task: str) -> list[Visit]:
        """Nothing, unless the task is due on this host."""
        due, is_work = phases.due(self._state.wave.read(), TASKS[task]), isinstance(TASKS[task], OnHosts)
        return [visit for visit in due if (visit.worked_from if is_work else visit.host) == self._host]

    def _operation(self, name: str) -> list[dict[str, str]]:
        task = TASKS[name]
        return [asdict(task.operation(visit)) for visit in self._own_visit(name) if isinstance(task, OnHosts)]

    def _role_settings(self) -> list[dict[str, Any]]:
        return [role_settings_for(visit) for visit in self._state.wave.read().visits if visit.host == self._host]

    def _muster_step(self, name: str) -> list[dict[str, Any]]:
        task = TASKS[name]
        return [visit.muster_step(task.hook) for visit in self._own_visit(name) if isinstance(task, Hook)]

    def _hook(self, name: str) -> list[dict[str, Any]]:
        """Nothing, unless the hook has begun for this host."""
        task, wave = TASKS[name], self._state.wave.read()
        begun = [visit for visit in wave.visits if visit.host == self._host == wave.hook_host]
        return [
            {
                "file": visit.hook_files[task.hook],
                "timeout": phases.hook_timeout(task, visit),
                "is_local": task.hook in (*POWER, *ON_DEMAND),
            }
            for visit in (self._own_visit(name) if isinstance(task, CreateHook) else begun)
            if isinstance(task, Hook) and task.hook in visit.hook_files
        ]
