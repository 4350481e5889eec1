"""A pool's record as its ConfigMap holds it.

`options` stays readable. The machines, one row each, are compressed so that the largest pool fits.
"""

from __future__ import annotations

import base64
import json
import zlib
from dataclasses import astuple, fields, replace
from typing import Any, get_args

from .._clients.kubernetes import Object
from .._errors import InputError
from .._formats import Document
from .._labels import parse_taints
from .._pool.created import Backoff, Login
from .._pool.model import PHASE_ORDER, Member, Owner, PoolRecord, PowerState, Shape, State
from .._pool.options.names import OWN
from .._pool.options.spec import HostSettings, PoolSpec
from .._pool.options.table import POOL
from . import store
from .migrations import POOL_FORMATS

#: A ConfigMap holds 1 MiB. The rest is room for the members' states to change during a run.
MOST_BYTES = 1_000_000
_MOST_UNPACKED = 64 << 20
_ROWS = "machines.json.gz"
_GZIP = 31
_MEMBER_DEFAULTS = {field.name: field.default for field in fields(Member)[2:]}


def encode(record: PoolRecord) -> Object:
    options, notes, rows = replace(record.spec, machines=()).as_options(), _notes(record), _rows(record)
    options.pop("machines", None)
    packer = zlib.compressobj(wbits=_GZIP)
    packed = packer.compress(_json(rows).encode()) + packer.flush()
    config_map = store.config_map_for(record.spec.name, OWN, record.spec.taints, POOL_FORMATS.newest)
    config_map["data"].update(options=_json(options), notes=_json(notes))
    return {**config_map, "binaryData": {_ROWS: base64.b64encode(packed).decode()}}


def _notes(record: PoolRecord) -> Document:
    shape, proven = record.shape, record.proven
    return {
        "dropped": record.dropped,
        "shape": shape and {**vars(shape), "taints": list(map(str, shape.taints))},
        "proven": proven and proven.as_options(),
        "power": list(record.power.items()),
        "cluster_tag": record.cluster_tag,
        "backoff": record.backoff and astuple(record.backoff),
        "watched_until": record.watched_until,
    }


def _rows(record: PoolRecord) -> list[Document]:
    rows: dict[str, Document] = {machine.key: machine.as_option() for machine in record.spec.machines}
    for key, member in record.members.items():
        state = {name: value for name, value in vars(member).items() if _MEMBER_DEFAULTS.get(name, key) != value}
        if member.owners:
            state["owners"] = list(map(astuple, member.owners))
        if "login" in state:
            state["login"] = astuple(member.login)
        rows.setdefault(key, {"name": key, "listed": False})["member"] = state
    return [rows[key] for key in sorted(rows)]


def check_size(record: PoolRecord) -> None:
    """Refuses a pool whose record would not hold all of its machines as members."""
    applied = record.spec.host_settings.digest
    everyone = {key: Member(key, key, applied=applied) for key in record.spec.by_key}
    full = encode(replace(record, members={**everyone, **record.members}))
    size = sum(len(text.encode()) for text in full["data"].values()) + len(full["binaryData"][_ROWS]) * 3 // 4
    if size > MOST_BYTES:
        raise InputError(
            f"pool '{record.spec.name}'",
            f"its options and machines take {size} bytes, and a record holds {MOST_BYTES}. Split the pool.",
        )


def _json(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def decode(entry: store.PoolSummary) -> PoolRecord:
    try:
        return _record(entry.name, POOL_FORMATS.migrate(_document(entry.config_map), entry.format))
    except InputError as error:
        raise store.damaged(entry.config_map, f"its {error.option} is not valid") from None
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError, zlib.error):
        raise store.damaged(entry.config_map, "its options or machines cannot be read") from None


def _document(config_map: Object) -> Document:
    unpacker = zlib.decompressobj(wbits=_GZIP)
    rows = json.loads(unpacker.decompress(base64.b64decode(config_map["binaryData"][_ROWS]), _MOST_UNPACKED))
    if not unpacker.eof or not isinstance(rows, list):
        raise ValueError
    return {"rows": rows, **{part: json.loads(config_map["data"][part]) for part in ("options", "notes")}}


def _record(name: str, document: Document) -> PoolRecord:
    options, notes, rows = document["options"], document["notes"], document["rows"]
    if options["name"] != name or set(options) - set(POOL.options):
        raise ValueError
    members = [_member(row["name"].lower(), row.pop("member")) for row in rows if "member" in row]
    spec = PoolSpec.parse({**options, "machines": [row for row in rows if row.pop("listed", True)]})
    seen = notes["shape"]
    shape = seen and Shape(
        dict(seen["labels"]), parse_taints(seen["taints"], "shape"), {k: int(v) for k, v in seen["room"].items()}
    )
    proven = HostSettings.parse(notes["proven"]) if notes.get("proven") else None
    power = dict(notes.get("power", ()))
    if not set(power.values()) <= set(get_args(PowerState)):
        raise ValueError
    backoff = Backoff(*notes["backoff"]) if notes.get("backoff") else None
    created = (str(notes.get("cluster_tag", "")), backoff, int(notes.get("watched_until", 0)))
    dropped = tuple(map(str, notes["dropped"]))
    return PoolRecord(spec, {}, dropped, shape or None, proven, power, *created).with_members(members)


def _member(key: str, stored: dict[str, Any]) -> Member:
    owners = tuple(Owner(*owner) for owner in stored.get("owners", ()))
    typed = {"kept": tuple(stored.get("kept", ())), "owners": owners, "login": Login(*stored.get("login", ()))}
    member = Member(key, **{"node": key, **stored, **typed})
    well_typed = all(type(getattr(member, name)) is type(_MEMBER_DEFAULTS.get(name, "")) for name in stored)
    if not well_typed or member.state not in get_args(State) or member.phase not in PHASE_ORDER:
        raise ValueError
    return member
