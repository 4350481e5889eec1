"""The ConfigMaps in muster-system that stand for pools, whichever provider runs them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from .._clients.kubernetes import ApiError, Cluster, Object, path
from .._clients.system_namespace import create_in_system_namespace
from .._errors import MusterError
from .._labels import POOL_LABEL, PREFIX, SYSTEM_NAMESPACE, Taint, parse_taints
from .._pool.options.names import record_name
from .migrations import POOL_FORMATS

RECORD_LABEL = f"{PREFIX}record"


class RecordLost(MusterError):
    """Someone else has changed or deleted a record that this run works from."""


@dataclass(frozen=True)
class PoolSummary:
    """What every pool's ConfigMap says: enough to aim a job at the pool."""

    name: str
    provider: str
    taints: tuple[Taint, ...]
    config_map: Object
    format: int

    @classmethod
    def of(cls, config_map: Object) -> PoolSummary:
        data = config_map.get("data") or {}
        written = data.get("format", "")
        version = int(written[:9]) if written.isascii() and written.isdigit() else 0
        POOL_FORMATS.refuse_newer(f"The pool record {_where(config_map)}", version)
        if not version:
            raise damaged(config_map, "it has no format version")
        try:
            taints = parse_taints(json.loads(data["taints"]), "taints")
            entry = cls(data["name"], data["provider"], taints, config_map, version)
        except (KeyError, ValueError, MusterError):
            raise damaged(config_map, "its name, provider or taints cannot be read") from None
        if record_name(entry.name) != config_map["metadata"]["name"]:
            raise damaged(config_map, "it names another pool")
        return entry


def _where(config_map: Object) -> str:
    return f"{SYSTEM_NAMESPACE}/{config_map['metadata']['name']}"


def damaged(config_map: Object, cause: str) -> MusterError:
    return MusterError(
        f"The pool record {_where(config_map)} is damaged: {cause}. It was left as it is. Restore the ConfigMap from "
        "a backup, or delete it and declare the pool again with takeover: true."
    )


def _path(pool: str | None = None) -> str:
    return path("configmaps", record_name(pool) if pool else None, namespace=SYSTEM_NAMESPACE)


def find_entry(cluster: Cluster, pool: str) -> PoolSummary | None:
    found = cluster.find(_path(pool))
    return PoolSummary.of(found) if found else None


def list_config_maps(cluster: Cluster) -> list[Object]:
    return cluster.list(_path(), labels=f"{RECORD_LABEL}=pool").items


def config_map_for(pool: str, provider: str, taints: Iterable[Taint], version: int = 1) -> Object:
    return {
        "metadata": {"name": record_name(pool), "labels": {RECORD_LABEL: "pool", POOL_LABEL: pool}},
        "data": {
            "format": str(version),
            "name": pool,
            "provider": provider,
            "taints": json.dumps([str(taint) for taint in sorted(taints)]),
        },
    }


def put(cluster: Cluster, wanted: Object, current: Mapping[str, Object] | None) -> Object:
    """Writes the ConfigMap, unless someone else has since `current` was read."""
    pool = wanted["data"]["name"]
    try:
        if current is None:
            return create_in_system_namespace(cluster, "configmaps", wanted)
        labels = {**current["metadata"].get("labels", {}), **wanted["metadata"]["labels"]}
        return cluster.replace(_path(pool), {**wanted, "metadata": {**current["metadata"], "labels": labels}})
    except ApiError as error:
        if error.status != 409 and not (current and error.status == 404):
            raise
    stored = cluster.find(_path(pool))
    if stored is None:
        raise RecordLost(
            f"The pool's record, the ConfigMap {_where(wanted)}, was deleted during this run. Restore it from a "
            "backup, or declare the pool again with takeover: true."
        )
    # The conflict is with our own write when its reply was lost and the request repeated.
    if _content(stored) == _content(wanted):
        return stored
    # Backup and deployment tools label and annotate objects.
    if current and _content(stored) == _content(current) and stored["metadata"] != current["metadata"]:
        return put(cluster, wanted, stored)
    raise RecordLost(f"The record of pool '{pool}' was changed by someone else during this run. Run again.")


def _content(config_map: Mapping[str, Object]) -> list[Object | None]:
    return [config_map.get(part) for part in ("data", "binaryData")]


def remove(cluster: Cluster, pool: str) -> None:
    cluster.delete(_path(pool))
