"""Where one task leaves things for a later one. A registered variable would put its secrets within reach of -v."""

from __future__ import annotations

from pathlib import Path

from ansible import constants

from ..module_utils._control_plane.state import ClusterState
from ..module_utils._run.state import RunState


def run_directory() -> Path:
    """Private to this ansible-playbook, and deleted when it ends."""
    directory = Path(constants.DEFAULT_LOCAL_TMP) / "muster"  # type: ignore[attr-defined]
    directory.mkdir(mode=0o700, exist_ok=True)
    return directory


def run_state() -> RunState:
    return RunState(run_directory() / "pools")


def cluster_state() -> ClusterState:
    return ClusterState(run_directory() / "cluster")
