"""The record of a pool of own machines, in its ConfigMap.

`options` stays readable. The machines, one row each, are compressed so that the largest pool fits.
"""

from __future__ import annotations

import base64
import json
import time
import zlib
from dataclasses import fields, replace
from typing import Any, get_args

from .._clients.kubernetes import Cluster, Object
from .._clock import format_time
from .._errors import InputError, MusterError
from .._labels import parse_taints
from .._pool.model import Member, PoolRecord, Shape, State
from .._pool.names import OWN
from .._pool.spec import OPTIONS, PoolSpec
from . import store

#: A ConfigMap holds 1 MiB. The rest is room for the members' states to change during a run.
MOST_BYTES = 1_000_000
_MOST_UNPACKED = 64 << 20
_ROWS = "machines.json.gz"
_GZIP = 31
_MEMBER_DEFAULTS = {field.name: field.default for field in fields(Member)[2:]}


def encode(record: PoolRecord) -> Object:
    spec, shape = record.spec, record.shape
    rows: dict[str, dict[str, Any]] = {machine.key: machine.as_option() for machine in spec.machines}
    for key, member in record.members.items():
        state = {
            name: getattr(member, name) for name, usual in _MEMBER_DEFAULTS.items() if getattr(member, name) != usual
        }
        rows.setdefault(key, {"name": key, "listed": False})["member"] = {
            **state,
            **({"node": member.node} if member.node != key else {}),
        }
    packer = zlib.compressobj(wbits=_GZIP)
    packed = packer.compress(_json([rows[key] for key in sorted(rows)]).encode()) + packer.flush()
    options = {key: value for key, value in spec.as_options().items() if key != "machines"}
    notes = {"dropped": record.dropped, "shape": shape and {**vars(shape), "taints": list(map(str, shape.taints))}}
    config_map = store.config_map_for(spec.name, OWN, spec.taints)
    config_map["data"].update(options=_json(options), notes=_json(notes))
    return {**config_map, "binaryData": {_ROWS: base64.b64encode(packed).decode()}}


def check_size(record: PoolRecord) -> None:
    """Refuses a pool whose record would not hold all of its machines as members."""
    everyone = {key: Member(key, key, applied=record.spec.host_settings) for key in record.spec.by_key}
    full = encode(replace(record, members={**everyone, **record.members}))
    size = sum(len(text.encode()) for text in full["data"].values()) + len(full["binaryData"][_ROWS]) * 3 // 4
    if size > MOST_BYTES:
        raise InputError(
            f"pool '{record.spec.name}'",
            f"its options and machines take {size} bytes, and a record holds {MOST_BYTES}. Split the pool.",
        )


def _json(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def decode(entry: store.Entry) -> PoolRecord:
    try:
        return _decode(entry)
    except InputError as error:
        raise store.damaged(entry.config_map, f"its {error.option} is not valid") from None
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError, zlib.error):
        raise store.damaged(entry.config_map, "its options or machines cannot be read") from None


def _decode(entry: store.Entry) -> PoolRecord:
    data, unpacker = entry.config_map["data"], zlib.decompressobj(wbits=_GZIP)
    rows = json.loads(unpacker.decompress(base64.b64decode(entry.config_map["binaryData"][_ROWS]), _MOST_UNPACKED))
    options, notes = json.loads(data["options"]), json.loads(data["notes"])
    if not unpacker.eof or not isinstance(rows, list) or options["name"] != entry.name or set(options) - set(OPTIONS):
        raise ValueError
    members = [_member(row["name"].lower(), row.pop("member")) for row in rows if "member" in row]
    spec = PoolSpec.parse({**options, "machines": [row for row in rows if row.pop("listed", True)]})
    seen = notes["shape"]
    shape = seen and Shape(
        dict(seen["labels"]), parse_taints(seen["taints"], "shape"), {k: int(v) for k, v in seen["room"].items()}
    )
    return PoolRecord(spec, dropped=tuple(map(str, notes["dropped"])), shape=shape or None).with_members(members)


def _member(key: str, stored: dict[str, Any]) -> Member:
    member = Member(key, **{"node": key, **stored, "kept": tuple(stored.get("kept", ()))})
    well_typed = all(type(getattr(member, name)) is type(usual) for name, usual in _MEMBER_DEFAULTS.items())
    if not well_typed or not isinstance(member.node, str) or member.state not in get_args(State):
        raise ValueError
    return member


class Records:
    """The cluster's pools as last read or written."""

    def __init__(self, cluster: Cluster, only: str | None = None) -> None:
        self._cluster = cluster
        found = [store.find_entry(cluster, only)] if only else map(store.Entry.of, store.list_config_maps(cluster))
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
        if not record.spec.present and not record.members:
            if self.entries.pop(pool, None):
                store.remove(self._cluster, pool)
                del self.own[pool]
        elif self.own.get(pool) != record:
            wanted = encode(record)
            wanted["data"]["updated_at"] = format_time(time.time())
            current = self.entries[pool].config_map if pool in self.entries else None
            self.entries[pool] = store.Entry.of(store.put(self._cluster, wanted, current))
            self.own[pool] = record
