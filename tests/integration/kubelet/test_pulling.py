"""The wait for CoreDNS goes on while a kubelet's events say that it pulls."""

import uuid

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._control_plane.in_cluster.rollouts import is_pulling
from ansible_collections.muster.kube.plugins.module_utils._pool.model import Node
from support import until


@pytest.mark.parametrize(
    ("app", "reasons", "ready", "pulls"),
    [
        ("kube-dns", ["Scheduled", "Pulling"], True, True),
        ("kube-proxy", ["Pulling"], True, True),
        ("kube-proxy", ["Pulling"], False, False),
        ("kube-dns", ["Pulling", "Failed"], True, False),
        ("kube-dns", ["FailedCreatePodSandBox"], True, False),
        ("other", ["Pulling"], True, False),
    ],
)
def test_only_a_first_pull_on_a_live_node_is_progress(cluster, request, app, reasons, ready, pulls):
    until(lambda: cluster.find(path("serviceaccounts", "default", namespace="kube-system")), "pods can be made")
    name, pods = f"pull-{uuid.uuid4().hex[:8]}", path("pods", namespace="kube-system")
    spec = {"nodeName": name, "containers": [{"name": "main", "image": "x"}]}
    pod = cluster.create(pods, {"metadata": {"name": name, "labels": {"k8s-app": app}}, "spec": spec})
    # Or later tests on this server would find a DNS that is down. No kubelet is there to end a deletion.
    request.addfinalizer(lambda: cluster.patch(f"{pods}/{name}", {"metadata": {"labels": None}}))
    about = {"kind": "Pod", "namespace": "kube-system", "name": name, "uid": pod["metadata"]["uid"]}
    for reason in reasons:
        event = {"metadata": {"generateName": name}, "involvedObject": about, "reason": reason}
        cluster.create(path("events", namespace="kube-system"), event)
    assert is_pulling(cluster, {name: Node(name, ready=ready)}) is pulls
