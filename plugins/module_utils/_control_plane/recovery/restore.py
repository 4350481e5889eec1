"""The controller's part of a restore: what it refuses, which hosts it uses, and how it squares the records."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from ... import _certificates as certificates
from ..._agent import layout
from ..._agent.model import Membership
from ..._clients.kubernetes import path
from ..._cluster.lock import LEASE
from ..._cluster.nodes import edit_nodes, list_nodes
from ..._cluster.records import Records
from ..._errors import InputError, MusterError
from ..._host.built import PROXY_LISTS
from ..._labels import SYSTEM_NAMESPACE
from ..._pool.model import Member, PoolRecord
from ..._pool.options.spec import PoolSpec
from ..._values import Version, listed
from .. import kubeconfig
from ..config.spec import OPTION, ROLE_LABEL
from ..private_files import check_writable
from ..rounds import roster
from ..rounds.roster import HIDDEN, Candidate, Roster
from ..run import ClusterRun
from ..state import Round
from .backups import BackupArchive

_BACKUP = "muster_backup"
_LEAST_BUMP = 1_000_000_000


def archive_of(run: ClusterRun) -> BackupArchive:
    if run.declaration.archive is None:
        raise AssertionError("only a restore has an archive")
    return run.declaration.archive


def revision_bump(revision: int, now: float) -> int:
    """Up to the time in microseconds, so that a later restore of an older backup still moves every version forward."""
    ahead = int(now * 1_000_000) - revision
    return ahead if ahead > 0 else _LEAST_BUMP


def holds(candidate: Candidate, ca: str) -> bool:
    """It is a node of the cluster with that CA, and its kubelet is ours."""
    facts = candidate.facts
    own = certificates.blocks(facts.certificates.get(layout.CA, "")) if facts and "kubelet" in facts.parts else []
    return bool(set(own) & set(certificates.blocks(ca)))


def nodes_of(run: ClusterRun) -> list[Candidate]:
    return [each for each in map(run.seen, run.declaration.nodes) if holds(each, archive_of(run).ca_text)]


def choose(
    run: ClusterRun, candidates: Sequence[Candidate], found: kubeconfig.Found | None, this_round: Round
) -> tuple[Roster, dict[str, Candidate]]:
    """Also returns the members as they will be once they are stopped, and hold the archive's keys."""
    archive, spec = archive_of(run), run.declaration.spec
    _refuse_another_cluster(run, candidates, found)
    for each in (each for each in candidates if each.wanted and not each.facts):
        raise MusterError(
            f"{each.host} cannot be stopped ({each.unseen}), and if it came back with its etcd there would be two "
            f"clusters. Bring it up, or take it out of {OPTION}.control_plane.machines. Nothing was stopped."
        )
    _refuse_for_the_nodes(run, candidates)
    members = roster.spares(spec, [], candidates, spec.control_plane.size)
    this_round.locked = [each.host for each in candidates if each.facts and each.facts.membership]
    if not run.check_mode:
        run.state.plays["nodes"] = [each.host for each in nodes_of(run)]
        run.state.plays["restoring"] = run.state.plays["candidates"]
    emptied = {}
    for each in (each for each in candidates if each.facts and (each.membership or each.host in members)):
        membership = Membership(
            cluster=archive.cluster,
            address="",
            ca=archive.ca,
            members={},
            fixed=archive.fixed,
            etcd_has_run=True,
            applied={},
            altered=[],
            kubeadm=each.membership["kubeadm"] if each.membership else None,
            generation=each.membership["generation"] if each.membership else 0,
            unproven=False,
            restart_due=False,
            unconfirmed=False,
            adopted=archive.adopted,
            restored=0,
            restoring=True,
        )
        if facts := each.facts:
            emptied[each.host] = replace(each, facts=replace(facts, membership=membership, has_etcd_data=False, api={}))
    return Roster(members, lead=members[0], first=members[0], down=[]), emptied


def _refuse_another_cluster(run: ClusterRun, candidates: Sequence[Candidate], found: kubeconfig.Found | None) -> None:
    archive, spec = archive_of(run), run.declaration.spec
    # The other candidates may be known from the archive alone, and then it is the archive that is wrong.
    roster.refuse_other_clusters(spec, [each for each in candidates if each.wanted])
    others = [each.host for each in candidates if each.membership and each.membership["ca"] != archive.ca]
    for each in map(run.seen, run.declaration.nodes):
        if each.built.get("name") == spec.name and not holds(each, archive.ca_text):
            others.append(each.host)
    if found and not kubeconfig.is_for(found, archive.ca_text):
        others.append(str(run.declaration.kubeconfig))
    if others:
        raise InputError(
            _BACKUP,
            f"{archive.path} is of another cluster than {listed(others)}, although both are called '{spec.name}': "
            "their CAs differ. Name one of this cluster's backups. Nothing was stopped.",
        )
    roster.refuse_other_clusters(spec, candidates)
    if not found:
        check_writable(run.declaration.kubeconfig.parent, "muster_kubeconfig")


def _refuse_for_the_nodes(run: ClusterRun, candidates: Sequence[Candidate]) -> None:
    archive = archive_of(run)
    at_hand = {address for each in candidates if each.facts for address in each.facts.addresses}
    known = {
        **archive.members,
        **{h: a for each in candidates if each.membership for h, a in each.membership["members"].items()},
    }
    lost = sorted(host for host, address in known.items() if address not in at_hand)
    for each in (each for each in map(run.seen, run.declaration.nodes) if not each.facts):
        if each.unseen == HIDDEN or (lost and each.wanted):
            raise MusterError(
                f"{each.host} may be a node, and cannot be told of the restore ({each.unseen}). Bring it into reach, "
                "or take it out of its pool's machines. Nothing was stopped."
            )
        run.report.warn(f"{each.host} cannot be reached. If it is a node, run the kubelet role there before it starts.")
    newer = {}
    for each in nodes_of(run):
        version = Version.parse(each.notes["version"], each.host)
        if version.series > archive.release.series:
            newer[each.host] = version
    if newer:
        raise InputError(
            _BACKUP,
            f"{archive.path} is of Kubernetes {archive.release}, and no kubelet may be newer than its API server: "
            f"{listed(f'{host} runs {version}' for host, version in newer.items())}. Name a newer backup, or first "
            "make those hosts blank with kubelet_state: absent and kubelet_allow_upgrade: true. Nothing was stopped.",
        )
    named = {each.facts.node_name for each in (*candidates, *map(run.seen, run.declaration.nodes)) if each.facts}
    if strangers := sorted(set(archive.nodes) - named - {host.lower() for host in (*known, *run.declaration.nodes)}):
        run.report.warn(f"No host of the inventory is the node {listed(strangers)}. Restart its kubelet yourself.")
    if lost:
        run.report.warn(
            f"{listed(lost)} may still hold the old etcd. No node will talk to it, but wipe it before it starts again, "
            "since it would claim virtual_ip and answer at endpoint."
        )


def refuse_superseded(run: ClusterRun, members: Sequence[Candidate]) -> None:
    """The kubeconfig leads to the restored cluster, and `machines` names only hosts from before."""
    if all(each.membership["restored"] < run.declaration.restored for each in members if each.membership):
        raise InputError(
            f"{OPTION}.control_plane.machines",
            f"the cluster has been restored onto other hosts since {listed(each.host for each in members)} ran it. "
            "Name those.",
        )


def square(run: ClusterRun, declared: Callable[[str], PoolSpec | None]) -> None:
    """Makes the restored records agree with the hosts. `declared` gives a pool of muster_pools by its name."""
    cluster, design = run.cluster, run.state.design.read()
    cluster.delete(path("leases", LEASE, namespace=SYSTEM_NAMESPACE))
    staying = {each.context.facts.node_name for each in run.work(design)}
    gone = {name for name, node in list_nodes(cluster).items() if ROLE_LABEL in node.labels} - staying
    pools, joined = Records(cluster), dict[str, dict[str, Member]]()
    seen = {
        each.host.lower(): each for each in map(run.seen, (*run.declaration.nodes, *design.addresses)) if each.facts
    }
    for each in nodes_of(run):
        if each.facts and (pool := each.notes.get("pool", {}).get("name")):
            joined.setdefault(pool, {})[each.host.lower()] = Member(each.host.lower(), each.facts.node_name)
    for name in sorted({*pools.own, *joined}):
        record = pools.own.get(name) or ((spec := declared(name)) and PoolRecord(spec))
        if not record:
            run.report.warn(
                f"{listed(joined[name])} joined the pool '{name}' after the backup. Declare it with takeover: true."
            )
            continue
        found = joined.get(name, {})
        left = {
            key for key, member in record.members.items() if key in seen and key not in found and not member.adopted
        }
        gone |= {record.members[key].node for key in left if not holds(seen[key], archive_of(run).ca_text)}
        members = {key: member for key, member in record.members.items() if key not in left}
        members.update(
            {
                key: replace(member, applied=record.spec.host_settings.digest)
                for key, member in found.items()
                if key not in members
            }
        )
        pools.save(record.with_members(members.values()))
    for name in sorted(gone - staying):
        cluster.delete(path("nodes", name))
    told = [
        node
        for node in list_nodes(cluster).values()
        if node.name in {e.facts.node_name for e in nodes_of(run) if e.facts}
    ]
    edit_nodes(
        cluster,
        told,
        lambda node: {"metadata": {"annotations": {PROXY_LISTS: None}}} if PROXY_LISTS in node.annotations else {},
    )
    with run.state.progress.edit() as progress:
        progress.restored = True
    age = (time.time() - archive_of(run).time) / 3600
    run.report.progress(
        f"The cluster is as it was {age:.1f} hours ago."
        + (f" Nodes that have left since: {listed(sorted(gone))}" if gone else "")
    )
