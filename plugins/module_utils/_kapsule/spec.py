"""The options of a Kapsule pool, parsed and checked without any request."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from .. import _locality as locality
from .. import _values as values
from .._errors import InputError
from .._labels import parse_taints
from .._pool.options.names import pool_name
from .._pool.options.spec import check_startup_taints, parse_pool_labels, parse_state, parse_tags, parse_version
from .pool import EXTERNAL, NAME_TAG, WAIT_TIMEOUT, Config, node_type

VOLUME_TYPES = ("l_ssd", "sbs_5k", "sbs_15k", "b_ssd")
_POLICY = ("max_unavailable", "max_surge")


def _node_type(value: object, option: str) -> str:
    word = node_type(values.text(value, option))
    if not word:
        raise InputError(option, "is empty. Give a value, or leave the option out.")
    return word


def _group_id(value: object, option: str) -> str:
    return locality.Id.parse(value, option).uuid


def _kubelet_config(value: object, option: str) -> dict[str, str]:
    return {key.strip(): values.text(item, f"{option}.{key}") for key, item in values.mapping(value, option).items()}


def _tags(value: object, option: str) -> tuple[str, ...]:
    tags = parse_tags(value, option)
    if any(tag.startswith(NAME_TAG) for tag in tags):
        raise InputError(option, f"'{NAME_TAG}' marks a pool that replaced another, and is kept for you. Leave it out.")
    return tags


def _upgrade_policy(value: object, option: str) -> dict[str, int]:
    policy = {key: item for key, item in values.mapping(value, option, keys=_POLICY).items() if item is not None}
    for key, item in policy.items():
        if "%" in str(item):
            raise InputError(f"{option}.{key}", "is a percentage, which Kapsule does not take. Give a number of nodes.")
    given = {key: values.integer(item, f"{option}.{key}") for key, item in policy.items()}
    return given or {key: getattr(Config, key) for key in _POLICY}


#: The options that describe the pool itself, each a field of Config.
_PARSERS: dict[str, Callable[[object, str], Any]] = {
    "node_type": _node_type,
    "zone": locality.zone,
    "container_runtime": partial(values.choice, choices=("containerd", "crio", "docker")),
    "placement_group_id": lambda value, option: None if value == "" else _group_id(value, option),
    "root_volume_type": partial(values.choice, choices=VOLUME_TYPES),
    "root_volume_size_in_gb": partial(values.integer, minimum=20),
    "public_ip_disabled": values.boolean,
    "security_group_id": _group_id,
    "size": values.integer,
    "min_size": values.integer,
    "max_size": values.integer,
    "autoscaling": values.boolean,
    "autohealing": values.boolean,
    "kubelet_config": _kubelet_config,
    "labels": parse_pool_labels,
    "taints": parse_taints,
    "startup_taints": parse_taints,
    "tags": _tags,
}
OPTIONS = (
    *("name", "cluster_id", "state", "version", "upgrade_policy", "replace", "wait_for_pool_ready", "wait_timeout"),
    *_PARSERS,
)


@dataclass(frozen=True)
class WantedPool:
    name: str
    cluster: locality.Id
    present: bool
    #: The fields of Config that were asked for. The others keep their value.
    given: Mapping[str, Any]
    version: values.Version | None
    replace: bool
    wait: bool
    wait_timeout: int

    @classmethod
    def parse(cls, params: Mapping[str, Any]) -> WantedPool:
        def option(name: str, parse: Callable[[object, str], Any], default: Any = None) -> Any:
            return default if params.get(name) is None else parse(params[name], name)

        name = pool_name(params.get("name"), "name")
        if params.get("cluster_id") is None:
            raise InputError("cluster_id", "is missing. Give the id of the pool's Kapsule cluster.")
        given = {key: parse(params[key], key) for key, parse in _PARSERS.items() if params.get(key) is not None}
        given.update(option("upgrade_policy", _upgrade_policy, {}))
        check_config(given)
        return cls(
            name=name,
            cluster=locality.Id.parse(params["cluster_id"], "cluster_id"),
            present=option("state", parse_state) != "absent",
            given=given,
            version=option("version", parse_version),
            replace=option("replace", values.boolean, False),
            wait=option("wait_for_pool_ready", values.boolean, True),
            wait_timeout=option("wait_timeout", values.duration, WAIT_TIMEOUT),
        )


def with_default_bounds(given: Mapping[str, Any]) -> dict[str, Any]:
    least = given.get("min_size", min(1, given["size"], given.get("max_size", 1)))
    return {"min_size": least, "max_size": max(least, given["size"]), **given}


def check_config(known: Mapping[str, Any]) -> None:
    """Refuses options that contradict each other, among those that are known so far."""
    size, least, most = (known.get(name) for name in ("size", "min_size", "max_size"))
    if least is not None and most is not None and least > most:
        raise InputError("min_size", f"{least} is above max_size, {most}. Lower it, or raise max_size.")
    if known.get("autoscaling") and size is not None:
        if least is not None and size < least:
            raise InputError("size", f"{size} is below min_size, {least}. With autoscaling, start within the bounds.")
        if most is not None and size > most:
            raise InputError("size", f"{size} is above max_size, {most}. With autoscaling, start within the bounds.")
    if all(known.get(key) == 0 for key in _POLICY):
        raise InputError("upgrade_policy", "allows no surge and no unavailable node, so nothing could roll. Raise one.")
    check_startup_taints(known.get("startup_taints", ()), known.get("taints", ()), "startup_taints")
    for feature in ("autoscaling", "autohealing"):
        if known.get(feature) and known.get("node_type") == EXTERNAL:
            raise InputError(feature, "does not exist for external pools, whose nodes you add. Set it to false.")
