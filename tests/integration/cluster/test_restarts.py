"""The restarts of a rotation, against a real API server and its controllers."""

import contextlib

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._clock import format_time
from ansible_collections.muster.kube.plugins.module_utils._control_plane.in_cluster.restarts import restart
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from ansible_collections.muster.kube.plugins.module_utils._module import Reporter
from ansible_collections.muster.kube.plugins.module_utils._pool.options.policy import DrainPolicy


@pytest.fixture
def start(cluster, nodes, pods):
    (node,) = nodes.add("n1")

    def start(name, ago=60, **options):
        pods.add(name, node, **options)
        started = {"status": {"startTime": format_time(cluster.now() - ago)}}
        cluster.patch(path("pods", name, namespace=pods.namespace, sub="status"), started)

    return start


@pytest.fixture
def restart_all(cluster, namespace):
    def restart_all(allows_losses=False):
        policy = DrainPolicy(1, force=allows_losses, delete_emptydir_data=allows_losses)
        restart(
            cluster, cluster.now() - 10, lambda pod: pod["metadata"]["namespace"] == namespace, policy, Reporter(), list
        )

    return restart_all


def test_of_two_pods_the_second_waits_for_a_replacement_of_the_first(start, pods, restart_all):
    start("a")
    start("b")
    with pytest.raises(MusterError, match="/b is waiting for the new pod of its workload to be ready"):
        restart_all()
    assert pods.names() == ["b"]
    start("new", ago=0)
    restart_all()
    assert pods.names() == ["new"]


def test_a_disruption_budget_is_kept(start, pods, restart_all):
    start("a")
    pods.protect("a")
    with pytest.raises(MusterError, match=r"old keys stay in force.*/a is waiting .*keep-a"):
        restart_all(allows_losses=True)
    assert pods.names() == ["a"]


@pytest.mark.parametrize(
    ("pod", "cause", "left_if_allowed"),
    [
        ({"owner": None}, "has no controller", []),
        ({"volumes": [{"name": "data", "emptyDir": {}}]}, "has emptyDir data", []),
        ({"owner": "Job"}, "has not finished its Job", ["a"]),
    ],
)
def test_a_pod_whose_work_would_be_lost_stays_and_is_named(start, pods, restart_all, pod, cause, left_if_allowed):
    start("a", **pod)
    with pytest.raises(MusterError, match=f"/a {cause}"):
        restart_all()
    assert pods.names() == ["a"]
    with pytest.raises(MusterError) if left_if_allowed else contextlib.nullcontext():
        restart_all(allows_losses=True)
    assert pods.names() == left_if_allowed
