"""What an adopted cluster keeps of its own: kubeadm's configuration, with what was edited into the manifests."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from ipaddress import ip_network
from typing import Any

from ... import _values as values
from ..._agent import layout
from ..._agent.control_plane.context import ETCD
from ..._agent.model import Membership
from ..._errors import InputError
from ..._labels import CONTROL_PLANE_LABEL
from ..._values import listed
from ..planning.roster import fresh_record
from ..snapshot import Candidate, Inspection
from .kubeadm_config import LOOPBACK, PROXY_ENDPOINT, encryption_of, rehosted
from .overrides import API_VERSIONS, Document, differences, patched
from .spec import OPTION, ClusterSpec, given_options
from .table import OLDEST, Endpoint

_ADOPT = f"{OPTION}.adopt"
_SECTIONS = {
    "kube-apiserver": ("apiServer",),
    "kube-controller-manager": ("controllerManager",),
    "kube-scheduler": ("scheduler",),
    ETCD: ("etcd", "local"),
}
#: etcd reads these only while it has no data.
_OF_A_JOIN = ("initial-cluster", "initial-cluster-state")
#: Adoption leaves kube-proxy and CoreDNS to their owner.
_LEFT_ALONE = (("network", "kube_proxy"), ("dns", "corefile"), ("kubeadm_config", "KubeProxyConfiguration"))


def is_kubeadms(candidate: Candidate) -> bool:
    return bool(candidate.facts and candidate.observation and not candidate.facts.membership)


def refuse_unfit(candidate: Candidate) -> None:
    """From the first look at it."""
    facts, view, host = candidate.facts, candidate.observation, candidate.host
    if not (facts and view):
        return
    if ETCD not in view["tags"]:
        raise InputError(
            _ADOPT, f"{host} uses an external etcd, which is not supported. Leave that cluster to kubeadm."
        )
    if candidate.tag("kube-apiserver")[:2] < OLDEST.series:
        raise InputError(
            _ADOPT, f"{host} runs {view['tags']['kube-apiserver']}. Upgrade it to {OLDEST} with kubeadm first."
        )
    if not (candidate.serves and ETCD in candidate.ready):
        raise InputError(
            _ADOPT,
            f"{host} has no healthy API server on port {layout.API_PORT} and etcd, with their certificates in "
            f"{layout.PKI}. Only a cluster that works is adopted. Repair it with kubeadm first.",
        )


def _flags(pod: Document) -> dict[str, list[str]]:
    container, found = pod["spec"]["containers"][0], dict[str, list[str]]()
    for word in [*container["command"][1:], *container.get("args", [])]:
        name, equals, value = word.lstrip("-").partition("=")
        found.setdefault(name, []).append(value if equals else "true")
    return found


def _volumes(pod: Document) -> list[Document]:
    """In the form of kubeadm's extraVolumes."""
    paths = {each["name"]: each["hostPath"] for each in pod["spec"].get("volumes", []) if "hostPath" in each}
    return [
        {
            "name": mount["name"],
            "hostPath": paths[mount["name"]]["path"],
            "mountPath": mount["mountPath"],
            "readOnly": bool(mount.get("readOnly")),
            "pathType": paths[mount["name"]].get("type", ""),
        }
        for mount in pod["spec"]["containers"][0].get("volumeMounts", [])
        if mount["name"] in paths
    ]


def _edits(inspection: Inspection) -> Document:
    """The flags and volumes that were added to the host's manifests, as a part of a ClusterConfiguration."""
    edits: Document = {}
    for name, section in _SECTIONS.items():
        running, expected = inspection.running[name], inspection.expected[name]
        flags = {key: given for key, given in _flags(running).items() if given != _flags(expected).get(key)}
        arguments = [
            {"name": key, "value": value} for key in sorted(flags) if key not in _OF_A_JOIN for value in flags[key]
        ]
        mounted = {each["mountPath"] for each in _volumes(expected)}
        volumes = [each for each in _volumes(running) if each["mountPath"] not in mounted and name != ETCD]
        part: Document = {key: found for key, found in (("extraArgs", arguments), ("extraVolumes", volumes)) if found}
        for key in reversed(section):
            part = {key: part} if part else {}
        edits = patched(edits, part)
    return edits


def refuse_losing_edits(cluster: str, hosts: Sequence[Candidate]) -> None:
    lost = {each.host: edits for each in hosts if each.inspection and (edits := list(_lost_edits(each.inspection)))}
    if lost:
        raise InputError(
            "muster_confirm",
            "the first change after an adoption would undo what was edited into the manifests by hand ("
            f"{'; '.join(f'{host}: {listed(edits)}' for host, edits in lost.items())}). Undo those edits, or run with "
            f"-e muster_confirm={cluster} to give them up. Nothing was changed.",
        )


def _lost_edits(inspection: Inspection) -> Iterator[str]:
    """What else was changed in the manifests. kubeadm's configuration has no place for it."""
    for name, running in inspection.running.items():
        before, after = (pod["spec"]["containers"][0] for pod in (running, inspection.expected[name]))
        yield from (
            f"the {key} of {name}" for key in ("image", "env", "resources") if before.get(key) != after.get(key)
        )
        gone = set(_flags(inspection.expected[name])) - set(_flags(running))
        yield from (f"the removal of --{flag} from {name}" for flag in sorted(gone))


def _names_added_by_hand(candidate: Candidate, cluster: Document) -> set[str]:
    found, view, networking = candidate.inspection, candidate.observation, cluster["networking"]
    if not (found and view):
        return set()
    service = ["kubernetes", "default", "svc", networking["dnsDomain"]]
    usual = {".".join(service[:count]) for count in range(1, 5)} | {candidate.node_name, view["address"]}
    return set(found.names) - usual - {str(ip_network(networking["serviceSubnet"].split(",")[0])[1])}


def what_it_has(hosts: Sequence[Candidate]) -> dict[str, Any]:
    """For the hosts' records. Empty unless they have been inspected."""
    if not (inspections := {each.host: each.inspection for each in hosts if each.inspection}):
        return {}
    (first, inspection), *others = inspections.items()
    if inspection.cluster["apiVersion"] != API_VERSIONS["ClusterConfiguration"]:
        raise InputError(_ADOPT, "kubeadm's stored configuration is of an old kind. Finish its last upgrade first.")
    for host, other in others:
        if differing := list(differences(_edits(inspection), _edits(other))):
            raise InputError(
                _ADOPT,
                f"the manifests of {first} and {host} were edited differently ({listed(differing)}), and all hosts get "
                "one configuration. Make them alike first.",
            )
    cluster = patched(inspection.cluster, _edits(inspection))
    names = {name for each in hosts for name in _names_added_by_hand(each, cluster)}
    names |= {*cluster.get("apiServer", {}).get("certSANs", []), *LOOPBACK}
    cluster = patched(cluster, {"apiServer": {"certSANs": sorted(names), "extraArgs": [], "extraVolumes": []}})
    addresses = [each.observation["address"] for each in hosts if each.observation]
    endpoint = Endpoint.parse(cluster.get("controlPlaneEndpoint") or addresses[0], _ADOPT).host
    return {
        "documents": {"ClusterConfiguration": cluster, "KubeletConfiguration": inspection.kubelet},
        "schedulable": all(taint["key"] != CONTROL_PLANE_LABEL for taint in inspection.taints),
        # kube-proxy, and the kubelets that are not ours, reach the API at this one host.
        "only_way_in": endpoint if endpoint in addresses else "",
    }


def with_its_defaults(spec: ClusterSpec, adopted: Mapping[str, Any]) -> ClusterSpec:
    """An option that is left out keeps the cluster's value."""
    cluster, written = adopted["documents"]["ClusterConfiguration"], spec.written
    parts = {key: given_options(written.get(key), key) for key in ("control_plane", "network", "dns")}
    for option, key in _LEFT_ALONE:
        if key in (spec.kubeadm_config if option == "kubeadm_config" else parts[option]):
            raise InputError(
                f"{OPTION}.{option}.{key}", "an adopted cluster keeps its own kube-proxy and CoreDNS. Leave it out."
            )
    networking = cluster["networking"]
    kept = {
        "control_plane": {"schedulable": adopted["schedulable"]},
        "network": {
            "provider": "addon",
            "service_subnet": networking["serviceSubnet"],
            "pod_subnet": networking.get("podSubnet"),
        },
        "dns": {"domain": networking["dnsDomain"]},
        "endpoint": None if adopted["only_way_in"] else cluster["controlPlaneEndpoint"],
        "image_repository": cluster["imageRepository"],
        "encrypt_secrets": encryption_of(adopted["documents"]) != "off",
        "audit": False,
    }
    filled = ClusterSpec.parse(values.merged(kept, {**written, **parts}), has_pools=True)
    if not (networking.get("podSubnet") or "pod_subnet" in parts["network"]):
        filled = replace(filled, network=replace(filled.network, pod_subnet=""))
    etcd = {key: value for key, value in cluster["etcd"]["local"].items() if key in ("dataDir", "imageTag")}
    overrides = values.merged({"ClusterConfiguration": {"etcd": {"local": etcd}}}, filled.kubeadm_config)
    return replace(filled, written=written, kubeadm_config=overrides)


def base(adopted: Mapping[str, Any], addresses: Sequence[str]) -> dict[str, Document]:
    """The cluster's own documents. Once the one host that they name has left, the nodes' proxies take its place."""
    documents = dict(adopted.get("documents", {}))
    if adopted and adopted["only_way_in"] not in ("", *addresses):
        documents["ClusterConfiguration"] = {
            **documents["ClusterConfiguration"],
            "controlPlaneEndpoint": PROXY_ENDPOINT,
        }
    return documents


def _fixed(adopted: Mapping[str, Any]) -> dict[str, Any]:
    cluster = adopted["documents"]["ClusterConfiguration"]
    return {
        "provider": "addon",
        "pod_subnet": cluster["networking"].get("podSubnet", ""),
        "service_subnet": cluster["networking"]["serviceSubnet"],
        "node_subnet": "",
        "domain": cluster["networking"]["dnsDomain"],
        "encrypt_secrets": encryption_of(adopted["documents"]) != "off",
        "etcd_data": cluster["etcd"]["local"]["dataDir"],
    }


def as_members(name: str, candidates: Sequence[Candidate], adopted: Mapping[str, Any]) -> list[Candidate]:
    """kubeadm's hosts with the records that they are to get. One that joined by hand follows those that have theirs."""
    model = next((each for each in candidates if each.in_service), None)
    own = {each.host: each.observation["address"] for each in candidates if each.observation and is_kubeadms(each)}

    def member(each: Candidate) -> Candidate:
        if not (each.facts and each.host in own):
            return each
        ca, copied = each.facts.certificates.get(layout.CA, ""), model.membership if model else None
        digest = (
            copied["ca"]
            if copied and model and model.trusts == each.trusts
            else hashlib.sha256(ca.encode()).hexdigest()
        )
        documents = copied["applied"] if copied else adopted["documents"]
        membership: Membership = {
            **fresh_record(name, own[each.host], digest, copied["fixed"] if copied else _fixed(adopted), dict(adopted)),
            "members": {**(copied["members"] if copied else {}), **own},
            "applied": rehosted(documents, own[each.host], each.node_name, each.runtime),
            "generation": copied["generation"] + 1 if copied else 0,
            "restored": copied["restored"] if copied else 0,
        }
        return replace(each, facts=replace(each.facts, membership=membership, has_etcd_data=True))

    return list(map(member, candidates))


def refuse_strangers(hosts: Sequence[Candidate]) -> None:
    """Adoption is of the whole control plane, or some API servers would never get the changes that the others do."""
    addresses = {each.observation["address"] for each in hosts if each.observation}
    members = [member for each in hosts if each.observation for member in each.observation["members"]]
    if missing := sorted(
        {f"{each['name']} ({each['address']})" for each in members if each["address"] not in addresses}
    ):
        raise InputError(
            f"{OPTION}.control_plane.machines",
            f"the control plane also has {listed(missing)}, and all of it must be adopted at once. Add that host, and "
            "see that it can be reached.",
        )
