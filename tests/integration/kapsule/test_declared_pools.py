"""Kapsule entries of muster_pools, against the fake of Scaleway and a real API server."""

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import Unreachable
from ansible_collections.muster.kube.plugins.module_utils._cluster import store
from ansible_collections.muster.kube.plugins.module_utils._cluster.placement import find_placement
from ansible_collections.muster.kube.plugins.module_utils._errors import InputError, MusterError
from ansible_collections.muster.kube.plugins.module_utils._kapsule.declared import apply_declared
from ansible_collections.muster.kube.plugins.module_utils._module import Reporter
from ansible_collections.muster.kube.plugins.module_utils._pool.options.names import OWN
from ansible_collections.muster.kube.plugins.modules import kapsule_pool
from support.ansible import call
from support.pool_cluster import Nodes
from support.pool_storage import HOSTNAME, LOCAL, Volumes

GROUP = "0a0a0a0a-1111-2222-3333-444444444444"


@pytest.fixture
def declare(fake, cluster):
    def declare(check_mode=False, **options):
        entry = {"name": "cloud", "provider": "kapsule", "cluster_id": fake.cluster_id, "node_type": "DEV1-M"}
        return apply_declared({**entry, "size": 2, **options}, cluster, check_mode, Reporter())

    yield declare
    store.remove(cluster, "cloud")


def test_a_declared_pool_is_labelled_and_recorded_for_jobs_until_it_is_absent(fake, cluster, declare):
    options = {
        "taints": ["dedicated=ci:NoSchedule"],
        "tags": ["taint=gpu=yes:NoExecute"],
        "startup_taints": "a:NoSchedule",
    }
    assert declare(check_mode=True, **options)["changed"]
    assert (fake.writes, store.find_entry(cluster, "cloud")) == ([], None)
    assert declare(**options)["changed"]
    assert not declare(**options)["changed"]
    (stored,) = fake.pools.values()
    assert stored["labels"] == {"muster.kube/pool": "cloud"}
    taints = list(map(str, find_placement(cluster, "cloud", "pool")))
    assert taints == ["dedicated=ci:NoSchedule", "k8s.scaleway.com/gpu=yes:NoExecute"]

    store.remove(cluster, "cloud")
    assert declare(**options)["actions"] == ["record for jobs"]
    call(kapsule_pool.MODULE, name="cloud", cluster_id=fake.cluster_id, labels={"a": "b"})
    assert stored["labels"] == {"muster.kube/pool": "cloud", "a": "b"}

    assert declare(state="absent")["changed"]
    assert not declare(state="absent")["changed"]
    assert fake.names == []
    with pytest.raises(InputError, match="there is no pool 'cloud'"):
        find_placement(cluster, "cloud", "pool")


def test_what_is_left_out_is_reset_except_what_kapsule_chooses(fake, declare):
    chosen = {"zone": "fr-par-3", "root_volume_type": "sbs_15k", "security_group_id": GROUP}
    fake.add_pool(
        "cloud",
        **chosen,
        autoscaling=True,
        autohealing=True,
        max_size=9,
        tags=["t"],
        labels={"a": "b"},
        kubelet_args={"maxPods": "9"},
        taints=[{"key": "a", "value": "", "effect": "NoSchedule"}],
        upgrade_policy={"max_unavailable": 2, "max_surge": 2},
    )
    fake.cluster["version"] = "1.35.1"
    expected = {
        **chosen,
        "version": "1.34.3",
        "autoscaling": False,
        "autohealing": False,
        "max_size": 2,
        "tags": [],
        "labels": {},
        "kubelet_config": {},
        "taints": [],
        "upgrade_policy": {"max_unavailable": 1, "max_surge": 0},
    }
    pool = declare()["pool"]
    assert {key: pool[key] for key in expected} == expected


def test_a_fixed_option_that_is_left_out_is_a_difference_too(fake, declare):
    fake.add_pool("cloud", placement_group_id=GROUP)
    with pytest.raises(InputError, match="placement_group_id: cannot change"):
        declare()
    assert fake.writes == []


def test_a_name_that_an_own_pool_holds_is_refused_before_scaleway_is_asked(fake, cluster, declare):
    store.put(cluster, store.config_map_for("cloud", OWN, []), None)
    with pytest.raises(MusterError, match="already exists with the provider machines"):
        declare()
    assert fake.requests == []


def test_a_control_plane_that_runs_only_while_there_is_a_pool_is_no_obstacle(fake, cluster, declare, monkeypatch):
    request = cluster.request

    def only_with_a_pool(*args, **more):
        if not any(pool["status"] == "ready" for pool in fake.pools.values()):
            raise Unreachable("Cannot reach the API server.")
        return request(*args, **more)

    with monkeypatch.context() as patch:
        patch.setattr(cluster, "request", only_with_a_pool)
        assert declare()["changed"]
        assert store.find_entry(cluster, "cloud")
        assert declare(state="absent")["changed"]
        assert not declare(state="absent")["changed"]
    assert store.find_entry(cluster, "cloud") is None


def test_no_change_that_destroys_nodes_is_sent_while_one_has_a_local_volume(fake, cluster, namespace, declare):
    nodes = Nodes(cluster)
    declare()
    with Volumes(cluster, namespace) as volumes:
        volumes.callback(nodes.clear)
        nodes.add("scw-1", labels={"muster.kube/pool": "cloud", HOSTNAME: "scw-1"})
        volumes.bound("data", {HOSTNAME: ["scw-1"]}, source=LOCAL)
        assert declare(size=3)["changed"]
        written = list(fake.writes)
        for change in ({"size": 2}, {"state": "absent"}, {"size": 3, "node_type": "DEV1-L", "replace": True}):
            with pytest.raises(MusterError, match=f"cannot lose nodes .* claim {namespace}/data .*abandon_volumes"):
                declare(**change)
        assert (fake.writes, bool(store.find_entry(cluster, "cloud"))) == (written, True)
        assert declare(state="absent", abandon_volumes=True)["actions"] == ["delete"]
