"""The options of a Kapsule pool, parsed and checked without any request."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .. import _locality as locality
from .. import _values as values
from .._errors import InputError
from .._pool.options.spec import check_startup_taints
from .pool import EXTERNAL, Config
from .table import CONFIG, POOL

_POLICY = ("max_unavailable", "max_surge")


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
        read = POOL.read(params)
        given = {key: read[key] for key in POOL.given(params) if key in CONFIG}
        if read["upgrade_policy"] is not None:
            policy = {key: count for key, count in read["upgrade_policy"].items() if count is not None}
            given.update(policy or {key: getattr(Config, key) for key in _POLICY})
        check_config(given)
        own = (read[key] for key in ("version", "replace", "wait_for_pool_ready", "wait_timeout"))
        return cls(read["name"], read["cluster_id"], read["state"] == "present", given, *own)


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
