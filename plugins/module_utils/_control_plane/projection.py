"""What the next snapshot would be if a plan were carried out. So --check goes on to the end, as a real run does."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import replace

from .. import _releases
from .._agent import layout
from .._agent.control_plane import image_tags
from .._agent.control_plane.context import API_SERVER, COMPONENTS, ETCD
from .._agent.model import EtcdMember, Facts, Membership, Observation, Part
from .._errors import MusterError
from .._pool.model import Node
from .._pool.planning import progress
from .config.kubeadm_config import etcd_tag_of
from .decide import decide
from .operations.base import Changes, Operation
from .operations.questions import Question
from .planning import roster, sharing
from .planning.changes import Change
from .planning.comparing import changes_for
from .planning.plan import Plan, plan_for
from .planning.steps import SaveRecords, Share, Turn
from .snapshot import Api, Candidate, Kubeconfig, Snapshot

#: Replacing five hosts and upgrading them by three minor releases takes about 25.
MOST_ROUNDS = 60
_NEW_CA = "(the new cluster's CA)\n"


def after(operation: Operation, changes: Changes, plan: Plan) -> Snapshot:
    cluster, snapshot = operation.cluster, operation.cluster.snapshot
    members = {host: address for host, address in operation.addresses.items() if host != operation.leaving}
    hosts = {host: cluster.hosts[host] for host in snapshot.hosts}
    hosts.update({host: _changed(operation, changes[host], members) for host in plan.changed_hosts})
    for step in (each for each in plan.steps if isinstance(each, SaveRecords)):
        hosts.update(
            {host: _with_record(hosts[host], cluster.roster.addresses, dict(step.fixed)) for host in step.hosts}
        )
    if (leaving := hosts.get(operation.leaving)) and (facts := leaving.facts):
        blank = Facts(node_name=facts.node_name, machine_id=facts.machine_id, networks=facts.networks)
        hosts[leaving.host] = replace(leaving, facts=blank, expiries=(), is_projected=True)
    etcd = _etcd(operation, members, plan)
    for each in (hosts[host] for host in members if host in hosts):
        if each.facts and each.observation:
            view: Observation = {**each.observation, "members": etcd}
            hosts[each.host] = replace(each, facts=replace(each.facts, observation=view))
    kubeconfig = snapshot.kubeconfig if cluster.has_api else Kubeconfig(hosts[cluster.roster.lead].trusts)
    api = _api(operation, members, plan)
    return replace(snapshot, hosts=hosts, kubeconfig=kubeconfig, api=api, done=[*snapshot.done, *plan.steps])


def outlook(operation: Operation, changes: Changes, plan: Plan) -> list[str]:
    """The titles of the operations that follow, as far as they can be told now."""
    titles: list[str] = []
    with contextlib.suppress(MusterError):
        while not (operation.is_last or operation.cluster.declared.scope.rotates) and len(titles) < MOST_ROUNDS:
            operation = decide(after(operation, changes, plan), operation.cluster.declared)
            if isinstance(operation, Question):
                break
            plan = plan_for(operation, changes := changes_for(operation))
            titles += [operation.title] if plan.changed_hosts or not operation.is_last else []
    return titles


def _with_record(host: Candidate, members: dict[str, str], fixed: dict[str, object]) -> Candidate:
    if not (host.facts and host.membership):
        return host
    record: Membership = {**host.membership, "members": members, "fixed": fixed}
    return replace(host, facts=replace(host.facts, membership=record))


def _changed(operation: Operation, change: Change, members: dict[str, str]) -> Candidate:
    cluster, host, address = operation.cluster, change.host, members[change.host.host]
    facts, lead = host.facts or Facts(), cluster.lead.membership
    record: Membership = {
        **roster.fresh_record(
            cluster.spec.name, address, lead["ca"] if lead else _NEW_CA, cluster.fixed, cluster.adopted
        ),
        "members": members,
        "applied": change.documents,
        "kubeadm": host.record and host.record["kubeadm"],
        "generation": cluster.generation,
        "unproven": operation.leaves_unproven and not host.in_service,
        "restored": cluster.restored,
    }
    if host.in_service and host.membership and host.membership["unproven"] and not cluster.has_api:
        record["unproven"] = True
    tags, usual = host.observation["tags"] if host.observation else {}, _releases.etcd_tag(change.release)
    newest = max(tags.get(ETCD, ""), usual, key=image_tags.release)
    etcd = etcd_tag_of(change.documents) or (newest if change.anew or not host.in_service else tags.get(ETCD, ""))
    tags = {API_SERVER: f"v{change.release}", ETCD: etcd}
    view = Observation(
        address=address,
        tags=tags,
        ready=list(COMPONENTS),
        members=[],
        cluster_id="",
        alarms=[],
        corrupt=[],
        size=0,
        size_in_use=0,
        quota=0,
        certificates={},
    )
    view["cluster_id"] = cluster.lead.observation["cluster_id"] if cluster.lead.observation else ""
    certificates = {**facts.certificates, layout.CA: cluster.ca or _NEW_CA}
    facts = replace(facts, membership=record, observation=view, has_etcd_data=True, certificates=certificates)
    trusts = cluster.lead.trusts if lead else frozenset([_NEW_CA])
    host = replace(
        host, facts=replace(facts, unconfirmed=False), trusts=trusts, expiries=() if change.due else host.expiries
    )
    return _with_its_kubelet(operation, change, host) if operation.changes_node(change.host) else host


def _with_its_kubelet(operation: Operation, change: Change, host: Candidate) -> Candidate:
    follows = operation.target.upgrades_kubelets or not change.host.in_service
    version = str(change.release) if follows else host.notes.get("version", str(change.release))
    part = Part(files={}, stamp=None, notes={"version": version, "built": operation.cluster.built.as_json()})
    facts = replace(host.facts or Facts(), parts={"kubelet": part}, healthy=True, foreign=None)
    return replace(host, facts=facts, is_projected=True, expiries=host.expiries if change.host.in_service else ())


def _etcd(operation: Operation, members: Mapping[str, str], plan: Plan) -> list[EtcdMember]:
    cluster, gone = operation.cluster, operation.addresses.get(operation.leaving)
    listed = {each["address"]: each for each in cluster.roster.etcd if each["address"] != gone}
    for host, address in members.items():
        if host in plan.changed_hosts or address not in listed:
            up = [] if host in cluster.roster.down else [ETCD, API_SERVER]
            name = cluster.hosts[host].node_name or host
            listed[address] = EtcdMember(name=name, address=address, learner=False, leader=False, up=up)
    return list(listed.values())


def _api(operation: Operation, members: Mapping[str, str], plan: Plan) -> Api:
    """One that could not be asked is taken to hold what the lead runs."""
    cluster, names = operation.cluster, {host: operation.record.members[host.lower()].node for host in members}
    entries = sharing.entries_for(cluster, cluster.lead.applied)
    api = cluster.snapshot.api or Api(entries=entries, addons=sharing.wanted_addons(cluster))
    turns = [step.step for step in plan.steps if isinstance(step, Turn) and step.step.node]
    well = [*plan.changed_hosts, *(step.host for step in turns if step.verb == "heal")] if cluster.has_api else members
    nodes = {**api.nodes, **{names[host]: Node(names[host]) for host in well}}
    nodes.update({step.node: Node(step.node, cordoned=True) for step in turns if step.verb == "maintenance"})
    api = replace(api, nodes=nodes, phases=progress.after_success(progress.before_work(operation.record, turns), turns))
    for step in plan.steps:
        if isinstance(step, Share) and step.entries is not None:
            api = replace(api, built=cluster.built, entries=step.entries, addons=step.addons, unconfirmed=False)
            api = replace(api, corefile=cluster.spec.dns.corefile or api.corefile)
    # The pools give their nodes the new list, before the control plane's second pass.
    return replace(api, proxies={}) if operation.is_last and cluster.declared.scope.with_pools else api
