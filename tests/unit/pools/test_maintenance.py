"""Patches, rolls, repairs and fencing, through the real planner and the real table of phases."""

from collections import Counter

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from ansible_collections.muster.kube.plugins.module_utils._errors import InputError
from ansible_collections.muster.kube.plugins.module_utils._pool.model import RECONCILER
from ansible_collections.muster.kube.plugins.module_utils._pool.options.spec import PoolSpec
from ansible_collections.muster.kube.plugins.module_utils._pool.planning.patching import ExtraWork, Updates
from ansible_collections.muster.kube.plugins.module_utils._pool.planning.power import OUT_OF_SERVICE
from support.pool_model import rack, verbs

OLD = {"size": 3, "version": "1.33.4"}
NEW = OLD | {"version": "1.34.3"}
HEALING = {"autohealing": True, "healing": {"max_unhealthy": "100%"}}
PATCH, ROLL = ExtraWork("patch", "patch", began="today"), ExtraWork("roll", "tasks.yml", "tasks.yml", "today")
TOOL, KERNEL = Updates((("tool", "2"),)), Updates((("kernel", "2"),))


def patching(**written):
    return PoolSpec.parse({"name": "a", "size": 1, "patching": written}).patching


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Security ", "security"),
        (["all"], "all"),
        ("*", "all"),
        ("openssl, libc6", ("openssl", "libc6")),
        ("openssl libstdc++6", ("openssl", "libstdc++6")),
        (["openssl", "openssl"], ("openssl",)),
        ([], ()),
    ],
)
def test_packages_as_people_type_them(written, meant):
    assert patching(packages=written).packages == meant


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ({"packages": "securty"}, "Did you mean 'security'"),
        ({"packages": ["security", "curl"]}, "cannot be listed with packages"),
        ({"packages": ["kubelet"]}, "change version instead"),
        *(
            ({"packages": [name]}, "is not a package's name")
            for name in ("curl=8", "lib*", "-y", "curl-", "a;b", "./x")
        ),
        ({"reboot": True}, "when_needed or always"),
        ({"reboot": "sometimes"}, "when_needed"),
        ({"reboot_timeout": 0}, "is zero"),
        ({"package": "all"}, "packages"),
    ],
)
def test_what_cannot_be_meant_is_refused(written, words):
    with pytest.raises(InputError, match=rf"^patching.*{words}"):
        patching(**written)


def test_yamls_no_means_never_and_a_hyphen_is_an_underscore():
    assert (patching(reboot=False).reboot, patching(reboot="When-Needed").reboot) == ("never", "when_needed")


def test_a_patch_downloads_first_and_drains_only_the_nodes_that_need_it():
    built = rack(4, OLD)
    built.updates = {"m2": KERNEL, "m4": TOOL}
    assert verbs(built.run(OLD, extra_work=PATCH)) == ["drain m2"]
    done = "stage download drain packages main reboot boot started verify confirm"
    assert " ".join(entry.split()[0] for entry in built.log) == done
    assert not built.plan(OLD, extra_work=PATCH).waves


def test_a_reboot_that_is_not_allowed_drains_nothing():
    built = rack(3, OLD)
    built.updates = {"m1": Updates(reboot="a kernel")}
    assert not built.plan(OLD | {"patching": {"reboot": "never"}}, extra_work=PATCH).waves
    assert not built.plan(OLD).waves
    assert verbs(built.plan(OLD, extra_work=PATCH)) == ["drain m1"]


@pytest.mark.parametrize(("work", "failing"), [(PATCH, "packages m1"), (ROLL, "roll m1")])
def test_what_cannot_be_rolled_back_holds_its_node_and_leaves_the_others(work, failing):
    built = rack(3, OLD)
    built.updates, built.failing = dict.fromkeys(built.machines, TOOL), {failing: 1}
    built.run(OLD, extra_work=work)
    assert "cannot be rolled back, so m1 is held" in built.errors["m1"]
    assert ({entry.split()[1] for entry in built.log}, built.available()) == ({"m1"}, ["m2", "m3"])
    assert not built.plan(OLD | HEALING, scope=RECONCILER).waves
    built.failing = {}
    assert verbs(built.run(OLD, extra_work=work)) == ["drain m1", "drain m2", "drain m3"]
    assert built.available() == built.machines


@settings(max_examples=150, phases=[Phase.generate])
@given(
    st.sampled_from([PATCH, ROLL]),
    st.lists(st.sampled_from([Updates(), TOOL, KERNEL, Updates(reboot="asked")]), min_size=5, max_size=5),
    st.sampled_from([OLD, NEW]),
    st.sampled_from(["when_needed", "always"]),
    st.sampled_from([{"max_unavailable": 1}, {"max_unavailable": 2}, {"max_unavailable": 0, "max_surge": 1}]),
    st.lists(st.integers(1, 40), max_size=3),
)
def test_however_often_it_is_killed_it_keeps_the_budget_and_reaches_every_member(
    work, found, pool, reboot, policy, stops
):
    built = rack(5, OLD | {"size": 4})
    built.updates, log = dict(zip(built.machines, found, strict=True)), Counter()
    pool = pool | {"size": 4, "upgrade_policy": policy, "patching": {"reboot": reboot}}

    def watch():
        assert len(built.available()) >= 4 - policy["max_unavailable"]

    for stop in (*stops, None):
        built.carry_out(built.plan(pool, extra_work=work), stop, watch)
        log.update(built.log)
    first = ["m1", "m2", "m3", "m4"]
    assert (built.errors, built.available()) == ({}, first)
    assert not built.plan(pool, extra_work=work).waves
    assert all(built.installed[key][0] == pool["version"] for key in first)
    if work is ROLL:
        assert all(log[f"roll {key}"] for key in first)
    else:
        assert all(built.updates[key] == Updates() for key in first)
        assert reboot != "always" or all(log[f"boot {key}"] for key in first)
    assert all(log[f"drain {key}"] <= 1 + len(stops) for key in first)


@pytest.mark.parametrize("work", [PATCH, ROLL])
@pytest.mark.parametrize("stop", range(1, 7))
def test_a_spare_whose_join_was_killed_is_verified_before_a_member_is_drained_onto_it(work, stop):
    built, pool = rack(4, OLD), OLD | {"upgrade_policy": {"max_unavailable": 0, "max_surge": 1}}
    built.updates = dict.fromkeys(built.machines, TOOL)
    built.run(pool, extra_work=work, stop_after=stop)
    before = built.log
    assert built.run(pool, extra_work=work).obstacles == []
    turns = [entry for entry in (*before, *built.log) if entry.startswith("drain") or entry == "verify m4"]
    assert list(dict.fromkeys(turns)) == ["verify m4", "drain m1", "drain m2", "drain m3", "drain m4"]
    assert (built.errors, built.available()) == ({}, ["m1", "m2", "m3"])


@pytest.mark.parametrize("is_off", [False, True])
def test_a_member_in_maintenance_is_kept_drained_and_unhealed_until_it_is_verified(is_off):
    pool = OLD | HEALING
    built = rack(4, pool)
    built.maintenance = {"m2", "m4"}
    if is_off:
        built.fail("m2", 9999, dead=True)
    assert not built.plan(scope=RECONCILER).waves
    assert verbs(built.run(pool)) == ["maintenance m2"]
    built.fail("m2", 9999, dead=True)
    built.maintenance = set()
    assert not built.plan(scope=RECONCILER).waves, "a stale inventory"
    assert built.run(pool).obstacles
    assert built.nodes["m2"].cordoned

    built.maintenance = {"m2"}
    held_back = built.run(pool | NEW)
    assert (held_back.waves, held_back.obstacles) == ((), [])
    assert "maintenance" in " ".join(held_back.plans["pool"].warnings)

    built.maintenance, built.access = set(), {}
    built.edit("m2", ready=True)
    assert verbs(built.run(pool | NEW)) == ["drain m2", "drain m1", "drain m3"]
    assert built.available() == ["m1", "m2", "m3"]


@pytest.mark.parametrize(
    ("hooks", "failures", "is_fenced"), [({}, 0, False), ({"fence": "f"}, 1, False), ({"fence": "f"}, 0, True)]
)
def test_a_dead_member_is_out_of_service_only_behind_a_fence_that_has_passed(hooks, failures, is_fenced):
    pool = {"size": 2, "hooks": hooks} | HEALING
    built = rack(3, pool)
    built.fail("m1", 9999, dead=True)
    built.failing = {"fence m1": failures}
    built.run(scope=RECONCILER)
    assert (built.available(), OUT_OF_SERVICE in built.nodes["m1"].taints) == (["m2", "m3"], is_fenced)
    built.run(scope=RECONCILER)
    assert (OUT_OF_SERVICE in built.nodes["m1"].taints) == bool(hooks)
    assert not built.plan(scope=RECONCILER).waves


def test_a_member_that_comes_back_before_its_turn_is_not_fenced():
    built = rack(3, {"size": 2, "hooks": {"fence": "f"}} | HEALING)
    built.fail("m1", 9999, dead=True)
    plan = built.plan(scope=RECONCILER)
    built.edit("m1", ready=True)
    built.carry_out(plan)
    assert "fence m1" not in built.log
    assert OUT_OF_SERVICE not in built.nodes["m1"].taints
