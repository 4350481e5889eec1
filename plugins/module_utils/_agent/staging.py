"""Keeps a change's big files on the node ahead of its drain, so that the node is out of service only briefly."""

from __future__ import annotations

import contextlib
import os

from .._errors import MusterError
from . import files, layout
from .containers.runtime import Runtime
from .model import HostChange
from .record import HostRecord


def stage(record: HostRecord, change: HostChange) -> None:
    os.makedirs(layout.STATE_DIR, mode=0o700, exist_ok=True)
    os.makedirs(layout.STAGED, exist_ok=True)
    present = set(os.listdir(layout.STAGED))
    for name in present - set(change.stage):
        files.discard(os.path.join(layout.STAGED, name))
    for digest in set(change.stage) - present:
        with files.packed(change, digest) as source:
            files.write(os.path.join(layout.STAGED, digest), source, 0o600)
    for name in change.pulls if record.kubelet else ():
        # The pull may need the registry settings that come with the change. It is then tried again with those.
        with contextlib.suppress(MusterError):
            Runtime(record.kubelet["endpoint"]).pull(name)
            record.images.setdefault(name, True)
            record.save()
