"""Makes the snapshot, from the look at each host, the kubeconfig and the API."""

from __future__ import annotations

import contextlib
import posixpath
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from .. import _certificates as certificates
from .._agent import layout
from .._agent.model import Facts
from .._clients.kubernetes import Cluster
from .._cluster import built_record, rolls, unprovided
from .._cluster.built import read_record
from .._cluster.nodes import list_nodes
from .._cluster.records import Records
from .._cluster.volumes import read_local_volumes
from .._errors import MusterError
from .._host import authorities, discovery
from .._host.kubelet.spec import KubeletSpec
from .._host.supplies import Supplies
from . import backups, kubeconfig
from .decide import decide
from .execution.kubeadm_binary import choose_release
from .execution.run import ClusterRun
from .execution.state import Progress
from .in_cluster import records, shared
from .operations.base import Operation
from .operations.questions import FindReleases, Question
from .planning import roster
from .planning.control_plane import ControlPlane
from .planning.renewal import KUBELET, Expiry
from .snapshot import Api, Candidate, Inspection, Snapshot, Worker


def candidate(host: str, facts: Facts, spec: KubeletSpec) -> Candidate:
    expiries = []
    for file, pem in facts.observation["certificates"].items() if facts.observation else ():
        name = posixpath.relpath(file, layout.PKI).removeprefix("../").removesuffix(".crt")
        if found := certificates.certificate(pem):
            expiries.append(
                Expiry(KUBELET if file == layout.CLIENT_PEM else name, found.starts, found.expires, found.is_ca)
            )
    ca, new_ca = facts.certificates.get(layout.CA, ""), facts.rotation["new_ca"] if facts.rotation else ""
    own = (
        certificates.certificate(facts.certificates.get(each, "")) for each in (layout.CLIENT_PEM, layout.SERVING_PEM)
    )
    return replace(
        Candidate(host, facts, "", spec.node_ips, facts.clock - time.time(), spec.endpoint, expiries=expiries),
        trusts=certificates.lineage(ca),
        authorities=certificates.names(ca),
        issuers=[each.issuer for each in own if each],
        successor="".join(certificates.names(new_ca)),
    )


def inspection(seen: Candidate, reply: Mapping[str, Any]) -> Inspection:
    import yaml

    running, expected = ({k: yaml.safe_load(v) for k, v in reply[key].items() if v} for key in ("running", "expected"))
    pems = seen.observation["certificates"] if seen.observation else {}
    own = certificates.certificate(pems.get(f"{layout.PKI}/apiserver.crt", ""))
    cluster, kubelet = (yaml.safe_load(reply[key]) for key in ("ClusterConfiguration", "kubelet"))
    return Inspection(cluster, kubelet, running, expected, reply["taints"], own.sans if own else [])


def find_hosts(run: ClusterRun) -> None:
    """`machines` does not name a host that is to leave. The cluster does, if it answers."""
    declared, archive = run.declaration, run.declaration.archive
    members, nodes = list(archive.members if archive else ()), list(archive.nodes if archive else ())
    pools = {}
    with run.state.progress.edit() as progress:
        with contextlib.suppress(MusterError):
            if declared.kubeconfig.exists():
                cluster = Cluster.connect(run.connection)
                progress.reached = built_record.find(cluster)
                phases = records.read_phases(cluster)
                members += phases.members if phases else progress.reached.servers if progress.reached else ()
                nodes += list_nodes(cluster) if declared.reaches_the_workers else ()
                pools = Records(cluster).own if declared.scope.builds and not declared.spec.present else {}
        for pool in (name for name, record in pools.items() if record.spec.on_demand and record.members):
            raise MusterError(
                f"Pool '{pool}' has created machines, which nothing would destroy once the cluster is gone. First set "
                "state: absent on the pool, and run muster.kube.pools. Nothing was changed."
            )
        _note_hosts(run, progress, members, [*declared.pooled, *nodes])
        scope = declared.scope
        if not (scope.heals_only or scope.backs_up_only or scope.restores or progress.reached):
            progress.plays["without_api"] = [host for host in declared.candidates if host in declared.visible]


def find_former_members(run: ClusterRun) -> None:
    """With no API to ask, only the candidates can name them."""
    former = roster.left_out(run.declaration.spec, list(hosts_of(run).values()), run.declaration.inventory)
    with run.state.progress.edit() as progress:
        _note_hosts(run, progress, former, progress.workers)
        progress.keeps_facts = True


def _note_hosts(run: ClusterRun, progress: Progress, members: Iterable[str], nodes: Iterable[str]) -> None:
    declared = run.declaration

    def in_the_inventory(names: Iterable[str], without: Iterable[str]) -> list[str]:
        wanted = {name.lower() for name in names} - {name.lower() for name in without}
        return [host for host in declared.inventory if host.lower() in wanted]

    progress.former = in_the_inventory(members, declared.candidates)
    progress.workers = in_the_inventory(nodes, [*declared.candidates, *progress.former])
    visible, first = set(declared.visible), declared.visible[:1]
    own = [host for host in (*declared.candidates, *progress.former) if host in visible]
    everyone = [*own, *(host for host in progress.workers if host in visible)] or first
    progress.plays.update(
        controller=first, everyone=everyone, candidates=(own or first) if declared.spec.present else everyone
    )
    progress.plays["with_snapshots"] = (own or first) if declared.wanted_backup else []
    if declared.scope.rotates:
        progress.plays.update(to_rotate=everyone, rotating=own or first)


def hosts_of(run: ClusterRun) -> dict[str, Candidate]:
    """The candidates, and the former members unless one has gone to another cluster since."""
    hosts = {host: run.state.seen(host) for host in run.declaration.candidates}
    for each in map(run.state.seen, run.state.progress.read().former):
        is_ours = each.record and each.record["cluster"] == run.declaration.spec.name
        if is_ours or not (each.facts and each.facts.control_plane):
            hosts[each.host] = replace(each, wanted=False)
    return hosts


def snapshot_of(run: ClusterRun) -> Snapshot:
    declared, progress = run.declaration, run.state.progress.read()
    pooled, first = set(declared.pooled), map(run.state.first_workers.get, progress.plays.get("first_workers", ()))
    return progress.projected or Snapshot(
        time.time(),
        hosts_of(run),
        [Worker.of(replace(run.state.seen(host), wanted=host in pooled)) for host in progress.workers],
        kubeconfig.describe(run),
        progress.reached,
        backups.newest_time(declared.backups, declared.spec.name),
        progress.done,
        first_workers=list(filter(None, first)),
    )


def next_operation(run: ClusterRun, supplies: Supplies) -> Operation:
    declared, progress, snapshot = run.declaration, run.state.progress.read(), snapshot_of(run)
    while isinstance(operation := decide(snapshot, declared), Question):
        cluster = operation.cluster
        if isinstance(operation, FindReleases):
            arch = cluster.lead.facts.arch if cluster.lead.facts else ""
            found = {each: choose_release(cluster.spec, each, arch, supplies) for each in operation.minors}
            snapshot = replace(snapshot, releases={**snapshot.releases, **found})
        else:
            snapshot = _with_the_api(run, cluster, knows_the_route=progress.has_api)
    return operation


def _with_the_api(run: ClusterRun, known: ControlPlane, *, knows_the_route: bool) -> Snapshot:
    addresses = {host: known.built.servers.get(host, address) for host, address in known.roster.addresses.items()}
    kubeconfig.point_at_members(run, known.spec, addresses, known.hosts, try_them=not knows_the_route)
    cluster = run.cluster
    stored, nodes = built_record.stored(cluster), list_nodes(cluster)
    built = read_record(stored) if stored else None
    api = Api(
        nodes,
        built,
        (stored or {}).get("data") or {},
        records.read_phases(cluster),
        records.proxies(nodes, built),
        shared.present_addons(cluster),
        corefile=shared.corefile(cluster),
        unconfirmed=bool(shared.last_good(cluster)),
        policies=() if "policy" in known.fixed or known.built.provider == "addon" else unprovided.policies(cluster),
        extra_work=rolls.resumed(cluster, run.declaration.extra_work),
    )
    if run.declaration.scope.rotates:
        entries = discovery.rotation_record(cluster)
        api = replace(api, authorities=authorities.of(entries), moved=int(entries.get("moved", 0)))
    snapshot = replace(known.snapshot, api=api, now=cluster.now())
    if ControlPlane(snapshot, run.declaration).members.leaving:
        return replace(snapshot, api=replace(api, volumes=read_local_volumes(cluster, nodes)))
    return snapshot
