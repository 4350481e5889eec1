"""Jobs that other controllers hold up: quotas, webhooks, registries and queues."""

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._job import names
from ansible_collections.muster.kube.plugins.module_utils._job.following import startup
from support import until
from support.job_webhooks import Denied, Webhook, no_change, queue
from support.jobs import failed, in_background, secret, shown, statuses, succeeded

BAD_GATEWAY = "ErrImagePull: unexpected status from HEAD request to https://127.0.0.1:1/v2/: 502 Bad Gateway"


@pytest.fixture
def impatient(monkeypatch):
    """Any cause that is taken for a lasting one fails the job the moment that it is seen."""
    for outlook in set(startup.Outlook) - {startup.Outlook.CAN_PASS}:
        monkeypatch.setitem(startup.GRACE, outlook, 0)


def set_suspend(bench, value):
    bench.cluster.patch(bench.path("jobs", names.job_name("work")), {"spec": {"suspend": value}})


@pytest.mark.parametrize("resource", ["pods", "count/jobs.batch", "secrets"])
def test_a_quota_that_another_run_holds_is_shown_and_waited_for(bench, impatient, resource):
    bench.quota(**{resource: "1"})
    succeeded(bench.job("other", env={"HOLD": 1}, objects=[secret("other")], wait=False))
    until(lambda: bench.list("pods"), "the other run has its pod")
    lines = []
    pending = in_background(bench.job, objects=[secret("login")], lines=lines)
    shown(lines, "work: waiting (FailedCreate)", "exceeded quota")
    succeeded(bench.job("other", state="absent"))
    succeeded(pending.result())


def test_a_quota_that_stays_full_fails_at_start_timeout_and_check_mode_warns_of_it(bench):
    bench.quota(**{"count/jobs.batch": "1"})
    succeeded(bench.job("other", wait=False))
    assert "would wait for room" in succeeded(bench.job(check_mode=True))["warnings"][0]
    failed(bench.job(start_timeout=1), "start_timeout of 1 s", "exceeded quota", "Free the quota")


def test_what_can_never_be_admitted_is_not_waited_for(bench):
    def deny(pod):
        if pod["metadata"]["labels"][names.NAME_LABEL] == "denied":
            raise Denied("exceeded quota of patience")

    bench.quota(cpu="1")
    jobs = [{"name": "too big", "resources": {"requests": {"cpu": 2}}}, {"name": "no request"}, {"name": "denied"}]
    with Webhook(bench, "pods", deny):
        jobs = in_background(bench.set, *jobs, defaults={"start_timeout": "1h"}).result(timeout=90)["jobs"]
    failed(jobs["too big"], "exceeded quota", "Ask for less")
    failed(jobs["no request"], "must specify cpu", "Change the job")
    failed(jobs["denied"], "denied the request")


@pytest.mark.parametrize("resource", ["pods", "jobs"])
def test_a_webhook_that_is_down_is_shown_and_waited_for(bench, stand_in, impatient, resource):
    lines = []
    with Webhook(bench, resource, no_change) as webhook:
        webhook.down = True
        pending = in_background(bench.job, lines=lines)
        shown(lines, "work: waiting (FailedCreate)", "failed calling webhook")
        webhook.down = False
        assert succeeded(pending.result())["changed"]
    assert len(stand_in.started(bench.namespace)) == 1


def test_a_registry_in_trouble_is_shown_and_waited_for(bench, stand_in, impatient):
    lines = []
    jobs = [{"name": "recovers"}, {"name": "stays down", "start_timeout": 5}]
    pending = in_background(bench.set, *jobs, defaults={"env": {"WAITING": BAD_GATEWAY}}, lines=lines)
    shown(lines, "recovers: waiting (ImagePullFailed)")
    stand_in.release(bench.namespace, "recovers")
    result = failed(pending.result(), "start_timeout of 5 s", "Check the registry")
    assert statuses(result) == {"recovers": "succeeded", "stays down": "failed"}


def test_an_object_that_comes_late_is_waited_for(bench, stand_in, monkeypatch):
    monkeypatch.setitem(startup.GRACE, startup.Outlook.LASTS, 0)
    lines, missing = [], 'CreateContainerConfigError: secret "late" not found'
    jobs = [{"name": "secret", "env": {"WAITING": missing}}, {"name": "account", "service_account": "late"}]
    pending = in_background(bench.set, *jobs, lines=lines)
    shown(lines, "secret: waiting (MissingObject)")
    shown(lines, "account: waiting", "not found")
    bench.create("serviceaccounts", "late")
    stand_in.release(bench.namespace, "secret")
    succeeded(pending.result())


def test_a_sidecar_that_keeps_exiting_fails_the_job_with_its_last_lines(bench):
    sidecar = {"name": "db", "image": "db:1", "startupProbe": {"exec": {"command": ["ready"]}}}
    result = bench.job(sidecars=[{**sidecar, "env": {"EXIT": 1, "SAY": "no such database"}}])
    assert failed(result, "sidecar 'db' has exited", "no such database")["job"]["reason"] == "CrashLoopBackOff"


@pytest.mark.parametrize("objects", [[], [secret("login", password="long enough")]], ids=["plain", "with objects"])
def test_a_queued_job_says_so_and_only_its_queue_resumes_it(bench, objects):
    lines = []
    with Webhook(bench, "jobs", queue):
        started = succeeded(bench.job(objects=objects, wait=False))
        pending = in_background(bench.job, objects=objects, lines=lines)
        shown(lines, "work: waiting (Queued): the queue 'team'")
    assert started["job"]["reason"] == "Queued"
    assert (bench.stored(started)["spec"]["suspend"], len(bench.list("secrets"))) == (True, len(objects))
    assert bench.cleanup(older_than=0)["deleted"] == []
    set_suspend(bench, False)
    succeeded(pending.result())


def test_a_job_that_is_never_let_in_blames_the_queue_and_leaves_it(bench):
    with Webhook(bench, "jobs", queue):
        result = failed(bench.job(start_timeout=1), "is queued: the queue 'team'", "raise start_timeout")
    assert (result["job"]["reason"], bench.list("jobs")) == ("Queued", [])


def test_the_timeout_does_not_run_while_a_job_is_suspended(bench, stand_in):
    lines = []
    pending = in_background(bench.job, env={"HOLD": 1}, timeout=5, lines=lines)
    shown(lines, "work: running")
    set_suspend(bench, True)
    shown(lines, "work: waiting (Queued)")
    # A job with the same timeout, started later, shows when that has passed.
    failed(bench.job("clock", env={"HOLD": 1}, timeout=5), "ran past its timeout")
    stand_in.release(bench.namespace, "work")
    set_suspend(bench, False)
    succeeded(pending.result())


def test_a_half_done_job_stays_in_its_queue_for_the_next_run(bench, stand_in):
    options = {"command": "true", "matrix": [{}] * 2, "parallelism": 1}

    def preempt(pod):
        if pod["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"] == "1":
            set_suspend(bench, True)
            raise Denied("preempted")

    with Webhook(bench, "pods", preempt):
        succeeded(bench.job(wait=False, **options))
        until(
            lambda: (job := bench.list("jobs")[0])["spec"]["suspend"] and job["status"].get("succeeded"), "it is held"
        )
    failed(bench.job(start_timeout=1, **options), "is queued", "run again to re-attach")
    set_suspend(bench, False)
    succeeded(bench.job(**options))
    assert [pod.index for pod in stand_in.started(bench.namespace)] == ["0", "1"]


def test_a_scheduling_gate_is_named(bench):
    with Webhook(bench, "pods", lambda pod: pod["spec"].update(schedulingGates=[{"name": "queue.example/admission"}])):
        failed(bench.job(start_timeout=4), "is queued", "queue.example/admission")


def test_the_api_servers_warnings_are_shown_once_and_in_check_mode_too(bench):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    bench.cluster.patch(path("namespaces", bench.namespace), {"metadata": {"labels": labels}})
    (warning,) = until(lambda: succeeded(bench.job(check_mode=True))["warnings"], "the label is in force")
    assert "job 'work': would violate PodSecurity \"restricted:latest\"" in warning
    assert len(succeeded(bench.set({"name": "a"}, {"name": "b"}, defaults={"wait": False}))["warnings"]) == 1


def test_a_webhooks_warning_shows_no_variables_value(bench):
    with Webhook(bench, "jobs", lambda job: ['"a private value" looks odd']):
        result = bench.job(check_mode=True, env={"SETTING": "a private value"})
    assert result["warnings"] == ["The API server warns about job 'work': \"********\" looks odd"]
