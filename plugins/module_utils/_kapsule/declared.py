"""An entry of muster_pools with provider: kapsule. That list is the whole truth, so what it leaves out is reset."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .. import _values as values
from .._clients.kubernetes import Cluster, Unreachable
from .._clients.scaleway_settings import resolve_settings
from .._cluster.nodes import list_nodes
from .._cluster.placement import record_placement
from .._cluster.volumes import read_local_volumes
from .._errors import InputError, MusterError
from .._labels import POOL_LABEL
from .._module import Reporter, Result
from .pool import PROVIDER, Config
from .reconcile import reconcile
from .spec import WantedPool, check_config, with_default_bounds
from .table import ENTRY

_LOSE_NODES = ("delete", "replace", "finish the replacement", "upgrade")
_CHOSEN_BY_KAPSULE = ("version", "zone", "root_volume_type", "root_volume_size_in_gb", "security_group_id")


def declared_secrets(entries: object) -> list[str]:
    """The secret keys in a list that has not been checked yet."""
    listed = values.sequence(entries, "muster_pools")
    return [str(entry["secret_key"]) for entry in listed if isinstance(entry, Mapping) and entry.get("secret_key")]


def check_declared(entry: Mapping[str, Any], option: str, with_credentials: bool = True) -> str:
    """The pool's name, if the entry and Scaleway's settings are usable. Makes no request."""
    ENTRY.parse(entry, option)
    try:
        wanted = parse_declared(entry)
        if with_credentials:
            resolve_settings(entry, wanted.cluster.region)
    except InputError as error:
        if not error.option.startswith(tuple(ENTRY.options)):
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
        objection = "" if _abandons_volumes(entry) else _why_nodes_must_stay(cluster, wanted.name)
        _refuse_losing_nodes(objection, wanted, entry, report)
        # A name that another provider's pool holds is refused before any node is paid for. A pool that goes is
        # forgotten first, since the control plane goes with the cluster's last pool.
        outdated = record(check_only=check_mode or wanted.present)
    except Unreachable as error:
        unseen = "the cluster does not answer, so a local volume could be lost. Wait, or set abandon_volumes: true."
        _refuse_losing_nodes("" if _abandons_volumes(entry) else unseen, wanted, entry, report)
        outdated = wanted.present
        report.warn(f"{error} That is expected only while the Kapsule cluster has no pool.")
    result = reconcile(wanted, entry, check_mode, report)
    if outdated and wanted.present and not check_mode:
        outdated = record(check_only=False)
    if outdated and not result["changed"]:
        result.update(changed=True, actions=["record for jobs" if wanted.present else "forget for jobs"])
    return result


def _abandons_volumes(entry: Mapping[str, Any]) -> bool:
    return values.boolean(entry.get("abandon_volumes") or False, "abandon_volumes")


def _why_nodes_must_stay(cluster: Cluster, pool: str) -> str:
    nodes = list_nodes(cluster)
    own = [name for name, node in nodes.items() if node.labels.get(POOL_LABEL) == pool]
    return read_local_volumes(cluster, nodes).objection(own, "abandon_volumes") if own else ""


def _refuse_losing_nodes(objection: str, wanted: WantedPool, entry: Mapping[str, Any], report: Reporter) -> None:
    """Scaleway destroys a node's disks with it, also in an upgrade, and itself chooses the nodes that go."""
    if not objection:
        return
    foreseen = reconcile(wanted, entry, True, report)
    before, after = (foreseen.get("diff", {}).get(side, {}).get("size", 0) for side in ("before", "after"))
    if after < before or any(action.startswith(_LOSE_NODES) for action in foreseen["actions"]):
        raise MusterError(
            f"Pool '{wanted.name}' cannot lose nodes ({', '.join(foreseen['actions'])}), because {objection} "
            "Nothing was changed."
        )


def parse_declared(entry: Mapping[str, Any]) -> WantedPool:
    wanted = WantedPool.parse(entry)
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
