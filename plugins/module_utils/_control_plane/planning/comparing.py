"""Compares each host with an operation's target."""

from __future__ import annotations

from dataclasses import replace

from ..._agent.control_plane.context import API_SERVER, COMPONENTS, ELECTED, ETCD
from ..._agent.model import Membership
from ..._errors import InputError
from ..._pool.planning.patching import Updates
from ..._values import Version, listed
from ..config.kubeadm_config import encryption_of, etcd_tag_of, flags_of, rehosted
from ..config.overrides import Document, differences, patched
from ..config.spec import OPTION
from ..operations.base import Operation
from ..snapshot import Candidate
from . import renewal, upgrade
from .changes import Change, NodeChange
from .stages import Stage
from .steps import Turn

#: The documents from which kubeadm makes a host's certificates and static pods.
_OF_THE_HOST = ("InitConfiguration", "ClusterConfiguration")
#: The fields of those that no static pod depends on.
_OF_NO_POD = (
    *("apiServer.certSANs", "controlPlaneEndpoint", "certificateValidityPeriod", "caCertificateValidityPeriod"),
    *("dns", "proxy", "bootstrapTokens", "timeouts", "nodeRegistration.criSocket"),
)
_PODS_BY_SECTION = {
    "apiServer": [API_SERVER],
    "controllerManager": ["kube-controller-manager"],
    "scheduler": ["kube-scheduler"],
    "etcd": [ETCD],
    "kubernetesVersion": [name for name in COMPONENTS if name != ETCD],
}


def changes_for(operation: Operation) -> dict[str, Change]:
    return {host: change_for(operation, operation.cluster.hosts[host]) for host in operation.planned_hosts}


def change_for(operation: Operation, host: Candidate, updates: Updates | None = None) -> Change:
    """Of the kubelet it knows only the release. execution/host_plan.py adds what the host's own variables say."""
    cluster, target, copied = operation.cluster, operation.target, _copied(operation, host)
    release = target.release or (copied.release if copied.in_service else None) or cluster.release
    change = Change(host, release, _documents(operation, host, release), updates=updates)
    if not (host.in_service and host.membership):
        return change
    kubelet = Version.parse(host.notes.get("version", str(release)), host.host)
    if target.upgrades_kubelets and kubelet != release:
        change = replace(
            change, node=NodeChange({kubelet.move_to(release): "drain"}, pauses=True, restarts=["kubelet"])
        )
    if host.host not in cluster.declared.in_maintenance:
        annotations = cluster.nodes[host.host].annotations if host.host in cluster.nodes else {}
        change = replace(
            change, extra_work=cluster.api.extra_work.reason(cluster.policy.patching, updates, annotations)
        )
    return _with_reasons(operation, change, host.membership)


def _copied(operation: Operation, host: Candidate) -> Candidate:
    return host if host.in_service else operation.cluster.lead


def declared_documents(operation: Operation, host: Candidate, release: Version) -> dict[str, Document]:
    copied = _copied(operation, host)
    encryption = operation.target.encryption or (encryption_of(copied.applied) if copied.in_service else None)
    kubeadm = replace(operation.cluster.kubeadm, release=release, encryption=encryption)
    return kubeadm.for_host(operation.addresses[host.host], host.node_name, host.runtime)


def _documents(operation: Operation, host: Candidate, release: Version) -> dict[str, Document]:
    target, documents = operation.target, host.applied
    if target.edits:
        documents = declared_documents(operation, host, release)
    elif not host.in_service:
        address = operation.addresses[host.host]
        documents = rehosted(operation.cluster.lead.applied, address, host.node_name, host.runtime)
    # kubeadm may have upgraded it by hand since.
    patch: Document = {"kubernetesVersion": f"v{release}"}
    patch.update({"etcd": {"local": {"imageTag": target.etcd_tag}}} if target.etcd_tag else {})
    documents = {**documents, "ClusterConfiguration": patched(documents["ClusterConfiguration"], patch)}
    upgrade.refuse_unfit_etcd(etcd_tag_of(documents), release)
    return documents


def _refuse_what_no_canary_contains(change: Change, differing: list[str]) -> None:
    """With these, the first host would harm the whole cluster before any check could fail."""
    option, view = f"{OPTION}.kubeadm_config.ClusterConfiguration", change.host.observation
    before, after = (dict(flags_of(documents)) for documents in (change.host.applied, change.documents))
    if before.get("etcd-prefix", "/registry") != after.get("etcd-prefix", "/registry"):
        raise InputError(
            f"{option}.apiServer.extraArgs.etcd-prefix",
            "with another, the API server would serve an empty cluster, and nodes would stop their pods. Set it back.",
        )
    quota, size = (
        dict(flags_of(change.documents, "etcd.local")).get("quota-backend-bytes", ""),
        view["size"] if view else 0,
    )
    is_edited = any(path.startswith("etcd") for path in differing)
    if is_edited and quota.isdecimal() and 0 < int(quota) < size * 1.2:
        raise InputError(
            f"{option}.etcd.local.extraArgs.quota-backend-bytes",
            f"etcd's database has {size} bytes, so it would stop all writes on every member. Allow {2 * size} or more.",
        )


def _restarted(differing: list[str], *, are_all_due: bool) -> list[str]:
    """A field outside a static pod's own section may reach any of them."""
    sections = {path.partition(".")[0] for path in differing if not path.startswith(_OF_NO_POD)}
    affected = {name for section in sections for name in _PODS_BY_SECTION.get(section, COMPONENTS)}
    affected.update(ELECTED if affected & {API_SERVER, ETCD} else ())
    return [name for name in COMPONENTS if are_all_due or name in affected]


def _with_reasons(operation: Operation, change: Change, record: Membership) -> Change:
    cluster, host, applied, now = operation.cluster, change.host, record["applied"], operation.cluster.snapshot.now
    is_renewed = any(turn.renews and host.host in turn.hosts for turn in cluster.snapshot.did(Turn))
    expiries = host.expiries if operation.target.renews and not is_renewed else ()
    due = renewal.first_due(expiries, cluster.spec.renew_before, now)
    differing = [path for kind in _OF_THE_HOST for path in differences(applied[kind], change.documents[kind])]
    _refuse_what_no_canary_contains(change, differing)
    restarting = [
        *(f"the manifest of {name} is not the one that was written" for name in record["altered"]),
        *([renewal.reason(due, now)] if due else []),
        *(["its servers have not restarted since their certificates were renewed"] if record["restart_due"] else []),
        *([] if cluster.lead.serves else ["no API server is ready"]),
    ]
    # An adopted host's manifests are not as we would write them, and stay until there is another reason.
    anew = any(not path.startswith(_OF_NO_POD) for path in differing) or bool(
        record["altered"] and operation.target.edits
    )
    reasons = [*([f"{listed(differing, 4)} changed"] if differing else []), *restarting]
    change = replace(change, restarted=_restarted(differing if anew else [], are_all_due=bool(restarting)))
    if not reasons and applied != change.documents:
        reasons = ["kubeadm's configuration changed"]
    if cluster.stage_of(host) < operation.target.rotation:
        restarts = anew or bool(restarting) or operation.target.rotation != Stage.SERVE
        change = replace(change, restarted=COMPONENTS if restarts else ())
        return replace(change, reasons=[operation.title, *reasons], restarts=restarts, anew=anew, rotates=True)
    change = replace(change, is_of_the_addons=not restarting and all(p.startswith(("dns", "proxy")) for p in differing))
    return replace(change, reasons=reasons, restarts=anew or bool(restarting), anew=anew, due=due)
