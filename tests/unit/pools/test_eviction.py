import re

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clock import format_time
from ansible_collections.muster.kube.plugins.module_utils._errors import InputError
from ansible_collections.muster.kube.plugins.module_utils._pool import eviction
from ansible_collections.muster.kube.plugins.module_utils._pool.eviction import TERMINATING, Target
from ansible_collections.muster.kube.plugins.module_utils._pool.options import policy
from ansible_collections.muster.kube.plugins.module_utils._pool.options.spec import PoolSpec
from ansible_collections.muster.kube.plugins.module_utils._pool.pods import AUTOSCALER, Pod

SCRATCH = [{"name": "tmp", "emptyDir": {}}]


def pod(owner="apps/v1 ReplicaSet", phase="Running", grace_ends=None, volumes=(), **annotations):
    """Each further keyword is an annotation of the cluster autoscaler."""
    version, _, kind = owner.partition(" ")
    metadata = {
        "ownerReferences": [{"apiVersion": version, "kind": kind, "controller": True}] if owner else [],
        "annotations": {AUTOSCALER + key.replace("_", "-"): value for key, value in annotations.items()},
        "deletionTimestamp": grace_ends and format_time(grace_ends),
    }
    return Pod.from_api({"metadata": metadata, "spec": {"volumes": volumes}, "status": {"phase": phase}})


def drain_policy(**options):
    return PoolSpec.parse({"name": "a", "size": 1, "drain": options}).drain


def target(scale_down=False, **options):
    return Target(drain_policy(**options), ready=True, dead=False, scale_down=scale_down)


@pytest.mark.parametrize(
    ("subject", "in_a_roll", "in_a_scale_down"),
    [
        (pod(), True, True),
        (pod(phase="Succeeded"), False, False),
        (pod(phase="Succeeded", grace_ends=100), True, True),
        (pod(phase="Failed", grace_ends=100), True, True),
        (pod("apps/v1 DaemonSet"), False, False),
        (pod("apps/v1 DaemonSet", enable_ds_eviction="true"), False, True),
        (pod("apps.kruise.io/v1alpha1 DaemonSet"), True, True),
        (pod("apps.kruise.io/v1alpha1 DaemonSet", enable_ds_eviction="false"), True, False),
        (pod(enable_ds_eviction="false"), True, True),
    ],
)
def test_which_pods_must_leave(subject, in_a_roll, in_a_scale_down):
    assert eviction.must_leave(subject) == in_a_roll
    assert eviction.must_leave(subject, scale_down=True) == in_a_scale_down


@pytest.mark.parametrize(
    "subject",
    [
        pod("", safe_to_evict="true"),
        pod(volumes=SCRATCH, safe_to_evict="true"),
        pod(volumes=SCRATCH, safe_to_evict_local_volumes="other, tmp"),
        pod(volumes=SCRATCH, daemonset_pod="true"),
        pod(volumes=[{"name": "shm", "emptyDir": {"medium": "Memory"}}]),
    ],
)
def test_only_a_scale_down_may_lose_what_the_autoscaler_may(subject):
    assert eviction.losses(subject, target(scale_down=True)) == []
    assert len(eviction.losses(subject, target())) == 1


@pytest.mark.parametrize(
    ("subject", "node", "elapsed", "remedy"),
    [
        (pod("batch/v1 Job"), target(), 599, "set drain.evict_jobs_after"),
        (pod("batch.volcano.sh/v1alpha1 Job"), target(), 0, "set drain.evict_jobs_after"),
        (pod("batch/v1 Job"), target(evict_jobs_after=60), 59, "Let the Job end"),
        (pod("batch/v1 Job"), target(evict_jobs_after=60), 60, None),
        (pod("batch/v1 Job"), target(evict_jobs_after=0), 0, None),
        (pod("batch/v1 Job", volumes=SCRATCH), target(evict_jobs_after=0), 0, "needs drain.delete_emptydir_data"),
        (pod("batch/v1 Job", volumes=SCRATCH), target(evict_jobs_after=0, delete_emptydir_data=True), 0, None),
        (pod("batch/v1 Job", safe_to_evict="true"), target(), 0, "Let the Job end"),
        (pod("batch/v1 Job", safe_to_evict="true"), target(scale_down=True), 0, None),
        (pod("batch/v1 Job"), target(scale_down=True, evict_jobs_after=0), 0, "Run again"),
    ],
)
def test_a_jobs_pod_is_evicted_only_with_consent(subject, node, elapsed, remedy):
    wait = eviction.wait_for_job(subject, node, elapsed)
    assert remedy in wait.remedy if remedy else wait is None


def test_a_pod_is_stuck_only_after_its_grace_period_and_skipped_only_after_the_limit():
    leaving, patient = pod(grace_ends=100), drain_policy(skip_terminating_after=30)
    assert eviction.wait_for_deletion(leaving, 99) == TERMINATING
    assert "drain.skip_terminating_after" in eviction.wait_for_deletion(leaving, 100).remedy
    assert [eviction.given_up(leaving, patient, now) for now in (129, 130)] == [False, True]
    assert not eviction.given_up(leaving, drain_policy(), 10**9)
    assert not eviction.given_up(pod(), patient, 10**9)


@pytest.mark.parametrize(
    ("status", "message", "details", "remedy"),
    [
        (404, 'admission webhook "a" denied the request without explanation', {}, "Do what the denial asks"),
        (422, "pods \"a\" is forbidden: ValidatingAdmissionPolicy 'p' denied request: no", {}, "Do what the denial"),
        (403, "pdb disruptions allowed is negative", {"kind": "poddisruptionbudget"}, "relax the budget"),
        (403, "being terminated", {"causes": [{"reason": "NamespaceTerminating"}]}, TERMINATING.remedy),
        (404, 'pods "a" not found', {}, TERMINATING.remedy),
        (429, "Too many requests", {}, "control plane's health"),
        (403, 'User "a" cannot create resource "pods/eviction"', {"kind": "pods"}, None),
        (400, "not a Eviction object", {}, None),
    ],
)
def test_a_refused_eviction_is_waited_for_only_if_that_can_help(status, message, details, remedy):
    wait = eviction.wait_after_refusal(status, message, details)
    assert remedy in wait.remedy if remedy else wait is None


def test_a_long_denial_is_cut_short():
    wait = eviction.wait_after_refusal(400, 'admission webhook "a" denied the request: ' + "x" * 9000, {})
    assert len(wait.what) < 500


@pytest.mark.parametrize(
    ("kept", "awaited"), [([], ["a", "b"]), (["a", "c"], ["b"]), (["a", None], []), ([None], ["a", "b"])]
)
def test_volumes_of_pods_that_stay_are_not_waited_for(kept, awaited):
    assert eviction.still_to_detach({"a", "b"}, kept) == awaited


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"evict_jobs_after": "10m"}, "drain.evict_jobs_after: 600s is not less than timeout (600s)"),
        ({"skip_volumes_after": 60, "timeout": 30}, "drain.skip_volumes_after: 60s is not less than timeout (30s)"),
        ({"skip_terminating_after": False}, "To set no limit, write never."),
        ({"skip_terminating_after": -1}, "drain.skip_terminating_after: '-1' is not a duration"),
    ],
)
def test_a_bad_limit_is_refused_by_name(options, words):
    with pytest.raises(InputError, match=re.escape(words)):
        drain_policy(**options)


def test_the_limits_are_stored_as_they_parse():
    assert policy.as_option(drain_policy(evict_jobs_after="Never")) == policy.as_option(drain_policy())
    limited = drain_policy(evict_jobs_after=0, skip_terminating_after="1h")
    assert drain_policy(**policy.as_option(limited)) == limited != drain_policy()
