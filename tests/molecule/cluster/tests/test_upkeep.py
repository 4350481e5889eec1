"""A fragmented, a full and a corrupt etcd, under a client that keeps writing."""

import base64
import os
import re

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import ApiError, path
from support import until
from support.writer import Writer

pytestmark = pytest.mark.full

HOSTS, CONFIG_MAPS = ["control-plane", "control-plane-2", "control-plane-3"], path("configmaps", namespace="default")
MB = 1 << 20


def quota(megabytes):
    local = {"extraArgs": {"quota-backend-bytes": str(megabytes * MB)}}
    return {"kubeadm_config": {"ClusterConfiguration": {"etcd": {"local": local}}}}


@pytest.fixture
def site(site):
    """A cluster for each test, since the quota and the size of the data are what they change."""
    site.declare(**quota(150), control_plane={"autohealing": True})
    site.variables["muster_pools"] = [{"name": "general", "machines": "worker-1", "size": 1}]
    site.run().succeeds()
    return site


def fill(site, megabytes, *, keep):
    """Says whether etcd took it all. Without `keep`, each write replaces the last."""
    cluster = site.cluster
    for number in range(megabytes):
        metadata = {"labels": {"ballast": ""}} | ({"generateName": "ballast-"} if keep else {"name": "ballast"})
        body = {"metadata": metadata, "binaryData": {"a": base64.b64encode(os.urandom(MB - 9999)).decode()}}
        request = ("PUT", f"{CONFIG_MAPS}/ballast") if number and not keep else ("POST", CONFIG_MAPS)
        try:
            cluster.request(*request, body=body, patience=0)
        except ApiError as error:
            assert "database space exceeded" in str(error)
            return False
    return True


def sizes(site):
    return [int(site.ask_etcd(host, "maintenance/status", {})["dbSize"]) // MB for host in HOSTS]


def test_the_reconciler_defragments_and_site_mends_a_full_etcd_with_no_write_lost(site):
    with Writer(site) as writer:
        assert fill(site, 110, keep=False)
        revision = site.ask_etcd(HOSTS[0], "maintenance/status", {})["header"]["revision"]
        site.ask_etcd(HOSTS[0], "kv/compaction", {"revision": revision, "physical": True})
        assert min(sizes(site)) > 100
        until(lambda: "defragment etcd" in site.run("muster.kube.reconcile").succeeds().output, "it defragments", 60)
        assert max(sizes(site)) < 20
        assert writer.longest_outage() < 5

        site.kubectl("delete", "configmaps", "-lballast")
        assert not fill(site, 200, keep=False)
        assert "alarm NOSPACE" in site.run("muster.kube.status").wait().output
        site.run().succeeds()
        assert max(sizes(site)) < 20
        assert writer.lost() == []
    assert re.search(r"\d of 150 MiB", site.run("muster.kube.status").succeeds().output)


def test_data_that_really_is_too_large_is_named_and_a_larger_quota_mends_it(site):
    with Writer(site) as writer:
        # The first time, defragmenting may win a little room.
        for _ in range(3):
            assert not fill(site, 200, keep=True)
            if (run := site.run("muster.kube.cluster").wait()).rc:
                break
            print(f"The members hold {sizes(site)} MiB.")
        run.fails("its data really is too large")
        site.declare(**quota(400))
        site.run().succeeds()
        assert writer.lost() == []


def test_a_member_that_etcd_calls_corrupt_gets_the_others_data(site, lab):
    def member():
        return site.ask_etcd(HOSTS[0], "maintenance/status", {})["header"]["member_id"]

    with Writer(site) as writer:
        site.ask_etcd(
            HOSTS[1], "maintenance/alarm", {"action": "ACTIVATE", "alarm": "CORRUPT", "memberID": (old := member())}
        )
        assert f"replace the data of {HOSTS[0]}" in site.run().succeeds().output
        assert writer.lost() == []
    assert member() != old
    assert site.etcd_members(HOSTS[0]) == HOSTS
    assert lab.sh(HOSTS[0], "ls -d /var/lib/etcd/corrupt-*/member/wal")
    assert site.run().succeeds().changed == 0
