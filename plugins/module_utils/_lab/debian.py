"""Debian's packages, unpacked and not installed, for the programs that conda-forge lacks."""

from __future__ import annotations

import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from . import machine_image
from .packages import locked
from .shell import run

#: Debian 12's etcd is too old for kubeadm, and its containerd is past its end of support.
_SUITE = "forky"
_PACKAGES = "etcd-server,etcd-client,nftables,iptables,conntrack,containerd"


@dataclass(frozen=True)
class Debian:
    root: Path

    @classmethod
    def unpacked(cls, cache: Path) -> Debian:
        root, draft = cache / f"debian-{_SUITE}", cache / "debian.draft"
        with locked(cache):
            if not root.exists():
                shutil.rmtree(draft, ignore_errors=True)
                options = ["--variant=extract", f"--include={_PACKAGES}", *machine_image.mirror_options()]
                run("mmdebstrap", *options, _SUITE, draft, env={"TMPDIR": "/var/tmp"}, timeout=1800)
                draft.rename(root)
        return cls(root)

    @property
    def _loader(self) -> Path:
        return next(self.root.glob("usr/lib/*-linux-gnu/ld-linux-*.so.*"))

    def run(self, *command: object) -> str:
        return run(self._loader, "--library-path", self._loader.parent, *command, check=False).stdout

    def with_libraries(self, programs: Mapping[str, Path]) -> dict[str, bytes]:
        """An image's files. The Kubernetes servers need the loader, although they link no library."""
        libraries = {self._loader}
        for program in programs.values():
            names = re.findall(r"^\s*(\S+) => /", self.run("--list", program), re.MULTILINE)
            libraries.update(self._loader.with_name(Path(name).name) for name in names)
        return {
            **{place: program.read_bytes() for place, program in programs.items()},
            **{f"lib/{library.name}": library.read_bytes() for library in sorted(libraries) if library.exists()},
            # Without these names nft lists kube-proxy's rules in another form, and a restarted kube-proxy deletes them.
            "etc/protocols": b"tcp 6 TCP\nudp 17 UDP\nsctp 132 SCTP\n",
        }
