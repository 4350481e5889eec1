"""Lays one piece of a manifest over another."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._values import merge_patch
from ..options.containers import Object

_KEYS = {"volumeMounts": "mountPath", "volumeDevices": "devicePath"}
# An item of these names exactly one source, so merging two would give an invalid one.
_REPLACED_WHOLE = ("env", "volumes")


def overlay(base: Mapping[str, Any], over: Mapping[str, Any]) -> Object:
    """Maps merge, lists of named items merge by name, null removes, and anything else replaces. Neither is changed."""
    return merge_patch(base, over, _overlay_list)


def _overlay_list(field: str, base: object, over: list[Any]) -> list[Any]:
    if not (over and isinstance(base, list)):
        return over
    key = _KEYS.get(field, "name")
    if not all(isinstance(item, Mapping) and isinstance(item.get(key), str) for item in (*base, *over)):
        return over
    items = {item[key]: item for item in base}
    for item in over:
        items[item[key]] = item if field in _REPLACED_WHOLE else overlay(items.get(item[key], {}), item)
    return list(items.values())
