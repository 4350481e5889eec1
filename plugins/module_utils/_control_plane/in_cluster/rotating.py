"""What a rotation changes in the cluster: the CAs that it hands out, the token Secrets, and the pods."""

from __future__ import annotations

import base64
import contextlib
from collections.abc import Callable
from dataclasses import asdict

from ..._agent.control_plane import pki
from ..._clients.kubernetes import Cluster, Object, path
from ..._clock import format_time, parse_time
from ..._host import authorities, discovery
from ..._host.authorities import Authorities
from ..._module import Reporter
from ..._pool.options.policy import DrainPolicy
from ..._values import listed
from . import records, restarts, tokens

_CLUSTER_INFO = path("configmaps", "cluster-info", namespace="kube-public")
#: The API servers add their CAs to this one, and take none out until it has expired.
_FOR_EXTENSIONS = path("configmaps", "extension-apiserver-authentication", namespace="kube-system")


def note(cluster: Cluster, **entries: str) -> None:
    records.put(cluster, authorities.RECORD, {"data": {**discovery.rotation_record(cluster), **entries}})


def publish(cluster: Cluster, wanted: Authorities) -> None:
    """cluster-info is what `kubeadm join` goes by."""
    if found := cluster.find(_CLUSTER_INFO):
        text = pki.trusting(found["data"]["kubeconfig"], wanted.trusted)
        cluster.patch(_CLUSTER_INFO, {"data": {"kubeconfig": text}})
    note(cluster, **asdict(wanted))


def forget_the_old_authorities(cluster: Cluster, ca: str, front_proxy_ca: str) -> None:
    cluster.patch(_FOR_EXTENSIONS, {"data": {"client-ca-file": ca, "requestheader-client-ca-file": front_proxy_ca}})


def renew_clients(
    cluster: Cluster, number: int, policy: DrainPolicy, report: Reporter, keep_the_lock: Callable[[], None]
) -> None:
    """Once every API server signs with the new key. A rerun restarts no pod a second time."""
    key = f"signing-since-{number}"
    if key not in (entries := discovery.rotation_record(cluster)):
        note(cluster, **{key: (since := format_time(cluster.now() + 1))})
    else:
        since = entries[key]
    secrets = _renew_token_secrets(cluster, report)
    restarts.restart(cluster, parse_time(since), lambda pod: _uses_the_api(pod, secrets), policy, report, keep_the_lock)


def _renew_token_secrets(cluster: Cluster, report: Reporter) -> set[tuple[str, str]]:
    """The controller manager fills in a token that is missing. Returns the namespace and name of each such Secret."""
    found = cluster.list(path("secrets"), fields="type=kubernetes.io/service-account-token").items
    current = tokens.read(tokens.mint(cluster, "default", "default", 600)).key if found else ""
    names, renewed = set[tuple[str, str]](), list[str]()
    for secret in found:
        namespace, name = secret["metadata"]["namespace"], secret["metadata"]["name"]
        names.add((namespace, name))
        with contextlib.suppress(KeyError, ValueError):
            if tokens.read(base64.b64decode(secret["data"]["token"]).decode()).key != current:
                cluster.patch(path("secrets", name, namespace=namespace), {"data": {"token": None}})
                renewed.append(f"{namespace}/{name}")
    if renewed:
        report.warn(f"The Secrets {listed(renewed)} get new tokens. Whatever has a copy of one must fetch it again.")
    return names


def _uses_the_api(pod: Object, token_secrets: set[tuple[str, str]]) -> bool:
    volumes = pod["spec"].get("volumes", ())
    for source in (each for volume in volumes for each in (volume, *volume.get("projected", {}).get("sources", ()))):
        secret = source.get("secret", {})
        is_a_token = (pod["metadata"]["namespace"], secret.get("secretName") or secret.get("name")) in token_secrets
        if (
            is_a_token
            or "serviceAccountToken" in source
            or source.get("configMap", {}).get("name") == "kube-root-ca.crt"
        ):
            return True
    return False
