"""No command runs twice: not after a kill, not beside a second run, and not after an upgrade."""

import os
import signal
import subprocess
import tarfile

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import Cluster
from ansible_collections.muster.kube.plugins.module_utils._job import names
from ansible_collections.muster.kube.plugins.module_utils._job.running import claims
from ansible_collections.muster.kube.plugins.module_utils._processes import started
from support import ROOT, until
from support.ansible import Run, descendants, on_localhost
from support.job_webhooks import Denied, Webhook, mesh
from support.jobs import failed, in_background, secret, sh, shown, statuses, succeeded

EARLIER_RELEASES = ("ae357a0", "050cd54")


@pytest.fixture
def runs(tmp_path):
    """The file in which the local command notes each of its starts."""
    (tmp_path / "runs").touch()
    return tmp_path / "runs"


def local(runs, then="true", **options):
    return {"name": "here", "isolated": False, "command": sh(f"echo run >> {runs}; echo started; {then}"), **options}


def until_told(runs):
    return f"until [ -e {runs}.go ]; do sleep 0.1; done"


def playbook(bench, *jobs, **keywords):
    options = {**bench.connection, "name": "set", "defaults": bench.defaults, "jobs": jobs}
    return on_localhost({"muster.kube.job_set": options, **keywords})


def end_only_the_playbook(run, number):
    """Signals ansible-playbook alone, and waits until all that it had started is gone too."""
    family = {pid: started(pid) for pid in descendants(run.process.pid)}
    assert len(family) > 1

    def alive():
        return [pid for pid, start in family.items() if start and started(pid) == start]

    os.kill(run.process.pid, number)
    run.process.wait(30)
    try:
        until(lambda: not alive(), "the playbook's worker has ended", 30)
    finally:
        for pid in alive():
            os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("number", "keywords"),
    [(signal.SIGKILL, {}), (signal.SIGHUP, {}), (signal.SIGKILL, {"environment": {"FORCES": "a module"}})],
    ids=["kill -9", "hang-up", "kill -9 as a module"],
)
def test_work_ends_with_its_playbook_and_the_next_run_does_the_rest_once(bench, stand_in, runs, number, keywords):
    jobs = [{"name": "first", "env": {"HOLD": 1}}, local(runs, needs="first")]
    run = Run(playbook(bench, *jobs, **keywords))
    until(lambda: stand_in.started(bench.namespace), "the first job runs")
    end_only_the_playbook(run, number)
    stand_in.release(bench.namespace, "first")
    assert runs.read_text() == ""
    succeeded(bench.set(*jobs))
    assert (runs.read_text(), stand_in.jobs_started(bench.namespace)) == ("run\n", ["first"])


def test_a_command_that_was_killed_runs_again_only_when_the_user_says_so(bench, runs):
    job = local(runs, until_told(runs))
    run = Run(playbook(bench, job))
    run.wait_for("here | started")
    end_only_the_playbook(run, signal.SIGKILL)
    runs.with_suffix(".go").touch()
    assert bench.cleanup(older_than=0)["deleted"] == []
    for _ in range(2):
        result = failed(bench.set(job, {"name": "after", "needs": "here"}), "nobody knows", "set rerun or retries")
        assert statuses(result) == {"here": "failed", "after": "skipped"}
    assert bench.info(query="[].reason")["result"] == ["OutcomeUnknown"]
    assert runs.read_text() == "run\n"
    assert "runs again" in succeeded(bench.set({**job, "rerun": True}))["warnings"][0]
    assert runs.read_text() == "run\n" * 2


def test_a_claim_from_another_controller_holds_until_it_expires_and_can_be_counted_as_done(bench, runs):
    def annotate(notes):
        bench.cluster.patch(
            bench.path("jobs", names.job_name("here", None, "set")), {"metadata": {"annotations": notes}}
        )

    def claim(age):
        return claims.Claim("elsewhere/1/machine/birth", "token", bench.cluster.now() - age).as_note()

    succeeded(bench.set(local(runs)))
    annotate({names.CLAIM_NOTE: claim(0), names.RESULT_NOTE: None, names.VERDICT_NOTE: None})
    lines = []
    pending = in_background(bench.set, local(runs), lines=lines)
    shown(lines, "another run has started it, on elsewhere")
    annotate({names.CLAIM_NOTE: claim(claims.EXPIRY + 1)})
    failed(pending.result(), "started on elsewhere by a run that died", f"{names.CLAIM_NOTE}-")
    annotate({names.CLAIM_NOTE: None})
    assert (succeeded(bench.set(local(runs)))["changed"], runs.read_text()) == (False, "run\n")


@pytest.mark.parametrize("rc", [0, 3])
def test_runs_at_the_same_time_share_one_result(bench, stand_in, runs, monkeypatch, rc):
    monkeypatch.setattr(claims, "RENEW_EVERY", 0.2)
    # These runs are threads, and the kubernetes package cannot read a kubeconfig from several at once.
    monkeypatch.setattr(Cluster, "connect", lambda _params: bench.cluster)
    here = local(runs, f'{until_told(runs)}; echo 7 > "$MUSTER_OUTPUTS"; exit {rc}', needs="first")
    jobs = [{"name": "first", "objects": [secret("login")]}, here, {"name": "last", "needs": "here"}]
    lines = []
    pending = [in_background(bench.set, *jobs, lines=lines) for _ in range(3)]

    def two_wait():
        assert not [each.result() for each in pending if each.done()]
        return sum("another run has started it" in line for line in lines) == 2

    until(two_wait, "two of the three wait")

    def claim():
        return bench.cluster.get(bench.path("jobs", names.job_name("here", None, "set")))["metadata"]["annotations"][
            names.CLAIM_NOTE
        ]

    first_claim = claim()
    until(lambda: claim() != first_claim, "the claim is renewed")
    runs.with_suffix(".go").touch()
    results = [each.result()["jobs"]["here"] for each in pending]
    assert [(result["rc"], result["stdout"], result["outputs"]) for result in results] == [(rc, "started", 7)] * 3
    assert (runs.read_text(), sum(result["changed"] for result in results)) == ("run\n", 1)
    assert stand_in.jobs_started(bench.namespace) == (["first"] if rc else ["first", "last"])
    # As in the cluster, a failure is run again and a success is not.
    bench.set(*jobs)
    assert runs.read_text() == "run\n" * (2 if rc else 1)


def test_two_playbooks_at_once_run_the_command_once(bench, runs):
    both = [Run(playbook(bench, local(runs, until_told(runs)))) for _ in range(2)]
    try:
        until(lambda: any("another run has started it" in run.output for run in both), "one waits for the other")
    finally:
        runs.with_suffix(".go").touch()
    assert (sorted(run.succeeds().changed for run in both), runs.read_text()) == ([0, 1], "run\n")


def test_a_changed_command_waits_for_the_one_that_is_running(bench, runs):
    lines = []
    first = in_background(bench.set, local(runs, f"{until_told(runs)}; echo end >> {runs}"), lines=lines)
    shown(lines, "here | started")
    second = in_background(bench.set, local(runs), lines=lines)
    shown(lines, "another run has started it")
    runs.with_suffix(".go").touch()
    succeeded(first.result())
    assert (succeeded(second.result())["changed"], runs.read_text()) == (True, "run\nend\nrun\n")


def test_the_ttl_of_a_local_commands_record_counts_from_the_commands_end(bench, runs):
    succeeded(bench.set(local(runs, "sleep 3"), run_id="run"))
    assert bench.list("jobs")[0]["spec"]["ttlSecondsAfterFinished"] > 1201


def test_a_local_command_whose_record_a_policy_refuses_runs_only_if_it_may_run_every_time(bench, runs):
    def deny(_job):
        raise Denied("only images from our registry")

    with Webhook(bench, "jobs", deny):
        failed(bench.set(local(runs)), "every run would run it", "only images from our registry", "rerun: true")
        assert runs.read_text() == ""
        succeeded(bench.set(local(runs, rerun=True)))
    assert runs.read_text() == "run\n"


@pytest.fixture(params=EARLIER_RELEASES)
def earlier_collection(request, tmp_path):
    archive, collection = tmp_path / "earlier.tar", tmp_path / "earlier/ansible_collections/muster/kube"
    command = ["git", "-C", ROOT, "archive", "-o", archive, request.param, "plugins", "meta", "galaxy.yml"]
    if subprocess.run(command, check=False).returncode:
        pytest.skip(f"this checkout's history lacks {request.param}")
    with tarfile.open(archive) as files:
        files.extractall(collection)
    return tmp_path / "earlier"


def test_jobs_that_finished_under_the_earlier_release_are_recognised(bench, stand_in, runs, earlier_collection):
    with Webhook(bench, "pods", lambda pod: mesh()(pod) if pod["metadata"].get("name") == "shop" else None):
        bench.create("pods", "shop", spec={"containers": [{"name": "app", "image": "shop:1"}], "schedulerName": "none"})
    password = {"objects": [secret("login", password="s3cret-value")], "env": {"OUTPUTS": '{"s3cret-value": 1}'}}
    jobs = [
        {"name": "plain", "env": {"OUTPUTS": "[1]"}, "retries": 1, "cache": {"key": "work"}},
        {"name": "secret", **password, "cache": {"mount_path": "/work"}, "run_id": "run", "ttl": "never"},
        {"name": "matrix", "command": "true", "matrix": [{"N": 1}, {"N": 2}]},
        {"name": "clone", "from_pod": "shop", "container": "app", "pod_spec": {"schedulerName": None}},
        local(runs, needs="plain"),
        {"name": "last", "needs": ["here", "matrix"], "sidecars": [{"name": "db", "image": "db:1"}]},
    ]
    Run(playbook(bench, *jobs), env={"ANSIBLE_COLLECTIONS_PATH": earlier_collection}).succeeds()
    before = stand_in.started(bench.namespace)
    assert len(before) == 6
    assert not any("automountServiceAccountToken" in pod.spec for pod in before)

    assert not succeeded(bench.set(*jobs, check_mode=True))["changed"]
    result = succeeded(bench.set(*jobs))
    assert (result["changed"], result["warnings"], result["jobs"]["plain"]["outputs"]) == (False, [], [1])
    assert (stand_in.started(bench.namespace), runs.read_text()) == (before, "run\n")
    assert bench.info(query="[].status")["result"] == ["succeeded"] * len(jobs)
    assert bench.info(name="secret")["jobs"][0]["outputs"] == {"********": 1}

    bench.cleanup(older_than=0)
    until(lambda: not bench.list("pods", names.OURS), "the pods are gone")
    result = succeeded(bench.set(*jobs, unmasked=True))
    assert (result["changed"], result["jobs"]["secret"]["outputs"]) == (False, {"s3cret-value": 1})
