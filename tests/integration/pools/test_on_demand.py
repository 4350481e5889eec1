"""The playbook with hooks that go wrong. Their machines are files, so none ever answers."""

import json

import pytest

from support.ansible import Run

FOLDER = "{{ inventory_dir }}/cloud"
MAKE = {"copy": {"dest": FOLDER + "/{{ muster_step.node }}", "content": "{{ muster_step | to_json }}"}}
HOOKS = {
    "create": [MAKE, {"set_fact": {"muster_machine": "{{ answer }}"}}],
    "destroy": [{"command": f"mv {FOLDER}/{{{{ muster_step.node }}}} {FOLDER}/../destroyed"}],
    "list": [
        {"command": f"ls {FOLDER}", "register": "found", "changed_when": False},
        {"set_fact": {"muster_machines": "{{ dict(found.stdout_lines | product([{}])) }}"}},
    ],
}
POOL = {"name": "web", "machine": {"type": "small"}, "size": 1, "hooks": {hook: f"{hook}.yml" for hook in HOOKS}}


@pytest.fixture
def run(api, nodes, tmp_path):
    for folder in ("cloud", "destroyed"):
        (tmp_path / folder).mkdir()

    def start(*args, playbook="pools", hooks=None, answer=None, **pool):
        for hook, tasks in (HOOKS | (hooks or {})).items():
            (tmp_path / f"{hook}.yml").write_text(json.dumps(tasks))
        variables = {"muster_pools": [POOL | pool], "muster_kubeconfig": str(api.kubeconfig), "answer": answer}
        (tmp_path / "hosts.yml").write_text(json.dumps({"all": {"vars": variables}}))
        env = {"XDG_CACHE_HOME": tmp_path / "cache"}
        return Run(f"muster.kube.{playbook}", *args, inventory=tmp_path / "hosts.yml", env=env)

    return start


def told(folder):
    return sorted((json.loads(file.read_text()) for file in folder.iterdir()), key=lambda step: step["zone"])


def test_nonsense_from_create_is_named_each_zone_is_tried_and_the_reconciler_then_waits(run, tmp_path):
    answer = {"address": "192.0.2.1", "ansible_password": "hunter22"}
    failed = run(answer=answer, zones=["a", "b"]).fails()
    steps = told(tmp_path / "destroyed")
    assert ([step["zone"] for step in steps], told(tmp_path / "cloud")) == (["a", "b"], [])
    for step in steps:
        assert (step["machine"], step["tags"]["muster-pool"]) == (POOL["machine"], "web")
        assert (
            f"could not create {step['node']} in {step['zone']}: its create hook failed (it set "
            "muster_machine.ansible_host to nothing, and must set it to an address or a DNS name)"
        ) in failed.output
    assert "hunter22" not in failed.output
    run(playbook="reconcile").fails("creates no machine before")
    assert "The last try failed: its create hook failed" in run(playbook="status").wait().output
    assert len(told(tmp_path / "destroyed")) == 2


def test_a_create_hook_that_hangs_is_ended_and_its_machine_destroyed(run, tmp_path):
    run(hooks={"create": [MAKE, {"command": "sleep 30"}]}, power_timeout=5).fails("its create hook failed", "imed out")
    assert (len(told(tmp_path / "destroyed")), told(tmp_path / "cloud")) == (1, [])


def test_a_check_calls_only_list_and_a_list_that_fails_leaves_the_pool_alone(run, tmp_path):
    (tmp_path / "cloud" / "database").write_text("")
    output = run("--check").succeeds().output
    assert ("create  web-" in output, "database: left alone" in output) == (True, True)
    run(hooks={"list": [{"set_fact": {"muster_machines": ["web-1"]}}]}).fails(
        "Pool 'web' is left alone, because its list hook failed: it set muster_machines to a list, and must set it to a"
    )
    assert [file.name for file in (tmp_path / "cloud").iterdir()] == ["database"]
