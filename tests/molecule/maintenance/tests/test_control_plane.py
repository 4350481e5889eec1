"""Patching and repairing three control-plane hosts, under a client that keeps writing."""

import re

import pytest
import yaml

from support import SHUT_WINDOW, until
from support.apt_repository import ASKS_FOR_A_REBOOT, SECURITY
from support.cluster_site import api_server_flags
from support.power import rebooting
from support.writer import Writer

pytestmark = pytest.mark.full

A, B, C = HOSTS = ["control-plane", "control-plane-2", "control-plane-3"]
WORKERS = ["worker-1", "worker-2"]


@pytest.fixture(autouse=True)
def writer(site, repository):
    site.variables["muster_pools"] = [{"name": "general", "machines": WORKERS, "size": 2}]
    site.run().succeeds()
    repository.publish("lab-library", "1")
    repository.install("lab-library", *HOSTS, "worker-2")
    with Writer(site) as writer:
        yield writer


def versions(site):
    return list(site.on(HOSTS, "dpkg-query -W -f '${Version}' lab-library").values())


def serving(site):
    servers = {host: f"--server=https://{site.lab.address(host)}:6443" for host in HOSTS}
    return [
        host
        for host in HOSTS
        if site.kubectl(servers[host], "--request-timeout=3s", "get", "--raw=/readyz", check=False) == "ok"
    ]


def its_hosts_reboot_one_at_a_time_before_the_pools_and_an_edit_shares_their_turn(site, repository, rebooter, writer):
    repository.publish("lab-library", "2", SECURITY, postinst=ASKS_FOR_A_REBOOT)
    assert f"{B} would install lab-library 2" in site.run("muster.kube.patch", "--check").succeeds().output
    assert "lab-library" not in site.run("muster.kube.patch", "--check", "--limit=workers,!worker-2").succeeds().output
    moments = []
    rebooter.before = lambda name: moments.append((serving(site), site.cordoned()))
    site.declare(**api_server_flags(v="1"))
    site.run("muster.kube.patch").wait(1200).succeeds()
    assert rebooter.rebooted == [*HOSTS, "worker-2"]
    assert moments == [(HOSTS, [name]) for name in rebooter.rebooted]
    assert all("--v=1" in said for said in site.on(HOSTS, "pgrep -a kube-apiserver").values())
    assert (versions(site), site.cordoned()) == (["2"] * 3, [])
    assert writer.longest_outage() < 10
    assert site.run("muster.kube.patch").succeeds().changed == site.run().succeeds().changed == 0


def a_host_is_not_rebooted_once_another_has_failed_nor_drained_while_one_is_down(site, lab, repository, rebooter):
    repository.publish("lab-library", "3", SECURITY, postinst=f"{ASKS_FOR_A_REBOOT}; sleep 5")
    run = site.run("muster.kube.patch")
    run.wait_for("Install the updates with apt")
    lab.stop(C)
    run.fails(f"The control plane could not patch {A}", "no majority")
    site.run("muster.kube.patch").fails(f"not safe while {C} cannot be reached")
    assert (rebooter.rebooted, site.cordoned()) == ([], [A])
    rebooter.start(C)
    until(lambda: serving(site) == HOSTS, "every API server is ready", 180)


def a_patch_that_is_killed_in_a_reboot_is_finished_and_leaves_an_upgrade_alone(site, rebooter):
    run = site.run("muster.kube.patch")
    until(lambda: rebooter.rebooted, "the first host has rebooted", 180)
    run.kill()
    until(lambda: serving(site) == HOSTS, "every API server is ready, with no run to help", 180)
    output = site.run("muster.kube.patch", once={"control_plane": {"size": 1}}).wait(1200).succeeds().output
    assert f"Left for muster.kube.cluster: remove {C}" in output
    assert (rebooter.rebooted, versions(site), site.cordoned()) == ([*HOSTS, "worker-2"], ["3"] * 3, [])
    assert site.etcd_members(A) == HOSTS


def a_roll_takes_the_control_plane_and_then_the_pools(site):
    log = site.directory / "roll.log"
    note = {
        "shell": f"echo {{{{ muster_step.pool }}}}/{{{{ inventory_hostname }}}} >> {log}",
        "delegate_to": "localhost",
    }
    (site.directory / "note.yml").write_text(yaml.safe_dump([{"fail": {}, "when": "inventory_hostname == bad"}, note]))
    site.run("muster.kube.roll", muster_roll_tasks="note.yml", bad=B).fails(f"{B} is held cordoned")
    site.run("muster.kube.roll", muster_roll_tasks="note.yml", bad="", muster_only="control-plane").succeeds()
    assert log.read_text().split() == [f"control-plane/{host}" for host in HOSTS]
    site.run("muster.kube.roll", muster_roll_tasks="note.yml", bad="").succeeds()
    assert (log.read_text().split()[3:], site.cordoned()) == ([f"general/{host}" for host in WORKERS], [])


def a_host_that_a_killed_roll_left_drained_returns_while_a_larger_change_waits_for_its_window(site):
    (site.directory / "wait.yml").write_text(yaml.safe_dump([{"name": "Wait to be killed", "command": "sleep 30"}]))
    run = site.run("muster.kube.roll", muster_roll_tasks="wait.yml", muster_only="control-plane")
    run.wait_for("Wait to be killed")
    run.kill()
    assert site.cordoned() == [A]
    before = site.processes(HOSTS)
    shrunk_later = {"control_plane": {"size": 1, "windows": [SHUT_WINDOW]}}
    output = site.run("muster.kube.cluster", once=shrunk_later).succeeds().output
    assert "waits for a maintenance window to remove" in output
    assert (site.cordoned(), site.processes(HOSTS)) == ([], before)


def a_host_in_maintenance_is_not_healed_and_holds_the_others_back(site, lab):
    hosts = site.hosts["all"]["children"]["control_plane"]["hosts"]
    healing = {"autohealing": True, "healing": {"restart_after": 1, "replace_after": 2}}
    site.declare(control_plane={"machines": [*HOSTS, "worker-3"], **healing})
    hosts[A]["muster_maintenance"] = hosts[B]["muster_maintenance"] = True
    site.run().fails("muster_maintenance: is set for", "Take them in turn")
    del hosts[B]["muster_maintenance"]
    site.run().succeeds()
    assert site.cordoned() == [A]
    lab.stop(A)
    site.run().succeeds()
    until(lambda: A not in site.ready_nodes(), "the cluster has noticed")
    site.declare(**api_server_flags(v="2"))
    before = site.processes([B, C])
    assert f"cannot spare another host while {A} is in maintenance" in " ".join(site.run().succeeds().output.split())
    assert site.run("muster.kube.reconcile").succeeds().changed == 0
    assert re.search(rf"{A} +maintenance, unreachable", site.run("muster.kube.status").succeeds().output)
    assert (site.processes([B, C]), site.etcd_members(B)) == (before, HOSTS)

    lab.start(A)
    until(lambda: serving(site) == HOSTS, "every API server is ready", 180)
    del hosts[A]["muster_maintenance"]
    site.run().succeeds()
    assert all("--v=2" in said for said in site.on(HOSTS, "pgrep -a kube-apiserver").values())
    assert (site.cordoned(), site.run().succeeds().changed) == ([], 0)


def test_the_control_plane_is_patched_rolled_and_repaired_and_loses_no_write(site, repository, writer, lab):
    with rebooting(site) as rebooter:
        its_hosts_reboot_one_at_a_time_before_the_pools_and_an_edit_shares_their_turn(
            site, repository, rebooter, writer
        )
    with rebooting(site) as rebooter:
        a_host_is_not_rebooted_once_another_has_failed_nor_drained_while_one_is_down(site, lab, repository, rebooter)
    with rebooting(site) as rebooter:
        a_patch_that_is_killed_in_a_reboot_is_finished_and_leaves_an_upgrade_alone(site, rebooter)
    a_roll_takes_the_control_plane_and_then_the_pools(site)
    a_host_that_a_killed_roll_left_drained_returns_while_a_larger_change_waits_for_its_window(site)
    a_host_in_maintenance_is_not_healed_and_holds_the_others_back(site, lab)
    assert writer.lost() == []
