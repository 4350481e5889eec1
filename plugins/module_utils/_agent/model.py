"""What the controller and a node tell each other. Both cross the connection as JSON."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, Optional, TypedDict

from . import layout


class Owned(TypedDict):
    """A file that we laid down."""

    digest: str
    #: The restart hash: the digest of the content without the labels and taints that only registration reads.
    essence: str
    secret: bool
    #: Removing the file puts back the one that it replaced.
    restores: bool


class Probe(TypedDict, total=False):
    """How to ask an API server about this node. `ca` is PEM text, used when there is no `ca_file`."""

    server: str
    #: Tried when `server` does not answer, as a node's proxy does not before it is installed.
    other_servers: list[str]
    ca: str
    ca_file: str
    cert_file: str
    key_file: str


class KubeletNotes(TypedDict, total=False):
    """The notes of the kubelet's part that the host itself reads. The controller keeps more there."""

    version: str
    version_is_certain: bool
    node_name: str
    registers: bool
    probe: Optional[Probe]  # noqa: UP045
    #: The address and the port.
    healthz: list[Any]
    runtime: str
    endpoint: str
    data_dir: str
    #: This kubelet runs an API server, and so must start without one.
    control_plane: bool


class ContainerdNotes(TypedDict, total=False):
    """Likewise for containerd's part."""

    endpoint: str
    snapshotter: Optional[str]  # noqa: UP045
    #: What the kubelet role has asked of it, such as the sandbox image.
    for_kubelet: dict[str, Any]


class Part(TypedDict):
    """The kubelet's or containerd's share of the record."""

    files: dict[str, Owned]
    #: The inputs hash: of all that the service read when it last started well. None from a write until the restart.
    stamp: Optional[str]  # noqa: UP045
    notes: dict[str, Any]


class Seen(TypedDict):
    """A file as it is now. Other people's binaries are not hashed."""

    digest: Optional[str]  # noqa: UP045
    mode: int
    root: bool


class HostAddress(TypedDict):
    """One of the host's IPv4 addresses, loopback aside."""

    #: Such as 10.0.0.5/24.
    interface: str
    device: str
    mtu: int
    #: The default route leaves by this device.
    default: bool


class Membership(TypedDict):
    """What a host of a control plane from muster_cluster tells of it."""

    cluster: str
    address: str
    #: The digest of the cluster's CA, once the host holds all the shared keys.
    ca: Optional[str]  # noqa: UP045
    #: Addresses by inventory name.
    members: dict[str, str]
    #: The settings that cannot change once etcd has run.
    fixed: dict[str, Any]
    etcd_has_run: bool
    #: kubeadm's documents, as they were when all four static pods last came up. Empty until then.
    applied: dict[str, Any]
    #: The static pods whose manifests are not as they were then.
    altered: list[str]
    #: The digest of kubeadm, if it is still the one that was installed.
    kubeadm: Optional[str]  # noqa: UP045
    #: Rises whenever `members` is written, so that the newest list is known while etcd is down.
    generation: int
    #: It has joined, and is still to be verified.
    unproven: bool
    #: Its certificates were renewed, and its servers have not restarted since.
    restart_due: bool
    #: Its last good manifests are kept, until the change since then is confirmed.
    unconfirmed: bool
    #: What the cluster had when it was adopted. Empty for one that we built.
    adopted: dict[str, Any]
    #: When the cluster was last restored, or 0. A host with an earlier time belongs to the cluster that this replaced.
    restored: int
    restoring: bool


class HeldRotation(TypedDict):
    """How far a host has come with the cluster's last rotation."""

    number: int
    kinds: list[str]
    stage: int
    #: The cluster's CA, as PEM text. Empty if that is not rotated, and once the rotation has ended.
    old_ca: str
    new_ca: str


class EtcdMember(TypedDict):
    #: Empty until it has started.
    name: str
    address: str
    learner: bool
    leader: bool
    #: Which of etcd and the API server are healthy there.
    up: list[str]


class Observation(TypedDict):
    """How a control-plane host is, whoever made it."""

    address: str
    #: The tag of each static pod's image.
    tags: dict[str, str]
    #: The components that are healthy. etcd is so only with a quorum.
    ready: list[str]
    #: As the host's own etcd lists them. Empty if that does not answer.
    members: list[EtcdMember]
    cluster_id: str
    alarms: list[str]
    #: The addresses of the members that the alarm CORRUPT names. An empty one stands for no certain member.
    corrupt: list[str]
    #: Of etcd's database, in bytes.
    size: int
    size_in_use: int
    quota: int
    #: PEM text by path.
    certificates: dict[str, str]


@dataclass(frozen=True)
class FactsRequest:
    node_name: str | None = None
    probe: Probe | None = None
    endpoint: str | None = None
    #: Files that the variables name and that should be on the host.
    watch: list[str] = field(default_factory=list)
    addresses: list[str] = field(default_factory=list)
    etcd_data: str = layout.ETCD_DATA
    #: Also return the text of our files, for --diff.
    texts: bool = False


@dataclass(frozen=True)
class Facts:
    hostname: str = ""
    node_name: str = ""
    machine_id: str = ""
    arch: str = ""
    family: str = ""
    systemd: bool = True
    cgroup_version: int = 2
    kernel: str = ""
    #: Such as "2.36". None where the C library is another.
    glibc: str | None = None
    #: The interpreter for a service, by a path that outlasts an upgrade of the distribution if there is one.
    python: str = "/usr/bin/python3"
    container: bool = False
    #: The controllers that a kubelet needs and the kernel has turned off.
    missing_cgroups: list[str] = field(default_factory=list)
    enforces_selinux: bool = False
    #: The file that holds the kernel's command line, on a Raspberry Pi.
    boot_line: str | None = None
    swap: bool = False
    #: What is in swap would fit into the free memory.
    swap_fits: bool = True
    #: What turns swap on at the next boot: ["fstab", device], ["zram", device] or ["unit", name].
    swap_at_boot: list[list[str]] = field(default_factory=list)
    #: For each active firewall, which of input and forward it shuts.
    firewalls: dict[str, list[str]] = field(default_factory=dict)
    ufw_rules: list[str] = field(default_factory=list)
    #: The controller's address, or its jump host's, as the host sees it.
    ssh_client: str | None = None
    #: The text of each of layout.RESOLV_CONFS that exists.
    resolv_confs: dict[str, str] = field(default_factory=dict)
    #: What is attached to the pods' bridge.
    bridge_ports: list[str] = field(default_factory=list)
    addresses: list[str] = field(default_factory=list)
    networks: list[HostAddress] = field(default_factory=list)
    #: The host's time, at the end of the look.
    clock: float = 0
    #: TCP ports on which something other than the kubelet listens.
    ports: list[int] = field(default_factory=list)
    missing_tools: list[str] = field(default_factory=list)
    unloadable_modules: list[str] = field(default_factory=list)
    kernel_ready: bool = True
    #: The kernel is known to have the module by which NetworkPolicy is enforced.
    has_nft_queue: bool = True
    control_plane: bool = False
    membership: Membership | None = None
    observation: Observation | None = None
    rotation: HeldRotation | None = None
    has_etcd_data: bool = False
    #: The run that has locked this control-plane host.
    lock_holder: str | None = None

    parts: dict[str, Part] = field(default_factory=dict)
    interrupted: bool = False
    #: A pool's change is in place, and the last good files are kept until it has been verified.
    unconfirmed: bool = False
    #: The digests of the files that were copied ahead of a drain.
    staged: list[str] = field(default_factory=list)
    taken_over: bool = False
    files: dict[str, Seen] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    certificates: dict[str, str] = field(default_factory=dict)
    active: list[str] = field(default_factory=list)
    enabled: list[str] = field(default_factory=list)
    healthy: bool = False
    #: kube-proxy runs, and its pods reach no Service.
    lacks_service_rules: bool = False
    #: Drop-ins that replace the kubelet's command line, as kubeadm's does.
    overriding: list[str] = field(default_factory=list)
    #: Other people's drop-ins that add to the kubelet's or containerd's unit.
    drop_ins: list[str] = field(default_factory=list)
    #: A kubelet that is not ours: its version, flags and config text.
    foreign: dict[str, Any] | None = None

    containerd_version: str | None = None
    #: What uses containerd beside Kubernetes, in a user's words.
    containerd_users: list[str] = field(default_factory=list)
    #: The text of a containerd config that is neither ours nor the package's.
    edited_runtime_config: str | None = None
    #: The text of each file in containerd's conf.d, by path.
    runtime_drop_ins: dict[str, str] = field(default_factory=dict)
    runtime_name: str | None = None
    #: Image ids by name, as the runtime lists them.
    images: dict[str, str] = field(default_factory=dict)
    pinned: list[str] = field(default_factory=list)
    owned_images: list[str] = field(default_factory=list)

    #: The API server as the host sees it: error, version, skew, refused, node.
    api: dict[str, Any] = field(default_factory=dict)


class Import(TypedDict):
    digest: str
    source: str
    all_platforms: bool


@dataclass(frozen=True)
class HostChange:
    """One change to a node, made whole or not at all."""

    #: present, stopped or absent. For a pool also restart, stage, confirm or revert.
    goal: str = "present"
    #: The record's parts afterwards. None removes a part; one left out is kept.
    parts: dict[str, Part | None] = field(default_factory=dict)
    #: Modes by path. The part's entry gives the digest, and `contents` or `staging` the bytes.
    write: dict[str, int] = field(default_factory=dict)
    remove: list[str] = field(default_factory=list)
    directories: list[str] = field(default_factory=list)
    contents: dict[str, str] = field(default_factory=dict)
    staging: str = ""
    restart: list[str] = field(default_factory=list)
    enable: list[str] = field(default_factory=list)
    takeover: bool = False
    #: The old pods cannot carry over to the new settings.
    clear_pods: bool = False
    #: The kubelet is to ask for a new serving certificate.
    renews_serving: bool = False
    #: The pods start again where they are, with their volumes.
    restarts_pods: bool = False
    swap_off: bool = False
    #: What another pod network has left. The files come back when the host is made blank.
    set_aside: list[str] = field(default_factory=list)
    delete_links: list[str] = field(default_factory=list)
    bootstrap: str | None = None
    #: All the images wanted, or None to leave images alone.
    images: list[str] | None = None
    imports: list[Import] = field(default_factory=list)
    #: The names that those archives give.
    replaces: list[str] = field(default_factory=list)
    pulls: list[str] = field(default_factory=list)
    timeout: int = 120
    #: The digests of the files to keep for a later change.
    stage: list[str] = field(default_factory=list)
    #: Keep the last good files until a later `confirm` or `revert`.
    await_confirmation: bool = False
    #: Leave a change that fails as it is, to be looked at.
    keep_failure: bool = False
    restart_kube_proxy: bool = False


#: The names of the checks. The last is the controller's.
ADDRESS, PODS, SERVICES, DNS, API, CONTROLLERS, ENDPOINT = (
    *("address", "pods", "Services", "DNS", "API server", "controllers", "endpoint"),
)


@dataclass(frozen=True)
class CheckRequest:
    #: Before a change, after it, or after it was undone. With none, there is nothing to compare with.
    moment: Literal["", "before", "after", "undone"] = ""
    #: The address of the Service `kubernetes`. Empty where nothing implements Services.
    service: str = ""
    dns: bool = False
    #: The node of each DNS pod on another node, by its address. One that answers is enough, unless `every_peer`.
    peers: dict[str, str] = field(default_factory=dict)
    every_peer: bool = False
    #: For a control-plane host.
    api_server: bool = False
    controllers: bool = False
    #: For a canary: the addresses to try in place of the usual Service, and of the pod's own DNS server.
    new_service: str = ""
    dns_server: str = ""
    #: The node has only just joined, so its pod network may still be on its way.
    new_node: bool = False
    #: kube-proxy is restarted if its rules are gone, as when an update has restarted the firewall.
    mends_service_rules: bool = False
    #: How long the pod may take to start, and then each of the other checks to pass.
    pod_timeout: float = 120
    timeout: float = 120


@dataclass(frozen=True)
class CheckReply:
    #: The cause, by the name of the check.
    failures: dict[str, str]
    #: The checks that do not count against the change, whether or not they still fail.
    failed_before: list[str]
    notices: list[str]

    @property
    def new_failures(self) -> dict[str, str]:
        return {name: cause for name, cause in self.failures.items() if name not in self.failed_before}
