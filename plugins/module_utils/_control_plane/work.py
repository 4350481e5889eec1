"""What is to be done to one control-plane host: a node's plan, and more."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from .._agent.model import Membership
from .._errors import InputError, MusterError
from .._host import versions
from .._host.context import HostContext
from .._host.kubelet.spec import KubeletSpec
from .._host.model import HostPlan
from .._host.parts import Blob
from .._host.sources import Source, for_arch, shown
from .._host.supplies import Supplies
from .._pool.model import Node
from .._values import Version, listed
from .overrides import Document
from .spec import OFFICIAL_KUBEADM, OPTION, ClusterSpec

#: The documents from which kubeadm makes a host's certificates and static pods.
_OF_THE_HOST = ("InitConfiguration", "ClusterConfiguration")


@dataclass(frozen=True)
class HostWork:
    host: str
    context: HostContext
    node: HostPlan
    documents: dict[str, Document] = field(repr=False)
    kubeadm: Blob
    #: Why its certificates and static pods must be seen to.
    reasons: list[str]
    #: What is to be done to its Node.
    outstanding: list[str] = field(default_factory=list)

    @property
    def membership(self) -> Membership | None:
        return self.context.facts.membership

    @property
    def is_new(self) -> bool:
        """Its four static pods have never all come up."""
        return not (self.membership and self.membership["applied"])

    @property
    def was_ready(self) -> bool:
        return bool(self.context.cluster and self.context.node and Node.from_api(self.context.node).ready)

    @property
    def lacks_kubeadm(self) -> bool:
        return not self.membership or self.membership["kubeadm"] != self.kubeadm.digest

    @property
    def changes(self) -> list[str]:
        if self.is_new:
            return ["finish joining the control plane" if self.membership else "join the control plane"]
        return [*self.reasons, *self.node.reasons, *(["kubeadm changed"] if self.lacks_kubeadm else [])]


def reasons(membership: Membership | None, documents: Mapping[str, Document], *, any_serves: bool) -> list[str]:
    if not (membership and membership["applied"]):
        return []
    differing = [path for kind in _OF_THE_HOST for path in differences(membership["applied"][kind], documents[kind])]
    found = [f"{listed(differing, 4)} changed"] if differing else []
    found += [f"the manifest of {name} is not the one that was written" for name in membership["altered"]]
    return found or ([] if any_serves else ["no API server is ready"])


def differences(before: Any, after: Any, path: str = "") -> Iterator[str]:
    """The paths at which two documents differ."""
    before, after = _by_name(before), _by_name(after)
    if isinstance(before, dict) and isinstance(after, dict):
        for key in {**before, **after}:
            yield from differences(before.get(key), after.get(key), f"{path}.{key}".lstrip("."))
    elif before != after:
        yield path


def _by_name(value: Any) -> Any:
    if value and isinstance(value, list) and all(isinstance(item, dict) and "name" in item for item in value):
        return {item["name"]: tuple(each for each in value if each["name"] == item["name"]) for item in value}
    return value


def as_control_plane(own: KubeletSpec, spec: ClusterSpec, release: Version, address: str) -> KubeletSpec:
    """The host's kubelet variables, without those that would join it to a cluster from outside."""
    control_plane = spec.control_plane
    return replace(
        own,
        state="present",
        version=release,
        api_server=None,
        ca_cert=None,
        bootstrap_token=None,
        client_files=None,
        register_node=True,
        node_ips=own.node_ips if address in own.node_ips else [address, *own.node_ips],
        marks=own.marks.plus(control_plane.marks),
        seed_images=[*own.seed_images, *control_plane.seed_images],
        configs={**own.configs, f"{OPTION}.control_plane.kubelet_config": control_plane.kubelet_config},
    )


def choose_release(spec: ClusterSpec, installed: Version | None, arch: str, supplies: Supplies) -> Version:
    option = f"{OPTION}.version"
    if installed and not spec.version.admits(installed):
        raise InputError(
            option,
            f"the control plane runs {installed}, and this release cannot change that. Set it back. To upgrade, see "
            "docs/cluster.md.",
        )
    sources = _sources(spec, arch)
    offered = [found for each in sources for found in ([each.version] if each.version else supplies.versions(each))]
    release = versions.choose(spec.version, installed, None, offered) or spec.version
    if release.patch is None and sources[0].location == OFFICIAL_KUBEADM.replace("{arch}", arch):
        try:
            return supplies.newest_release(release)
        except MusterError as error:
            raise InputError(
                option, f"its newest release is not to be found. Give all three numbers. ({error})"
            ) from None
    if release.patch is None:
        raise InputError(
            option,
            f"no release of {release} is known for {shown(sources[0].location)}. Add that file, or give all three "
            'numbers, such as "1.34.3".',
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
