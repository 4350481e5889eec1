"""A pool that creates its machines, with the lab's hooks from examples/machines-on-demand."""

import json
import shutil
import time

import pytest
import yaml

from ansible_collections.muster.kube.plugins.module_utils._lab import machines, on_demand
from support import ROOT, until
from support.ansible import Run
from support.cluster_site import ClusterSite
from support.watched_site import workloads as workloads_of

EXAMPLE = ROOT / "examples" / "machines-on-demand"
DECLARED = yaml.safe_load((EXAMPLE / "lab.yml").read_text())["all"]["vars"]
(POOL,) = DECLARED["muster_pools"]
STEADY = POOL | {
    "autoscaling": False,
    "size": 2,
    "healing": {"restart_after": 1, "replace_after": 1, "max_unhealthy": 1},
}


def existing(lab):
    return on_demand.existing(lab.spec, {})


@pytest.fixture(scope="module")
def site(lab, tmp_path_factory):
    site = ClusterSite.on_blank_machines(lab, tmp_path_factory.mktemp("site"))
    shutil.copytree(EXAMPLE / "hooks", site.directory / "hooks")
    site.declare(control_plane={"machines": "control-plane", "size": 1, "schedulable": True})
    site.variables["muster_pools"] = [POOL]
    site.run().succeeds()
    yield site
    machines.remove(lab.spec, list(existing(lab).values()))


def pools(site, pool, *args):
    site.variables["muster_pools"] = [pool]
    return site.run("muster.kube.pools", *args)


def members(site):
    return [name for name in site.ready_nodes() if name.startswith("builders-")]


def remove_the_pool(site):
    site.kubectl("delete", "deployments,poddisruptionbudgets", "--all")
    pools(site, {"name": "builders", "state": "absent"}).succeeds()
    site.variables["muster_pools"] = [POOL]


@pytest.fixture
def no_machine(site, lab):
    if existing(lab):
        remove_the_pool(site)
    pools(site, POOL).succeeds()


@pytest.fixture
def two_machines(site):
    """Of the kind that is declared now, since another would replace those that exist."""
    (pool,) = site.variables["muster_pools"]
    pools(site, STEADY | {"machine": pool["machine"]}).succeeds()


def test_a_job_wakes_a_pool_of_none_and_the_reconciler_destroys_the_machine(site, lab, no_machine):
    jobs = {"muster_jobs": DECLARED["muster_jobs"]}
    assert "create  builders-" in site.run("muster.kube.site", "--check", **jobs).succeeds().output
    assert not existing(lab)
    assert "hello from a new machine" in site.run(**jobs).succeeds().output.partition("Run the declared jobs")[2]
    assert members(site) == list(existing(lab)) != []

    until(lambda: site.run("muster.kube.reconcile").succeeds() and not existing(lab), "it is destroyed", 90)
    assert (site.kubelets().keys(), site.run(**jobs).succeeds().changed) == ({"control-plane"}, 0)


def test_a_changed_machine_replaces_the_members_under_a_deployment_that_stays_available(site, lab, two_machines):
    before, workloads = existing(lab), workloads_of(site, lab.control_plane)
    workloads.deploy_server("builders", 2)
    workloads.keep("builders", 1)
    workloads.await_serving("builders", 2)
    with workloads.watched(lambda: (workloads.answering("builders"), len(existing(lab)))) as samples:
        pools(site, STEADY | {"machine": {"suite": "bookworm", "generation": 2}}).succeeds()
    answering, counts = zip(*samples, strict=True)
    assert (min(answering) >= 1, max(counts)) == (True, 3)
    assert members(site) == sorted(existing(lab))
    assert (len(members(site)), set(before) & set(existing(lab)), workloads.answering("builders")) == (2, set(), 2)


def test_a_dead_member_is_replaced_and_the_users_own_play_finds_the_machines(site, lab, two_machines):
    dead, alive = members(site)
    machines.podman("stop", "--time=0", machines.container(lab.spec, existing(lab)[dead]))
    until(lambda: members(site) == [alive], "its node is NotReady", 120)
    time.sleep(2)
    own = {"hosts": "all:!control_plane:!workers", "gather_facts": False}
    own["tasks"] = [{"shell": "echo $(hostname) is in {{ group_names | join('+') }}", "register": "said"}]
    own["tasks"] += [{"debug": {"var": "said.stdout"}}]
    output = site.run([{"import_playbook": "muster.kube.reconcile"}, own]).succeeds().output
    assert members(site) == sorted(existing(lab)) == sorted(set(site.kubelets()) - {"control-plane"})
    assert (len(members(site)), alive in members(site), dead in members(site)) == (2, True, False)
    assert all(f"{name} is in muster_created+muster_pool_builders" in output for name in members(site))
    assert output.count('"said.stdout"') == 2


@pytest.mark.full
def test_another_controller_finds_the_machines_and_refuses_a_changed_host_key(site, lab, two_machines, tmp_path):
    elsewhere = {"XDG_CACHE_HOME": tmp_path / "cache", "ANSIBLE_HOST_KEY_CHECKING": "false"}
    assert site.run("muster.kube.pools", env=elsewhere).succeeds().changed == 0
    assert all(name in site.run("muster.kube.verify", env=elsewhere).succeeds().output for name in members(site))
    (tmp_path / "nodes.yml").write_text(json.dumps({"plugin": "muster.kube.nodes", "kubeconfig": str(site.kubeconfig)}))
    ping = [{"hosts": "muster_pool_builders", "gather_facts": False, "tasks": [{"ping": {}}]}]
    key = {"ansible_ssh_private_key_file": lab.spec.ssh / "id"}
    found = Run(ping, inventory=tmp_path / "nodes.yml", variables=key, env=elsewhere).succeeds().output
    assert all(f"ok: [{name}]" in found for name in members(site))

    impostor = existing(lab)[members(site)[0]]
    script = "ssh-keygen -q -t ed25519 -N '' -f /run/other; mount --bind /run/other /run/lab/host_key"
    machines.shell(lab.spec, impostor, f"{script}; systemctl restart ssh; pkill -f '^sshd: root' || true")
    site.run("muster.kube.pools", env=elsewhere | {"XDG_CACHE_HOME": tmp_path / "third"}).fails(
        impostor.name, "Host key verification failed"
    )
    machines.shell(lab.spec, impostor, "umount /run/lab/host_key; systemctl restart ssh")


@pytest.mark.full
def test_a_canary_that_cannot_join_is_destroyed_and_the_old_members_stay(site, lab, two_machines):
    (good,), before = site.variables["muster_pools"], existing(lab)
    bad = {"machine": {"generation": 3}, "kubelet_config": {"resolvConf": "/nowhere"}, "wait_timeout": 20}
    pools(site, good | bad).fails("could not join builders-", "was destroyed")
    assert (existing(lab), members(site), site.cordoned()) == (before, sorted(before), [])
    assert "cannot get a new machine" in site.run("muster.kube.status").wait().output
    pools(site, good).succeeds()


@pytest.mark.full
def test_a_machine_of_a_killed_run_is_adopted_and_so_is_one_that_a_restore_has_lost(site, lab, two_machines):
    (pool,) = site.variables["muster_pools"]
    site.run("muster.kube.backup").succeeds()
    killed = pools(site, pool | {"size": 3})
    until(lambda: len(existing(lab)) == 3, "the hook has made a machine", 120)
    killed.kill()
    made = existing(lab)
    site.run("muster.kube.pools").succeeds()
    assert (existing(lab), members(site)) == (made, sorted(made))

    site.run("muster.kube.restore", muster_confirm="muster", muster_backup=site.backups()[-1]).succeeds()
    site.run("muster.kube.pools").succeeds()
    assert (len(existing(lab)), members(site)) == (3, sorted(existing(lab)))


@pytest.mark.full
def test_the_cluster_is_not_torn_down_before_its_machines_are_destroyed(site, lab, two_machines):
    site.run(once={"state": "absent"}, muster_confirm="muster").fails("nothing would destroy")
    remove_the_pool(site)
    assert (existing(lab), "pool-builders" in site.kubectl("get", "configmaps", "-nmuster-system")) == ({}, False)
