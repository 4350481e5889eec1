"""Where one task leaves things for a later one. A registered variable would put its secrets within reach of -v."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from ansible import constants
from cryptography.fernet import Fernet

from ..module_utils._control_plane.execution.state import ClusterState
from ..module_utils._control_plane.verify import VerifyState
from ..module_utils._run.listing import MachinesState
from ..module_utils._run.state import RunState, StateFile

# Ansible loads this before it forks, so every task has the key, and no disk. A killed run leaves nothing readable.
_CIPHER = Fernet(Fernet.generate_key())


def sealed(secrets: dict[str, Any]) -> bytes:
    return _CIPHER.encrypt(json.dumps(secrets, default=str).encode())


def unsealed(secrets: bytes) -> dict[str, Any]:
    return dict(json.loads(_CIPHER.decrypt(secrets)))


class SealedFile:
    """A map of secrets, which only this ansible-playbook can read."""

    def __init__(self, file: StateFile[bytes]) -> None:
        self._file = file

    def read(self) -> dict[str, Any]:
        """Empty until it is written."""
        return unsealed(self._file.read()) if self._file.exists() else {}

    def write(self, value: dict[str, Any]) -> None:
        self._file.write(sealed(value))


def run_directory() -> Path:
    """Private to this ansible-playbook, and deleted when it ends."""
    directory = Path(constants.DEFAULT_LOCAL_TMP) / "muster"  # type: ignore[attr-defined]
    directory.mkdir(mode=0o700, exist_ok=True)
    return directory


def run_state() -> RunState:
    return RunState(run_directory() / "pools")


def machines_state() -> MachinesState:
    return MachinesState(run_directory() / "machines")


def verify_state() -> VerifyState:
    return VerifyState(run_directory() / "verify")


def cluster_state() -> ClusterState:
    return ClusterState(run_directory() / "cluster")
