"""The README's example on two stock container machines."""

import re

import pytest

from ansible_collections.muster.kube.plugins.module_utils._lab.upstream.catalog import Catalog
from support.cluster_site import TRACES

FAULTS = [
    {"url": r"^cdn\.dl\.k8s\.io/.*/kubelet$", "fault": "cut", "times": 1},
    {"url": r"^cdn\.dl\.k8s\.io/.*/kubeadm$", "fault": "slow", "times": 1},
    {"url": r"^github\.com/containernetworking/", "fault": 503, "times": 2},
    {"url": r"^github\.com/opencontainers/", "fault": 429, "times": 1},
    {"url": r"^registry\.k8s\.io/v2/pause/manifests/", "fault": 429, "times": 2},
    {"url": r"/kube-apiserver/blobs/", "fault": 503, "times": 2},
    {"url": r"pkg\.dev/.*/etcd/blobs/", "fault": "cut", "times": 2},
]


@pytest.fixture(autouse=True)
def hosts(lab, upstream, newcomer):
    upstream.serve(Catalog(lab.spec.cache, lab.spec.suite))
    lab.reset(*lab.workers)
    newcomer.write_the_files(*map(lab.address, lab.workers), containers=("small", "big"))
    return lab.workers


def the_machines_are_stock_and_the_controller_reaches_nothing_else(lab, hosts, newcomer):
    for host in hosts:
        assert lab.sh(host, "for each in containerd runc iptables haproxy; do command -v $each || true; done") == ""
    assert newcomer.sh("ip route show default; getent hosts example.org || true") == ""


def a_download_that_upstream_lacks_is_named_before_any_host_changes(lab, hosts, upstream, newcomer):
    upstream.misbehave({"url": r"/kubeadm$", "fault": 404})
    output = newcomer.site(succeeds=False)
    assert re.search(r"https://dl\.k8s\.io/release/v[\d.]+/bin/linux/\w+/kubeadm \(HTTP 404\)", output), output
    assert [lab.sh(host, f"ls -d {TRACES}; command -v haproxy", check=False) for host in hosts] == ["", ""]


def the_example_ends_in_the_jobs_output_with_no_warning_though_upstream_falters(upstream, newcomer):
    newcomer.sh("rm -rf ~/.cache/muster")
    upstream.misbehave(*FAULTS)
    output = newcomer.site()
    assert "hello | hello from the pool general" in output
    assert "warning" not in output.lower(), output
    failed = [(url, fault) for _status, url, fault in upstream.requests() if fault]
    for rule in FAULTS:
        assert any(re.search(rule["url"], url) and fault == str(rule["fault"]) for url, fault in failed), rule


def a_rerun_changes_nothing_and_asks_upstream_for_nothing(upstream, newcomer):
    before = upstream.requests()
    output = newcomer.site()
    assert set(re.findall(r" changed=(\d+)", output)) == {"0"}, output
    assert "warning" not in output.lower(), output
    assert upstream.requests() == before


def every_node_passes_the_checks(hosts, newcomer):
    output = newcomer.sh("ansible-playbook -i inventory muster.kube.verify")
    rows = re.findall(r"^\s*(\S+)\s+ok\s+ok\s+ok\s+ok\b", output, re.MULTILINE)
    assert sorted(rows) == sorted(hosts), output


def a_backup_restores(newcomer):
    newcomer.restores_a_backup()


def test_the_example_runs_as_written_and_its_backup_restores(lab, hosts, newcomer, upstream):
    the_machines_are_stock_and_the_controller_reaches_nothing_else(lab, hosts, newcomer)
    a_download_that_upstream_lacks_is_named_before_any_host_changes(lab, hosts, upstream, newcomer)
    the_example_ends_in_the_jobs_output_with_no_warning_though_upstream_falters(upstream, newcomer)
    a_rerun_changes_nothing_and_asks_upstream_for_nothing(upstream, newcomer)
    every_node_passes_the_checks(hosts, newcomer)
    a_backup_restores(newcomer)
