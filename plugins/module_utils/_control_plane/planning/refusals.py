"""What keeps a run from doing anything. These stand in `decide`'s list, and raise or return None."""

from __future__ import annotations

from ipaddress import ip_network
from urllib.parse import urlsplit

from ..._agent.control_plane import quorum
from ..._agent.control_plane.context import ETCD
from ..._agent.layout import BRIDGE
from ..._errors import InputError, MusterError
from ..._host import routed
from ..._values import Version, listed
from ..config import addressing
from ..config.kubeadm_config import encryption_of
from ..config.spec import OPTION
from . import moving, upgrade
from .control_plane import ControlPlane


def refuse_by_the_hosts(cluster: ControlPlane) -> None:
    """Before even the kubeconfig is written."""
    kubeconfig, members = cluster.snapshot.kubeconfig, [cluster.hosts[host] for host in cluster.roster.members]
    if kubeconfig and cluster.ca and not kubeconfig.trusts & cluster.lead.trusts:
        raise InputError(
            "muster_kubeconfig",
            f"{cluster.declared.kubeconfig} is for another cluster than '{cluster.spec.name}', and is never "
            "overwritten. Move the file, or name another.",
        )
    lost = [f"{e.host}: {'it has no data' if e.facts else e.unseen}" for e in members if not e.has_data]
    is_down = not cluster.roster.etcd and any(each.applied for each in members)
    if is_down and len(members) - len(lost) < quorum.majority(len(members)):
        raise MusterError(
            f"etcd has lost its quorum, since {len(lost)} of its {len(members)} members are gone, so nothing was "
            "changed. Bring them up, and the cluster returns by itself. If they are lost for good, run "
            f"muster.kube.restore; see docs/recovery.md. ({'; '.join(lost)})"
        )
    if alarms := cluster.members.alarms:
        raise MusterError(
            f"etcd has raised the alarm {listed(alarms)}, so it takes no writes, and no run can mend that here. See "
            "docs/recovery.md."
        )
    refuse_undoing_encryption(cluster)
    _refuse_unfit_addresses(cluster)


def _refuse_unfit_addresses(cluster: ControlPlane) -> None:
    """The load balancer would answer for an address that is in use, and take its traffic."""
    spec, option = cluster.spec, f"{OPTION}.load_balancer.addresses"
    if not (ranges := list(map(ip_network, spec.built_in.get("load_balancer") or ()))):
        return
    used = {
        **{
            each["address"]: f"the node {name}"
            for name, node in cluster.api.nodes.items()
            for each in node.addresses
            if each["type"].endswith("IP")
        },
        **{at: host for host, at in addressing.of_workers(cluster.snapshot.first_workers, cluster.built).items()},
        **{at: host for host, at in cluster.built.servers.items()},
        **dict.fromkeys(filter(None, [spec.virtual_ip]), "virtual_ip"),
        **dict.fromkeys(filter(None, spec.network.pod_subnet.split(",")), "network.pod_subnet"),
        **dict.fromkeys(spec.network.service_subnet.split(","), "network.service_subnet"),
    }
    for written, owner in used.items():
        if any(each.overlaps(ip_network(written)) for each in ranges):
            raise InputError(option, f"includes {written}, which belongs to {owner}. Name free addresses only.")
    networks = [each for host in cluster.current if host.facts for each in host.facts.networks]
    if all(routed.subnet_of(each).prefixlen == 32 for each in networks if each["device"] != BRIDGE):
        raise InputError(
            option, "cannot be announced, since the hosts share no subnet. Use your provider's load balancer."
        )


def refuse_undoing_encryption(cluster: ControlPlane) -> None:
    """To ask for `fixed` also refuses a change to any other setting that a cluster keeps for good."""
    is_wanted = cluster.fixed["encrypt_secrets"] or cluster.spec.encrypt_secrets
    if not is_wanted and any(encryption_of(each.applied) != "off" for each in cluster.current):
        raise InputError(
            f"{OPTION}.encrypt_secrets", "encryption has been turned on, and that cannot be undone. Set it back."
        )


def refuse_by_the_api(cluster: ControlPlane) -> None:
    """What a later operation could not do, while none has begun."""
    scope = cluster.declared.scope
    if cluster.releases:
        nodes = cluster.api.nodes.items()
        upgrade.refuse_skew(cluster.releases[-1], {k: Version.parse(v.version, k) for k, v in nodes if v.version})
    if not scope.heals_only:
        _refuse_unfit_addresses(cluster)
        moving.refuse_unfit_nodes(cluster.built, cluster.api.nodes.values())
        pinned = upgrade.pinned_etcd(cluster.spec, cluster.adopted)
        upgrade.refuse_etcd_downgrade(pinned, [each.tag(ETCD) for each in cluster.in_service if each.tag(ETCD)])
        for release in cluster.releases or cluster.running:
            upgrade.refuse_unfit_etcd(pinned, release)
    if scope.builds and (policies := cluster.api.policies):
        raise InputError(
            f"{OPTION}.network.policy",
            f"is not set, and nothing enforces the NetworkPolicies {listed(policies, 5)}. Set it to true to enforce "
            "them, which may cut traffic that passes now, or to false to leave them without effect.",
        )
    cluster.members.refuse_too_few()
    if cluster.members.leaving and not scope.extra_work:
        _refuse_for_those_that_leave(cluster)


def _refuse_for_those_that_leave(cluster: ControlPlane) -> None:
    leaving, kubeconfig = cluster.members.leaving, cluster.snapshot.kubeconfig
    if objection := cluster.members.why_they_must_stay():
        raise MusterError(f"{listed(leaving)} cannot leave the control plane, because {objection}")
    names = [name for host in leaving for name in (cluster.roster.addresses[host], cluster.hosts[host].login.name)]
    if kubeconfig and not kubeconfig.is_ours and urlsplit(kubeconfig.server).hostname in names:
        raise InputError(
            "muster_kubeconfig",
            f"{cluster.declared.kubeconfig} names {kubeconfig.server}, which is to leave the control plane, and a file "
            "that you have written is never changed. Point it at a host that stays.",
        )
