"""The releases that an upgrade goes through, and what would make one unsafe."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ... import _releases
from ..._agent.control_plane import image_tags
from ..._errors import InputError
from ..._host.versions import MOST_MINORS_BEHIND
from ..._values import Version, listed, merged
from ..config.kubeadm_config import etcd_tag_of, flags_of
from ..config.overrides import Document
from ..config.spec import OPTION, ClusterSpec

EtcdRelease = tuple[int, ...]
_SERVERS = {
    "apiServer": "kube-apiserver",
    "controllerManager": "kube-controller-manager",
    "scheduler": "kube-scheduler",
    "etcd.local": "etcd",
}
_VERSION = f"{OPTION}.version"
_ETCD_TAG = f"{OPTION}.kubeadm_config.ClusterConfiguration.etcd.local.imageTag"


def releases(declared: Version, running: Sequence[Version]) -> list[Version]:
    """Those that all API servers must still reach, in turn. A minor on the way has no patch number."""
    oldest, newest = (pick(running, key=lambda each: each.order) for pick in (min, max))
    if newest.series > declared.series or (declared.patch is not None and newest.order > declared.order):
        raise InputError(
            _VERSION,
            f"the control plane runs {newest}, and {declared} would be a downgrade, which Kubernetes does not support. "
            "Set it back. To return to an earlier state, see docs/recovery.md.",
        )
    # A step that has begun is finished first, with the release that it began with.
    steps = [newest] if newest != oldest else []
    steps += [Version(1, minor) for minor in range(newest.minor + 1, declared.minor)]
    return [*steps, *([] if declared.admits(newest) else [declared])]


def refuse_skew(target: Version, kubelets: Mapping[str, Version]) -> None:
    """`kubelets` are by node."""
    behind = {name: version for name, version in kubelets.items() if target.minor - version.minor > MOST_MINORS_BEHIND}
    if behind:
        oldest = min(behind.values(), key=lambda each: each.order)
        raise InputError(
            _VERSION,
            f"{target} would leave {listed(f'{name} ({version})' for name, version in sorted(behind.items()))} more "
            f"than {MOST_MINORS_BEHIND} minor releases behind, which is outside the version skew. Upgrade those "
            f"kubelets first, or go no further than 1.{oldest.minor + MOST_MINORS_BEHIND} in this run.",
        )


def pinned_etcd(spec: ClusterSpec, adopted: Mapping[str, Any]) -> str:
    """The tag, unless that is left to kubeadm. An adopted cluster keeps the one that it had."""
    return etcd_tag_of(spec.kubeadm_config if "imageTag" in spec.etcd else adopted.get("documents", {}))


def as_backed_up(spec: ClusterSpec, adopted: Mapping[str, Any], release: Version, etcd_tag: str) -> ClusterSpec:
    """A restore may be the way back from an upgrade, so its run stays at the backup's release and series of etcd."""
    declared = pinned_etcd(spec, adopted) or _releases.etcd_tag(release)
    if image_tags.release(etcd_tag)[:2] not in ((), image_tags.release(declared)[:2]):
        pin = {"ClusterConfiguration": {"etcd": {"local": {"imageTag": etcd_tag}}}}
        spec = replace(spec, kubeadm_config=merged(spec.kubeadm_config, pin))
    return replace(spec, version=release)


def refuse_unfit_etcd(pinned: str, release: Version) -> None:
    series, kubeadm = image_tags.release(pinned)[:2], _releases.of(release).kubeadm
    if series and kubeadm and series not in kubeadm.etcd_series:
        fitting = " or ".join(str(Version(*each)) for each in kubeadm.etcd_series)
        raise InputError(
            _ETCD_TAG,
            f"etcd {pinned} does not take the flags that kubeadm {Version(*release.series)} gives it. Set it to null "
            f"for kubeadm's own, or name a release of {fitting}.",
        )


def refuse_etcd_downgrade(pinned: str, running: Sequence[EtcdRelease]) -> None:
    if (wanted := image_tags.release(pinned)) and running and wanted[:2] < min(running)[:2]:
        raise InputError(
            _ETCD_TAG,
            f"every member runs etcd {min(running)[0]}.{min(running)[1]}, whose data an earlier minor release cannot "
            "open. Set it back.",
        )


def etcd_steps(running: Sequence[EtcdRelease], target: EtcdRelease) -> list[str]:
    """The tags that all members must reach on the way. A move to another series that has begun is only finished."""
    return [
        tag
        for series, tag in _releases.ETCD_STEPS.items()
        if running and max(running)[:2] <= series < target[:2] and min(running) < image_tags.release(tag)
    ]


def needed_images(of_each_release: Sequence[Sequence[str]], etcd: EtcdRelease) -> list[list[str]]:
    """kubeadm's, with those of etcd's steps. `etcd` is what runs: it never goes back by itself."""
    needed = []
    for images in of_each_release:
        needed.append([image for image in images if "/etcd:" not in image])
        for image in (image for image in images if "/etcd:" in image):
            if (target := image_tags.release(image_tags.tag_of(image))) > etcd:
                steps = etcd_steps([etcd] if etcd else [], target)
                needed[-1] += [*(f"{image.rpartition('/etcd:')[0]}/etcd:{tag}" for tag in steps), image]
                etcd = target
    return needed


def commands(documents: Mapping[str, Document], images: Sequence[str]) -> dict[str, list[str]]:
    """Each server's image, with the flags that are not kubeadm's own."""
    return {
        image: [program, *(f"--{name}={value}" for name, value in flags_of(documents, component))]
        for component, program in _SERVERS.items()
        for image in images
        if image.rpartition("/")[2].startswith(f"{program}:")
    }


def refused_flags(refusals: Mapping[str, str]) -> Iterator[str]:
    """`refusals` has what each image said."""
    for image, said in refusals.items():
        yield (
            f"{OPTION}.kubeadm_config: {image.rpartition('/')[2]} would not start ({said.rstrip('.')}). Take that flag "
            "or feature gate out. If only a later release has it, add it after the upgrade."
        )


def removed_apis(used: Sequence[Mapping[str, str]], target: Version, cluster: str) -> Iterator[str]:
    """`used` has the labels of the metric apiserver_requested_deprecated_apis."""
    gone = {
        f"{api['group']}/{api['version']} {api['resource']} (removed in {api['removed_release']})"
        for api in used
        if api.get("removed_release")
        and Version.parse(api["removed_release"], "the API server").series <= target.series
    }
    if gone:
        yield (
            f"{_VERSION}: clients still use {listed(sorted(gone))}. Move them to a newer API; the audit log names "
            f"them. The API server remembers a use until it restarts, so then go on with -e muster_confirm={cluster}."
        )
