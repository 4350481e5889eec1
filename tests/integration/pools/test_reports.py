"""muster_report and the exit codes, as a program reads them."""

import json
import subprocess
import tarfile

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from support import until
from support.pool_cluster import ADOPTED

TAINTED = [ADOPTED | {"taints": ["t:NoExecute"]}]
SECRET = "correct-horse-battery"


def test_a_plan_is_what_the_run_then_does_and_a_rerun_has_none(play, tmp_path):
    def report(*args):
        play("pools", *args, pools=TAINTED, muster_report=str(tmp_path / "run.json")).succeeds()
        return json.loads((tmp_path / "run.json").read_text())

    foreseen, done, again = report("--check"), report(), report("--check")
    assert (next(iter(foreseen)), foreseen["changed"], foreseen["check"]) == ("changed", True, True)
    assert [step["hosts"] for step in foreseen["plan"] if step["drains"]] == [["A.example"], ["b"]]
    assert done == foreseen | {"check": False}
    assert (again["changed"], again["outcome"], again["plan"]) == (False, "succeeded", [])


def test_a_plan_that_would_stop_fails_and_its_markdown_says_why(play, pool, pods, tmp_path):
    pool(machines=["a.example", "b"], size=2, adopt=True)
    pods.add("bare", "b", None)
    play("pools", "--check", pools=TAINTED, muster_report=str(tmp_path / "plan.md")).fails("A real run would stop")
    heading, *rest = (tmp_path / "plan.md").read_text().splitlines()
    assert heading == "## muster.kube.pools: failed"
    assert [line for line in rest if "has no controller" in line] != []


def test_a_run_that_is_killed_leaves_a_report_that_says_so(play, pods, tmp_path):
    pods.add("job", "b", "Job")
    run = play("pools", pools=TAINTED, muster_report=str(tmp_path / "run.json"))
    try:
        run.wait_for("to finish its Job")
    finally:
        run.kill()
    assert json.loads((tmp_path / "run.json").read_text())["outcome"] == "unfinished"


def test_a_report_that_cannot_be_written_is_refused_before_anything_changes(play, nodes, tmp_path):
    play("pools", muster_report=str(tmp_path / "no/run.json")).fails("muster_report: ", "a folder that exists")
    play("pools", muster_report=str(tmp_path / "run.prom")).fails("cannot write run.prom. End it in .json or .md")
    assert "muster.kube/pool" not in nodes["b"].labels


def test_status_fails_once_a_node_is_unwell_and_promtool_accepts_its_metrics(play, pool, nodes, tmp_path):
    pool(machines=["a.example", "b"], size=2, adopt=True)
    file = tmp_path / "status.json"
    play("status", muster_report=str(file)).succeeds()
    assert list(json.loads(file.read_text()).items())[:2] == [("healthy", True), ("problems", [])]

    nodes.report("b", ready=False)
    play("status", muster_report=str(tmp_path / "muster.prom")).fails("pool web: 1 of 2 nodes are ready", "node b: ")
    metrics = (tmp_path / "muster.prom").read_text()
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)
    assert {"muster_healthy 0", 'muster_part_healthy{kind="node",name="b"} 0'} <= set(metrics.splitlines())


def test_a_kube_proxy_that_runs_nowhere_fails_the_status(play, cluster):
    labels, where = {"k8s-app": "kube-proxy"}, path("daemonsets", namespace="kube-system")
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "proxy", "image": "proxy"}]}}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    cluster.create(where, {"metadata": {"name": "kube-proxy"}, "spec": spec})
    try:
        until(lambda: cluster.get(f"{where}/kube-proxy")["status"]["desiredNumberScheduled"] == 2, "it is seen")
        play("status").fails("- system kube-proxy: 0 of 2 pods are ready")
    finally:
        cluster.delete(f"{where}/kube-proxy")


def test_a_status_that_reaches_no_cluster_replaces_the_healthy_one(play, tmp_path):
    file = tmp_path / "status.json"
    file.write_text('{"healthy": true}')
    play("status", muster_report=str(file), muster_kubeconfig=str(tmp_path / "missing")).fails()
    assert json.loads(file.read_text())["healthy"] is False


def test_a_bug_report_has_the_events_and_no_secret(play, pool, pods, cluster, tmp_path):
    pool(machines=["a.example", "b"], size=2, adopt=True)
    event = {"metadata": {"name": "e"}, "involvedObject": {"kind": "Pod", "namespace": pods.namespace}}
    event["message"] = f"pulling https://me:{SECRET}@example.org with abcdef.0123456789abcdef, in vain"
    cluster.create(path("events", namespace=pods.namespace), event)
    play("status", muster_report=str(tmp_path / "bug.tar.gz")).succeeds()
    with tarfile.open(tmp_path / "bug.tar.gz") as archive:
        files = {each.name.partition("/")[2]: archive.extractfile(each).read().decode() for each in archive}
    assert {"status.json", "api/nodes.json"} <= set(files)
    assert "in vain" in files["api/events.json"]
    assert [name for name, text in files.items() if SECRET in text or "0123456789abcdef" in text] == []
