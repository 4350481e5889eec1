"""Scheduled jobs that really fire, and reading logs afterwards."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from support import until
from support.jobs import secret, sh, succeeded
from support.lab import IMAGE

#: Neither its hour nor its minute is that of UTC.
ZONE = "Asia/Kathmandu"


def test_a_schedule_fires_in_its_time_zone_and_a_failed_last_run_is_a_warning(lab, bench):
    due = (datetime.now(ZoneInfo(ZONE)) + timedelta(seconds=70)).replace(second=0, microsecond=0)
    when = {"schedule": f"{due.minute} {due.hour} * * *", "timezone": ZONE.lower()}
    jobs = [{"name": "good", "command": sh("echo swept")}, {"name": "bad", "command": sh("echo jammed; exit 4")}]
    jobs = [*(job | when for job in jobs), {"name": "elsewhere", "command": "true", **when, "timezone": "UTC"}]
    assert succeeded(bench.set(*jobs))["jobs"]["good"]["schedule"]["next_run"] == due.isoformat()
    assert bench.list("jobs") == []

    def last():
        return {each["name"]: each["last_status"] for each in bench.info()["schedules"]}

    until(lambda: last() == {"good": "succeeded", "bad": "failed", "elsewhere": None}, "two have run", 120)
    found = bench.info(logs=True)
    assert {job["name"]: (job["scheduled"], job["rc"], job["logs"][0]["text"]) for job in found["jobs"]} == {
        "good": (True, 0, "swept"),
        "bad": (True, 4, "jammed"),
    }
    again = succeeded(bench.set(*jobs))
    status = lab.play("muster.kube.status").succeeds().output
    for said in (" ".join(found["warnings"]), " ".join(again["warnings"]), status):
        assert ("scheduled job 'bad'" in said, "scheduled job 'good'" in said) == (True, False)
    assert (due + timedelta(days=1)).isoformat() in status
    assert (again["changed"], bench.cleanup(older_than=0)["changed"], len(bench.list("pods"))) == (False, False, 2)
    succeeded(bench.set(*({"name": job["name"], "state": "absent"} for job in jobs)))
    until(lambda: not (bench.list("cronjobs") or bench.list("jobs") or bench.list("pods")), "all is gone")


def test_job_info_has_the_logs_of_sidecars_too_and_masks_them(bench):
    sidecar = {"name": "proxy", "image": IMAGE, "command": sh("echo up with $WORD; exec sleep 999")}
    sidecar["env_from"] = [{"secretRef": {"name": "login"}}]
    succeeded(
        bench.job(command=sh("sleep 1; echo done"), sidecars=[sidecar], objects=[secret("login", WORD="hunter22")])
    )
    (job,) = bench.info(logs=True)["jobs"]
    assert {log["container"]: log["text"] for log in job["logs"]} == {"proxy": "up with ********", "main": "done"}
    bench.cleanup(older_than=0)
    until(lambda: not bench.list("pods"), "its pod is gone")
    assert [log["text"] for log in bench.info(logs=True)["jobs"][0]["logs"]] == ["done"]
