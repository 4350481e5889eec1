"""The playbook validate. The hosts' addresses are a closed port, and there is no kubeconfig."""

import json

import pytest
import yaml

from support import ROOT
from support.ansible import Run
from support.commands import example, shell


@pytest.mark.parametrize("name", ["one-machine", "highly-available", "existing-cluster"])
def test_each_example_is_valid(name):
    validate = example("docs/operating.md", "ansible-playbook -i inventory muster.kube.validate")
    assert "No mistake in" in shell(validate, cwd=ROOT / "examples" / name)


def test_a_hook_whose_collection_is_not_installed_is_a_mistake():
    Run("muster.kube.validate", cwd=ROOT / "examples/machines-on-demand").fails("hooks.create", "hetzner.hcloud.server")


def test_every_mistake_is_named_at_once_and_no_secret(tmp_path):
    closed = {"ansible_host": "127.0.0.1", "ansible_port": 1}
    hosts = {"a": closed, "b": closed | {"kubelet_confg": {}}, "c": closed | {"kubelet_config": {"maxPod": 3}}}
    declared = {
        "muster_cluster": {"name": "c", "versoin": "1.36", "control_plane": {"machines": "a", "size": "many"}},
        "muster_pools": [
            {"name": "web", "machines": "b:c", "size": 3, "hooks": {"check": "missing.yml"}},
            {"name": "db", "machines": "b", "size": 1, "taints": ["a=b:Never"], "windows": ["Caturday 1-2"]},
        ],
        "muster_jobs": [
            {"name": "one", "image": "x", "pool": "wbe"},
            {
                "name": "two",
                "image": "x",
                "files": [{"src": "nowhere", "dest": "/a"}],
                "env": {"DB_PASSWORD": "correct-horse"},
            },
        ],
    }
    (tmp_path / "hosts.yml").write_text(yaml.safe_dump({"all": {"hosts": hosts, "vars": declared}}))
    run = Run(
        "muster.kube.validate", inventory=tmp_path / "hosts.yml", variables={"muster_report": tmp_path / "r.json"}
    )
    mistakes = ["'versoin'", "control_plane.size", "[0].size: 3", "missing.yml", "[1].taints", "[1].windows", "'wbe'"]
    run.fails(*mistakes, "nowhere", "kubelet_confg", "maxPod")
    report = (tmp_path / "r.json").read_text()
    assert (json.loads(report)["outcome"], "correct-horse" in report + run.output) == ("failed", False)


def test_an_inventory_that_declares_nothing_is_a_mistake():
    Run("muster.kube.validate").fails("Name it with -i")
