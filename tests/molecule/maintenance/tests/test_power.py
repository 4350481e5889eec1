"""The Redfish hooks of docs/maintenance.md, against a BMC that starts and stops the lab's machines."""

import json
import sysconfig
import time

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._lab.cluster_images import ClusterImages
from ansible_collections.muster.kube.plugins.module_utils._lab.shell import run
from support import ROOT, until
from support.cluster_site import job
from support.documentation import mappings_in, write_files, yaml_blocks
from support.lab import IMAGE
from support.power import Bmc, is_on, rebooting

pytestmark = pytest.mark.full

A, B, C = WORKERS = ["worker-1", "worker-2", "worker-3"]
MANAGER, OUT_OF_SERVICE = "control-plane-2", "node.kubernetes.io/out-of-service"


@pytest.fixture
def bmc(site, lab):
    with Bmc(lab) as served:
        site.variables |= served.variables
        yield served
    assert not any(served.PASSWORD in each.output for each in site.runs)


@pytest.fixture
def pool(site, bmc):
    write_files("docs/maintenance.md", site.directory)
    (declared,) = [each for each in mappings_in(yaml_blocks("docs/maintenance.md")) if each.get("name") == "builders"]
    site.variables["muster_pools"] = [
        declared | {"machines": "workers", "power_timeout": 10, "scale_down": {"after": 5}}
    ]
    site.declare(control_plane={"machines": "control-plane", "size": 1, "schedulable": True})
    return site.variables["muster_pools"][0]


def running(lab):
    return [name for name in WORKERS if is_on(lab, name)]


def retired_machines_are_switched_off_and_are_then_nothing_to_warn_of(site, lab, pool, bmc):
    fixed = {**pool, "autoscaling": False, "max_size": None}
    site.run(muster_pools=[fixed | {"size": 3}]).succeeds()
    assert bmc.calls == []
    site.run(muster_pools=[fixed]).succeeds()
    assert (running(lab), sorted(bmc.calls)) == ([], [(name, "GracefulShutdown") for name in WORKERS])
    site.run().succeeds()
    again = site.run().succeeds()
    assert (again.changed, "WARNING" in again.output, len(bmc.calls)) == (0, False, 3)
    assert "Switched off: worker-" in site.run("muster.kube.status").succeeds().output


def install_the_reconciler(site, lab):
    """On a machine of its own, with this Python's packages, the collection, and the site at the same paths as here."""
    packages, home = sysconfig.get_path("purelib"), "/opt/muster/ansible_collections/muster/kube"
    archive = site.directory.with_name("manager.tar")
    kubelets = [lab.kubelet("1.34.3"), lab.spec.files, lab.spec.ssh, ClusterImages(lab.spec.cache).directory]
    run(
        "tar",
        "--dereference",
        "-cf",
        archive,
        packages,
        site.directory / "inventory",
        site.directory / "hooks",
        *kubelets,
    )
    run("tar", "-rf", archive, "-C", ROOT, f"--transform=s,^,{home[1:]}/,", "meta", "playbooks", "plugins", "roles")
    lab.copy(MANAGER, archive, "/var/tmp/manager.tar")
    lab.write(MANAGER, "/usr/local/bin/ansible-playbook", '#!/bin/sh\nexec python3 -m ansible playbook "$@"\n')
    lab.sh(MANAGER, "tar -xf /var/tmp/manager.tar -C /; chmod +x /usr/local/bin/ansible-playbook")
    settings = {
        "reconciler_inventory": str(site.directory / "inventory"),
        "reconciler_interval": "5s",
        "reconciler_environment": {
            "PYTHONPATH": packages,
            "ANSIBLE_COLLECTIONS_PATH": "/opt/muster",
            "LC_ALL": "C.UTF-8",
        },
    }
    site.run(
        [{"hosts": MANAGER, "gather_facts": False, "vars": settings, "roles": ["muster.kube.reconciler"]}]
    ).succeeds()


def a_job_wakes_a_machine_past_one_that_stays_off_and_the_timer_switches_it_off_again(site, lab, pool, bmc):
    foreseen = site.run("muster.kube.site", "--check", muster_jobs=[job("true", pool="builders")]).succeeds()
    first = foreseen.output.partition("would first power on ")[2].partition(".")[0]
    bmc.calls.clear()
    bmc.stuck.add(first)
    output = site.run(muster_jobs=[job("echo built on $(hostname)", pool="builders")]).succeeds().output
    assert f"passes over {first}, which did not wake" in output
    assert "built on" in output.partition("Run the declared jobs")[2]
    (woken,) = running(lab)
    assert bmc.calls == [(first, "On"), (woken, "On"), (first, "GracefulShutdown")]
    bmc.stuck.clear()

    install_the_reconciler(site, lab)
    try:
        until(lambda: not running(lab), "the timer has switched it off", 240)
        assert site.ready_nodes() == ["control-plane"]
        pod = {"nodeSelector": {"muster.kube/pool": "builders"}, "restartPolicy": "Never"}
        site.kubectl("run", "late", f"--image={IMAGE}", f"--overrides={json.dumps({'spec': pod})}", "--", "true")
        site.kubectl("wait", "pod/late", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=110s")
        assert first not in running(lab), "one that did not wake is the last to be tried"
        until(lambda: not running(lab), "the timer has switched that off too", 240)
        until(lambda: not site.cluster.find(path("leases", "pools", namespace="muster-system")), "its run has ended")
    finally:
        print(lab.sh(MANAGER, "systemctl stop muster-reconciler.timer; journalctl -u muster-reconciler -n 40 -o cat"))
        until(
            lambda: "activating" not in lab.sh(MANAGER, "systemctl is-active muster-reconciler || true"), "it is idle"
        )


def a_dead_member_is_fenced_only_by_a_hook_that_succeeds_and_its_stateful_pod_then_moves(site, lab, pool, bmc):
    pool |= {"autoscaling": False, "size": 1, "max_size": None, "healing": {"restart_after": 1, "replace_after": 2}}
    site.run().succeeds()
    (dead,) = running(lab)
    container = {"name": "main", "image": IMAGE, "command": ["sleep", "9999"]}
    spec = {
        "nodeSelector": {"muster.kube/pool": "builders"},
        "terminationGracePeriodSeconds": 1,
        "containers": [container],
    }
    template = {"metadata": {"labels": {"app": "db"}}, "spec": spec}
    stateful = {"selector": {"matchLabels": {"app": "db"}}, "template": template}
    site.cluster.create(path("statefulsets", namespace="default"), {"metadata": {"name": "db"}, "spec": stateful})

    def copies():
        return [name for name in running(lab) if lab.sh(name, "pgrep -fx 'sleep 9999'", check=False)]

    until(lambda: copies() == [dead], "the pod runs")
    # Cut off and still running, which is the case that fencing is for.
    lab.sh(dead, "ip link set eth0 down")
    until(lambda: dead not in site.ready_nodes(), "the cluster has noticed")
    time.sleep(3)
    bmc.broken.add(dead)
    assert "its fence hook failed" in site.run("muster.kube.reconcile").succeeds().output
    unfenced = {**pool, "hooks": {key: file for key, file in pool["hooks"].items() if key != "fence"}}
    site.run(muster_pools=[unfenced]).succeeds()
    time.sleep(25)
    assert (len(running(lab)), copies()) == (2, [dead])
    assert OUT_OF_SERVICE not in site.kubectl("get", "node", dead, "-o", "json")

    bmc.broken.clear()
    site.run().succeeds()
    assert (dead, "ForceOff") in bmc.calls
    until(lambda: copies() == running(lab) != [dead], "the pod runs on the other machine", 120)

    bmc.calls.clear()
    site.run(muster_pools=[pool | {"size": 3}]).fails("fenced, and not cleaned since")
    assert (dead, "On") not in bmc.calls
    lab.start(dead)
    site.run().succeeds()
    assert site.traces([dead]) == {} or dead not in running(lab)
    assert dead not in site.kubelets()


def the_hook_for_wake_on_lan_shuts_a_machine_down_over_ssh(site, lab, pool, rebooter):
    (member,) = (name for name in site.ready_nodes() if name in WORKERS)
    site.kubectl("delete", "statefulset", "db")
    pool |= {"size": 0, "hooks": {"power_on": "hooks/wake_on_lan.yml", "power_off": "hooks/shut_down.yml"}}
    site.run().succeeds()
    until(lambda: member not in running(lab), "it is off", 120)
    assert rebooter.rebooted == [member]


def test_machines_are_switched_off_woken_and_fenced(site, lab, pool, bmc):
    retired_machines_are_switched_off_and_are_then_nothing_to_warn_of(site, lab, pool, bmc)
    a_job_wakes_a_machine_past_one_that_stays_off_and_the_timer_switches_it_off_again(site, lab, pool, bmc)
    a_dead_member_is_fenced_only_by_a_hook_that_succeeds_and_its_stateful_pod_then_moves(site, lab, pool, bmc)
    with rebooting(site) as rebooter:
        the_hook_for_wake_on_lan_shuts_a_machine_down_over_ssh(site, lab, pool, rebooter)
