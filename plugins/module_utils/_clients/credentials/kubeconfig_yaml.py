"""Reads and writes YAML so that it means to us what it means to kubectl."""

from __future__ import annotations

import contextlib
import json
import re
from typing import Any

_TEXT_TO_KUBECTL = ("tag:yaml.org,2002:timestamp", "tag:yaml.org,2002:value")


def parse(content: bytes) -> Any:
    """The first document. As bytes, so that a byte-order mark is honoured, PowerShell's UTF-16 included.

    The ValueError says where the fault is. The parser's own message would quote the line, which may hold a key.
    """
    import yaml

    class Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
        def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
            """PyYAML alone takes 2026-01-31 for a date, and 10:30 for a number in base 60."""
            tag = super().resolve(kind, value, implicit)
            return self.DEFAULT_SCALAR_TAG if tag in _TEXT_TO_KUBECTL or ":" in (value or "") else tag

    with contextlib.suppress(ValueError):
        return json.loads(content)
    try:
        return next(yaml.load_all(content, Loader), None)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        raise ValueError("is not valid YAML" + (f" near line {mark.line + 1}" if mark else "")) from None


def render(document: Any, like: bytes) -> bytes:
    """As JSON if `like` is JSON."""
    import yaml

    class Dumper(yaml.SafeDumper):
        """Also quotes the text that only kubectl would take for a boolean or a number, such as y and 1e3."""

    if like.lstrip().startswith(b"{"):
        return json.dumps(document, indent=2).encode() + b"\n"
    ambiguous = re.compile(r"[yYnN]$|[-+.0-9][-+._0-9a-fA-FoOxX]*$")
    Dumper.add_implicit_resolver("tag:yaml.org,2002:float", ambiguous, list("yYnN-+.0123456789"))
    return yaml.dump(document, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=2**20).encode()
