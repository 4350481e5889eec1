"""Options that have a real type, and still take the other forms in which people write them.

Ansible would split a list that came as JSON text at its commas, and refuse a lone map for a list or [] for a map.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from . import _values as values

Option = dict[str, Any]

_ITEMS: dict[str, Callable[[object, str], object]] = {
    "dict": values.mapping,
    "bool": values.boolean,
    "int": partial(values.integer, minimum=-(2**63), maximum=2**63),
    "str": values.text,
    "raw": lambda item, _option: item,
}


def in_their_types(params: Mapping[str, Any], spec: Mapping[str, Option]) -> dict[str, Any]:
    """For Ansible to check. Raises InputError, as the option's own parser would."""
    by_name = {
        name: option
        for own, option in spec.items()
        if "context" in option or option.get("type") == "str"
        for name in (own, *option.get("aliases", ()))
    }
    typed = {name: _typed(value, name, by_name[name]) if name in by_name else value for name, value in params.items()}
    # Ansible would take these for values, and not give the default.
    return {name: each for name, each in typed.items() if each not in (None, "") or "default" not in spec.get(name, ())}


def _typed(value: object, name: str, option: Option) -> object:
    if option["type"] == "str":
        # Ansible would turn 1.30 into "1.3", and a list into its spelling.
        return None if value is None else values.text(value, name)
    if value is None or (value == "" and not option["context"]["blank_clears"]):
        return None
    if option["type"] != "list":
        return _ITEMS[option["type"]](value, name)
    items = values.sequence(value, name, commas=option["context"]["commas"])
    return [_ITEMS[option["elements"]](item, f"{name}[{index}]") for index, item in enumerate(items)]
