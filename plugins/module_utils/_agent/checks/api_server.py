"""The check of a control-plane host's own API server. That it is ready says nothing of whom it lets in."""

from __future__ import annotations

import os
from collections.abc import Iterator

from .. import layout, system
from ..control_plane.context import COMPONENTS, CONTROLLER_MANAGER, SCHEDULER
from ..control_plane.local_api import LocalApi, credentials

_KUBECONFIGS = {CONTROLLER_MANAGER: "controller-manager.conf", SCHEDULER: "scheduler.conf"}


def fault(address: str, node_name: str, tokens: list[str]) -> str:
    """`tokens` are those of pods that are running. One that is accepted is enough."""
    return next(_faults(address, node_name, tokens), "")


def tokens_of_system_pods(data_dir: str) -> list[str]:
    containers = (
        path for name in ("kube-proxy", "coredns") for path in system.matching(f"/pods/*/containers/{name}", data_dir)
    )
    pods = (data_dir + path.rpartition("/containers/")[0] for path in containers)
    return [
        system.read(pod + path) for pod in pods for path in system.matching("/volumes/*/kube-api-access-*/token", pod)
    ]


def _faults(address: str, node_name: str, tokens: list[str]) -> Iterator[str]:
    admin, secrets = LocalApi.as_administrator(address), "/api/v1/secrets?limit=1"
    if (reply := admin.call("GET", secrets)).status != 200:
        yield f"the administrator cannot read a Secret ({reply.cause})"
    kubelet = LocalApi(address, system.read(layout.CLIENT_PEM).encode())
    if (reply := kubelet.call("PATCH", f"/api/v1/nodes/{node_name}/status?dryRun=All", {})).status not in (200, 404):
        yield f"it refuses a kubelet ({reply.cause})"
    for name, file in _KUBECONFIGS.items():
        client = LocalApi(address, credentials(f"/etc/kubernetes/{file}"))
        reply = client.call("GET", f"/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/{name}")
        if reply.status not in (200, 404):
            yield f"it refuses {name} ({reply.cause})"
    if tokens and all(LocalApi(address, token=token).call("GET", "/api").status == 401 for token in tokens):
        yield "it refuses the service-account tokens that running pods hold"
    if LocalApi(address).call("GET", secrets).status not in (401, 403):
        yield "it does not refuse a client that has no credentials"
    # A new kubelet serves nothing until its certificate has been approved, which may come later in the run.
    if "serverTLSBootstrap: true" not in system.read(layout.CONFIG) or os.path.exists(layout.SERVING_PEM):
        yield from _log_fault(admin, node_name)


def _log_fault(admin: LocalApi, node_name: str) -> Iterator[str]:
    """A static pod that has just been replaced is not known to the API yet, so any of them will do."""
    for name in COMPONENTS:
        reply = admin.call("GET", f"/api/v1/namespaces/kube-system/pods/{name}-{node_name}/log?limitBytes=1")
        if reply.status == 200:
            return
    yield f"it cannot fetch a pod's log ({reply.cause})"
