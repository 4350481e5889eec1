"""The images of Kubernetes itself, etcd and CoreDNS, made from packages under the names that kubeadm asks for."""

from __future__ import annotations

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from . import busybox, machine_image, packages
from .image_archive import Image, archive, tar
from .shell import run
from .spec import IMAGE_REPOSITORY, RELEASES, SANDBOX_IMAGE

SERVERS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
#: conda-forge's etcd is too old for kubeadm, and kube-proxy needs nft. Both come from this release of Debian.
_SUITE = "forky"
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
        with packages.locked(self.cache), tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
            if self.present:
                return
            debian = _Debian.unpacked(Path(scratch, "root"))
            etcd, nft, tag = debian.root / "usr/bin/etcd", debian.root / "usr/sbin/nft", f"v{self.release}"
            etcd_tag = re.findall(r"etcd Version: (\S+)", debian.run(etcd, "--version"))[0] + "-0"
            self.directory.mkdir(exist_ok=True)
            for name in SERVERS:
                (self.directory / f"{name}.tar").write_bytes(archive(debian.image(tag, kubernetes / name)))
            # With no etcdutl, like the images of 3.5 that kubeadm names.
            (self.directory / "etcd.tar").write_bytes(archive(debian.image(etcd_tag, etcd, etcd.with_name("etcdctl"))))
            self.of_every_node.write_bytes(
                archive(
                    busybox.image(SANDBOX_IMAGE, busybox.PAUSE),
                    debian.image(tag, kubernetes / "kube-proxy", nft),
                    debian.image(f"v{packages.COREDNS}", packages.coredns(self.cache).bin / "coredns"),
                )
            )
            if self.release != RELEASES[-1]:
                self.of_an_older_kube_proxy.write_bytes(archive(debian.image(tag, kubernetes / "kube-proxy", nft)))
            self._etcd_tag_file.write_text(etcd_tag)


@dataclass(frozen=True)
class _Debian:
    """Packages that are unpacked and not installed. Each image takes from them the libraries that it needs."""

    root: Path

    @classmethod
    def unpacked(cls, root: Path) -> _Debian:
        options = ["--variant=extract", "--include=etcd-server,etcd-client,nftables", *machine_image.mirror_options()]
        run("mmdebstrap", *options, _SUITE, root, env={"TMPDIR": "/var/tmp"}, timeout=1800)
        return cls(root)

    @property
    def _loader(self) -> Path:
        return next(self.root.glob("usr/lib/*-linux-gnu/ld-linux-*.so.*"))

    def run(self, *command: object) -> str:
        return run(self._loader, "--library-path", self._loader.parent, *command, check=False).stdout

    def image(self, tag: str, *programs: Path) -> Image:
        """Named after the first program. The Kubernetes servers need the loader, although they link no library."""
        files = {f"usr/local/bin/{program.name}": program.read_bytes() for program in programs}
        for program in programs:
            for name in re.findall(r"^\s*(\S+) => /", self.run("--list", program), re.MULTILINE):
                if (library := self._loader.with_name(Path(name).name)).exists():
                    files[f"lib/{library.name}"] = library.read_bytes()
        files[f"lib/{self._loader.name}"] = self._loader.read_bytes()
        # Without these names nft lists kube-proxy's rules in another form, and a restarted kube-proxy deletes them.
        files["etc/protocols"] = b"tcp 6 TCP\nudp 17 UDP\nsctp 132 SCTP\n"
        layer = tar(files, {"lib64": "lib"}, ("etc", "lib", "tmp", "usr", "usr/local", "usr/local/bin"))
        name = programs[0].name
        return Image(f"{IMAGE_REPOSITORY}/{name}:{tag}", layer, [name], "/usr/local/bin", takes_arguments=True)
