"""The folder that all of a user's runs share, and which of its entries go when it has grown too big."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

#: Another run may still be at work with an entry that it used so many seconds ago.
IN_USE = 86400


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "muster"


def surplus(last_used: Mapping[Path, float], most_bytes: int, longest_unused: float = math.inf) -> Iterator[Path]:
    """The files or folders to delete: those that do not fit after the more recently used ones, and the stale ones."""
    total = 0
    for entry in sorted(last_used, key=lambda each: -last_used[each]):
        total += sum(each.lstat().st_size for each in (entry, *entry.rglob("*")) if each.is_file())
        unused = time.time() - last_used[entry]
        if unused > longest_unused or (total > most_bytes and unused > IN_USE):
            yield entry
