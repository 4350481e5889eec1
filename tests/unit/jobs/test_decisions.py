"""When a job is given up on, what is recorded of it, and what cleaning up removes."""

from dataclasses import replace

import pytest

from ansible_collections.muster.kube.plugins.module_utils._job import cleanup, diagnose, manifest, outcome
from ansible_collections.muster.kube.plugins.module_utils._job.outcome import Outcome, Part
from ansible_collections.muster.kube.plugins.module_utils._job.spec import JobSpec
from ansible_collections.muster.kube.plugins.module_utils._job.views import JobSnapshot, JobView, Notice, PodView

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


def given_up(sight_at, busy_until=-100):
    """The second at which a job is given up on, and why."""
    patience = diagnose.Patience(300, 3600, 0)
    for now in range(4000):
        snapshot = sight_at(now)
        if cause := patience.give_up(snapshot, diagnose.obstacles(snapshot, busy_until), now):
            return now, cause
    raise AssertionError("never")


def event(reason, message=""):
    return Notice(reason, message, ("1970-01-01T00:00:05", 0), 0)


@pytest.mark.parametrize(
    ("seen", "notices", "second", "reason"),
    [
        (waiting("InvalidImageName"), {}, 0, "InvalidImageName"),
        (waiting("ErrImagePull", "shop:1: not found"), {}, 4, "ImagePullFailed"),
        (waiting("ErrImagePull", "i/o timeout"), {}, 15, "ImagePullFailed"),
        (waiting("ErrImagePull", "pull QPS exceeded"), {}, 300, "ImagePullFailed"),
        (waiting("ImagePullBackOff"), {"pod": event("Pulling")}, 300, "ImagePullFailed"),
        (waiting("CreateContainerConfigError", 'secret "x" not found'), {}, 4, "MissingObject"),
        (waiting("ContainerCreating"), {"pod": event("FailedMount", 'configmap "x" not found')}, 4, "MissingObject"),
        (waiting("ContainerCreating"), {"pod": event("FailedMount", "timed out")}, 300, "FailedMount"),
        (waiting("ContainerCreating"), {}, 300, "StartTimeout"),
        (None, {"job": event("FailedCreate", "exceeded quota")}, 4, "FailedCreate"),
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


def test_a_quota_that_the_tasks_own_pods_fill_is_waited_for():
    assert (
        given_up(lambda now: JobSnapshot(JOB, (), {"job": event("FailedCreate", "exceeded quota")}), busy_until=0)[0]
        == 300
    )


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
    parts = [Part("succeeded", rc=0, outputs="x" * outputs, stdout="é" * 10_000) for _ in range(entries)]
    record = Outcome("succeeded", parts=parts).as_record()
    assert len(record.encode()) < 250_000
    stored = outcome.recorded(replace(JOB, verdict="succeeded", record=record))
    assert [(part.outputs, part.whole) for part in stored.parts] == [("x" * outputs, False)] * kept


@pytest.mark.parametrize("written", ["done", '{"a": NaN}', '"\\ud800"', "[" * 4000])
def test_outputs_that_no_result_could_hold_are_left_out(written):
    assert outcome.parse_outputs(written) is None


@pytest.mark.parametrize(
    ("job", "seen", "age", "reason"),
    [
        (JOB, pod(RUNNING), 10**6, None),
        (replace(JOB, began=True), waiting("ContainerCreating"), 10**6, None),
        (JOB, waiting("ContainerCreating"), 3599, None),
        (JOB, waiting("ContainerCreating"), 3600, "never_started"),
        (JOB, pod(ENDED, RUNNING), 59, None),
        (JOB, pod(ENDED, RUNNING), 60, "lingering"),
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
