"""The collection as users get it. These tests start and remove labs of their own, so they run after molecule."""

import json
import os
import shlex
from pathlib import Path

import pytest
import yaml

from support import ROOT, until
from support.ansible import Run
from support.commands import example, shell
from support.documentation import yaml_blocks
from support.released import snapshot

LABEL = "--filter=label=muster.kube/lab=muster"


def sh(*command, cwd=ROOT, env=None):
    return shell(shlex.join(map(str, command)), cwd=cwd, timeout=300, **env or {})


def built(scratch):
    sh("ansible-galaxy", "collection", "build", "--output-path", scratch)
    return next(scratch.glob("muster-kube-*.tar.gz"))


def processes(*marks):
    """The processes whose cgroup or command line holds one of the marks."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            described = (process / "cgroup").read_text() + (process / "cmdline").read_text(errors="replace")
        except OSError:
            continue
        if any(mark in described for mark in marks):
            found.append(described)
    return found


def ssh_connections():
    return sh("ss", "--tcp", "--no-header", "state", "established", "dst", "10.213.0.0/16")


def through_ansible_runner(private, home, env):
    """Runs `site` as AWX does. Returns the output that its events hold, which is what AWX shows."""
    private.mkdir()
    inventories = f"--cmdline=-i {shlex.join([str(home / '.lab/inventory'), '-i', str(home / '.lab/demo.yml')])}"
    sh("ansible-runner", "run", private, "--playbook=muster.kube.site", inventories, env=env, cwd=home)
    return "".join(json.loads(file.read_text()).get("stdout", "") for file in private.glob("artifacts/*/job_events/*"))


def test_an_install_from_git_has_the_files_of_the_built_package(tmp_path):
    def installed(source):
        into = tmp_path / source.__name__
        sh("ansible-galaxy", "collection", "install", source(tmp_path), env={"ANSIBLE_COLLECTIONS_PATH": into})
        root = into / "ansible_collections/muster/kube"
        files = (file for file in root.glob("*/**/*") if file.is_file())
        return {str(file.relative_to(root)): file.read_bytes() for file in files}

    from_git = installed(snapshot)
    assert "playbooks/demo.yml" in from_git
    assert from_git == installed(built)


@pytest.mark.parametrize("source", [built, pytest.param(snapshot, marks=pytest.mark.full)])
def test_the_installed_demo_runs_the_main_job_and_lab_down_leaves_nothing(source, tmp_path):
    Run("muster.kube.lab_down", cwd=ROOT).succeeds()
    home = tmp_path / "my project"
    home.mkdir()
    env = {"ANSIBLE_COLLECTIONS_PATH": tmp_path / "installed", "MUSTER_LAB_DIR": ""}
    sh("ansible-galaxy", "collection", "install", source(tmp_path), env=env, cwd=home)
    volumes_before = sh("podman", "volume", "ls", "--quiet")
    try:
        output = shell(example("docs/lab.md", "ansible-playbook muster.kube.demo") + " 2>&1", cwd=home, **env)
        for words in ("step 3 of 3, on the pool builders", "hello from the pool general", "served by a pod on"):
            assert words in output
        ending = output.rpartition("hello from the pool general")[2]
        for words in ("builders", "worker-3", "compile", "succeeded", "kubectl", "muster.kube.lab_down"):
            assert words in ending, ending
        again = Run("muster.kube.site", inventory=[".lab/inventory", ".lab/demo.yml"], env=env, cwd=home)
        assert again.succeeds().changed == 0
        (home / ".lab/demo-app/greeting.txt").write_text("good day")
        assert "good day" not in (home / ".lab/demo-reports/greeting.txt").read_text()
        assert "step 3 of 3, on the pool builders" in through_ansible_runner(tmp_path / "runner", home, env)
        assert (home / ".lab/demo-reports/greeting.txt").read_text() == "good day from the pool general\n"
        containers = sh("podman", "ps", "--quiet", "--no-trunc", LABEL).split()
        assert len(containers) == 4
        assert any("kubelet" in process for process in processes(*containers))
        assert ssh_connections()
    finally:
        sh("make", "lab-down", env={"MUSTER_LAB_DIR": home / ".lab"})
    assert sh("podman", "ps", "--all", "--quiet", LABEL) == ""
    assert sh("podman", "network", "ls", "--quiet", LABEL) == ""
    assert sh("podman", "volume", "ls", "--quiet") == volumes_before
    assert "10.213." not in sh("ip", "route")
    until(lambda: not processes(*containers) and not ssh_connections(), "the lab's processes have ended", 15)
    assert os.listdir(home) == []
    assert list((tmp_path / "installed").rglob(".muster")) == []
    assert [line for line in output.splitlines() if "warning" in line.lower()] == []


@pytest.mark.full
def test_a_users_molecule_scenario_works_as_the_labs_page_says(tmp_path):
    env = {"ANSIBLE_COLLECTIONS_PATH": tmp_path / "installed", "MOLECULE_GLOB": "molecule/*/molecule.yml"}
    sh("ansible-galaxy", "collection", "install", ".", env=env)
    Run("muster.kube.lab_down", cwd=ROOT).succeeds()
    (create,) = yaml_blocks("docs/lab.md")
    files = {
        "molecule": {"prerun": False, "scenario": {"test_sequence": ["create", "converge", "destroy"]}},
        "create": create,
        "converge": [{"hosts": "workers", "gather_facts": False, "roles": ["muster.kube.kubelet"]}],
        "destroy": [create[0] | {"roles": [create[0]["roles"][0] | {"lab_state": "absent"}]}],
    }
    (tmp_path / "molecule/default").mkdir(parents=True)
    for name, content in files.items():
        (tmp_path / f"molecule/default/{name}.yml").write_text(yaml.safe_dump(content))
    assert "changed: [worker-1]" in sh("molecule", "test", "--no-command-borders", cwd=tmp_path, env=env)
    assert sh("podman", "ps", "--all", "--quiet", LABEL) == ""
