"""Backups that nobody set up, one that leaves the machine, and the hosts that a restore has replaced."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import until
from support.cluster_site import ETCDCTL
from support.commands import example, shell

pytestmark = pytest.mark.full

HOSTS, CONFIRMED = ["control-plane", "control-plane-2", "control-plane-3"], {"muster_confirm": "muster"}


def the_hosts_own_snapshots_restore_the_cluster(site, lab):
    assert all("muster-snapshot.timer" in said for said in site.on(HOSTS, "systemctl list-timers").values())
    site.kubectl("create", "secret", "generic", "canary", "--from-literal=word=swordfish")
    lab.sh(
        HOSTS[1], "for each in 1 2 3 4 5 6; do systemctl start muster-snapshot; systemctl reset-failed; sleep 1; done"
    )
    names = lab.sh(HOSTS[1], "ls /var/lib/muster-snapshots").split()
    assert len(names) == 5
    assert lab.sh(HOSTS[1], "stat -c %a /var/lib/muster-snapshots/* | uniq") == "600"
    site.kubectl("delete", "secret", "canary")
    command = example("docs/recovery.md", "ansible-playbook -i inventory muster.kube.restore")
    addresses = ("endpointslice/kubernetes", r"-ojsonpath={.kind} {.endpoints[*].addresses[0]}{'\n'}")
    with ThreadPoolExecutor() as pool:
        # As each kube-proxy watches them. The watch ends when the restore stops the API server.
        watch = pool.submit(site.kubectl, "get", "--watch", *addresses, check=False)
        output = shell(command.replace("=prod", "=muster"), cwd=site.directory)
    seen = [sorted(line.split()[1:]) for line in watch.result().splitlines() if line.startswith("EndpointSlice")]
    assert seen == [sorted(map(lab.address, HOSTS))]
    assert f"{HOSTS[1]}:/var/lib/muster-snapshots/{names[-1]}" in output.partition("Stop the control plane")[0]
    assert "c3dvcmRmaXNo" in site.kubectl("get", "secret/canary", "-oyaml")


def an_encrypted_backup_leaves_the_machine(site):
    folder = site.directory
    for name in ("key", "other-key"):
        subprocess.run(["age-keygen", "-o", folder / name], check=True, capture_output=True)
    (folder / "send.yml").write_text("- command: cp {{ muster_backup_file | quote }} {{ destination | quote }}\n")
    site.declare(
        backup={
            "encrypt_to": subprocess.check_output(["age-keygen", "-y", folder / "key"], text=True),
            "copy": "send.yml",
        }
    )
    site.run("muster.kube.backup", destination=folder / "missing/folder").fails("cannot create regular file")
    site.run("muster.kube.backup", destination=(sent := folder / "sent")).succeeds()
    assert "etcd.db" in shell("age --decrypt --identity key sent | tar tz", cwd=folder)
    site.declare(backup={"copy": None})
    return sent


def a_wrong_key_or_a_damaged_archive_is_refused_before_anything_stops(site, sent):
    before, restore = site.fingerprint(HOSTS), {"muster_backup": sent, **CONFIRMED}
    (cut := sent.with_name("cut")).write_bytes(sent.read_bytes()[:-9])
    site.run("muster.kube.restore", **restore).fails("muster_backup_key: is not set")
    site.run("muster.kube.restore", **restore, muster_backup_key="other-key").fails("is not a key that")
    site.run("muster.kube.restore", **restore | {"muster_backup": cut}, muster_backup_key="key").fails(
        "is not a whole backup"
    )
    assert site.fingerprint(HOSTS) == before


def it_restores_onto_a_blank_machine(site, lab, sent):
    for host in HOSTS:
        lab.stop(host)
    site.declare(control_plane={"machines": "worker-2", "size": 1})
    key = (site.directory / "key").read_text()
    run = site.run("muster.kube.restore", "-vvv", muster_backup=sent, muster_backup_key=key, **CONFIRMED).succeeds()
    assert key.split()[-1] not in run.output
    assert "c3dvcmRmaXNo" in site.kubectl("get", "secret/canary", "-oyaml")


def the_lost_hosts_return_and_claim_no_address_and_serve_nobody(site, lab):
    for host in HOSTS:
        lab.start(host)
    holders = set()

    def are_ready():
        """As they would be to anybody, if they had not shut their ports."""
        holders.update(host for host, said in site.on(HOSTS, "ip address").items() if "10.213.0.100" in said)
        return all(
            site.on(HOSTS, f"{ETCDCTL} endpoint health 2>&1 | grep 'is healthy' && ss -ltn | grep :6443").values()
        )

    until(
        lambda: all(":6443" in each for each in site.on(HOSTS, "ss -ltn").values()) and are_ready(),
        "they are back",
        240,
    )
    for host in HOSTS * 4:
        asked = (f"--server=https://{lab.address(host)}:6443", "--request-timeout=2s", "get", "--raw=/readyz")
        assert site.kubectl(*asked, check=False) != "ok"
        are_ready()
    assert holders == set()
    assert site.ready_nodes() == ["worker-1", "worker-2"]


def test_backups_exist_can_leave_the_machine_and_restore(site, lab):
    site.declare(virtual_ip="10.213.0.100")
    site.variables["muster_pools"] = [{"name": "general", "machines": "worker-1", "size": 1}]
    site.run().succeeds()
    assert len(site.backups()) == 1
    the_hosts_own_snapshots_restore_the_cluster(site, lab)
    sent = an_encrypted_backup_leaves_the_machine(site)
    a_wrong_key_or_a_damaged_archive_is_refused_before_anything_stops(site, sent)
    it_restores_onto_a_blank_machine(site, lab, sent)
    the_lost_hosts_return_and_claim_no_address_and_serve_nobody(site, lab)
