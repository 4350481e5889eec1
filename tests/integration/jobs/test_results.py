"""What a job returns is true, and safe to store and to print."""

import base64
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
POSTGRES = {"POSTGRES_PASSWORD": "postgres", "OUTPUTS": '{"host": "postgres.shop.svc"}'}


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
    options = {"name": f"na{codes}me", "env": {"SAY": f"\x1b[31mred\x1b[0m{codes}.", "EXIT": 1}}
    options["pod_spec"] = {"restartPolicy": "Always"}
    run = Run(on_localhost({"muster.kube.job": {**bench.connection, **bench.defaults, **options}}), "-v", "--diff")
    output = run.fails("na me | \x1b[31mred\x1b[0m .", "is not used", "exit code 1").output
    assert not set(output.replace("\x1b[31m", "").replace("\x1b[0m", "")) & set("\x1b\x07")


def test_a_secret_in_outputs_is_never_recorded_or_shown_and_still_reaches_the_job_that_needs_it(bench, stand_in):
    written, masked = {HIDDEN: 1, "url": f"db://{HIDDEN}"}, {"********": 1, "url": "db://********"}
    pending = in_background(bench.set, {"name": "leaky", **LEAKY})
    write_outputs(bench, stand_in, "leaky", written)
    assert succeeded(pending.result())["jobs"]["leaky"]["outputs"] == masked
    assert bench.info(query="[].outputs")["result"] == [masked]
    assert HIDDEN not in json.dumps(bench.list("jobs"))

    bench.cleanup(older_than=0)
    until(lambda: not bench.list("pods"), "the pods are gone")
    result = succeeded(bench.set({"name": "leaky", **LEAKY}, {"name": "next", "needs": "leaky"}))
    assert (result["warnings"], stand_in.jobs_started(bench.namespace)) == ([], ["leaky", "next"])
    assert inputs_in_a_secret(bench, stand_in) == {"leaky": written}
    assert HIDDEN not in json.dumps([result, bench.list("jobs"), bench.list("pods")])
    assert bench.info(name="leaky", unmasked=True)["jobs"][0]["outputs"] == written


def inputs_in_a_secret(bench, stand_in):
    variables = {item["name"]: item for item in stand_in.started(bench.namespace)[-1].spec["containers"][0]["env"]}
    source = variables["MUSTER_INPUTS"]["valueFrom"]["secretKeyRef"]
    return json.loads(base64.b64decode(bench.cluster.get(bench.path("secrets", source["name"]))["data"][source["key"]]))


def test_the_value_of_a_secret_that_is_in_the_cluster_already_is_kept_from_the_output_too(bench, stand_in):
    bench.create("secrets", "login", stringData={"word": HIDDEN})
    job = {"name": "leaky", "env": {"HOLD": 1}, "env_from": [{"secretRef": {"name": "login"}}]}
    pending = in_background(bench.set, job, {"name": "next", "needs": "leaky"})
    write_outputs(bench, stand_in, "leaky", [HIDDEN])
    assert HIDDEN not in json.dumps([succeeded(pending.result()), bench.list("jobs")])
    assert inputs_in_a_secret(bench, stand_in) == {"leaky": [HIDDEN]}


def test_with_no_secret_to_keep_outputs_in_their_pod_stays_and_nothing_runs_without_them(api, bench, stand_in):
    bench.grant("narrow")
    narrow = {"kubeconfig": str(api.token_kubeconfig(bench.namespace, "narrow"))}
    until(lambda: not bench.info(**narrow).get("failed"), "the grant is in force")
    jobs = [{"name": "db", "env": POSTGRES}, {"name": "next", "needs": "db"}]
    failed(bench.set(*jobs, **narrow), "must reach it in a Secret. Grant get, create and delete on secrets")
    assert succeeded(bench.cleanup(older_than=0, **narrow))["deleted"] == []
    assert bench.set(jobs[0], **narrow, unmasked=True)["jobs"]["db"]["outputs"] == {"host": "postgres.shop.svc"}

    (pod,) = bench.list("pods")
    bench.cluster.delete(bench.path("pods", pod["metadata"]["name"]))
    until(lambda: not bench.list("pods"), "the pod is gone")
    failed(bench.set(*jobs, {"name": "other"}), "jobs[1].needs: ", "outputs of job 'db'", "rerun: true")
    alone = succeeded(bench.set(jobs[0]))
    assert ("outputs" in alone["jobs"]["db"], stand_in.jobs_started(bench.namespace)) == (False, ["db"])


def test_a_later_task_computes_with_the_true_result_and_nothing_shows_it(bench, tmp_path):
    env = {**POSTGRES, "SAY": "at postgres.shop.svc"}
    env = {name: value.replace("postgres", "{{ word }}") for name, value in env.items()}
    job = {"muster.kube.job": {**bench.connection, **bench.defaults, "name": "db", "env": env}, "register": "db"}
    that = ["db.outputs.host == word ~ '.shop.svc'", "db.stdout == 'at ' ~ db.outputs.host"]
    is_true = {"ansible.builtin.assert": {"that": that}}
    failing = {"muster.kube.job": {**job["muster.kube.job"], "name": "bad", "env": {**env, "EXIT": 3}}}
    status = {"ansible.builtin.async_status": {"jid": "{{ db.ansible_job_id }}"}}
    tasks = [
        *(job, is_true),
        *({**job, "environment": {"FORCES": "a module"}}, is_true),
        *({**job, "async": 60, "poll": 1}, is_true),
        {**job, "async": 60, "poll": 0},
        {**status, "register": "late", "until": "late.finished", "retries": 60, "delay": 1},
        {"ansible.builtin.assert": {"that": ["late.outputs is none", "not late.stdout", "late.rc == 0"]}},
        failing,
    ]
    variables, env = {"word": "postgres"}, {"ANSIBLE_ASYNC_DIR": tmp_path}
    run = Run(on_localhost(*tasks), "-vvv", "--diff", variables=variables, env=env)
    run.fails("job 'bad' failed with exit code 3", "db | at ********.shop.svc", '"image": "busybox:1"', "ok=9")
    assert "postgres" not in run.output
    brief = {"ANSIBLE_STDOUT_CALLBACK": "muster.kube.brief"}
    assert "postgres" not in Run(on_localhost(failing), variables=variables, env=brief).fails("exit code 3").output


def test_outputs_that_no_task_has_read_are_masked_by_info_and_cleanup_or_withheld(api, bench, stand_in):
    bench.grant("narrow")
    narrow = {"kubeconfig": str(api.token_kubeconfig(bench.namespace, "narrow"))}
    succeeded(bench.job(**{**LEAKY, "env": {"HOLD": 1, "API_TOKEN": "t0ken$"}}, wait=False))
    write_outputs(bench, stand_in, "work", [HIDDEN, "t0ken$", "plain"])
    (job,) = until(lambda: bench.info(status="succeeded")["jobs"], "it has ended")
    assert job["outputs"] == ["********", "********", "plain"]
    assert "outputs" not in succeeded(bench.info(**narrow))["jobs"][0]
    assert succeeded(bench.cleanup(older_than=0, **narrow))["deleted"] == []
    assert bench.cleanup(older_than=0)["deleted"]
    assert HIDDEN not in json.dumps(bench.list("jobs"))
    assert bench.info(unmasked=True)["jobs"][0]["outputs"] == [HIDDEN, "t0ken$", "plain"]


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
