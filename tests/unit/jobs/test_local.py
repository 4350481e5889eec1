"""Jobs with `isolated: false`, where no cluster is configured."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.credentials import kubeconfig
from ansible_collections.muster.kube.plugins.modules import job_set
from support import COLLECTIONS, until
from support.ansible import call
from support.jobs import failed, sh, statuses, succeeded


@pytest.fixture(autouse=True)
def no_cluster(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("KUBE", "K8S_AUTH_", "MUSTER_ISOLATE"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)


def is_dead(pid_file):
    try:
        return not Path("/proc", pid_file.read_text().strip(), "cmdline").read_bytes()
    except (FileNotFoundError, ProcessLookupError):
        return True


def run(*jobs, **options):
    return call(job_set.MODULE, name="set", jobs=list(jobs), defaults={"isolated": False, "image": "x"}, **options)


def test_commands_get_their_variables_directory_and_inputs(tmp_path):
    result = run(
        {
            "name": "a",
            "command": sh('echo 7 > "$MUSTER_OUTPUTS"; echo "$V" >&2; pwd'),
            "env": {"V": "$(X) $$"},
            "working_dir": "~",
        },
        {"name": "b", "command": "printenv MUSTER_INPUTS", "needs": "a"},
    )
    assert succeeded(result)["jobs"]["a"]["stdout_lines"] == ["$(X) $$", str(tmp_path.resolve())]
    assert result["jobs"]["b"]["stdout"] == '{"a":7}'


def test_failures_are_reported_as_in_the_cluster_and_a_timeout_ends_the_children_too(tmp_path):
    result = run(
        {"name": "exit", "command": sh(f"echo try >> {tmp_path}/tries; echo broke; exit 3"), "retries": 1},
        {"name": "missing", "command": "no-such-program"},
        {"name": "slow", "command": sh(f"sleep 600 & echo $! > {tmp_path}/pid; wait"), "timeout": 2},
        {"name": "after", "command": "true", "needs": "exit"},
        {"name": "garbled", "command": sh('echo done > "$MUSTER_OUTPUTS"')},
        {"name": "unfed", "command": "true", "needs": "garbled"},
    )
    failed(result["jobs"]["unfed"], "cannot be given the outputs of job 'garbled': they are not JSON")
    failed(result, "exit code 3", "broke", "no-such-program: No such file", "ran past its timeout of 2 s")
    assert statuses(result)["after"] == "skipped"
    assert "not JSON" in result["warnings"][0]
    assert (tmp_path / "tries").read_text() == "try\ntry\n"
    until(lambda: is_dead(tmp_path / "pid"), "the child has been killed")


def test_a_command_does_not_outlive_a_task_that_is_killed(tmp_path):
    job = {"name": "a", "command": sh(f"echo $$ > {tmp_path}/new; mv {tmp_path}/new {tmp_path}/pid; exec sleep 600")}
    arguments = {"ANSIBLE_MODULE_ARGS": {"name": "set", "jobs": [{**job, "isolated": False}]}}
    (tmp_path / "arguments").write_text(json.dumps(arguments))
    command = [sys.executable, "-m", job_set.__name__, tmp_path / "arguments"]
    with subprocess.Popen(command, env={**os.environ, "PYTHONPATH": str(COLLECTIONS)}) as task:
        try:
            until((tmp_path / "pid").exists, "the command runs")
            assert not is_dead(tmp_path / "pid")
        finally:
            task.kill()
    until(lambda: is_dead(tmp_path / "pid"), "the command has been killed")


def test_check_mode_runs_nothing(tmp_path):
    assert run({"name": "a", "command": ["touch", f"{tmp_path}/ran"]}, check_mode=True)["changed"]
    assert not (tmp_path / "ran").exists()


def test_a_job_that_belongs_in_the_cluster_never_runs_here_instead(tmp_path):
    touch = {"name": "a", "command": ["touch", f"{tmp_path}/ran"]}
    failed(run({**touch, "isolated": True}), "kubeconfig: none was given")
    failed(run(touch, isolate_all=True), "kubeconfig: none was given")
    assert not (tmp_path / "ran").exists()
