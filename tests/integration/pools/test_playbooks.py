"""The playbooks themselves, on pools of adopted nodes. Every host is a closed port, so none may be contacted."""

import json
import subprocess

import yaml

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._cluster.built import BuiltCluster, record_data
from support.ansible import Run, environment, on_localhost
from support.api_tier import RELEASE
from support.kapsule import FakeKapsule
from support.pool_cluster import ADOPTED as POOL
from support.pool_cluster import LEASE


def test_check_prints_the_waves_and_a_killed_roll_is_finished_by_the_next_run(play, nodes, pods, cluster):
    tainted = [POOL | {"taints": ["t:NoExecute"]}]
    rows = [line.split() for line in play("pools", "--check", pools=tainted).succeeds().output.splitlines()]
    assert ["1", "web", "drain", "A.example", "taint", "t:NoExecute"] in rows
    assert ["2", "web", "drain", "b", "taint", "t:NoExecute"] in rows
    assert "muster.kube/pool" not in nodes["b"].labels

    pods.add("job", "b", "Job")
    first = play("pools", pools=tainted)
    try:
        first.wait_for("left: drain b in web")
        first.wait_for("to finish its Job")
        play("pools", pools=tainted).fails(f"locked by another run: pid {first.process.pid} on ")
        assert f"pid {first.process.pid} on " in play("status").succeeds().output
    finally:
        first.kill()
    assert nodes.cordoned() == ["b"]
    play("status").fails("A run was interrupted")

    pods.set_phase("job", "Succeeded")
    finished = play("pools", pools=tainted).succeeds()
    assert (nodes.taints("b"), nodes.cordoned(), cluster.find(LEASE)) == (["t:NoExecute"], [], None)
    assert nodes["a.example"].labels["topology.kubernetes.io/zone"] == "z1"
    assert "WARNING" not in finished.output.replace("CryptographyDeprecationWarning", "")
    assert f"Pool 'web': 2 of 2 nodes ready, at {RELEASE}" in finished.output


def test_a_limit_or_a_dropped_host_retires_nothing_and_is_never_passed_over_in_silence(play, pool, nodes):
    pool(machines=["a.example", "b"], size=2, adopt=True)
    smaller = [POOL | {"size": 1}]
    run = play("pools", "--limit=A.example", pools=smaller, group="workers").succeeds()
    assert "member b: hidden by --limit, so left alone with work left" in run.output
    play("pools", pools=smaller, workers=["b"], group="workers").fails("member a.example: not in the inventory")
    assert [node.labels["muster.kube/pool"] for node in nodes.all().values()] == ["web", "web"]


def test_in_a_cluster_that_was_built_the_plan_says_when_a_pool_with_no_version_lags(play, pool, nodes, cluster):
    pool(machines=["a.example", "b"], size=2, adopt=True)
    nodes.report("b", version="1.28.0")
    assert "has no version" not in play("pools", "--check").succeeds().output
    built = BuiltCluster("prod", {}, "addon", "10.244.0.0/16", "10.96.0.0/16", "", "example.com")
    config_maps = path("configmaps", namespace="muster-system")
    cluster.create(config_maps, {"metadata": {"name": "cluster"}, "data": record_data(built)})
    try:
        output = play("pools", "--check").succeeds().output
    finally:
        cluster.delete(f"{config_maps}/cluster")
    assert f"Pool 'web' has no version, so the kubelet of b is not moved to the cluster's {RELEASE}." in output


def test_another_controllers_lock_holds_until_it_is_forced(play, pool, cluster):
    pool(machines=["b"], size=1, adopt=True)
    lease = {"metadata": {"name": "pools"}, "spec": {"holderIdentity": "elsewhere/1/a/b", "leaseDurationSeconds": 900}}
    cluster.create(LEASE.removesuffix("/pools"), lease)
    play("pools").fails("locked by another run: pid 1 on elsewhere")
    play("pools", "-e", "muster_force_unlock=true").succeeds()
    assert cluster.find(LEASE) is None


def test_a_misspelt_name_among_the_machines_retires_nothing(play, pool, nodes):
    pool(machines=["a.example", "b"], size=2, adopt=True)
    run = play("pools", pools=[POOL | {"size": 1, "machines": ["A.example", "bb"]}])
    run.fails("muster_pools[0].machines: 'bb' matches no host of the inventory, and b would be retired")
    assert nodes["b"].labels["muster.kube/pool"] == "web"
    play("pools", pools=[POOL | {"machines": ["workers", "long-gone"]}]).succeeds()
    play("pools", pools=[POOL | {"size": 1, "machines": "workers:!b"}]).succeeds()
    assert "muster.kube/pool" not in nodes["b"].labels


def test_check_mode_names_the_cluster_and_foresees_a_drain_that_would_be_refused(play, pool, pods, api):
    pool(machines=["a.example", "b"], size=2, adopt=True)
    pods.add("bare", "b", None)
    said = " ".join(play("pools", "--check", pools=[{"name": "web", "state": "absent"}]).fails().output.split())
    assert f"Cluster: {api.url}" in said
    assert f"A real run would stop. The drain is refused: pod {pods.namespace}/bare on b has no controller" in said


def test_a_pool_that_is_left_out_of_the_list_is_named(play, pool):
    pool(machines=["b"], size=1, adopt=True)
    run = play("pools", pools=[{"name": "wbe", "state": "absent"}]).succeeds()
    assert "Not in muster_pools, so left alone: web" in run.output


def test_an_unreachable_machine_is_reported_in_sshs_words(play):
    run = play("pools", pools=[{"name": "new", "machines": "unrelated", "size": 1}])
    run.fails("unrelated: unreachable (Connection refused)")


def test_bad_jobs_stop_site_before_any_pool_changes(play, nodes):
    run = play("site", muster_jobs=[{"name": "x", "image": "x", "pool": "wbe"}]).fails("Did you mean 'web'?")
    assert run.output.count("fatal:") == 1
    assert "muster.kube/pool" not in nodes["b"].labels


def test_the_reconciler_ignores_a_stale_list_and_status_shows_the_pool(play, pool, nodes):
    pool(machines=["a.example", "b"], size=2, adopt=True, labels={"new": "x"})
    assert play("reconcile", pools=[POOL | {"size": 1}]).succeeds().output.count("Wave") == 0
    assert nodes["b"].labels["new"] == "x"
    rows = [line.split() for line in play("status").succeeds().output.splitlines()]
    assert ["web", "ready", "machines", "2", "2", RELEASE, "-"] in rows
    assert ["b", "ready", "web", RELEASE, "-"] in rows


def test_node_pool_gives_the_same_in_the_controllers_process_and_as_a_module(api, nodes):
    options = {"kubeconfig": api.kubeconfig, "name": "web", "machines": nodes.add("a"), "size": "1", "adopt": True}
    tasks = (
        {"muster.kube.node_pool": options, "register": "here"},
        {"muster.kube.node_pool": options, "register": "there", "environment": {"ANY": "thing"}},
        {"ansible.builtin.assert": {"that": ["here.pool == there.pool", "here.pool.status == 'ready'"]}},
    )
    assert Run(on_localhost(*tasks)).succeeds().changed == 1


def test_kapsule_pools_need_no_hosts(api, nodes, cluster):
    with FakeKapsule() as kapsule:
        cloud = {
            "name": "cloud",
            "provider": "kapsule",
            "cluster_id": kapsule.cluster_id,
            "node_type": "PRO2-S",
            "size": 1,
        }
        variables = {"muster_pools": [cloud], "muster_kubeconfig": api.kubeconfig}
        run = Run("muster.kube.pools", variables=variables, env=kapsule.environment).succeeds()
    assert "Pool 'cloud' (kapsule): create" in run.output
    assert cluster.find("/api/v1/namespaces/muster-system/configmaps/pool-cloud")


def test_the_inventory_plugin_groups_nodes_by_their_record_and_not_by_their_own_label(pool, nodes, api, tmp_path):
    nodes.add("a", "b")
    nodes.add("impostor", labels={"muster.kube/pool": "web-1"}, ready=False)
    pool("web-1", machines=[{"name": "A", "zone": "fr-1"}, "b"], size=2, adopt=True, tags=["env=prod"])
    (tmp_path / "config").write_text(api.kubeconfig.read_text())
    source = {
        "plugin": "muster.kube.nodes",
        "kubeconfig": "config",
        "compose": {"shout": "muster_node.name | upper"},
        "keyed_groups": [{"key": "muster_node.version", "prefix": "kubelet"}],
        "groups": {"ailing": "not muster_node.ready"},
    }
    (tmp_path / "nodes.yml").write_text(yaml.safe_dump(source))
    (tmp_path / "hosts").write_text("b ansible_host=127.0.0.2\n")
    command = ["ansible-inventory", "--list", "-i", tmp_path / "hosts", "-i", tmp_path / "nodes.yml"]
    done = subprocess.run(
        command, env=environment(), stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=120
    )
    listed = json.loads(done.stdout, object_hook=lambda value: value.get("__ansible_unsafe", value))
    assert listed["pool_web_1"]["hosts"] == listed["tag_env_prod"]["hosts"] == ["A", "b"]
    assert listed["zone_fr_1"]["hosts"] == ["A"]
    assert "impostor" in set(listed["ailing"]["hosts"]) & set(listed["kubelet_" + RELEASE.replace(".", "_")]["hosts"])
    variables = listed["_meta"]["hostvars"]
    assert (variables["A"]["ansible_host"], variables["b"]["ansible_host"]) == ("127.0.0.1", "127.0.0.2")
    assert (variables["b"]["shout"], variables["b"]["muster_pool"]) == ("B", "web-1")
