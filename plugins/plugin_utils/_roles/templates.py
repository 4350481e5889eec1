"""Renders the roles' templates. The filters keep a user's text plain text in each format."""

from __future__ import annotations

import json
import re
import shlex
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import yaml

ROLES = Path(__file__).resolve().parents[3] / "roles"
_NODE_ROLES = ("kubelet", "containerd")


def unit_value(text: str) -> str:
    return text.replace("%", "%%")


def unit_argument(text: str) -> str:
    """One word of an ExecStart line."""
    escaped = unit_value(text).replace("$", "$$")
    if re.fullmatch(r"[\w@%$+=:,./-]+", escaped, re.ASCII):
        return escaped
    return '"' + re.sub(r'["\\]', r"\\\g<0>", escaped) + '"'


def environment_value(text: str) -> str:
    return '"' + re.sub(r'["\\$`]', r"\\\g<0>", text) + '"'


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    # Go's YAML reads more words as numbers or booleans than Python's does: 1e3, 0o7, y.
    word = re.fullmatch(r"[A-Za-z/][\w./-]+", text)
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=None if word else '"')


_Dumper.add_representer(str, _text)


@cache
def _environment() -> jinja2.Environment:
    roles = {role: jinja2.FileSystemLoader(ROLES / role / "templates") for role in (*_NODE_ROLES, "control_plane")}
    environment = jinja2.Environment(
        loader=jinja2.PrefixLoader(roles),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        unit_value=unit_value,
        unit_argument=unit_argument,
        environment_value=environment_value,
        shell_word=shlex.quote,
        to_json=json.dumps,
        to_yaml=lambda value: yaml.dump(value, Dumper=_Dumper),
    )
    return environment


def render(template: str, /, **variables: Any) -> str:
    return _environment().get_template(template).render(variables)


def compile_all() -> None:
    """Before Ansible forks, so that no host's task pays for it."""
    for template in _environment().list_templates(filter_func=lambda name: name.startswith(_NODE_ROLES)):
        _environment().get_template(template)
    for role in _NODE_ROLES:
        defaults(role)


@cache
def defaults(role: str) -> dict[str, Any]:
    return dict(yaml.safe_load((ROLES / role / "defaults" / "main.yml").read_text()))
