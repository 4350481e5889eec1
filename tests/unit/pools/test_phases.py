"""What happens to a node, in what order, and what is done when it fails. The rack runs the real table."""

import pytest

from ansible_collections.muster.kube.plugins.module_utils._pool.model import PHASE_ORDER, RECONCILER, Node, World
from ansible_collections.muster.kube.plugins.module_utils._pool.options.hooks import HOOKS, ON_DEMAND, POWER
from ansible_collections.muster.kube.plugins.module_utils._pool.planning.plan import plan_pool
from ansible_collections.muster.kube.plugins.module_utils._pool.volumes import LocalVolumes
from ansible_collections.muster.kube.plugins.module_utils._run.waves.phases import PHASES
from support.pool_model import BAD_CONFIG, FATAL_CONFIG, rack, verbs

OLD = {"size": 2, "version": "1.33.4"}
NEW = OLD | {"version": "1.34.3"}
BAD = {"kubelet_config": BAD_CONFIG}
HOOKED = {"hooks": {hook: f"{hook}.yml" for hook in HOOKS if hook not in POWER + ON_DEMAND}}
HEALING = {"autohealing": True, "healing": {"max_unhealthy": "100%"}}


def done_on(built, name):
    return " ".join(what for what, where in map(str.split, built.log) if where == name)


def test_the_table_has_the_phases_in_the_order_in_which_they_are_stored():
    assert ("", *PHASES) == PHASE_ORDER


@pytest.mark.parametrize(
    ("change", "name", "expected"),
    [
        (NEW, "m1", "stage before_drain drain after_drain main verify before_uncordon after_uncordon check confirm"),
        (
            {"seed_images": ["a"]},
            "m1",
            "before_drain after_drain main verify before_uncordon after_uncordon check confirm",
        ),
        ({"taints": ["a:NoExecute"]}, "m1", "before_drain drain after_drain before_uncordon after_uncordon check"),
        ({"size": 3}, "m3", "main verify before_uncordon after_uncordon check"),
        ({"size": 1}, "m2", "before_drain drain after_drain main check"),
    ],
    ids=["upgrade", "no drain", "no work on the host", "join", "retire"],
)
def test_each_kind_of_step_takes_its_part_of_the_table(change, name, expected):
    built = rack(3, OLD)
    built.run(OLD | HOOKED | change)
    assert done_on(built, name) == expected


def test_hooks_that_take_nodes_out_of_service_keep_even_a_quiet_change_within_the_budget():
    assert len(rack(4, {"size": 4}).plan({"size": 4, "seed_images": ["a"]} | HOOKED).waves) == 4


def test_a_bad_change_is_undone_before_the_node_is_uncordoned():
    built = rack(2, OLD)
    built.run(NEW | BAD | HOOKED)
    assert done_on(built, "m1").endswith("main verify drain revert verify before_uncordon after_uncordon on_failure")
    assert (done_on(built, "m2"), built.installed["m1"], built.available()) == ("", ("1.33.4", {}, []), ["m1", "m2"])


def test_a_change_that_fails_once_the_node_serves_again_is_undone_behind_a_second_drain():
    built = rack(2, OLD)
    built.time_passes, built.failing = True, {"check m1": 999}
    built.run(NEW | HOOKED)
    assert "check before_drain drain after_drain revert verify" in done_on(built, "m1")
    assert 8 < done_on(built, "m1").count("check") < 25
    assert "its check hook did not pass within 600s (it said no)" in built.errors["m1"]
    assert [node.version for node in built.nodes.values()] == ["v1.33.4"] * 2


def test_the_check_is_tried_again_until_it_passes_and_once_more_after_the_canarys_soak():
    built = rack(2, OLD)
    built.failing = {"check m1": 2}
    built.run(NEW | HOOKED | {"soak": 60})
    assert done_on(built, "m1").endswith("check check check verify check confirm")
    assert done_on(built, "m2").endswith("after_uncordon check confirm")


def test_a_veto_leaves_the_whole_wave_untouched():
    wide = {"size": 3, "upgrade_policy": {"max_unavailable": 2}}
    built = rack(3, OLD | wide)
    built.failing = {"before_drain m3": 1}
    built.run(NEW | wide | HOOKED)
    assert done_on(built, "m3") == "stage before_drain on_failure"
    assert done_on(built, "m2") == "stage before_drain before_uncordon after_uncordon"
    assert (list(built.errors), len(built.available())) == (["m3"], 3)
    assert not any(member.phase for member in built.records["pool"].members.values())


def test_a_held_node_stays_as_it_is_whatever_the_reconciler_does_until_the_change_is_corrected():
    pool = NEW | HEALING | {"on_failure": "hold"}
    built = rack(3, OLD)
    built.run(pool | BAD)
    assert (built.installed["m1"][1], built.available()) == (BAD_CONFIG, ["m2"])
    built.fail("m1", 9999)
    plan = built.run(scope=RECONCILER)
    assert (verbs(plan), "held after a failure" in plan.warnings[0]) == ([], True)
    built.run(pool)
    assert (built.installed["m1"], built.available()) == (("1.34.3", {}, []), ["m1", "m2"])


def test_a_node_whose_roll_back_does_not_pass_stays_cordoned():
    built = rack(2, OLD)
    built.incurable = {"m1"}
    built.run(NEW)
    assert "Rolling it back failed too" in built.errors["m1"]
    assert built.nodes["m1"].our_cordon


def test_a_run_that_is_killed_after_the_work_verifies_before_it_uncordons_and_drains_no_second_time():
    for stop in range(1, 99):
        built = rack(2, OLD)
        built.run(NEW, stop_after=stop)
        if built.installed["m1"][0] == "1.34.3" and built.nodes["m1"].cordoned:
            break
    built.run(NEW)
    assert done_on(built, "m1") == "main verify confirm"


@pytest.mark.parametrize("scope", [RECONCILER, None], ids=["reconcile", "pools"])
def test_healing_uses_the_last_proven_settings_whatever_its_hooks_say(scope):
    pool = NEW | BAD | HEALING | HOOKED
    built = rack(3, OLD)
    built.run(pool)
    built.fail("m2", 9999, dead=True)
    built.failing = {f"{hook} {name}": 1 for hook in HOOKS for name in ("m2", "m3")}
    built.run(scope=scope) if scope else built.run(pool)
    assert (built.available(), built.installed["m3"]) == (["m1", "m3"], ("1.33.4", {}, []))
    assert "goes on with m2, although its before_drain hook failed" in " ".join(built.warnings)


def test_a_dead_member_is_kept_if_its_replacement_does_not_pass():
    built = rack(3, OLD | HEALING)
    built.fail("m2", 9999, dead=True)
    built.incurable = {"m3"}
    built.run(scope=RECONCILER)
    assert (built.records["pool"].members["m2"].state, list(built.errors)) == ("active", ["m3"])


def test_settings_count_as_proven_once_they_have_passed_on_one_node():
    built = rack(3, OLD | HEALING)
    built.failing = {"before_drain m2": 1}
    built.run(NEW | HEALING | HOOKED)
    built.fail("m2", 9999, dead=True)
    built.run(scope=RECONCILER)
    assert built.installed["m3"][0] == "1.34.3"


@pytest.mark.parametrize("stop", range(1, 16))
def test_once_a_killed_roll_is_finished_no_machine_joins_with_the_older_settings(stop):
    policy = {"size": 1, "upgrade_policy": {"max_unavailable": 0, "max_surge": 1}}
    built = rack(3, OLD | HEALING | policy)
    built.run(NEW | HEALING | policy, stop_after=stop)
    built.run(NEW | HEALING | policy)
    built.fail(*built.available(), 9999, dead=True)
    built.run(scope=RECONCILER)
    assert [built.installed[name][0] for name in built.available()] == ["1.34.3"]


def test_of_the_nodes_that_join_with_untried_settings_one_goes_first():
    plan = rack(5, OLD).plan(NEW | {"size": 5})
    assert verbs(plan) == ["join m3", "join m4 + join m5", "drain m1", "drain m2"]


def test_a_pending_change_goes_before_any_restart_or_replacement_of_broken_members():
    built = rack(3, OLD | HEALING)
    built.incurable = {"m1", "m2"}
    for name in built.incurable:
        built.fail(name, 900)
    built.run(scope=RECONCILER)
    built.now, built.incurable = built.now + 9999, set()
    assert verbs(built.run(OLD | HEALING | {"seed_images": ["fix"]})) == ["update m1", "update m2"]
    assert built.available() == ["m1", "m2"]


def test_each_phase_keeps_the_lock_for_as_long_as_it_may_take():
    built = rack(2, OLD)
    built.run(NEW | {"soak": "5h", "drain": {"timeout": "3h"}, "wait_timeout": 10})
    first_drain, soak, second_drain = (seconds / 3600 for seconds in built.leases if seconds > 2 * 3600)
    assert (3 <= first_drain == second_drain < 4, soak >= 5, built.leases[-1]) == (True, True, 0)


def test_a_spare_that_only_a_limit_hides_is_a_warning():
    built = rack(3, OLD)
    built.access["m3"] = "hidden"
    plan = built.plan(OLD | {"size": 3})
    assert (plan.obstacles, "m3: hidden by --limit" in plan.warnings[0]) == ([], True)


@pytest.mark.parametrize(
    ("change", "retired"), [({"size": 1}, "m1"), (NEW | {"upgrade_policy": {"max_surge": 1}}, "m1")]
)
def test_a_member_with_a_local_volume_is_not_the_one_to_go(change, retired):
    built = rack(3, OLD)
    usual = built.plan(OLD | change).plans["pool"]
    assert [step.node for step in usual.steps if step.verb == "retire"] == ["m2"]
    hosts = {key: built._survey(key, usual.record.spec) for key in built.machines}
    world = World(
        {name: Node(name, version="v1.33.4") for name in ("m1", "m2")}, hosts, 0, volumes=LocalVolumes({"disk": {"m2"}})
    )
    assert [step.node for step in plan_pool(usual.record, world).steps if step.verb == "retire"] == [retired]


def killed_with(pool, *, machines=4, before=None):
    """A rack whose run was killed once m1 had the pool's change, and its kubelet had started with it."""
    for stop in range(1, 99):
        built = rack(machines, before or OLD)
        built.run(pool, stop_after=stop)
        if built.records["pool"].members["m1"].phase == "verify":
            return built
    raise AssertionError("m1 was never verified")


@pytest.mark.parametrize("waits", [True, False], ids=["wait_for_pool_ready", "no wait"])
def test_a_change_that_left_its_node_not_ready_is_rolled_back_and_verified_by_the_next_run(waits):
    pool = NEW | {"kubelet_config": FATAL_CONFIG, "wait_for_pool_ready": waits}
    built = killed_with(pool)
    built.run(pool)
    assert done_on(built, "m1").endswith("revert verify")
    assert (built.installed["m1"][1], built.available(), bool(built.records["pool"].proven)) == ({}, ["m1", "m2"], True)


def test_the_reconciler_does_not_put_a_node_with_an_unverified_change_in_service():
    pool = NEW | HEALING | {"kubelet_config": FATAL_CONFIG}
    built = killed_with(pool)
    built.fail("m1", 900)
    assert verbs(built.run(scope=RECONCILER)) == []
    built.now += 900
    assert verbs(built.run(scope=RECONCILER)) == ["join m3", "retire m1"]


@pytest.mark.parametrize("access", ["unreachable", "hidden"])
def test_a_change_goes_no_further_while_its_canary_is_out_of_reach(access):
    pool = NEW | {"upgrade_policy": {"max_unavailable": 2}}
    built = killed_with(pool)
    built.access["m1"] = access
    plan = built.plan(pool)
    assert verbs(plan) == []
    assert "does not go on to m2" in " ".join(plan.obstacles if access == "unreachable" else plan.warnings)


def test_a_change_that_fails_on_a_member_that_joins_again_is_rolled_back_and_proves_nothing():
    built = rack(2, OLD)
    del built.nodes["m1"]
    built.run(OLD | BAD)
    assert (built.installed["m1"][1], built.available(), bool(built.records["pool"].proven)) == ({}, ["m1", "m2"], True)


def test_a_new_node_is_never_rolled_back_to_settings_that_failed_on_it():
    built = rack(1)
    for config in (BAD_CONFIG, FATAL_CONFIG):
        built.run({"size": 1, "kubelet_config": config})
    assert ("revert m1" in built.log, built.nodes["m1"].cordoned) == (False, True)


def test_a_change_to_the_hosts_variables_has_a_canary_among_the_joins_too():
    built = rack(5, OLD)
    for name in built.members():
        built.installed[name] = ("1.33.4", {}, ["by a host variable"])
    assert verbs(built.plan(OLD | {"size": 5}))[:2] == ["join m3", "join m4 + join m5"]


def test_further_spares_join_only_once_a_members_pods_have_moved_to_the_first():
    plan = rack(4, OLD).plan(NEW | {"upgrade_policy": {"max_surge": 2, "max_unavailable": 0}})
    assert verbs(plan) == ["join m3", "retire m2", "join m4", "retire m1"]


def test_the_reconciler_gives_up_a_spare_that_does_not_join_and_keeps_the_dead_member_until_another_has():
    built = rack(4, OLD | HEALING)
    built.fail("m2", 9999, dead=True)
    built.incurable = {"m3"}
    built.run(scope=RECONCILER)
    built.edit("m3", created=built.now)
    assert (verbs(built.run(scope=RECONCILER)), built.members()) == (["join m3", "retire m2"], ["m1", "m2", "m3"])
    built.now += 1800
    assert verbs(built.run(scope=RECONCILER)) == ["retire m3", "join m4", "retire m2"]
    assert built.available() == ["m1", "m4"]


def test_a_held_member_whose_machine_has_died_is_replaced_by_the_users_next_run():
    pool = NEW | HEALING | {"on_failure": "hold"}
    built = rack(3, OLD)
    built.run(pool | BAD)
    built.fail("m1", 9999, dead=True)
    built.run(pool)
    assert built.available() == ["m2", "m3"]


def test_a_hook_cannot_veto_the_change_that_stands_for_a_healing_restart():
    built = rack(2, OLD | HEALING)
    built.fail("m1", 900)
    built.failing = {"before_drain m1": 1}
    built.run(NEW | HEALING | HOOKED)
    assert (built.errors, built.available()) == ({}, ["m1", "m2"])


def test_a_node_that_recovers_after_a_restart_has_not_healed_it_gets_its_after_uncordon_hook():
    built = rack(2, OLD | HEALING | HOOKED)
    built.fail("m1", 900)
    built.incurable = {"m1"}
    built.run(scope=RECONCILER)
    built.incurable = set()
    built.edit("m1", ready=True)
    built.run(OLD | HEALING | HOOKED)
    assert "after_uncordon m1" in built.log


def test_a_hook_that_fails_for_host_after_host_is_given_up():
    built = rack(9)
    built.failing = {f"after_uncordon {name}": 1 for name in built.machines}
    built.run({"size": 9} | HOOKED)
    assert (sum(entry.startswith("after_uncordon") for entry in built.log), len(built.errors)) == (5, 9)
