"""Container images made from the host's static busybox, so that the lab needs no registry."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from .image_archive import Image, archive, tar
from .shell import run

BUSYBOX = Path("/bin/busybox")
# As process 1, a shell ignores SIGTERM unless it traps it.
PAUSE = ("/bin/sh", "-c", "trap 'exit 0' TERM INT; while :; do sleep 86400 & wait; done")


def image(name: str, command: Sequence[str] = ("/bin/sh",)) -> Image:
    applets = {f"bin/{applet}": "busybox" for applet in run(BUSYBOX, "--list").stdout.split() if applet != "busybox"}
    return Image(name, tar({"bin/busybox": BUSYBOX.read_bytes()}, applets, ("bin", "etc", "tmp")), command)


def docker_archive(name: str, command: Sequence[str] = ("/bin/sh",)) -> bytes:
    return archive(image(name, command))
