"""What is to be done to one control-plane host: a node's plan, and more."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..._agent.model import Membership
from ..._errors import InputError, MusterError
from ..._host import versions
from ..._host.context import HostContext
from ..._host.kubelet.spec import KubeletSpec
from ..._host.model import HostPlan
from ..._host.parts import Blob
from ..._host.sources import Source, for_arch, shown
from ..._host.supplies import Supplies
from ..._pool.model import Node
from ..._pool.planning.patching import Updates
from ..._values import Version, listed
from ..config.kubeadm_config import init_configuration
from ..config.overrides import Document
from ..config.spec import OFFICIAL_KUBEADM, OPTION, ClusterSpec
from ..rounds import renewal
from ..rounds.renewal import Expiry

#: The documents from which kubeadm makes a host's certificates and static pods.
_OF_THE_HOST = ("InitConfiguration", "ClusterConfiguration")
#: The fields of those that no static pod depends on.
_OF_NO_POD = (
    *("apiServer.certSANs", "controlPlaneEndpoint", "certificateValidityPeriod", "caCertificateValidityPeriod"),
    *("dns", "proxy", "bootstrapTokens", "timeouts", "nodeRegistration.criSocket"),
)


@dataclass(frozen=True)
class HostWork:
    host: str
    context: HostContext
    node: HostPlan
    documents: dict[str, Document] = field(repr=False)
    #: None leaves the host the one that it has.
    kubeadm: Blob | None
    #: Why its certificates and static pods must be seen to.
    reasons: list[str] = field(default_factory=list)
    #: Its static pods may restart, and whether their manifests are made anew for that.
    restarts: bool = False
    anew: bool = False
    #: The certificate that is due first.
    due: Expiry | None = None
    #: Brings the images of an upgrade, before its first step.
    images: HostPlan = field(default_factory=HostPlan)
    #: What is to be done to its Node.
    outstanding: list[str] = field(default_factory=list)
    #: Why the run's patch or roll must drain it, and what a patch has found there.
    extra_work: str = ""
    updates: Updates | None = None

    @property
    def membership(self) -> Membership | None:
        return self.context.facts.membership

    @property
    def is_new(self) -> bool:
        """Its four static pods have never all come up, or it has lost etcd's data since."""
        return not (self.membership and self.membership["applied"] and self.context.facts.has_etcd_data)

    @property
    def node_is_ready(self) -> bool:
        return bool(self.context.cluster and self.context.node and Node.from_api(self.context.node).ready)

    @property
    def lacks_kubeadm(self) -> bool:
        return bool(self.kubeadm and not (self.membership and self.membership["kubeadm"] == self.kubeadm.digest))

    @property
    def changes(self) -> list[str]:
        if self.is_new:
            return [
                "finish joining the control plane" if self.membership else "join the control plane",
                *self.node.mends,
            ]
        return [*self.reasons, *self.node.reasons] or (["kubeadm changed"] if self.lacks_kubeadm else [])

    @property
    def pauses(self) -> bool:
        """The change to its kubelet would take the static pods down with it."""
        is_another = self.node.notes and self.node.notes["version"] != str(self.context.installed_version)
        return not self.is_new and bool(is_another or self.node.clear_pods)

    @property
    def disrupts(self) -> bool:
        return self.restarts or bool(self.extra_work) or self.node.level not in ("none", "quiet")


def with_reasons(work: HostWork, *, due: Expiry | None, any_serves: bool) -> HostWork:
    """Says why the certificates and static pods of a host in service must be seen to."""
    held = work.membership
    if work.is_new or not held:
        return work
    differing = [path for kind in _OF_THE_HOST for path in differences(held["applied"][kind], work.documents[kind])]
    restarting = [
        *(f"the manifest of {name} is not the one that was written" for name in held["altered"]),
        *([renewal.reason(due, work.context.now)] if due else []),
        *(["its servers have not restarted since their certificates were renewed"] if held["restart_due"] else []),
        *([] if any_serves else ["no API server is ready"]),
    ]
    # An adopted host's manifests are not as we would write them, and stay until there is another reason.
    anew = any(not path.startswith(_OF_NO_POD) for path in differing) or bool(held["altered"] and work.kubeadm)
    reasons = [*([f"{listed(differing, 4)} changed"] if differing else []), *restarting]
    if not reasons and held["applied"] != work.documents:
        reasons = ["kubeadm's configuration changed"]
    return replace(work, reasons=reasons, restarts=anew or bool(restarting), anew=anew, due=due)


def rehosted(documents: Mapping[str, Document], address: str, node_name: str, runtime: str) -> dict[str, Document]:
    """Another host's documents, or an adopted cluster's, for this host."""
    init = {**documents.get("InitConfiguration", {}), **init_configuration(address, node_name, runtime)}
    return {
        "InitConfiguration": init,
        **{kind: each for kind, each in documents.items() if kind != "InitConfiguration"},
    }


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


def as_control_plane(
    own: KubeletSpec, spec: ClusterSpec, version: Version, address: str, images: Sequence[Version]
) -> KubeletSpec:
    """The host's kubelet variables, without those that would join it to a cluster from outside.

    `images` are the releases that {version} stands for in the control plane's seed_images.
    """
    control_plane = spec.control_plane
    return replace(
        own,
        state="present",
        version=version,
        api_server=None,
        ca_cert=None,
        bootstrap_token=None,
        client_files=None,
        register_node=True,
        node_ips=own.node_ips if address in own.node_ips else [address, *own.node_ips],
        marks=own.marks.plus(control_plane.marks),
        seed_images=[
            *own.seed_images,
            *dict.fromkeys(each.filled("{arch}", release) for release in images for each in control_plane.seed_images),
        ],
        configs={**own.configs, f"{OPTION}.control_plane.kubelet_config": control_plane.kubelet_config},
    )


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
