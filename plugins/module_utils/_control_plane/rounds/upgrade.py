"""The releases that an upgrade goes through, and what would make one unsafe."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from ..._agent.control_plane import image_tags
from ..._errors import InputError
from ..._host.versions import MOST_MINORS_BEHIND
from ..._values import Version, listed
from ..config.kubeadm_config import flags_of
from ..config.overrides import Document
from ..config.spec import OPTION, ClusterSpec

#: Earlier releases of 3.5 can leave removed members in the data, where 3.6 brings them back to life.
ETCD_BEFORE_3_6 = "3.5.26-0"
_FIRST_WITH_ETCD_3_6 = (1, 34)
_SERVERS = {
    "apiServer": "kube-apiserver",
    "controllerManager": "kube-controller-manager",
    "scheduler": "kube-scheduler",
}
_VERSION = f"{OPTION}.version"


def releases(declared: Version, running: Sequence[Version], choose: Callable[[Version], Version]) -> list[Version]:
    """Those that all API servers must still reach, in turn. `choose` gives a whole release for a minor."""
    oldest, newest = (pick(running, key=lambda each: each.order) for pick in (min, max))
    if newest.series > declared.series or (declared.patch is not None and newest.order > declared.order):
        raise InputError(
            _VERSION,
            f"the control plane runs {newest}, and {declared} would be a downgrade, which Kubernetes does not support. "
            "Set it back. To return to an earlier state, see docs/recovery.md.",
        )
    # A step that has begun is finished first, with the release that it began with.
    steps = [newest] if newest != oldest else []
    steps += [choose(Version(1, minor)) for minor in range(newest.minor + 1, declared.minor)]
    return [*steps, *([] if declared.admits(newest) else [choose(declared)])]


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


def etcd_step(spec: ClusterSpec, release: Version, running: Sequence[tuple[int, ...]]) -> str | None:
    """The tag that etcd must reach before the declared one. `running` has the release of each member."""
    pinned, known = image_tags.release(str(spec.etcd.get("imageTag") or "")), [each for each in running if each]
    if pinned and known and pinned[:2] < min(known)[:2]:
        raise InputError(
            f"{OPTION}.kubeadm_config.ClusterConfiguration.etcd.local.imageTag",
            f"every member runs etcd {min(known)[0]}.{min(known)[1]}, whose data an earlier minor release cannot open. "
            "Set it back.",
        )
    reaches_3_6 = pinned[:2] >= (3, 6) if pinned else release.series >= _FIRST_WITH_ETCD_3_6
    too_old = any(each < image_tags.release(ETCD_BEFORE_3_6) for each in known)
    return ETCD_BEFORE_3_6 if reaches_3_6 and too_old else None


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
