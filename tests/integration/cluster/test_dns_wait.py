"""The wait for CoreDNS ends early only for crashes that it has seen, since every reboot counts as a restart."""

import uuid

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._control_plane.in_cluster import coredns
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from ansible_collections.muster.kube.plugins.module_utils._host import checks
from support import until


@pytest.fixture
def wait_through(cluster, monkeypatch):
    """Waits for a pod that has each of these restart counts in turn, and is then Ready."""
    until(lambda: cluster.find(path("serviceaccounts", "default", namespace="kube-system")), "pods can be made")
    name, pods = f"dns-{uuid.uuid4().hex[:8]}", path("pods", namespace="kube-system")
    spec = {"nodeName": name, "containers": [{"name": "main", "image": "x"}]}
    cluster.create(pods, {"metadata": {"name": name, "labels": {"k8s-app": "kube-dns"}}, "spec": spec})
    counts, dns_pods = [], checks.dns_pods

    def after_the_kubelets_report(*args):
        status = {"conditions": [{"type": "Ready", "status": str(not counts)}]}
        if counts:
            container = {"name": "main", "image": "x", "imageID": "", "ready": False, "restartCount": counts.pop(0)}
            status["containerStatuses"] = [container]
        cluster.patch(f"{pods}/{name}/status", {"status": status})
        return dns_pods(*args)

    def wait(*restart_counts):
        counts.extend(restart_counts)
        coredns.await_a_pod(cluster, {}, ())
        return counts

    monkeypatch.setattr(checks, "dns_pods", after_the_kubelets_report)
    yield wait
    # Or later tests on this server would find a DNS. No kubelet is there to end a deletion.
    cluster.patch(f"{pods}/{name}", {"metadata": {"labels": None}})


@pytest.mark.parametrize("restart_counts", [(0, 0, 1), (7, 7), (7, 8, 8)])
def test_a_pod_that_has_seen_reboots_is_waited_for(wait_through, restart_counts):
    assert wait_through(*restart_counts) == []


@pytest.mark.parametrize("restart_counts", [(0, 1, 2), (7, 8, 9)])
def test_a_pod_that_keeps_crashing_ends_the_wait(wait_through, restart_counts):
    with pytest.raises(MusterError, match="CoreDNS is not ready"):
        wait_through(*restart_counts)
