"""What is tried or read on a host before a change. None of it touches what runs."""

from __future__ import annotations

import contextlib
import errno
import json
import os
import re
import socket
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..._errors import InputError, MusterError
from .. import files, layout
from ..containers.runtime import Runtime
from . import local_api, manifests, one_off
from .context import COMPONENTS, Context
from .kubeadm import Kubeadm, KubeadmError


def _answers(address: str, port: int, timeout: float) -> bool:
    """A refusal counts, since nothing listens there yet. A firewall drops the packet, or says there is no route."""
    with socket.socket() as connection:
        connection.settimeout(timeout)
        return connection.connect_ex((address, port)) in (0, errno.ECONNREFUSED)


def answering(targets: Sequence[tuple[str, int, float]]) -> list[bool]:
    """For each address, port and timeout."""
    with ThreadPoolExecutor(16) as workers:
        return list(workers.map(lambda target: _answers(*target), targets))


def unpack_kubeadm(context: Context, digest: str, path: str) -> None:
    with files.payload(context.change, digest) as source:
        files.write(path, source, 0o755, digest)


@contextlib.contextmanager
def _kubeadm(context: Context, digest: str | None) -> Iterator[str]:
    """The one that came with the request, else the one that is installed."""
    if not digest:
        yield layout.KUBEADM
        return
    # /tmp, /run and /var may all forbid programs. Where it is to be installed cannot.
    place = layout.BIN_DIR if os.path.isdir(layout.BIN_DIR) else os.path.dirname(layout.BIN_DIR)
    with tempfile.TemporaryDirectory(prefix=".muster-", dir=place) as scratch:
        unpack_kubeadm(context, digest, f"{scratch}/kubeadm")
        yield f"{scratch}/kubeadm"


def validate(context: Context, digest: str | None, documents: dict[str, Any]) -> list[str]:
    """Returns the images of the static pods."""
    with _kubeadm(context, digest) as binary:
        kubeadm, release = Kubeadm(documents, binary), documents["ClusterConfiguration"]["kubernetesVersion"]
        try:
            kubeadm.run("config", "validate")
        except KubeadmError as error:
            raise InputError(
                "muster_cluster.kubeadm_config", f"kubeadm refuses it: {error.cause}. Correct that for {release}."
            ) from None
        return kubeadm.images()


def deprecated_apis(metrics: str) -> list[dict[str, str]]:
    """Those that a client has used since the API server started, each with the release that removes it."""
    found = re.findall(r"^apiserver_requested_deprecated_apis\{(.*)\} 1$", metrics, re.MULTILINE)
    return [dict(re.findall(r'(\w+)="([^"]*)"', labels)) for labels in found]


def refused_flags(context: Context, commands: dict[str, list[str]]) -> dict[str, str]:
    """By image. A server reads its flags and feature gates before it prints its version."""
    commands = {image: [*command, "--version"] for image, command in commands.items()}
    return one_off.run(Runtime(context.endpoint), context.node_name, commands) if commands else {}


def read_kubeadms_own(context: Context) -> dict[str, Any]:
    """The cluster's stored configuration, the manifests that would follow from it, and those that run."""
    stored = {}
    for name, key in (("kubeadm-config", "ClusterConfiguration"), ("kubelet-config", "kubelet")):
        text = local_api.get(context.address, f"/api/v1/namespaces/kube-system/configmaps/{name}")
        if text is None:
            raise MusterError(f"The cluster has no ConfigMap kube-system/{name}, so kubeadm did not make it.")
        stored[key] = json.loads(text)["data"][key]
    node = json.loads(local_api.get(context.address, f"/api/v1/nodes/{context.node_name}") or "{}")
    running = {name: manifests.read(name) for name in COMPONENTS}
    with _kubeadm(context, context.kubeadm) as binary:
        kubeadm = Kubeadm({**context.documents, "ClusterConfiguration": stored["ClusterConfiguration"]}, binary)
        expected = {
            **kubeadm.render("control-plane", "all"),
            **(kubeadm.render("etcd", "local") if running["etcd"] else {}),
        }
    return {**stored, "running": running, "expected": expected, "taints": node.get("spec", {}).get("taints", [])}
