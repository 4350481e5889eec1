"""Fetches Kubernetes, etcd, the CNI plugins, CoreDNS and helm from conda-forge into a cache."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .._cache import cache_directory
from .._errors import MusterError
from .._processes import take_lock
from .shell import run, users_directory
from .spec import RELEASES

INSTALLER = "py-rattler==0.30.0"
COREDNS = "1.8.4"
#: Longer than any one download or image build may take.
LOCK_TIMEOUT = 2500

# In a process of its own, because rattler's threads do not survive the forks that Ansible makes.
_INSTALL = """
import asyncio, os, sys, rattler
async def main(prefix, *specs):
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)
asyncio.run(main(*sys.argv[1:]))
os._exit(0)
"""


def default_cache() -> Path:
    return cache_directory() / "lab"


@dataclass(frozen=True)
class Bundle:
    """Packages that are installed together under one prefix."""

    cache: Path
    name: str
    specs: tuple[str, ...]

    @property
    def prefix(self) -> Path:
        return self.cache / self.name

    @property
    def bin(self) -> Path:
        return self.prefix / "bin"

    @property
    def present(self) -> bool:
        return (self.prefix / ".complete").exists()

    def fetch(self) -> Bundle:
        if self.present:
            return self
        with locked(self.cache):
            if not self.present:
                env = {"RATTLER_CACHE_DIR": str(self.cache / "downloads"), **self._installer()}
                run(sys.executable, "-c", _INSTALL, self.prefix, *self.specs, env=env, timeout=1800)
                (self.prefix / ".complete").touch()
        return self

    def _installer(self) -> dict[str, str]:
        """The environment in which rattler imports. It goes into the cache, never into the user's Python."""
        if importlib.util.find_spec("rattler"):
            return {}
        target = self.cache / "installer"
        if not (target / "rattler").exists():
            run(sys.executable, "-m", "pip", "install", "--quiet", "--target", target, INSTALLER, timeout=600)
        return {"PYTHONPATH": str(target)}


@contextmanager
def locked(cache: Path) -> Iterator[None]:
    """Keeps two processes from filling the cache at once."""
    with users_directory(cache), (cache / ".lock").open("w") as lock:
        if not take_lock(lock.fileno(), LOCK_TIMEOUT):
            raise MusterError(f"Another run has been filling {cache} for {LOCK_TIMEOUT} s. Stop it, then run again.")
        yield


def server(cache: Path, release: str = RELEASES[-1]) -> Bundle:
    specs = (f"kubernetes-server=={release}", f"kubernetes-client=={release}", f"kubernetes-node=={release}")
    return Bundle(cache, f"server-{release}", (*specs, "etcd==3.4.16"))


def node(cache: Path, release: str = RELEASES[-1]) -> Bundle:
    return Bundle(cache, f"node-{release}", (f"kubernetes-node=={release}",))


def cni(cache: Path) -> Bundle:
    """The binaries are in lib/cni."""
    return Bundle(cache, "cni", ("cni-plugins==1.3.0",))


def coredns(cache: Path) -> Bundle:
    return Bundle(cache, "coredns", (f"coredns=={COREDNS}",))


def helm(cache: Path, series: str = "3.19") -> Bundle:
    return Bundle(cache, f"helm-{series}", (f"kubernetes-helm={series}",))
