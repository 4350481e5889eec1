"""Writes TOML. The standard library only reads it."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any


def _string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _string(key)


def _value(value: object) -> str:
    if isinstance(value, Mapping):
        pairs = (f"{_key(key)} = {_value(item)}" for key, item in value.items() if item is not None)
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(_value(item) for item in value if item is not None)}]"
    return str(value).lower() if isinstance(value, (bool, int, float)) else _string(str(value))


def dumps(table: Mapping[str, Any], path: tuple[str, ...] = ()) -> str:
    """Keys stay in order, since containerd tries mirrors in the order written. None is left out."""
    tables = {key: value for key, value in table.items() if isinstance(value, Mapping)}
    lines = [f"{_key(key)} = {_value(item)}\n" for key, item in table.items() if key not in tables and item is not None]
    header = f"\n[{'.'.join(map(_key, path))}]\n" if path and (lines or not tables) else ""
    return header + "".join(lines) + "".join(dumps(inner, (*path, key)) for key, inner in tables.items())
