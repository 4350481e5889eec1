"""Runs that must leave blank machines and the cluster as they were."""

from pathlib import Path

import pytest
import yaml

from support.api_tier import free_ports

DECLARED = yaml.safe_load((Path(__file__).parents[2] / "default/inventory/hosts.yml").read_text())["all"]["vars"]
BUILDERS, GENERAL = DECLARED["muster_pools"]
FILES = "find /etc /opt /usr/local /usr/bin /var/lib /var/cache -path /var/lib/containerd -prune -o -path /var/lib/systemd -prune -o -printf '%p %s %T@\n'"  # noqa: E501
STORED = ("get", "nodes,configmaps,secrets,jobs", "--all-namespaces", "--output=json")


def state_of(item):
    """A kubelet reports its Node's status every few minutes, which changes the resourceVersion."""
    metadata = item["metadata"]
    if item["kind"] == "Node":
        return metadata["labels"], metadata["annotations"], item["spec"]
    return metadata["resourceVersion"]


def snapshot(lab):
    services = "systemctl show containerd --property=InvocationID; ctr --namespace k8s.io images list --quiet"
    hosts = {name: lab.sh(name, f"{FILES}; {services}").splitlines() for name in lab.workers}
    stored = {
        (item["kind"], item["metadata"].get("namespace"), item["metadata"]["name"]): state_of(item)
        for item in yaml.safe_load(lab.kubectl(*STORED))["items"]
        # Earlier tests' namespaces are still being emptied, and the cluster re-signs cluster-info as tokens go.
        if not item["metadata"].get("namespace", "").startswith(("test-", "kube-public"))
    }
    return hosts | stored


@pytest.fixture(scope="module")
def blank(lab):
    lab.kubectl("delete", "jobs", "--all", "--namespace=default")
    for name in lab.workers:
        lab.sh(name, "systemctl is-system-running --wait")
    return snapshot(lab)


@pytest.fixture
def site(lab, blank, tmp_path):
    def run(*args, **changed):
        return lab.play(
            "muster.kube.site", *args, inventory=lab.write_inventory(tmp_path / "hosts.yml", **DECLARED | changed)
        )

    yield run
    assert snapshot(lab) == blank


def one_error(run, *words):
    run.fails(*words)
    assert run.output.count("fatal:") == 1, run.output
    assert run.changed == 0


def test_check_and_diff_succeed_and_show_what_would_happen(site):
    run = site("--check", "--diff").succeeds()
    assert run.changed > 0
    assert all(word in run.output for word in ("builders", "general", "join", "compile"))


def test_a_missing_kubeconfig_is_one_clear_error(site):
    one_error(site(muster_kubeconfig="nowhere/config"), "kubeconfig: nowhere/config does not exist")


def test_an_unreachable_api_server_is_one_clear_error(site, lab, tmp_path):
    closed = f"https://127.0.0.1:{free_ports(1)[0]}"
    (tmp_path / "config").write_text(lab.kubeconfig.read_text().replace(lab.spec.server, closed))
    one_error(site(muster_kubeconfig="config"), f"Cannot reach the API server at {closed}")


def test_a_malformed_taint_in_the_last_pool_is_one_clear_error(site):
    one_error(site(muster_pools=[BUILDERS, GENERAL | {"taints": ["dedicated=ci"]}]), "taints[0]", "has no effect")


def test_too_few_machines_for_the_last_pool_is_one_clear_error(site, lab):
    run = site(muster_pools=[BUILDERS, GENERAL | {"size": len(lab.workers) + 1}])
    one_error(run, "general", "3 more")
