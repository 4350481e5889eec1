"""The `job_set` module against a real control plane."""

import json

import pytest

from ansible_collections.muster.kube.plugins.module_utils._job.options import declared
from ansible_collections.muster.kube.plugins.module_utils._job.running import runner
from ansible_collections.muster.kube.plugins.module_utils._labels import POOL_LABEL
from support import until
from support.api_tier import ApiTier
from support.jobs import Bench, failed, in_background, sh, statuses, succeeded
from support.stand_in import StandIn


def test_a_job_starts_when_its_own_needs_have_succeeded_and_gets_their_outputs(bench, stand_in):
    pending = in_background(
        bench.set,
        {"name": "slow", "env": {"HOLD": 1}},
        {"name": "quick", "env": {"OUTPUTS": '{"tag": "$(HOME) $$"}'}},
        {"name": "after quick", "needs": ["quick"]},
        {"name": "after both", "needs": ["slow", "quick"]},
    )
    until(lambda: "after quick" in stand_in.jobs_started(bench.namespace), "it starts, with 'slow' still running")
    assert len(bench.list("jobs")) == 3
    stand_in.release(bench.namespace, "slow")
    assert set(statuses(succeeded(pending.result())).values()) == {"succeeded"}
    inputs = json.loads(stand_in.started(bench.namespace)[-1].env["MUSTER_INPUTS"])
    assert inputs == {"slow": {}, "quick": {"tag": "$(HOME) $$"}}


def test_a_rerun_does_what_is_left_and_what_depends_on_it_and_only_then_do_ttls_start(bench, stand_in):
    def run(first, second, **options):
        before = len(stand_in.started(bench.namespace))
        result = bench.set(
            {"name": "a", "env": first},
            {"name": "b", "env": second, "needs": "a"},
            {"name": "c", "needs": "b"},
            {"name": "apart"},
            run_id="run",
            **options,
        )
        return result, sorted(stand_in.jobs_started(bench.namespace)[before:])

    def ttls():
        return [job["spec"].get("ttlSecondsAfterFinished") for job in bench.list("jobs")]

    result, ran = run({}, {"EXIT": 1})
    failed(result, "1 failed, 1 skipped, 2 succeeded", "job 'b' failed with exit code 1")
    assert (ran, result["jobs"]["c"]["status"], ttls()) == (["a", "apart", "b"], "skipped", [None] * 3)

    result, ran = run({}, {})
    assert (succeeded(result)["changed"], ran) == (True, ["b", "c"])
    assert min(ttls()) == 1200 < max(ttls())

    versions = [job["metadata"]["resourceVersion"] for job in bench.list("jobs")]
    result, ran = run({}, {})
    assert (succeeded(result)["changed"], ran) == (False, [])
    assert versions == [job["metadata"]["resourceVersion"] for job in bench.list("jobs")]

    result, ran = run({"SAY": "changed"}, {}, check_mode=True)
    assert ([name for name, job in result["jobs"].items() if job["changed"]], ran) == (["a", "b", "c"], [])

    result, ran = run({"SAY": "changed"}, {"EXIT": 1})
    assert (ran, ttls()) == (["a", "b"], [None] * 4)
    assert run({"SAY": "changed"}, {})[1] == ["b", "c"]


def test_max_parallel_holds_jobs_back_and_fail_fast_never_starts_them(bench, stand_in):
    jobs = [{"name": "held", "env": {"HOLD": 1}}, {"name": "bad", "env": {"EXIT": 1}}, {"name": "later"}]
    lines = []
    pending = in_background(bench.set, *jobs, max_parallel="2", fail_fast=True, lines=lines)
    until(lambda: any(line.startswith("bad: failed") for line in lines), "one has failed")
    stand_in.release(bench.namespace, "held")
    assert statuses(pending.result()) == {"held": "succeeded", "bad": "failed", "later": "skipped"}
    assert len(bench.list("jobs")) == 2


def test_a_mistake_in_the_last_job_is_refused_before_the_first_is_created(bench):
    for mistake, words in (({"pool": "nowhere"}, "jobs[1].pool"), ({"pod_spec": {"hostNetwerk": True}}, "hostNetwerk")):
        failed(bench.set({"name": "first"}, {"name": "last", "needs": "first", **mistake}), words)
    assert bench.list("jobs") == []


def test_a_job_that_is_not_isolated_runs_here_once_and_joins_the_graph(bench, stand_in, tmp_path, monkeypatch):
    script = f'echo "$MUSTER_ISOLATED $MUSTER_INPUTS" | tee -a {tmp_path}/runs; echo [1] > "$MUSTER_OUTPUTS"'
    jobs = [
        {"name": "before", "env": {"OUTPUTS": "7"}},
        {"name": "here", "isolated": False, "command": sh(script), "needs": "before"},
        {"name": "after", "needs": "here"},
    ]
    for changed in (True, False):
        result = succeeded(bench.set(*jobs))
        assert (result["changed"], result["jobs"]["here"]["stdout"]) == (changed, 'false {"before":7}')
    assert stand_in.jobs_started(bench.namespace) == ["before", "after"]
    assert stand_in.started(bench.namespace)[1].env["MUSTER_INPUTS"] == '{"here":[1]}'

    monkeypatch.setenv("MUSTER_ISOLATE_ALL", "yes")
    succeeded(bench.set(*jobs, run_id="isolated"))
    assert "here" in stand_in.jobs_started(bench.namespace)
    assert len((tmp_path / "runs").read_text().splitlines()) == 1


def test_jobs_that_start_together_share_the_node_of_their_cache(bench, stand_in):
    result = succeeded(bench.set(*({"name": n} for n in range(4)), defaults={"cache": {"key": "shared"}}))
    assert len({job["job"]["node"] for job in result["jobs"].values()}) == 1
    assert sum("nodeAffinity" in pod.spec["affinity"] for pod in stand_in.started(bench.namespace)) == 3


def test_a_full_quota_is_waited_out_while_the_sets_own_pods_fill_it(bench, stand_in):
    bench.create("resourcequotas", "one", spec={"hard": {"pods": "1"}})
    until(lambda: bench.list("resourcequotas")[0]["status"].get("used"), "the quota is in force")
    lines = []
    pending = in_background(bench.set, {"name": "a"}, {"name": "b"}, defaults={"env": {"HOLD": 1}}, lines=lines)
    until(lambda: any("exceeded quota" in line for line in lines), "one waits")
    stand_in.release(bench.namespace, "a", "b")
    assert statuses(succeeded(pending.result())) == {"a": "succeeded", "b": "succeeded"}


def test_a_set_larger_than_the_window_of_unplaced_jobs_gets_through_it(bench, stand_in, monkeypatch):
    monkeypatch.setattr(runner, "MOST_UNPLACED", 2)
    pending = in_background(bench.set, *({"name": n, "env": {"HOLD": 1}} for n in range(5)))
    until(lambda: len(stand_in.started(bench.namespace)) == 5, "all run at once")
    stand_in.release(bench.namespace, *"01234")
    succeeded(pending.result())


def test_demand_is_the_pods_that_declared_jobs_have_yet_to_start(bench):
    common = {"image": "busybox:1", "namespace": bench.namespace, "pool": "not-yet"}
    jobs = [
        {**common, "name": "one", "resources": {"requests": {"cpu": 2}}},
        {**common, "name": "many", "command": "true", "matrix": [{}] * 5, "parallelism": 2},
        {**common, "name": "anywhere", "pool": None},
        {**common, "name": "removed", "state": "absent"},
    ]
    demand = declared.unfinished_pod_specs(bench.cluster, jobs)
    assert [(pool, spec["nodeSelector"]) for pool, spec in demand] == [("not-yet", {POOL_LABEL: "not-yet"})] * 3
    assert demand[0][1]["containers"][0]["resources"] == {"requests": {"cpu": "2"}}


def test_absent_as_a_default_removes_the_whole_set(bench):
    jobs = [{"name": "a"}, {"name": "b", "needs": "a"}]
    succeeded(bench.set(*jobs))
    for changed in (True, False):
        assert succeeded(bench.set(*jobs, defaults={"state": "absent"}))["changed"] == changed
    assert bench.list("jobs") == []


@pytest.mark.full
def test_a_set_of_a_thousand_jobs_runs_each_once(tmp_path):
    # At its default rate limit the controller manager alone would take five minutes.
    unthrottled = {"kube-controller-manager": ["--kube-api-qps=500", "--kube-api-burst=500"]}
    with ApiTier(tmp_path, flags=unthrottled) as api, StandIn(api) as stand_in:
        bench = Bench(api.cluster, api.kubeconfig, "default", image="busybox:1")
        result = succeeded(bench.set(*({"name": f"job {n}"} for n in range(1000))))
        assert [job["stdout"] for job in result["jobs"].values()] == ["done"] * 1000
        assert sorted(stand_in.jobs_started("default")) == sorted(result["jobs"])
