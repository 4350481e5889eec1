"""The wait for CoreDNS goes on while a kubelet's events say that it pulls."""

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._control_plane.in_cluster.rollouts import is_pulling
from ansible_collections.muster.kube.plugins.module_utils._pool.model import Node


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
def test_only_a_first_pull_on_a_live_node_is_progress(cluster, system_pod, app, reasons, ready, pulls):
    pod = system_pod(app)
    name = pod["metadata"]["name"]
    about = {"kind": "Pod", "namespace": "kube-system", "name": name, "uid": pod["metadata"]["uid"]}
    for reason in reasons:
        event = {"metadata": {"generateName": name}, "involvedObject": about, "reason": reason}
        cluster.create(path("events", namespace="kube-system"), event)
    assert is_pulling(cluster, {name: Node(name, ready=ready)}) is pulls
