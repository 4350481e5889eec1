"""Finds the kubelet binary for a host's version and architecture."""

from __future__ import annotations

from dataclasses import dataclass

from ..._errors import InputError
from ..._values import Version
from .. import versions
from ..parts import Blob
from ..sources import for_arch, shown
from ..supplies import Supplies
from .spec import OFFICIAL_BINARY, KubeletSpec


@dataclass(frozen=True)
class Binary:
    blob: Blob
    version: Version
    #: False when the file does not show its version. The host then asks it, before it is started.
    certain: bool


def find(spec: KubeletSpec, arch: str, installed: Version | None, server: Version | None, supplies: Supplies) -> Binary:
    choices = [source.filled(arch) for source in for_arch(spec.binary, arch)]
    offered = [found for each in choices for found in ([each.version] if each.version else supplies.versions(each))]
    version = versions.choose(spec.version, installed, server, offered)
    # Before any download: a version outside the skew usually has no file either.
    if version:
        versions.check_skew(version, server if spec.version else None)
    fitting = [each for each in choices if not each.version or (version and each.version.admits(version))]
    if not fitting:
        raise InputError("kubelet_binary", f"lists no kubelet {version} for {arch}. Add it, or set kubelet_version.")
    source = max(fitting, key=lambda each: bool(each.version and each.version.patch is not None))
    if version and version.patch is None and source.location == OFFICIAL_BINARY.replace("{arch}", arch):
        version = supplies.newest_release(version)
    exact = version if version and version.patch is not None else None
    by_version = "{version}" in source.location
    if by_version and not exact:
        raise InputError(
            "kubelet_version",
            f"no release of {version or 'the kubelet'} is known for {shown(source.location)}. "
            'Add that file, or give all three numbers, such as "1.34.3".',
        )
    blob = supplies.binary(source.filled(arch, version), arch)
    found = supplies.version_of(blob)
    if found is None:
        if exact is None:
            raise InputError("kubelet_binary", "does not show its version. Give kubelet_version all three numbers.")
        return Binary(blob, exact, certain=False)
    expected = exact if by_version else spec.version or source.version
    if expected and not expected.admits(found):
        raise InputError(
            "kubelet_binary",
            f"{shown(source.filled(arch, version).location)} is version {found}, not {expected}. "
            "Name the right file, or change kubelet_version.",
        )
    return Binary(blob, found, certain=True)
