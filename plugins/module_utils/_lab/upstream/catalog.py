"""All that the stand-in for upstream serves, as a directory: downloads by their URLs, and a registry's storage."""

from __future__ import annotations

import functools
import gzip
import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from .. import packages
from ..debian import Debian
from ..image_archive import ARCHITECTURE, Image, tar
from ..shell import run
from . import apt_mirror
from .images import Images
from .programs import CNI, CONTAINERD, KUBERNETES, RUNC, Programs

_STORAGE = "registry/docker/registry/v2"
_MEDIA = "application/vnd.docker"
#: runc lists all of a release's files in one signed message.
_SIGNED = (
    f"-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n{'0' * 64}  libseccomp-2.6.0.tar.gz\n{{}}\n"
    "-----BEGIN PGP SIGNATURE-----\n\n-----END PGP SIGNATURE-----\n"
)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _write(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)


@functools.lru_cache(1)
def _packed(content: bytes) -> bytes:
    return gzip.compress(content, compresslevel=1, mtime=0)


def _downloads(cache: Path, programs: Programs, runc: bytes) -> Iterator[tuple[str, bytes]]:
    """Each project lists its checksums in a form of its own."""
    yield f"dl.k8s.io/release/stable-{KUBERNETES.rpartition('.')[0]}.txt", f"v{KUBERNETES}".encode()
    for name in ("kubeadm", "kubelet", "kubectl"):
        url = f"dl.k8s.io/release/v{KUBERNETES}/bin/linux/{ARCHITECTURE}/{name}"
        yield url, (content := programs.of_kubernetes(name))
        yield f"{url}.sha256", _sha256(content).encode()

    def released(
        project: str, version: str, name: str, content: bytes, sums: str, form: str = "{}\n"
    ) -> Iterator[tuple[str, bytes]]:
        folder = f"github.com/{project}/releases/download/v{version}"
        yield f"{folder}/{name}", content
        yield f"{folder}/{sums}", form.format(f"{_sha256(content)}  {name}").encode()

    plugins = {f"./{file.name}": file.read_bytes() for file in (packages.cni(cache).prefix / "lib/cni").iterdir()}
    name = f"cni-plugins-linux-{ARCHITECTURE}-v{CNI}.tgz"
    yield from released("containernetworking/plugins", CNI, name, _packed(tar(plugins)), f"{name}.sha256")

    names = ("containerd", "containerd-shim-runc-v2", "ctr")
    content = _packed(tar({f"bin/{name}": (programs.containerd / name).read_bytes() for name in names}))
    name = f"containerd-{CONTAINERD}-linux-{ARCHITECTURE}.tar.gz"
    yield from released("containerd/containerd", CONTAINERD, name, content, f"{name}.sha256sum")

    yield from released("opencontainers/runc", RUNC, f"runc.{ARCHITECTURE}", runc, "runc.sha256sum", _SIGNED)


def _store(image: Image, storage: Path) -> None:
    """As docker-registry keeps an image that was pushed to it."""
    name, _, tag = image.name.rpartition(":")
    repository = storage / "repositories" / name

    def blob(kind: str, content: bytes, links: str = "_layers") -> dict[str, object]:
        digest = _sha256(content)
        _write(storage / "blobs/sha256" / digest[:2] / digest / "data", content)
        _write(repository / links / "sha256" / digest / "link", f"sha256:{digest}".encode())
        return {"mediaType": f"{_MEDIA}.{kind}", "size": len(content), "digest": f"sha256:{digest}"}

    kind = "distribution.manifest.v2+json"
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{_MEDIA}.{kind}",
        "config": blob("container.image.v1+json", image.config),
        "layers": [blob("image.rootfs.diff.tar.gzip", _packed(image.layer))],
    }
    stored = blob(kind, json.dumps(manifest).encode(), "_manifests/revisions")
    _write(repository / "_manifests/tags" / tag / "current/link", str(stored["digest"]).encode())


@dataclass(frozen=True)
class Catalog:
    cache: Path
    suite: str
    #: Tells catalogs of other programs apart.
    name: str = "packages"

    @property
    def directory(self) -> Path:
        return self.cache / f"upstream-{self.name}-{self.suite}-{KUBERNETES}-{CONTAINERD}-{RUNC}-{CNI}"

    @property
    def present(self) -> bool:
        return self.directory.exists()

    def build(self, programs: Programs | None = None) -> None:
        programs = programs or Programs.from_packages(self.cache)
        images, draft = Images(self.cache, programs, Debian.unpacked(self.cache)), self.cache / "upstream.draft"
        with packages.locked(self.cache):
            if self.present:
                return
            shutil.rmtree(draft, ignore_errors=True)
            apt_mirror.write(self.suite, draft / "files")
            # Upstream's runc is static. The machines' own distribution has the only other one that runs on them.
            run("dpkg-deb", "--extract", next(draft.rglob("runc_*.deb")), draft / "runc")
            for url, content in _downloads(self.cache, programs, (draft / "runc/usr/sbin/runc").read_bytes()):
                _write(draft / "files" / url, content)
            for image in images:
                _store(image, draft / _STORAGE)
            draft.rename(self.directory)

    def add(self, images: Iterable[Image]) -> None:
        for image in images:
            _store(image, self.directory / _STORAGE)
