import subprocess
import sys
from dataclasses import replace

import pytest

from ansible_collections.muster.kube.plugins.module_utils._agent import layout
from ansible_collections.muster.kube.plugins.module_utils._host import parts
from ansible_collections.muster.kube.plugins.module_utils._host.kubelet import files as kubelet_files
from ansible_collections.muster.kube.plugins.module_utils._host.sources import Source
from support import COLLECTIONS, images
from support.planning import AUTHORITY, BLANK

POD = {"spec": {"containers": [{"name": "a", "image": "a"}]}}
BRIDGE = f"{layout.CNI_BIN}/bridge"
THEIRS = {"digest": "theirs", "mode": 0o755, "root": True}
KUBEADMS = {
    "version": "v1.33.4",
    "flags": {
        "node-ip": "10.0.0.5",
        "pod-infra-container-image": "p",
        "max-pods": "7",
        "config": "/c",
        "port": "10255",
    },
    "config": "cgroupDriver: cgroupfs\nsyncFrequency: 0s\nevictionHard: {memory.available: 1Gi}",
}


def with_file(facts, path, seen=THEIRS):
    return replace(facts, files={**facts.files, path: seen})


def test_the_planner_imports_neither_ansible_nor_a_client():
    script = f"import sys, {kubelet_files.__package__.removesuffix('.kubelet')}.plan; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=COLLECTIONS, text=True).split()
    assert kubelet_files.__name__ in loaded
    assert [name for name in loaded if {"ansible", "kubernetes", "_clients"} & set(name.split("."))] == []


def test_a_blank_host_joins_and_then_nothing_is_planned(planner):
    first = planner.plan()
    assert (first.plan.level, first.plan.bootstrap, first.plan.restart) == (
        "join",
        True,
        [layout.CONTAINERD, layout.KUBELET],
    )
    again = planner.plan(first.applied())
    assert (again.plan.reasons, again.written) == ({}, {})


@pytest.mark.parametrize(
    ("edit", "level", "restarts"),
    [
        ({"kubelet_labels": {"a": "b"}}, "quiet", []),
        ({"kubelet_taints": ["a:NoSchedule"]}, "quiet", []),
        ({"kubelet_manifests": {"a": POD}}, "quiet", []),
        ({"kubelet_cni_config": [{"type": "bridge"}]}, "quiet", []),
        ({"kubelet_seed_images": ["a:1"]}, "quiet", []),
        ({"containerd_registries": {"r": {"mirrors": ["m"]}}}, "quiet", []),
        ({"kubelet_config": {"maxPods": 9}}, "restart", ["kubelet"]),
        ({"kubelet_extra_args": ["--a"]}, "restart", ["kubelet"]),
        ({"kubelet_sandbox_image": "pause:2"}, "restart", ["containerd"]),
        ({"kubelet_proxy": {"http_proxy": "p"}}, "restart", ["containerd", "kubelet"]),
        ({"kubelet_version": "1.34.0"}, "drain", ["kubelet"]),
        ({"kubelet_version": "1.33", "kubelet_allow_upgrade": True}, "drain", ["kubelet"]),
        ({"kubelet_data_dir": "/data", "kubelet_allow_upgrade": True}, "drain", ["kubelet"]),
        (
            {"kubelet_config": {"cgroupDriver": "cgroupfs"}, "kubelet_allow_upgrade": True},
            "drain",
            ["containerd", "kubelet"],
        ),
    ],
)
def test_an_edit_disturbs_no_more_than_it_must_and_then_settles(planner, edit, level, restarts):
    before = planner.plan()
    edited = planner.plan(before.applied(), **edit)
    assert (edited.plan.level, edited.plan.restart) == (level, [f"{name}.service" for name in restarts])
    assert planner.plan(edited.applied(), **edit).plan.reasons == {}


@pytest.mark.parametrize(
    "edit",
    [{"kubelet_version": "1.33"}, {"kubelet_data_dir": "/data"}, {"kubelet_config": {"cgroupDriver": "cgroupfs"}}],
)
def test_what_disturbs_pods_needs_permission(planner, edit):
    assert "kubelet_allow_upgrade: true" in planner.plan(planner.joined(), **edit).problems


def test_a_node_registers_with_its_pools_marks_which_never_change_the_host_afterwards(planner):
    pool = {
        "labels": {"a": "1", "node-role.kubernetes.io/x": ""},
        "taints": ["t:NoExecute"],
        "startup_taints": ["s:NoSchedule"],
    }
    first = planner.plan(pool=pool, kubelet_labels={"b": "2"})
    assert "--node-labels=a=1,b=2 " in first.unit
    assert [taint["key"] for taint in first.config["registerWithTaints"]] == ["s", "t"]
    later = planner.plan(first.applied(), pool={"labels": {"c": "3"}}, kubelet_labels={"b": "2"})
    assert later.plan.level == "none"


@pytest.mark.parametrize(
    ("asked", "installed", "chosen"),
    [
        (None, None, "1.34.3"),
        ("1.33", None, "1.33.4"),
        ("1.33", "1.33.1", "1.33.1"),
        (None, "1.33.1", "1.33.1"),
        ("1.34", "1.33.1", "1.34.3"),
    ],
)
def test_the_version_is_the_one_asked_for_else_the_installed_else_the_servers(planner, asked, installed, chosen):
    facts = planner.joined(kubelet_version=installed) if installed else BLANK
    assert planner.plan(facts, kubelet_version=asked).plan.notes["version"] == chosen


@pytest.mark.parametrize("arch", ["amd64", "arm64"])
def test_each_architecture_gets_its_own_files(planner, arch):
    by_map = {"1.34.3": {each: f"1.34.3/{each}/kubelet" for each in ("amd64", "arm64")}, "1.33.4": "nowhere"}
    seeds = [{each: planner.file(f"{each}.tar", images.oci("a:1", [each])) for each in ("amd64", "arm64")}]
    planned = planner.plan(replace(BLANK, arch=arch), kubelet_binary=by_map, kubelet_seed_images=seeds)
    blobs = [planned.written[layout.BINARY], planned.written[BRIDGE], planned.plan.seeding.imports[0].blob]
    assert [arch in blob.path or blob.path.endswith("image.tar.gz") for blob in blobs] == [True] * 3
    assert planned.plan.seeding.imports[0].source == f"{arch}.tar"


@pytest.mark.parametrize(
    ("facts", "variables", "words"),
    [
        ({"swap": True, "container": True}, {}, "Swap is on"),
        ({"cgroup_version": 1}, {"server": "1.35.0"}, "cgroup v1"),
        ({"ports": [10248]}, {}, "listens on port 10248"),
        ({"api": {"skew": -400}}, {}, "400 s behind"),
        ({"containerd_version": "1.5.9"}, {}, "containerd 1.5.9 is too old"),
        ({"unloadable_modules": ["overlay"]}, {}, "no overlay module"),
        ({"family": "other", "missing_tools": ["socat"]}, {}, "lacks socat"),
        ({"overriding": ["/lib/k.d/10-kubeadm.conf"]}, {}, "would override our unit"),
        ({"arch": "arm64"}, {"kubelet_binary": "1.34.3/amd64/kubelet"}, "is built for amd64"),
        ({}, {"kubelet_version": "1.35.0"}, "newer than the API server"),
        ({}, {"kubelet_binary": "1.30.3/amd64/kubelet"}, "more than 3 minor releases behind"),
        ({}, {"kubelet_version": "1.33", "kubelet_binary": "1.34.3/amd64/kubelet"}, "is version 1.34.3, not 1.33"),
        ({}, {"kubelet_version": "1.32"}, "no release of 1.32"),
        ({}, {"kubelet_address": "10.9.9.9"}, "not an address of this host"),
        ({}, {"kubelet_container_runtime": "remote"}, "no runtime answers"),
        ({}, {"kubelet_config": {"authentication": {"webhok": {}}}}, "Did you mean 'webhook'"),
        ({}, {"kubelet_config": {"evictionHard": {"memory.availble": "1Gi"}}}, "Did you mean 'memory.available'"),
        ({}, {"kubelet_config": {"allowPrivileged": True}}, "no longer exists"),
        ({}, {"kubelet_config": {"memoryReservationPolicy": "x"}}, "needs kubelet 1.36"),
        ({}, {"kubelet_config": {"maxPods": "many"}}, "kubelet_config.maxPods"),
        ({}, {"kubelet_config": {"registerWithTaints": [{}]}}, "Use kubelet_taints"),
        ({}, {"kubelet_seed_images": ["missing.tar"]}, "does not exist on the controller"),
        ({"files": {f"{layout.MANIFESTS}/a.json": THEIRS}}, {"kubelet_manifests": {"a": POD}}, "somebody else's file"),
    ],
)
def test_preflight_names_the_problem(planner, facts, variables, words):
    planned = planner.plan(replace(BLANK, **facts), **variables)
    assert words in planned.problems
    assert len(set(planned.findings.problems)) == 1


def test_the_remedies_for_swap_and_cgroup_v1_work(planner):
    config = {"failSwapOn": "false", "failCgroupV1": False}
    assert not planner.plan(
        replace(BLANK, swap=True, cgroup_version=1), server="1.35.0", kubelet_config=config
    ).problems


def test_a_node_is_never_moved_to_another_cluster_by_accident(planner):
    assert "belongs to another cluster" in planner.plan(replace(planner.joined(), api={"refused": True})).problems


@pytest.mark.parametrize(
    ("family", "packages"),
    [("debian", ["conntrack", "iproute2", "containerd"]), ("redhat", ["conntrack-tools", "iproute", "containerd"])],
)
def test_each_family_gets_its_own_package_names(planner, family, packages):
    facts = replace(BLANK, family=family, missing_tools=["ip", "conntrack", "runc"], containerd_version=None)
    assert planner.plan(facts).plan.packages == packages
    assert f"missing packages: {', '.join(packages)}" in planner.plan(facts).plan.reasons
    assert planner.plan(facts, containerd_package="mine").plan.packages[-1] == "mine"


def test_the_config_is_the_clusters_under_the_hosts_under_the_pools(planner):
    shared = {
        "maxPods": 1,
        "podsPerCore": 1,
        "port": 10251,
        "clusterDNS": ["10.96.0.10"],
        "userNamespaces": {"idsPerPod": 65536},
    }
    shared |= {"authentication": {"webhook": {"cacheTTL": "0s"}}, "resolvConf": "/run/systemd/resolve/resolv.conf"}
    own = {"maxPods": 2, "eventBurst": 2, "seccompDefault": None}
    config = planner.plan(
        shared=shared,
        server="1.32.0",
        kubelet_version="1.30",
        kubelet_config=own,
        pool={"kubelet_config": {"eventBurst": 3}},
    ).config
    assert [config[key] for key in ("podsPerCore", "maxPods", "eventBurst", "port", "clusterDNS")] == [
        1,
        2,
        3,
        10251,
        ["10.96.0.10"],
    ]
    assert config["authentication"]["webhook"]["cacheTTL"] == "10s"
    assert not {"resolvConf", "userNamespaces", "seccompDefault"} & set(config)


def test_one_eviction_signal_leaves_the_others_at_their_defaults(planner):
    hard = planner.plan(kubelet_config={"evictionHard": {"memory.available": "1Gi"}}).config["evictionHard"]
    assert (hard["memory.available"], hard["nodefs.available"], len(hard)) == ("1Gi", "10%", 5)


def test_the_reference_plugins_give_way_to_other_peoples_and_named_ones_do_not(planner, monkeypatch):
    monkeypatch.setattr(kubelet_files, "OFFICIAL_CNI", Source("kubelet_cni_packages", "cni/{arch}"))
    joined = planner.joined(kubelet_cni_packages=None)
    assert BRIDGE in joined.files
    for facts in (with_file(BLANK, BRIDGE), with_file(joined, BRIDGE)):
        by_default = planner.plan(facts, kubelet_cni_packages=None)
        assert BRIDGE not in [*by_default.written, *by_default.removed]
        assert BRIDGE in planner.plan(facts).written
    assert BRIDGE not in planner.plan(with_file(joined, BRIDGE), kubelet_state="absent").removed


def test_a_config_edited_by_hand_is_put_back_with_a_restart(planner):
    planned = planner.plan(with_file(planner.joined(), layout.CONFIG))
    assert (list(planned.written), planned.plan.restart) == ([layout.CONFIG], [layout.KUBELET])


def test_a_takeover_keeps_the_version_settings_flags_and_sandbox_for_good(planner):
    runtime = '[plugins."io.containerd.grpc.v1.cri"]\nsandbox_image = "mine.example/pause:1"'
    facts = replace(
        planner.joined(),
        parts={},
        files={},
        foreign=KUBEADMS,
        overriding=["/lib/d/10-kubeadm.conf"],
        edited_runtime_config=runtime,
    )
    planned = planner.plan(facts, kubelet_takeover=True)
    assert (planned.plan.level, planned.plan.bootstrap, planned.plan.notes["version"]) == ("drain", False, "1.33.4")
    assert [planned.config.get(key) for key in ("cgroupDriver", "port", "seccompDefault")] == ["cgroupfs", 10255, None]
    assert planned.config["evictionHard"] == {"memory.available": "1Gi"}
    assert ["--node-ip=10.0.0.5" in planned.unit, "--max-pods=7" in planned.unit, "pod-infra" in planned.unit] == [
        True,
        True,
        False,
    ]
    assert "SystemdCgroup = false" in planned.written[layout.CONTAINERD_CONFIG]
    assert planned.plan.seeding.sandbox == "mine.example/pause:1"
    assert f"{layout.UNITS}/kubelet.service.d/10-kubeadm.conf" in planned.written
    assert planner.plan(planned.applied()).plan.reasons == {}


def test_a_takeover_does_not_move_the_pods_directory(planner):
    facts = replace(BLANK, foreign={**KUBEADMS, "flags": {"root-dir": "/data"}})
    assert (
        "kubelet_data_dir: the kubelet to take over uses /data" in planner.plan(facts, kubelet_takeover=True).problems
    )


@pytest.mark.parametrize(
    ("pair", "words"),
    [
        (AUTHORITY.issue("kubernetes-admin", "system:masters"), "only its own identity"),
        (AUTHORITY.issue("system:node:worker", "system:nodes", "system:masters"), "only its own identity"),
        (AUTHORITY.issue("system:node:worker", "system:nodes", days=-1), "expired"),
        ((AUTHORITY.cert, AUTHORITY.key), "CA's key must never reach a node"),
        ((AUTHORITY.issue("system:node:worker", "system:nodes")[0], AUTHORITY.key), "not the key of the certificate"),
        (("/nowhere/c", "/nowhere/k"), "neither the controller nor the host"),
    ],
    ids=["admin", "masters", "expired", "ca", "ca key", "missing"],
)
def test_no_credential_but_the_nodes_own_is_sent(planner, pair, words):
    assert words in planner.plan(kubelet_kubeconfig={"cert_file": pair[0], "key_file": pair[1]}).problems


def test_a_diff_shows_no_secret_and_nobody_elses_file(planner):
    cert, key = AUTHORITY.issue("system:node:worker", "system:nodes")
    facts = replace(with_file(BLANK, BRIDGE), texts={BRIDGE: "their text"})
    planned = planner.plan(facts, kubelet_kubeconfig={"cert_file": cert, "key_file": key})
    shown = str([parts.diffs(change, facts) for change in planned.plan.changes])
    assert [word in shown for word in ("BEGIN CERTIFICATE", "PRIVATE KEY", "their text")] == [True, False, False]
