"""Stops the control plane, and builds it again from a backup."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ... import _lineage as lineage
from ..._agent.model import Membership
from ..._errors import InputError, MusterError
from ..._host.reading import Problems
from ..._values import Version, listed
from ..config.kubeadm_config import encryption_of
from ..config.spec import OPTION
from ..declaration import BackupArchive
from ..planning import preflight, steps
from ..planning import roster as rosters
from ..planning.control_plane import ControlPlane
from ..planning.refusals import refuse_undoing_encryption
from ..planning.roster import Roster
from ..planning.sharing import sharing
from ..planning.steps import Note
from ..snapshot import HIDDEN, Candidate, Worker
from .base import Changes, Operation, Steps, Target
from .build import Build
from .join import preparing, starting

_BACKUP = "muster_backup"
_LEAST_BUMP = 1_000_000_000


def revision_bump(revision: int, now: float) -> int:
    """Up to the time in microseconds, so that a later restore of an older backup still moves every version forward."""
    ahead = int(now * 1_000_000) - revision
    return ahead if ahead > 0 else _LEAST_BUMP


@dataclass(frozen=True)
class Stopped(ControlPlane):
    """The control plane as it will be once its hosts are stopped, and hold the archive's keys."""

    archive: BackupArchive

    @cached_property
    def adopted(self) -> dict[str, Any]:
        return self.archive.adopted

    @cached_property
    def roster(self) -> Roster:
        members = rosters.spares(self.spec, [], list(self.snapshot.hosts.values()), self.spec.control_plane.size)
        return Roster(members, lead=members[0], first=members[0], down=[])

    @cached_property
    def candidates(self) -> list[Candidate]:
        return list(map(self._emptied, self.snapshot.hosts.values()))

    def _emptied(self, each: Candidate) -> Candidate:
        if not (each.facts and (each.membership or each.host in self.roster.members)):
            return each
        archive, before = self.archive, each.membership
        record: Membership = {
            **rosters.fresh_record(archive.cluster, "", archive.ca, archive.fixed, archive.adopted),
            "kubeadm": before["kubeadm"] if before else None,
            "generation": before["generation"] if before else 0,
            "restoring": True,
        }
        facts = replace(each.facts, membership=record, has_etcd_data=False, api={})
        return replace(each, facts=facts, trusts=archive.trusts)

    @property
    def ca(self) -> str:
        return self.archive.ca_text

    @property
    def restored(self) -> int:
        earlier = (each.membership["restored"] for each in self.snapshot.hosts.values() if each.membership)
        return max(int(self.snapshot.now), max(earlier, default=0) + 1)

    @property
    def workers(self) -> list[Worker]:
        """Those that are its nodes."""
        return [each for each in self.snapshot.workers if each.trusts & self.archive.trusts]

    @cached_property
    def rotated_workers(self) -> set[str]:
        """Those that trust other CAs than the archive has. They need more than a restart."""
        return {each.host for each in self.workers if lineage.differ(each.authorities, self.archive.authorities)}

    @property
    def known(self) -> dict[str, str]:
        """The address of each host that was ever a member."""
        records = filter(None, (each.membership for each in self.snapshot.hosts.values()))
        return {**self.archive.members, **{host: at for each in records for host, at in each["members"].items()}}

    @property
    def lost(self) -> list[str]:
        at_hand = {address for each in self.snapshot.hosts.values() if each.facts for address in each.facts.addresses}
        return sorted(host for host, address in self.known.items() if address not in at_hand)


class Restore(Build):
    cluster: Stopped

    @classmethod
    def due(cls, cluster: ControlPlane) -> Operation | None:
        archive = cluster.declared.archive
        if not archive or cluster.snapshot.did(steps.EndRestore):
            return None
        target = Target(edits=True, release=archive.release, encryption=encryption_of(archive.kubeadm))
        return cls(Stopped(cluster.snapshot, cluster.declared, archive), f"restore {archive.path}", target)

    def refuse_unsafe(self) -> None:
        cluster, seen = self.cluster, self.cluster.snapshot.hosts
        _refuse_another_cluster(cluster)
        for each in (each for each in seen.values() if each.wanted and not each.facts):
            raise MusterError(
                f"{each.host} cannot be stopped ({each.unseen}), and if it came back with its etcd there would be two "
                f"clusters. Bring it up, or take it out of {OPTION}.control_plane.machines. Nothing was stopped."
            )
        _refuse_for_the_workers(cluster)
        refuse_undoing_encryption(cluster)
        if problems := preflight.problems(cluster.spec, [seen[host] for host in self.addresses], self.addresses):
            raise Problems(problems)

    @property
    def locked_hosts(self) -> list[str]:
        return [host for host, each in self.cluster.hosts.items() if each.record]

    @property
    def calls_for_the_pools(self) -> bool:
        return bool(self.cluster.rotated_workers)

    def steps(self, changes: Changes) -> Steps:
        cluster, workers = self.cluster, [each.host for each in self.cluster.workers]
        yield from _warnings(cluster)
        yield steps.PointWorkers(workers)
        yield steps.ReadKeys([cluster.roster.lead])
        yield steps.Stop(self.locked_hosts)
        yield from preparing(self, changes, self.new_hosts, restoring=True)
        yield steps.RestoreEtcd([cluster.roster.lead])
        yield from starting(self.new_hosts, cluster.roster.lead)
        yield from sharing(self, changes)
        yield steps.CorrectRecords()
        # A kubelet keeps what it knew of the cluster, and registers only as it starts.
        yield steps.RestartWorkers([host for host in workers if host not in cluster.rotated_workers])
        yield steps.EndRestore(self.locked_hosts)


def _refuse_another_cluster(cluster: Stopped) -> None:
    archive, snapshot, spec = cluster.archive, cluster.snapshot, cluster.spec
    seen = list(snapshot.hosts.values())
    # The other candidates may be known from the archive alone, and then it is the archive that is wrong.
    rosters.refuse_other_clusters(spec, [each for each in seen if each.wanted])
    others = [each.host for each in seen if each.membership and each.membership["ca"] != archive.ca]
    others += [each.host for each in snapshot.workers if each.cluster == spec.name and not each.trusts & archive.trusts]
    if snapshot.kubeconfig and not snapshot.kubeconfig.trusts & archive.trusts:
        others.append(str(cluster.declared.kubeconfig))
    if others:
        raise InputError(
            _BACKUP,
            f"{archive.path} is of another cluster than {listed(others)}, although both are called '{spec.name}': "
            "their CAs differ. Name one of this cluster's backups. Nothing was stopped.",
        )
    rosters.refuse_other_clusters(spec, seen)


def _refuse_for_the_workers(cluster: Stopped) -> None:
    archive, lost = cluster.archive, cluster.lost
    for each in (e for e in cluster.snapshot.workers if e.unseen == HIDDEN or (e.unseen and lost and e.wanted)):
        raise MusterError(
            f"{each.host} may be a node, and cannot be told of the restore ({each.unseen}). Bring it into reach, "
            "or take it out of its pool's machines. Nothing was stopped."
        )
    if newer := [e for e in cluster.workers if Version.parse(e.version, e.host).series > archive.release.series]:
        raise InputError(
            _BACKUP,
            f"{archive.path} is of Kubernetes {archive.release}, and no kubelet may be newer than its API server: "
            f"{listed(f'{each.host} runs {each.version}' for each in newer)}. Name a newer backup, or first "
            "make those hosts blank with kubelet_state: absent and kubelet_allow_upgrade: true. Nothing was stopped.",
        )


def _warnings(cluster: Stopped) -> Steps:
    workers, kubeconfig, archive = cluster.snapshot.workers, cluster.snapshot.kubeconfig, cluster.archive
    is_later = any(
        each.rotation and each.rotation["number"] > archive.rotation for each in cluster.snapshot.hosts.values()
    )
    if is_later or cluster.rotated_workers or (kubeconfig and kubeconfig.is_superseded(archive.authorities)):
        yield Note(
            f"{archive.path} is from before a rotation, so this brings the old keys back, and with them every "
            "kubeconfig and token that they issued. Run muster.kube.rotate afterwards.",
            is_warning=True,
        )
    for each in (each for each in workers if each.unseen):
        yield Note(
            f"{each.host} cannot be reached. If it is a node, run the kubelet role there before it starts.", True
        )
    named = {*(each.node_name for each in cluster.candidates), *(each.node_name for each in workers)}
    named |= {host.lower() for host in (*cluster.known, *(each.host for each in workers))}
    if strangers := sorted(set(cluster.archive.nodes) - named):
        yield Note(f"No host of the inventory is the node {listed(strangers)}. Restart its kubelet yourself.", True)
    if cluster.lost:
        yield Note(
            f"{listed(cluster.lost)} may still hold the old etcd. No node will talk to it, but wipe it before it "
            "starts again: it stands down only once it has found the restored cluster.",
            is_warning=True,
        )
