"""What one task leaves for a later one. A registered variable would put its secrets within reach of -v."""

from __future__ import annotations

import hashlib
import pickle
from pathlib import Path
from typing import Any

from ansible import constants


def run_directory() -> Path:
    """Private to this ansible-playbook, and deleted when it ends."""
    directory = Path(constants.DEFAULT_LOCAL_TMP) / "muster"  # type: ignore[attr-defined]
    directory.mkdir(mode=0o700, exist_ok=True)
    return directory


def _file(key: str) -> Path:
    return run_directory() / hashlib.sha256(key.encode()).hexdigest()


def keep(key: str, value: object) -> None:
    _file(key).write_bytes(pickle.dumps(value))


def kept(key: str) -> Any:
    """None if no task has kept anything under that key."""
    return pickle.loads(_file(key).read_bytes()) if _file(key).exists() else None
