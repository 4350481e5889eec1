"""Short-lived bootstrap tokens, and the cluster's permissions that they need."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import os
import secrets
import string
from collections.abc import Collection, Iterator
from pathlib import Path

from .._clients.kubernetes import ApiError, Cluster, Object, path
from .._clock import format_time, parse_time
from .._labels import PREFIX
from .._processes import started

LABEL = f"{PREFIX}bootstrap-token"
MINTER = f"{PREFIX}minter"
LIFETIME = 15 * 60
#: kubeadm binds its roles to this group. Every token is also in system:bootstrappers, which other installers use.
GROUP = "system:bootstrappers:kubeadm:default-node-token"
_NAMESPACE = "kube-system"
_ROLES = "system:certificates.k8s.io:certificatesigningrequests"


def _tag(node_name: str) -> str:
    return hashlib.sha256(node_name.encode()).hexdigest()[:32]


def _process_space() -> str:
    """Process ids mean the same wherever this is the same."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip() + os.readlink("/proc/self/ns/pid")
    except OSError:
        return ""


@contextlib.contextmanager
def minted(cluster: Cluster, node_name: str, lifetime: float = LIFETIME) -> Iterator[str]:
    alphabet = string.ascii_lowercase + string.digits
    public, secret = ("".join(secrets.choice(alphabet) for _ in range(length)) for length in (6, 16))
    name = f"bootstrap-token-{public}"
    token = {
        "metadata": {
            "name": name,
            "labels": {LABEL: _tag(node_name)},
            "annotations": {MINTER: f"{_process_space()} {os.getpid()}"},
        },
        "type": "bootstrap.kubernetes.io/token",
        "stringData": {
            "description": f"Joins {node_name}; muster.kube deletes it afterwards.",
            "token-id": public,
            "token-secret": secret,
            "expiration": format_time(cluster.now() + lifetime),
            "usage-bootstrap-authentication": "true",
            "auth-extra-groups": GROUP,
        },
    }
    try:
        cluster.create(path("secrets", namespace=_NAMESPACE), token)
    except ApiError as error:
        if not (error.status == 409 and error.repeated):
            raise
    try:
        yield f"{public}.{secret}"
    finally:
        cluster.delete(path("secrets", name, namespace=_NAMESPACE))


def _is_abandoned(token: Object, now: float) -> bool:
    space, _, pid = (token["metadata"].get("annotations") or {}).get(MINTER, "").rpartition(" ")
    if space and space == _process_space() and pid.isdecimal() and not started(int(pid)):
        return True
    try:
        return parse_time(base64.b64decode(token["data"]["expiration"]).decode()) < now
    except (KeyError, ValueError):
        return True


def leftovers(cluster: Cluster, nodes: Collection[str] = (), *, others: bool = True) -> list[str]:
    """Our tokens for these nodes, and any other that has expired or whose run has died."""
    tags = set(map(_tag, nodes))
    return [
        token["metadata"]["name"]
        for token in cluster.list(path("secrets", namespace=_NAMESPACE), labels=LABEL).items
        if token["metadata"]["labels"][LABEL] in tags or (others and _is_abandoned(token, cluster.now()))
    ]


def remove_leftovers(cluster: Cluster, nodes: Collection[str] = ()) -> list[str]:
    return [name for name in leftovers(cluster, nodes) if cluster.delete(path("secrets", name, namespace=_NAMESPACE))]


def missing_bindings(cluster: Cluster) -> list[str]:
    """The kubectl commands that a cluster not built by kubeadm may still need."""
    commands = []
    for role, group, subresource in (
        ("system:node-bootstrapper", "system:bootstrappers", ""),
        (f"{_ROLES}:nodeclient", "system:bootstrappers", "nodeclient"),
        (f"{_ROLES}:selfnodeclient", "system:nodes", "selfnodeclient"),
    ):
        attributes = {"group": "certificates.k8s.io", "resource": "certificatesigningrequests", "verb": "create"}
        question = {
            "user": f"{PREFIX}preflight",
            "groups": [group, "system:authenticated", *([GROUP] if group == "system:bootstrappers" else [])],
            "resourceAttributes": {**attributes, "subresource": subresource},
        }
        if not cluster.create(path("subjectaccessreviews"), {"spec": question})["status"].get("allowed"):
            name = f"muster-{role.rpartition(':')[2]}"
            commands.append(f"kubectl create clusterrolebinding {name} --clusterrole={role} --group={group}")
    return commands
