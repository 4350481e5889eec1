"""From 1.32 to 1.34 by one edit, under a client that keeps writing."""

import re

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from support import ROOT
from support.cluster_site import api_server_flags, calling, job
from support.writer import Writer

pytestmark = pytest.mark.full

HOSTS = ["control-plane", "control-plane-2", "control-plane-3"]
WORKERS = ["worker-1", "worker-2"]
NEW = {"version": "1.34"}


@pytest.fixture(autouse=True)
def old(site):
    site.begin_at("1.32.3", "1.33.4")
    site.declare(addons=[{"name": "web", "manifest": ROOT / "playbooks/files/demo-web.yml"}])
    site.variables["muster_pools"] = [{"name": "general", "machines": WORKERS, "size": 2, "version": "cluster"}]
    site.run().succeeds()


def a_kubelet_that_would_fall_outside_the_skew_is_refused_first(site, lab):
    lab.kubelet("1.30.3")
    pools, before = site.variables["muster_pools"], site.fingerprint(HOSTS)
    site.run(muster_pools=[*pools, {"name": "old", "machines": "worker-3", "size": 1, "version": "1.30"}]).succeeds()
    site.run(once=NEW).fails("1.34.3 would leave worker-3 (1.30.3) more than 3 minor releases behind")
    assert site.fingerprint(HOSTS) == before
    site.run(muster_pools=[*pools, {"name": "old", "state": "absent"}]).succeeds()


def what_a_later_release_has_removed_is_refused_first(site):
    before = site.processes(HOSTS, "kube|etcd")
    for change, words in (
        (api_server_flags(cloud_provider="external"), "unknown flag: --cloud-provider"),
        (api_server_flags(feature_gates="WatchBookmark=true"), "unrecognized feature gate: WatchBookmark"),
        (
            {"kubeadm_config": {"ClusterConfiguration": {"featureGates": {"EtcdLearnerMode": True}}}},
            "kubeadm refuses it",
        ),
        (
            {"control_plane": {"kubelet_config": {"featureGates": {"PodDisruptionConditions": True}}}},
            "no longer has the gate",
        ),
    ):
        site.run(once=NEW | change).fails(words)
        assert site.processes(HOSTS, "kube|etcd") == before


def an_api_that_is_still_in_use_and_will_be_removed_is_refused_first(site):
    served = api_server_flags(runtime_config="admissionregistration.k8s.io/v1beta1=true")
    site.run(once=served).succeeds()
    site.kubectl("get", "--raw=/apis/admissionregistration.k8s.io/v1beta1/validatingadmissionpolicies")
    site.run(once=NEW).fails("clients still use admissionregistration.k8s.io/v1beta1 validatingadmissionpolicies")
    site.run().succeeds()


def a_bad_flag_is_undone_on_the_first_host_and_the_others_are_not_touched(site):
    before = site.processes(HOSTS[1:], "kube|etcd")
    with Writer(site) as writer:
        site.run(once=NEW | api_server_flags(tls_min_version="TLS99")).fails(
            "kube-apiserver exits as it starts", "TLS99", "rolled back"
        )
        assert writer.lost() == []
        assert writer.longest_outage() < 5
    assert site.api_servers(HOSTS) == ["v1.32.3"] * 3
    assert site.processes(HOSTS[1:], "kube|etcd") == before
    site.run().succeeds()
    assert site.run().succeeds().changed == 0


def one_edit_takes_the_servers_through_each_minor_and_drains_each_node_once_though_it_is_killed(site):
    shared = site.cluster.get(path("configmaps", "kubelet-config", namespace="kube-system"))["data"]
    site.declare(**NEW)
    plan = site.run("muster.kube.site", "--check").succeeds().output
    with Writer(site) as writer:
        workers = site.processes(WORKERS, "kubelet")
        output = site.finished_after_a_kill("Apply the change", "muster.kube.cluster").output
        assert site.processes(WORKERS, "kubelet") == workers
        output += site.run().succeeds().output
        assert writer.lost() == []
        assert writer.longest_outage() < 5
    for shown in (plan, output):
        steps = re.findall(r"^Cluster .*: upgrade the (.*)", shown, re.MULTILINE)
        assert steps == ["servers to 1.33.4", "servers to 1.34.3", "kubelets to 1.34.3"]
        assert re.findall(r"^  (control-plane\S*): drain it", shown, re.MULTILINE) == HOSTS
    assert sorted(re.findall(r"^Wave \d of [^:]+: drain (\S+)", output, re.MULTILINE)) == [*HOSTS, *WORKERS]
    assert_upgraded(site)
    assert site.cluster.get(path("configmaps", "kubelet-config", namespace="kube-system"))["data"] == shared


def assert_upgraded(site):
    assert site.api_servers(HOSTS) == ["v1.34.3"] * 3
    assert site.kubelets() == dict.fromkeys([*HOSTS, *WORKERS], "v1.34.3")
    assert site.cordoned() == []
    proxies = site.kubectl(
        "get", "pods", "-nkube-system", "-lk8s-app=kube-proxy", "-ojsonpath={..spec.containers[0].image}"
    )
    assert set(proxies.split()) == {"localhost/muster/kube-proxy:v1.34.3"}
    assert "kubernetesVersion: v1.34.3" in site.kubectl("get", "-nkube-system", "configmap/kubeadm-config", "-oyaml")
    assert site.run().succeeds().changed == 0
    visit = job(calling("web.default.svc.cluster.local"), pool="general", timeout="2m")
    assert "served by a pod on worker-" in site.run("muster.kube.jobs", muster_jobs=[visit]).succeeds().output


def a_downgrade_is_refused_and_so_is_a_restore_to_before_the_kubelets(site):
    before = site.fingerprint(HOSTS)
    site.run(once={"version": "1.33"}).fails("the control plane runs 1.34.3, and 1.33 would be a downgrade")
    restore = {"muster_backup": site.backups()[-1], "muster_confirm": "muster"}
    site.run("muster.kube.restore", **restore).fails(
        "is of Kubernetes 1.32.3", "worker-1 runs 1.34.3", "Nothing was stopped"
    )
    assert site.fingerprint(HOSTS) == before


def etcd_reaches_3_5_32_before_3_6_and_one_that_does_not_come_up_is_put_back(site):
    """The lab has one etcd, under three more tags. As "3.6" it gets flags that it does not know."""

    def pinned(tag):
        return {"kubeadm_config": {"ClusterConfiguration": {"etcd": {"local": {"imageTag": tag}}}}}

    def tags():
        return list(site.on(HOSTS, "sed -n 's/.*image: .*etcd://p' /etc/kubernetes/manifests/etcd.yaml").values())

    image = "localhost/muster/etcd"
    site.on(
        HOSTS,
        f"for tag in 3.5.21-0 3.5.32-0 3.6.5-0; do ctr -n k8s.io images tag {image}:{tags()[0]} {image}:$tag; done",
    )
    with Writer(site) as writer:
        site.run(once=pinned("3.5.21-0")).succeeds()
        assert tags() == ["3.5.21-0"] * 3
        site.run(once=pinned("3.6.5-0")).fails("bring etcd to 3.5.32-0", "etcd exits as it starts", "rolled back")
        assert tags() == ["3.5.32-0"] * 3
        assert writer.lost() == []
        assert writer.longest_outage() < 5
    assert site.api_servers(HOSTS) == ["v1.34.3"] * 3


def test_an_upgrade_that_cannot_work_is_refused_or_undone(site, lab):
    a_kubelet_that_would_fall_outside_the_skew_is_refused_first(site, lab)
    what_a_later_release_has_removed_is_refused_first(site)
    an_api_that_is_still_in_use_and_will_be_removed_is_refused_first(site)
    a_bad_flag_is_undone_on_the_first_host_and_the_others_are_not_touched(site)


def test_an_upgrade_of_kubernetes_and_then_of_etcd(site):
    one_edit_takes_the_servers_through_each_minor_and_drains_each_node_once_though_it_is_killed(site)
    a_downgrade_is_refused_and_so_is_a_restore_to_before_the_kubelets(site)
    etcd_reaches_3_5_32_before_3_6_and_one_that_does_not_come_up_is_put_back(site)
