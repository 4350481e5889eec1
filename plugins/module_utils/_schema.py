"""How an option is declared: once, with its type, its default and a sentence.

A table of those parses what a user has written. `_reference.py` makes the argument specs, the docs and the JSON Schema
of the same table.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from . import _values as values
from ._errors import InputError, Mistakes

Json = dict[str, Any]
Parser = Callable[[Any, str], Any]


@dataclass(frozen=True)
class Type:
    #: As the manual calls it.
    name: str
    #: As Ansible does.
    ansible: str
    #: What `parse` takes, as far as a JSON Schema can say.
    schema: Json
    #: Takes the value and the option's name, and raises InputError.
    parse: Parser
    #: The options of a map, or of each item of a list.
    table: Table | None = None
    item: Type | None = None
    #: Text is split into a list at its commas.
    commas: bool = False

    def then(self, build: Parser) -> Type:
        """`build` takes the parsed value, and refuses the parts of it that do not go together."""
        return replace(self, parse=lambda value, option: build(self.parse(value, option), option))


@dataclass(frozen=True)
class Option:
    type: Type
    about: str
    #: As a user would write it.
    default: Any = None
    required: bool = False
    alias: str = ""
    secret: bool = False


@dataclass(frozen=True)
class Table:
    options: Mapping[str, Option]
    #: The values that are as if the option was left out.
    blank: Collection[object] = field(default=(None, ""))

    def with_options(self, without: Collection[str] = (), /, **more: Option) -> Table:
        return replace(self, options={key: each for key, each in self.options.items() if key not in without} | more)

    def part(self, *keys: str) -> dict[str, Option]:
        return {key: self.options[key] for key in keys}

    def given(self, written: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
        """Those of its options that are set, unparsed, and each under its own name."""
        found = dict(written)
        for key, option in self.options.items():
            # Ansible gives a module both.
            if found.get(option.alias) is not None and found.get(key) not in (None, found[option.alias]):
                raise InputError(prefix + option.alias, f"is another name for {key}, which is given too. Keep one.")
            if found.get(option.alias) is not None:
                found[key] = found[option.alias]
        return {key: found[key] for key in self.options if key in found and found[key] not in self.blank}

    def read(self, written: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
        """Every option, parsed. One with no value and no default is None. All mistakes are raised together."""
        given, parsed = self.given(written, prefix), {}
        with Mistakes() as mistakes:
            for key, option in self.options.items():
                value = given.get(key, option.default)
                with mistakes.noted():
                    if value is None and option.required:
                        raise InputError(prefix + key, f"is missing. Set it. {option.about}")
                    parsed[key] = None if value is None else option.type.parse(value, prefix + key)
        return parsed

    def note_unknown_keys(self, written: Mapping[str, Any], option: str, mistakes: Mistakes) -> None:
        keys = [*self.options, *(each.alias for each in self.options.values() if each.alias)]
        for key in (key for key in written if key not in keys):
            with mistakes.noted():
                values.mapping({key: None}, option, keys=keys)

    def parse(self, value: object, option: str) -> dict[str, Any]:
        """Also refuses the keys that it does not have."""
        written = values.mapping(value, option)
        with Mistakes() as mistakes:
            self.note_unknown_keys(written, option, mistakes)
            # A misspelt option is not also missing.
            with mistakes.noted(unless="is missing" if mistakes.errors else None):
                return self.read(written, f"{option}.")
        raise AssertionError("a mistake was raised")


def a_map(table: Table) -> Type:
    return Type("map", "dict", {"type": "object"}, table.parse, table)


def a_list(item: Type, *, commas: bool = False, parse: Parser | None = None) -> Type:
    """A lone item counts as a list of one. `parse` takes the whole list, where the items depend on each other."""

    def each(value: object, option: str) -> tuple[Any, ...]:
        parsed = []
        with Mistakes() as mistakes:
            for index, one in enumerate(values.sequence(value, option, commas=commas)):
                with mistakes.noted():
                    parsed.append(item.parse(one, f"{option}[{index}]"))
        return tuple(parsed)

    return Type(f"list of {item.name}s".replace("texts", "text"), "list", {}, parse or each, item.table, item, commas)


def _matching(pattern: str) -> Json:
    return {"type": "string", "pattern": rf"^\s*(?:{pattern})\s*$"}


def _in_any_case(words: Collection[str]) -> str:
    return "|".join("".join(f"[{c.upper()}{c.lower()}]" if c.isalpha() else re.escape(c) for c in w) for w in words)


def text(parse: Parser, pattern: str = r"[\s\S]*", name: str = "text") -> Type:
    """YAML's numbers and booleans count as their spelling."""
    others: dict[str, Json] = {
        "7": {"type": "integer", "minimum": 0},
        "-7": {"type": "integer"},
        "true": {"type": "boolean"},
    }
    forms = [_matching(pattern), *(form for sample, form in others.items() if re.fullmatch(pattern, sample))]
    return Type(name, "str", {"anyOf": forms}, parse)


def choice(*choices: str, parse: Parser | None = None) -> Type:
    schema = {"anyOf": [{"enum": list(choices)}, _matching(_in_any_case(choices))]}
    return Type(" or ".join(choices), "str", schema, parse or partial(values.choice, choices=choices))


def number(minimum: int = 0, maximum: int = 2**31 - 1) -> Type:
    schema = {"anyOf": [{"type": "integer", "minimum": minimum, "maximum": maximum}, _matching(r"\+?[0-9]+(\.0+)?")]}
    return Type("number", "int", schema, partial(values.integer, minimum=minimum, maximum=maximum))


def either(name: str, parse: Parser, *types: Type, ansible: str = "raw") -> Type:
    return Type(
        name,
        ansible,
        {"anyOf": [each.schema or {"anyOf": [{"type": "array"}, {"const": {}}]} for each in types]},
        parse,
    )


def _duration(least: int, parse: Parser) -> Type:
    seconds = {"type": "integer", "minimum": least, "maximum": 3650 * 86400}
    written = _matching(r"[0-9]+(\.0+)?|([0-9]+(\.[0-9]+)? *[DdHhMmSs] *)+")
    return Type("duration", "str", {"anyOf": [seconds, written]}, parse)


BOOLEAN = Type(
    "boolean",
    "bool",
    {"anyOf": [{"type": "boolean"}, {"enum": [0, 1]}, _matching(_in_any_case(values.BOOLEANS))]},
    values.boolean,
)
DURATION, TIMEOUT = _duration(0, values.duration), _duration(1, values.timeout)
MAP = Type("map", "dict", {"type": "object"}, values.mapping)
TEXT = text(lambda value, option: values.text(value, option).strip())
ANYTHING = Type("item", "raw", {"description": "anything"}, lambda value, _option: value)
STATE = choice("present", "absent")
VERSION = text(values.Version.parse, r"[vV]?[0-9]+\.[0-9]+(\.[0-9]+([-+]\S*)?)?", "version")
#: As patterns for `text`.
LINE, WORD = r"[^\n]*", r"\S+"
DNS_LABEL, DNS_NAME = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?", r"[a-z0-9]([-.a-z0-9]*[a-z0-9])?"
LABEL_VALUE = r"[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?"
