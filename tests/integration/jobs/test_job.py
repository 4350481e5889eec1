"""The `job` module against a real control plane."""

import json

import pytest
import yaml

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._cluster.placement import record_placement
from ansible_collections.muster.kube.plugins.module_utils._job import names
from ansible_collections.muster.kube.plugins.module_utils._job.following import startup
from ansible_collections.muster.kube.plugins.module_utils._labels import POOL_LABEL, parse_taints
from support import until
from support.jobs import failed, in_background, secret, succeeded
from support.stand_in import StandIn

FOREIGN = {"template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "theirs", "image": "theirs:1"}]}}}


def test_a_job_returns_its_output_and_is_not_run_twice(bench, stand_in):
    options = {"env": {"SAY": "one\ntwo", "OUTPUTS": '{"version": 42}'}, "command": "migrate --to 42"}
    lines = []
    first = succeeded(bench.job("Migrate to 42!", lines=lines, **options))
    assert (first["changed"], first["rc"], first["stdout_lines"]) == (True, 0, ["one", "two"])
    assert first["outputs"] == {"version": 42}
    assert first["job"]["status"] == "succeeded"
    assert first["job"]["node"] in stand_in.nodes
    assert first["diff"]["after"]["Migrate to 42!"]["command"] == ["migrate", "--to", "42"]
    assert lines[:2] == ["Migrate to 42! | one", "Migrate to 42! | two"]
    assert "ttlSecondsAfterFinished" not in bench.stored(first)["spec"]

    bench.cluster.delete(bench.path("pods", first["job"]["pods"][0]["name"]))
    again = bench.job("Migrate to 42!", timeout="2h", retries=3, **options)
    assert f"succeeded at {again.pop('succeeded_at')}. To run it again, set rerun: true" in again.pop("msg")
    assert again == {**first, "changed": False, "diff": {"before": {}, "after": {}}}
    assert len(stand_in.started(bench.namespace)) == 1

    assert not bench.job("Migrate to 42!", ttl="1d", **options)["changed"]
    assert bench.stored(first)["spec"]["ttlSecondsAfterFinished"] == 86400

    assert succeeded(bench.job("Migrate to 42!", rerun=True, **options))["changed"]
    assert len(stand_in.started(bench.namespace)) == 2


def test_a_failed_job_fails_the_task_and_is_replaced_by_the_next_run(bench, stand_in):
    options = {"env": {"SAY": "no such table", "EXIT": 3}}
    result = failed(bench.job(**options), "job 'work' failed with exit code 3", "no such table")
    assert (result["rc"], result["changed"], result["job"]["reason"]) == (3, True, "Error")
    failed(bench.job(**options), "exit code 3")
    assert len(stand_in.started(bench.namespace)) == 2
    assert len(bench.list("pods")) == 1


def test_a_running_job_is_attached_to_and_a_different_one_replaces_it_once_its_pods_are_gone(bench, stand_in):
    first = succeeded(bench.job(env={"HOLD": 1}, wait=False))
    assert (first["changed"], first["job"]["status"], "rc" in first) == (True, "pending", False)
    until(lambda: bench.job(env={"HOLD": 1}, wait=False)["job"]["status"] == "running", "it runs")
    assert not bench.job(env={"HOLD": 1}, wait=False, timeout="3h")["changed"]
    assert bench.stored(first)["spec"]["activeDeadlineSeconds"] == 3 * 3600 + 300

    old_pod = bench.list("pods")[0]["metadata"]["uid"]
    assert succeeded(bench.job(env={"HOLD": 2}, wait=False))["changed"]
    assert old_pod not in [pod["metadata"]["uid"] for pod in bench.list("pods")]

    lines = []
    attached = in_background(bench.job, env={"HOLD": 2}, lines=lines)
    until(lambda: "work | done" in lines, "its log is shown while it runs")
    stand_in.release(bench.namespace, "work")
    assert succeeded(attached.result())["stdout"] == "done"
    assert lines.count("work | done") == 1
    assert len(stand_in.started(bench.namespace)) == 2


def test_absent_deletes_the_job_with_its_pods_and_needs_no_image(bench):
    succeeded(bench.job())
    assert bench.job(state="absent", image=None, check_mode=True)["changed"]
    assert bench.list("jobs")
    assert bench.job(state="absent", image=None)["changed"]
    assert bench.list("jobs") == bench.list("pods") == []
    assert not succeeded(bench.job(state="absent"))["changed"]


@pytest.mark.parametrize(
    ("metadata", "words"),
    [
        ({}, "was not created by muster.kube"),
        (
            {
                "labels": {names.CREATOR_LABEL: names.CREATOR, names.ID_LABEL: names.job_name("work")},
                "annotations": {names.FORMAT_NOTE: "2"},
            },
            "newer muster.kube",
        ),
    ],
)
def test_a_job_that_is_not_ours_to_change_is_never_touched(bench, metadata, words):
    theirs = bench.create("jobs", names.job_name("work"), metadata=metadata, spec={**FOREIGN, "suspend": True})
    for options in ({}, {"state": "absent"}, {"rerun": True}):
        failed(bench.job(**options), words)
    assert bench.cleanup(older_than=0)["deleted"] == []
    (after,) = bench.list("jobs")
    assert (after["metadata"]["uid"], after["spec"]) == (theirs["metadata"]["uid"], theirs["spec"])


def test_check_mode_has_the_server_check_the_manifest_and_creates_nothing(bench):
    result = succeeded(bench.job(check_mode=True, objects=[secret("login", password="hunter2-hunter2")]))
    assert result["changed"]
    assert result["manifest"]["spec"]["template"]["spec"]["containers"][0]["image"] == "busybox:1"
    failed(bench.job(check_mode=True, volume_mounts=[{"name": "nowhere", "mountPath": "/x"}]), "nowhere", "Not found")
    assert bench.list("jobs") == bench.list("secrets") == []


def test_input_that_only_the_server_can_judge_is_refused_and_the_old_job_is_kept(bench):
    old = bench.stored(succeeded(bench.job()))
    failed(bench.job(pod_spec={"nodeSelecter": {"a": "b"}}), "unknown field", "nodeSelecter")
    failed(bench.job(pool="nowhere"), "pool: there is no pool 'nowhere'")
    failed(bench.job(from_pod="nobody"), "from_pod: there is no pod 'nobody'")
    failed(bench.job(namespace="no-such-namespace"), "namespace: 'no-such-namespace' does not exist")
    assert [job["metadata"]["uid"] for job in bench.list("jobs")] == [old["metadata"]["uid"]]


def test_a_job_lands_on_its_pool_and_tolerates_the_taints(api, bench):
    pool, taints = f"pool-{bench.namespace}", parse_taints("dedicated=ci:NoSchedule", "taints")
    record_placement(api.cluster, pool, taints, provider="kapsule", present=True, check_mode=False)
    try:
        with StandIn(api, labels={POOL_LABEL: pool}, taints=[taints[0].as_api()], selector=names.OURS) as member:
            assert succeeded(bench.job(pool=pool))["job"]["node"] == member.nodes[0]
            assert member.started(bench.namespace)[0].env["MUSTER_POOL"] == pool
            assert [job["name"] for job in bench.info(pool=pool)["jobs"]] == ["work"]
    finally:
        record_placement(api.cluster, pool, (), provider="kapsule", present=False, check_mode=False)


def test_owned_objects_exist_before_the_pod_follow_the_job_and_never_replace_a_strangers(bench):
    bench.create("configmaps", "taken", data={"theirs": "1"})
    failed(bench.job(objects=[{"kind": "ConfigMap", "metadata": {"name": "taken"}}]), "'taken' already exists")
    assert bench.list("jobs") == []

    for password in ("first-password", "second-password"):
        job = bench.stored(succeeded(bench.job(objects=[secret("login", password=password)])))
        (stored,) = bench.list("secrets")
        assert stored["metadata"]["ownerReferences"][0]["uid"] == job["metadata"]["uid"]
        assert password not in json.dumps(job)
    failed(bench.job("another", objects=[secret("login", password="third")]), "belongs to Job work-")
    succeeded(bench.job(state="absent"))
    until(lambda: not bench.list("secrets"), "the Secret has gone with its Job")


def test_a_run_that_died_before_it_created_the_objects_is_finished_by_the_next(bench):
    options = {"objects": [secret("login", password="first-password")]}
    bench.cluster.create(bench.path("jobs"), bench.job(check_mode=True, **options)["manifest"])
    assert succeeded(bench.job(**options))["job"]["status"] == "succeeded"
    assert len(bench.list("secrets")) == 1


def test_a_matrix_gives_a_result_for_each_entry(bench):
    result = bench.job(command="true", matrix=[{"N": n} for n in range(4)], env={"FAIL_AT": "1,3"}, parallelism=2)
    failed(result, "Failed matrix entries: 1, 3 (2 of 4)")
    assert [(entry["status"], entry["rc"]) for entry in result["matrix"]] == [("succeeded", 0), ("failed", 1)] * 2
    assert [entry["stdout"] for entry in result["matrix"]] == ["done"] * 4


def test_a_ttl_of_zero_still_gives_the_result(bench):
    assert succeeded(bench.job(ttl=0))["stdout"] == "done"
    until(lambda: not bench.list("jobs"), "the Job has expired")


def test_the_namespace_comes_from_the_environment(bench, monkeypatch):
    monkeypatch.setenv("MUSTER_NAMESPACE", bench.namespace)
    result = succeeded(bench.job(namespace=None, wait=False, run_id=7))
    assert result["job"]["namespace"] == bench.namespace
    assert bench.stored(result)["spec"]["ttlSecondsAfterFinished"] == 1200


def test_with_no_other_word_the_namespace_is_the_contexts(api, bench, monkeypatch):
    monkeypatch.delenv("MUSTER_NAMESPACE", raising=False)
    kubeconfig = yaml.safe_load(api.kubeconfig.read_text())
    kubeconfig["contexts"][0]["context"]["namespace"] = bench.namespace
    result = bench.job(kubeconfig=kubeconfig, namespace=None, check_mode=True)
    assert succeeded(result)["manifest"]["metadata"]["namespace"] == bench.namespace


def test_later_tasks_of_a_run_go_to_the_node_with_the_cache_unless_it_is_cordoned(bench, stand_in):
    options = {"run_id": "run", "cache": {"key": "maven"}}
    node = succeeded(bench.job("first", **options))["job"]["node"]
    assert succeeded(bench.job("second", **options))["job"]["node"] == node
    assert node in json.dumps(stand_in.started(bench.namespace)[1].spec["affinity"]["nodeAffinity"])
    bench.cluster.patch(path("nodes", node), {"spec": {"unschedulable": True}})
    try:
        third = succeeded(bench.job("third", **options))
    finally:
        bench.cluster.patch(path("nodes", node), {"spec": {"unschedulable": False}})
    assert third["job"]["node"] != node
    assert "empty cache" in third["warnings"][0]


def test_jobs_that_cannot_go_on_are_reported_with_the_cause_and_never_start_later(bench, stand_in, monkeypatch):
    monkeypatch.setitem(startup.GRACE, startup.Outlook.MAY_BE_LATE, 4)
    lines = []
    pending = in_background(
        bench.set,
        {"name": "account", "service_account": "nobody"},
        {"name": "too big", "resources": {"requests": {"cpu": 5000}}, "start_timeout": 8},
        {"name": "claim", "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "absent"}}]},
        {"name": "slow", "env": {"HOLD": 1, "SAY": "still going"}, "timeout": 1},
        {"name": "deleted", "env": {"HOLD": 1}},
        lines=lines,
    )
    until(lambda: "deleted | done" in lines, "it runs")
    bench.cluster.delete(bench.path("jobs", names.job_name("deleted", None, "set")))
    jobs = pending.result()["jobs"]
    failed(jobs["account"], "its pod cannot be created", 'serviceaccount "nobody" not found')
    failed(jobs["too big"], "start_timeout of 8 s", "Insufficient cpu")
    failed(jobs["claim"], 'persistentvolumeclaim "absent" not found')
    failed(jobs["slow"], "ran past its timeout of 1 s", "still going")
    failed(jobs["deleted"], "was deleted before it finished")
    assert any(line.startswith("too big: waiting (Unschedulable)") and "Insufficient cpu" in line for line in lines)

    until(lambda: not bench.list("pods"), "their pods are gone")
    for job in bench.list("jobs"):
        assert {"Failed", "FailureTarget"} & {condition["type"] for condition in job["status"]["conditions"]}
    assert {job["name"]: job["reason"] for job in bench.info(status="failed")["jobs"]} == {
        "account": "FailedCreate",
        "too big": "Unschedulable",
        "claim": "MissingObject",
        "slow": "DeadlineExceeded",
    }
