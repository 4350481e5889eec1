"""Jobs in a namespace where a webhook adds to every pod."""

import json

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._job import names
from support import until
from support.ansible import Run, on_localhost
from support.job_webhooks import Webhook, mesh
from support.jobs import failed, statuses, succeeded

APP = {
    "initContainers": [{"name": "setup", "image": "shop:1"}],
    "containers": [{"name": "app", "image": "shop:1", "volumeMounts": [{"name": "data", "mountPath": "/data"}]}],
    "volumes": [{"name": "data", "emptyDir": {}}],
    "nodeSelector": {"nowhere": "true"},
}
CLONE = {"from_pod": "shop", "image": None, "pod_spec": {"nodeSelector": None}}


@pytest.fixture
def meshed(bench):
    with Webhook(bench, "pods", mesh()):
        yield bench


def no_pod_is_left(bench):
    until(lambda: not bench.list("pods", names.OURS), "the pods are gone")


def use_least_permissions(api, bench):
    bench.grant("runner")
    bench.connection["kubeconfig"] = str(api.token_kubeconfig(bench.namespace, "runner"))
    until(lambda: not bench.info().get("failed"), "the grant is in force")


def names_in(pod, field):
    return [item["name"] for item in pod[field] if not item["name"].startswith("kube-api-access")]


@pytest.mark.parametrize("resource", ["pods", "jobs"])
def test_the_commands_exit_decides_the_pod_goes_and_nothing_runs_again(api, bench, stand_in, resource):
    use_least_permissions(api, bench)
    jobs = [{"name": "migrate", "env": {"OUTPUTS": "[42]"}, "retries": 2}, {"name": "after", "needs": "migrate"}]
    with Webhook(bench, resource, mesh()):
        first = succeeded(bench.set(*jobs))
        assert [first["jobs"]["migrate"][field] for field in ("rc", "stdout", "outputs")] == [0, "done", [42]]
        no_pod_is_left(bench)
        again = succeeded(bench.set(*jobs))
    assert (again["changed"], again["warnings"], again["jobs"]["migrate"]["outputs"]) == (False, [], [42])
    assert stand_in.jobs_started(bench.namespace) == ["migrate", "after"]
    assert bench.info(query="[].status")["result"] == ["succeeded"] * 2


def test_a_failure_is_the_commands_own_and_is_retried(meshed, stand_in):
    result = meshed.set({"name": "bad", "env": {"EXIT": 3}}, {"name": "flaky", "env": {"TRIES": 2}, "retries": 1})
    assert statuses(result) == {"bad": "failed", "flaky": "succeeded"}
    assert failed(result["jobs"]["bad"], "exit code 3", "done")["rc"] == 3
    assert sorted(stand_in.jobs_started(meshed.namespace)) == ["bad", "flaky", "flaky"]
    no_pod_is_left(meshed)


def test_a_retry_that_needs_a_permission_says_so(api, meshed):
    use_least_permissions(api, meshed)
    result = failed(meshed.job(env={"EXIT": 3}, retries=1), "exit code 3")
    assert "Grant delete on pods" in result["warnings"][0]
    no_pod_is_left(meshed)


def test_a_matrix_gets_past_its_parallelism_and_runs_each_entry_once(meshed, stand_in):
    result = meshed.job(command="true", matrix=[{}] * 4, parallelism=1, env={"FAIL_AT": "1"})
    failed(result, "Failed matrix entries: 1 (1 of 4)")
    assert [entry["rc"] for entry in result["matrix"]] == [0, 1, 0, 0]
    assert [pod.index for pod in stand_in.started(meshed.namespace)] == list("0123")
    no_pod_is_left(meshed)


@pytest.mark.parametrize("proxy", [{}, {"PROXY_EXIT": 1}], ids=["runs on", "fails"])
@pytest.mark.parametrize("cleaned", [False, True], ids=["rerun", "cleaned up"])
def test_a_command_that_succeeded_with_nobody_watching_is_not_run_again(bench, stand_in, proxy, cleaned):
    with Webhook(bench, "pods", mesh(**proxy)):
        started = succeeded(bench.job(wait=False, env={"OUTPUTS": "[1]"}))
        until(lambda: bench.info(status="succeeded")["jobs"], "the command has ended")
        until(lambda: not proxy or bench.stored(started)["status"].get("conditions"), "Kubernetes has failed the Job")
        if cleaned:
            assert [item["kind"] for item in bench.cleanup(older_than=0)["deleted"]] == ["Pod"]
            no_pod_is_left(bench)
        result = succeeded(bench.job(env={"OUTPUTS": "[1]"}))
    assert (result["changed"], result["outputs"], len(stand_in.started(bench.namespace))) == (False, [1], 1)


def test_a_command_whose_result_went_with_its_pod_after_a_killed_run_is_not_run_again_unasked(meshed, stand_in):
    job = {"name": "migrate", "env": {"HOLD": "1"}}
    options = {**meshed.connection, "namespace": meshed.namespace, "image": "busybox:1", **job}
    run = Run(on_localhost({"muster.kube.job": options}))
    try:
        run.wait_for("running on")
    finally:
        run.kill()
    (stored,) = meshed.list("jobs", names.OURS)
    where = path("jobs", stored["metadata"]["name"], namespace=meshed.namespace)
    stand_in.release(meshed.namespace, "migrate")
    meshed.cluster.patch(where, {"spec": {"activeDeadlineSeconds": 1}})
    no_pod_is_left(meshed)
    until(lambda: meshed.cluster.get(where)["status"].get("conditions"), "Kubernetes has failed the Job")

    for _ in range(2):
        assert failed(meshed.job(**job), "nobody knows whether its command")["job"]["reason"] == "OutcomeUnknown"
    assert len(stand_in.started(meshed.namespace)) == 1
    succeeded(meshed.job(**job, rerun=True))


def test_a_command_that_no_run_ever_saw_is_not_run_again_after_its_deadline_nor_after_a_cleanup(bench, stand_in):
    with Webhook(bench, "pods", mesh()):
        started = succeeded(bench.job(wait=False))
        until(lambda: bench.info(status="succeeded")["jobs"], "the command has ended")
    bench.cluster.patch(bench.path("jobs", started["job"]["name"]), {"spec": {"activeDeadlineSeconds": 1}})
    no_pod_is_left(bench)
    until(lambda: bench.stored(started)["status"].get("conditions"), "Kubernetes has failed the Job")
    assert bench.cleanup(older_than=0)["deleted"] == []
    assert failed(bench.job(wait=False))["job"]["reason"] == "OutcomeUnknown"
    assert len(stand_in.started(bench.namespace)) == 1


def test_a_container_that_the_job_declares_is_still_waited_for(meshed):
    uploader = {"name": "uploader", "image": "shop:1", "env": [{"name": "PROXY", "value": "1"}]}
    failed(meshed.job(pod_spec={"containers": [{"name": "main"}, uploader]}, timeout=4), "'uploader' runs on")


def test_the_clone_of_an_injected_pod_starts_and_is_injected_once(meshed, stand_in):
    meshed.create("pods", "shop", spec=APP)
    succeeded(meshed.job(**CLONE))
    pod = stand_in.started(meshed.namespace)[0].spec
    assert names_in(pod, "initContainers") == ["setup", "mesh-init"]
    assert names_in(pod, "containers") == ["mesh-proxy", "app"]
    assert names_in(pod, "volumes") == ["data", "mesh-certificates"]
    assert names_in(pod["containers"][1], "env").count("MESH") == 1


def test_a_clone_opts_in_as_its_pod_did_and_takes_no_other_label(bench, stand_in):
    def for_those_who_ask(pod):
        asked = pod["metadata"]["labels"].get("mesh.example/inject")
        if asked and pod["metadata"]["annotations"].get("mesh.example/role") == "shop":
            mesh()(pod)
            pod["metadata"]["annotations"]["mesh.example/status"] = "injected"

    labels = {"mesh.example/inject": "true", "app": "shop"}
    with Webhook(bench, "pods", for_those_who_ask):
        bench.create(
            "pods", "shop", metadata={"labels": labels, "annotations": {"mesh.example/role": "shop"}}, spec=APP
        )
        template = bench.stored(succeeded(bench.job(**CLONE)))["spec"]["template"]["metadata"]
    assert names_in(stand_in.started(bench.namespace)[0].spec, "containers") == ["mesh-proxy", "app"]
    assert "app" not in template["labels"]
    assert "mesh.example/status" not in template["annotations"]


def test_istios_own_list_is_used_for_a_pod_that_was_created_with_its_additions(bench):
    pod = {"spec": json.loads(json.dumps(APP))}
    mesh()(pod)
    added = {"initContainers": ["mesh-init"], "containers": ["mesh-proxy"], "volumes": ["mesh-certificates"]}
    bench.create("pods", "shop", metadata={"annotations": {"sidecar.istio.io/status": json.dumps(added)}}, **pod)
    with Webhook(bench, "pods", mesh()):
        succeeded(bench.job(**CLONE))


def test_keeping_a_container_that_the_webhook_adds_again_fails_with_that_remedy(meshed):
    meshed.create("pods", "shop", spec=APP)
    result = meshed.job(**CLONE, container="app", keep_containers="mesh-proxy")
    failed(result, "Duplicate value", "leave it out of keep_containers")
