"""The role, on the control plane's machine. That has no Ansible, so a script that notes its arguments stands in."""

import json

import pytest
import yaml

from support import until
from support.commands import example

HOME = "/opt/reconciler test"
SCRIPT = """#!/usr/bin/python3
import json, os, sys
if "--syntax-check" not in sys.argv:
    with open("/tmp/reconciler-runs", "a") as runs:
        print(json.dumps([sys.argv[1:], os.environ["ODD"], os.getuid()]), file=runs)
"""
ODD = 'a "b" 100% $HOME \\n'
SETTINGS = {
    "reconciler_inventory": f"{HOME}/inventory",
    "reconciler_ansible_playbook": f"{HOME}/ansible-playbook",
    "reconciler_interval": "1s",
    "reconciler_user": "nobody",
    "reconciler_extra_args": [f"--extra-vars={ODD}"],
    "reconciler_environment": {"ODD": ODD},
}


@pytest.fixture
def apply(lab, tmp_path):
    host = lab.control_plane
    lab.write(host, f"{HOME}/ansible-playbook", SCRIPT)
    lab.sh(host, f"chmod -R a+rx '{HOME}'")
    inventory = tmp_path / "hosts.yml"
    inventory.write_text(yaml.safe_dump(lab.inventory_data()))

    def start(*plays, args=()):
        role = {"hosts": host, "gather_facts": False, "roles": ["muster.kube.reconciler"]}
        return lab.play([role | {"vars": SETTINGS | play} for play in plays], *args, inventory=inventory)

    yield start
    units = "/etc/systemd/system/muster-reconciler.*"
    lab.sh(
        host, f"systemctl disable --now muster-reconciler.timer || true; rm -rf '{HOME}' /tmp/reconciler-runs {units}"
    )


def test_the_timer_runs_the_reconcile_playbook_again_and_again_until_it_is_removed(apply, lab):
    def on_host(script):
        return lab.sh(lab.control_plane, script, check=False)

    assert apply({}, args=["--check", "--diff"]).succeeds().changed == 1
    assert on_host("ls /etc/systemd/system | grep muster-reconciler") == ""

    assert apply({}, {}).succeeds().changed == 2
    until(lambda: len(on_host("cat /tmp/reconciler-runs").splitlines()) >= 2, "the timer has fired twice")
    arguments = ["muster.kube.reconcile", f"--inventory={HOME}/inventory", f"--extra-vars={ODD}"]
    assert json.loads(on_host("head -1 /tmp/reconciler-runs")) == [arguments, ODD, 65534]
    assert "muster-reconciler.service" in on_host(example("docs/day-two.md", "journalctl"))
    assert on_host("systemctl is-enabled muster-reconciler.timer") == "enabled"

    absent = {"reconciler_state": "absent"}
    broken = {"reconciler_ansible_playbook": "/nowhere"}
    assert apply(absent, absent, broken).fails("cannot run muster.kube.reconcile").changed == 2
    assert on_host("systemctl is-active muster-reconciler.timer; true") == "inactive"
    assert on_host("find /etc/systemd/system -name 'muster-reconciler*'") == ""


def test_a_pools_machine_is_refused(apply, lab):
    pools = [{"name": "everything", "machines": "all", "size": 1}]
    assert apply({"muster_pools": pools}).fails("one of the machines of pool 'everything'").changed == 0
