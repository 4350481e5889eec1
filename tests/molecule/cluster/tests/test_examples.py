"""The sites in examples/, copied and run as a newcomer would."""

import shutil

import pytest
import yaml

from ansible_collections.muster.kube.plugins.module_utils._values import merged
from support import ROOT, addon_images
from support.ansible import Run
from support.commands import example, shell
from support.lab import IMAGE
from support.released import GIT, snapshot

pytestmark = pytest.mark.full


def on_the_lab(site, folder, machines, **more):
    """Gives its hosts the lab's addresses, and adds what only a lab needs: its binaries and images, and its limits."""
    groups, lab = site.hosts["all"]["children"], site.lab
    hosts, shared = (folder / "inventory" / name for name in ("hosts.yml", "group_vars/all.yml"))
    inventory, variables = yaml.safe_load(hosts.read_text()), yaml.safe_load(shared.read_text())
    free = iter(machines)
    for group in inventory.values():
        for own in group["hosts"].values():
            machine = next(free)
            its_group = next(each for each in groups.values() if machine in each["hosts"])
            own.update(its_group["vars"], ansible_host=lab.address(machine), kubelet_node_ip=lab.address(machine))
    if "muster_cluster" in variables:
        of_a_lab = {key: value for key, value in site.declared.items() if key not in ("name", "control_plane")}
        of_a_lab["control_plane"] = {"seed_images": site.declared["control_plane"]["seed_images"]}
        variables["muster_cluster"] = merged(of_a_lab, variables["muster_cluster"] | {"version": of_a_lab["version"]})
    for job in variables["muster_jobs"]:
        job["image"] = IMAGE
    hosts.write_text(yaml.safe_dump(inventory, sort_keys=False))
    shared.write_text(yaml.safe_dump(variables | more))
    return folder


def copied(site, name, machines, **more):
    return on_the_lab(site, shutil.copytree(ROOT / "examples" / name, site.directory / name), machines, **more)


def run(folder):
    return shell(example("examples/README.md", "ansible-playbook"), cwd=folder, MUSTER_HELPER_IMAGE=IMAGE)


def test_one_machine_and_then_a_pool_and_jobs_on_that_cluster(site):
    home = copied(site, "one-machine", ["control-plane"])
    assert "hello | hello from hello-" in run(home)
    assert len(run(home).splitlines()) < 10

    kubeconfig = str(home / "inventory/.muster/home/kubeconfig")
    other = copied(site, "existing-cluster", site.lab.workers, muster_kubeconfig=kubeconfig)
    output = run(other)
    assert "join big-1 (node worker-1) in builders" in output
    assert (other / "reports/first.txt").read_text() == "cluster\n"
    assert run(other).endswith("Nothing had to change.\n")


def in_ci(repository, event, scratch):
    """Runs the recipe's steps in a fresh clone, as GitHub would. Returns the output, and the job's summary."""
    scratch.mkdir()
    shell(f"git clone --quiet {repository} clone", cwd=scratch)
    (job,) = yaml.safe_load((scratch / "clone/github-workflow.yml").read_text())["jobs"].values()
    steps = [step for step in job["steps"] if "event_name" not in step.get("if", "") or f"'{event}'" in step["if"]]
    env = job["env"] | {"GITHUB_STEP_SUMMARY": scratch / "summary", "MUSTER_HELPER_IMAGE": IMAGE}
    output = "".join(shell(step["run"], cwd=scratch / "clone", **env) for step in steps if "run" in step)
    return output, (scratch / "summary").read_text()


def test_highly_available_is_planned_and_applied_by_its_ci_recipe(site, tmp_path):
    addon_images.seed(site)
    home = copied(site, "highly-available", [*site.control_planes, *site.lab.workers])
    required = home / "requirements.yml"
    required.write_text(required.read_text().replace("https://example.org/muster/kube.git", snapshot(tmp_path)))
    shell(f"{GIT} init --quiet && {GIT} add --all && {GIT} commit --quiet --message=Site", cwd=home)

    _, plan = in_ci(home, "pull_request", tmp_path / "first")
    assert ("site: would change" in plan, "pool services" in plan, site.traces()) == (True, True, {})
    output, outcome = in_ci(home, "push", tmp_path / "merged")
    assert ("hello from the pool builders" in output, "site: changed" in outcome) == (True, True)
    assert "site: nothing to change" in in_ci(home, "pull_request", tmp_path / "second")[1]

    run(home)
    assert len(run(home).splitlines()) < 10
    status = Run("muster.kube.status", cwd=home).succeeds().output
    assert ("nightly" in status, len(status.splitlines()) < 45) == (True, True), status
