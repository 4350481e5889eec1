"""Sets behind a proxy that breaks requests. They run as an account with only the documented permissions."""

import json
from collections import Counter

import pytest
import yaml

from ansible_collections.muster.kube.plugins.module_utils._clients import watch
from support import until
from support.fault_proxy import FaultProxy
from support.jobs import RULES, failed, in_background, secret, statuses, succeeded

JOB_WATCH, POD_WATCH = r"GET \S+/jobs\?.*watch=1", r"GET \S+/pods\?.*watch=1"
CREATE_JOB = r"POST \S+/jobs\?fieldValidation=Strict$"
DIAMOND = [
    {"name": "top", "env": {"OUTPUTS": '{"n": 1}'}},
    {"name": "left", "needs": ["top"], "env": {"OUTPUTS": '{"n": 2}'}},
    {"name": "right", "needs": ["top"], "env": {"OUTPUTS": '{"n": 3}'}},
    {"name": "bottom", "needs": ["left", "right"]},
]


@pytest.fixture
def proxy(api, bench, monkeypatch):
    monkeypatch.setattr(watch, "WATCH_SECONDS", 2)
    monkeypatch.setattr(watch, "SILENCE", 3)
    bench.grant("runner", [*RULES, {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "create", "delete"]}])
    with FaultProxy(api) as running:
        bench.connection["kubeconfig"] = str(api.token_kubeconfig(bench.namespace, "runner", running.url))
        until(lambda: not bench.info().get("failed"), "the grant is in force")
        yield running
        assert running.unfired == []


def holding(name):
    return [{**job, "env": {**job.get("env", {}), "HOLD": 1}} if job["name"] == name else job for job in DIAMOND]


def assert_each_ran_once(result, bench, stand_in):
    assert statuses(succeeded(result)) == {job["name"]: "succeeded" for job in DIAMOND}
    assert Counter(stand_in.jobs_started(bench.namespace)) == {job["name"]: 1 for job in DIAMOND}
    assert json.loads(stand_in.started(bench.namespace)[-1].env["MUSTER_INPUTS"]) == {
        "left": {"n": 2},
        "right": {"n": 3},
    }
    assert all(job["changed"] and job["stdout"] == "done" for job in result["jobs"].values())


@pytest.mark.parametrize("kinds", [("cut", "gone", 429, 500), ("silent",)], ids=str)
def test_a_set_finishes_through_broken_watches(bench, stand_in, proxy, kinds):
    for kind in kinds:
        proxy.inject(kind, JOB_WATCH)
        proxy.inject(kind, POD_WATCH)
    assert_each_ran_once(bench.set(*DIAMOND), bench, stand_in)


@pytest.mark.parametrize("sign", ["a right that is gone", "a gateway's error"])
def test_the_refusals_of_a_server_that_has_restarted_unseen_are_waited_out(bench, stand_in, proxy, sign):
    if sign == "a gateway's error":
        proxy.inject(503, CREATE_JOB)
    proxy.inject(403, CREATE_JOB, times=3, after=int(sign == "a right that is gone"))
    assert_each_ran_once(bench.set(*DIAMOND), bench, stand_in)


def test_a_job_finishes_behind_a_proxy_that_lets_no_watch_through(bench, proxy):
    proxy.inject(502, "watch=1", times=10**6)
    assert succeeded(bench.job())["stdout"] == "done"
    assert proxy.fired[502]
    proxy.faults.clear()


def test_a_server_that_refuses_everyone_just_after_coming_back_is_waited_for(bench, proxy):
    proxy.inject("lost_reply", CREATE_JOB)
    proxy.inject(403, CREATE_JOB, times=2)
    assert succeeded(bench.job(wait=False))["changed"]
    proxy.inject(403, CREATE_JOB)
    failed(bench.job("refused for good", wait=False), "grant the permission")


def test_a_set_finishes_through_refusals_of_every_kind_of_request(bench, stand_in, proxy):
    for status in (429, 500):
        for pattern in (
            CREATE_JOB,
            "dryRun",
            "PATCH",
            r"GET \S+/jobs\?(?!.*watch)",
            r"GET \S+/pods\?(?!.*watch)",
            "/log",
        ):
            proxy.inject(status, pattern)
    assert_each_ran_once(bench.set(*DIAMOND), bench, stand_in)


def test_a_write_whose_reply_is_lost_takes_effect_once(bench, stand_in, proxy):
    proxy.inject("lost_reply", CREATE_JOB, times=3)
    proxy.inject("lost_reply", r"POST \S+/secrets\?fieldValidation=Strict$")
    proxy.inject("lost_reply", "PATCH", times=2)
    jobs = [*DIAMOND[:3], {**DIAMOND[3], "objects": [secret("login", password="long enough")]}]
    assert_each_ran_once(bench.set(*jobs), bench, stand_in)

    proxy.inject("lost_reply", "DELETE")
    proxy.inject("lost_reply", CREATE_JOB)
    succeeded(bench.set(*jobs[:3], {**jobs[3], "rerun": True}))
    assert stand_in.jobs_started(bench.namespace)[4:] == ["bottom"]


def test_a_token_that_expires_is_replaced_from_the_kubeconfig(api, bench, stand_in, proxy, tmp_path):
    pending = in_background(bench.set, *holding("top"))
    until(lambda: stand_in.started(bench.namespace), "the first job runs")
    with open(bench.connection["kubeconfig"]) as file:
        old = yaml.safe_load(file)["users"][0]["user"]["token"]
    api.token_kubeconfig(bench.namespace, "runner", proxy.url)
    proxy.expired_tokens.add(old)
    stand_in.release(bench.namespace, "top")
    assert_each_ran_once(pending.result(), bench, stand_in)
    assert proxy.fired[401]


def test_credentials_that_cannot_be_renewed_fail_the_task_and_a_rerun_attaches(bench, stand_in, proxy):
    pending = in_background(bench.set, *holding("top"))
    until(lambda: stand_in.started(bench.namespace), "the first job runs")
    with open(bench.connection["kubeconfig"]) as file:
        proxy.expired_tokens.add(yaml.safe_load(file)["users"][0]["user"]["token"])
    assert failed(pending.result(), "Renew the kubeconfig's credentials", "run again to re-attach")["changed"]
    proxy.expired_tokens.clear()
    stand_in.release(bench.namespace, "top")
    succeeded(bench.set(*holding("top")))
    assert len(stand_in.started(bench.namespace)) == len(DIAMOND)


def test_a_log_resumes_without_repeats_or_gaps(bench, stand_in, proxy):
    proxy.inject("cut", "/log.*follow", times=2)
    said, lines = [f"line {n}" for n in range(40)], []
    pending = in_background(bench.job, env={"HOLD": 1, "SAY": "\n".join(said)}, lines=lines)
    until(lambda: "work | line 39" in lines, "the log has been resumed")
    stand_in.started(bench.namespace)[0].say(b"\xff last")
    stand_in.release(bench.namespace, "work")
    assert succeeded(pending.result())["stdout_lines"] == [*said, "\ufffd last"]
    assert [line for line in lines if " | " in line] == [f"work | {line}" for line in (*said, "\ufffd last")]


def test_a_log_that_cannot_be_read_does_not_fail_the_job(bench, proxy):
    proxy.inject(500, "/log", times=4)
    result = succeeded(bench.job())
    assert (result["rc"], result["stdout"], result["stdout_truncated"]) == (0, "", True)
    assert "could not be read" in result["warnings"][0]
    assert succeeded(bench.job())["stdout"] == "done"


def test_requests_are_few(bench, proxy, monkeypatch):
    monkeypatch.setattr(watch, "WATCH_SECONDS", 600)
    monkeypatch.setattr(watch, "SILENCE", 600)
    proxy.requests.clear()
    succeeded(bench.job(wait=False))
    # The second looks for a CronJob, which the job has if it had a schedule before.
    assert [line.split()[0] for line in proxy.requests] == ["GET", "GET", "POST"]
    assert proxy.count("/cronjobs") == 1
    jobs = [{"name": n} for n in range(10)]
    succeeded(bench.set(*jobs))
    assert (proxy.count(JOB_WATCH), proxy.count(POD_WATCH), proxy.count("dryRun")) == (1, 1, 1)
    proxy.requests.clear()
    assert not succeeded(bench.set(*jobs))["changed"]
    assert len([line for line in proxy.requests if "watch=1" not in line]) == 1


def test_a_set_finishes_through_a_restart_of_the_api_server(api, bench, stand_in, proxy):
    pending = in_background(bench.set, *holding("left"))
    until(lambda: len(stand_in.started(bench.namespace)) == 3, "the set is half done")
    until(
        lambda: sum("muster.kube/result" in job["metadata"]["annotations"] for job in bench.list("jobs")) == 2,
        "recorded",
    )
    api.restart_api_server()
    stand_in.release(bench.namespace, "left")
    assert_each_ran_once(pending.result(), bench, stand_in)
