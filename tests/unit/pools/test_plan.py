from collections import Counter

import pytest

from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from ansible_collections.muster.kube.plugins.module_utils._pool.model import RECONCILER, Node
from ansible_collections.muster.kube.plugins.module_utils._pool.planning.fleet import in_rounds
from support.pool_model import rack, verbs

OLD = {"size": 3, "version": "1.33.4"}
NEW = {"size": 3, "version": "1.34.3"}
SURGE = {"upgrade_policy": {"max_surge": 1, "max_unavailable": 0}}
HEALING = {"size": 3, "autohealing": True}


def test_blank_machines_all_join_in_one_wave():
    assert verbs(rack(4).plan({"size": 3})) == ["join m1 + join m2 + join m3"]


def test_an_upgrade_takes_one_canary_and_then_full_waves():
    wide = {"size": 5, "upgrade_policy": {"max_unavailable": "40%"}}
    assert verbs(rack(5, OLD | wide).plan(NEW | wide)) == ["drain m1", "drain m2 + drain m3", "drain m4 + drain m5"]


def test_a_surge_joins_a_spare_first_and_retires_the_last_outdated_member():
    assert verbs(rack(4, OLD).plan(NEW | SURGE)) == ["join m4", "drain m1", "drain m2", "retire m3"]


def test_a_surge_with_no_spare_is_refused_unless_the_pool_can_roll_in_place():
    with pytest.raises(MusterError, match="needs a spare to surge onto, so it needs 1 more"):
        rack(3, OLD).plan(NEW | SURGE)
    plan = rack(3, OLD).plan(NEW | {"upgrade_policy": {"max_surge": 1}})
    assert verbs(plan) == ["drain m1", "drain m2", "drain m3"]
    assert "rolls in place" in plan.warnings[0]


def test_a_config_change_only_restarts_even_under_a_surge_policy():
    plan = rack(4, OLD).plan(OLD | SURGE | {"kubelet_config": {"maxPods": 9}})
    assert verbs(plan) == ["update m1", "update m2", "update m3"]


def test_a_change_that_restarts_nothing_goes_everywhere_after_the_canary():
    assert verbs(rack(3, OLD).plan(OLD | {"seed_images": ["a.tar"]})) == ["update m1", "update m2 + update m3"]


def test_only_a_new_no_execute_taint_needs_waves():
    built = rack(2, {"size": 2})
    assert verbs(built.plan({"size": 2, "taints": ["a:NoSchedule"], "labels": {"a": "b"}})) == []
    plan = built.plan({"size": 2, "taints": ["a:NoExecute"]})
    assert verbs(plan) == ["drain m1", "drain m2"]
    assert not any(step.work for wave in plan.waves for step in wave)


@pytest.mark.parametrize("change", [NEW, OLD | {"kubelet_config": {"maxPods": 9}}, OLD | {"seed_images": ["a.tar"]}])
def test_a_broken_node_uses_up_the_budget_and_is_named(change):
    built = rack(3, OLD)
    built.fail("m2", dead=True)
    plan = built.plan(change)
    assert verbs(plan) == []
    assert "because of the unavailable m2" in plan.obstacles[-1]


def test_no_spare_is_joined_for_a_roll_that_cannot_start():
    built = rack(4, OLD)
    built.fail("m2", dead=True)
    assert verbs(built.plan(NEW | SURGE)) == []


def test_members_spread_over_failure_domains_as_they_come_and_go():
    machines = [{"name": f"m{n}", "failure_domain": "abc"[(n - 1) // 3]} for n in range(1, 10)]
    built = rack(9)
    for size in (3, 7, 6, 3):
        built.run({"size": size, "machines": machines})
        spread = Counter("abc"[(int(key[1:]) - 1) // 3] for key in built.members())
        assert len(spread) == 3
        assert max(spread.values()) - min(spread.values()) <= 1


def test_type_and_zone_pick_machines_and_label_their_nodes():
    machines = [{"name": "m1", "node_type": "small"}, {"name": "m2", "node_type": "BIG", "zone": "z1"}]
    built = rack(2, {"size": 1, "machines": machines, "node_type": "big"})
    assert built.members() == ["m2"]
    assert built.nodes["m2"].labels == {
        "muster.kube/pool": "pool",
        "node.kubernetes.io/instance-type": "BIG",
        "topology.kubernetes.io/zone": "z1",
    }


def test_too_few_machines_says_how_many_are_missing_and_why():
    built = rack(6, {"name": "other", "size": 1})
    built.access = {"m2": "unreachable", "m3": "hidden"}
    built.nodes["m4"] = Node("m4")
    built.problems["m5"] = ("swap is on.",)
    with pytest.raises(MusterError) as refusal:
        built.plan({"size": 3})
    assert "needs 2 more" in str(refusal.value)
    for words in ("m1: in pool 'other'", "m2: unreachable", "m3: hidden", "m4: already in", "m5: unfit (swap is on)"):
        assert words in str(refusal.value)


def test_an_unreachable_spare_is_passed_over_and_reported():
    built = rack(2)
    built.access["m1"] = "unreachable"
    plan = built.plan({"size": 1})
    assert verbs(plan) == ["join m2"]
    assert plan.warnings == ["Pool 'pool': passed over m1: unreachable."]


def test_a_pool_with_few_candidates_gets_them_before_one_with_many():
    built = rack(4, {"name": "any", "size": 2}, {"name": "picky", "size": 2, "machines": ["m1", "m2"]})
    assert built.members("any") == ["m3", "m4"]


def test_a_machine_moves_between_pools_in_a_second_round():
    plan = rack(1, {"name": "old", "size": 1}).plan({"name": "new", "size": 1}, {"name": "old", "state": "absent"})
    assert verbs(plan) == ["retire m1", "join m1"]
    assert len(in_rounds(plan.waves)) == 2


def test_a_pool_that_is_left_out_of_the_list_stays():
    built = rack(2, {"name": "old", "size": 1})
    assert verbs(built.run({"name": "new", "size": 1})) == ["join m2"]
    assert built.members("old") == ["m1"]


@pytest.mark.parametrize(("access", "name"), [("missing", "m1"), ("hidden", "m3"), ("unreachable", "m3")])
def test_no_other_node_is_retired_in_place_of_one_that_is_out_of_reach(access, name):
    built = rack(3, {"size": 3})
    built.access[name] = access
    plan = built.plan({"size": 2})
    assert verbs(plan) == []
    assert name in (plan.warnings if access == "hidden" else plan.obstacles)[0]
    assert bool(plan.obstacles) == (access != "hidden")


def test_a_member_that_left_the_inventory_is_forgotten_once_its_node_is_deleted():
    built = rack(3, {"size": 2})
    built.access["m1"] = "missing"
    del built.nodes["m1"]
    assert verbs(built.plan({"size": 2})) == ["join m3"]


def test_a_member_taken_out_of_the_pools_machines_is_replaced():
    assert verbs(rack(3, {"size": 2}).plan({"size": 2, "machines": ["m2", "m3"]} | SURGE)) == ["join m3", "retire m1"]


def test_settings_that_no_member_can_take_are_one_error():
    built = rack(2, {"size": 2})
    built.problems = dict.fromkeys(built.machines, ("maxPod is unknown.",))
    with pytest.raises(MusterError, match="cannot be applied to m1, m2: maxPod is unknown"):
        built.plan({"size": 2})


def test_healing_waits_then_restarts_and_replaces_only_when_that_did_not_help():
    built = rack(4, HEALING)
    built.incurable = {"m1"}
    built.fail("m1", 899)
    assert verbs(built.run(HEALING)) == []
    built.now += 1
    assert verbs(built.run(HEALING)) == ["heal m1"]
    built.now += 899
    assert verbs(built.run(HEALING)) == []
    built.now += 1
    assert verbs(built.run(HEALING)) == ["join m4", "retire m1"]


def test_a_dead_machine_stays_retiring_until_it_can_be_cleaned():
    built = rack(4, HEALING)
    built.fail("m1", 1800, dead=True)
    assert verbs(built.run(HEALING)) == ["join m4", "retire m1"]
    assert built.records["pool"].members["m1"].state == "retiring"
    assert built.nodes["m1"].cordoned
    assert "m1 is retiring" in built.run(HEALING).warnings[0]
    built.access = {}
    assert verbs(built.run(HEALING)) == ["retire m1"]
    assert "m1" not in {*built.nodes, *built.installed, *built.records["pool"].members}


def test_a_former_member_that_works_again_is_drained_only_after_the_joins():
    built = rack(5, HEALING)
    built.fail("m1", 1800, dead=True)
    built.run(HEALING)
    built.access = {}
    built.edit("m1", ready=True)
    assert verbs(built.plan(HEALING | {"size": 4})) == ["join m5", "retire m1"]


@pytest.mark.parametrize(
    ("machines", "dead", "words"), [(5, ["m1", "m2"], "more than healing.max_unhealthy (1)"), (3, ["m1"], "no spare")]
)
def test_nothing_is_replaced_when_too_many_are_broken_or_there_is_no_spare(machines, dead, words):
    built = rack(machines, HEALING)
    for name in dead:
        built.fail(name, 9999, dead=True)
    plan = built.plan(HEALING)
    assert verbs(plan) == []
    assert words in plan.obstacles[0]


def test_without_autohealing_a_broken_node_is_left_alone():
    built = rack(4, {"size": 3})
    built.fail("m1", 9999)
    assert verbs(built.plan({"size": 3})) == []


def test_the_reconciler_heals_but_neither_rolls_nor_shrinks():
    built = rack(4, OLD | HEALING)
    built.run(NEW | HEALING | {"size": 2, "taints": ["a:NoExecute"]}, stop_after=1)
    assert verbs(built.plan(scope=RECONCILER)) == []
    built.fail("m2", 900)
    assert verbs(built.plan(scope=RECONCILER)) == ["heal m2"]


def test_adopting_and_releasing_never_visit_the_host_and_takeover_drains_first():
    built = rack(2)
    built.nodes = {"m1": Node("m1", labels={"node-role.kubernetes.io/control-plane": ""}), "m2": Node("m2")}
    assert built.run({"size": 1, "adopt": True}).plans["pool"].adopted == ("m2",)
    ((release,),) = built.plan({"state": "absent"}).waves
    assert (release.verb, release.work) == ("retire", "")
    ((takeover,),) = built.plan({"size": 1, "takeover": True}).waves
    assert (takeover.verb, takeover.work) == ("drain", "apply")


def test_a_takeover_with_surge_gives_the_spare_back():
    built = rack(2)
    built.nodes = {"m1": Node("m1")}
    assert verbs(built.run({"size": 1, "takeover": True} | SURGE)) == ["join m2", "drain m1", "retire m2"]


def test_someone_elses_cordon_outlasts_a_roll():
    built = rack(3, OLD)
    built.edit("m2", cordoned=True)
    built.run(NEW | {"upgrade_policy": {"max_unavailable": 2}})
    assert {node.version for node in built.nodes.values()} == {"v1.34.3"}
    assert built.available() == ["m1", "m3"]
