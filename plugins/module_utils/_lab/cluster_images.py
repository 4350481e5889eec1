"""The images of Kubernetes itself, etcd and CoreDNS, made from packages under the names that kubeadm asks for."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from . import busybox, packages
from .debian import Debian
from .image_archive import Image, archive, tar
from .spec import IMAGE_REPOSITORY, RELEASES, SANDBOX_IMAGE

SERVERS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
#: Raised whenever an image changes, so that no cache serves the old one.
_RECIPE = 2


@dataclass(frozen=True)
class ClusterImages:
    cache: Path
    release: str = RELEASES[-1]

    @property
    def directory(self) -> Path:
        return self.cache / f"cluster-images-{_RECIPE}-{self.release}"

    @property
    def of_every_node(self) -> Path:
        """The sandbox image comes first, then kube-proxy and CoreDNS."""
        return self.directory / "node.tar"

    @property
    def of_an_older_kube_proxy(self) -> Path:
        """Every node has the newest release's images, and needs only this one more for an older cluster."""
        return self.directory / "kube-proxy.tar"

    @property
    def of_the_control_plane(self) -> list[Path]:
        """One etcd serves every release."""
        return [*(self.directory / f"{name}.tar" for name in SERVERS), ClusterImages(self.cache).directory / "etcd.tar"]

    @property
    def _etcd_tag_file(self) -> Path:
        """Written last."""
        return self.directory / "etcd-tag"

    @property
    def present(self) -> bool:
        return self._etcd_tag_file.exists()

    @property
    def etcd_tag(self) -> str:
        return self._etcd_tag_file.read_text()

    def build(self) -> None:
        kubernetes = packages.server(self.cache, self.release).fetch().bin
        debian = Debian.unpacked(self.cache)
        with packages.locked(self.cache):
            if self.present:
                return
            etcd, nft, tag = debian.root / "usr/bin/etcd", debian.root / "usr/sbin/nft", f"v{self.release}"
            etcd_tag = re.findall(r"etcd Version: (\S+)", debian.run(etcd, "--version"))[0] + "-0"
            self.directory.mkdir(exist_ok=True)
            for name in SERVERS:
                (self.directory / f"{name}.tar").write_bytes(archive(image_of(debian, tag, kubernetes / name)))
            # With no etcdutl, like the images of 3.5 that kubeadm names.
            (self.directory / "etcd.tar").write_bytes(
                archive(image_of(debian, etcd_tag, etcd, etcd.with_name("etcdctl")))
            )
            self.of_every_node.write_bytes(
                archive(
                    busybox.image(SANDBOX_IMAGE, busybox.PAUSE),
                    image_of(debian, tag, kubernetes / "kube-proxy", nft),
                    image_of(debian, f"v{packages.COREDNS}", packages.coredns(self.cache).bin / "coredns"),
                )
            )
            if self.release != RELEASES[-1]:
                self.of_an_older_kube_proxy.write_bytes(archive(image_of(debian, tag, kubernetes / "kube-proxy", nft)))
            self._etcd_tag_file.write_text(etcd_tag)


def image_of(debian: Debian, tag: str, *programs: Path) -> Image:
    """Named after the first program."""
    files = debian.with_libraries({f"usr/local/bin/{program.name}": program for program in programs})
    layer = tar(files, {"lib64": "lib"}, ("etc", "lib", "tmp", "usr", "usr/local", "usr/local/bin"))
    name = programs[0].name
    return Image(f"{IMAGE_REPOSITORY}/{name}:{tag}", layer, [name], "/usr/local/bin", takes_arguments=True)
