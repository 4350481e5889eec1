"""Finds the secrets in a job's options. It takes them unchecked, since an error about them must be masked too."""

from __future__ import annotations

import base64
import contextlib
import json
import re
from collections.abc import Iterator, Mapping

from ... import _values as values
from ..._errors import InputError
from ..._secrets import MASK, SHORTEST_SECRET

_SECRET_NAME = re.compile(
    r"(?:PASSWORD|PASSWD|PASSPHRASE|SECRET|TOKEN|CREDENTIALS?|(?:^|[_.-])(?:PASS|PWD|AUTH)(?<!^PWD)"
    r"|(?:API|ACCESS|PRIVATE|SECRET|SIGNING|ENCRYPTION|LICENSE|MASTER|DEPLOY|SSH)[_.-]?KEY)$",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
_SWITCHES = ("true", "false", "none", "null")
# A variable may hold JSON that is nested deeper than Python can recurse.
_DEEPEST = 100


def secrets_in(options: object) -> list[str]:
    """A Secret's data, the value of a variable that is named like a credential, and the password in a URL."""
    found = set(_walk(options, secret=False))
    # The forms that they take in a manifest, in a matrix's script and in JSON.
    quoted = {secret.replace("'", "'\"'\"'") for secret in found}
    escaped = {secret.replace("$", "$$") for secret in found | quoted}
    return sorted(found | quoted | escaped | {json.dumps(secret)[1:-1] for secret in found})


def _walk(value: object, *, secret: bool, depth: int = 0) -> Iterator[str]:
    if depth > _DEEPEST:
        return
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with contextlib.suppress(InputError):
            decoded = values.list_or_map(value, "")
            yield from _walk(decoded, secret=secret, depth=depth + 1) if decoded != [value] else ()
    if isinstance(value, Mapping):
        is_secret = str(value.get("kind", "")).strip().lower() == "secret"
        named_secret = _SECRET_NAME.search(str(value.get("name", "")))
        for key, item in value.items():
            if is_secret and key == "data":
                yield from _decoded(item)
            hidden = (is_secret and key in ("data", "stringData")) or (named_secret and key == "value")
            named = not isinstance(item, (Mapping, list)) and _SECRET_NAME.search(str(key)) and key != "secret"
            yield from _walk(item, secret=bool(secret or hidden or named), depth=depth + 1)
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _walk(item, secret=secret, depth=depth + 1)
    elif secret and str(value).lower() not in _SWITCHES:
        yield str(value)
    elif isinstance(value, str):
        yield from _URL_PASSWORD.findall(value)


def _decoded(data: object) -> Iterator[str]:
    for encoded in _walk(data, secret=True):
        with contextlib.suppress(ValueError):
            yield base64.b64decode(encoded).decode()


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
