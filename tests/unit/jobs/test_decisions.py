"""When a job is given up on, what is recorded of it, and what cleaning up removes."""

from dataclasses import replace

import pytest

from ansible_collections.muster.kube.plugins.module_utils._job import cleanup
from ansible_collections.muster.kube.plugins.module_utils._job.following import diagnose, startup
from ansible_collections.muster.kube.plugins.module_utils._job.following.patience import Patience
from ansible_collections.muster.kube.plugins.module_utils._job.following.views import (
    JobSnapshot,
    JobView,
    Notice,
    PodView,
)
from ansible_collections.muster.kube.plugins.module_utils._job.manifests import manifest
from ansible_collections.muster.kube.plugins.module_utils._job.options.spec import JobSpec
from ansible_collections.muster.kube.plugins.module_utils._job.reporting import outcome, outputs
from ansible_collections.muster.kube.plugins.module_utils._job.reporting.outcome import LastTry, Outcome

EPOCH = "1970-01-01T00:00:10Z"
MANIFEST = manifest.build(JobSpec.parse({"name": "work", "namespace": "space", "image": "shop:1"}), manifest.Setting())
JOB = JobView.of({**MANIFEST, "metadata": {**MANIFEST["metadata"], "uid": "job", "creationTimestamp": EPOCH}})
RUNNING = {"running": {"startedAt": EPOCH}}
ENDED = {"terminated": {"exitCode": 0, "finishedAt": EPOCH}}


def pod(state, other=None, **status):
    template = MANIFEST["spec"]["template"]
    states = {"main": state, **({"other": other} if other else {})}
    return PodView.of(
        {
            "metadata": {
                **template["metadata"],
                "name": "pod",
                "namespace": "space",
                "uid": "pod",
                "creationTimestamp": EPOCH,
            },
            "spec": {"nodeName": "worker-1", "containers": [{"name": name, "image": "shop:1"} for name in states]},
            "status": {"containerStatuses": [{"name": name, "state": it} for name, it in states.items()], **status},
        }
    )


def waiting(reason, message=""):
    return pod({"waiting": {"reason": reason, "message": message}})


def given_up(sight_at):
    """The second at which a job is given up on, and why."""
    patience = Patience(300, 3600, 0)
    for now in range(4000):
        snapshot = sight_at(now)
        if cause := patience.give_up(snapshot, startup.obstacles(snapshot), now):
            return now, cause
    raise AssertionError("never")


def event(reason, message=""):
    return Notice(reason, message, ("1970-01-01T00:00:05", 0))


@pytest.mark.parametrize(
    ("seen", "notices", "second", "reason"),
    [
        (waiting("InvalidImageName"), {}, 0, "InvalidImageName"),
        (waiting("ErrImagePull", "shop:1: not found"), {}, 4, "ImagePullFailed"),
        (waiting("ErrImagePull", "i/o timeout"), {}, 300, "ImagePullFailed"),
        (waiting("ErrImagePull", "pull QPS exceeded"), {}, 300, "ImagePullFailed"),
        (waiting("ImagePullBackOff"), {"pod": event("Pulling")}, 300, "ImagePullFailed"),
        (waiting("CreateContainerConfigError", 'secret "x" not found'), {}, 30, "MissingObject"),
        (waiting("ContainerCreating"), {"pod": event("FailedMount", 'configmap "x" not found')}, 30, "MissingObject"),
        (waiting("ContainerCreating"), {"pod": event("FailedMount", "timed out")}, 300, "FailedMount"),
        (waiting("ContainerCreating"), {}, 300, "StartTimeout"),
        (None, {}, 300, "StartTimeout"),
        (pod(RUNNING), {"job": event("FailedCreate", "long ago")}, 3600, "DeadlineExceeded"),
        (pod(ENDED, phase="Failed"), {"job": event("FailedCreate", "long ago")}, 3600, "DeadlineExceeded"),
    ],
)
def test_what_cannot_pass_fails_in_seconds_and_what_may_pass_is_waited_for(seen, notices, second, reason):
    now, cause = given_up(lambda now: JobSnapshot(JOB, (seen,) if seen else (), notices))
    assert (now, cause.reason) == (second, reason)


def test_a_pull_error_that_passes_is_forgiven_and_the_timeout_counts_from_the_start():
    now, cause = given_up(lambda now: JobSnapshot(JOB, (waiting("ErrImagePull", "503") if now < 12 else pod(RUNNING),)))
    assert (now, cause.reason) == (3612, "DeadlineExceeded")


def test_a_back_off_does_not_hide_the_pulls_own_error():
    failure = waiting("ErrImagePull", "failed to resolve reference: 401 Unauthorized")
    _, cause = given_up(
        lambda now: JobSnapshot(JOB, (failure if now < 2 else waiting("ImagePullBackOff", "Back-off"),))
    )
    assert "401 Unauthorized" in cause.sentence()


PULL = 'failed to pull and unpack image "registry:5000/shop-502:503": failed to resolve reference: '
QUOTA = (
    'pods "work" is forbidden: exceeded quota: team, requested: {}, used: cpu=1,memory=1Gi, limited: cpu=2,memory=1Gi'
)


@pytest.mark.parametrize(
    ("words", "second"),
    [
        ("unexpected status from HEAD request to https://registry/v2/shop/manifests/1: 502 Bad Gateway", 300),
        ("unexpected status code https://registry/v2/shop/blobs/sha256:0: 500 Internal Server Error", 300),
        ("429 Too Many Requests - Server message: toomanyrequests: You have reached your pull rate limit", 300),
        ("net/http: TLS handshake timeout", 300),
        ("read tcp 10.0.0.1:500->10.0.0.2:443: read: connection reset by peer", 300),
        ("failed to copy: unexpected EOF", 300),
        ("registry:5000/shop-502:503: not found", 4),
        ("pull access denied, repository does not exist or may require authorization", 15),
        ("unexpected status from HEAD request to https://registry/v2/eof/manifests/500: 403 Forbidden", 15),
        ("dial tcp: lookup regsitry: no such host", 15),
        ("dial tcp 127.0.0.1:1: connect: connection refused", 15),
        ("x509: certificate signed by unknown authority", 15),
    ],
)
def test_a_registrys_own_trouble_is_waited_for_through_the_back_off_and_a_mistake_is_not(words, second):
    failure, back_off = waiting("ErrImagePull", PULL + words), waiting("ImagePullBackOff", "Back-off pulling image")
    now, cause = given_up(lambda now: JobSnapshot(JOB, (back_off if now else failure,)))
    assert (now, cause.detail) == (second, PULL + words)
    # A run that attaches during the back-off has only the event.
    notices = {"pod": event("Failed", f"Failed to pull image: {PULL}{words}")}
    assert given_up(lambda now: JobSnapshot(JOB, (back_off,), notices))[0] == second


@pytest.mark.parametrize(
    ("words", "second"),
    [
        (QUOTA.format("cpu=1500m,memory=1Gi"), 300),
        (QUOTA.format("cpu=1500m,memory=1025Mi"), 4),
        ('pods "work" is forbidden: failed quota: team: must specify cpu for: main', 4),
        ('pods "work" is forbidden: status unknown for quota: team, resources: pods', 300),
        ('Internal error occurred: failed calling webhook "mesh": connect: connection refused', 300),
        ('admission webhook "policy" denied the request: too many requests for GPUs', 4),
        ('pods "work" is forbidden: violates PodSecurity "restricted:latest"', 4),
        ('error looking up service account space/ci: serviceaccount "ci" not found', 30),
        ('pods "work" is forbidden: no PriorityClass with name urgent was found', 30),
        ("etcdserver: request timed out", 300),
    ],
)
def test_a_refused_pod_is_waited_for_only_if_the_refusal_can_pass(words, second):
    assert given_up(lambda now: JobSnapshot(JOB, (), {"job": event("FailedCreate", words)}))[0] == second


def test_a_pull_secret_that_is_missing_gets_the_time_of_any_missing_object():
    denied = waiting("ErrImagePull", PULL + "401 Unauthorized")
    assert given_up(lambda now: JobSnapshot(JOB, (denied,), without_pull_secret=frozenset({"pod"})))[0] == 30


def test_a_lasting_cause_is_timed_from_when_it_follows_one_that_could_pass():
    def seen(now):
        return JobSnapshot(JOB, (waiting("ErrImagePull", PULL + ("502 Bad Gateway" if now < 50 else "not found")),))

    assert given_up(seen)[0] == 54


@pytest.mark.parametrize(("resumed", "second", "reason"), [(250, 3850, "DeadlineExceeded"), (9999, 400, "Queued")])
def test_the_time_that_a_job_is_suspended_counts_as_waiting_to_start(resumed, second, reason):
    first, again = pod(RUNNING), replace(pod(RUNNING), uid="again")

    def seen(now):
        if now < 100:
            return JobSnapshot(JOB, (first,))
        return JobSnapshot(replace(JOB, suspended=now < resumed), (first.as_deleted(), again)[: 1 + (now >= resumed)])

    now, cause = given_up(seen)
    assert (now, cause.reason) == (second, reason)


@pytest.mark.parametrize(
    ("state", "restarts", "second", "words"),
    [
        ("terminated", 0, 15, "has exited once, last with code 1"),
        ("waiting", 2, 0, "has exited 3 times"),
        ("running", 1, 300, "has not passed its startupProbe"),
    ],
)
def test_a_sidecar_that_keeps_exiting_fails_the_job_and_one_that_recovers_is_waited_for(state, restarts, second, words):
    seen = waiting("PodInitializing")
    sidecar = replace(seen.main, name="db", role="sidecar", state=state, restarts=restarts, last_rc=1)
    seen = replace(seen, containers=(sidecar, seen.main))
    now, cause = given_up(lambda now: JobSnapshot(JOB, (seen,)))
    assert (now, seen.telling.name) == (second, "db")
    assert f"sidecar 'db' {words}" in cause.sentence()


@pytest.mark.parametrize(
    ("job", "changes", "status"),
    [
        (JOB, {}, "succeeded"),
        (replace(JOB, containers=("main", "other")), {}, "running"),
        (JOB, {"deleting": True}, "running"),
        (JOB, {"disruption": "drained"}, "running"),
    ],
)
def test_an_exit_decides_unless_the_jobs_own_containers_run_on_or_the_pod_was_told_to_stop(job, changes, status):
    assert outcome.best_known(job, (replace(pod(ENDED, RUNNING), **changes),)).status == status


def test_a_kubelets_eviction_is_told_apart_from_the_kill_that_carries_it_out():
    evicted = pod({"terminated": {"exitCode": 137}}, phase="Failed", reason="Evicted", message="low on memory.")
    assert diagnose.pod_failure(evicted).sentence().startswith("was evicted on node worker-1 (low on memory).")


def test_the_jobs_conditions_decide_over_its_pods_and_its_record():
    stopped = Outcome("failed", "DeadlineExceeded").as_record()
    assert outcome.best_known(replace(JOB, verdict="succeeded", record=stopped), (pod(RUNNING),)).rc == 0
    assert outcome.best_known(JOB, (pod(ENDED, phase="Succeeded"),)).status == "running"
    assert outcome.best_known(replace(JOB, verdict="failed", reason="DeadlineExceeded"), ()).rc == -1


@pytest.mark.parametrize("record", ["", "{", "[]", "7", '{"status": "succeeded", "parts": [7]}', '{"parts": []}'])
def test_a_damaged_record_does_not_undo_a_success(record):
    assert outcome.best_known(replace(JOB, verdict="succeeded", record=record), ()).rc == 0


@pytest.mark.parametrize(("entries", "outputs", "kept"), [(1, 4000, 1), (1000, 10, 1000), (1000, 4000, 0)])
def test_a_record_fits_an_annotation_and_keeps_outputs_before_logs(entries, outputs, kept):
    parts = [LastTry("succeeded", rc=0, outputs="x" * outputs, stdout="é" * 10_000) for _ in range(entries)]
    record = Outcome("succeeded", parts=parts).as_record()
    assert len(record.encode()) < 250_000
    stored = outcome.recorded(replace(JOB, verdict="succeeded", record=record))
    assert [(part.outputs, part.whole) for part in stored.parts] == [("x" * outputs, False)] * kept


@pytest.mark.parametrize("written", ["done", '{"a": NaN}', '"\\ud800"', "[" * 4000, "[" * 65 + "]" * 65, "[1e999]"])
def test_outputs_that_no_result_could_hold_are_left_out(written):
    assert outputs.parse(written) is None


@pytest.mark.parametrize(
    ("job", "seen", "age", "reason"),
    [
        (JOB, pod(RUNNING), 10**6, None),
        (replace(JOB, began=True), waiting("ContainerCreating"), 10**6, None),
        (JOB, waiting("ContainerCreating"), 3599, None),
        (JOB, waiting("ContainerCreating"), 3600, "never_started"),
        (JOB, pod(ENDED, RUNNING), 59, None),
        (JOB, pod(ENDED, RUNNING), 60, "lingering"),
        (replace(JOB, containers=("main", "other")), pod(ENDED, RUNNING), 59, None),
        (replace(JOB, containers=("main", "other")), pod(ENDED, RUNNING), 60, "lingering"),
        (replace(JOB, suspended=True), waiting("ContainerCreating"), 10**6, None),
        (replace(JOB, verdict="failed", finished=5010), pod(ENDED), 8599, None),
        (replace(JOB, verdict="failed", finished=5010), pod(ENDED), 8600, "finished"),
        (replace(JOB, verdict="failed", ours=False), pod(ENDED), 10**6, None),
    ],
)
def test_cleaning_up_waits_its_time_and_spares_what_is_healthy(job, seen, age, reason):
    removals = cleanup.choose([job], {job.uid: (seen,)}, 3600, 10 + age)
    assert [removal.reason for removal in removals] == ([reason] if reason else [])


@pytest.mark.parametrize(("rc", "limit", "hinted"), [(137, "24Mi", True), (137, None, False), (1, "24Mi", False)])
def test_a_kill_that_the_runtime_does_not_explain_points_at_the_memory_limit(rc, limit, hinted):
    seen = pod({"terminated": {"exitCode": rc, "reason": "Error"}}, phase="Failed")
    cause = diagnose.pod_failure(replace(seen, containers=(replace(seen.main, memory_limit=limit),)))
    assert (cause.reason, "memory limit of 24Mi" in cause.sentence()) == ("Error", hinted)
