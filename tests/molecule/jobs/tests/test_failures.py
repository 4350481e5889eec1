"""Every kind of failure, produced for real. The timeouts are longer than the test may take, so none is the cause."""

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._job.names import NAME_LABEL
from support import until
from support.jobs import ON_OUR_WORKERS, Bench, failed, in_background, sh, succeeded
from support.lab import IMAGE

UNTIL_STOPPED = "trap 'exit 143' TERM; echo working; while :; do sleep 0.2; done"
PRIVATE = "a-value-that-no-message-shows"
PROBED_SIDECAR = {
    "name": "db",
    "image": IMAGE,
    "startupProbe": {"exec": {"command": ["false"]}, "failureThreshold": 99},
}

# By name: the job's options, the reason, and words of the message.
FAILURES = {
    "exit": ({"command": sh("seq 30 >&2; echo it broke >&2; exit 7")}, "Error", ["exit code 7", "it broke", "\n30"]),
    "memory": (
        # containerd misses a kill that comes before it watches for one, or that the container's exit overtakes.
        {
            "command": sh("sleep 2; tail /dev/zero || code=$?; sleep 2; exit $code"),
            "resources": {"limits": {"memory": "24Mi"}},
        },
        "OOMKilled",
        ["memory limit of 24Mi"],
    ),
    "deadline": ({"command": sh(UNTIL_STOPPED), "timeout": 2}, "DeadlineExceeded", ["timeout of 2 s", "working"]),
    "drained": ({"command": sh(UNTIL_STOPPED)}, "Evicted", ["was evicted", "Eviction API", "working"]),
    "image": ({"image": "127.0.0.1:1/missing"}, "ImagePullFailed", ["127.0.0.1:1/missing", "connection refused"]),
    "image-name": ({"image": "127.0.0.1:1/Capitals"}, "InvalidImageName", ["127.0.0.1:1/Capitals"]),
    "command": ({"command": "no-such-program"}, "StartError", ["no-such-program", "not found"]),
    "config-map": ({"env_from": [{"configMapRef": {"name": "absent"}}]}, "MissingObject", ['configmap "absent"']),
    "secret": (
        {
            "volumes": [{"name": "keys", "secret": {"secretName": "absent"}}],
            "volume_mounts": [{"name": "keys", "mountPath": "/keys"}],
        },
        "MissingObject",
        ['secret "absent" not found'],
    ),
    "account": ({"service_account": "nobody"}, "FailedCreate", ['serviceaccount "nobody" not found']),
    "init": (
        {"pod_spec": {"initContainers": [{"name": "setup", "image": IMAGE, "command": sh("echo no disk; exit 5")}]}},
        "Error",
        ["exit code 5 in container 'setup'", "no disk"],
    ),
    "sidecar": (
        {"sidecars": [{**PROBED_SIDECAR, "command": sh("echo no such database; exit 1")}]},
        "CrashLoopBackOff",
        ["sidecar 'db' has exited", "code 1", "no such database"],
    ),
    "slow-sidecar": (
        {"sidecars": [{**PROBED_SIDECAR, "command": sh(UNTIL_STOPPED)}], "start_timeout": 30},
        "StartTimeout",
        ["sidecar 'db' has not passed its startupProbe", "working"],
    ),
    "too-big": (
        {"resources": {"requests": {"cpu": 5000}}, "start_timeout": 10},
        "Unschedulable",
        ["Insufficient cpu"],
    ),
}


@pytest.fixture(scope="module")
def outcome(lab):
    """One set that holds them all, with the lines that it showed and what it left."""
    bench = Bench(lab.cluster, lab.kubeconfig, "jobs-failures", image=IMAGE, pod_spec=ON_OUR_WORKERS)
    lab.kubectl("delete", "namespace", bench.namespace, "--ignore-not-found")
    lab.cluster.create(path("namespaces"), {"metadata": {"name": bench.namespace}})
    until(lambda: bench.list("serviceaccounts"), "the namespace has its account")
    lines = []
    pending = in_background(
        bench.set,
        *({"name": name, **options} for name, (options, _, _) in FAILURES.items()),
        defaults={"command": "true", "start_timeout": "1h", "env": {"SETTING": PRIVATE}},
        lines=lines,
    )
    try:
        until(lambda: "drained | working" in lines, "the job to evict runs", 180)
        name = bench.list("pods", f"{NAME_LABEL}=drained")[0]["metadata"]["name"]
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        lab.cluster.create(bench.path("pods", name, "eviction"), eviction)
        yield bench, pending.result(timeout=240), lines
    finally:
        lab.cluster.delete(path("namespaces", bench.namespace))


@pytest.mark.parametrize("name", FAILURES)
def test_each_failure_is_reported_with_its_cause(outcome, name):
    _, reason, words = FAILURES[name]
    result = outcome[1]["jobs"][name]
    assert failed(result, *words)["job"]["reason"] == reason
    assert result["rc"] != 0


def test_the_schedulers_reason_is_shown_while_the_job_waits(outcome):
    assert any(line.startswith("too-big: waiting") and "Insufficient cpu" in line for line in outcome[2])


def test_no_message_shows_a_variables_value(outcome):
    assert PRIVATE not in repr(outcome[1:])


def test_nothing_that_failed_is_left_to_start_later(outcome):
    bench = outcome[0]
    until(lambda: all(pod["status"]["phase"] == "Failed" for pod in bench.list("pods")), "no pod is left to run")
    assert {job["status"] for job in bench.info()["jobs"]} == {"failed"}


def test_cleanup_removes_a_job_whose_other_container_lingers_and_spares_a_healthy_one(bench):
    other = {"name": "other", "image": IMAGE, "command": sh(UNTIL_STOPPED)}
    lingering = {**ON_OUR_WORKERS, "containers": [{"name": "main"}, other]}
    stuck = succeeded(bench.job("stuck", command="true", pod_spec=lingering, wait=False))
    succeeded(bench.job("healthy", command=sh(UNTIL_STOPPED), wait=False))
    until(lambda: len(bench.info(status="running")["jobs"]) == 2, "both have started")
    deleted = until(lambda: bench.cleanup(older_than=0)["deleted"], "one is seen to linger")
    assert [(item["name"], item["reason"]) for item in deleted] == [(stuck["job"]["name"], "lingering")]
    assert [job["name"] for job in bench.info()["jobs"]] == ["healthy"]


@pytest.mark.full
def test_a_kubelets_own_eviction_is_reported_with_the_limit_that_was_passed(bench):
    script = f"dd if=/dev/zero of=/filler bs=1M count=8; {UNTIL_STOPPED}"
    result = bench.job(command=sh(script), resources={"limits": {"ephemeral-storage": "2Mi"}}, timeout="4m")
    assert failed(result, "was evicted", "ephemeral")["job"]["reason"] == "Evicted"
