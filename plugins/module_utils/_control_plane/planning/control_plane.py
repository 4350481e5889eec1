"""What follows from a snapshot and the declaration, whichever operation comes next.

Each property is worked out when it is first needed, and raises if the two contradict each other.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ..._agent import layout
from ..._agent.model import HeldRotation
from ..._cluster.built import BuiltCluster
from ..._errors import InputError
from ..._pool.model import Member, Node
from ..._pool.options.spec import PoolSpec
from ..._pool.options.windows import is_open
from ..._values import Version, listed
from ..config import addressing, adoption
from ..config.kubeadm_config import KubeadmConfig
from ..config.spec import OPTION, ClusterSpec
from ..declaration import Declaration
from ..snapshot import Api, Candidate, Snapshot
from . import roster as rosters
from . import upgrade
from .members import Members
from .roster import Roster
from .stages import Stage

#: Member.applied for a host that has last good files. What it runs is known from the host itself.
IN_SERVICE = "control-plane"


@dataclass(frozen=True)
class ControlPlane:
    snapshot: Snapshot
    declared: Declaration

    @cached_property
    def adopting(self) -> list[Candidate]:
        """The hosts that kubeadm made, and that are to become ours."""
        may = self.declared.spec.adopt and self.declared.scope.builds
        return [each for each in self.snapshot.hosts.values() if may and each.wanted and adoption.is_kubeadms(each)]

    @cached_property
    def adopted(self) -> dict[str, Any]:
        """What the cluster had when it was adopted. Empty for one that we built."""
        recorded = (each.membership["adopted"] for each in self.snapshot.hosts.values() if each.membership)
        return next(filter(None, recorded), None) or adoption.what_it_has(self.adopting)

    @cached_property
    def spec(self) -> ClusterSpec:
        """With an adopted cluster's own defaults, and at the releases of a backup that is restored."""
        spec, archive = self.declared.spec, self.declared.archive
        spec = adoption.with_its_defaults(spec, self.adopted) if self.adopted else spec
        return upgrade.as_backed_up(spec, self.adopted, archive.release, archive.etcd_version) if archive else spec

    @property
    def policy(self) -> PoolSpec:
        return self.spec.control_plane.policy

    @property
    def window_is_open(self) -> bool:
        return self.declared.ignore_windows or is_open(self.policy.windows, self.snapshot.now)

    @cached_property
    def candidates(self) -> list[Candidate]:
        seen = list(self.snapshot.hosts.values())
        return adoption.as_members(self.spec.name, seen, self.adopted) if self.adopting else seen

    @cached_property
    def roster(self) -> Roster:
        spec, kubeconfig, reached = self.spec, self.snapshot.kubeconfig, self.snapshot.reached
        addressing.refuse_changes({"etcd_data": spec.etcd_data, "provider": spec.network.provider}, self.candidates)
        chosen = rosters.choose(spec, self.candidates, kubeconfig=str(self.declared.kubeconfig) if kubeconfig else None)
        lead = next(each for each in self.candidates if each.host == chosen.lead)
        is_ours = kubeconfig and kubeconfig.trusts & lead.trusts
        if is_ours and reached and lead.membership and lead.membership["restored"] < reached.restored:
            raise InputError(
                f"{OPTION}.control_plane.machines",
                f"the cluster has been restored onto other hosts since {listed(chosen.members)} ran it. Name those.",
            )
        return chosen

    @cached_property
    def hosts(self) -> dict[str, Candidate]:
        """The candidates, and the members that no task has looked at."""
        hosts = {each.host: each for each in self.candidates}
        known, phases = {host.lower() for host in (*hosts, *self.roster.members)}, self.api.phases
        for host in (*self.roster.members, *(key for key in (phases.members if phases else ()) if key not in known)):
            why = "this run did not know to ask it" if host in self.declared.inventory else "it is not in the inventory"
            hosts.setdefault(host, Candidate(host, unseen=why, wanted=False))
        return hosts

    def why_unseen(self, hosts: list[str]) -> str:
        return "; ".join(f"{host}: {self.hosts[host].unseen}" for host in hosts)

    @property
    def lead(self) -> Candidate:
        return self.hosts[self.roster.lead]

    @property
    def in_service(self) -> list[Candidate]:
        return [self.hosts[host] for host in self.roster.members if self.hosts[host].in_service]

    @property
    def ca(self) -> str | None:
        """None for a cluster that has no keys yet."""
        return self.lead.facts.certificates.get(layout.CA, "") if self.lead.facts and self.lead.membership else None

    def ca_of(self, host: Candidate) -> str | None:
        """During a rotation each host has the CAs of its own stage."""
        return host.ca if self.rotation and host.in_service and host.ca else self.ca

    @cached_property
    def rotation(self) -> HeldRotation | None:
        """The one that is unfinished, with the stage that all members have reached."""
        held = [each.rotation for each in self.in_service]
        newest = max((each["number"] for each in held if each), default=0)
        stages = [each["stage"] if each and each["number"] == newest else Stage.BEGUN for each in held]
        for each in held:
            if each and each["number"] == newest and each["stage"] < Stage.ENDED:
                return {**each, "stage": min(stages)}
        return None

    def holds_the_rotation(self, host: Candidate) -> bool:
        return bool(self.rotation and host.rotation and host.rotation["number"] == self.rotation["number"])

    def stage_of(self, host: Candidate) -> int:
        return host.rotation["stage"] if host.rotation and self.holds_the_rotation(host) else Stage.BEGUN

    @property
    def has_api(self) -> bool:
        return self.snapshot.api is not None

    @property
    def api(self) -> Api:
        """Empty while it cannot be asked."""
        return self.snapshot.api or Api()

    @property
    def current(self) -> list[Candidate]:
        """Without the hosts from before a restore."""
        return [each for each in self.hosts.values() if each.host not in self.roster.superseded]

    @cached_property
    def built(self) -> BuiltCluster:
        known, archive = [e for e in self.current if e.wanted or e.host in self.roster.members], self.declared.archive
        own = self.lead.built.get("servers") if self.lead.in_service else None
        servers = self.api.built.servers if self.api.built else own
        provider = self.api.built.provider if self.api.built else self.lead.built.get("provider", "")
        members, workers = archive.members if archive else None, self.snapshot.first_workers
        return addressing.describe(self.spec, known, self.lead, servers, members, provider, workers)

    @cached_property
    def fixed(self) -> dict[str, Any]:
        return addressing.fixed_settings(self.spec, self.built, self.current)

    @property
    def generation(self) -> int:
        return max((each.membership["generation"] + 1 for each in self.current if each.membership), default=0)

    @property
    def restored(self) -> int:
        return max((each.membership["restored"] for each in self.current if each.membership), default=0)

    @property
    def running(self) -> list[Version]:
        return [each.release for each in self.in_service if each.release]

    @property
    def release(self) -> Version:
        """The lead's, or else the declared one."""
        own = self.lead.release if self.lead.applied or self.lead.has_data else None
        return own or self.snapshot.releases.get(self.spec.version, self.spec.version)

    @cached_property
    def releases(self) -> list[Version]:
        """Those that an upgrade has still to go through."""
        if not self.running or self.declared.scope.heals_only:
            return []
        return [self.snapshot.releases.get(each, each) for each in upgrade.releases(self.spec.version, self.running)]

    @cached_property
    def kubeadm(self) -> KubeadmConfig:
        """As declared, at the lead's release."""
        servers, declared = self.built.servers, self.declared
        base = adoption.base(self.adopted, [servers[host] for host in self.roster.members if host in servers])
        return KubeadmConfig(self.spec, self.release, declared.audit_policy, declared.oidc_ca, base=base)

    @cached_property
    def phases(self) -> dict[str, Member]:
        """By host: each member, and each that has begun to leave."""
        chosen, before = self.roster, self.api.phases.members if self.api.phases else {}
        in_etcd, phases = {each["address"]: each["name"] for each in chosen.etcd}, dict[str, Member]()
        for host, seen in self.hosts.items():
            member = before.get(host.lower())
            if host in (*chosen.members, *chosen.former):
                node = seen.node_name or (member.node if member else in_etcd.get(chosen.addresses.get(host, "")))
                phases[host] = replace(
                    member or Member(host.lower(), "", applied=IN_SERVICE), node=node or host.lower()
                )
            elif member and member.state == "retiring" and not (seen.is_worker or member.node in in_etcd.values()):
                phases[host] = member
        return phases

    @cached_property
    def nodes(self) -> dict[str, Node]:
        """By host."""
        return {host: self.api.nodes[each.node] for host, each in self.phases.items() if each.node in self.api.nodes}

    @cached_property
    def members(self) -> Members:
        declared = self.declared
        known = self.roster, self.hosts, self.nodes, self.phases, self.snapshot.now
        return Members(self.spec, *known, declared.scope.heals_only, declared.in_maintenance, self.api.volumes)

    @cached_property
    def obstacle(self) -> str:
        """Why no host can leave until the pools have run. The nodes must first know the hosts that stay."""
        members, servers = self.members, self.built.servers
        if not members.leaving:
            return ""
        after = [servers[host] for host in (*members.kept, *members.arriving) if host in servers]
        nodes = rosters.stranded(self.api.proxies, list(self.roster.addresses.values()), after)
        return (
            f"{listed(members.leaving)} cannot leave the control plane yet, because the proxies of {listed(nodes)} "
            "do not list the hosts that stay. Run muster.kube.site, or the kubelet role on nodes outside the pools, "
            "and then this again."
        ) * bool(nodes)
