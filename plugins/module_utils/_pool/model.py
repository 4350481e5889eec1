"""What the planner reads (records, nodes, hosts) and what it writes (steps)."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

from .._clock import parse_time
from .._disruption import Disruption
from .._labels import PREFIX, Taint
from .created import Backoff, Listing, Login
from .options.spec import HostSettings, PoolSpec
from .options.windows import is_open
from .planning.patching import ExtraWork, Updates
from .volumes import LocalVolumes

CORDON_ANNOTATION = f"{PREFIX}cordoned"

#: chosen: set aside by node_pool, with the host untouched. retiring: out of the pool, with the host still to clean.
State = Literal["chosen", "joining", "active", "retiring"]
Access = Literal["reachable", "unreachable", "off", "hidden", "missing"]
Verb = Literal["join", "update", "drain", "retire", "heal", "maintenance", "power_on", "power_off", "fence"]
#: starting and stopping: the hook may or may not have run. fenced: it has died, and its power has been cut.
PowerState = Literal["starting", "stopping", "off", "fenced"]
#: What is done on the host. With none, the API server alone can carry the step out.
Work = Literal["", "apply", "restart", "remove", "revert"]
PhaseName = Literal["", "stage", "admit", "drain", "work", "verify", "uncordon", "observe", "confirm"]
PHASE_ORDER: tuple[PhaseName, ...] = get_args(PhaseName)


@dataclass(frozen=True)
class Scope:
    """What a run may do."""

    visits_hosts: bool
    #: Restart and replace broken members, and autoscale.
    heals: bool
    #: Retire the members that the declaration has no room for.
    resizes: bool
    #: Bring a changed declaration to the members.
    rolls: bool

    @property
    def updates_hosts(self) -> bool:
        return self.visits_hosts and self.rolls


PLAYBOOK = Scope(visits_hosts=True, heals=True, resizes=True, rolls=True)
RECONCILER = Scope(visits_hosts=True, heals=True, resizes=False, rolls=False)
MODULE = Scope(visits_hosts=False, heals=False, resizes=True, rolls=True)


@dataclass(frozen=True, order=True)
class Owner:
    """A Deployment, StatefulSet, ReplicaSet or DaemonSet that had a ready pod on a node before the node's turn."""

    kind: str
    namespace: str
    name: str
    #: How many of its pods were available then, on all nodes. For a DaemonSet only this node's counts.
    available: int = 1
    #: Of its spec, which tells whether someone has changed it since.
    generation: int = 0

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


@dataclass(frozen=True)
class Member:
    machine: str
    node: str
    state: State = "active"
    #: The host is not ours to touch.
    adopted: bool = False
    #: Joined to make room for a roll that has not ended yet.
    surge: bool = False
    #: Healing has restarted its services, and it has not been Ready since.
    restarted: bool = False
    idle_since: int = 0
    #: HostSettings.digest as last applied. Empty until the join has been seen through.
    applied: str = ""
    #: The pool's labels and taints that the node had before it was adopted, and so keeps afterwards.
    kept: tuple[str, ...] = ()
    #: How far a run has come with it. Empty unless a run is at work on it, or was interrupted or failed there.
    phase: PhaseName = ""
    #: That run drained it, so undoing the change needs a drain too.
    drained: bool = False
    #: It was Ready before that run, so it must be again whichever run finishes the work.
    awaited: bool = False
    #: What must be as available afterwards as it was before that run. It still counts after a roll-back.
    owners: tuple[Owner, ...] = ()
    #: It failed under `on_failure: hold`, and is left as it is until the pools playbook runs again.
    held: bool = False
    #: HostSettings.identity of a change that failed on it.
    failed: str = ""
    #: It has been drained for muster_maintenance, and has not been verified since.
    maintenance: bool = False
    #: For a machine that the pool has created: from which `machine`, and when. Both are lost with the record.
    made_from: str = ""
    created_at: int = 0
    login: Login = Login()  # noqa: RUF009

    @property
    def awaits_machine(self) -> bool:
        """Its create hook may or may not have run."""
        return bool(self.made_from) and not self.login.address

    @property
    def why_unfinished(self) -> str:
        return (
            "back from maintenance"
            if self.maintenance
            else "held after a failure"
            if self.held
            else "an earlier run did not finish"
        )

    @property
    def counts(self) -> bool:
        return self.state in ("joining", "active")

    @property
    def unverified(self) -> bool:
        """Its host may hold a change that has not passed every phase."""
        return PHASE_ORDER.index(self.phase) >= PHASE_ORDER.index("work")


@dataclass(frozen=True)
class Shape:
    """What a member looks like to the scheduler, remembered so that an empty pool can tell which pods would fit."""

    labels: dict[str, str]
    taints: tuple[Taint, ...]
    room: dict[str, int]


@dataclass(frozen=True)
class PoolRecord:
    spec: PoolSpec
    members: Mapping[str, Member] = field(default_factory=dict)
    #: Labels (key=value) and taints that the pool has dropped, and that some member may still carry.
    dropped: tuple[str, ...] = ()
    shape: Shape | None = None
    #: The settings that last passed on a node, for as long as the declared ones have not.
    proven: HostSettings | None = None
    #: The machines that the pool has switched, from the one that it did longest ago.
    power: Mapping[str, PowerState] = field(default_factory=dict)
    #: For a pool that creates its machines: what stands for the cluster in their tags, how creating them has failed,
    #: and until when one that was given up may still turn up.
    cluster_tag: str = ""
    backoff: Backoff | None = None
    watched_until: int = 0

    @property
    def is_obsolete(self) -> bool:
        return not (self.spec.present or self.members or self.watched_until)

    def settings_for(self, step: Step) -> HostSettings:
        return self.proven if step.uses_proven and self.proven else self.spec.host_settings

    def with_members(self, members: Iterable[Member]) -> PoolRecord:
        return replace(self, members={member.machine: member for member in sorted(members, key=lambda m: m.machine)})


@dataclass(frozen=True)
class Node:
    """The little of a Node that pools need."""

    name: str
    ready: bool = True
    #: When `ready` last changed.
    since: float = 0
    created: float = 0
    version: str = ""
    cordoned: bool = False
    our_cordon: bool = False
    labels: Mapping[str, str] = field(default_factory=dict)
    #: As the API server has them, since a patch must send other people's back unchanged.
    api_taints: tuple[Mapping[str, str], ...] = ()
    allocatable: Mapping[str, str] = field(default_factory=dict)
    addresses: tuple[Mapping[str, str], ...] = ()
    complaint: str = ""
    heartbeat: str = ""
    boot_id: str = ""
    #: The conditions under which the kubelet evicts pods, such as MemoryPressure.
    pressures: tuple[str, ...] = ()
    uid: str = ""
    resource_version: str = ""
    annotations: Mapping[str, str] = field(default_factory=dict)
    #: The volumes that are attached to it or mounted on it, under the names that its status gives them.
    volumes: frozenset[str] = frozenset()

    @classmethod
    def from_api(cls, node: Mapping[str, Any]) -> Node:
        metadata, spec, status = node["metadata"], node.get("spec") or {}, node.get("status") or {}
        conditions = status.get("conditions") or []
        ready: Mapping[str, str] = next((c for c in conditions if c["type"] == "Ready"), {})
        return cls(
            name=metadata["name"],
            ready=ready.get("status") == "True",
            since=parse_time(ready.get("lastTransitionTime") or metadata["creationTimestamp"]),
            created=parse_time(metadata["creationTimestamp"]),
            version=status.get("nodeInfo", {}).get("kubeletVersion", ""),
            cordoned=bool(spec.get("unschedulable")),
            our_cordon=CORDON_ANNOTATION in (metadata.get("annotations") or {}),
            labels=metadata.get("labels") or {},
            api_taints=tuple(spec.get("taints") or ()),
            allocatable=status.get("allocatable") or {},
            addresses=tuple(status.get("addresses") or ()),
            complaint="" if ready.get("status") == "True" else ready.get("message") or "it has reported no status",
            heartbeat=ready.get("lastHeartbeatTime") or "",
            boot_id=status.get("nodeInfo", {}).get("bootID", ""),
            pressures=tuple(c["type"] for c in conditions if c["type"].endswith("Pressure") and c["status"] == "True"),
            uid=metadata["uid"],
            resource_version=metadata["resourceVersion"],
            annotations=metadata.get("annotations") or {},
            volumes=frozenset(
                [*(status.get("volumesInUse") or ()), *(v["name"] for v in status.get("volumesAttached") or ())]
            ),
        )

    @property
    def taints(self) -> tuple[Taint, ...]:
        return tuple(Taint.from_api(taint) for taint in self.api_taints)

    @property
    def available(self) -> bool:
        return self.ready and not self.cordoned


@dataclass(frozen=True)
class Host:
    """What this run knows about a machine."""

    name: str
    node: str
    access: Access = "reachable"
    #: What the kubelet role would do there. None if the host was not surveyed.
    change: Disruption | None = None
    #: Why it would do that, or why the host is unreachable.
    reasons: tuple[str, ...] = ()
    #: Those that change the machine itself, such as turning swap off.
    mends: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    #: The services that it would restart.
    restarts: tuple[str, ...] = ()
    #: It holds a change that was never confirmed.
    unconfirmed: bool = False
    #: What muster_maintenance says.
    maintenance: bool = False
    #: What a patch would do there, or else why that could not be found out.
    updates: Updates | None = None
    update_problem: str = ""
    #: False for a created machine that its pool's list hook does not show.
    is_listed: bool = True

    @property
    def why_unreachable(self) -> str:
        """With only the end of what ssh said, which holds no address, so that hosts with one cause are listed once."""
        said = re.split(r": |\n", " ".join(self.reasons).strip())[-1].rstrip(".")
        return f"unreachable ({said[:200]})" if said else "unreachable"


@dataclass(frozen=True)
class World:
    nodes: Mapping[str, Node]
    #: By lower-cased name.
    hosts: Mapping[str, Host]
    now: float
    scope: Scope = PLAYBOOK
    ignore_windows: bool = False
    volumes: LocalVolumes = field(default_factory=LocalVolumes)
    extra_work: ExtraWork = field(default_factory=ExtraWork)
    #: The plan may count on machines that a power_on hook has still to wake.
    may_wake: bool = False
    #: By pool, for those that create their machines. New names are made from the salt, which no other run has.
    listings: Mapping[str, Listing] = field(default_factory=dict)
    salt: str = ""

    def host(self, machine: str) -> Host:
        return self.hosts.get(machine) or Host(machine, machine, "missing")

    def window_is_open(self, spec: PoolSpec) -> bool:
        return self.ignore_windows or is_open(spec.windows, self.now)


def called(host: str, node: str) -> str:
    """How all output names a machine."""
    return host if node.lower() in (host.lower(), "") else f"{host} (node {node})"


@dataclass(frozen=True)
class Step:
    pool: str
    verb: Verb
    machine: str
    #: Empty for a change that needs no Node: to a host with no API, or to what a cluster shares.
    node: str
    work: Work
    reason: str
    #: How many members must stay available while this step is under way. None if it puts no node at risk.
    min_available: int | None = None
    #: The step has succeeded only once the node is Ready.
    wait: bool = True
    #: The node is given up as dead, so its drain waits for nothing and refuses nothing.
    dead: bool = False
    #: A join that makes room for a roll.
    surge: bool = False
    #: A retirement that takes the autoscaled size down with it.
    shrinks: bool = False
    #: For a join that adopts a node, and so has no work: Member.kept.
    kept: Sequence[str] = ()
    #: It restarts, replaces or retires a broken member, so a hook that fails does not stop it.
    heals: bool = False
    #: It takes a working node down, or prepares for that, so it starts only within a maintenance window.
    needs_window: bool = False
    #: A join with the pool's last proven settings, not its declared ones.
    uses_proven: bool = False
    #: The first of its kind, with others to follow once it has passed.
    canary: bool = False
    #: It only takes a member through the phases that an earlier run did not finish.
    resumes: bool = False
    #: The pods that it evicts may have nowhere to go, because the declaration takes their room away.
    may_strand_pods: bool = False
    #: A retirement in favour of a spare with the declared settings, to which the pods move.
    replaced: bool = False
    #: It is also healing's one restart, after which a member that stays broken is replaced.
    restarts_to_heal: bool = False
    #: The patch or roll that shares its drain, and for a patch what the survey found.
    extra_work: ExtraWork | None = None
    updates: Updates | None = None
    #: A retirement after which the machine is switched off.
    powers_off: bool = False
    #: The machine's name as the inventory spells it.
    host: str = ""
    #: A join that first creates its machine, in this zone.
    creates: bool = False
    zone: str = ""
    #: The name and zone of each machine to try if that fails, and the names that have been tried before this one.
    fallbacks: tuple[tuple[str, str], ...] = ()
    replaces: tuple[str, ...] = ()
    #: A retirement after which the machine is destroyed.
    destroys: bool = False

    @property
    def action(self) -> str:
        """As a plan shows it."""
        return "create" if self.creates else "destroy" if self.destroys else self.verb

    @property
    def title(self) -> str:
        return called(self.host or self.machine, self.node)

    @property
    def patches(self) -> bool:
        return bool(self.extra_work and self.extra_work.kind == "patch")

    @property
    def changes_the_host(self) -> bool:
        return bool(self.work or self.extra_work)

    @property
    def may_strand_volumes(self) -> bool:
        """What is on a dead node is out of reach already, and the autoscaler has weighed each volume itself."""
        return self.verb == "retire" and not (self.dead or self.shrinks)

    @property
    def drains(self) -> bool:
        return self.verb in ("drain", "retire", "maintenance")


Wave = tuple[Step, ...]


@dataclass(frozen=True)
class ScaleRequest:
    """What the autoscaler asks for."""

    grow: int = 0
    unneeded: tuple[str, ...] = ()
    #: What the user should know about its decision, such as why an idle member stays.
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class PoolPlan:
    #: To be stored before the first wave.
    record: PoolRecord
    waves: tuple[Wave, ...] = ()
    #: The nodes that become members as they are, when the record is stored.
    adopted: tuple[str, ...] = ()
    #: The nodes that an interrupted run left cordoned, and that have nothing more to wait for.
    uncordon: tuple[str, ...] = ()
    #: Lines to show beside the plan.
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    #: Why the pool will not be as declared even after the waves.
    obstacles: tuple[str, ...] = ()
    #: The spares that are not running and were not needed, in the order in which to try them.
    asleep: tuple[str, ...] = ()

    @property
    def steps(self) -> list[Step]:
        return [step for wave in self.waves for step in wave]
