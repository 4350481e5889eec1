"""Approves kubelets' serving certificates.

A node reports its own addresses, so its Node object proves nothing about them. The role learns them over ssh, and
keeps the names that it approved in a ConfigMap that no node can write. Renewals are held to that.
"""

from __future__ import annotations

import base64
import hashlib
import json
import time
from collections.abc import Collection, Iterable
from typing import Any

from .. import _certificates as certificates
from .._clients.kubernetes import ApiError, Cluster, Object, path
from .._clients.system_namespace import create_in_system_namespace
from .._clock import Deadline, format_time, parse_time
from .._labels import PREFIX, SYSTEM_NAMESPACE

SIGNER = "kubernetes.io/kubelet-serving"
LABEL = f"{PREFIX}serving-certificate"
FORMAT = 1
ISSUE_TIMEOUT = 30
#: A kubelet asks anew at each start, and takes one of the certificates, which end up to so many seconds apart.
_APPROVED_TOGETHER = 600
_USAGES = {"server auth", "digital signature", "key encipherment"}


def _asked(csr: Object) -> certificates.Subject | None:
    return certificates.request(base64.b64decode(csr["spec"]["request"]))


def objection(csr: Object, node_name: str, known: Collection[str]) -> str | None:
    """Why the request must not be approved for this node, if there is a reason."""
    spec, asked, identity = csr["spec"], _asked(csr), f"system:node:{node_name}"
    usages = set(spec.get("usages") or [])
    if spec["signerName"] != SIGNER:
        return f"its signer is {spec['signerName']}"
    if spec.get("username") != identity or "system:nodes" not in (spec.get("groups") or []):
        return f"it was made by {spec.get('username')}"
    if asked is None or asked.is_ca or (asked.names, asked.organizations) != ([identity], ["system:nodes"]):
        return f"its subject is not CN={identity}, O=system:nodes"
    if "server auth" not in usages or not usages <= _USAGES:
        return "its usages are not a server's alone"
    strange = [name for name in asked.sans if name not in known]
    if strange or not asked.sans:
        return f"it names {', '.join(strange) or 'nothing'}, which the host is not known by"
    return None


def requests(cluster: Cluster) -> dict[str, list[Object]]:
    """By the node that made them."""
    found: dict[str, list[Object]] = {}
    for csr in cluster.list(path("certificatesigningrequests"), fields=f"spec.signerName={SIGNER}").items:
        found.setdefault(csr["spec"].get("username", "").replace("system:node:", "", 1), []).append(csr)
    return found


def pending(csrs: Iterable[Object]) -> list[Object]:
    return [csr for csr in csrs if not csr.get("status", {}).get("conditions")]


def is_unsigned(csr: Object) -> bool:
    """Approved, and neither signed nor failed yet."""
    status = csr.get("status", {})
    return [each["type"] for each in status.get("conditions") or []] == ["Approved"] and not status.get("certificate")


def issued(csr: Object) -> certificates.Subject | None:
    return certificates.certificate(base64.b64decode(csr.get("status", {}).get("certificate") or "").decode())


def approve(cluster: Cluster, csr: Object) -> certificates.Subject | None:
    """Returns the certificate, unless it is slow to come. The write fails if the request is not the one checked."""
    name = csr["metadata"]["name"]
    condition = {"type": "Approved", "status": "True", "reason": "MusterKube", "message": "Its names are the host's."}
    try:
        cluster.replace(
            path("certificatesigningrequests", name, sub="approval"), {**csr, "status": {"conditions": [condition]}}
        )
    except ApiError as error:
        if error.status not in (404, 409):
            raise
    for _attempt in Deadline(ISSUE_TIMEOUT).attempts():
        now = cluster.find(path("certificatesigningrequests", name))
        if now is None or now["metadata"]["uid"] != csr["metadata"]["uid"]:
            break
        if certificate := issued(now):
            return certificate
    return None


def _name(node_name: str) -> str:
    return f"serving-{node_name[:200].rstrip('.-')}-{hashlib.sha256(node_name.encode()).hexdigest()[:8]}"


def _entry(configmap: Object | None) -> dict[str, Any] | None:
    """None for a damaged or newer record, which then approves nothing."""
    try:
        entry = json.loads((configmap or {})["data"]["certificate"])
        parse_time(entry["expires"])
        return dict(entry) if entry["format"] == FORMAT and entry["node"] and isinstance(entry["names"], list) else None
    except (KeyError, TypeError, ValueError):
        return None


def _fresh(node_name: str, certificate: certificates.Subject) -> dict[str, Any]:
    return {"format": FORMAT, "node": node_name, "names": certificate.sans, "expires": format_time(certificate.expires)}


def is_recorded(cluster: Cluster, node_name: str, certificate: certificates.Subject | None) -> bool:
    """With None, whether there is no record."""
    stored = cluster.find(path("configmaps", _name(node_name), namespace=SYSTEM_NAMESPACE))
    entry = _entry(stored)
    if certificate is None or entry is None:
        return stored is None and certificate is None
    is_the_same = {**_fresh(node_name, certificate), "expires": entry["expires"]} == entry
    return is_the_same and abs(parse_time(entry["expires"]) - certificate.expires) <= _APPROVED_TOGETHER


def record(cluster: Cluster, node: Object, certificate: certificates.Subject | None) -> None:
    """The record goes when the Node does."""
    node_name = node["metadata"]["name"]
    where = path("configmaps", _name(node_name), namespace=SYSTEM_NAMESPACE)
    if certificate is None:
        cluster.delete(where)
        return
    owner = {"apiVersion": "v1", "kind": "Node", "name": node_name, "uid": node["metadata"]["uid"]}
    body = {
        "metadata": {"name": _name(node_name), "labels": {LABEL: "true"}, "ownerReferences": [owner]},
        "data": {"certificate": json.dumps(_fresh(node_name, certificate))},
    }
    if cluster.find(where):
        cluster.replace(where, body)
    else:
        create_in_system_namespace(cluster, "configmaps", body)


def _records(cluster: Cluster) -> list[tuple[Object, dict[str, Any]]]:
    stored = cluster.list(path("configmaps", namespace=SYSTEM_NAMESPACE), labels=LABEL).items
    return [(configmap, entry) for configmap in stored if (entry := _entry(configmap))]


def approve_renewals(cluster: Cluster, *, check_mode: bool = False) -> list[str]:
    """Approves the requests that ask for no more than the role once approved. Returns their nodes' names."""
    records = _records(cluster)
    asked = requests(cluster) if records else {}
    approved = []
    for configmap, entry in records:
        csrs = asked.get(entry["node"], [])
        sound = [csr for csr in pending(csrs) if not objection(csr, entry["node"], entry["names"])]
        approved += [entry["node"]] if sound else []
        if check_mode:
            continue
        found = filter(None, [*map(issued, csrs), *(approve(cluster, csr) for csr in sound)])
        expires = max((certificate.expires for certificate in found), default=0)
        if expires > parse_time(entry["expires"]):
            data = {"certificate": json.dumps({**entry, "expires": format_time(expires)})}
            where = path("configmaps", configmap["metadata"]["name"], namespace=SYSTEM_NAMESPACE)
            cluster.replace(where, {**configmap, "data": data})
    return sorted(approved)


def expiring(cluster: Cluster, days: float = 30) -> dict[str, str]:
    """When each serving certificate ends, for the nodes where that is within so many days."""
    ends = {entry["node"]: entry["expires"] for _configmap, entry in _records(cluster)}
    return {node: end for node, end in sorted(ends.items()) if parse_time(end) < time.time() + days * 86400}
