"""Autoscaling, decided from the objects of a real API server, with the drains that follow."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import Cluster, path
from ansible_collections.muster.kube.plugins.module_utils._cluster import drain
from ansible_collections.muster.kube.plugins.module_utils._cluster.demand import read_workload
from ansible_collections.muster.kube.plugins.module_utils._cluster.nodes import edit_nodes
from ansible_collections.muster.kube.plugins.module_utils._cluster.owners import Owners
from ansible_collections.muster.kube.plugins.module_utils._cluster.records import Records
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from ansible_collections.muster.kube.plugins.module_utils._pool.model import RECONCILER, Host, Owner, World
from ansible_collections.muster.kube.plugins.module_utils._pool.planning.fleet import plan_fleet
from ansible_collections.muster.kube.plugins.module_utils._pool.planning.marks import cordon
from support import until
from support.pool_storage import HOSTNAME, LOCAL, STATIC, ZONE, Volumes, documented_account, ephemeral, mounting

AUTOSCALER = "cluster-autoscaler.kubernetes.io/"
SCRATCH = [{"name": "tmp", "emptyDir": {}}]
#: The members a and b, and two spares.
ZONES = {"a": "z1", "b": "z1", "c": "z2", "d": "z3"}


@pytest.fixture(autouse=True)
def two_members(pool, nodes):
    for name in "ab":
        nodes.add(name, labels={HOSTNAME: name})
    machines = [{"name": name, "zone": zone} for name, zone in ZONES.items()]
    pool(machines=machines, size=2, max_size=4, adopt=True, autoscaling=True, scale_down={"after": 0})


@pytest.fixture
def volumes(cluster, namespace):
    with Volumes(cluster, namespace) as made:
        yield made


class Decision:
    def __init__(self, cluster, nodes):
        self.cluster, self.warnings, self.nodes = cluster, [], nodes.all()
        records = Records(cluster).own
        world = World(self.nodes, {name: Host(name, name) for name in ZONES}, time.time(), RECONCILER)
        workload = read_workload(cluster, [], self.warnings.append)
        self.fleet = plan_fleet([records["web"].spec], records, world, workload)
        self.plan = self.fleet.plans["web"]
        self.steps = [f"{step.verb} {step.node}" for step in self.plan.steps]
        self.notes = "\n".join(self.plan.notes)

    def drain(self, lines=None):
        targets = drain.targets_of(self.plan.steps, {"web": self.plan.record.spec}, self.nodes)
        drain.refuse_losses(drain.tenants(self.cluster, targets), targets)
        edit_nodes(self.cluster, [self.nodes[name] for name in targets], cordon)
        drain.drain(self.cluster, targets, ([] if lines is None else lines).append, lambda: None)


@pytest.fixture
def decide(cluster, nodes):
    return lambda account=cluster: Decision(account, nodes)


def keep(cluster, node):
    cluster.patch(path("nodes", node), {"metadata": {"annotations": {f"{AUTOSCALER}scale-down-disabled": "true"}}})


def test_members_whose_pods_have_local_volumes_stay_and_say_why(decide, pods, volumes):
    for name in "ab":
        volumes.bound(f"data-{name}", {HOSTNAME: [name]}, source=LOCAL)
        pods.add(f"db-{name}", name, "StatefulSet", volumes=mounting(f"data-{name}"))
        pods.edit(f"db-{name}", annotations={f"{AUTOSCALER}safe-to-evict": "true"})
    decision, space = decide(), pods.namespace
    assert (decision.steps, decision.warnings) == ([], [])
    assert (
        f"Pool 'web': a is underused but stays: no other node can reach volume {space}-data-a of claim "
        f"{space}/data-a, which pod {space}/db-a uses."
    ) in decision.plan.notes
    pods.clear()
    assert decide().steps == []


def test_a_zonal_volume_follows_its_pod_only_within_its_zone(decide, pods, volumes, cluster):
    keep(cluster, "a")
    volumes.bound("data", {ZONE: ["z1"]})
    pods.add("db", "b", volumes=mounting("data"))
    assert decide().steps == ["retire b"]
    cluster.patch(path("nodes", "a"), {"metadata": {"labels": {ZONE: "z9"}}})
    decision = decide()
    assert decision.steps == []
    assert "/db fits on no other node where its claim data can have a volume" in decision.notes


def wait_until_bound(pods, name):
    claim = path("persistentvolumeclaims", name, namespace=pods.namespace)
    until(lambda: (pods.cluster.find(claim) or {}).get("status", {}).get("phase") == "Bound", f"{name} is bound")


def test_an_ephemeral_volume_on_the_nodes_disk_needs_consent_and_a_volume_elsewhere(decide, pods, volumes, cluster):
    keep(cluster, "a")
    disks = volumes.storage_class(provisioner=STATIC, mode="Immediate")
    volumes.available("on-b", {HOSTNAME: ["b"]}, source=LOCAL, storageClassName=disks)
    pods.add("build", "b", volumes=ephemeral("work", disks))
    wait_until_bound(pods, "build-work")
    assert "/build has local data in work" in decide().notes
    pods.edit("build", annotations={f"{AUTOSCALER}safe-to-evict-local-volumes": "work"})
    assert "where its claim build-work can have a volume" in decide().notes
    volumes.available("on-a", {HOSTNAME: ["a"]}, source=LOCAL, storageClassName=disks)
    assert decide().steps == ["retire b"]


def pending(pods, *claims):
    """A pod that needs more than the members have free, once the scheduler has given up on it."""
    large = [{"name": "main", "image": "none", "resources": {"requests": {"cpu": "1500m"}}}]
    for name in "ab":
        pods.add(f"busy-{name}", name, containers=large)
    pods.add("waiting", "", containers=large, volumes=mounting(*claims))
    words = ("Unschedulable", "nodeinfo not found")  # the second is from Kubernetes 1.29
    until(lambda: any(each in str(pods.get("waiting")["status"]) for each in words), "the scheduler has given up")


@pytest.mark.parametrize(
    ("where", "steps"),
    [({ZONE: ["z3"]}, ["join d"]), ({ZONE: ["z9"]}, []), ({HOSTNAME: ["a"]}, []), ({HOSTNAME: ["d"]}, ["join d"])],
)
def test_a_pool_grows_only_by_a_machine_that_the_pods_volume_can_reach(decide, pods, volumes, where, steps):
    volumes.bound("data", where)
    # Until then the scheduler does not look at the volume's affinity.
    wait_until_bound(pods, "data")
    pending(pods, "data")
    assert decide().steps == steps


def test_a_workload_whose_volume_is_on_a_node_that_has_left_lacks_room(cluster, pods, volumes):
    labels = {"app": "db"}
    pod = {"containers": [{"name": "main", "image": "none"}], "volumes": mounting("data")}
    spec = {
        "replicas": 0,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    cluster.create(path("statefulsets", namespace=pods.namespace), {"metadata": {"name": "db"}, "spec": spec})
    owners, owner = Owners(cluster, pytest.fail), Owner("StatefulSet", pods.namespace, "db")
    assert not owners.lacks_room(owner)
    volumes.bound("data", {HOSTNAME: ["gone"]})
    wait_until_bound(pods, "data")
    pending(pods, "data")
    pods.edit("waiting", labels=labels)
    assert owners.lacks_room(owner)


@pytest.mark.parametrize(
    ("options", "steps"), [({"zones": ["z3"]}, ["join d"]), ({"mode": "Immediate"}, []), ({"provisioner": STATIC}, [])]
)
def test_an_unbound_claim_grows_a_pool_only_if_a_new_node_would_get_it_a_volume(decide, pods, volumes, options, steps):
    volumes.claim("data", volumes.storage_class(**options))
    pending(pods, "data")
    assert decide().steps == steps


def test_an_account_that_may_not_list_volumes_keeps_the_member_and_warns(api, decide, pods, volumes, cluster):
    keep(cluster, "a")
    with documented_account(api, without_storage=True) as kubeconfig:
        narrow = Cluster.connect({"kubeconfig": str(kubeconfig)})
        assert decide(narrow).steps == []
        assert "it may hold a local volume, and this account may not list" in decide(narrow).notes
        volumes.bound("data")
        pods.add("db", "b", volumes=mounting("data"))
        decision = decide(narrow)
    assert (decision.steps, decide().steps) == ([], ["retire b"])
    assert "/db has a volume, and this account may not list persistentvolumeclaims" in decision.notes
    assert "may not list persistentvolumeclaims, persistentvolumes, storageclasses" in decision.warnings[0]


def test_pods_that_are_safe_to_evict_let_their_member_go_and_its_drain_evicts_them(decide, pods, cluster):
    keep(cluster, "a")
    pods.add("meshed", "b", volumes=SCRATCH)
    decision = decide()
    assert decision.steps == []
    assert f"a is underused but stays: its Node is annotated {AUTOSCALER}scale-down-disabled" in decision.notes
    assert f"b is underused but stays: pod {pods.namespace}/meshed has local data in tmp" in decision.notes

    pods.add("bare", "b", None)
    pods.add("batch", "b", "Job")
    for name in pods.names():
        pods.edit(name, annotations={f"{AUTOSCALER}safe-to-evict": "true"})
    quiet = pods.add_daemon("quiet", "b")
    polite = pods.add_daemon("polite", "b", {f"{AUTOSCALER}enable-ds-eviction": "true"})
    decision = decide()
    assert decision.steps == ["retire b"]
    decision.drain()
    assert {"meshed", "bare", "batch", quiet, polite} & set(pods.names()) == {quiet}


def test_the_annotation_does_not_let_a_roll_discard_data(pool, pods):
    pods.add("meshed", "a", volumes=SCRATCH)
    pods.edit("meshed", annotations={f"{AUTOSCALER}safe-to-evict": "true"})
    pool(taints=["t:NoExecute"], fails="/meshed on a has emptyDir data")


def test_a_pod_that_opts_out_after_the_decision_refuses_the_drain(decide, pods, cluster):
    keep(cluster, "a")
    pods.add("web", "b")
    decision = decide()
    pods.edit("web", annotations={f"{AUTOSCALER}safe-to-evict": "false"})
    with pytest.raises(MusterError, match=r'/web on b is annotated .*safe-to-evict: "false"'):
        decision.drain()
    assert pods.names() == ["web"]


def test_a_delay_deletion_annotation_holds_a_scale_down_but_never_fails_it(decide, pool, cluster):
    key = f"delay-deletion.{AUTOSCALER}balancer"
    keep(cluster, "a")
    cluster.patch(path("nodes", "b"), {"metadata": {"annotations": {key: ""}}})
    pool(drain={"timeout": 1})
    lines, waiting = [], f"  b: waiting for the annotation {key} to be removed"
    decide().drain()

    pool(drain={"timeout": 90})
    with ThreadPoolExecutor() as threads:
        draining = threads.submit(decide().drain, lines)
        until(lambda: lines or draining.done(), "the drain waits")
        assert (lines, draining.done()) == ([waiting], False)
        cluster.patch(path("nodes", "b"), {"metadata": {"annotations": {key: None}}})
        draining.result(30)
