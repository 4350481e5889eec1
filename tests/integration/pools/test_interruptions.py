"""The playbook's steps against a real API server, killed after each of their writes in turn.

Only the hosts are stand-ins: they register and report as a kubelet would.
"""

import itertools

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._cluster import tokens
from ansible_collections.muster.kube.plugins.module_utils._cluster.info import find_pools
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from ansible_collections.muster.kube.plugins.module_utils._pool.model import RECONCILER
from support import until
from support.api_tier import EARLIER, RELEASE
from support.pool_cluster import LEASE

OLD = {"name": "web", "machines": "workers", "size": 2, "version": EARLIER, "labels": {"old": "x"}}
NEW = OLD | {"version": RELEASE, "labels": {"new": "x"}}
SURGE = {"upgrade_policy": {"max_surge": 1, "max_unavailable": 0}}


def sweep(site, prepare, *pools):
    """Yields after each killed run has been followed by a whole one."""
    for kill_after in itertools.count(1):
        site.reset()
        prepare()
        if site.play(*pools, kill_after=kill_after) is not None:
            assert kill_after > 8
            return
        site.play(*pools)
        assert not site.api.cluster.find(LEASE), kill_after
        assert site.play(*pools) is False, kill_after
        yield


@pytest.mark.full
@pytest.mark.parametrize(("policy", "least", "most"), [({}, 1, 2), (SURGE, 2, 3)])
def test_an_upgrade_killed_anywhere_is_finished_by_the_next_run_within_the_budget(site, nodes, policy, least, most):
    def within_budget():
        found = nodes.all()
        assert len(found) <= most
        assert sum(node.available and name in site.installed for name, node in found.items()) >= least

    def prepare():
        site.play(OLD)
        site.watch = within_budget

    for _ in sweep(site, prepare, NEW | policy):
        found = nodes.all()
        assert site.members() == dict.fromkeys(found, "ready")
        assert site.installed == dict.fromkeys(found, RELEASE)
        assert [("new" in node.labels, "old" in node.labels, node.cordoned) for node in found.values()] == [
            (True, False, False)
        ] * 2


@pytest.mark.full
def test_a_move_between_pools_killed_anywhere_is_finished(site, nodes):
    moved = ({"name": "web", "state": "absent"}, NEW | {"name": "next"})
    for _ in sweep(site, lambda: site.play(OLD), *moved):
        assert [pool["name"] for pool in find_pools(site.api.cluster)] == ["next"]
        assert [(node.labels["muster.kube/pool"], node.available) for node in nodes.all().values()] == [
            ("next", True)
        ] * 2


def test_the_replacement_of_a_dead_machine_killed_anywhere_is_finished(site, nodes):
    healing = OLD | {"autohealing": True}

    def prepare():
        site.play(healing)
        site.dead = {"m1"}
        nodes.report("m1", ready=False, ago=1800)

    for _ in sweep(site, prepare, healing):
        assert site.members() == {"m1": "deleting", "m2": "ready", "m3": "ready"}
        assert nodes.cordoned() == ["m1"]


def test_a_roll_back_killed_anywhere_leaves_the_bad_change_on_no_node_and_never_reaches_a_second(site, nodes):
    def never_in_service_nor_on_a_second_node():
        bad = [name for name, version in site.installed.items() if version == RELEASE]
        assert bad in ([], ["m1"])
        assert not any(nodes[name].available for name in bad)

    for kill_after in itertools.count(1):
        site.reset()
        site.play(OLD)
        site.bad_versions, site.watch = {RELEASE}, never_in_service_nor_on_a_second_node
        try:
            assert site.play(NEW, kill_after=kill_after) is None
        except MusterError:
            assert kill_after > 8
            return
        with pytest.raises(MusterError, match=r"(?s)could not update m1: a test pod does not start.*rolled back"):
            site.play(NEW)
        assert (set(site.installed.values()), site.last_good, nodes.cordoned()) == ({EARLIER}, {}, []), kill_after


def test_a_failure_on_the_canary_stops_the_roll_and_leaves_no_cordon_token_or_lease(site, nodes, cluster):
    site.play(OLD)
    site.failing = {"m1"}
    with tokens.minted(cluster, "m1"):
        with pytest.raises(MusterError, match="could not update m1: it broke"):
            site.play(NEW)
        assert tokens.leftovers(cluster, ["m1"]) == []
    assert (set(site.installed.values()), nodes.cordoned(), cluster.find(LEASE)) == ({EARLIER}, [], None)


def test_a_dead_members_pods_are_evicted_but_not_force_deleted(site, nodes, pods):
    site.play(OLD | {"autohealing": True})
    pods.add("db-0", "m1", terminationGracePeriodSeconds=30)
    site.dead = {"m1"}
    nodes.report("m1", ready=False, ago=1800)
    assert site.play(scope=RECONCILER)
    assert site.members()["m3"] == "ready"
    assert "deletionTimestamp" in pods.cluster.get(path("pods", "db-0", namespace=pods.namespace))["metadata"]


def test_the_reconciler_grows_a_pool_for_a_pod_that_the_scheduler_cannot_place_and_shrinks_it_again(site, pods):
    scaled = {"size": 0, "max_size": 2, "autoscaling": True, "taints": ["t:NoSchedule"], "scale_down": {"after": 0}}
    site.play(OLD | scaled)
    pods.add("waiting", "", nodeSelector={"old": "x"}, tolerations=[{"key": "t", "operator": "Exists"}], owner="Job")
    until(lambda: site.play(scope=RECONCILER) and site.members(), "the scheduler has given up on the pod")
    assert site.play(OLD | scaled) is False
    assert site.members() == {"m1": "ready"}
    pods.clear()
    assert site.play(scope=RECONCILER)
    assert (site.members(), site.installed) == ({}, {})
