"""No retirement of a working node takes the only copy of a volume along."""

import pytest

from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from ansible_collections.muster.kube.plugins.module_utils._pool.model import RECONCILER
from ansible_collections.muster.kube.plugins.module_utils._pool.pods import Pod
from ansible_collections.muster.kube.plugins.module_utils._pool.volumes import (
    LocalVolumes,
    Storage,
    Volume,
    VolumeClaim,
)
from support.pool_model import rack, verbs
from support.pool_storage import HOSTNAME, LOCAL, ZONE, claim_spec, mounting, volume_object

HEALING = {"size": 2, "autohealing": True}
FOLDER = {"hostPath": {"path": "/srv"}}


def holding(built, *homes):
    built.volumes = LocalVolumes({f"disk-{number}": frozenset(names.split()) for number, names in enumerate(homes)})
    return built


@pytest.mark.parametrize(
    ("pools", "names"),
    [
        ([{"size": 1}], r"m2, because no pod could reach disk-1 \(on m2\)"),
        ([{"size": 2, "machines": ["m2", "m3"]}], r"m1, because no pod could reach disk-0 \(on m1\)"),
        ([{"state": "absent"}], "disk-0 .* disk-1 "),
        ([{"size": 0, "hooks": {"power_off": "off.yml"}}], "disk-0 .* disk-1 "),
        ([{"size": 1}, {"name": "other", "size": 2}], "disk-1 "),
    ],
    ids=["smaller", "out of machines", "removed", "switched off", "moved"],
)
def test_a_retirement_that_strands_a_volume_is_refused_unless_the_pool_abandons_it(pools, names):
    built = holding(rack(3, {"size": 2}), "m1", "m2")
    with pytest.raises(MusterError, match=f"^Pool 'pool' cannot retire .*{names}.*abandon_volumes: true"):
        built.plan(*pools)
    plan = built.plan(pools[0] | {"abandon_volumes": True}, *pools[1:])
    assert ("retire m" in " ".join(verbs(plan)), plan.warnings) == (True, [])


def test_a_member_that_is_only_not_ready_keeps_its_volume_too():
    built = holding(rack(2, {"size": 2}), "m1")
    built.fail("m1", 60)
    with pytest.raises(MusterError, match="cannot retire m1"):
        built.plan({"size": 1})


def test_the_last_copy_stays_also_when_two_pools_have_one_each():
    built = holding(rack(2, {"size": 1}, {"name": "other", "size": 1}), "m1 m2")
    assert len(verbs(built.plan({"size": 0}))) == 1
    with pytest.raises(MusterError, match=r"disk-0 \(on m1, m2\)"):
        built.plan({"size": 0}, {"name": "other", "size": 0})


def test_volumes_that_cannot_be_listed_refuse_a_retirement_and_nothing_else():
    built = rack(3, {"size": 2})
    built.volumes = LocalVolumes(known=False)
    assert verbs(built.plan({"size": 3})) == ["join m3"]
    with pytest.raises(MusterError, match="may not list persistentvolumes"):
        built.plan({"size": 1})


def test_a_spare_that_got_a_volume_during_a_roll_stays_in_place_of_an_empty_member():
    pool = {"size": 1, "taints": ["a:NoExecute"], "upgrade_policy": {"max_surge": 1, "max_unavailable": 0}}
    for stop in range(1, 99):
        built = holding(rack(2, {"size": 1}), "m1")
        built.run(pool, stop_after=stop)
        if verbs(built.plan(pool)) == ["retire m2"]:
            break
    assert verbs(built.plan(pool)) == ["retire m2"]
    assert verbs(holding(built, "m2").plan(pool))[-1] == "retire m1"


def test_healing_replaces_a_dead_member_but_does_not_clean_it_once_it_works_again():
    built = holding(rack(3, HEALING), "m1")
    built.fail("m1", 1800, dead=True)
    healed = built.run(HEALING)
    assert verbs(healed) == ["join m3", "retire m1"]
    assert "m1 is dead, so no pod can reach disk-0" in healed.warnings[0]
    built.access = {}
    built.edit("m1", ready=True)
    plan = built.plan(scope=RECONCILER)
    assert verbs(plan) == []
    assert "m1 is retiring and works again, and stays cordoned, because no pod could reach disk-0" in plan.obstacles[0]
    assert verbs(built.plan(HEALING | {"abandon_volumes": True})) == ["retire m1"]


def homes(where, phase="Bound", claim=None, ready="ab", **options):
    reference = {"namespace": "shop", "name": "data"}
    volume = volume_object("disk", where, claimRef=reference, **options) | {"status": {"phase": phase}}
    claims = [] if claim is None else [{"metadata": reference | claim, "spec": claim_spec(volumeName="disk")}]
    storage = Storage(map(VolumeClaim.from_api, claims), [Volume.from_api(volume)])
    nodes = {name: {HOSTNAME: f"host-{name}", ZONE: name, "disks": f"shelf-{name}"} for name in "ab"}
    pod = Pod.from_api({"metadata": {"namespace": "shop"}, "spec": {"nodeName": "b", "volumes": mounting("data")}})
    return "".join(sorted(storage.local(nodes, ready, [pod]).holders))


@pytest.mark.parametrize(
    ("where", "options", "holders"),
    [
        ({HOSTNAME: ["host-a"]}, {"source": LOCAL, "claim": {}}, "a"),
        ({"disks.example.com/node": ["a"]}, {}, ""),
        ({"disks": ["shelf-a"]}, {"source": LOCAL}, "a"),
        ({HOSTNAME: ["host-a", "host-b"]}, {}, "ab"),
        ({HOSTNAME: ["host-a", "host-b"]}, {"ready": "b"}, "b"),
        ({ZONE: ["a"]}, {}, ""),
        ({HOSTNAME: ["host-a"]}, {"phase": "Available"}, ""),
        ({HOSTNAME: ["host-a"]}, {"phase": "Released"}, "a"),
        ({HOSTNAME: ["host-a"]}, {"phase": "Released", "persistentVolumeReclaimPolicy": "Delete"}, ""),
        ({HOSTNAME: ["host-a"]}, {"claim": {"ownerReferences": [{"kind": "Pod", "controller": True}]}}, ""),
        (None, {"source": FOLDER, "claim": {}}, "b"),
        (None, {"source": FOLDER, "claim": {}, "accessModes": ["ReadWriteMany"]}, ""),
    ],
)
def test_which_nodes_hold_a_volumes_data(where, options, holders):
    assert homes(where, **options) == holders
