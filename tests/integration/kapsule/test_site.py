"""One run of muster.kube.site over a Kapsule pool, a pool of own machines, and a job on each."""

import json
import socket

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._cluster import store
from ansible_collections.muster.kube.plugins.module_utils._job.names import OURS
from ansible_collections.muster.kube.plugins.modules import kapsule_pool_info, node_pool_info
from support import until
from support.ansible import Run, call
from support.kapsule import SECRET_KEY
from support.stand_in import StandIn

TAINT = {"key": "dedicated", "value": "burst", "effect": "NoSchedule"}
ONLY_ON_KAPSULE = {
    *("cluster_id", "scaleway_name", "error_message", "placement_group_id", "security_group_id"),
    *("root_volume_type", "root_volume_size_in_gb", "public_ip_disabled"),
}


@pytest.fixture
def own(api, cluster):
    with StandIn(api, selector=OURS) as kubelet:
        yield kubelet
    for name in ("burst", "rack"):
        store.remove(cluster, name)


@pytest.fixture
def site(api, fake, own, namespace, tmp_path):
    """Starts the playbook. The own machine is adopted, so nothing may log in to it, and nothing could."""
    variables = {
        "muster_kubeconfig": str(api.kubeconfig),
        "muster_pools": [
            {"name": "rack", "machines": "rack", "size": 1, "adopt": True},
            {
                "name": "burst",
                "provider": "kapsule",
                "cluster_id": fake.cluster_id,
                "secret_key": SECRET_KEY,
                "node_type": "PRO2-S",
                "size": 0,
                "max_size": 3,
                "autoscaling": True,
                "taints": [TAINT],
            },
        ],
        "muster_jobs": [
            {"name": f"on-{pool}", "pool": pool, "namespace": namespace, "image": "busybox:1"}
            for pool in ("rack", "burst")
        ],
    }
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host = {"ansible_connection": "ssh", "ansible_host": "127.0.0.1", "ansible_port": closed.getsockname()[1]}
        inventory = tmp_path / "hosts.json"
        inventory.write_text(json.dumps({"all": {"vars": variables}, "rack": {"hosts": {own.nodes[0]: host}}}))
        env = {**fake.environment, "SCW_SECRET_KEY": ""}
        runs = []

        def start(*args):
            runs.append(Run("muster.kube.site", *args, inventory=inventory, env=env))
            return runs[-1]

        yield start
        for run in runs:
            run.kill()


def test_site_makes_both_kinds_of_pool_and_runs_a_job_on_each(api, cluster, fake, own, namespace, site):
    foreseen = site("--check", "--diff", "-vvv").succeeds()
    assert "Kapsule pool burst" in foreseen.output
    assert (fake.writes, store.find_entry(cluster, "burst")) == ([], None)

    run = site("-vvv")
    jobs = path("jobs", namespace=namespace)
    until(lambda: len(cluster.list(jobs).items) == 2 or run.rc is not None, "both jobs exist", timeout=300)
    assert run.rc is None, run.output
    # As Scaleway's autoscaler would: a node with the labels and taints that the API was given.
    (stored,) = fake.pools.values()
    with StandIn(api, labels=stored["labels"], taints=stored["taints"], selector=OURS) as cloud:
        run.succeeds()
        assert (own.jobs_started(namespace), cloud.jobs_started(namespace)) == (["on-rack"], ["on-burst"])
        assert cluster.get(path("nodes", cloud.nodes[0]))["spec"]["taints"] == [TAINT]
    assert [call for call, _ in fake.writes] == ["POST pools"]
    assert SECRET_KEY not in foreseen.output + run.output

    (rack,) = call(node_pool_info.MODULE, kubeconfig=str(api.kubeconfig), name="rack")["pools"]
    (burst,) = call(kapsule_pool_info.MODULE, cluster_id=fake.cluster_id)["pools"]
    assert burst.keys() - rack.keys() == ONLY_ON_KAPSULE
    for key in burst.keys() & rack.keys():
        assert rack[key] is None or type(burst[key]) is type(rack[key]), key
