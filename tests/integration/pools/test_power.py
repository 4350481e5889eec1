"""Switching machines on and off against a real API server, killed after each write in turn."""

import itertools

import pytest

from ansible_collections.muster.kube.plugins.module_utils._cluster.info import find_pools
from ansible_collections.muster.kube.plugins.module_utils._pool.model import RECONCILER
from support.api_tier import RELEASE

ALL = {"m1", "m2", "m3"}
POOL = {"name": "web", "machines": "workers", "version": RELEASE, "hooks": {"power_on": "on", "power_off": "off"}}


def switch_all_off(site):
    site.reset()
    site.play(POOL | {"size": 3})
    site.play(POOL | {"size": 0})
    assert site.off == ALL


def test_a_running_spare_comes_before_one_that_is_off(site, cluster):
    site.play(POOL | {"size": 2})
    site.play(POOL | {"size": 1})
    assert (site.off, find_pools(cluster)[0]["switched_off"]) == ({"m2"}, ["m2"])
    assert (site.play(POOL | {"size": 1}), site.report.warnings) == (False, [])
    site.play(POOL | {"size": 2})
    assert (list(site.members()), site.off) == (["m1", "m3"], {"m2"})


def test_a_machine_that_moves_to_another_pool_stays_on(site):
    site.play(POOL | {"size": 3})
    site.play(POOL | {"size": 2}, POOL | {"name": "db", "size": 1})
    assert (site.off, len(site.members())) == (set(), 3)


def test_a_power_off_hook_that_fails_is_a_warning_and_is_tried_again(site):
    site.play(POOL | {"size": 1})
    site.when["power_off m1"] = lambda: "the BMC is down"
    site.play(POOL | {"size": 0})
    assert (site.off, "the BMC is down" in site.report.warnings[0]) == (set(), True)
    site.when.clear()
    site.play(scope=RECONCILER)
    assert site.off == {"m1"}


@pytest.mark.full
def test_growth_that_is_killed_anywhere_leaves_only_members_running(site):
    for kill_after in itertools.count(1):
        switch_all_off(site)
        site.asleep_for_good = {find_pools(site.api.cluster)[0]["switched_off"][0]}
        is_done = site.play(POOL | {"size": 1}, kill_after=kill_after) is not None
        site.play(POOL | {"size": 1})
        assert (list(site.members().values()), ALL - site.off) == (["ready"], set(site.members())), kill_after
        assert site.play(POOL | {"size": 1}) is False, kill_after
        assert not site.asleep_for_good & set(site.members())
        if is_done:
            assert kill_after > 8
            return


def test_shrinking_that_is_killed_anywhere_is_finished_by_the_reconciler_or_a_rerun(site):
    for kill_after in itertools.count(1):
        site.reset()
        site.play(POOL | {"size": 1})
        is_done = site.play(POOL | {"size": 0}, kill_after=kill_after) is not None
        site.play(scope=RECONCILER)
        assert site.members() or site.off == {"m1"}, kill_after
        site.play(POOL | {"size": 0})
        assert (site.members(), site.off) == ({}, {"m1"}), kill_after
        if is_done:
            assert kill_after > 6
            return
