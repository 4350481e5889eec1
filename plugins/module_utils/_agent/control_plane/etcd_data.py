"""Whether etcd's directory holds a member's data."""

from __future__ import annotations

import contextlib
import os

#: A record of the write-ahead log starts with its type, as a protobuf field.
_ENTRY = b"\x08\x02"
_FIRST_LOG = "wal/0000000000000000-0000000000000000.wal"
#: In bytes. etcd makes a database of about half this size, and Kubernetes outgrows it as it first starts.
_EMPTY_DATABASE = 1 << 16


def has_etcd_data(directory: str) -> bool:
    """etcd fills a directory that was emptied with an empty log and database, on which it then crashes."""
    member = f"{directory}/member"
    with contextlib.suppress(FileNotFoundError):
        if os.listdir(f"{member}/snap") == ["db"] and os.path.getsize(f"{member}/snap/db") <= _EMPTY_DATABASE:
            return _has_an_entry(f"{member}/{_FIRST_LOG}")
    return os.path.isdir(f"{member}/wal")


def _has_an_entry(log: str) -> bool:
    """Before each record are 7 bytes with its length, and one with its padding. Zeros follow the last."""
    with open(log, "rb") as file:
        while any(header := file.read(8)):
            start = file.tell()
            if file.read(len(_ENTRY)) == _ENTRY:
                return True
            file.seek(start + int.from_bytes(header[:7], "little") + (header[-1] & 7))
    return False
