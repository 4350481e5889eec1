"""Which of upstream's files suit a host."""

from __future__ import annotations

import posixpath
import re

from ..._agent.model import Facts
from ..._errors import InputError
from ..._values import Version
from ..reading import Findings
from ..sources import Source, for_arch, shown

_RELEASES = "https://github.com/containerd/containerd/releases/download"
#: From 2.1 the usual archive is built on Ubuntu 22.04, and its programs want the symbols of this glibc.
_GLIBC = (2, 34)


def _official(name: str) -> Source:
    url = f"{_RELEASES}/v{{version}}/{name}-{{version}}-linux-{{arch}}.tar.gz"
    return Source("containerd_archive", url, f"sha256:{url}.sha256sum")


def official_runc(version: Version) -> Source:
    release = f"https://github.com/opencontainers/runc/releases/download/v{version}"
    return Source("containerd_runc_binary", f"{release}/runc.{{arch}}", f"sha256:{release}/runc.sha256sum")


def choose(named: list[Source], version: Version, facts: Facts, findings: Findings) -> Source:
    """`named` is containerd_archive, and empty for the official one."""
    glibc = tuple(map(int, re.findall(r"\d+", facts.glibc or "")[:2]))
    needs_static = version.series >= (2, 1) and bool(glibc) and glibc < _GLIBC
    if not named:
        return _official("containerd-static" if needs_static else "containerd").filled(facts.arch, version)
    fitting = [each for each in for_arch(named, facts.arch) if (each.version or version).admits(version)]
    if not fitting:
        raise InputError("containerd_archive", f"lists no {version} for {facts.arch}. Add it.")
    source = fitting[0].filled(facts.arch, version)
    # Only a warning, since a site's own build may bear the same name.
    name = posixpath.basename(shown(source.location))
    if needs_static and name.startswith(f"containerd-{version}-linux-") and facts.containerd_version != str(version):
        findings.warnings.append(
            f"containerd_archive: the official {name} does not start on this host's glibc {facts.glibc}. "
            f"Use {name.replace('containerd-', 'containerd-static-', 1)}."
        )
    return source
