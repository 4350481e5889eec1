"""A restore after the whole control plane is lost, and what happens when the lost hosts come back."""

import time

import pytest

from support import ROOT, until
from support.cluster_site import ClusterSite, calling, job
from support.writer import Writer

pytestmark = pytest.mark.full

OLD = ["control-plane", "control-plane-2", "control-plane-3"]
NEW = ["worker-2", "worker-3", "worker-4"]
CONFIRMED = {"muster_confirm": "muster"}


@pytest.fixture(autouse=True)
def writer(site, lab):
    with lab.one_more_worker() as name:
        site.hosts["all"]["children"]["workers"]["hosts"][name] = dict.fromkeys(
            ("ansible_host", "kubelet_node_ip"), lab.address(name)
        )
        site.declare(addons=[{"name": "web", "manifest": ROOT / "playbooks/files/demo-web.yml"}])
        site.variables["muster_pools"] = [{"name": "general", "machines": "worker-1", "size": 1}]
        site.run().succeeds()
        site.kubectl("create", "secret", "generic", "canary", "--from-literal=word=swordfish")
        with Writer(site) as writer:
            site.run("muster.kube.backup").succeeds()
            yield writer


def restore(site, **more):
    return {"muster_backup": site.backups()[-1], **CONFIRMED, **more}


def the_archive_of_another_cluster_of_the_same_name_is_refused(site, lab, tmp_path):
    other = ClusterSite(lab, tmp_path)
    other.declare(control_plane={"machines": NEW[0], "size": 1})
    other.run("muster.kube.cluster").succeeds()
    other.run("muster.kube.backup").succeeds()
    before = site.fingerprint([*OLD, "worker-1"])
    site.run("muster.kube.restore", **restore(other)).fails(
        "is of another cluster than control-plane", "their CAs differ"
    )
    other.run("muster.kube.cluster", once={"state": "absent"}, **CONFIRMED).succeeds()
    assert site.fingerprint([*OLD, "worker-1"]) == before


def a_restore_onto_blank_hosts_brings_the_workers_back_without_a_join(site, lab, writer):
    identity = "readlink /var/lib/kubelet/pki/kubelet-client-current.pem; pgrep httpd"
    joined = lab.sh("worker-1", identity)
    for host in OLD:
        lab.stop(host)
    site.kubeconfig.unlink()
    site.declare(control_plane={"machines": [*NEW, OLD[0]]})
    site.run("muster.kube.restore", **restore(site)).fails(f"{OLD[0]} cannot be stopped", "Nothing was stopped")
    site.declare(control_plane={"machines": NEW})
    site.finished_after_a_kill("Start the API server", "muster.kube.restore", **restore(site))
    writer.await_a_write()
    assert writer.versions_only_rose()
    assert "c3dvcmRmaXNo" in site.kubectl("get", "secret/canary", "-oyaml")
    assert site.etcd_members(NEW[0]) == NEW
    assert sorted(site.kubelets()) == site.ready_nodes() == ["worker-1", *NEW]
    assert lab.sh("worker-1", identity) == joined
    assert site.run().succeeds().changed == 0
    visit = job(calling("web.default.svc.cluster.local"), pool="general", timeout="3m")
    assert "served by a pod on worker-" in site.run("muster.kube.jobs", muster_jobs=[visit]).succeeds().output


def when_the_lost_hosts_start_again_no_node_talks_to_them(site, lab):
    for host in OLD:
        lab.start(host)
    old = f"--server=https://{lab.address(OLD[0])}:6443"
    until(lambda: site.kubectl(old, "get", "--raw=/readyz", check=False) == "ok", "the old cluster is back", 240)
    leases = ("get", "leases", "-nkube-node-lease", "worker-1", "-ojsonpath={.spec.renewTime}")
    stale = site.kubectl(old, *leases)
    with Writer(site) as writer:
        for _ in range(3):
            lab.sh("worker-1", "systemctl restart muster-api-proxy kubelet")
            time.sleep(12)
        assert writer.lost() == []
    assert site.kubectl(old, *leases) == stale < site.kubectl(*leases)
    assert not any(
        lab.address(host) + ":" in said for host in OLD for said in site.on(["worker-1", *NEW], "ss -tn").values()
    )


def a_controller_with_the_inventory_from_before_leads_no_node_back_to_them(site, lab, tmp_path):
    outdated = ClusterSite(lab, tmp_path)
    outdated.variables = site.variables
    outdated.hosts["all"]["children"]["workers"]["hosts"] = {
        "worker-1": site.hosts["all"]["children"]["workers"]["hosts"]["worker-1"]
    }
    before = site.fingerprint(["worker-1", *NEW]), site.kubeconfig.read_text()
    for playbook in ("muster.kube.site", "muster.kube.backup"):
        outdated.run(playbook, muster_kubeconfig=site.kubeconfig).fails("has been restored onto other hosts")
    outdated.run().fails("A restore has pointed this node at worker-2, worker-3, worker-4")
    assert (site.fingerprint(["worker-1", *NEW]), site.kubeconfig.read_text()) == before


def a_lost_host_that_is_put_back_among_the_machines_becomes_a_spare_and_keeps_its_data(site, lab):
    def kept():
        return set(lab.sh(OLD[0], "ls -d /var/lib/etcd/*/member/wal", check=False).split())

    earlier = kept()
    site.declare(control_plane={"machines": [*NEW, OLD[0]]})
    with Writer(site) as writer:
        site.run().succeeds()
        assert writer.lost() == []
    assert site.etcd_members(NEW[0]) == NEW
    assert len(kept() - earlier) == 1
    assert lab.sh(OLD[0], "pgrep etcd || ls -d /var/lib/etcd/member", check=False) == ""


def test_a_lost_control_plane_is_restored_onto_other_hosts(site, lab, tmp_path, writer):
    the_archive_of_another_cluster_of_the_same_name_is_refused(site, lab, tmp_path / "other")
    a_restore_onto_blank_hosts_brings_the_workers_back_without_a_join(site, lab, writer)
    when_the_lost_hosts_start_again_no_node_talks_to_them(site, lab)
    a_controller_with_the_inventory_from_before_leads_no_node_back_to_them(site, lab, tmp_path / "outdated")
    a_lost_host_that_is_put_back_among_the_machines_becomes_a_spare_and_keeps_its_data(site, lab)
