"""What is made from a table of options, besides its parser."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from ._schema import MAP, Json, Option, Table, Type

#: A template may give anything, and a list or map may come as its text.
_TEMPLATE = {"type": "string", "pattern": r"\{[{%]|^\s*[\[{]"}


def argument_spec(table: Table, *, defaults: bool = True) -> dict[str, Json]:
    """Without `defaults` for a module in which an option that is left out keeps its value."""
    spec = {}
    for key, option in table.options.items():
        spec[key] = _for_ansible(option, defaults=defaults)
        if option.type.ansible not in ("str", "path", "raw"):
            clears = "" not in table.blank and option.type.ansible in ("list", "dict")
            spec[key]["context"] = {"commas": option.type.commas, "blank_clears": clears}
        if re.search("secret|key", key):  # or Ansible's checks take it for a secret
            spec[key]["no_log"] = option.secret
    return spec


def _for_ansible(option: Option, *, defaults: bool) -> Json:
    kind = option.type
    return {
        "type": kind.ansible,
        **({"elements": "dict" if kind.item.ansible == "dict" else "raw"} if kind.item else {}),
        **({"required": True} if option.required else {}),
        **({"default": option.default} if defaults and option.default not in (None, [], {}) else {}),
        **({"aliases": [option.alias]} if option.alias else {}),
    }


def documentation(table: Table, *, defaults: bool = True) -> Json:
    """A module's `options`."""
    documented = {}
    for key, option in table.options.items():
        lines = [re.sub(r"`([^`]*)`", lambda found: f"C({_escaped(found[1])})", option.about)]
        if option.type.name not in ("text", "number", "boolean", "map") and not option.type.item:
            lines.append(f"Takes: {option.type.name}.")
        if not defaults and option.default not in (None, "", [], {}):
            lines.append(f"At first C({_written(option.default)}).")
        documented[key] = {"description": lines, **_for_ansible(option, defaults=defaults)}
        if option.type.table and documented[key].get("elements", option.type.ansible) == "dict":
            documented[key]["suboptions"] = documentation(option.type.table, defaults=defaults)
    return documented


def _escaped(text: str) -> str:
    """Ansible's C() ends at the first parenthesis."""
    return text.replace("(", "[").replace(")", "]")


def _written(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def json_schema(table: Table) -> Json:
    properties = {}
    for key, option in table.options.items():
        blank = [] if option.required else [{"enum": list(table.blank)}]
        described = {"description": option.about, **({} if option.default is None else {"default": option.default})}
        properties[key] = {**described, "anyOf": [_schema_of(option.type), _TEMPLATE, *blank]}
        properties[key].update({"not": {"enum": list(table.blank)}} if option.required else {})
        properties.update({option.alias: properties[key]} if option.alias else {})
    required = [key for key, option in table.options.items() if option.required]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _schema_of(kind: Type) -> Json:
    empty: list[Any] = ["", [], {}]
    if kind.item:
        item = kind.item.schema if kind.item.ansible == "raw" and not kind.table else _schema_of(kind.item)
        commas = [{"type": "string", "pattern": ","}] if kind.commas else []
        return {"anyOf": [{"type": "array", "items": {"anyOf": [item, _TEMPLATE]}}, item, *commas, {"enum": empty}]}
    if kind.table:
        is_optional = not any(option.required for option in kind.table.options.values())
        others = [*([kind.schema] if kind.schema != MAP.schema else []), *([{"enum": empty}] if is_optional else [])]
        return {"anyOf": [json_schema(kind.table), *others]}
    return {"anyOf": [kind.schema, {"enum": empty}]} if kind.ansible == "dict" else kind.schema


def rows(table: Table, prefix: str = "") -> Iterator[tuple[str, str, str, str]]:
    """For the manual: each option's path, type, default and sentence."""
    for key, option in table.options.items():
        default = "" if option.default in (None, "", [], {}) else f"`{_written(option.default)}`"
        about = option.about + (f" Also called `{option.alias}`." if option.alias else "")
        yield f"`{prefix}{key}`", option.type.name, "required" if option.required else default, about
        if option.type.table:
            yield from rows(option.type.table, f"{prefix}{key}{'[]' if option.type.item else ''}.")
