"""Brings, pins and lets go of the preloaded images."""

from __future__ import annotations

from collections.abc import Collection

from . import files
from .model import HostChange
from .record import HostRecord
from .runtime import Runtime


def bring(runtime: Runtime, record: HostRecord, order: HostChange, snapshotter: str | None) -> None:
    wanted, before = order.images or [], runtime.images()
    if not set(wanted) <= set(record.images):
        record.images = {**{name: name not in before for name in wanted}, **record.images}
        record.save()
    for item in order.imports:
        with files.payload(order, item["digest"]) as archive:
            runtime.load(archive, item["source"], all_platforms=item["all_platforms"], snapshotter=snapshotter)
    for name in order.pulls:
        if name not in before:
            runtime.pull(name)
    if runtime.name() == "containerd":
        for name in sorted(set(wanted) - set(runtime.pinned())):
            runtime.pin(name)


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
