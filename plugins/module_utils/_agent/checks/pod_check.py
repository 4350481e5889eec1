"""Proves that a pod starts on this node and gets an address.

It is a static pod of the sandbox image, so it needs no registry, permission, quota or toleration. Unlike a bare CRI
sandbox it goes through the kubelet, and it has a Pod object, which the CNI plugins of Calico and Cilium look up.
"""

from __future__ import annotations

import contextlib
import io
import json
import os
import re
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..._clock import Deadline
from ..._errors import MusterError
from .. import files, layout, system
from ..containers import grpc
from ..containers.runtime import NAME_LABEL, Runtime
from ..record import HostRecord
from . import health, progress

_MANIFEST = "muster-pod-check.json"
#: The runtime rereads its CNI config within moments of a change.
_RELOAD = 2


class RunningPod(NamedTuple):
    address: str
    #: Of its sandbox, or 0 if that cannot be entered.
    pid: int


def pod_spec(image: str) -> dict[str, Any]:
    """It meets the Pod Security standard `restricted`, so that its Pod object is admitted."""
    security = {
        "runAsNonRoot": True,
        "runAsUser": 65535,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    container = {"name": "pause", "image": image, "imagePullPolicy": "Never", "securityContext": security}
    return {
        "containers": [container],
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": 0,
        "tolerations": [{"operator": "Exists"}],
    }


def sandbox_image(record: HostRecord) -> str:
    return str(record.containerd.get("for_kubelet", {}).get("sandbox") or next(iter(record.images), ""))


def _setting(config: str, key: str) -> str:
    """A top-level field of the config, as the role writes it."""
    found = re.search(rf'^{key}: "?(.*?)"?$', config, re.MULTILINE)
    return found[1] if found else ""


def most_pods(config: str) -> int:
    per_core = int(_setting(config, "podsPerCore") or 0) * (os.cpu_count() or 1)
    most = int(_setting(config, "maxPods") or 0) or 110
    return min(most, per_core or most)


@contextlib.contextmanager
def running_pod(
    record: HostRecord, timeout: float, warn: Callable[[str], None], *, new_node: bool
) -> Iterator[RunningPod | None]:
    """Gives None where the node has no room for it."""
    notes, config = record.kubelet, system.read(layout.CONFIG)
    directory = _setting(config, "staticPodPath")
    if not _has_room(Runtime(notes["endpoint"]), notes["node_name"], config, warn):
        yield None
        return
    cri, name, since = Runtime(notes["endpoint"]), f"{layout.TEST_PODS}-{uuid.uuid4().hex[:8]}", time.time()
    metadata = {"name": name, "namespace": "kube-system", "labels": {layout.TEST_LABEL: "pod"}}
    manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec(sandbox_image(record))}
    # Another's CNI config may still be on its way, and on a new node so may a plugin.
    is_ours = not new_node and any(os.path.dirname(path) == layout.CNI_CONFIG for path in record.owned)
    pod_name = f"{name}-{notes['node_name']}"
    try:
        files.write(os.path.join(directory, _MANIFEST), io.BytesIO(json.dumps(manifest).encode()), 0o600)
        _await_start(cri, pod_name, since, timeout, network_is_complete=is_ours)
        pods = cri.ready_pods(NAME_LABEL, pod_name)
        yield next((RunningPod(cri.address_of(pod), cri.process_of(pod)) for pod in pods), None)
    finally:
        files.discard(os.path.join(directory, _MANIFEST))


def _has_room(cri: Runtime, node_name: str, config: str, warn: Callable[[str], None]) -> bool:
    directory = _setting(config, "staticPodPath")
    if not os.path.isdir(directory):
        warn("No test pod was started on the node, because kubelet_config.staticPodPath names no directory.")
        return False
    files.discard(os.path.join(directory, _MANIFEST))
    # The kubelet would evict a pod to make room for a static one.
    if len(cri.ready_pods()) >= most_pods(config):
        before = system.read(layout.LAST_GOOD + layout.CONFIG)
        if before and most_pods(config) < most_pods(before):
            raise MusterError(f"no pod can start on it, because it now has room for only {most_pods(config)}")
        warn(f"No test pod was started on the node {node_name}, because it is full.")
        return False
    return True


def _await_start(cri: Runtime, pod_name: str, since: float, timeout: float, *, network_is_complete: bool) -> None:
    next_look, lacking = Deadline(_RELOAD), ""
    deadline = Deadline(timeout, lambda: progress.any_busy(*progress.POD_STARTERS))
    for _attempt in deadline.attempts(first=0.05, longest=0.1):
        try:
            lacking = _lacking(cri, pod_name)
            if not lacking:
                return
            if next_look.passed and network_is_complete:
                next_look = Deadline(_RELOAD)
                said = kubelets_reason(health.journal(layout.KUBELET, since), pod_name)
                if cri.network_fault() or "failed to find plugin" in said:
                    break
        except grpc.RpcError as error:
            lacking = f"the container runtime does not answer ({error})"
    said = kubelets_reason(health.journal(layout.KUBELET, since), pod_name)
    raise MusterError(f"a test pod does not start on it: {lacking}" + (said and f". The kubelet says: {said}"))


def _lacking(cri: Runtime, pod_name: str) -> str:
    if fault := cri.network_fault():
        return f"the container runtime has no working network ({fault}); see {layout.CNI_CONFIG}"
    for pod in cri.ready_pods(NAME_LABEL, pod_name):
        if not cri.address_of(pod):
            return "it gets no address"
        return "" if cri.running_in(pod) else "its container does not run"
    return "its sandbox does not come up"


def kubelets_reason(journal: list[str], pod_name: str) -> str:
    """The innermost cause of its first error about the pod. Each layer wraps that in a sentence and quotes."""
    for line in journal:
        if line.startswith("E") and pod_name in line and (error := re.search(r' err="(.*?[^\\])"(?: |$)', line)):
            return re.sub(r'\\+(?=")', "", error[1].rpartition(" desc = ")[2])[-400:]
    return ""
