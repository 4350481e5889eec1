"""The programs that the stand-in for upstream serves."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from .. import packages
from ..debian import Debian
from ..spec import RELEASES

#: A release of Kubernetes, and the tags of the images that its kubeadm names.
KUBERNETES, ETCD, COREDNS, PAUSE = "1.36.3", "3.6.8-0", "1.14.2", "3.10.2"
CONTAINERD, RUNC, CNI = "2.3.7", "1.5.2", "1.9.1"
#: What conda-forge's binaries hold in their place. Each has the same length, so it can be overwritten.
_PACKAGED = {RELEASES[-1]: KUBERNETES, "3.6.5-0": ETCD, "1.12.1": COREDNS, "3.10.1": PAUSE}


@dataclass(frozen=True)
class Programs:
    """Directories of binaries."""

    kubernetes: Path
    etcd: Path
    containerd: Path
    #: Whether they are of older releases than their URLs and tags say.
    older: bool = False

    @classmethod
    def from_packages(cls, cache: Path) -> Programs:
        """No package has a release of Kubernetes that upstream supports."""
        debians = Debian.unpacked(cache).root / "usr/bin"
        return cls(packages.server(cache).fetch().bin, debians, debians, older=True)

    def of_kubernetes(self, name: str) -> bytes:
        content = (self.kubernetes / name).read_bytes()
        for old, new in _PACKAGED.items() if self.older else ():
            content = content.replace(old.encode(), new.encode())
        return content
