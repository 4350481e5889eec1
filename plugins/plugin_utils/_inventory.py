"""The inventory, as a task on the controller sees it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ansible.errors import AnsibleError
from ansible.inventory.manager import split_host_pattern
from ansible.parsing.dataloader import DataLoader
from ansible.template import Templar, trust_as_template

from ..module_utils._errors import InputError
from ..module_utils._pool import created
from ._action import plain
from ._as_typed import check_as_typed
from ._hooks import find_hook


class PlayInventory:
    def __init__(
        self, task_vars: Mapping[str, Any], templar: Templar, loader: DataLoader, visible: Iterable[str]
    ) -> None:
        self._hostvars, self._groups, self._templar = task_vars["hostvars"], task_vars["groups"], templar
        self._task_vars, self._loader = task_vars, loader
        self._definitions: dict[str, dict[str, Any]] = {}
        self.names: list[str] = plain(self._groups["all"])
        #: The machines that pools have created.
        self.created = dict.fromkeys(plain(self._groups.get(created.GROUP, [])))
        #: The hosts that --limit leaves, in the play's order.
        self.visible = dict.fromkeys(visible)

    @property
    def controller(self) -> str:
        """What this inventory calls localhost."""
        return str(self.definitions("localhost")["inventory_hostname"])

    def match(self, pattern: str) -> list[str]:
        lookup = trust_as_template("query('ansible.builtin.inventory_hostnames', pattern)")
        try:
            hosts = plain(self._templar.evaluate_expression(lookup, local_variables={"pattern": pattern}))
        except AnsibleError:
            return []
        return [host for host in hosts if host not in self.created]

    def strays(self, pattern: str) -> list[str]:
        known = {*self.names, *self._groups}
        terms = [term for term in split_host_pattern(pattern) if term not in known and not term.startswith(("!", "&"))]
        return [term for term in terms if not self.match(term)]

    def hook_file(self, written: str, option: str) -> str:
        return str(find_hook(written, option, self._task_vars, self._loader))

    def definitions(self, host: str) -> dict[str, Any]:
        """The host's variables as they are written, with no template worked out."""
        if host not in self._definitions:
            self._definitions[host] = self._hostvars.raw_get(host)
        return self._definitions[host]

    def variable(self, host: str, name: str) -> Any:
        written = self.definitions(host)
        if name not in written:
            return None
        try:
            value = self._templar.copy_with_new_env(available_variables=written).template(written[name])
        except AnsibleError as error:
            raise InputError(f"{name} of {host}", f"cannot be worked out: {error}") from None
        return self.as_typed(value, name)

    def as_typed(self, value: Any, name: str) -> Any:
        check_as_typed(value, name, self._loader)
        return plain(value)
