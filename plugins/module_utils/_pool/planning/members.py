"""Where each member of a pool stands: what it needs, and whether this run can get at it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from ..._disruption import Disruption
from ..._errors import InputError
from ..._values import Version
from ..model import Host, Member, Node, PoolRecord, Step, Verb, Work, World, called
from ..options.hooks import AFTER_WORK, BEFORE_WORK
from ..options.spec import PoolSpec
from .marks import evicting_taints
from .on_demand import written


def runs_version(node: Node, wanted: Version | None) -> bool:
    try:
        return wanted is None or wanted.admits(Version.parse(node.version, "version"))
    except InputError:
        return False


@dataclass(frozen=True)
class MemberStatus:
    member: Member
    spec: PoolSpec
    world: World

    @property
    def node(self) -> Node | None:
        return self.world.nodes.get(self.member.node)

    @property
    def host(self) -> Host:
        return self.world.host(self.member.machine)

    @property
    def ready(self) -> bool:
        return self.node is not None and self.node.ready

    @property
    def available(self) -> bool:
        return self.node is not None and self.node.available

    @property
    def broken(self) -> bool:
        return self.member.state == "active" and not self.ready and not self.in_maintenance

    @property
    def title(self) -> str:
        return called(self.host.name, self.member.node)

    @property
    def in_maintenance(self) -> bool:
        """Either is enough to keep healing away, whichever of the inventory and the record is behind."""
        return self.member.counts and (self.member.maintenance or self.host.maintenance)

    @property
    def returns(self) -> bool:
        """muster_maintenance has been taken away."""
        return self.in_maintenance and self.world.scope.updates_hosts and self.in_sight and not self.host.maintenance

    @property
    def broken_for(self) -> float:
        return self.world.now - self.node.since if self.node else float("inf")

    @property
    def in_sight(self) -> bool:
        """Whether this run may act on the node. A module has no inventory, and an adopted node needs none."""
        hostless = self.member.adopted and not self.world.scope.visits_hosts
        return hostless or self.host.access in ("reachable", "unreachable")

    @property
    def can_leave(self) -> bool:
        """A working node whose host is out of reach stays, since its kubelet could not be stopped."""
        return self.in_sight and (self.member.adopted or self.host.access == "reachable" or not self.ready)

    @property
    def can_restart(self) -> bool:
        return not self.member.adopted and self.host.access == "reachable"

    @property
    def can_heal(self) -> bool:
        """A run that cannot roll an unverified change back must not put its node in service either."""
        return self.can_restart and (self.world.scope.rolls or not self.member.unverified)

    @property
    def join_is_hopeless(self) -> bool:
        member, since = self.member, self.node.created if self.node else 0
        failed = member.failed and not (member.applied or member.adopted or member.held)
        return bool(failed) and self.world.now - since >= self.spec.healing.replace_after

    @property
    def beyond_repair(self) -> bool:
        """A pending change may be the repair, so it is tried once first."""
        member = self.member
        if member.held and (self.can_restart or not self.world.scope.rolls):
            return False
        tried = (member.restarted and (member.failed or not self.change_due)) or not self.can_heal
        overdue = self.broken and self.broken_for >= self.spec.healing.replace_after
        return bool(overdue and tried and self.in_sight)

    @property
    def change_due(self) -> bool:
        return self.change[0] != "none" and self.host.access == "reachable" and not self.host.problems

    @property
    def has_declared_settings(self) -> bool:
        """By its survey, and with nothing left to verify."""
        surveyed = self.world.scope.updates_hosts and self.host.change == "none" and not self.host.problems
        return bool(surveyed and self.member.applied and not self.unfinished and not self.why_outdated)

    @property
    def why_outdated(self) -> str:
        """Why a created machine must give way to a new one, or nothing."""
        spec, made_from = self.spec, self.member.made_from
        if spec.on_demand and made_from != written(spec.machine_options):
            return "machine has changed" if made_from else "the record had lost it"
        is_astray = spec.on_demand and spec.machine(self.member.machine).zone not in (spec.zones or [""])
        return "zones has changed" if is_astray else ""

    @property
    def why_not_destroyed(self) -> str:
        """For a created machine that retires."""
        listing = self.world.listings[self.spec.name]
        if not listing.is_ours(self.member.machine):
            return (
                "another cluster has named it. Destroy it yourself, or leave it to that cluster, and delete its Node."
            )
        if not listing.machines:
            return (
                "the list hook shows no machine at all. Correct the hook, or if the machine is gone, delete any Node."
            )
        return ""

    @cached_property
    def change(self) -> tuple[Disruption, str]:
        """What the host needs, and why. The survey decides; without one, the record and the Node tell a part."""
        member, spec, host, node = self.member, self.spec, self.host, self.node
        if not self.world.scope.rolls or member.state != "active":
            return "none", ""
        if member.adopted:
            return ("drain", "takeover") if spec.takeover else ("none", "")
        if host.change is not None and not host.problems:
            return "restart" if host.change == "join" else host.change, "; ".join(host.reasons) or "settings changed"
        if node and spec.version and not runs_version(node, spec.version):
            return "drain", Version.parse(node.version, node.name).move_to(spec.version)
        if member.applied and not member.applied.startswith(f"{spec.container_runtime}/"):
            return "drain", "container_runtime changed"
        if member.applied and member.applied != spec.host_settings.digest:
            return "restart", "kubelet_config or seed_images changed"
        return "none", ""

    @cached_property
    def extra_work(self) -> str:
        """Why the run's patch or roll must drain it, or nothing."""
        if self.member.state != "active" or self.node is None:
            return ""
        return self.world.extra_work.reason(self.spec.patching, self.host.updates, self.node.annotations)

    @cached_property
    def update(self) -> Step | None:
        """The step that would bring a member that stays up to date, if the host allowed it."""
        if self.in_maintenance and not self.returns:
            return self._into_maintenance()
        step = self.own_update
        if not self.extra_work:
            return step
        reason = "; ".join([*([step.reason] if step and not step.resumes else []), self.extra_work])
        # An update of containerd's package may call for another config, so the role runs after every patch.
        work: Work = "" if self.member.adopted and not (step and step.work) else "apply"
        return replace(
            self._step("drain", work, reason, min_available=0),
            extra_work=self.world.extra_work,
            updates=self.host.updates,
            may_strand_pods=bool(step and step.may_strand_pods),
        )

    def _into_maintenance(self) -> Step | None:
        """Its owner is about to work on it, so it waits for no window."""
        is_out = self.member.maintenance and (self.node is None or self.node.cordoned)
        if is_out or not (self.world.scope.updates_hosts and self.host.maintenance):
            return None
        is_off = not self.ready or (self.host.access == "unreachable" and not self.member.adopted)
        step = self._step("maintenance", "", "muster_maintenance is set", min_available=0)
        return replace(step, needs_window=False, wait=False, dead=is_off, heals=is_off, may_strand_pods=True)

    @property
    def own_update(self) -> Step | None:
        """Without the run's patch or roll."""
        member, node, (change, reason) = self.member, self.node, self.change
        if member.held and not self.world.scope.rolls:
            return None
        if node is None and member.state == "active" and self.host.change == "none" and not self.unfinished:
            # A kubelet registers only as it starts.
            return self._step("join", "restart", "its Node was deleted")
        if node is None or member.state == "joining":
            return self._step("join", "apply", "its Node is missing" if member.state == "active" else "unfinished join")
        taints = evicting_taints(node, self.spec) if self.world.scope.rolls else []
        work: Work = "apply" if change != "none" or (self.unfinished and not member.adopted) else ""
        if change == "drain" or taints or (change != "none" and node.our_cordon and not member.unverified):
            reasons = [*([reason] if change != "none" else []), *(f"taint {taint}" for taint in taints)]
            return replace(self.changing("drain", "; ".join(reasons)), work=work, may_strand_pods=bool(taints))
        if not member.applied and not member.adopted and change != "restart":
            return self._step("join", "apply", "unfinished join")
        if change != "none":
            return self.changing(change, reason)
        if self.unfinished:
            return replace(self._step("update", work, member.why_unfinished), resumes=True)
        return None

    @property
    def unfinished(self) -> bool:
        return self.world.scope.rolls and bool(self.member.phase or self.host.unconfirmed or self.returns)

    def changing(self, change: Disruption, reason: str) -> Step:
        """Hooks may take a node out of a load balancer, so with them even a quiet change counts against the budget."""
        at_risk = change != "quiet" or any(hook in self.spec.hooks for hook in (*BEFORE_WORK, *AFTER_WORK))
        return self._step("drain" if change == "drain" else "update", "apply", reason, 0 if at_risk else None)

    @property
    def drain_due(self) -> bool:
        step = self.update if self.member.state == "active" else None
        return step is not None and step.verb == "drain" and self.can_take(step)

    @property
    def replaceable(self) -> bool:
        """Due for a drain anyway, so that retiring it costs nothing more.

        A takeover is wanted for its own sake, and a spare that took the place of a member would not be patched.
        """
        return self.drain_due and not (self.member.adopted or self.has_local_volume or self.world.extra_work.kind)

    @property
    def has_local_volume(self) -> bool:
        return self.member.node in self.world.volumes.holders

    @property
    def why_it_must_stay(self) -> str:
        """For a retirement that nobody has declared, which is then left out instead of refused."""
        if self.spec.abandon_volumes or self.node is None:
            return ""
        return self.world.volumes.objection([self.member.node], "abandon_volumes")

    def can_take(self, step: Step) -> bool:
        return self.host.access == "reachable" and not self.host.problems if step.work else self.in_sight

    def join(self, reason: str, *, wait: bool) -> Step:
        """For a spare that has been picked."""
        member = self.member
        if member.adopted:
            return replace(self._step("join", "", "adopted"), kept=member.kept)
        reason = "room for the roll" if member.surge else reason
        step = self._step("join", "apply", "; ".join([reason, *self.host.mends]))
        return replace(step, wait=wait, surge=member.surge, needs_window=member.surge)

    @property
    def restart_due(self) -> bool:
        overdue = self.broken and self.broken_for >= self.spec.healing.restart_after
        return bool(overdue and self.node and self.can_heal and not self.member.restarted and not self.member.held)

    def heal(self) -> Step:
        return replace(self._step("heal", "restart", "NotReady"), heals=True, restarts_to_heal=True)

    def fence(self) -> Step:
        """For a dead member that has been retired while it could not be fenced."""
        return replace(self._step("fence", "", "it is dead"), dead=True, heals=True, wait=False)

    def retire(self, reason: str, *, dead: bool = False, shrinks: bool = False) -> Step:
        cleanable = self.can_restart
        out = self.member.state == "retiring"
        dead = not self.ready and (dead or out or not (cleanable or self.member.adopted))
        work: Work = "remove" if cleanable and not self.spec.on_demand else ""
        step = self._step("retire", work, reason, min_available=None if out else 0)
        if self.spec.on_demand:
            step = replace(step, destroys=not (self.why_not_destroyed or (self.why_it_must_stay and not shrinks)))
        return replace(step, dead=dead, heals=dead, shrinks=shrinks, wait=False, may_strand_pods=True)

    def _step(self, verb: Verb, work: Work, reason: str, min_available: int | None = None) -> Step:
        # A node that is broken, or that an earlier run has taken out of service, waits for no window.
        taken_out = self.member.phase in ("admit", "drain") or bool(self.node and self.node.our_cordon)
        in_service = self.member.state == "chosen" or (self.ready and not taken_out)
        awaited = self.member.awaited or (bool(work) and self.spec.wait_for_pool_ready)
        return Step(
            *(self.spec.name, verb, self.member.machine, self.member.node, work, reason, min_available),
            wait=self.ready or verb == "heal" or awaited,
            needs_window=min_available is not None and in_service,
            host=self.host.name,
            creates=verb == "join"
            and self.spec.on_demand
            and (self.member.state == "chosen" or self.member.awaits_machine),
        )


def current_members(record: PoolRecord, world: World) -> list[MemberStatus]:
    """The record's members, corrected by what the cluster and the hosts show."""
    members = (_corrected(MemberStatus(member, record.spec, world)) for member in record.members.values())
    return [MemberStatus(member, record.spec, world) for member in members if member]


def _corrected(status: MemberStatus) -> Member | None:
    member, host, settings = status.member, status.host, status.spec.host_settings.digest
    if status.node is None and (member.state == "chosen" or member.adopted or host.access == "missing"):
        return None
    if member.state == "chosen":
        return replace(member, state="active", applied=settings)
    if member.state == "joining" and status.ready:
        return replace(member, state="active")
    if (member.state == "joining" and host.access == "unreachable") or not (host.is_listed or status.node):
        return replace(member, state="retiring")
    if member.restarted and status.ready:
        member = replace(member, restarted=False)
    if status.has_declared_settings and (member.applied != settings or member.failed or member.owners):
        member = replace(member, applied=settings, failed="", owners=())
    return member
