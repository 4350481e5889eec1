"""Finds the secrets in an add-on's options and objects."""

from __future__ import annotations

import base64
import contextlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from .. import _values as values
from .._errors import InputError
from .objects import SECRET, Object, kind_of

_SECRET_KEY = re.compile(
    r"pass(?!ive|through)|pwd|secret|token|credential|auth(?!or)|authorization|private|licen[cs]e|salt|dsn"
    r"|connection.?string|webhook.?url|keys?$",
    re.IGNORECASE,
)
#: These name a secret or tell how to use one. Masking them would only garble the output.
_HARMLESS_KEY = re.compile(r"^existing|name$|^(?:enabled|create|type|mode|topologyKey)$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_DEEPEST = 100


def secrets_in_options(options: Mapping[str, Any]) -> list[str]:
    """It takes them unchecked, since an error about them must be masked too."""
    urls = [str(options.get(name)) for name in ("manifest", "repo", "chart")]
    found = [secret for url in urls for secret in _in_url(url)]
    found += [url.partition("?")[2] for url in urls if "://" in url]
    try:
        return [*found, *secret_values(values.mapping(options.get("values"), "values"))]
    except InputError:
        return [*found, str(options["values"])]


def secret_values(chart_values: object) -> list[str]:
    """What lies below a key that is named like a credential, and the password in any URL."""
    return _with_escaped(_walk(chart_values, secret=False))


def all_text(chart_values: object) -> list[str]:
    """For helm's errors, which can quote any value."""
    return _with_escaped(text for text in _leaves(chart_values) if isinstance(text, str))


def secrets_in_objects(objects: Iterable[Object], chart_values: object = None) -> list[str]:
    """The data of Secrets, and the values that a chart put there."""
    found: list[str] = []
    for body in objects:
        if kind_of(body) == SECRET:
            for encoded in map(str, filter(None, (body.get("data") or {}).values())):
                found.append(encoded)
                with contextlib.suppress(ValueError):
                    found.append(base64.b64decode(encoded).decode())
    found += [text for text in all_text(chart_values) if any(text in secret for secret in found)]
    return _with_escaped(found)


def _with_escaped(secrets: Iterable[str]) -> list[str]:
    return sorted({form for secret in secrets for form in (secret, json.dumps(secret)[1:-1])})


def _in_url(text: str) -> list[str]:
    return [form for password in _URL_PASSWORD.findall(text) for form in (password, unquote(password))]


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


def _walk(value: object, *, secret: bool, depth: int = 0) -> Iterator[str]:
    if depth > _DEEPEST or value is None or isinstance(value, bool):
        return
    if isinstance(value, Mapping):
        for key, item in value.items():
            # A variable is {name, value}. The key of a toleration or a selector goes with an operator or an effect.
            word = str(value.get("name", "") if key == "value" else key)
            harmless = _HARMLESS_KEY.search(word) and not isinstance(item, (Mapping, list))
            harmless = harmless or (key == "key" and ("operator" in value or "effect" in value))
            yield from _walk(item, secret=not harmless and (secret or bool(_SECRET_KEY.search(word))), depth=depth + 1)
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _walk(item, secret=secret, depth=depth + 1)
    else:
        yield from [str(value)] if secret and value not in ("true", "false") else ()
        yield from _in_url(str(value))
