"""An entry of muster_pools with provider: kapsule. That list is the whole truth, so what it leaves out is reset."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .. import _values as values
from .._clients.kubernetes import Cluster, Unreachable
from .._clients.scaleway_settings import SCALEWAY_OPTIONS, resolve_settings
from .._cluster.placement import record_placement
from .._errors import InputError
from .._labels import POOL_LABEL
from .._module import Reporter, Result
from .._pool.options.spec import with_kubelet_config
from .pool import PROVIDER, Config
from .reconcile import reconcile
from .spec import OPTIONS, WantedPool, check_config, with_default_bounds

_KEYS = ("provider", "kubelet_args", *OPTIONS, *SCALEWAY_OPTIONS)
_CHOSEN_BY_KAPSULE = ("version", "zone", "root_volume_type", "root_volume_size_in_gb", "security_group_id")


def declared_secrets(entries: object) -> list[str]:
    """The secret keys in a list that has not been checked yet."""
    listed = values.sequence(entries, "muster_pools")
    return [str(entry["secret_key"]) for entry in listed if isinstance(entry, Mapping) and entry.get("secret_key")]


def check_declared(entry: Mapping[str, Any], option: str) -> str:
    """The pool's name, if the entry and Scaleway's settings are usable. Makes no request."""
    values.mapping(entry, option, keys=_KEYS)
    try:
        wanted = parse_declared(entry)
        resolve_settings(entry, wanted.cluster.region)
    except InputError as error:
        if not error.option.startswith(_KEYS):
            raise
        raise InputError(f"{option}.{error.option}", error.problem) from None
    return wanted.name


def apply_declared(entry: Mapping[str, Any], cluster: Cluster, check_mode: bool, report: Reporter) -> Result:
    """Brings the pool about, and records where its jobs go so that they need no Scaleway key."""
    wanted = parse_declared(entry)
    taints = Config(**wanted.given).node_taints()

    def record(check_only: bool) -> bool:
        return record_placement(
            cluster, wanted.name, taints, provider=PROVIDER, present=wanted.present, check_mode=check_only
        )

    try:
        # A name that another provider's pool holds is refused before any node is paid for. A pool that goes is
        # forgotten first, since the control plane goes with the cluster's last pool.
        outdated = record(check_only=check_mode or wanted.present)
    except Unreachable as error:
        outdated = wanted.present
        report.warn(f"{error} That is expected only while the Kapsule cluster has no pool.")
    result = reconcile(wanted, entry, check_mode, report)
    if outdated and wanted.present and not check_mode:
        outdated = record(check_only=False)
    if outdated and not result["changed"]:
        result.update(changed=True, actions=["record for jobs" if wanted.present else "forget for jobs"])
    return result


def parse_declared(entry: Mapping[str, Any]) -> WantedPool:
    wanted = WantedPool.parse(with_kubelet_config(entry))
    if not wanted.present:
        return wanted
    for needed in ("node_type", "size"):
        if needed not in wanted.given:
            raise InputError(needed, "is missing. A Kapsule pool needs node_type and size.")
    defaults = {name: value for name, value in vars(Config()).items() if name not in _CHOSEN_BY_KAPSULE}
    given = {**defaults, **with_default_bounds(wanted.given)}
    given["labels"] = {**given["labels"], POOL_LABEL: wanted.name}
    check_config(given)
    return replace(wanted, given=given)
