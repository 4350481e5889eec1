"""Plans are held to what then happens on the hosts, and the status to what is broken there."""

import json
import tarfile

import pytest

from ansible_collections.muster.kube.plugins.module_utils._lab.cluster import COREFILE
from support import ROOT, until
from support.cluster_site import ClusterSite, api_server_flags, job

pytestmark = pytest.mark.full
VIRTUAL_IP = "10.213.0.100"
ELECTED = ("kube-controller-manager", "kube-scheduler")
PROGRAMS = ("kube-apiserver", *ELECTED, "etcd", "kubelet", "containerd")


@pytest.fixture(scope="module")
def site(lab, tmp_path_factory):
    site = ClusterSite.on_blank_machines(lab, tmp_path_factory.mktemp("site"))
    site.declare(control_plane={"size": 1}, addons=[{"name": "web", "manifest": ROOT / "playbooks/files/demo-web.yml"}])
    site.variables["muster_pools"] = [{"name": "general", "machines": "worker-1", "size": 1}]
    site.variables["muster_jobs"] = [job("true", "nightly", schedule="0 3 * * *")]
    site.run().succeeds()
    return site


def reported(site, *args, **variables):
    run = site.run(*args, muster_report="report.json", **variables).wait()
    return run, json.loads((site.directory / "report.json").read_text())


def running(site):
    """The processes on each node."""
    script = "; ".join(f"echo {name} $(pgrep -x {name[:15]})" for name in PROGRAMS)
    found = site.on(site.ready_nodes(), script)
    lines = ((host, *line.split()) for host, said in found.items() for line in said.splitlines())
    return {(host, name): pids for host, name, *pids in lines if pids}


def planned_and_run(site):
    """Returns the plan's output, once the run has taken its steps, and has restarted what it names."""
    check, plan = reported(site, "muster.kube.site", "--check", "--diff")
    before = running(site)
    run, done = reported(site, "muster.kube.site")
    print(check.succeeds().output, run.succeeds().output)
    steps = [[(step["action"], step["hosts"]) for step in each["plan"]] for each in (plan, done)]
    assert steps[0] == steps[1] != []
    named = {(host, name) for step in plan["plan"] for host in step["hosts"] for name in step["restarts"]}
    restarted = {each for each, pids in running(site).items() if before.get(each, pids) != pids}
    # These exit only if they lead, and if their API server is slow to return.
    perhaps = {(host, name) for host, server in restarted if server == "kube-apiserver" for name in ELECTED}
    assert (named & set(before)) - perhaps <= restarted <= named
    return check.output


def test_the_plan_to_grow_behind_a_virtual_ip_is_what_happens(site):
    site.declare(control_plane={"size": 3}, virtual_ip=VIRTUAL_IP)
    plan = planned_and_run(site)
    assert f"https://{VIRTUAL_IP}:" in site.kubeconfig.read_text()
    assert (f"https://{VIRTUAL_IP}:" in plan, len(plan.splitlines()) < 600) == (True, True)


def test_a_flag_a_corefile_and_a_lost_kube_proxy_are_each_named_with_a_diff(site):
    site.declare(**api_server_flags(v="1"), dns={"corefile": COREFILE.replace("{\n", "{\n    log\n", 1)})
    site.variables["muster_pools"][0]["kubelet_config"] = {"maxPods": 77}
    site.kubectl("delete", "--namespace=kube-system", "daemonset/kube-proxy")
    _, status = reported(site, "muster.kube.status")
    assert status["problems"] == ["system kube-proxy: its DaemonSet is missing"]
    plan = planned_and_run(site)
    for words in ("kube-proxy is missing", "the Corefile changed", "+    log", "apiServer.extraArgs"):
        assert words in plan
    assert plan.count("maxPods") < 5
    site.run("muster.kube.status").succeeds()


def test_a_run_that_fails_in_an_add_on_is_listed_and_what_is_no_longer_declared_is_named(site):
    manifest = site.directory / "bad.yml"
    manifest.write_text(json.dumps({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "bad"}, "spec": {}}))
    site.run(once={"addons": [{"name": "bad", "manifest": manifest}]}).fails("spec.ports")
    assert "spec.ports" in site.run("muster.kube.status").succeeds().output
    run, report = reported(site, "muster.kube.site", once={"addons": []}, muster_jobs=[])
    assert run.succeeds().changed == 0
    assert [each.split()[-1].rpartition("/")[2] for each in report["undeclared"]] == ["web", "nightly"]


def test_dead_dns_fails_the_status_and_a_bug_report_has_each_hosts_logs_and_no_key(site, lab):
    for workload in ("deployment/coredns", "daemonset/coredns-local"):
        site.kubectl("delete", "--namespace=kube-system", workload)
    until(lambda: not site.dns_pods(), "DNS is dead")
    site.run("muster.kube.status", muster_report="bug.tar.gz").fails("system DNS: ")
    with tarfile.open(site.directory / "bug.tar.gz") as archive:
        files = {each.name.partition("/")[2]: archive.extractfile(each).read().decode() for each in archive}
    assert all(files[f"{host}/journal_kubelet"] for host in (*site.control_planes, "worker-1"))
    for host in {"control-plane", *site.ready_nodes()} - {"worker-1"}:
        manifest = files[f"{host}/etc_kubernetes_manifests_kube-apiserver.yaml"]
        assert f"--advertise-address={lab.address(host)}" in manifest
    keys = lab.sh("control-plane", "cd /etc/kubernetes/pki; cat *.key etcd/*.key; grep -o '\"secret.*' encryption.yaml")
    secrets, everything = [word.strip('",}]') for word in keys.split() if len(word) > 40], "".join(files.values())
    assert (len(secrets) > 20, [secret for secret in secrets if secret in everything]) == (True, [])
    site.run().succeeds()
    site.run("muster.kube.status").succeeds()
