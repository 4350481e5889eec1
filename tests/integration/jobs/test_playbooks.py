"""The modules and the `jobs` playbook, through ansible-playbook."""

import base64
import json
import sys

import pytest

from support import until
from support.ansible import Run, on_localhost
from support.jobs import secret

PASSWORD = "c0rrect-$horse-'battery"
TOKEN = "t0ken-in-a-variable"


def inventory(tmp_path, text):
    file = tmp_path / "hosts.ini"
    file.write_text(text)
    return file


def test_the_playbook_runs_the_declared_jobs_under_limit_wherever_the_inventory_sets_them(api, bench, tmp_path):
    jobs = [
        {"name": "compile", "image": "busybox:1", "env": {"SAY": "compiled it"}},
        {"name": "test", "image": "busybox:1", "needs": "compile"},
    ]
    hosts = inventory(
        tmp_path,
        "[control]\nfirst\n[workers]\nsecond\n"
        "[all:vars]\nansible_host=127.0.0.1\nansible_port=1\nansible_become=true\nansible_connection=ssh\n"
        f"[workers:vars]\nmuster_kubeconfig={api.kubeconfig}\nmuster_jobs={json.dumps(jobs)}\n",
    )
    env = {"MUSTER_NAMESPACE": bench.namespace}
    run = Run("muster.kube.jobs", "--limit", "first", inventory=hosts, env=env).succeeds()
    assert "compile | compiled it" in run.output
    assert run.changed == 1
    assert Run("muster.kube.jobs", inventory=hosts, env=env).succeeds().changed == 0
    assert {job["name"]: job["status"] for job in bench.info()["jobs"]} == {"compile": "succeeded", "test": "succeeded"}


def test_the_playbook_is_quiet_and_needs_no_cluster_when_there_are_no_jobs():
    run = Run("muster.kube.jobs").succeeds()
    assert run.changed == 0
    assert "WARNING" not in run.output
    assert "skipping" not in run.output


def test_the_playbook_never_takes_jobs_that_it_cannot_read_for_none(tmp_path):
    hosts = inventory(tmp_path, "one muster_jobs=\"[{'name': 'a'}]\"\ntwo muster_jobs=\"[{'name': 'b'}]\"\n")
    undefined = Run("muster.kube.jobs", variables={"muster_jobs": "{{ misspelt }}"})
    Run("muster.kube.jobs", inventory=hosts).fails("muster_jobs: differs between the hosts one and two")
    undefined.fails("'misspelt' is undefined")
    Run("muster.kube.jobs", variables={"muster_jobs": False}).fails("muster_jobs[0]: must be a map")


def test_a_failed_set_names_what_was_skipped_and_dumps_no_logs(api, bench):
    jobs = [{"name": "fine", "env": {"SAY": "all is well"}}, {"name": "bad", "env": {"EXIT": 1}}]
    jobs.append({"name": "after", "needs": "bad"})
    variables = {
        "muster_kubeconfig": api.kubeconfig,
        "muster_jobs": [{**job, "image": "busybox:1", "namespace": bench.namespace} for job in jobs],
    }
    output = Run("muster.kube.jobs", variables=variables).fails("Skipped: after.").output
    assert "all is well" not in output.partition("fatal:")[2]


def test_a_misspelt_list_of_jobs_is_not_passed_over_in_silence():
    Run("muster.kube.jobs", variables={"muster_job": [{"name": "a"}]}).fails("Did you mean muster_jobs?")


def test_only_check_mode_accepts_a_pool_that_is_declared_and_not_yet_made(api, bench):
    variables = {
        "muster_kubeconfig": api.kubeconfig,
        "muster_pools": [{"name": "to-come", "size": 1}],
        "muster_jobs": [{"name": "work", "image": "busybox:1", "pool": "to-come", "namespace": bench.namespace}],
    }
    check, real = (Run("muster.kube.jobs", *args, variables=variables) for args in (["--check", "--diff"], []))
    assert check.succeeds().changed == 1
    assert "busybox:1" in check.output
    assert "work: would run" in check.output
    real.fails("muster_jobs[0].pool: there is no pool 'to-come'")
    assert bench.list("jobs") == []


def test_a_killed_playbook_is_finished_by_the_next_which_repeats_nothing(api, bench, stand_in):
    jobs = [
        {"name": "done", "env": {"OUTPUTS": '{"n": 1}'}},
        {"name": "running", "needs": ["done"], "env": {"HOLD": 1}},
        {"name": "ends unseen", "env": {"HOLD": 1, "OUTPUTS": '{"n": 2}'}},
        {"name": "last", "needs": ["done", "running", "ends unseen"]},
    ]
    variables = {
        "muster_kubeconfig": api.kubeconfig,
        "muster_jobs": [{**job, "image": "busybox:1", "namespace": bench.namespace} for job in jobs],
    }
    first = Run("muster.kube.jobs", variables=variables)
    first.wait_for("running | done")
    first.wait_for("ends unseen | done")
    first.kill()
    stand_in.release(bench.namespace, "ends unseen")
    until(lambda: len(bench.info(status="succeeded")["jobs"]) == 2, "it has ended with nobody watching")

    second = Run("muster.kube.jobs", variables=variables)
    second.wait_for("running: was started earlier")
    stand_in.release(bench.namespace, "running")
    second.succeeds()
    assert sorted(stand_in.jobs_started(bench.namespace)) == sorted(job["name"] for job in jobs)
    inputs = json.loads(stand_in.started(bench.namespace)[-1].env["MUSTER_INPUTS"])
    assert inputs == {"done": {"n": 1}, "running": {}, "ends unseen": {"n": 2}}


@pytest.mark.parametrize("keywords", [{}, {"environment": {"FORCES": "a module"}}], ids=["in process", "as a module"])
def test_secrets_show_nowhere_at_any_verbosity(api, bench, keywords):
    bench.grant("runner", [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}])
    api_key = api.cluster.create(bench.path("serviceaccounts", "default", "token"), {"spec": {}})["status"]["token"]
    bench.create(
        "rolebindings",
        "default",
        roleRef={"kind": "Role", "name": "runner"},
        subjects=[{"kind": "ServiceAccount", "name": "default", "namespace": bench.namespace}],
    )
    connection = {**bench.connection, "api_key": "{{ api_key }}"}
    options = {
        "name": "leaky",
        "image": "busybox:1",
        "objects": [secret("login", password="{{ password }}")],
        "env": {"DEPLOY_TOKEN": "{{ token }}", "SAY": "it is {{ password }} and {{ token }}", "EXIT": 1},
    }
    tasks = [
        {"muster.kube.job": {**connection, **options}, "check_mode": True},
        {"muster.kube.job": {**connection, **options}},
        {"muster.kube.job": {**connection, **options, "misspelt": 1}},
        {"muster.kube.job_set": {**connection, "name": "set", "jobs": [{**options, "timeout": "soon"}]}},
    ]
    run = Run(
        on_localhost(*({**task, **keywords, "ignore_errors": True} for task in tasks)),
        "-vvvvvv",
        "--diff",
        variables={"password": PASSWORD, "token": TOKEN, "api_key": api_key},
    ).succeeds()
    assert "it is ******** and ********" in run.output
    assert "ignored=3" in run.output
    assert ("AnsiballZ_job.py" in run.output) == bool(keywords)
    for hidden in ("horse", TOKEN, api_key, base64.b64encode(PASSWORD.encode()).decode()):
        assert hidden not in run.output
    assert "horse" not in bench.list("jobs")[0]["metadata"]["annotations"]["muster.kube/result"]


def test_task_keywords_behave_as_for_any_module(api, bench, tmp_path):
    def job(name, **more):
        return {"muster.kube.job": {"name": name, "image": "busybox:1", "env": {"SAY": f"{name} speaks"}, **more}}

    hosts = inventory(
        tmp_path, f"remote ansible_host=127.0.0.1 ansible_port=1 ansible_python_interpreter={sys.executable}\n"
    )
    here = {"delegate_to": "localhost"}
    environment = {"K8S_AUTH_KUBECONFIG": str(api.kubeconfig), "MUSTER_NAMESPACE": bench.namespace}
    tasks = [
        {**job("delegated", **bench.connection), **here},
        {**job("hushed", **bench.connection), **here, "no_log": True, "register": "hushed"},
        {**job("environment"), **here, "environment": environment, "register": "by_environment"},
        {**job("async", **bench.connection), **here, "async": 90, "poll": 1, "register": "detached"},
        {**job("remote", **bench.connection), "ignore_unreachable": True, "register": "remote"},
        {
            "ansible.builtin.assert": {
                "that": [
                    "hushed.stdout is match('h.shed speak')",
                    f"by_environment.job.namespace == '{bench.namespace}'",
                    "detached.ansible_job_id is defined and detached.stdout == 'async speaks'",
                    "remote is unreachable",
                ]
            }
        },
    ]
    env = {"ANSIBLE_ASYNC_DIR": tmp_path / "async"}
    run = Run([{"hosts": "all", "gather_facts": False, "tasks": tasks}], "-v", inventory=hosts, env=env).succeeds()
    assert "delegated | delegated speaks" in run.output
    assert "hushed speaks" not in run.output
    assert sorted(job["name"] for job in bench.info()["jobs"]) == ["async", "delegated", "environment", "hushed"]
