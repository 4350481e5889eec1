import datetime
import re

import pytest

from ansible_collections.muster.kube.plugins.module_utils._errors import InputError
from ansible_collections.muster.kube.plugins.module_utils._pool.options.names import record_name
from ansible_collections.muster.kube.plugins.module_utils._pool.options.spec import PoolSpec
from ansible_collections.muster.kube.plugins.module_utils._run.declared import parse_declared
from support.pool_cluster import Inventory

GOOD = {"name": "a", "machines": "workers", "size": 2}
FULL = {
    "name": "a",
    "size": 2,
    "version": "1.33",
    "labels": {"x": "y"},
    "taints": ["x:NoSchedule"],
    "upgrade_policy": {"max_surge": "25%", "max_unavailable": 0},
    "machines": [{"name": "W1", "zone": "z"}],
}


HOSTS = ("w1", "w2")


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ({"min_size": 3, "max_size": 2}, "[1].min_size: 3 is above max_size (2)"),
        ({"autoscaling": True, "min_size": 3, "max_size": 4}, "[1].size: 2 is outside min_size (3) and max_size (4)"),
        ({"upgrade_policy": {"max_surge": 0, "max_unavailable": 0}}, "no node could ever be updated"),
        ({"upgrade_policy": {"max_unavailable": "0%"}}, "no node could ever be updated"),
        ({"upgrade_policy": {"max_surge": "101%"}}, "max_surge: 101 is out of range"),
        ({"upgrade_policy": {"maxSurge": 1}}, "Did you mean 'max_surge'?"),
        ({"name": "a"}, "[1].name: 'a' is the name of muster_pools[0] too"),
        ({"name": "my pool"}, "[1].name: 'my pool' is not a valid value"),
        ({"name": None}, "[1].name: is missing"),
        ({"machines": ["w1", "w1"]}, "[1].machines: names 'w1' twice"),
        ({"machines": "wrokers"}, "'wrokers' matches no host"),
        ({"machines": None}, "[1].machines: is missing"),
        ({"labels": {"a b": "c"}}, "[1].labels: 'a b' is not a valid key"),
        ({"labels": {"muster.kube/pool": "c"}}, "keeps for itself"),
        ({"lables": {}}, "[1]: has the unknown key 'lables'. Did you mean 'labels'?"),
        ({"taints": ["a=b"]}, "[1].taints[0]: 'a=b' has no effect"),
        ({"taints": ["a:NoSchedule"], "startup_taints": ["a=b:NoSchedule"]}, "is in taints too"),
        ({"size": None}, "[1].size: is missing"),
        ({"size": -1}, "[1].size: -1 is out of range"),
        ({"size": 5001}, "from 0 to 5000"),
        ({"version": 1.3}, "quote it"),
        ({"provider": "kapsul"}, "Did you mean 'kapsule'?"),
        ({"container_runtime": "docker"}, "cri-dockerd"),
        ({"healing": {"replace_after": "1m"}}, "comes before restart_after"),
        ({"scale_down": {"utilization": 50}}, "0.5 or 50%"),
        ({"drain": {"timeout": 0}}, "drain.timeout: is zero"),
        ({"kubelet_config": {"a": datetime.date(2030, 1, 1)}}, "Quote that value"),
        ({"kubelet_config": {}, "kubelet_args": {"maxPods": 1}}, "Keep one"),
    ],
)
def test_one_bad_entry_refuses_the_whole_list_by_name(bad, words):
    with pytest.raises(InputError, match=re.escape(words)):
        parse_declared([GOOD, GOOD | {"name": "b"} | bad], Inventory(HOSTS))


def test_a_bad_host_variable_is_named_with_its_host():
    with pytest.raises(InputError, match="muster_zone of w1: 'a b' is not a valid value"):
        parse_declared([GOOD], Inventory(HOSTS, {"muster_zone": "a b"}))


def test_the_list_as_text_means_the_same_as_the_list():
    typed = (
        '[{"name": "a", "machines": "w2, w1", "size": "2", "autohealing": "Yes", "state": "Present", "tags": "x,y"}]'
    )
    clean = [GOOD | {"autohealing": True, "tags": ["x", "y"]}]
    assert parse_declared(typed, Inventory(HOSTS))[0].spec(None) == parse_declared(clean, Inventory(HOSTS))[0].spec(
        None
    )


def test_a_machine_named_twice_in_another_letter_case_or_one_too_many_is_refused():
    with pytest.raises(InputError, match="names 'W1' twice"):
        PoolSpec.parse(FULL | {"machines": ["w1", "W1"]})
    with pytest.raises(InputError, match="names 5001 machines"):
        PoolSpec.parse(FULL | {"machines": [f"m{number}" for number in range(5001)]})


def test_in_a_module_call_what_is_left_out_stays_and_an_empty_value_clears():
    current = PoolSpec.parse(FULL)
    assert PoolSpec.parse({"name": "a"}, current=current) == current
    partly = PoolSpec.parse({"name": "a", "upgrade_policy": {"max_unavailable": 2}}, current=current)
    assert partly.as_options()["upgrade_policy"] == {"max_surge": "25%", "max_unavailable": 2}
    empty = {"labels": {}, "taints": [], "upgrade_policy": {}, "machines": [], "version": ""}
    assert PoolSpec.parse({"name": "a", **empty}, current=current) == PoolSpec.parse({"name": "a", "size": 2})


def test_in_muster_pools_what_is_left_out_is_reset_except_the_version():
    spec = PoolSpec.parse({"name": "a", "size": 2}, current=PoolSpec.parse(FULL), whole=True)
    assert spec == PoolSpec.parse({"name": "a", "size": 2, "version": "1.33"})


def test_an_autoscaled_size_counts_only_at_creation_and_then_keeps_within_the_bounds():
    declared = {"name": "a", "size": 1, "max_size": 9, "autoscaling": True}
    grown = PoolSpec.parse(declared | {"size": 6})
    assert PoolSpec.parse(declared, current=grown, whole=True).size == 6
    assert PoolSpec.parse(declared | {"max_size": 4}, current=grown, whole=True).size == 4
    assert PoolSpec.parse(declared | {"autoscaling": False}, current=grown, whole=True).size == 1


@pytest.mark.parametrize(
    ("surge", "unavailable", "budget"), [("25%", "25%", (3, 2)), (0, "5%", (0, 1)), ("1%", "5%", (1, 0))]
)
def test_surge_rounds_up_and_unavailable_down_but_never_both_to_zero(surge, unavailable, budget):
    policy = {"max_surge": surge, "max_unavailable": unavailable}
    found = PoolSpec.parse(FULL | {"upgrade_policy": policy}).upgrade_policy.budget(10)
    assert (found.surge, found.unavailable) == budget


def test_names_that_differ_only_in_case_or_punctuation_get_different_records():
    assert len({record_name(name) for name in ("a-b", "a_b", "a.b", "A-b")}) == 4
