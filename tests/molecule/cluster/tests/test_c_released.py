"""The real code of 0.2.0 builds a cluster, with a pool, an add-on, a job and a backup. Then this code takes over."""

import pytest

from support import ROOT, released
from support.cluster_site import calling, job

pytestmark = pytest.mark.full
HOSTS = ["control-plane", "worker-1"]


def test_nothing_restarts_or_runs_again_and_its_backup_restores(site, tmp_path):
    old = {"ANSIBLE_COLLECTIONS_PATH": released.collections_path(released.RELEASE_0_2, tmp_path)}
    web = {"name": "web", "manifest": ROOT / "playbooks/files/demo-web.yml"}
    site.declare(control_plane={"machines": HOSTS[0], "size": 1}, addons=[web])
    site.variables["muster_pools"] = [{"name": "general", "machines": HOSTS[1], "size": 1, "version": "cluster"}]
    site.variables["muster_jobs"] = [job(calling("web"), "once", pool="general")]
    assert "served by a pod" in site.run(env=old).succeeds().output
    site.run("muster.kube.backup", env=old).succeeds()
    (backup,) = site.backups()

    def running():
        pods = site.kubectl("get", "pods,jobs", "--all-namespaces", "--output=jsonpath={.items[*].metadata.uid}")
        return site.processes(HOSTS, "kube|etcd|containerd$|haproxy"), pods

    def pods_work():
        visit = job(calling("web"), pool="general", timeout="3m")
        return "served by a pod" in site.run("muster.kube.jobs", muster_jobs=[visit]).succeeds().output

    before = running()
    assert "job 'once' was not run" in site.run().succeeds().output
    assert running() == before
    assert site.run().succeeds().changed == 0
    assert pods_work()

    site.kubectl("create", "configmap", "after-the-backup")
    site.run("muster.kube.restore", muster_backup=backup, muster_confirm=site.declared["name"]).succeeds()
    assert "NotFound" in site.kubectl("get", "configmap", "after-the-backup", check=False)
    assert pods_work()
