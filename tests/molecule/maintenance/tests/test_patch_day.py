"""A pool of three under a Deployment whose pods are called throughout, with the hooks of docs/maintenance.md."""

import re

import pytest
import yaml

from support import until
from support.apt_repository import ASKS_FOR_A_REBOOT, SECURITY
from support.commands import example, shell
from support.documentation import write_files, yaml_blocks
from support.power import rebooting
from support.watched_site import watching, workloads

A, B, C = WORKERS = ["worker-1", "worker-2", "worker-3"]
CONTROL_PLANE, BALANCER = "control-plane", "control-plane-2"
HAPROXY = """global
  stats socket /run/haproxy/admin.sock level admin
defaults
  timeout server 5s
backend web
"""


@pytest.fixture
def pool(site):
    (declared,) = yaml_blocks("docs/maintenance.md")[0]["muster_pools"]
    site.variables["muster_pools"] = [declared | {"machines": "workers", "version": "1.33", "wait_timeout": 90}]
    return site.variables["muster_pools"][0]


@pytest.fixture
def apps(site, lab, pool, repository):
    write_files("docs/maintenance.md", site.directory)
    group = site.hosts["all"]["children"]["control_plane"]
    group["hosts"] |= {name: {"ansible_host": lab.address(BALANCER)} for name in ("balancer", "ceph-admin")}
    servers = "".join(f"  server {name} {lab.address(name)}:80\n" for name in WORKERS)
    lab.write(BALANCER, "/etc/haproxy/haproxy.cfg", f"{HAPROXY}{servers}frontend web\n  bind 127.0.0.1:80\n")
    lab.write(BALANCER, "/usr/local/bin/ceph", "#!/bin/sh\necho HEALTH_OK\n")
    lab.sh(BALANCER, "chmod +x /usr/local/bin/ceph; systemctl restart haproxy")
    site.declare(control_plane={"machines": CONTROL_PLANE, "size": 1})
    site.run().succeeds()
    for name in ("lab-library", "lab-tool", "lab-toy"):
        repository.publish(name, "1")
    made = workloads(site, CONTROL_PLANE)
    made.deploy_server("web", 3)
    made.keep("web", 2)
    made.await_serving("web", 3)
    yield made
    lab.sh(BALANCER, "systemctl stop haproxy")


def versions(site, package):
    return list(site.on(WORKERS, f"dpkg-query -W -f '${{Version}}' {package} 2>/dev/null").values())


def out_of_the_balancer(lab):
    rows = lab.sh(BALANCER, "echo show stat | socat stdio /run/haproxy/admin.sock").splitlines()
    return [row.split(",")[1] for row in rows if ",MAINT," in row]


def patch(site, **options):
    return site.run("muster.kube.patch", **options)


def only_nodes_with_updates_are_drained_after_their_download_and_one_reboots(site, lab, apps, repository, rebooter):
    repository.install("lab-toy", *WORKERS)
    repository.install("lab-tool", A, B)
    repository.install("lab-library", B)
    lab.sh(B, "apt-mark auto lab-library")
    repository.publish("lab-toy", "2")
    repository.publish("lab-tool", "2", SECURITY, depends="lab-helper")
    repository.publish("lab-helper", "1", recommends="lab-missing")
    repository.publish("lab-stuck", "1")
    repository.install("lab-stuck", A, C)
    lab.sh(A, "apt-mark hold lab-stuck")
    repository.publish("lab-stuck", "2", SECURITY, depends="lab-missing")
    repository.publish("lab-library", "2", SECURITY, postinst=ASKS_FOR_A_REBOOT)
    index, bystander = "cat /var/lib/apt/lists/*Packages | cksum", site.fingerprint([C])
    before = site.on(WORKERS, index)

    check = example("docs/maintenance.md", "ansible-playbook -i inventory muster.kube.patch --check")
    foreseen = shell(f"exec 2>&1; ! {check}", cwd=site.directory)
    assert f"{A} would install lab-helper 1, lab-tool 2, and would reboot only if these ask for it." in foreseen
    assert f"{C} has nothing to install, and needs no reboot." in foreseen
    assert set(re.findall(r"apt keeps back (\S+) on ([\w-]+)", " ".join(foreseen.split()))) == {("lab-stuck", C)}
    assert (site.on(WORKERS, index), versions(site, "lab-tool")) == (before, ["1", "1", ""])
    lab.sh(C, "apt-mark hold lab-stuck")

    downloads, at_the_reboot, own_pod = [], [], {pod for pod, node in apps.serving("web").items() if node == C}
    repository.on_download = lambda address: downloads.append(address in map(lab.address, site.cordoned()))
    rebooter.before = lambda name: at_the_reboot.append(
        (name in apps.serving("web").values(), out_of_the_balancer(lab))
    )
    with watching(apps, "web") as seen:
        shell(example("docs/maintenance.md", "ansible-playbook -i inventory muster.kube.patch"), cwd=site.directory)
    repository.on_download = lambda _address: None
    assert (seen.drains, seen.most_cordoned, seen.fewest_answering) == ([A, B], 1, 2)
    assert (downloads, rebooter.rebooted, at_the_reboot) == ([False] * 5, [B], [(False, [B])])
    assert (versions(site, "lab-tool"), versions(site, "lab-toy")) == (["2", "2", ""], ["1"] * 3)
    assert {"lab-helper", "lab-library"} <= set(lab.sh(B, "apt-mark showauto").split())
    assert (apps.answering("web"), site.cordoned(), out_of_the_balancer(lab)) == (3, [], [])
    assert own_pod <= set(apps.serving("web"))
    assert site.fingerprint([C]) == bystander
    assert patch(site).succeeds().changed == 0


def a_fix_that_apt_keeps_back_fails_the_run(site, lab, apps):
    lab.sh(C, "apt-mark unhold lab-stuck")
    patch(site).fails(f"The patch has done the rest, but apt keeps back lab-stuck on {C}")
    lab.sh(C, "apt-mark hold lab-stuck")


def a_kubelet_upgrade_shares_the_drain(site, apps, pool):
    pool |= {"version": "1.34", "patching": {"packages": ["lab-toy", "lab-tyop"]}}
    with watching(apps, "web") as seen:
        assert "lab-tyop, which worker-1 has never heard of" in patch(site).succeeds().output
    assert (seen.drains, seen.most_cordoned, seen.fewest_answering) == (WORKERS, 1, 2)
    assert (versions(site, "lab-toy"), set(site.kubelets().values())) == (["2"] * 3, {"v1.34.3"})
    assert patch(site).succeeds().changed == 0
    pool["patching"] = {"packages": "all", "lock_timeout": 3, "reboot_timeout": 30}


def a_source_that_cannot_be_read_stops_the_run_before_any_node(site, lab, apps, repository):
    repository.publish("lab-toy", "3")
    lab.sh(C, "echo 'deb [trusted=yes] http://127.0.0.1:1/ lab main' > /etc/apt/sources.list.d/down.list")
    patch(site).fails(f"The updates of {C} cannot be found", "127.0.0.1:1", "No node was changed")
    repository.use_on(C)
    assert versions(site, "lab-toy") == ["2"] * 3


def a_held_lock_stops_the_roll_before_the_drain(site, lab, apps):
    locking = "fcntl.lockf(file := open('/var/lib/dpkg/lock-frontend', 'w'), fcntl.LOCK_EX)"
    lab.write(A, "/var/tmp/unattended.py", f"import fcntl, time; {locking}; time.sleep(600)")
    lab.sh(A, "systemd-run --unit=holder python3 /var/tmp/unattended.py")
    with watching(apps, "web") as seen:
        patch(site).fails(f"could not patch {A}", "unattended.py (pid", "has held apt's lock", f"{A} was not changed")
    lab.sh(A, "systemctl stop holder")
    assert (seen.drains, seen.fewest_answering, versions(site, "lab-toy")) == ([], 3, ["2"] * 3)


def a_package_that_fails_to_install_holds_its_node_until_a_patch_succeeds(site, apps, repository):
    repository.publish("lab-toy", "4", postinst="echo 'no room for toys' >&2; exit 3")
    for _ in range(2):
        with watching(apps, "web") as seen:
            run = patch(site).fails(f"could not patch {A}", f"cannot be rolled back, so {A} is held cordoned")
        assert re.search(r"could not patch .*lab-toy.*exit status 3.*no room for toys", run.output)
        assert (seen.drains, seen.fewest_answering, versions(site, "lab-toy")[1:]) == ([A], 2, ["2"] * 2)
    repository.publish("lab-toy", "5")
    patch(site).succeeds()
    assert (versions(site, "lab-toy"), site.cordoned(), apps.answering("web")) == (["5"] * 3, [], 3)


def a_host_that_never_returns_stops_the_roll(site, apps, repository, rebooter):
    repository.publish("lab-toy", "6", postinst=ASKS_FOR_A_REBOOT)
    rebooter.lost.add(A)
    with watching(apps, "web") as seen:
        patch(site).fails(f"could not patch {A}: it did not come back from its reboot within patching.reboot_timeout")
        patch(site).fails(A)
    assert (seen.drains, seen.fewest_answering, versions(site, "lab-toy")[1:]) == ([A], 2, ["5"] * 2)
    rebooter.start(A)
    patch(site).succeeds()
    assert (rebooter.rebooted, site.cordoned(), apps.answering("web")) == (WORKERS, [], 3)


def a_reboot_that_does_not_help_is_a_failure_and_no_loop(site, lab, apps, rebooter):
    lab.sh(B, "mkdir -p /boot; touch /boot/vmlinuz-999.0.0$(uname -r | sed -E 's/^[^a-z]*(-[a-z].*)?$/\\1/;t;s/.*//')")
    patch(site).fails(f"could not patch {B}: it has rebooted, and still needs a reboot: kernel 999")
    assert (rebooter.rebooted, site.cordoned()) == ([B], [B])
    lab.sh(B, "rm /boot/vmlinuz-999*")
    site.run().succeeds()
    assert (rebooter.rebooted, site.cordoned(), apps.answering("web")) == ([B], [], 3)


def a_roll_goes_on_after_a_failure_and_after_a_kill(site, lab, apps, rebooter):
    log = site.directory / "firmware.log"
    tasks = [
        {"fail": {"msg": "wrong board"}, "when": f"inventory_hostname == '{B}'"},
        {"name": "Flash", "shell": f"echo {{{{ muster_step.node }}}} >> {log}", "delegate_to": "localhost"},
        {"reboot": {}, "when": f"inventory_hostname == '{C}'"},
    ]
    (site.directory / "firmware.yml").write_text(yaml.safe_dump(tasks))
    with watching(apps, "web") as seen:
        site.run("muster.kube.roll", muster_roll_tasks="firmware.yml", muster_only="web").fails(
            "wrong board", "is held"
        )
        assert (log.read_text().split(), site.cordoned()) == ([A], [B])
        (site.directory / "firmware.yml").write_text(yaml.safe_dump(tasks[1:]))
        killed = site.run("muster.kube.roll", muster_roll_tasks="firmware.yml", muster_only="web")
        until(lambda: C in site.cordoned(), f"{C} has its turn", 180)
        killed.kill()
        shell(example("docs/maintenance.md", "ansible-playbook -i inventory muster.kube.roll"), cwd=site.directory)
    assert (log.read_text().split(), rebooter.rebooted) == (WORKERS, [C])
    assert (seen.drains, seen.most_cordoned, seen.fewest_answering) == (WORKERS, 1, 2)
    assert (site.cordoned(), out_of_the_balancer(lab)) == ([], [])
    assert "NotFound" in site.kubectl("get", "configmap", "-n", "muster-system", "unfinished-roll", check=False)


def a_machine_in_maintenance_may_be_off_and_is_verified_when_it_returns(site, lab, apps, pool, is_off_already):
    own = site.hosts["all"]["children"]["workers"]["hosts"][B]
    pool |= {"autohealing": True, "healing": {"restart_after": 1, "replace_after": 2}}
    apps.keep("web", 1)
    if is_off_already:
        lab.stop(B)
    own["muster_maintenance"] = True
    site.run().succeeds()
    assert (site.cordoned(), B in apps.serving("web").values(), out_of_the_balancer(lab)) == ([B], False, [B])
    lab.stop(B)
    until(lambda: B not in site.ready_nodes(), "the cluster has noticed")
    assert site.run().succeeds().changed == site.run("muster.kube.reconcile").succeeds().changed == 0
    assert re.search(rf"{B} .*maintenance", site.run("muster.kube.status").succeeds().output)

    pool["kubelet_config"] = {"maxPods": 70 + is_off_already}
    before = site.fingerprint([A, C])
    assert re.search(rf"WARNING.*{B}.*maintenance", site.run().succeeds().output)
    assert site.fingerprint([A, C]) == before

    del own["muster_maintenance"]
    site.run().fails(B)
    assert site.cordoned() == [B]
    lab.start(B)
    site.run().succeeds()
    assert (site.cordoned(), out_of_the_balancer(lab)) == ([], [])
    assert set(site.on(WORKERS, "grep maxPods /var/lib/kubelet/config.yaml").values()) == {
        f"maxPods: {70 + is_off_already}"
    }
    until(lambda: apps.answering("web") == 3, "every pod answers")


def test_a_patch_day(site, lab, apps, repository):
    with rebooting(site) as rebooter:
        only_nodes_with_updates_are_drained_after_their_download_and_one_reboots(site, lab, apps, repository, rebooter)


@pytest.mark.full
def test_all_that_can_go_wrong_after_a_patch_day(site, lab, apps, repository, pool):
    with rebooting(site) as rebooter:
        only_nodes_with_updates_are_drained_after_their_download_and_one_reboots(site, lab, apps, repository, rebooter)
    a_fix_that_apt_keeps_back_fails_the_run(site, lab, apps)
    a_kubelet_upgrade_shares_the_drain(site, apps, pool)
    a_source_that_cannot_be_read_stops_the_run_before_any_node(site, lab, apps, repository)
    a_held_lock_stops_the_roll_before_the_drain(site, lab, apps)
    a_package_that_fails_to_install_holds_its_node_until_a_patch_succeeds(site, apps, repository)
    with rebooting(site) as rebooter:
        a_host_that_never_returns_stops_the_roll(site, apps, repository, rebooter)
    with rebooting(site) as rebooter:
        a_reboot_that_does_not_help_is_a_failure_and_no_loop(site, lab, apps, rebooter)
    with rebooting(site) as rebooter:
        a_roll_goes_on_after_a_failure_and_after_a_kill(site, lab, apps, rebooter)
    for is_off_already in (False, True):
        a_machine_in_maintenance_may_be_off_and_is_verified_when_it_returns(site, lab, apps, pool, is_off_already)
