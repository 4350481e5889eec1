"""Brings, pins and lets go of the preloaded images."""

from __future__ import annotations

import hashlib
from collections.abc import Collection

from .. import files, system
from ..model import HostChange
from ..record import HostRecord
from . import grpc
from .runtime import Runtime


def bring(runtime: Runtime, record: HostRecord, change: HostChange, snapshotter: str | None) -> None:
    wanted, before = change.images or [], runtime.images()
    if not set(wanted) <= set(record.images):
        record.images = {**{name: name not in before for name in wanted}, **record.images}
        record.save()
    if change.imports and record.last_good:
        _keep_replaced(runtime, record, [name for name in change.replaces if name in before])
    for item in change.imports:
        with files.payload(change, item["digest"]) as archive:
            runtime.load(archive, item["source"], all_platforms=item["all_platforms"], snapshotter=snapshotter)
    for name in change.pulls:
        if name not in before:
            runtime.pull(name)
    if runtime.name() == "containerd":
        for name in sorted(set(wanted) - set(runtime.pinned())):
            runtime.pin(name)


def _last_good_name(name: str) -> str:
    return f"localhost/muster/last-good:{hashlib.sha256(name.encode()).hexdigest()[:32]}"


def _tag(runtime: Runtime, source: str, target: str) -> None:
    system.run(
        "ctr", "--address", runtime.socket, "--namespace", grpc.NAMESPACE, "images", "tag", "--force", source, target
    )


def _keep_replaced(runtime: Runtime, record: HostRecord, names: Collection[str]) -> None:
    """An archive may give a name to another image. A second name keeps the last good one."""
    kept = (record.last_good or {}).setdefault("replaced_images", [])
    for name in (name for name in names if name not in kept):
        _tag(runtime, name, _last_good_name(name))
        kept.append(name)
        record.save()


def drop_last_good(runtime: Runtime, names: Collection[str], *, restore: bool) -> None:
    for name in names:
        if restore:
            _tag(runtime, _last_good_name(name), name)
        runtime.untag(_last_good_name(name))


def release(runtime: Runtime, record: HostRecord, keep: Collection[str]) -> None:
    """Removes the unwanted images that we brought. Those that were there before us only lose their pin."""
    unwanted = {name: brought for name, brought in record.images.items() if name not in keep}
    if not unwanted:
        return
    present, containerd = runtime.images(), runtime.name() == "containerd"
    for name, brought in unwanted.items():
        if name in present:
            image_id = present.pop(name)
            # The CRI removes an image with all its names, and a name by digest comes with every pull.
            shared = any(found == image_id and ("@" not in other or other in keep) for other, found in present.items())
            if brought and not shared:
                runtime.remove_image(image_id)
            elif containerd and brought:
                runtime.untag(name)
            elif containerd:
                runtime.pin(name, pinned=False)
        del record.images[name]
