"""The copy of _agent/control_plane/recovery.py that a control-plane host runs by itself."""

from __future__ import annotations

from pathlib import Path

from .._agent import layout
from .parts import File

_ROOT = Path(__file__).parents[1]
_MODULES = (
    *("_clock", "_errors", "_formats", "_processes"),
    *(f"_agent/{name}" for name in ("checks/probe", "files", "layout", "model", "record", "system")),
    *(f"_agent/control_plane/{name}" for name in ("archive", "context", "etcd", "image_tags", "kubeadm", "local_api")),
    *(f"_agent/control_plane/{name}" for name in ("manifests", "member_record", "pki", "recovery")),
)


def program() -> list[File]:
    folder = f"{layout.CLUSTER_SERVICE_FILES}/recovery"
    return [File(f"{folder}/{name}.py", (_ROOT / f"{name}.py").read_text(), restarts=True) for name in _MODULES]
