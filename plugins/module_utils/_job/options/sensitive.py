"""The forms that secrets take in a job."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping

from ... import _secrets
from ..._secrets import MASK, SHORTEST_SECRET


def secrets_in(options: object) -> list[str]:
    """Each also as a manifest and a matrix's script have it."""
    found = set(_secrets.secrets_in(options))
    found |= {secret.replace("'", "'\"'\"'") for secret in found}
    return sorted(found | {secret.replace("$", "$$") for secret in found})


def without_variables(text: str, manifest: object) -> str:
    """The cluster's words about a manifest, less the values of its variables, secret or not."""
    for value in sorted(set(_variable_values(manifest)), key=len, reverse=True):
        if len(value) >= SHORTEST_SECRET:
            for form in (value, value.replace("$$", "$"), json.dumps(value)[1:-1]):
                text = re.sub(rf"(?<![\w./-]){re.escape(form)}(?![\w/-]|\.\w)", MASK, text)
    return text


def _variable_values(value: object) -> Iterator[str]:
    if isinstance(value, Mapping):
        variables = value.get("env")
        for item in variables if isinstance(variables, list) else ():
            if isinstance(item, Mapping) and not str(item.get("name")).startswith("MUSTER_"):
                yield str(item.get("value", ""))
        value = list(value.values())
    for item in value if isinstance(value, (list, tuple)) else ():
        yield from _variable_values(item)
