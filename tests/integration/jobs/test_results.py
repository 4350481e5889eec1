"""What a job returns is true, and safe to store and to print."""

import json

import pytest

from ansible_collections.muster.kube.plugins.module_utils._job.reporting import outputs
from support import until
from support.ansible import Run, on_localhost
from support.api_tier import MINOR
from support.jobs import failed, in_background, secret, sh, shown, succeeded

SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
HIDDEN = "s3cret-value"
LEAKY = {"objects": [secret("login", password=HIDDEN)], "env": {"HOLD": 1}}


def write_outputs(bench, stand_in, job, written):
    """Not through the job's variables, which would put the text in the Job."""
    (pod,) = until(lambda: [pod for pod in stand_in.started(bench.namespace) if pod.job == job], "it runs")
    pod.env["OUTPUTS"] = json.dumps(written)
    stand_in.release(bench.namespace, job)


def test_the_autoscaler_is_told_to_leave_the_pod_unless_the_job_says_otherwise(bench, stand_in):
    patch = {"spec": {"template": {"metadata": {"annotations": {SAFE_TO_EVICT: "true"}}}}}
    succeeded(bench.set({"name": "plain"}, {"name": "patched", "patch": patch}))
    notes = {pod.job: pod.metadata["annotations"][SAFE_TO_EVICT] for pod in stand_in.started(bench.namespace)}
    assert notes == {"plain": "false", "patched": "true"}


@pytest.mark.skipif(MINOR in ("1.29", "1.30"), reason="successPolicy is on from Kubernetes 1.31")
def test_a_success_policy_leaves_each_entry_its_own_status(bench):
    patch = {"spec": {"successPolicy": {"rules": [{"succeededCount": 1}]}}}
    options = {"command": "true", "matrix": [{}] * 3, "parallelism": 1, "env": {"FAIL_AT": "0"}, "patch": patch}
    for _ in range(2):
        result = succeeded(bench.job(**options))
        entries = [(entry["status"], entry.get("rc")) for entry in result["matrix"]]
        assert (result["rc"], entries) == (0, [("failed", 1), ("succeeded", 0), ("skipped", None)])


def test_several_completions_give_every_pods_log_and_a_warning(bench):
    result = succeeded(bench.job(patch={"spec": {"completions": 3}}))
    assert (result["stdout_lines"], result["stdout_truncated"]) == (["done"] * 3, False)
    assert "Use a matrix" in result["warnings"][0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"pod_spec": {"restartPolicy": "OnFailure"}}, "is not used"),
        ({"patch": {"spec": {"template": {"spec": {"restartPolicy": "OnFailure"}}}}}, "log may be lost"),
        ({"patch": {"spec": {"completions": 3}}, "matrix": [{}] * 2, "command": "true"}, "do not match the 2 entries"),
    ],
)
def test_a_field_that_does_not_do_what_it_seems_to_gets_a_warning(bench, options, words):
    (warning,) = succeeded(bench.job(check_mode=True, **options))["warnings"]
    assert words in warning


def test_a_log_that_the_kubelet_has_lost_is_a_warning_and_not_stdout(bench):
    lines, error = [], "unable to retrieve container logs for containerd://0123"
    result = succeeded(bench.job(env={"LOG_ERROR": error}, lines=lines))
    assert (result["stdout"], result["stdout_truncated"]) == ("", True)
    assert error in result["warnings"][0]
    assert not [line for line in lines if error in line]


def test_only_colour_passes_from_a_log_or_a_name_to_the_terminal(bench):
    codes = "\x1b[2J\x1b]0;x\x07\r"
    options = {"name": f"na{codes}me", "env": {"SAY": f"\x1b[31mred\x1b[0m{codes}.", "EXIT": 1}, "command": "a | b"}
    run = Run(on_localhost({"muster.kube.job": {**bench.connection, **bench.defaults, **options}}), "-v", "--diff")
    output = run.fails("na me | \x1b[31mred\x1b[0m .", "No shell runs", "exit code 1").output
    assert not set(output.replace("\x1b[31m", "").replace("\x1b[0m", "")) & set("\x1b\x07")


def test_a_secret_in_outputs_is_never_recorded_or_shown_and_still_reaches_the_job_that_needs_it(bench, stand_in):
    written, masked = {HIDDEN: 1, "url": f"db://{HIDDEN}"}, {"********": 1, "url": "db://********"}
    pending = in_background(bench.set, {"name": "leaky", **LEAKY})
    write_outputs(bench, stand_in, "leaky", written)
    assert succeeded(pending.result())["jobs"]["leaky"]["outputs"] == masked
    assert bench.info(query="[].outputs")["result"] == [masked]
    assert HIDDEN not in json.dumps(bench.list("jobs"))

    def inputs_of(name):
        result = succeeded(bench.set({"name": "leaky", **LEAKY}, {"name": name, "needs": "leaky"}))
        assert HIDDEN not in json.dumps(result)
        return json.loads(stand_in.started(bench.namespace)[-1].env["MUSTER_INPUTS"])["leaky"], result["warnings"]

    assert inputs_of("while the pod lasts") == (written, [])
    bench.cleanup(older_than=0)
    until(lambda: not bench.list("pods"), "the pods are gone")
    inputs, (warning,) = inputs_of("afterwards")
    assert (inputs, "gets masked outputs" in warning) == (masked, True)


def test_outputs_that_no_task_has_read_are_masked_by_info_and_cleanup_or_withheld(api, bench, stand_in):
    bench.grant("narrow")
    narrow = {"kubeconfig": str(api.token_kubeconfig(bench.namespace, "narrow"))}
    succeeded(bench.job(**{**LEAKY, "env": {"HOLD": 1, "API_TOKEN": "t0ken$"}}, wait=False))
    write_outputs(bench, stand_in, "work", [HIDDEN, "t0ken$", "plain"])
    (job,) = until(lambda: bench.info(status="succeeded")["jobs"], "it has ended")
    assert job["outputs"] == ["********", "********", "plain"]
    assert succeeded(bench.info(**narrow))["jobs"][0]["outputs"] == "********"
    assert succeeded(bench.cleanup(older_than=0, **narrow))["deleted"] == []
    assert bench.cleanup(older_than=0)["deleted"]
    assert HIDDEN not in json.dumps(bench.list("jobs"))
    assert bench.info(**narrow)["jobs"][0]["outputs"] == job["outputs"]


def test_a_local_commands_outputs_are_masked_in_its_record(bench):
    script = 'echo "{\\"$DB_PASSWORD\\": 1}" > "$MUSTER_OUTPUTS"'
    result = bench.set({"name": "here", "isolated": False, "command": sh(script), "env": {"DB_PASSWORD": HIDDEN}})
    assert succeeded(result)["jobs"]["here"]["outputs"] == {"********": 1}
    assert HIDDEN not in json.dumps(bench.list("jobs"))


def test_ansible_takes_the_deepest_outputs_allowed_and_deeper_ones_get_a_warning(bench):
    depths = (outputs.DEEPEST, 900)
    jobs = [{"name": str(depth), "env": {"OUTPUTS": "[" * depth + "]" * depth}} for depth in depths]
    options = {**bench.connection, "name": "set", "defaults": bench.defaults, "jobs": jobs}
    tasks = [{"muster.kube.job_set": options, "register": "deep"}, {"ansible.builtin.debug": {"var": "deep.jobs"}}]
    output = " ".join(Run(on_localhost(*tasks), "-v").succeeds().output.split())
    assert "Job '900' wrote outputs" in output
    assert "nested more than 64 deep" in output
    assert "[ " * (outputs.DEEPEST - 1) + "[]" in output


BIG = "x" * 2_000_000


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"env": {"DATA": BIG}}, ["env.DATA: holds 2000005 bytes", "128 KiB"]),
        ({"args": ["-c", "é" * 70_000]}, ["args[1]: holds 140000 bytes"]),
        ({"pod_spec": {"containers": [{"env": [{"name": "DATA", "value": BIG}]}]}}, ["pod_spec", "DATA", "128 KiB"]),
        ({"env": {f"PART{n}": BIG[:100_000] for n in range(20)}}, ["the limit is 1400000"]),
        ({"objects": [{"kind": "ConfigMap", "metadata": {"name": "big"}, "data": {"a": BIG}}]}, ["1048576"]),
    ],
)
def test_what_is_too_big_is_refused_with_the_limit(bench, options, words):
    assert len(failed(bench.job(**options), *words)["msg"]) < 400
    assert bench.list("jobs") == []


def test_a_name_cannot_start_a_line_of_its_own(bench):
    lines = []
    succeeded(bench.job("one\nPLAY RECAP", lines=lines))
    assert shown(lines, "| done") == ["one PLAY RECAP | done"]
