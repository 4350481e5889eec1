"""The real code of 0.2.0 builds a cluster, with a pool, an add-on, a job and a backup. Then this code takes over."""

import pytest

from ansible_collections.muster.kube.plugins.module_utils._lab.cluster_images import ClusterImages, image_of
from ansible_collections.muster.kube.plugins.module_utils._lab.debian import Debian
from ansible_collections.muster.kube.plugins.module_utils._lab.image_archive import archive
from support import ROOT, released, until
from support.cluster_site import api_server_flags, calling, job

pytestmark = pytest.mark.full
HOSTS = ["control-plane", "worker-1"]


def give_etcd_its_etcdutl(site, file):
    """0.2.0 can take no backup without it."""
    debian, tag = Debian.unpacked(site.lab.spec.cache), ClusterImages(site.lab.spec.cache).etcd_tag
    programs = (debian.root / "usr/bin" / name for name in ("etcd", "etcdctl", "etcdutl"))
    file.write_bytes(archive(image_of(debian, tag, *programs)))
    site.declared["control_plane"]["seed_images"][-1] = str(file)


@pytest.fixture
def old(site, tmp_path):
    """The environment of a run of 0.2.0."""
    give_etcd_its_etcdutl(site, tmp_path / "etcd.tar")
    return {"ANSIBLE_COLLECTIONS_PATH": released.collections_path(released.RELEASE_0_2, tmp_path)}


def test_its_build_that_was_killed_is_finished(site, old):
    site.kill_at(site.run("muster.kube.cluster", env=old), "Start the API server")
    site.run("muster.kube.cluster").succeeds()
    assert site.ready_nodes() == site.etcd_members(HOSTS[0]) == site.control_planes
    assert len(site.authorities()) == 1
    assert site.run("muster.kube.cluster").succeeds().changed == 0


def test_its_change_that_was_killed_is_finished(site, old):
    site.run("muster.kube.cluster", env=old).succeeds()
    site.declare(**api_server_flags(v="1"))
    killed = site.run("muster.kube.cluster", env=old)
    until(lambda: site.on(HOSTS[:1], "grep -e --v=1 /etc/kubernetes/manifests/*")[HOSTS[0]], "a host is changing", 300)
    killed.kill()
    site.run("muster.kube.cluster").succeeds()
    assert all("--v=1" in said for said in site.on(site.control_planes, "pgrep -a kube-apiserver").values())
    assert (site.ready_nodes(), site.cordoned()) == (site.control_planes, [])
    assert site.run("muster.kube.cluster").succeeds().changed == 0


def test_nothing_restarts_or_runs_again_and_its_backup_restores(site, old):
    web = {"name": "web", "manifest": ROOT / "playbooks/files/demo-web.yml"}
    site.declare(control_plane={"machines": HOSTS[0], "size": 1}, addons=[web])
    site.variables["muster_pools"] = [{"name": "general", "machines": HOSTS[1], "size": 1, "version": "cluster"}]
    site.variables["muster_jobs"] = [job(calling("web"), "once", pool="general")]
    assert "served by a pod" in site.run(env=old).succeeds().output
    site.run("muster.kube.backup", env=old).succeeds()
    (backup,) = site.backups()

    def running():
        listed = site.kubectl("get", "pods,jobs", "-A", "--output=custom-columns=:.metadata.name,:.metadata.uid")
        # The pods that test a node or restore a snapshot last only moments.
        # Each node also gains a pod of CoreDNS.
        pods = [line.split() for line in listed.splitlines() if not line.startswith(("muster-", "coredns-local-"))]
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
