"""Which kubelet a host gets, and whether the cluster and the runtime can work with it."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from .. import _releases as releases
from .._cluster.built import UPSTREAM_IMAGES
from .._errors import InputError
from .._values import Version

MOST_MINORS_BEHIND = 3


def choose(
    asked: Version | None, installed: Version | None, server: Version | None, offered: Iterable[Version]
) -> Version | None:
    """`offered` lists what kubelet_binary is known to hold. The result lacks a patch number if nothing gives one."""
    if installed and (asked is None or asked.admits(installed)):
        return installed
    if asked and asked.patch is not None:
        return asked
    known = sorted(offered, key=lambda version: version.order)
    goal = asked or server
    matching = [version for version in known if goal is None or version.series == goal.series]
    if asked is None and server in matching:
        return server
    if matching:
        return matching[-1]
    return server if server and goal and server.series == goal.series else goal


def within_skew(kubelet: Version, server: Version) -> bool:
    return kubelet.major == server.major and 0 <= server.minor - kubelet.minor <= MOST_MINORS_BEHIND


def check_skew(version: Version, server: Version | None) -> None:
    releases.refuse_newer(version, "kubelet_version")
    if version.series < releases.OLDEST.series:
        raise InputError("kubelet_version", f"{version} is too old for this role. Use {releases.OLDEST} or newer.")
    if server is None or within_skew(version, server):
        return
    cause = "newer than" if version.series > server.series else f"more than {MOST_MINORS_BEHIND} minor releases behind"
    oldest = Version(*max(releases.OLDEST.series, (server.major, server.minor - MOST_MINORS_BEHIND)))
    raise InputError(
        "kubelet_version",
        f"{version} is {cause} the API server ({server}), which is outside the version skew. "
        f"Use {oldest} to {Version(*server.series)}.",
    )


def oldest_runtime(kubelet: Version) -> tuple[int, int]:
    """The oldest series of containerd that upstream tests with this kubelet."""
    return releases.of(kubelet).containerd


def sandbox_image(kubelet: Version, held: Collection[str]) -> str:
    """The default. A node that `held` another release's keeps it, since a change would restart its containerd."""
    tags = [each.pause for each in releases.RELEASES if any(name.endswith(f"/pause:{each.pause}") for name in held)]
    return f"{UPSTREAM_IMAGES}/pause:{tags[-1] if tags else releases.of(kubelet).pause}"
