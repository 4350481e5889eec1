"""Where each member of a pool stands: what it needs, and whether this run can get at it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from .._errors import InputError
from .._values import Version
from .marks import evicting_taints
from .model import Change, Host, Member, Node, PoolRecord, Step, Verb, Work, World
from .spec import PoolSpec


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
        return self.member.state == "active" and not self.ready

    @property
    def broken_for(self) -> float:
        return self.world.now - self.node.since if self.node else float("inf")

    @property
    def in_sight(self) -> bool:
        """Whether this run may act on the node. A module has no inventory, and an adopted node needs none."""
        hostless = self.member.adopted and self.world.mode == "module"
        return hostless or self.host.access in ("reachable", "unreachable")

    @property
    def can_leave(self) -> bool:
        """A working node whose host is out of reach stays, since its kubelet could not be stopped."""
        return self.in_sight and (self.member.adopted or self.host.access == "reachable" or not self.ready)

    @property
    def can_restart(self) -> bool:
        return not self.member.adopted and self.host.access == "reachable"

    @property
    def beyond_repair(self) -> bool:
        tried = self.member.restarted or not self.can_restart
        return self.broken and self.in_sight and tried and self.broken_for >= self.spec.healing.replace_after

    @cached_property
    def change(self) -> tuple[Change, str]:
        """What the host needs, and why. The survey decides; without one, the record and the Node tell a part."""
        member, spec, host, node = self.member, self.spec, self.host, self.node
        if self.world.mode == "reconcile" or member.state != "active":
            return "none", ""
        if member.adopted:
            return ("drain", "takeover") if spec.takeover else ("none", "")
        if host.change is not None and not host.problems:
            return "restart" if host.change == "join" else host.change, "; ".join(host.reasons) or "settings changed"
        if node and not runs_version(node, spec.version):
            return "drain", f"version {node.version.lstrip('v')} to {spec.version}"
        if member.applied and not member.applied.startswith(f"{spec.container_runtime}/"):
            return "drain", "container_runtime changed"
        if member.applied and member.applied != spec.host_settings:
            return "restart", "kubelet_config or seed_images changed"
        return "none", ""

    @cached_property
    def update(self) -> Step | None:
        """The step that would bring a member that stays up to date, if the host allowed it."""
        member, node, (change, reason) = self.member, self.node, self.change
        if node is None and member.state == "active" and self.host.change == "none":
            # A kubelet registers only as it starts.
            return self._step("join", "restart", "its Node was deleted")
        if node is None or member.state == "joining":
            return self._step("join", "apply", "its Node is missing" if member.state == "active" else "unfinished join")
        taints = [] if self.world.mode == "reconcile" else evicting_taints(node, self.spec)
        work: Work = "" if change == "none" else "apply"
        if change == "drain" or taints or (work and node.our_cordon):
            reasons = [reason] if work else []
            return self._step(
                "drain", work, "; ".join([*reasons, *(f"taint {taint}" for taint in taints)]), min_available=0
            )
        if change == "restart":
            return self._step("update", work, reason, min_available=0)
        if not member.applied and not member.adopted:
            return self._step("join", "apply", "unfinished join")
        return self._step("update", work, reason) if work else None

    @property
    def drain_due(self) -> bool:
        step = self.update if self.member.state == "active" else None
        return step is not None and step.verb == "drain" and self.can_take(step)

    @property
    def replaceable(self) -> bool:
        """Due for a drain anyway, so that retiring it costs nothing more. A takeover is wanted for its own sake."""
        return self.drain_due and not self.member.adopted

    def can_take(self, step: Step) -> bool:
        return self.host.access == "reachable" and not self.host.problems if step.work else self.in_sight

    def join(self, reason: str, *, wait: bool) -> Step:
        """For a spare that has been picked."""
        member = self.member
        if member.adopted:
            return replace(self._step("join", "", "adopted"), kept=member.kept)
        step = self._step("join", "apply", "room for the roll" if member.surge else reason)
        return replace(step, wait=wait, surge=member.surge)

    def heal(self) -> Step | None:
        due = self.broken and self.broken_for >= self.spec.healing.restart_after
        if due and self.node and self.can_restart and not self.member.restarted:
            return self._step("heal", "restart", "NotReady")
        return None

    def retire(self, reason: str, *, dead: bool = False, shrinks: bool = False) -> Step:
        cleanable = self.can_restart
        out = self.member.state == "retiring"
        dead = not self.ready and (dead or out or not (cleanable or self.member.adopted))
        step = self._step("retire", "remove" if cleanable else "", reason, min_available=None if out else 0)
        return replace(step, dead=dead, shrinks=shrinks, wait=False)

    def _step(self, verb: Verb, work: Work, reason: str, min_available: int | None = None) -> Step:
        step = Step(self.spec.name, verb, self.member.machine, self.member.node, work, reason, min_available)
        return replace(step, wait=self.ready or verb == "heal" or (step.restarts and self.spec.wait_for_pool_ready))


def current_members(record: PoolRecord, world: World) -> list[MemberStatus]:
    """The record's members, corrected by what the cluster and the hosts show."""
    members = (_corrected(MemberStatus(member, record.spec, world)) for member in record.members.values())
    return [MemberStatus(member, record.spec, world) for member in members if member]


def _corrected(status: MemberStatus) -> Member | None:
    member, host, settings = status.member, status.host, status.spec.host_settings
    if status.node is None and (member.state == "chosen" or member.adopted or host.access == "missing"):
        return None
    if member.state == "chosen":
        return replace(member, state="active", applied=settings)
    if member.state == "joining" and status.ready:
        return replace(member, state="active")
    if member.state == "joining" and host.access == "unreachable":
        return replace(member, state="retiring")
    if member.restarted and status.ready:
        member = replace(member, restarted=False)
    if member.applied and host.change == "none" and not host.problems and status.world.mode == "playbook":
        member = replace(member, applied=settings)
    return member
