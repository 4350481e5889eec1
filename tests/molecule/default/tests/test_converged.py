"""What the cluster and the hosts say after `site` has run."""

import json

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from support import until
from support.ansible import on_localhost
from support.lab import IMAGE, condition

TAINT = {"key": "dedicated", "value": "ci", "effect": "NoSchedule"}


@pytest.fixture(scope="module")
def members(cluster):
    return {
        pool: {
            node["metadata"]["name"]: node
            for node in cluster.list(path("nodes"), labels=f"muster.kube/pool={pool}").items
        }
        for pool in ("builders", "general")
    }


def start_pod(cluster, namespace, name, script, **spec):
    container = {"name": "main", "image": IMAGE, "command": ["sh", "-c", script]}
    spec = {"containers": [container], "restartPolicy": "Never", "terminationGracePeriodSeconds": 0, **spec}
    cluster.create(path("pods", namespace=namespace), {"metadata": {"name": name}, "spec": spec})
    return lambda: cluster.get(path("pods", name, namespace=namespace))


def test_members_are_ready_with_their_labels_and_taints(members):
    assert {pool: len(nodes) for pool, nodes in members.items()} == {"builders": 2, "general": 1}
    for pool, label, taints in (("builders", "ci", [TAINT]), ("general", None, [])):
        for node in members[pool].values():
            assert condition(node) == "True"
            assert node["metadata"]["labels"].get("workload") == label
            assert node["spec"].get("taints", []) == taints


def test_a_member_is_tainted_by_its_own_registration(lab, members):
    for name in members["builders"]:
        running = json.loads(lab.kubectl("get", "--raw", f"/api/v1/nodes/{name}/proxy/configz"))["kubeletconfig"]
        assert TAINT in running["registerWithTaints"]


def test_the_units_are_active_and_the_image_is_on_the_host(lab, members):
    for name in (*members["builders"], *members["general"]):
        assert lab.sh(name, "systemctl is-active containerd kubelet kubernetes.target").split() == ["active"] * 3
        assert IMAGE in lab.sh(name, "ctr --namespace k8s.io images list --quiet").split()


def test_no_bootstrap_token_of_theirs_is_left(lab, members):
    tokens = lab.cluster.list(path("secrets", namespace="kube-system"), fields="type=bootstrap.kubernetes.io/token")
    assert [token["metadata"]["name"] for token in tokens.items] == []


def test_the_job_ran_on_the_tainted_pool_with_no_pull_and_its_log_comes_through_the_api_server(lab, members):
    pods = lab.cluster.list(path("pods", namespace="default")).items
    [pod] = [each for each in pods if each["metadata"]["name"].startswith("compile")]
    name = pod["metadata"]["name"]
    assert pod["spec"]["nodeName"] in members["builders"]
    assert lab.kubectl("logs", name) == "compiled on builders\n"
    events = lab.cluster.list(path("events", namespace="default"), fields=f"involvedObject.name={name}").items
    assert "Pulling" not in [event["reason"] for event in events]
    assert any("already present on machine" in event["message"] for event in events)


def test_a_pod_without_the_toleration_stays_off_the_tainted_pool(cluster, namespace):
    pod = start_pod(cluster, namespace, "stranger", "true", nodeSelector={"muster.kube/pool": "builders"})
    until(lambda: condition(pod(), "PodScheduled"), "the scheduler has decided")
    assert "nodeName" not in pod()["spec"]
    assert "untolerated taint" in pod()["status"]["conditions"][0]["message"]


def test_pods_on_two_nodes_reach_each_other(lab, members, namespace):
    serve = "hostname > /tmp/index.html; exec httpd -f -h /tmp"
    nodes = {"left": next(iter(members["builders"])), "right": next(iter(members["general"]))}
    lab.route_pods_between(*nodes.values())
    pods = {name: start_pod(lab.cluster, namespace, name, serve, nodeName=node) for name, node in nodes.items()}
    until(lambda: all(condition(pod()) == "True" for pod in pods.values()), "both pods run")
    for here, there in (("left", "right"), ("right", "left")):
        url = f"http://{pods[there]()['status']['podIP']}/"
        fetch = ("exec", f"--namespace={namespace}", here, "--", "timeout", "5", "wget", "-qO-", url)
        assert (
            until(lambda fetch=fetch: lab.kubectl(*fetch, check=False), f"{here} reaches {there}", 30) == f"{there}\n"
        )


def test_a_job_shows_output_live_and_returns_it_and_a_failing_one_fails_with_its_code(lab, namespace):
    job = {"kubeconfig": lab.kubeconfig, "namespace": namespace, "pool": "builders", "image": IMAGE}
    # The words are put together in the pod, so that only its output can hold them.
    talk = "echo first' 'words; until [ -e /tmp/go ]; do sleep 0.2; done; echo last"
    run = lab.play(
        on_localhost(
            {"muster.kube.job": {**job, "name": "talk", "command": ["sh", "-c", talk]}, "register": "talk"},
            {"ansible.builtin.assert": {"that": ["talk.rc == 0", "talk.stdout_lines == ['first words', 'last']"]}},
            {"muster.kube.job": {**job, "name": "break", "command": ["sh", "-c", "echo out' 'of cheese; exit 42"]}},
        )
    )
    run.wait_for("first words")
    [pod] = lab.cluster.list(path("pods", namespace=namespace)).items
    lab.kubectl("exec", f"--namespace={namespace}", pod["metadata"]["name"], "--", "touch", "/tmp/go", check=False)
    failure = run.wait(120).fails("All assertions passed").output.partition("All assertions passed")[2]
    assert '"rc": 42' in failure
    assert "out of cheese" in failure.partition("fatal:")[2]
