"""All that a decision goes by: the hosts, etcd and the API as they were at one look."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from .. import _lineage as lineage
from .._agent import layout
from .._agent.control_plane import image_tags
from .._agent.control_plane.context import API_SERVER
from .._agent.model import Facts, HeldRotation, Membership, Observation
from .._cluster.built import BuiltCluster
from .._host.authorities import Authorities
from .._pool.model import Node, PoolRecord
from .._pool.planning.patching import ExtraWork
from .._pool.volumes import LocalVolumes
from .._values import Version
from .config.overrides import Document
from .planning.renewal import KUBELET, Expiry
from .planning.steps import Step

S = TypeVar("S", bound=Step)

HIDDEN = "--limit or the play leaves it out"


@dataclass(frozen=True)
class Login:
    """How Ansible gets to a host."""

    #: The name or address that it connects to.
    name: str = ""
    #: An ssh command that logs in with no help from Ansible, if there is one. Its last word is the destination.
    ssh: tuple[str, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Inspection:
    """One host of a cluster that kubeadm made."""

    cluster: Document = field(repr=False)
    kubelet: Document = field(repr=False)
    #: The static pods as they are, and as kubeadm would write them now.
    running: dict[str, Document] = field(repr=False)
    expected: dict[str, Document] = field(repr=False)
    taints: list[dict[str, str]]
    #: The names in its API server's certificate.
    names: list[str]


@dataclass(frozen=True)
class Candidate:
    host: str
    facts: Facts | None = field(default=None, repr=False)
    #: Why there are no facts.
    unseen: str = HIDDEN
    #: What kubelet_node_ip says.
    node_ips: Sequence[str] = ()
    #: How far its clock is ahead of the controller's.
    skew: float = 0
    #: What kubelet_container_runtime_endpoint says.
    runtime: str = layout.CONTAINERD_ENDPOINT
    #: False for a host that has been taken out of `machines`.
    wanted: bool = True
    login: Login = Login()
    #: The lineage of its CA, and when each of its own certificates expires.
    trusts: frozenset[str] = field(default=frozenset(), repr=False)
    expiries: Sequence[Expiry] = ()
    #: The names of the CAs that it trusts, of its kubelet's certificates' issuers, and of a rotation's new CA.
    authorities: Sequence[str] = ()
    issuers: Sequence[str] = ()
    successor: str = ""
    inspection: Inspection | None = None
    #: What is wrong with its variables, or would keep it from working.
    problems: Sequence[str] = ()
    #: Its kubelet is as earlier steps of a --check would have left it, and not as it is.
    is_projected: bool = False

    @property
    def record(self) -> Membership | None:
        return self.facts.membership if self.facts else None

    @property
    def membership(self) -> Membership | None:
        """Only once it holds the cluster's keys. Before that, nothing on it is worth keeping."""
        return self.record if self.record and self.record["ca"] else None

    @property
    def node_name(self) -> str:
        return self.facts.node_name if self.facts else ""

    @property
    def notes(self) -> dict[str, Any]:
        """The kubelet role's. Empty unless the kubelet is ours."""
        return self.facts.parts["kubelet"]["notes"] if self.facts and "kubelet" in self.facts.parts else {}

    @property
    def built(self) -> dict[str, Any]:
        """Its own copy of the cluster's record."""
        return dict(self.notes.get("built", {}))

    @property
    def observation(self) -> Observation | None:
        return self.facts.observation if self.facts else None

    @property
    def rotation(self) -> HeldRotation | None:
        return self.facts.rotation if self.facts else None

    @property
    def ca(self) -> str:
        return self.facts.certificates.get(layout.CA, "") if self.facts else ""

    @property
    def is_worker(self) -> bool:
        return bool(self.facts and not self.facts.membership and ("kubelet" in self.facts.parts or self.facts.foreign))

    @property
    def applied(self) -> dict[str, Any]:
        return self.membership["applied"] if self.membership else {}

    @property
    def has_data(self) -> bool:
        return bool(self.facts and self.facts.has_etcd_data)

    @property
    def in_service(self) -> bool:
        """Its four static pods have come up once, and it has not lost etcd's data since."""
        return bool(self.applied) and self.has_data

    @property
    def ready(self) -> list[str]:
        return self.observation["ready"] if self.observation else []

    @property
    def serves(self) -> bool:
        clock = self.facts.clock if self.facts else 0
        return API_SERVER in self.ready and all(each.expires > clock or each.name == KUBELET for each in self.expiries)

    def tag(self, component: str) -> tuple[int, ...]:
        return image_tags.release(self.observation["tags"].get(component, "")) if self.observation else ()

    @property
    def release(self) -> Version | None:
        return Version(*self.tag(API_SERVER)) if self.membership and self.tag(API_SERVER) else None


@dataclass(frozen=True)
class Worker:
    """The little that a restore, a rotation or a teardown needs to know of what may be thousands of hosts."""

    host: str
    wanted: bool
    #: Why it could not be asked. Empty if it could.
    unseen: str
    node_name: str
    #: The rest is empty unless its kubelet is ours.
    trusts: frozenset[str] = field(repr=False)
    cluster: str
    version: str
    pool: str
    #: As in Candidate.
    authorities: Sequence[str] = ()
    issuers: Sequence[str] = ()
    #: Its kubelet runs on the files that it has.
    is_settled: bool = False

    @classmethod
    def of(cls, seen: Candidate) -> Worker:
        notes, trusts = seen.notes, seen.trusts if seen.notes else frozenset()
        known = seen.built.get("name", ""), notes.get("version", ""), notes.get("pool", {}).get("name", "")
        facts = seen.facts
        is_settled = bool(facts and facts.healthy and not (facts.interrupted or facts.unconfirmed))
        held = seen.authorities, seen.issuers, is_settled
        return cls(seen.host, seen.wanted, "" if facts else seen.unseen, seen.node_name, trusts, *known, *held)


@dataclass(frozen=True)
class Kubeconfig:
    trusts: frozenset[str] = field(repr=False)
    #: False for a file that somebody else wrote or added to, which is used and never changed.
    is_ours: bool = True
    #: Of its client certificate, if it is ours.
    expiry: Expiry | None = None
    server: str = ""
    #: The names of its CAs, and of its certificate's issuer.
    authorities: Sequence[str] = ()
    issuer: str = ""

    def is_superseded(self, now: Sequence[str]) -> bool:
        """By a rotation, or by a restore from before one. `now` names the cluster's CAs, of which the first signs."""
        if not (self.is_ours and self.authorities and now):
            return False
        return lineage.differ(self.authorities, now) or lineage.is_superseded(self.issuer, now[:1])

    def has_expired(self, now: float) -> bool:
        return bool(self.expiry and self.expiry.expires <= now)


@dataclass(frozen=True)
class Api:
    nodes: Mapping[str, Node] = field(default_factory=dict, repr=False)
    #: The record that nodes read, and all the entries of its ConfigMap.
    built: BuiltCluster | None = None
    entries: Mapping[str, str] = field(default_factory=dict)
    #: How far the phases have come with each member.
    phases: PoolRecord | None = None
    #: The addresses that each working worker can reach the API at.
    proxies: Mapping[str, Sequence[str]] = field(default_factory=dict, repr=False)
    #: Which of kube-proxy and CoreDNS are there.
    addons: Sequence[str] = ()
    #: A change to what the cluster shares has been neither confirmed nor undone.
    unconfirmed: bool = False
    #: Read only while a host is to leave.
    volumes: LocalVolumes = field(default_factory=LocalVolumes)
    #: The NetworkPolicies, by namespace and name. Read only while the cluster has no `network.policy`.
    policies: Sequence[str] = ()
    #: The run's patch or roll, with the time at which it began.
    extra_work: ExtraWork = field(default_factory=ExtraWork)
    #: Read only for a rotation: what the nodes are told to trust, and the last rotation whose clients have all moved.
    authorities: Authorities = field(default_factory=Authorities)
    moved: int = 0
    #: CoreDNS's, as it is in the cluster.
    corefile: str = ""


@dataclass(frozen=True)
class Snapshot:
    now: float
    #: The candidates in the inventory's order, and then the members that `machines` leaves out.
    hosts: Mapping[str, Candidate]
    #: Only for a restore, a rotation and `state: absent`.
    workers: Sequence[Worker] = ()
    kubeconfig: Kubeconfig | None = None
    #: The record of the cluster that the kubeconfig led to as the run began.
    reached: BuiltCluster | None = None
    #: When the newest backup was taken that no change called for.
    backed_up: float = 0
    #: The steps that this run has finished.
    done: Sequence[Step] = ()
    #: This and the next are filled in when `decide` asks for them. Here, the newest release of a minor.
    releases: Mapping[Version, Version] = field(default_factory=dict)
    api: Api | None = None
    #: Before a first build: the pools' machines, with only the facts that the pod network depends on.
    first_workers: Sequence[Candidate] = field(default=(), repr=False)

    def did(self, kind: type[S]) -> list[S]:
        return [step for step in self.done if isinstance(step, kind)]
