"""The wait for CoreDNS ends early only for crashes that it has seen, since every reboot counts as a restart."""

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._control_plane.in_cluster import coredns
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from ansible_collections.muster.kube.plugins.module_utils._host import checks


@pytest.fixture
def wait_through(cluster, system_pod, monkeypatch):
    """Waits for a pod that has each of these restart counts in turn, and is then Ready."""
    pod = path("pods", system_pod("kube-dns")["metadata"]["name"], namespace="kube-system")
    counts, dns_pods = [], checks.dns_pods

    def after_the_kubelets_report(*args):
        status = {"conditions": [{"type": "Ready", "status": str(not counts)}]}
        if counts:
            container = {"name": "main", "image": "x", "imageID": "", "ready": False, "restartCount": counts.pop(0)}
            status["containerStatuses"] = [container]
        cluster.patch(f"{pod}/status", {"status": status})
        return dns_pods(*args)

    def wait(*restart_counts):
        counts.extend(restart_counts)
        coredns.await_a_pod(cluster, {}, ())
        return counts

    monkeypatch.setattr(checks, "dns_pods", after_the_kubelets_report)
    return wait


@pytest.mark.parametrize("restart_counts", [(0, 0, 1), (7, 7), (7, 8, 8)])
def test_a_pod_that_has_seen_reboots_is_waited_for(wait_through, restart_counts):
    assert wait_through(*restart_counts) == []


@pytest.mark.parametrize("restart_counts", [(0, 1, 2), (7, 8, 9)])
def test_a_pod_that_keeps_crashing_ends_the_wait(wait_through, restart_counts):
    with pytest.raises(MusterError, match="CoreDNS is not ready"):
        wait_through(*restart_counts)
