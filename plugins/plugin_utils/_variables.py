"""Finds the playbooks' variables wherever the user keeps them: in group_vars/all, on a group, or on the play.

The playbooks' controller steps run once, for whichever host comes first, and that host may not have them.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ansible.errors import AnsibleError
from ansible.template import Templar

from ..module_utils._errors import InputError
from ..module_utils._pool.options.machines import TRAITS
from ..module_utils._run.declared import machines_by_pool
from ..module_utils._spelling import is_task_result, misspelt, slip_of
from ._inventory import PlayInventory

#: Groups of hosts to look at in turn. The first in which a host has the variable decides.
Places = Iterable[Iterable[str]]
_OF_THE_PLAYBOOKS = (
    *("muster_cluster", "muster_pools", "muster_jobs", "muster_kubeconfig", "muster_context"),
    *("muster_only", "muster_force_unlock", "muster_ignore_windows", "muster_backup", "muster_confirm"),
    *("muster_roll_tasks", "muster_rotate", "muster_rotate_pause", "muster_backup_key", "muster_backup_file"),
    "muster_report",
)
_OF_A_HOST = (*(f"muster_{trait}" for trait in TRAITS), "muster_maintenance")
_NAMES = (*_OF_THE_PLAYBOOKS, *_OF_A_HOST)


class Disagreement(InputError):
    """Hosts with an equal say give one variable different values."""


def _is_not_the_users(name: str, value: object) -> bool:
    """The inventory plugin gives each host the name of its pool."""
    return is_task_result(value) or (name == "muster_pool" and not isinstance(value, (list, dict)))


class PlaybookVariables:
    def __init__(
        self, task_vars: Mapping[str, Any], templar: Templar, inventory: PlayInventory, warn: Callable[[str], None]
    ) -> None:
        self._task_vars, self._templar, self._inventory, self._warn = task_vars, templar, inventory, warn
        self._here = str(task_vars["inventory_hostname"])
        self._own: dict[str, Any] = {}

    def own(self, name: str) -> Any:
        """As the task's own host and play have it."""
        if name not in self._own:
            try:
                self._own[name] = self._inventory.as_typed(self._templar.template(self._task_vars.get(name)), name)
            except AnsibleError as error:
                raise InputError(name, f"cannot be worked out: {error}") from None
        return self._own[name]

    def check_spelling(self) -> None:
        """With a misspelt muster_kubeconfig, a run would go to whatever cluster kubectl points at."""
        meanings: dict[str, str | None] = dict.fromkeys(_NAMES)
        for variables in (self._task_vars, *map(self._inventory.definitions, self._inventory.visible)):
            for name in variables:
                if name not in meanings:
                    meanings[name] = slip_of(name, _NAMES)
                if (meant := meanings[name]) and not _is_not_the_users(name, variables[name]):
                    if not self._is_set(meant, variables):
                        raise misspelt(name, meant, "muster.kube")
                    self._warn(f"{name} is not a variable of muster.kube. Did you mean {meant}?")

    def _is_set(self, name: str, beside: Mapping[str, Any]) -> bool:
        if name in beside or name in _OF_A_HOST:
            return name in beside
        return name in self._task_vars or bool(self._first_holders(name, self._everywhere()))

    def anywhere(self, name: str) -> Any:
        """The controller's value, else the one of the hosts that --limit leaves, else the one of the others."""
        return self._find(name, self._everywhere())

    def declaration(self, name: str) -> Any:
        """The same for a list, where people may expect a group's to be added to that of group_vars/all."""
        value = self.anywhere(name)
        if self._here == self._inventory.controller and name in self._task_vars and not self._set_by_the_play(name):
            for host in self._holders(name, self._inventory.visible):
                if not self._written_alike(name, self._here, host):
                    raise Disagreement(
                        name,
                        f"{host} has one list and localhost has another, and lists are never merged. "
                        "Keep one, in group_vars/all, or choose between them with --limit.",
                    )
        return value

    def for_pools(self, name: str) -> Any:
        """For muster_kubeconfig and the like. A host that has no part in the pools may belong to another cluster."""
        if name == "muster_cluster":
            return self.anywhere(name)
        if name not in self._task_vars and not self._first_holders(name, self._everywhere()):
            return None
        value = self._find(name, self._places_of_the_pools())
        if value is None and (others := self._holders(name, self._inventory.visible)):
            raise InputError(
                name,
                f"is set only for {others[0]}, which has no part in the pools, so it may be meant for another "
                "cluster. Set the pools' own in group_vars/all, or leave that host out with --limit.",
            )
        return value

    def _everywhere(self) -> Places:
        inventory = self._inventory
        first = [inventory.controller] if inventory.controller in inventory.visible else []
        return first, inventory.visible, [inventory.controller], inventory.names

    def _places_of_the_pools(self) -> Iterator[Iterable[str]]:
        declaring = self._first_holders("muster_pools", self._everywhere())
        if not declaring and not self._set_by_the_play("muster_pools"):
            yield from self._everywhere()
            return
        yield [self._here] if self._here == self._inventory.controller else []
        yield declaring
        # status and reconcile work from the records, whatever is wrong with the list.
        machines: dict[str, list[str]] = {}
        with contextlib.suppress(InputError, AnsibleError):
            machines = machines_by_pool(self.anywhere("muster_pools"), self._inventory)
        yield [host for hosts in machines.values() for host in hosts]
        yield [self._inventory.controller]

    def _find(self, name: str, places: Places) -> Any:
        if self._set_by_the_play(name):
            return self.own(name)
        if self._needs_a_listed_host(name):
            listed = [host for host in self._inventory.visible if host != self._inventory.controller]
            places = listed, self._inventory.names
        holders = self._first_holders(name, places)
        return self._agreed(name, holders) if holders else None

    def _needs_a_listed_host(self, name: str) -> bool:
        """Unless the inventory lists it, localhost lacks what a value may be made of, such as inventory_dir."""
        controller = self._inventory.controller
        try:
            self._value(name, controller)
        except InputError:
            return controller not in self._inventory.names and bool(self._holders(name, self._inventory.names))
        return False

    def _agreed(self, name: str, holders: list[str]) -> Any:
        first, value = holders[0], self._value(name, holders[0])
        # One list is one declaration, even if a template in it gives each host something else. Text may be any list.
        is_text = isinstance(self._inventory.definitions(first)[name], str)
        for host in holders[1:]:
            if (is_text or not self._written_alike(name, first, host)) and self._value(name, host) != value:
                raise Disagreement(
                    name,
                    f"differs between the hosts {first} and {host}. Set it once, in group_vars/all, "
                    "or choose between them with --limit.",
                )
        return value

    def _value(self, name: str, host: str) -> Any:
        """Hosts that write it as the task's own host does get the play's variables in their templates too."""
        if host == self._here:
            return self.own(name)
        try:
            return self._inventory.variable(host, name)
        except InputError:
            if name in self._task_vars and self._written_alike(name, self._here, host):
                return self.own(name)
            raise

    def _first_holders(self, name: str, places: Places) -> list[str]:
        return next(filter(None, (self._holders(name, hosts) for hosts in places)), [])

    def _holders(self, name: str, hosts: Iterable[str]) -> list[str]:
        return [host for host in hosts if name in self._inventory.definitions(host)]

    def _written_alike(self, name: str, one: str, other: str) -> bool:
        return bool(self._inventory.definitions(one).get(name) == self._inventory.definitions(other).get(name))

    def _set_by_the_play(self, name: str) -> bool:
        return name in self._task_vars and self._task_vars[name] != self._inventory.definitions(self._here).get(name)
