"""The host that the cluster was made on is replaced, and the cluster is taken back to a backup."""

import gzip
import re
import stat

import pytest

from support import ROOT
from support.cluster_site import calling, job
from support.commands import example, shell
from support.writer import Writer

pytestmark = pytest.mark.full

FIRST, *OTHERS = HOSTS = ["control-plane", "control-plane-2", "control-plane-3", "worker-3"]
CONFIRMED = {"muster_confirm": "muster"}


def pool(machines):
    return [{"name": "general", "machines": machines, "size": len(machines), "version": "cluster"}]


def as_the_runbook_says(site, command):
    return shell(command, cwd=site.directory)


@pytest.fixture(autouse=True)
def built(site):
    site.declare(
        control_plane={"machines": HOSTS}, addons=[{"name": "web", "manifest": ROOT / "playbooks/files/demo-web.yml"}]
    )
    site.variables["muster_pools"] = pool(["worker-1"])
    site.run().succeeds()
    site.kubectl("create", "secret", "generic", "canary", "--from-literal=word=swordfish")


def the_first_host_is_replaced_by_a_spare_and_no_worker_is_touched(site):
    site.declare(control_plane={"machines": OTHERS})
    before = site.fingerprint([*HOSTS, "worker-1"])
    plan = site.run("muster.kube.site", "--check").succeeds().output
    assert re.findall(r"^Cluster .*?: (\w+ [\w-]+)", plan, re.MULTILINE) == [
        "add worker-3",
        "verify worker-3",
        f"remove {FIRST}",
    ]
    assert site.fingerprint([*HOSTS, "worker-1"]) == before
    with Writer(site) as writer:
        site.finished_after_a_kill("Take the host out of etcd")
        assert writer.lost() == []
    assert site.etcd_members("worker-3") == OTHERS
    assert site.ready_nodes() == sorted([*OTHERS, "worker-1"])
    assert site.traces([FIRST]) == {}
    assert site.fingerprint(["worker-1"])["worker-1"] == before["worker-1"]
    assert site.kubectl("get", "--raw=/readyz") == "ok"
    assert site.run().succeeds().changed == 0


def a_backup_is_one_private_file_and_older_ones_are_pruned(site):
    site.declare(backup={"keep": 2})
    own = site.backups()
    assert site.run("muster.kube.backup", "--check").succeeds().changed
    assert site.backups() == own
    shown = "".join(site.run("muster.kube.backup", "-vvvv").succeeds().output for _ in range(3))
    made = [path for path in site.backups() if path not in own]
    assert [stat.S_IMODE(path.stat().st_mode) for path in made] == [0o600, 0o600]
    assert {path for path in own if "before-change" in path.name} == set(own) & set(site.backups()) != set()
    assert "PRIVATE KEY" not in shown
    assert set(site.on(OTHERS, "ls -d /var/tmp/muster-backup-* /var/lib/etcd/*").values()) == {"/var/lib/etcd/member"}


def a_bad_archive_or_a_missing_confirmation_is_refused_before_anything_stops(site):
    before, archive = site.fingerprint([*OTHERS, "worker-1"]), site.backups()[-1]
    (site.directory / "cut.tar.gz").write_bytes(archive.read_bytes()[:-20])
    renamed = gzip.decompress(archive.read_bytes()).replace(b'"cluster": "muster"', b'"cluster": "others"', 1)
    (site.directory / "other.tar.gz").write_bytes(gzip.compress(renamed))
    site.run("muster.kube.restore", muster_backup="cut.tar.gz", **CONFIRMED).fails(
        "is not a whole backup (it is cut short)"
    )
    site.run("muster.kube.restore", muster_backup="other.tar.gz", **CONFIRMED).fails("is of another cluster, 'others'")
    site.run("muster.kube.restore", muster_backup=archive.name).fails("-e muster_confirm=muster")
    site.run("muster.kube.restore", **CONFIRMED).fails("muster_backup: is not set", archive.name)
    assert f"restore {archive}" in site.run("muster.kube.restore", "--check", muster_backup=archive).succeeds().output
    assert site.fingerprint([*OTHERS, "worker-1"]) == before


def a_restore_returns_to_its_backup_and_makes_the_pools_agree_with_the_hosts(site):
    identity = "readlink /var/lib/kubelet/pki/kubelet-client-current.pem"
    with Writer(site) as writer:
        earlier = {name for _time, name, _version in writer.acknowledged()}
        as_the_runbook_says(site, example("docs/recovery.md", "ansible-playbook -i inventory muster.kube.backup"))
        site.variables["muster_pools"] = pool(["worker-1", "worker-2"])
        site.kubectl("delete", "secret", "canary")
        site.kubectl("create", "configmap", "after-the-backup")
        site.run().succeeds()
        joined, restore = (
            site.on(["worker-1", "worker-2"], identity),
            {"muster_backup": site.backups()[-1], **CONFIRMED},
        )

        site.kill_at(site.run("muster.kube.restore", **restore), "Start etcd from the backup")
        site.run().fails("A restore was cut short")
        status = example("docs/recovery.md", "ansible-playbook -i inventory muster.kube.status")
        assert "CERTIFICATE EXPIRES" in as_the_runbook_says(site, f"{status} || true")
        command = example("docs/recovery.md", "ansible-playbook -i inventory muster.kube.restore")
        as_the_runbook_says(site, command.replace("latest", restore["muster_backup"].name).replace("=prod", "=muster"))

        lost = writer.lost()
        assert lost
        assert not earlier & set(lost)
        assert writer.versions_only_rose()
    assert "NotFound" in site.kubectl("get", "configmap", "after-the-backup", check=False)
    assert "c3dvcmRmaXNo" in site.kubectl("get", "secret/canary", "-oyaml")
    assert site.in_etcd("worker-3", "/registry/secrets/default/canary").startswith(b"k8s:enc:secretbox")
    assert site.etcd_members("worker-3") == OTHERS
    assert site.ready_nodes() == sorted([*OTHERS, "worker-1", "worker-2"])
    assert all(site.on(OTHERS, "ls -d /var/lib/etcd/before-restore-*/member/wal").values())
    site.run().succeeds()
    assert site.on(["worker-1", "worker-2"], identity) == joined
    assert site.run().succeeds().changed == 0
    visit = job(calling("web.default.svc.cluster.local"), pool="general", timeout="2m")
    assert "served by a pod on worker-" in site.run("muster.kube.jobs", muster_jobs=[visit]).succeeds().output


def test_a_host_is_replaced_and_the_cluster_is_restored(site):
    the_first_host_is_replaced_by_a_spare_and_no_worker_is_touched(site)
    a_backup_is_one_private_file_and_older_ones_are_pruned(site)
    a_bad_archive_or_a_missing_confirmation_is_refused_before_anything_stops(site)
    a_restore_returns_to_its_backup_and_makes_the_pools_agree_with_the_hosts(site)
