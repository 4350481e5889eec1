"""Refuses the values that YAML has turned into something other than what was typed, such as 0755 into 493.

Ansible notes the file, line and column of numbers, keys and lists, so their spelling can be read there. A boolean has
no such note, and is found through its key or its list. They are refused, and not put back as typed, because that would
change what an existing playbook declares: a finished job would run again.
"""

from __future__ import annotations

import contextlib
import datetime
import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml
from ansible._internal._datatag._tags import Origin
from ansible.errors import AnsibleError
from ansible.parsing.dataloader import DataLoader

from ..module_utils._errors import InputError

#: Options and keys whose value is text, or a list of it.
_TEXT = re.compile(
    r"name|namespace|run_id|pool|container|image|tags?|version|key|value|path|src|dest|username|password|context"
    r"|command|args|needs|files|exclude|machines|working_dir|service_account|keep_containers|image_pull_secrets"
    r"|muster_(?:context|only)|(?:muster_)?(?:zone|failure_domain)|\w+_(?:version|hostname|extra_args)"
)
#: Those that are a map of text, or a list of such maps.
_MAP_OF_TEXT = re.compile(
    r"(?:.*_|.*(?=[A-Z]))?(?i:env|environment|matrix|args|labels|annotations|taints|machines|overrides|sysctls"
    r"|nodeSelector|stringData|PolicyOptions)"
)
#: Variables in which even `false` can only be a word that YAML has misread, such as Norway's NO.
_NEVER_BOOLEAN = re.compile(r"muster_(?:zone|region|failure_domain|node_type)|kubelet_hostname")
_TOKEN = r"(?:&\S+\s+)?([-+.:\w]*[.\w](?: +[0-9]+:[-+.:\w]+)?)"


def check_as_typed(value: object, option: str, loader: DataLoader) -> None:
    """`value` is as Ansible holds it, with its templates worked out. `option` is empty for a task's options."""
    if isinstance(value, bool) and _NEVER_BOOLEAN.fullmatch(option):
        raise InputError(option, "YAML read this as a boolean, as it does NO and off; quote it.")
    _Source(loader).check(value, option, option, is_text=bool(_TEXT.fullmatch(option)))


class _Source:
    def __init__(self, loader: DataLoader) -> None:
        self._loader = loader
        self._files: dict[str, list[str]] = {}

    def check(self, value: Any, option: str, name: str, *, is_text: bool) -> None:
        if isinstance(value, Mapping):
            self._check_map(value, option, holds_text=bool(_MAP_OF_TEXT.fullmatch(name)))
        elif isinstance(value, (list, tuple)):
            if is_text and any(isinstance(item, bool) for item in value):
                for index, (item, typed) in enumerate(zip(value, self._items(value))):
                    _check_boolean(item, typed, f"{option}[{index}]", value)
            for index, item in enumerate(value):
                self.check(item, f"{option}[{index}]", name, is_text=is_text)
        elif isinstance(value, (int, float, datetime.datetime)):
            typed = self._token(value, "")
            if typed and typed != str(value) and (is_text or _is_another_number(typed, value, name)):
                kind = "a time" if isinstance(value, datetime.datetime) else "a number"
                _refuse_if_read_so(typed, value, option, value, f"{kind}, which loses its spelling (0755 becomes 493)")

    def _check_map(self, given: Mapping[Any, Any], option: str, *, holds_text: bool) -> None:
        for key, item in given.items():
            if isinstance(key, bool):
                raise InputError(option or "the task", "YAML read a key as a boolean, as it does NO and on; quote it.")
            self.check(key, f"a key of {option}", "", is_text=True)
            where, is_text = f"{option}.{key}".lstrip("."), holds_text or bool(_TEXT.fullmatch(str(key)))
            if is_text and isinstance(item, bool):
                _check_boolean(item, self._token(key, rf"[\"']?{re.escape(str(key))}[\"']?\s*:\s+"), where, key)
            name = "stringData" if key == "data" and given.get("kind") in ("ConfigMap", "Secret") else str(key)
            self.check(item, where, name, is_text=is_text)

    def _lines(self, value: object) -> tuple[list[str], int]:
        """From the line on which the value starts, and its column. None for a value that came from no YAML file."""
        origin = Origin.get_tag(value)
        if not (origin and origin.path and origin.line_num and origin.col_num):
            return [], 0
        if origin.path not in self._files:
            self._files[origin.path] = []
            with contextlib.suppress(AnsibleError, OSError):
                text = self._loader.get_text_file_contents(origin.path)
                self._files[origin.path] = text.removeprefix("\ufeff").splitlines()
        return self._files[origin.path][origin.line_num - 1 :], origin.col_num - 1

    def _token(self, value: object, after: str) -> str:
        lines, column = self._lines(value)
        found = re.match(after + _TOKEN, "\n".join(lines[:2])[column:])
        return found[1] if found else ""

    def _items(self, value: object) -> Iterator[str]:
        """How the list's items are spelt. It reads no further than the list's end."""
        lines, column = self._lines(value)
        depth = 0
        with contextlib.suppress(yaml.YAMLError):
            for event in yaml.parse(" " * column + "\n".join(lines)[column:], yaml.SafeLoader):
                if depth == 1 and isinstance(event, yaml.NodeEvent):
                    yield event.value if isinstance(event, yaml.ScalarEvent) and not event.style else ""
                depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
                if not depth and isinstance(event, yaml.CollectionEndEvent):
                    return


def _is_another_number(typed: str, value: object, name: str) -> bool:
    """Where a number may be wanted: 010 is 8 and 12:30 is 750, which only a file's mode can mean."""
    is_octal = re.fullmatch(r"[-+]?0[0-9]+", typed) and int(typed) != value
    return isinstance(value, int) and bool(":" in typed or (is_octal and not name.lower().endswith("mode")))


def _check_boolean(value: object, typed: str, option: str, near: object) -> None:
    if isinstance(value, bool) and typed not in ("", "true", "false"):
        _refuse_if_read_so(typed, value, option, near, "a boolean, which loses its spelling (NO becomes false)")


def _refuse_if_read_so(typed: str, value: object, option: str, near: object, reading: str) -> None:
    """A template's result has the place of the template, where something else is typed. The value may be a secret."""
    with contextlib.suppress(yaml.YAMLError, ValueError):
        if yaml.safe_load(typed) == value:
            raise InputError(option, f"YAML read this as {reading}; quote it, at {Origin.get_tag(near)}.")
