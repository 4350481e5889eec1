"""Records as a release wrote them. Never edit these files: add one for each new format, and keep reading the old."""

import json
import shutil
from pathlib import Path

import pytest

from ansible_collections.muster.kube.plugins.module_utils._agent import layout
from ansible_collections.muster.kube.plugins.module_utils._agent.control_plane.member_record import MemberRecord
from ansible_collections.muster.kube.plugins.module_utils._agent.record import HostRecord
from ansible_collections.muster.kube.plugins.module_utils._cluster import record_format as record
from ansible_collections.muster.kube.plugins.module_utils._cluster import store
from ansible_collections.muster.kube.plugins.module_utils._control_plane.config.kubeadm_config import KubeadmConfig
from ansible_collections.muster.kube.plugins.module_utils._pool.created import Namer
from ansible_collections.muster.kube.plugins.module_utils._values import Version
from support import candidates

HERE = Path(__file__).parent


def test_a_pool_record_of_format_1_opens_whole():
    pool = record.decode(store.PoolSummary.of(json.loads((HERE / "pool-1.json").read_text())))
    spec = pool.spec
    assert (spec.name, spec.size, str(spec.version), spec.labels) == ("builders", 2, "1.34", {"workload": "ci"})
    assert ([str(taint) for taint in spec.taints], spec.kubelet_config) == (
        ["dedicated=ci:NoSchedule"],
        {"maxPods": 50},
    )
    assert [(machine.name, machine.zone or None) for machine in spec.machines] == [
        ("Big-1", "a"),
        ("big-2", None),
        ("big-3", None),
    ]
    assert spec.upgrade_policy.budget(4).surge == 2
    assert {key: (member.node, member.state) for key, member in pool.members.items()} == {
        "big-1": ("big-1.example", "active"),
        "old": ("old", "retiring"),
    }
    assert pool.shape.room == {"cpu": 2000}
    # Were this digest to change, every member would seem to need a restart.
    assert pool.members["big-1"].applied == spec.host_settings.digest


def test_a_node_record_of_format_1_opens_whole(monkeypatch):
    assert layout.RECORD == "/var/lib/muster/node.json"
    monkeypatch.setattr(layout, "RECORD", str(HERE / "node-1.json"))
    node = HostRecord.load()
    assert {layout.BINARY, layout.KUBECONFIG, layout.CONTAINERD_CONFIG, f"{layout.CNI_BIN}/bridge"} <= set(node.owned)
    assert (node.notes("kubelet")["version"], node.notes("kubelet")["data_dir"]) == ("1.34.3", "/var/lib/kubelet")
    assert node.images["localhost/muster/busybox:lab"] is True


@pytest.mark.parametrize("name", [f"pool-{number}.json" for number in range(1, 6)])
def test_a_pool_record_loses_nothing_when_it_is_written_in_the_newest_format(name):
    pool = record.decode(store.PoolSummary.of(json.loads((HERE / name).read_text())))
    written = store.PoolSummary.of(record.encode(pool))
    assert (written.format, record.decode(written)) == (5, pool)


def test_a_pool_record_of_format_2_opens_whole():
    pool = record.decode(store.PoolSummary.of(json.loads((HERE / "pool-2.json").read_text())))
    spec, member = pool.spec, pool.members["big-1"]
    assert (spec.hooks, spec.soak, spec.on_failure) == ({"check": "hooks/check.yml"}, 600, "hold")
    assert ([window.text for window in spec.windows], spec.drain.evict_jobs_after) == (
        ["Sat 22:00-02:00 Europe/Paris"],
        300,
    )
    assert (pool.proven.kubelet_config, spec.kubelet_config) == ({"maxPods": 50}, {"maxPods": 60})
    assert (member.phase, member.drained, member.held) == ("verify", True, True)
    assert member.failed == spec.host_settings.identity
    assert [(str(owner), owner.available, owner.generation) for owner in member.owners] == [
        ("Deployment shop/web", 3, 7)
    ]


def test_a_pool_record_of_format_3_opens_whole():
    pool = record.decode(store.PoolSummary.of(json.loads((HERE / "pool-3.json").read_text())))
    spec = pool.spec
    assert (spec.patching.packages, spec.patching.reboot, spec.power_timeout) == (("openssl",), "always", 300)
    assert spec.hooks == {"power_on": "on.yml", "power_off": "off.yml", "fence": "fence.yml"}
    assert (pool.members["big-1"].maintenance, list(pool.power.items())) == (
        True,
        [("big-3", "fenced"), ("big-2", "off")],
    )


def test_a_pool_record_of_format_4_opens_whole_and_no_earlier_one_abandons_volumes():
    stored = [json.loads((HERE / f"pool-{number}.json").read_text()) for number in (1, 2, 3, 4)]
    specs = [record.decode(store.PoolSummary.of(each)).spec for each in stored]
    assert [spec.abandon_volumes for spec in specs] == [False, False, False, True]


def test_a_pool_record_of_format_5_opens_whole_and_its_machines_still_bear_the_pools_signature():
    stored = [json.loads((HERE / f"pool-{number}.json").read_text()) for number in range(1, 6)]
    *earlier, pool = (record.decode(store.PoolSummary.of(each)) for each in stored)
    assert not any(each.spec.on_demand for each in earlier)
    ((name, member),) = pool.members.items()
    assert (pool.spec.machine_options, pool.proven.machine) == ({"image": "broken"}, {"type": "small"})
    assert (member.made_from, member.login.address, pool.cluster_tag) == ('{"type": "small"}', name, "ours")
    assert (pool.backoff.failures, pool.spec.machine(name).zone) == (1, "a")
    assert Namer("this cluster", "pool").zone_of(name, ["b", "a"]) == "a"


def test_a_node_record_of_format_1_loses_nothing_when_it_is_written(monkeypatch, tmp_path):
    monkeypatch.setattr(layout, "STATE_DIR", str(tmp_path))
    monkeypatch.setattr(layout, "RECORD", str(shutil.copy(HERE / "node-1.json", tmp_path)))
    HostRecord.load().save()
    assert json.loads(Path(layout.RECORD).read_text()) == json.loads((HERE / "node-1.json").read_text()) | {
        "format": 3,
        "unconfirmed": False,
        "failed_before": [],
    }


def test_a_control_plane_hosts_record_of_format_1_opens_whole_and_loses_nothing_when_it_is_written(
    monkeypatch, tmp_path
):
    assert layout.MEMBER_RECORD == "/var/lib/muster/control-plane.json"
    monkeypatch.setattr(layout, "STATE_DIR", str(tmp_path))
    monkeypatch.setattr(layout, "MEMBER_RECORD", str(shutil.copy(HERE / "member-1.json", tmp_path)))
    member = MemberRecord.load()
    assert (member.cluster, list(member.members)) == ("muster", ["control-plane", "control-plane-2", "control-plane-3"])
    assert (member.etcd_has_run, member.unproven, member.restored, member.adopted) == (True, False, 0, {})
    member.save()
    written = json.loads(Path(layout.MEMBER_RECORD).read_text())
    assert written.items() >= (json.loads((HERE / "member-1.json").read_text()) | {"format": 2}).items()


def test_a_declaration_that_has_not_changed_gives_the_documents_that_format_1_recorded():
    """Or upgrading the collection would restart every API server."""
    applied = json.loads((HERE / "member-1.json").read_text())["applied"]
    cluster = applied["ClusterConfiguration"]
    own = {
        "encryptionAlgorithm": "ECDSA-P256",
        "controllerManager": {"extraArgs": cluster["controllerManager"]["extraArgs"][2:]},
        **{key: cluster[key] for key in ("etcd", "dns")},
    }
    declared = candidates.spec(
        name="muster",
        network={"pod_subnet": "10.213.64.0/18", "service_subnet": "10.213.255.0/24"},
        image_repository="localhost/muster",
        kubeadm_config={"ClusterConfiguration": own},
    )
    documents = KubeadmConfig(declared, Version(1, 34, 3)).for_host(
        "10.213.0.3", "control-plane-2", layout.CONTAINERD_ENDPOINT
    )
    assert [documents[kind] for kind in ("InitConfiguration", "ClusterConfiguration")] == [
        applied["InitConfiguration"],
        cluster,
    ]
