"""Upstream's images, each with the programs that its Dockerfile gives it, at the same paths, and no others."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from .. import busybox, packages
from ..debian import Debian
from ..image_archive import Image, tar
from .programs import COREDNS, ETCD, KUBERNETES, PAUSE, Programs

_SERVERS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_BIN = "usr/local/bin"
#: Outside the search path, for the scripts that adapt an older program. Upstream's images have no shell.
_HIDDEN = ".lab"
_PAUSE = f'[ "$1" != -v ] || exit 0\ntrap "exit 0" TERM INT\nwhile :; do /{_HIDDEN}/busybox sleep 86400 & wait; done'
#: CoreDNS 1.8 has no `disable` in `cache`.
_OLD_COREDNS = (
    f'/{_HIDDEN}/busybox grep -v "^ *disable " "$2" > /dev/shm/Corefile\n'
    f"exec /{_HIDDEN}/coredns -conf /dev/shm/Corefile"
)
#: etcd 3.5 has other names for two flags of 3.6.
_OLD_ETCD = f"""for flag; do
  shift
  case $flag in
  --feature-gates=InitialCorruptCheck=true) flag=--experimental-initial-corrupt-check=true ;;
  --watch-progress-notify-interval=*) flag=--experimental-${{flag#--}} ;;
  esac
  set -- "$@" "$flag"
done
exec /{_HIDDEN}/etcd "$@"
"""


def _script(place: str, text: str) -> dict[str, bytes]:
    return {place: f"#!/{_HIDDEN}/busybox sh\n{text}\n".encode(), f"{_HIDDEN}/busybox": busybox.BUSYBOX.read_bytes()}


def _image(name: str, command: str, files: Mapping[str, bytes], links: Mapping[str, str] | None = None) -> Image:
    layer = tar(files, {"lib64": "lib", **(links or {})}, ("etc", "tmp"))
    return Image(f"registry.k8s.io/{name}", layer, [command], _PATH, takes_arguments=command in ("/pause", "/coredns"))


@dataclass(frozen=True)
class Images:
    cache: Path
    programs: Programs
    debian: Debian

    def __iter__(self) -> Iterator[Image]:
        for name in _SERVERS:
            yield _image(f"{name}:v{KUBERNETES}", f"/{_BIN}/{name}", self._server(name))
        yield self._kube_proxy()
        yield self._etcd()
        coredns = self.debian.with_libraries({f"{_HIDDEN}/coredns": packages.coredns(self.cache).bin / "coredns"})
        yield _image(f"coredns/coredns:v{COREDNS}", "/coredns", {**coredns, **_script("coredns", _OLD_COREDNS)})
        yield _image(f"pause:{PAUSE}", "/pause", _script("pause", _PAUSE))
        yield busybox.image("docker.io/library/busybox:1.37.0")

    def _server(self, name: str, others: Mapping[str, Path] | None = None) -> dict[str, bytes]:
        program, place = self.programs.kubernetes / name, f"{_BIN}/{name}"
        return {
            **self.debian.with_libraries({place: program, **(others or {})}),
            place: self.programs.of_kubernetes(name),
        }

    def _kube_proxy(self) -> Image:
        root, multi = self.debian.root, "xtables-nft-multi"
        tools = [root / "usr/sbin" / name for name in (multi, "nft", "conntrack")]
        tools += root.glob("usr/lib/*/xtables/*.so")
        files = self._server("kube-proxy", {str(tool.relative_to(root)): tool for tool in tools})
        names = (f"usr/sbin/ip{family}tables{verb}" for family in ("", "6") for verb in ("", "-save", "-restore"))
        return _image(f"kube-proxy:v{KUBERNETES}", f"/{_BIN}/kube-proxy", files, dict.fromkeys(names, multi))

    def _etcd(self) -> Image:
        directory = self.programs.etcd
        files = self.debian.with_libraries(
            {f"{_BIN}/{name}": directory / name for name in ("etcd", "etcdctl", "etcdutl")}
        )
        if self.programs.older:
            files.update({f"{_HIDDEN}/etcd": files[f"{_BIN}/etcd"], **_script(f"{_BIN}/etcd", _OLD_ETCD)})
        return _image(f"etcd:{ETCD}", f"/{_BIN}/etcd", files)
