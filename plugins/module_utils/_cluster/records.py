"""The records of the pools of own machines, read from and written to the cluster."""

from __future__ import annotations

import time

from .._clients.kubernetes import Cluster
from .._clock import format_time
from .._errors import MusterError
from .._pool.model import PoolRecord
from .._pool.options.names import OWN
from .._pool.options.spec import PoolSpec
from . import store
from .record_format import decode, encode


class Records:
    """The cluster's pools as last read or written."""

    def __init__(self, cluster: Cluster, only: str | None = None) -> None:
        self._cluster = cluster
        found = (
            [store.find_entry(cluster, only)] if only else map(store.PoolSummary.of, store.list_config_maps(cluster))
        )
        self.entries = {entry.name: entry for entry in found if entry}
        self.own = {name: decode(entry) for name, entry in self.entries.items() if entry.provider == OWN}

    def current_spec(self, pool: str) -> PoolSpec | None:
        if pool in self.entries and pool not in self.own:
            raise MusterError(
                f"A pool '{pool}' already exists with the provider {self.entries[pool].provider}. Choose another "
                "name, or remove that pool first with state: absent."
            )
        return self.own[pool].spec if pool in self.own else None

    def timestamps(self, pool: str) -> tuple[str | None, str | None]:
        """When the pool was created, and when its record last changed."""
        if pool not in self.entries:
            return None, None
        config_map = self.entries[pool].config_map
        return config_map["metadata"]["creationTimestamp"], config_map["data"].get("updated_at")

    def save(self, record: PoolRecord) -> None:
        """Writes nothing if the record is unchanged. A removed pool's record goes with its last member."""
        pool = record.spec.name
        if self.own.get(pool) == record and not record.is_obsolete:
            return
        if entry := write_record(self._cluster, record, self.entries.get(pool)):
            self.entries[pool], self.own[pool] = entry, record
        else:
            self.entries.pop(pool, None)
            self.own.pop(pool, None)


def write_record(cluster: Cluster, record: PoolRecord, current: store.PoolSummary | None) -> store.PoolSummary | None:
    """Returns what is stored now: nothing, once a removed pool has no members."""
    if record.is_obsolete:
        if current:
            store.remove(cluster, record.spec.name)
        return None
    wanted = encode(record)
    wanted["data"]["updated_at"] = format_time(time.time())
    return store.PoolSummary.of(store.put(cluster, wanted, current.config_map if current else None))
