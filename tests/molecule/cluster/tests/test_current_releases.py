"""The releases that upstream supports, on their own binaries, with the etcd that each kubeadm names."""

import json
import re
import time

import pytest

from ansible_collections.muster.kube.plugins.module_utils import _releases as releases
from ansible_collections.muster.kube.plugins.module_utils._lab.cluster_images import ClusterImages
from ansible_collections.muster.kube.plugins.module_utils._lab.shell import run
from ansible_collections.muster.kube.plugins.module_utils._values import Version
from support import ROOT, programs
from support.cluster_site import ETCDCTL, calling, job
from support.current_releases import CURRENT, PACKAGED, binaries, release, supply
from support.writer import Writer

pytestmark = pytest.mark.full

WEB = [{"name": "web", "manifest": ROOT / "playbooks/files/demo-web.yml"}]


def row(minor):
    return releases.of(Version.parse(minor, "minor"))


def etcd(**settings):
    return {"kubeadm_config": {"ClusterConfiguration": {"etcd": {"local": settings}}}}


def build(site, minor, hosts, workers, tag=None):
    site.declare(version=minor, addons=WEB, control_plane={"machines": hosts, "size": len(hosts)}, **etcd(imageTag=tag))
    site.variables["muster_pools"] = [
        {"name": "general", "machines": workers, "size": len(workers), "version": "cluster"}
    ]
    return site.run().succeeds()


def assert_runs(site, minor, hosts, workers, etcd_series):
    """By each program's own word, and by what a pod gets."""
    assert site.api_servers(hosts) == [f"v{release(minor)}"] * len(hosts)
    assert site.kubelets() == dict.fromkeys([*hosts, *workers], f"v{release(minor)}")
    said = site.on(hosts, f"{ETCDCTL} endpoint status -w json").values()
    assert {json.loads(each)[0]["Status"]["version"] for each in said} == {programs.version(f"etcd-{etcd_series}")}
    visit = job(calling("web.default.svc.cluster.local"), pool="general", timeout="4m")
    assert "served by a pod on worker-" in site.run("muster.kube.jobs", muster_jobs=[visit]).succeeds().output


def back_up(site):
    site.kubectl("create", "secret", "generic", "canary", "--from-literal=word=swordfish")
    before = site.backups()
    site.run("muster.kube.backup").succeeds()
    site.kubectl("delete", "secret", "canary")
    site.kubectl("create", "configmap", "after-the-backup")
    (archive,) = set(site.backups()) - set(before)
    return archive


def restore(site, archive):
    site.run("muster.kube.restore", muster_backup=archive, muster_confirm=site.declared["name"]).succeeds()
    assert "c3dvcmRmaXNo" in site.kubectl("get", "secret/canary", "-oyaml")
    assert "NotFound" in site.kubectl("get", "configmap", "after-the-backup", check=False)


@pytest.mark.parametrize("minor", [PACKAGED, *CURRENT])
def test_the_table_has_the_images_that_kubeadm_names(minor):
    listed = run(binaries(minor) / "kubeadm", "config", "images", "list", f"--kubernetes-version={release(minor)}")
    tags, known = dict(re.findall(r"([^/\s]+):(\S+)", listed.stdout)), row(minor)
    assert (tags["etcd"], tags["coredns"], tags["pause"]) == (known.kubeadm.etcd, known.kubeadm.coredns, known.pause)


@pytest.mark.parametrize("minor", CURRENT)
def test_a_release_is_built_backed_up_and_restored(site, lab, minor):
    hosts, workers, tag = site.control_planes[:1], lab.workers[:1], row(minor).kubeadm.etcd
    supply(site, {minor: [tag]})
    assert "WARNING" not in build(site, minor, hosts, workers).output
    restore(site, back_up(site))
    assert_runs(site, minor, hosts, workers, tag[:3])
    assert site.run().succeeds().changed == 0
    status = site.run("muster.kube.status").succeeds().output
    assert re.search(rf"support for {minor} end(s|ed) on {row(minor).support_ends}", status)


def test_etcd_3_6_4_needs_no_etcdutl_and_its_backup_comes_back_on_it_after_a_move_to_3_7(site, lab):
    hosts, workers = site.control_planes[:1], lab.workers[:1]
    supply(site, {PACKAGED: ["3.6.4-0", "3.6.11-0", "3.7.0-0"]})
    build(site, PACKAGED, hosts, workers, "3.6.4-0")
    archive = back_up(site)
    site.declare(**etcd(imageTag="3.7.0-0"))
    assert "bring etcd to 3.6.11-0" in site.run().succeeds().output
    restore(site, archive)
    assert_runs(site, PACKAGED, hosts, workers, "3.6")
    assert "bring etcd to 3.6.11-0" in site.run().succeeds().output
    assert_runs(site, PACKAGED, hosts, workers, "3.7")


def test_one_edit_takes_a_cluster_from_1_34_on_etcd_3_5_to_1_37_on_3_7_and_loses_no_write(site, lab):
    hosts, workers = site.control_planes[:3], lab.workers[:1]
    supply(site, {"1.34": []})
    build(site, "1.34", hosts, workers, ClusterImages(lab.spec.cache).etcd_tag)
    supply(site, {"1.35": ["3.5.32-0", "3.6.6-0"], "1.36": ["3.6.8-0"], "1.37": ["3.6.11-0", "3.7.0-0"]})
    site.declare(version="1.37", **etcd(imageTag=None))

    before = site.processes(hosts, "kube|etcd")
    site.run(once=etcd(extraArgs={"experimental-compaction-batch-limit": "500"})).fails(
        "etcd:3.7.0-0 would not start", "experimental-compaction-batch-limit"
    )
    assert site.processes(hosts, "kube|etcd") == before

    with Writer(site, workers[0]) as writer:
        began, output = time.monotonic(), site.run().succeeds().output
        print(f"The upgrade took {time.monotonic() - began:.0f} s, with {len(writer.acknowledged())} writes.")
        assert writer.lost() == []
        assert writer.versions_only_rose()
        outage = writer.longest_outage()
    assert re.findall(r"^Cluster .*: (?:upgrade the|bring) (\w+ to [^,\s]+)", output, re.MULTILINE) == [
        "etcd to 3.5.32-0",
        f"servers to {release('1.35')}",
        f"servers to {release('1.36')}",
        "etcd to 3.6.11-0",
        f"servers to {release('1.37')}",
        f"kubelets to {release('1.37')}",
    ]
    restore(site, back_up(site))
    assert writer_names(site) >= {name for _time, name, _version in writer.acknowledged()}
    assert_runs(site, "1.37", hosts, workers, "3.7")
    assert site.etcd_members(hosts[0]) == hosts
    assert site.run().succeeds().changed == 0
    assert outage < 5


def writer_names(site):
    return set(site.kubectl("get", "configmaps", "-lwriter", "-ojsonpath={..metadata.name}").split())
