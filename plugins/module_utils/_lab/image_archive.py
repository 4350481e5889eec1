"""Container images of one layer, in the form that `docker save` writes. The same input gives the same bytes."""

from __future__ import annotations

import hashlib
import io
import json
import platform
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())


@dataclass(frozen=True)
class Image:
    name: str
    layer: bytes
    command: Sequence[str]
    path: str = "/bin"
    #: Whether a pod's `args` are added to the command, or replace it.
    takes_arguments: bool = False
    #: Added to the command, for a pod that gives none.
    arguments: Sequence[str] = ()

    @property
    def config(self) -> bytes:
        start = {"Entrypoint" if self.takes_arguments else "Cmd": list(self.command)}
        start.update({"Cmd": list(self.arguments)} if self.arguments else {})
        config = {
            "architecture": ARCHITECTURE,
            "os": "linux",
            "config": {"Env": [f"PATH={self.path}"], **start, "Labels": {"name": self.name}},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(self.layer).hexdigest()}"]},
        }
        return json.dumps(config).encode()


def tar(files: Mapping[str, bytes], links: Mapping[str, str] | None = None, directories: Sequence[str] = ()) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name in (*directories, *files, *(links or {})):
            entry = tarfile.TarInfo(name)
            entry.mode = 0o1777 if name == "tmp" else 0o755
            if name in files:
                entry.size = len(files[name])
            elif links and name in links:
                entry.type, entry.linkname = tarfile.SYMTYPE, links[name]
            else:
                entry.type = tarfile.DIRTYPE
            archive.addfile(entry, io.BytesIO(files[name]) if name in files else None)
    return buffer.getvalue()


def archive(*images: Image) -> bytes:
    manifest, files = [], {}
    for number, image in enumerate(images):
        config_bytes = image.config
        config_name, layer_name = f"{hashlib.sha256(config_bytes).hexdigest()}.json", f"layer{number or ''}.tar"
        manifest.append({"Config": config_name, "RepoTags": [image.name], "Layers": [layer_name]})
        files.update({config_name: config_bytes, layer_name: image.layer})
    return tar({"manifest.json": json.dumps(manifest).encode(), **files})
