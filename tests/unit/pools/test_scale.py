import pytest

from ansible_collections.muster.kube.plugins.module_utils._clock import format_time
from ansible_collections.muster.kube.plugins.module_utils._pool.autoscaling.scale import Workload
from ansible_collections.muster.kube.plugins.module_utils._pool.pods import Pod
from ansible_collections.muster.kube.plugins.module_utils._pool.volumes import (
    Storage,
    StorageClass,
    Volume,
    VolumeClaim,
)
from support.pool_model import NOW, rack, verbs
from support.pool_storage import (
    HOSTNAME,
    LOCAL,
    STATIC,
    ZONE,
    claim_spec,
    class_object,
    ephemeral,
    mounting,
    volume_object,
)

POOL = {"size": 1, "min_size": 0, "max_size": 3, "autoscaling": True, "labels": {"kind": "ci"}}
ONE_PER_NODE = {
    "podAntiAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}}
        ]
    }
}


def pod(node=None, cpu="1", owner="ReplicaSet", annotations=None, *, api="apps/v1", name="web", metadata=None, **spec):
    return Pod.from_api(
        {
            "metadata": {
                "namespace": "default",
                "name": name,
                "labels": {"app": "web"},
                "annotations": annotations,
                "ownerReferences": [{"apiVersion": api, "kind": owner, "controller": True}] if owner else [],
                **(metadata or {}),
            },
            "spec": {"nodeName": node or "", "containers": [{"resources": {"requests": {"cpu": cpu}}}], **spec},
            "status": {"conditions": [] if node else [{"type": "PodScheduled", "reason": "Unschedulable"}]},
        }
    )


def node_affinity(operator, *values):
    terms = [{"matchExpressions": [{"key": "kind", "operator": operator, "values": list(values)}]}]
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}


@pytest.mark.parametrize(
    ("pending", "joins"),
    [
        ([], 0),
        ([pod(), pod(), pod(), pod()], 1),
        ([pod(cpu="3"), pod(cpu="3")], 2),
        ([pod(cpu="3") for _ in range(9)], 2),
        ([pod(cpu="4001m")], 0),
        ([pod(owner="DaemonSet")], 0),
        ([pod(containers=[{"resources": {"limits": {"example.com/gpu": 1}}}])], 0),
        ([pod(initContainers=[{"resources": {"requests": {"cpu": 5}}}])], 0),
        ([pod(cpu="3", initContainers=[{"restartPolicy": "Always", "resources": {"requests": {"cpu": 2}}}])], 0),
        ([pod(nodeSelector={"kind": "ci"})], 1),
        ([pod(nodeSelector={"kind": "db"})], 0),
        ([pod(affinity=node_affinity("In", "ci"))], 1),
        ([pod(affinity=node_affinity("NotIn", "ci"))], 0),
        ([pod(affinity=node_affinity("Gt", "3"))], 0),
        ([pod(affinity=ONE_PER_NODE), pod(affinity=ONE_PER_NODE)], 2),
    ],
)
def test_a_full_pool_grows_by_as_many_nodes_as_the_pods_that_fit_it_need(pending, joins):
    built = rack(5, POOL)
    built.run(POOL, workload=Workload([pod("m1", "4"), *pending]))
    assert len(built.members()) == built.records["pool"].spec.size == 1 + joins


def test_a_pending_pod_that_has_room_already_does_not_grow_the_pool():
    assert verbs(rack(3, POOL).plan(POOL, workload=Workload([pod()]))) == []


@pytest.mark.parametrize(("tolerations", "waves"), [([], []), ([{"key": "a", "operator": "Exists"}], ["join m1"])])
def test_an_empty_pool_grows_only_for_a_pod_that_tolerates_its_taints(tolerations, waves):
    empty = POOL | {"size": 0, "taints": ["a=b:NoSchedule"], "startup_taints": ["booting:NoSchedule"]}
    assert verbs(rack(3).plan(empty, workload=Workload([pod(tolerations=tolerations)]))) == waves


def test_one_pending_pod_grows_one_pool_and_a_declared_job_counts_as_one():
    pools = [POOL | {"name": name, "size": 0} for name in "ab"]
    assert verbs(rack(4).plan(*pools, workload=Workload(expected=[pod()]))) == ["join m1"]


def idle(built, workload, pool=POOL, seconds=600):
    assert verbs(built.run(pool, workload=workload)) == []
    built.now += seconds
    return verbs(built.run(pool, workload=workload))


def test_a_node_goes_once_it_has_been_underused_for_long_enough_and_the_empty_pool_remembers_its_shape():
    built = rack(3, POOL)
    assert idle(built, Workload(), seconds=599) == []
    built.now += 1
    assert verbs(built.run(POOL, workload=Workload())) == ["retire m1"]
    assert verbs(built.run(POOL, workload=Workload([pod(cpu="5")]))) == []
    assert verbs(built.run(POOL, workload=Workload([pod(cpu="4")]))) == ["join m1"]


def test_a_busy_moment_starts_the_wait_again():
    built = rack(3, POOL)
    built.run(POOL, workload=Workload())
    built.now += 599
    built.run(POOL, workload=Workload([pod("m1", "2")]))
    assert idle(built, Workload(), seconds=599) == []


def budget(allowed, name="keep"):
    metadata = {"namespace": "default", "name": name}
    return {"metadata": metadata, "spec": {"selector": {}}, "status": {"disruptionsAllowed": allowed}}


@pytest.mark.parametrize(
    ("tenant", "budgets", "goes"),
    [
        (pod("m2"), [], True),
        (pod("m2"), [budget(1)], True),
        (pod("m2", owner="DaemonSet", volumes=[{"hostPath": {}}]), [budget(0)], True),
        (pod("m2"), [budget(0)], False),
        (pod("m2", "2"), [], False),
        (pod("m2", "1500m"), [], False),
        (pod("m2", owner="Job"), [], False),
        (pod("m2", owner=None), [], False),
        (pod("m2", volumes=[{"emptyDir": {}}]), [], False),
        (pod("m2", volumes=[{"hostPath": {}}]), [], False),
        (pod("m2", annotations={"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}), [], False),
        (pod("m2", affinity=ONE_PER_NODE), [], False),
    ],
)
def test_a_node_goes_only_if_its_pods_can_safely_move(tenant, budgets, goes):
    two = POOL | {"size": 2}
    assert idle(rack(3, two), Workload([pod("m1", "3"), tenant], budgets), two) == (["retire m2"] if goes else [])


def test_two_nodes_never_count_on_each_other_and_min_size_holds():
    two = POOL | {"size": 2}
    assert idle(rack(3, two), Workload([pod("m1"), pod("m2")]), two) == ["retire m2"]
    assert idle(rack(3, two), Workload(), two | {"min_size": 1}) == ["retire m2"]


def test_a_node_that_a_declared_job_will_need_stays():
    assert idle(rack(3, POOL), Workload(expected=[pod()])) == []


AUTOSCALER = "cluster-autoscaler.kubernetes.io/"
SAFE = {f"{AUTOSCALER}safe-to-evict": "true"}
SCRATCH = [{"name": "tmp", "emptyDir": {}}, {"name": "logs", "hostPath": {}}]
TWO = POOL | {"size": 2, "scale_down": {"after": 0}}


def shrinking(*pods, budgets=(), storage=None, pool=TWO):
    """The steps and the notes, where m1 is busy and m2 is not. Both are in zone z1."""
    built = rack(3, pool)
    for name in ("m1", "m2"):
        built.edit(
            name, labels={**built.nodes[name].labels, HOSTNAME: name, ZONE: "z1", "disks.example.com/node": name}
        )
    plan = built.plan(pool, workload=Workload([pod("m1", "2"), *pods], budgets, storage=storage or Storage()))
    return verbs(plan), " ".join(plan.plans["pool"].notes)


def assert_stays_for(words, outcome):
    """With no words, m2 must go."""
    steps, notes = outcome
    assert (steps, bool(notes)) == (([], True) if words else (["retire m2"], False)), notes
    assert words in notes


def listing(volumes):
    return {f"{AUTOSCALER}safe-to-evict-local-volumes": volumes}


@pytest.mark.parametrize(
    ("tenant", "words"),
    [
        (pod("m2", volumes=SCRATCH), "m2 is underused but stays: pod default/web has local data in tmp, logs (allow"),
        (pod("m2", volumes=SCRATCH, annotations=SAFE), ""),
        (pod("m2", volumes=SCRATCH, annotations={f"{AUTOSCALER}safe-to-evict": "True"}), "has local data"),
        (pod("m2", volumes=SCRATCH, annotations=listing("tmp,logs")), ""),
        (pod("m2", volumes=SCRATCH, annotations=listing("tmp")), "has local data in logs ("),
        (pod("m2", volumes=[{"name": "shm", "emptyDir": {"medium": "Memory"}}]), ""),
        (pod("m2", owner=None), "has no controller"),
        (pod("m2", owner=None, annotations=SAFE), ""),
        (pod("m2", owner="Job"), "has not finished its Job"),
        (pod("m2", owner="Job", annotations=SAFE), ""),
        (pod("m2", annotations={f"{AUTOSCALER}safe-to-evict": "on-completion"}), '"on-completion"'),
        (pod("m2", annotations=SAFE, affinity=ONE_PER_NODE), "pod default/web fits on no other node."),
        (pod("m2", affinity=ONE_PER_NODE, volumes=SCRATCH, annotations={f"{AUTOSCALER}daemonset-pod": "true"}), ""),
        (pod("m2", affinity=ONE_PER_NODE, owner="DaemonSet", api="apps.kruise.io/v1alpha1"), ""),
        (pod("m2", metadata={"deletionTimestamp": format_time(NOW - 5)}), ""),
        (pod("m2", metadata={"deletionTimestamp": format_time(NOW - 60)}), "is stuck in Terminating"),
    ],
)
def test_the_autoscalers_annotations_count_and_a_member_that_stays_says_why(tenant, words):
    assert_stays_for(words, shrinking(tenant))


def test_a_stuck_pod_keeps_no_member_whose_drain_would_skip_it():
    stuck = pod("m2", metadata={"deletionTimestamp": format_time(NOW - 60)})
    assert_stays_for("", shrinking(stuck, pool=TWO | {"drain": {"skip_terminating_after": 60}}))


@pytest.mark.parametrize(
    ("budgets", "words"),
    [([budget(0)], "budget keep has no room"), ([budget(1), budget(1, "also")], "more than one disruption budget")],
)
def test_no_annotation_overrides_a_budget(budgets, words):
    assert_stays_for(words, shrinking(pod("m2", annotations=SAFE), budgets=budgets))


def test_members_that_stay_for_one_reason_share_a_note_and_a_pool_at_its_min_size_has_none():
    def notes(pool):
        return rack(3, pool).plan(pool, workload=Workload()).plans["pool"].notes

    assert notes(POOL | {"size": 2}) == (
        "Pool 'pool': m1, m2 are underused but each stays: scale_down.after (600s) has not passed yet.",
    )
    assert notes(POOL | {"size": 2, "min_size": 2}) == ()


def claim(name="data", storage_class="", metadata=None, **spec):
    held = {"namespace": "default", "name": name, **(metadata or {})}
    return VolumeClaim.from_api({"metadata": held, "spec": claim_spec(storage_class, **spec)})


def volume(name="disk", where=None, phase="Available", **options):
    return Volume.from_api({**volume_object(name, where, **options), "status": {"phase": phase}})


def bound(where=None, name="data", classes=(), metadata=None, **options):
    disk = volume("disk", where, "Bound", claimRef={"namespace": "default", "name": name}, **options)
    return Storage([claim(name, metadata=metadata, volumeName="disk")], [disk], classes)


def storage_class(name="fast", **options):
    return StorageClass.from_api(class_object(name, **options))


@pytest.mark.parametrize(
    ("storage", "words"),
    [
        (bound(), ""),
        (bound({ZONE: ["z1"]}), ""),
        (bound({HOSTNAME: ["m1", "m2"]}), ""),
        (bound(labels={ZONE: "z1__z2"}), ""),
        (bound({HOSTNAME: ["m2"]}, source=LOCAL), "no other node can reach volume disk of claim default/data"),
        (bound({HOSTNAME: ["m2", "gone"]}), "no other node can reach"),
        (bound({"disks.example.com/node": ["m2"]}), "no other node can reach"),
        (bound({ZONE: ["z2"]}), "where its claim data can have a volume"),
        (bound(labels={"failure-domain.beta.kubernetes.io/zone": "z2"}), "where its claim data can have a volume"),
        (bound(source={"hostPath": {"path": "/srv"}}), "has local data in data"),
        (bound(metadata={"deletionTimestamp": format_time(NOW)}), "where its claim data can have a volume"),
        (Storage(), "where its claim data can have a volume"),
        (Storage([claim(volumeName="disk")], forbidden=["persistentvolumes"]), "may not list persistentvolumes"),
        (Storage([claim(volumeName="disk")], [volume()], forbidden=["storageclasses"]), ""),
    ],
)
def test_a_member_goes_only_if_its_pods_volumes_can_follow(storage, words):
    assert_stays_for(words, shrinking(pod("m2", volumes=mounting("data")), storage=storage))


def test_a_claimed_local_volume_keeps_its_member_with_no_pod_and_an_unclaimed_one_does_not():
    assert_stays_for("of claim default/data.", shrinking(storage=bound({HOSTNAME: ["m2"]})))
    assert_stays_for("", shrinking(storage=Storage([], [volume(where={HOSTNAME: ["m2"]})])))


def test_the_last_of_the_nodes_that_reach_a_volume_stays():
    built = rack(3, TWO)
    for name in ("m1", "m2"):
        built.edit(name, labels={HOSTNAME: name})
    assert verbs(built.plan(TWO, workload=Workload(storage=bound({HOSTNAME: ["m1", "m2"]})))) == ["retire m2"]


@pytest.mark.parametrize(
    ("where", "annotations", "options", "words"),
    [
        ({ZONE: ["z9"]}, None, {}, ""),
        ({ZONE: ["z9"]}, None, {"zones": ["z9"]}, "where its claim web-work can have a volume"),
        ({HOSTNAME: ["m2"]}, None, {}, "has local data in work"),
        ({HOSTNAME: ["m2"]}, SAFE, {}, ""),
        ({HOSTNAME: ["m2"]}, SAFE, {"provisioner": STATIC}, "where its claim web-work can have a volume"),
    ],
)
def test_an_ephemeral_volume_is_judged_by_the_claim_that_the_next_pod_gets(where, annotations, options, words):
    owned = {"ownerReferences": [{"kind": "Pod", "controller": True}]}
    storage = bound(where, "web-work", [storage_class(**options)], metadata=owned)
    tenant = pod("m2", volumes=ephemeral("work", "fast"), annotations=annotations)
    assert_stays_for(words, shrinking(tenant, storage=storage))


def growing(storage, *pending, expected=()):
    """The steps of a pool whose member m1 is full. Each machine is in a zone of its own."""
    pool = POOL | {"machines": [{"name": f"m{number}", "zone": f"z{number}"} for number in (1, 2, 3)]}
    built = rack(3, pool)
    built.edit("m1", labels={**built.nodes["m1"].labels, HOSTNAME: "m1", "disks.example.com/node": "m1"})
    return verbs(built.plan(pool, workload=Workload([pod("m1", "4"), *pending], (), expected, storage)))


def unbound(*volumes, claimed=None, **options):
    return Storage([claim("data", "fast", **claimed or {})], volumes, [storage_class(**options)])


def on_m3(**options):
    return volume(where={HOSTNAME: ["m3"]}, **{"storageClassName": "fast", **options})


@pytest.mark.parametrize(
    ("storage", "steps"),
    [
        (bound(), ["join m2"]),
        (bound({ZONE: ["z3"]}), ["join m3"]),
        (bound({"topology.disks.example.com/zone": ["z3"]}), ["join m3"]),
        (bound(labels={ZONE: "z3"}), ["join m3"]),
        (bound({ZONE: ["z1"]}), []),
        (bound({HOSTNAME: ["m1"]}), []),
        (bound({"disks.example.com/node": ["m1"]}), []),
        (bound({"disks.example.com/node": ["m3"]}), ["join m3"]),
        (Storage(), []),
        (Storage([claim()]), []),
        (Storage(forbidden=["persistentvolumeclaims"]), ["join m2"]),
        (unbound(), ["join m2"]),
        (unbound(zones=["z3"]), ["join m3"]),
        (unbound(mode="Immediate"), []),
        (unbound(claimed={"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "m1"}}}), []),
        (unbound(provisioner=STATIC), []),
        (unbound(on_m3(), provisioner=STATIC), ["join m3"]),
        (unbound(on_m3(phase="Released"), provisioner=STATIC), []),
        (unbound(on_m3(storageClassName="slow"), provisioner=STATIC), []),
        (unbound(on_m3(capacity={"storage": "1G"}), provisioner=STATIC), []),
        (unbound(on_m3(accessModes=["ReadOnlyMany"]), provisioner=STATIC), []),
        (unbound(on_m3(volumeMode="Block"), provisioner=STATIC), []),
        (unbound(on_m3(claimRef={"namespace": "default", "name": "other"}), provisioner=STATIC), []),
        (unbound(on_m3(), claimed={"selector": {"matchLabels": {"a": "b"}}}, provisioner=STATIC), []),
    ],
)
def test_a_pool_grows_by_a_machine_where_the_pod_can_have_its_volume(storage, steps):
    assert growing(storage, pod(volumes=mounting("data"))) == steps


def test_one_available_volume_serves_one_claim():
    claims = [claim(name, "fast") for name in "ab"]
    storage = Storage(claims, [volume(storageClassName="fast")], [storage_class(provisioner=STATIC)])
    assert growing(storage, *(pod(cpu="3", volumes=mounting(name)) for name in "ab")) == ["join m2"]


def test_a_declared_job_grows_the_pool_before_its_claim_exists_and_its_template_takes_the_default_class():
    def declared(volumes):
        return [Pod.from_api({"spec": {"containers": [{"resources": {"requests": {"cpu": 1}}}], "volumes": volumes}})]

    default = storage_class(zones=["z3"], annotations={"storageclass.kubernetes.io/is-default-class": "true"})
    assert growing(Storage(), expected=declared(mounting("data"))) == ["join m2"]
    assert growing(Storage(classes=[default]), expected=declared(ephemeral("work", None))) == ["join m3"]
