"""Scheduled jobs against a real API server, which has the last word on what a schedule is."""

import re
from datetime import UTC, datetime

import pytest

from ansible_collections.muster.kube.plugins.module_utils._job import cron_jobs
from ansible_collections.muster.kube.plugins.module_utils._job.options.cron import CronSchedule
from support import until
from support.jobs import failed, succeeded

NIGHTLY = {"command": "true", "schedule": "0 3 * * *"}


@pytest.mark.parametrize(
    ("written", "next_run"),
    [
        ("  0  3 * *\t* ", "2027-01-01T03:00"),
        ("Daily", "2027-01-02T00:00"),
        ("@weekly", "2027-01-03T00:00"),
        ("0 0 ? * 7", "2027-01-03T00:00"),
        ("0 0 * * 6-7", "2027-01-02T00:00"),
        ("*/15 9-17 * FEB mon-fri", "2027-02-01T09:00"),
        ("0 0 */10 * sat", "2027-01-02T00:00"),
    ],
)
def test_schedules_as_people_type_them(bench, written, next_run):
    stored = succeeded(bench.job(**NIGHTLY | {"schedule": written}))["schedule"]["schedule"]
    new_year = datetime(2027, 1, 1, 0, 0, 1, tzinfo=UTC).timestamp()
    assert cron_jobs.next_run(CronSchedule(stored, "UTC", "skip"), new_year).isoformat().startswith(next_run)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"schedule": "0 3 * *"}, "does not have five fields"),
        ({"schedule": "0 0 3 * * *"}, "does not have five fields"),
        ({"schedule": "0 25 * * *"}, "bad hour"),
        ({"schedule": "0 0 31 2 *"}, "would never run"),
        ({"schedule": "0 0 L * *"}, "refuses its CronJob"),
        ({"schedule": "CRON_TZ=UTC 0 3 * * *"}, "Put it in timezone"),
        ({"timezone": "Europe/Pariss"}, "Did you mean 'Europe/Paris'"),
        ({"overlap": "forbid"}, "overlap: "),
        ({"schedule": None, "timezone": "UTC"}, "timezone: applies to a scheduled job"),
        ({"artifacts": ["/out"]}, "artifacts: cannot go with schedule"),
        ({"run_id": "7"}, "run_id: cannot go with schedule"),
        ({"keep_failed": "1h"}, "keep_failed: cannot go with schedule"),
    ],
)
def test_what_cannot_run_so_is_refused_before_anything_is_created(bench, options, words):
    failed(bench.set({"name": "plain", "command": "true"}, {"name": "nightly", **NIGHTLY, **options}), words)
    assert bench.list("jobs") == bench.list("cronjobs") == []


def test_no_job_may_need_a_scheduled_one(bench):
    failed(bench.set({"name": "a", **NIGHTLY}, {"name": "b", "command": "true", "needs": "a"}), "has a schedule")


def test_a_job_gains_a_schedule_has_it_edited_and_loses_it(bench):
    name, lines = "a name that is much longer than any CronJob's may be, by far", []
    succeeded(bench.job(name, command="true"))
    kept = succeeded(bench.job(name, command="true", lines=lines))
    assert re.search(rf"not run, because it succeeded at {kept['succeeded_at']}.*rerun: true", lines[0])

    foreseen = succeeded(bench.job(name, **NIGHTLY, check_mode=True))
    assert (foreseen["changed"], foreseen["diff"]["after"][name]["schedule"], bench.list("cronjobs")) == (
        True,
        "0 3 * * *",
        [],
    )
    assert [succeeded(bench.job(name, **NIGHTLY))["changed"] for _ in range(2)] == [True, False]
    until(lambda: not bench.list("jobs"), "the record of its one run is gone")
    (cron_job,) = bench.list("cronjobs")
    where = bench.path("cronjobs", cron_job["metadata"]["name"])
    bench.cluster.patch(where, {"spec": {"suspend": True, "schedule": "1 1 * * *"}})
    for edit in ({}, {"overlap": "Replace"}, {"overlap": "replace", "timeout": "2h"}):
        result = succeeded(bench.job(name, **NIGHTLY, **edit))
        assert (result["changed"], "suspended" in result["warnings"][0]) == (True, True)
    spec = bench.cluster.get(where)["spec"]
    assert (spec["schedule"], spec["concurrencyPolicy"], spec["suspend"]) == ("0 3 * * *", "Replace", True)

    assert succeeded(bench.job(name, command="true"))["status"] == "succeeded"
    assert bench.list("cronjobs") == []
