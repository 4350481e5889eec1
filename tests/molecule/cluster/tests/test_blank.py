"""What must leave blank machines blank. tests/unit/cluster has the refusals that need no real host."""

import re

import pytest

from support import ROOT
from support.cluster_site import ClusterSite, job


@pytest.fixture(scope="module")
def site(lab, tmp_path_factory):
    return ClusterSite.on_blank_machines(lab, tmp_path_factory.mktemp("site"))


@pytest.fixture(autouse=True)
def nothing_changes(site):
    yield
    assert site.traces() == {}
    assert not site.kubeconfig.parent.exists()


def test_check_mode_prints_the_plan_of_the_cluster_its_pools_add_ons_and_jobs(site):
    run = site.run(
        "muster.kube.site",
        "--check",
        "--diff",
        once={"addons": [{"name": "web", "manifest": ROOT / "playbooks/files/demo-web.yml"}]},
        muster_pools=[{"name": "general", "machines": "workers", "size": 2, "version": "cluster"}],
        muster_jobs=[job("true", "hello", pool="general")],
    ).succeeds()
    for line in (
        "Cluster 'muster', Kubernetes 1.34.3: build",
        *(f"  {host}: join the control plane" for host in site.control_planes),
        f"write {site.kubeconfig}",
        "+kind: ClusterConfiguration",
        "+  bind 127.0.0.1:7445",
        "Pool 'general' would join 2 of: worker-1, worker-2, worker-3",
        "Add-on 'web' would be applied",
        "Jobs that would run: hello",
    ):
        assert line in run.output
    assert site.traces(site.lab.workers) == {}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"network": {"service_subnet": "10.213.65.0/24"}}, "10.213.64.0/18 overlaps service_subnet (10.213.65.0/24)"),
        ({"network": {"service_subnet": "10.213.0.128/25"}}, "overlaps the host's own 10.213.0.0/24"),
        ({"kubeadm_config": {"ClusterConfiguration": {"apiServr": {}}}}, 'unknown field \\"apiServr\\"'),
        ({"virtual_ip": "10.213.0.11"}, "another machine answers at 10.213.0.11"),
        ({"addons": [{"name": "a", "chart": "a", "repo": "https://127.0.0.1:1"}]}, "addons[0].chart: needs helm"),
    ],
)
def test_a_bad_declaration_is_refused(site, change, words):
    site.run(once=change).fails(words)


def test_a_bad_pool_is_refused_before_the_cluster_is_built(site):
    site.run(muster_pools=[{"name": "general", "machines": "workers", "sise": 2}]).fails("Did you mean 'size'?")


def test_hosts_that_do_not_reach_each_other_are_refused(site, lab):
    rule = "INPUT --protocol tcp --dport 2380 --jump DROP"
    lab.sh("control-plane-3", f"iptables --append {rule}")
    try:
        site.run().fails("control-plane, control-plane-2: It does not reach control-plane-3 (10.213.0.4) on 2380/tcp")
    finally:
        lab.sh("control-plane-3", f"iptables --delete {rule}")


@pytest.mark.parametrize(
    ("network", "rule", "words"),
    [
        ({}, "--protocol udp --dport 8472", "on 8472/udp, which the pod network needs"),
        pytest.param({"provider": "wireguard"}, "--protocol udp --dport 51871", "on 51871/udp", marks=pytest.mark.full),
        pytest.param({"provider": "routed"}, "--source 10.213.64.0/18", "with a pod's address", marks=pytest.mark.full),
    ],
)
def test_a_path_that_the_pod_network_cannot_use_is_refused(site, lab, network, rule, words):
    rule = f"OUTPUT --destination {lab.address('worker-2')} {rule} --jump DROP"
    lab.sh("control-plane-3", f"iptables --append {rule}")
    try:
        run = site.run(once={"network": network}, muster_pools=[{"name": "general", "machines": "workers", "size": 2}])
        run.fails("worker-2 (10.213.0.12) gets nothing from control-plane-3 (10.213.0.4) on", words)
    finally:
        lab.sh("control-plane-3", f"iptables --delete {rule}")
    assert set(re.findall(r"([\w-]+) \S+ gets nothing", run.output)) == {"worker-2"}
    assert site.traces(lab.workers) == {}


def test_no_cluster_is_made_under_a_limit(site):
    run = site.run("muster.kube.site", "--limit=control-plane", once={"control_plane": {"size": 1}})
    run.fails("control-plane-2 could not be asked (--limit")
