"""What a wave checks in the cluster, with the real controllers and scheduler, and what it does when things go wrong."""

import contextlib
import json
import subprocess
import threading
import time

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import ApiError, Cluster, path
from ansible_collections.muster.kube.plugins.module_utils._cluster import drain
from ansible_collections.muster.kube.plugins.module_utils._cluster.lock import Holder, Lock, Locked
from ansible_collections.muster.kube.plugins.module_utils._cluster.records import Records
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from ansible_collections.muster.kube.plugins.module_utils._pool.model import RECONCILER
from support import released, until
from support.api_tier import EARLIER, RELEASE
from support.pool_cluster import LEASE

OLD = {"name": "web", "machines": "workers", "size": 2, "version": EARLIER, "wait_timeout": 4}
NEW = OLD | {"version": RELEASE}
RECORD = path("configmaps", "pool-web", namespace="muster-system")


class Apps:
    """Deployments and DaemonSets on the pool, whose pods are ready except on the nodes that `fail_on` names."""

    def __init__(self, pods):
        self.pods, self.fail_on, self.done = pods, lambda app, node: False, threading.Event()
        self._cluster, self._where = pods.cluster, {"namespace": pods.namespace}

    def add(self, resource, name, **spec):
        pod = {
            "nodeSelector": {"muster.kube/pool": "web"},
            "terminationGracePeriodSeconds": 0,
            "containers": [{"name": "main", "image": "none"}],
        }
        template = {"metadata": {"labels": {"app": name}}, "spec": pod}
        body = {
            "metadata": {"name": name},
            "spec": {"selector": {"matchLabels": {"app": name}}, "template": template, **spec},
        }
        self._cluster.create(path(resource, **self._where), body)

    def await_status(self, resource, name, field, count):
        where = path(resource, name, **self._where)
        until(lambda: self._cluster.get(where)["status"].get(field) == count, f"{name} has {count} {field}")

    def play_kubelet(self):
        while not self.done.wait(0.1):
            for pod in self._cluster.list(path("pods", **self._where)).items:
                node = pod["spec"].get("nodeName")
                ready = str(bool(node) and not self.fail_on(pod["metadata"]["labels"]["app"], node))
                if node and {"Ready": ready}.items() - {
                    (c["type"], c["status"]) for c in pod["status"].get("conditions", [])
                }:
                    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]}
                    with contextlib.suppress(ApiError):
                        self._cluster.patch(
                            path("pods", pod["metadata"]["name"], sub="status", **self._where), {"status": status}
                        )


@pytest.fixture
def apps(pods):
    made = Apps(pods)
    kubelet = threading.Thread(target=made.play_kubelet)
    kubelet.start()
    yield made
    made.done.set()
    kubelet.join()
    for resource in ("deployments", "replicasets"):
        pods.cluster.request("DELETE", path(resource, namespace=pods.namespace))


@pytest.fixture
def serving(site, apps):
    """A pool of one node, which runs a Deployment whose pod does not work on the new version."""
    site.play(OLD | {"size": 1})
    apps.add("deployments", "app", replicas=1)
    apps.await_status("deployments", "app", "availableReplicas", 1)
    apps.fail_on = lambda app, node: site.installed.get(node) == RELEASE


@pytest.mark.usefixtures("serving")
@pytest.mark.parametrize("killed", [False, True], ids=["in one run", "killed after the work"])
def test_a_change_under_which_an_evicted_workload_does_not_return_is_rolled_back(site, apps, killed):
    if killed:
        site.when["verify m1"] = site.kill
        assert site.play(NEW | {"size": 1}) is None
        site.when.clear()
    with pytest.raises(MusterError, match=r"(?s)Deployment \S+/app has 0 of 1 pods available.*rolled back"):
        site.play(NEW | {"size": 1})
    assert site.installed == {"m1": EARLIER}
    apps.await_status("deployments", "app", "availableReplicas", 1)


@pytest.mark.usefixtures("serving")
def test_a_member_is_kept_if_its_workloads_do_not_work_on_the_spare_that_would_replace_it(site, nodes, apps):
    for _ in range(2):
        with pytest.raises(MusterError, match=r"(?s)could not retire m1.*back in service"):
            site.play(NEW | {"size": 1, "upgrade_policy": {"max_surge": 1, "max_unavailable": 0}})
        assert (site.installed["m1"], nodes["m1"].available, nodes.cordoned()) == (EARLIER, True, ["m2"])
        apps.await_status("deployments", "app", "availableReplicas", 1)
    assert Records(site.api.cluster).own["web"].proven
    site.play(OLD | {"size": 1})
    assert (site.installed, nodes.cordoned()) == ({"m1": EARLIER}, [])


@pytest.mark.usefixtures("serving")
def test_pods_that_a_new_taint_leaves_without_a_node_fail_neither_the_soak_nor_a_rerun(site):
    site.play(OLD)
    tainted = OLD | {"taints": ["t:NoExecute"], "soak": 1, "hooks": {"check": "check.yml"}}
    site.when["check m2"] = site.kill
    assert site.play(tainted) is None
    site.when.clear()
    site.play(tainted)
    assert set(site.members().values()) == {"ready"}


@pytest.mark.usefixtures("serving")
def test_a_workload_that_is_scaled_down_meanwhile_is_not_waited_for(site, apps, cluster):
    where = path("deployments", "app", namespace=apps.pods.namespace)
    site.when["verify m1"] = lambda: cluster.patch(where, {"spec": {"replicas": 0}}) and None
    assert site.play(NEW | {"size": 1})


@pytest.mark.usefixtures("serving")
def test_a_pool_can_be_removed_although_its_pods_have_nowhere_to_go(site):
    site.play({"name": "web", "state": "absent"})
    assert (site.members(), "has pods that fit on no node" in site.report.warnings[0]) == ({}, True)


def test_a_daemon_set_that_was_ready_must_be_ready_again_and_one_that_was_broken_need_not(site, apps):
    site.play(OLD)
    apps.fail_on = lambda app, node: app == "broken" or site.installed.get(node) == RELEASE
    for name in ("agent", "broken"):
        apps.add("daemonsets", name)
    apps.await_status("daemonsets", "agent", "numberReady", 2)
    site.when["verify m1"] = lambda: time.sleep(0.5)
    with pytest.raises(MusterError, match=r"it has no ready pod of DaemonSet \S+/agent\."):
        site.play(NEW)
    assert set(site.installed.values()) == {EARLIER}

    apps.fail_on = lambda app, node: app == "broken" or node == "m3"
    with pytest.raises(MusterError, match=r"could not join m3: after 4s it has no ready pod of DaemonSet \S+/agent\."):
        site.play(OLD | {"size": 3})
    assert site.nodes.cordoned() == ["m3"]
    apps.fail_on = lambda app, node: app == "broken"
    site.play(OLD | {"size": 3})
    assert (set(site.members().values()), site.nodes.cordoned()) == ({"ready"}, [])


def test_a_canary_that_breaks_during_its_soak_is_rolled_back(site, nodes):
    site.play(OLD)

    def break_it():
        until(lambda: any("must stay well" in line for line in site.lines), "the soak has begun")
        nodes.report("m1", ready=False, version=RELEASE)

    breaker = threading.Thread(target=break_it)
    breaker.start()
    with pytest.raises(MusterError, match=r"(?s)into its soak, it is NotReady.*rolled back"):
        site.play(NEW | {"soak": 60})
    breaker.join()
    assert (set(site.installed.values()), nodes.cordoned()) == ({EARLIER}, [])


@pytest.mark.usefixtures("serving")
def test_the_permissions_that_format_1_documented_still_roll_and_what_they_hide_is_a_warning(site, api):
    permissions = released.documented_permissions(released.FORMAT_1)
    kubectl = [api.binaries / "kubectl", f"--kubeconfig={api.kubeconfig}", f"--cache-dir={api.directory}/kubectl"]
    subprocess.run(
        [*kubectl, "apply", "-f-"], input=json.dumps(permissions), text=True, check=True, capture_output=True
    )
    site.kubeconfig = api.token_kubeconfig("muster-system", "muster")
    narrow = Cluster.connect({"kubeconfig": str(site.kubeconfig)})

    def granted():
        with contextlib.suppress(ApiError):
            return narrow.get(RECORD) and narrow.get(path("nodes"))

    until(granted, "the grants are in force")
    assert site.play(NEW)
    assert site.installed == {"m1": RELEASE, "m2": RELEASE}
    assert sorted(warning.split(": ")[1].removesuffix(". See docs/rbac.md.") for warning in site.report.warnings) == [
        "the kubeconfig may not get deployments, replicasets and statefulsets",
        "the kubeconfig may not list daemonsets",
    ]


@pytest.mark.parametrize("moment", ["stage m1", "main m1", "verify m1", "confirm m1"])
def test_a_record_that_is_deleted_during_a_wave_is_named_and_leaves_no_cordon(site, nodes, cluster, moment):
    site.play(OLD)
    site.when[moment] = lambda: cluster.delete(RECORD) and None
    with pytest.raises(MusterError, match=r"muster-system/pool-web, was deleted during this run\. Restore it from a"):
        site.play(NEW)
    assert (nodes.cordoned(), site.installed["m2"], cluster.find(LEASE), cluster.find(RECORD)) == (
        [],
        EARLIER,
        None,
        None,
    )


def test_a_record_that_another_tool_annotates_during_a_wave_keeps_the_annotation(site, cluster):
    site.play(OLD)
    site.when["main m1"] = lambda: cluster.patch(RECORD, {"metadata": {"annotations": {"backup": "done"}}}) and None
    site.play(NEW)
    assert cluster.get(RECORD)["metadata"]["annotations"] == {"backup": "done"}


def test_healing_names_the_pods_that_a_budget_keeps_on_the_dead_member(site, nodes, pods):
    site.play(OLD | {"autohealing": True})
    for name, node in (("db-0", "m1"), ("db-1", "m1"), ("free", "m1"), ("db-2", "m2")):
        pods.add(name, node)
    for name in ("db-0", "db-1"):
        pods.protect(name)
    site.dead = {"m1"}
    nodes.report("m1", ready=False, ago=1800)
    for _ in range(2):
        site.play(scope=RECONCILER)
        assert f"{pods.namespace}/db-0, {pods.namespace}/db-1 are still stuck on m1" in " ".join(site.report.warnings)


@pytest.mark.usefixtures("nodes")
@pytest.mark.parametrize(("holder_is_off", "rival_is_off"), [(-900, 0), (0, 900)])
def test_a_lock_expires_by_the_api_servers_clock(api, monkeypatch, holder_is_off, rival_is_off):
    def lock(name, off_by):
        monkeypatch.setattr(time, "time", lambda: time.time_ns() / 1e9 + off_by)
        return Lock(Cluster.connect({"kubeconfig": str(api.kubeconfig)}), Holder(name, 1, "", ""))

    holder = lock("first", holder_is_off)
    holder.acquire()
    holder.renew(600)
    with pytest.raises(Locked):
        lock("second", rival_is_off).acquire()


def test_a_wide_wave_asks_only_for_its_own_nodes_pods(api, monkeypatch):
    asked, get = [], Cluster.get
    monkeypatch.setattr(Cluster, "get", lambda self, url, query=None: asked.append(query) or get(self, url, query))
    names = [f"n{number}" for number in range(25)]
    assert drain.tenants(api.cluster, names) == []
    assert sorted(query["fieldSelector"] for query in asked) == sorted(f"spec.nodeName={name}" for name in names)
