"""The manual's commands that need a lab of their own, as written."""

import json
import os
import re

import pytest

from support import ROOT, images
from support.ansible import Run
from support.commands import example, shell
from support.documentation import yaml_blocks
from support.lab import RunningLab

pytestmark = pytest.mark.full
LAB = {"MUSTER_LAB_DIR": ROOT / ".lab"}


@pytest.fixture(autouse=True)
def no_lab_before_or_after():
    shell(example("docs/lab.md", "ansible-playbook muster.kube.lab_down"))
    yield
    shell(example("docs/lab.md", "make lab-down"), **LAB)


def toolchain(name):
    """The lab's busybox, with a make and a manage.py that say what they were asked for."""
    files = images.untar(images.docker(name))
    script = b'#!/bin/sh\necho "did $*."\n'
    (entry,) = json.loads(files["manifest.json"])
    config, layer = json.loads(files[entry["Config"]]), images.tar({"bin/make": script, "manage.py": script})
    config["rootfs"]["diff_ids"].append(images.sha256(layer))
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar", "tools.tar"]}]
    documents = {"manifest.json": json.dumps(manifest).encode(), "config.json": json.dumps(config).encode()}
    return images.tar({**documents, "layer.tar": files["layer.tar"], "tools.tar": layer})


def test_make_lab_up_starts_a_cluster_with_no_privileged_pod():
    shell(example("docs/lab.md", "make lab-up"), **LAB)
    assert "changed=0" in shell(example("docs/lab.md", "ansible-playbook muster.kube.lab_up"), **LAB)
    pods = RunningLab().kubectl("get", "pods", "--all-namespaces", "--output=yaml")
    assert "name: kube-proxy" in pods
    assert "privileged: true" not in pods


def test_the_first_job_of_the_jobs_page_runs(tmp_path):
    Run("muster.kube.lab_up", env=LAB).succeeds()
    lab, (task,) = RunningLab(ours=True), yaml_blocks("docs/jobs.md")[0]
    job = task["muster.kube.job"]
    (tmp_path / "shop.tar").write_bytes(toolchain(job["image"]))
    pool = {"name": job.get("pool", "general"), "machines": "worker-1", "size": 1}
    pools = {"muster_pools": [pool | {"seed_images": [tmp_path / "shop.tar"]}]}
    Run("muster.kube.pools", inventory=lab.spec.inventory, variables=pools).succeeds()
    play = {"hosts": "worker-1", "gather_facts": False, "tasks": [task]}
    Run([play], inventory=lab.spec.inventory).succeeds()
    kubectl = {"KUBECONFIG": lab.kubeconfig, "PATH": f"{lab.spec.directory}:{os.environ['PATH']}"}
    assert shell(example("docs/jobs.md", "kubectl logs"), **kubectl) == "did migrate.\n"


def test_the_example_of_machines_on_demand_runs_with_the_command_at_its_top():
    Run("muster.kube.lab_up", env=LAB).succeeds()
    (command,) = re.findall(r"ansible-playbook .*", (ROOT / "examples/machines-on-demand/lab.yml").read_text())
    assert "hello from a new machine" in shell(command, **LAB)
    assert "node/builders-" in RunningLab(ours=True).kubectl("get", "nodes", "--output=name")


def test_make_demo_leaves_a_cluster_to_look_at():
    assert "hello from the pool general" in shell(example("README.md", "make demo"), **LAB)
    assert shell(example("docs/lab.md", ".lab/kubectl")).count(" Ready ") == 4


def test_one_scenario_runs_by_itself():
    shell(
        "\n".join([example("docs/testing.md", "make toolchain"), example("docs/testing.md", "molecule reset")]), **LAB
    )
    assert RunningLab().kubectl("get", "nodes", "--output=name")
