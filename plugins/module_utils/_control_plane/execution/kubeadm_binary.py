"""Finds the releases of kubeadm that muster_cluster names."""

from __future__ import annotations

from ..._errors import InputError, MusterError
from ..._host import versions
from ..._host.parts import Blob
from ..._host.sources import Source, for_arch, shown
from ..._host.supplies import Supplies
from ..._values import Version
from ..config.spec import OFFICIAL_KUBEADM, OPTION, ClusterSpec


def choose_release(spec: ClusterSpec, wanted: Version, arch: str, supplies: Supplies) -> Version:
    """With all three numbers. `wanted` is the declared version, or a minor release on the way there."""
    option = f"{OPTION}.version"
    remedy = (
        'give all three numbers, such as "1.34.3"'
        if wanted == spec.version
        else f'first upgrade to a release of {wanted} that you name, such as "{wanted}.4"'
    )
    sources = _sources(spec, arch)
    offered = [found for each in sources for found in ([each.version] if each.version else supplies.versions(each))]
    release = versions.choose(wanted, None, None, offered) or wanted
    if release.patch is None and sources[0].location == OFFICIAL_KUBEADM.replace("{arch}", arch):
        try:
            return supplies.newest_release(release)
        except MusterError as error:
            raise InputError(
                option, f"the newest release of {release} is not to be found, so {remedy}. ({error})"
            ) from None
    if release.patch is None:
        raise InputError(
            option,
            f"no release of {release} is known for {shown(sources[0].location)}. Add that file, or {remedy}.",
        )
    return release


def find_kubeadm(spec: ClusterSpec, release: Version, arch: str, supplies: Supplies) -> Blob:
    option = f"{OPTION}.kubeadm_binary"
    fitting = [each for each in _sources(spec, arch) if not each.version or each.version.admits(release)]
    if not fitting:
        raise InputError(option, f"lists no kubeadm {release} for {arch}. Add it.")
    source = max(fitting, key=lambda each: each.version == release).filled(arch, release)
    blob = supplies.binary(source, arch)
    if (found := supplies.version_of(blob)) and found.series != release.series:
        raise InputError(option, f"{shown(source.location)} is version {found}, not {release}. Name the right file.")
    return blob


def _sources(spec: ClusterSpec, arch: str) -> list[Source]:
    sources = [source.filled(arch) for source in for_arch(spec.kubeadm_binary, arch)]
    if not sources:
        raise InputError(f"{OPTION}.kubeadm_binary", f"lists no kubeadm for {arch}. Add it.")
    return sources
