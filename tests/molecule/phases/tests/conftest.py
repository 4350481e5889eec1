import uuid

import pytest

from support.pool_lab import Site, documented_account, workloads_in

POOL = {
    "name": "web",
    "machines": "workers",
    "size": 3,
    "version": "1.33",
    "taints": ["life=web:NoSchedule"],
    "kubelet_config": {"maxPods": 50},
}


@pytest.fixture(scope="module")
def site(lab, tmp_path_factory):
    """The inventory's names differ from the nodes'."""
    if any(map(lab.node, lab.workers)):
        lab.forget_pools()
        lab.reset()
    directory = tmp_path_factory.mktemp("site")
    with documented_account(lab, directory) as kubeconfig:
        yield Site(lab, directory, kubeconfig, [POOL], alias=lambda name: name.replace("worker-", "web-0"))


@pytest.fixture(scope="module")
def workloads(lab, site):
    with workloads_in(lab, f"test-{uuid.uuid4().hex[:8]}") as made:
        yield made
