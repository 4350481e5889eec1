"""`job_info` and `job_cleanup` against a real control plane."""

from support import until
from support.jobs import failed, statuses, succeeded


def test_info_lists_jobs_with_their_pods_by_each_filter(bench):
    bench.set({"name": "Good one", "run_id": "Run #1", "env": {"OUTPUTS": "[1]"}}, {"name": "bad", "env": {"EXIT": 2}})
    bench.create(
        "jobs", "theirs", spec={"suspend": True, "template": bench.job(check_mode=True)["manifest"]["spec"]["template"]}
    )

    def names(**filters):
        return sorted(succeeded(bench.info(query="[].name", **filters))["result"])

    assert names() == ["Good one", "bad"]
    assert names(run_id="Run #1") == names(name="Good one") == names(status="Succeeded") == ["Good one"]
    assert names(pool="other") == names(status="running") == []
    assert "Good one" in names(namespace="*", all_namespaces=True)
    (bad,) = bench.info(name="bad")["jobs"]
    assert (bad["rc"], bad["reason"], bad["set"], bad["pods"][0]["phase"]) == (2, "Error", "set", "Failed")
    assert names(name=bad["job_name"]) == ["bad"]
    failed(bench.info(status="done"), "status: 'done' is not allowed")


def test_cleanup_removes_what_is_left_over_and_keeps_records_and_running_jobs(bench, stand_in):
    jobs = [
        {"name": "record", "env": {"OUTPUTS": '{"kept": true}'}},
        {"name": "of a run", "run_id": "run", "ttl": "never"},
        {"name": "failed", "env": {"EXIT": 1}},
        {"name": "running", "env": {"HOLD": 1}},
        {"name": "never started", "resources": {"requests": {"cpu": 5000}}},
        {"name": "orphan", "env": {"HOLD": 1}},
    ]
    started = succeeded(bench.set(*jobs, defaults={"wait": False}))["jobs"]
    job_name = {name: entry["job"]["name"] for name, entry in started.items()}
    settled = ["failed", "pending", "running", "running", "succeeded", "succeeded"]
    until(lambda: sorted(bench.info(query="[].status")["result"]) == settled, "each has got as far as it will")
    assert bench.cleanup()["deleted"] == []
    bench.cluster.delete(bench.path("jobs", job_name["orphan"]), propagation="Orphan")
    until(lambda: len(bench.list("jobs")) == 5, "the orphan's Job is gone")

    predicted = bench.cleanup(older_than=0, check_mode=True)
    assert len(bench.list("jobs")) == 5
    result = succeeded(bench.cleanup(older_than=0))
    assert (result["changed"], result["deleted"]) == (True, predicted["deleted"])
    assert sorted((item["kind"], item["name"][:6], item["reason"]) for item in result["deleted"]) == [
        ("Job", "failed", "finished"),
        ("Job", "never-", "never_started"),
        ("Pod", "of-a-r", "finished"),
        ("Pod", "orphan", "orphaned"),
        ("Pod", "record", "finished"),
    ]
    until(lambda: len(bench.list("pods")) == 1, "only the running job's pod is left")
    assert not bench.cleanup(older_than=0)["changed"]

    again = succeeded(bench.set(*jobs[:2]))
    assert (again["changed"], statuses(again)) == (False, {"record": "succeeded", "of a run": "succeeded"})
    assert again["jobs"]["record"]["outputs"] == {"kept": True}
    assert stand_in.jobs_started(bench.namespace).count("record") == 1
