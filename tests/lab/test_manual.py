"""The manual's commands that need a lab of their own, as written."""

import json
import os

import pytest
import yaml

from ansible_collections.muster.kube.plugins.module_utils._values import merged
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


def test_the_readmes_inventory_and_the_first_job_of_the_jobs_page_run_on_blank_machines(tmp_path):
    Run("muster.kube.lab_up", '--extra-vars={"lab_control_planes": 3, "lab_blank": true}', env=LAB).succeeds()
    lab, (task,) = RunningLab(ours=True), yaml_blocks("docs/jobs.md")[0]
    (tmp_path / "toolchain.tar").write_bytes(toolchain("toolchain:1"))
    (tmp_path / "shop.tar").write_bytes(toolchain(task["muster.kube.job"]["image"]))
    hosts = lab.inventory_data()
    big_boxes = hosts["all"]["children"]["big_boxes"] = hosts["all"]["children"].pop("workers")
    big_boxes["vars"]["kubelet_seed_images"] = [*big_boxes["vars"]["kubelet_seed_images"], "toolchain.tar", "shop.tar"]
    hosts["all"]["children"]["small_boxes"] = hosts["all"]["children"].pop("control_plane")
    # The README's, with the lab's images and subnets under it.
    declared = merged({"muster_cluster": hosts["all"]["vars"]["lab_cluster"]}, yaml_blocks("README.md")[0])
    (tmp_path / "inventory/group_vars").mkdir(parents=True)
    (tmp_path / "inventory/hosts.yml").write_text(yaml.safe_dump(hosts))
    (tmp_path / "inventory/group_vars/all.yml").write_text(yaml.safe_dump(declared))

    output = shell(example("README.md", "ansible-playbook -i inventory"), cwd=tmp_path)
    for words in ("Pool 'builders': 3 of 3 nodes ready, at 1.34", "compile | did .", "test | did test."):
        assert words in output
    play = {"hosts": "small_boxes[0]", "gather_facts": False, "tasks": [task]}
    Run([play], inventory=tmp_path / "inventory").succeeds()
    kubectl = {"KUBECONFIG": lab.kubeconfig, "PATH": f"{lab.spec.directory}:{os.environ['PATH']}"}
    assert shell(example("docs/jobs.md", "kubectl logs"), **kubectl) == "did migrate.\n"


def test_make_demo_leaves_a_cluster_to_look_at():
    assert "hello from the pool general" in shell(example("README.md", "make demo"), **LAB)
    assert shell(example("docs/lab.md", ".lab/kubectl")).count(" Ready ") == 4


def test_one_scenario_runs_by_itself():
    shell(
        "\n".join([example("docs/testing.md", "make toolchain"), example("docs/testing.md", "molecule reset")]), **LAB
    )
    assert RunningLab().kubectl("get", "nodes", "--output=name")
