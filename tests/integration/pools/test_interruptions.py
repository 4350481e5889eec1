"""The playbook's steps against a real API server, killed after each of their writes in turn.

Only the hosts are stand-ins: they register and report as a kubelet would.
"""

import itertools
import os
import uuid
from dataclasses import replace

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import Cluster, path
from ansible_collections.muster.kube.plugins.module_utils._cluster import tokens
from ansible_collections.muster.kube.plugins.module_utils._cluster.info import find_pools
from ansible_collections.muster.kube.plugins.module_utils._cluster.lock import Holder
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from ansible_collections.muster.kube.plugins.module_utils._module import Reporter
from ansible_collections.muster.kube.plugins.module_utils._run.pools import PoolsRun, Variables
from support import until
from support.api_tier import EARLIER, RELEASE
from support.pool_cluster import LEASE, Inventory

OLD = {"name": "web", "machines": "workers", "size": 2, "version": EARLIER, "labels": {"old": "x"}}
NEW = OLD | {"version": RELEASE, "labels": {"new": "x"}}
SURGE = {"upgrade_policy": {"max_surge": 1, "max_unavailable": 0}}


class Killed(BaseException):
    """No `except Exception` sees it, just as no code runs after SIGKILL."""


class Site:
    def __init__(self, api, nodes, monkeypatch):
        self.api, self.nodes, self.inventory = api, nodes, Inventory(("m1", "m2", "m3"))
        self.installed, self.dead, self.failing = {}, set(), set()
        self.watch = lambda: None
        self._moves_left = None
        send = Cluster._send

        def mortal(cluster, method, *args, **options):
            if cluster is api.cluster or method == "GET":
                return send(cluster, method, *args, **options)
            if self._moves_left == 0:
                raise Killed
            reply = send(cluster, method, *args, **options)
            self._moved()
            return reply

        monkeypatch.setattr(Cluster, "_send", mortal)

    def _moved(self):
        self.watch()
        if self._moves_left:
            self._moves_left -= 1
        if self._moves_left == 0:
            raise Killed

    def reset(self):
        self.nodes.clear()
        self.installed, self.dead, self.watch = {}, set(), lambda: None

    def play(self, *pools, kill_after=None, mode="playbook", jobs=None):
        """As pools.yml does. Returns whether anything changed, or None if it was killed."""
        self._moves_left = kill_after
        # Another birth with this pid makes each earlier run a dead one of the same controller.
        holder = replace(Holder.of(os.getpid()), birth=uuid.uuid4().hex)
        connection = {"kubeconfig": str(self.api.kubeconfig)}
        run = PoolsRun(connection, Variables(list(pools), jobs), self.inventory, holder, mode, False, Reporter())
        try:
            agenda = run.declare()["agenda"]
            planned = run.plan(agenda, {host: self._survey(host, pool) for host, pool in agenda["survey"].items()})
            agenda = planned["agenda"]
            for play in agenda["rounds"]:
                for _, batch in itertools.groupby(play["visit"].values(), lambda visit: visit["wave"]):
                    visits = list(batch)
                    heartbeats = run.open_wave(agenda, visits)["heartbeats"]
                    failures = {
                        v["step"]["machine"]: "it broke" for v in visits if v["tasks_from"] and not self._visit(v)
                    }
                    run.close_wave(visits, failures, heartbeats)
            run.finish(agenda)
        except Killed:
            return None
        return planned["changed"]

    def _survey(self, host, pool):
        if host in self.dead:
            return {"reachable": False}
        change = (
            "join" if host not in self.installed else "none" if self.installed[host] == pool["version"] else "drain"
        )
        return {"reachable": True, "node_name": host, "change": change, "problems": []}

    def _visit(self, visit):
        host, pool = visit["step"]["machine"], visit["pool"]
        assert host not in self.dead
        if host in self.failing:
            return False
        if pool["state"] == "absent":
            self.installed.pop(host, None)
        elif host in self.nodes.all():
            self.installed[host] = pool["version"]
            self.nodes.report(host, version=pool["version"])
        else:
            self.installed[host] = pool["version"]
            self._moved()
            self.nodes.add(host, labels=pool["labels"], taints=pool["taints"], version=pool["version"])
        self._moved()
        return True

    def members(self):
        return {node["name"]: node["status"] for pool in find_pools(self.api.cluster) for node in pool["nodes"]}


@pytest.fixture
def site(api, nodes, monkeypatch):
    return Site(api, nodes, monkeypatch)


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
    assert site.play(mode="reconcile")
    assert site.members()["m3"] == "ready"
    assert "deletionTimestamp" in pods.cluster.get(path("pods", "db-0", namespace=pods.namespace))["metadata"]


def test_the_reconciler_grows_a_pool_for_a_pod_that_the_scheduler_cannot_place_and_shrinks_it_again(site, pods):
    scaled = {"size": 0, "max_size": 2, "autoscaling": True, "taints": ["t:NoSchedule"], "scale_down": {"after": 0}}
    site.play(OLD | scaled)
    pods.add("waiting", "", nodeSelector={"old": "x"}, tolerations=[{"key": "t", "operator": "Exists"}], owner="Job")
    until(lambda: site.play(mode="reconcile") and site.members(), "the scheduler has given up on the pod")
    assert site.play(OLD | scaled) is False
    assert site.members() == {"m1": "ready"}
    pods.clear()
    assert site.play(mode="reconcile")
    assert (site.members(), site.installed) == ({}, {})
