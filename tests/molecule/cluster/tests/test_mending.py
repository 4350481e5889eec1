"""The last commit with no checks breaks a cluster, and this code mends it."""

import pytest

from support import released, until
from support.cluster_site import ClusterSite
from support.harmful_edits import EDITS, WORKERS, assert_all_is_well, pool, start_with


@pytest.fixture
def site(lab, tmp_path_factory):
    site = ClusterSite.on_blank_machines(lab, tmp_path_factory.mktemp("site"))
    # That commit has no other built-in network.
    site.declare(network={"provider": "routed"})
    site.variables["muster_pools"] = pool(WORKERS)
    return site


@pytest.mark.full
@pytest.mark.parametrize("name", ["authorization-mode", "client-ca", "corefile-plugin", "pool-dns"])
def test_a_cluster_that_an_earlier_release_broke_is_mended_by_taking_the_edit_back(site, tmp_path, name):
    old = {"ANSIBLE_COLLECTIONS_PATH": released.collections_path(released.BEFORE_THE_CHECKS, tmp_path)}
    site.run(env=old).succeeds()
    start_with(site, {**EDITS[name][0], "env": old}).wait()
    if name == "corefile-plugin":
        site.kubectl("delete", "pods", "-nkube-system", "--selector=k8s-app=kube-dns")
    if name == "authorization-mode":
        until(lambda: site.ready_nodes() == [], "every node is NotReady", 120)
    site.run("muster.kube.verify").fails("Unauthorized" if name == "client-ca" else EDITS[name][1])
    site.run().succeeds()
    assert_all_is_well(site)
