"""Pools that create their machines: what is refused, and the cases that the properties do not pin down."""

import pytest

from ansible_collections.muster.kube.plugins.module_utils._cluster import record_format, store
from ansible_collections.muster.kube.plugins.module_utils._errors import InputError, MusterError
from ansible_collections.muster.kube.plugins.module_utils._pool.created import Login
from ansible_collections.muster.kube.plugins.module_utils._pool.describe import plan_table
from ansible_collections.muster.kube.plugins.module_utils._pool.model import RECONCILER, Owner
from ansible_collections.muster.kube.plugins.module_utils._pool.options.spec import PoolSpec
from ansible_collections.muster.kube.plugins.module_utils._pool.volumes import LocalVolumes
from ansible_collections.muster.kube.plugins.module_utils._run.declared import parse_declared
from support.cloud_model import BAD_MACHINE, HOOKS, STRANGERS, Cloud
from support.pool_cluster import Inventory
from support.pool_model import ModelCluster

POOL = {"machine": {"type": "small"}, "size": 2, "autohealing": True, "healing": {"max_unhealthy": "100%"}}
OWNER = Owner("Deployment", "shop", "web")
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIO7W0uVPHg0y1JZ0m0mQ0ZC1lZDI1NTE5AAAAIO7W0uVP"


def cloud_with(pool=POOL, **how):
    cloud = Cloud(**how)
    cloud.run(pool)
    cloud.calls.clear()
    return cloud


def actions(plan):
    return [" + ".join(step.action for step in wave) for wave in plan.waves]


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({"machines": "workers"}, r"\.machine: cannot go with machines"),
        *(({"hooks": HOOKS | {hook: None}}, rf"\.hooks\.{hook}: is missing") for hook in HOOKS),
        ({"machine": None, "machines": "workers"}, r"\.hooks\.create: is only for a pool that creates"),
        ({"machine": None, "machines": "workers", "hooks": {}, "zones": "a"}, r"\.zones: is only for"),
        ({"hooks": HOOKS | {"power_on": "on.yml"}}, r"\.hooks\.power_on: is for spares"),
        ({"zone": "a"}, r"\.zone: .* write zones: \[a\]"),
        ({"zones": list("abcdefghijk")}, r"\.zones: must name at most 10"),
        ({"machine": "PRO2-S"}, r"\.machine: must be a map"),
        ({"machine": {"api_token": "hunter22"}}, r"\.machine\.api_token: looks like a secret"),
        ({"machine": {"user_data": "password: hunter22\n"}}, r"\.machine\.user_data: looks like a secret"),
    ],
)
def test_a_declaration_that_cannot_work_is_refused(entry, said):
    with pytest.raises(InputError, match=said) as refusal:
        parse_declared([{"name": "pool", "hooks": HOOKS, **POOL, **entry}], Inventory(("m1",)))
    assert "hunter22" not in str(refusal.value)


def test_public_keys_and_their_names_are_no_secret():
    machine = {"ssh_keys": ["ansible"], "key_name": "ansible", "sshkeys": KEY, "authorized_keys": [KEY]}
    assert PoolSpec.parse({"name": "a", "size": 1, "hooks": HOOKS, "machine": machine}).machine_options == machine


def test_a_pool_cannot_change_where_its_machines_come_from():
    (declared,) = parse_declared([{"name": "pool", "hooks": HOOKS, **POOL}], Inventory(()))
    with pytest.raises(InputError, match="was made with machines, and cannot change that"):
        declared.spec(PoolSpec.parse({"name": "pool", "size": 1}))


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        (None, "set muster_machine to nothing, and must set it to a map of host variables"),
        ({}, "set muster_machine.ansible_host to nothing, and must set it to an address"),
        ({"ansible_host": "-oProxyCommand=x"}, "ansible_host to '-oProxyCommand=x'"),
        ({"ansible_host": "a", "ansible_user": "-l"}, "ansible_user"),
        ({"ansible_host": "a", "ansible_port": 70000}, "ansible_port to '70000'"),
        ({"ansible_host": "a", "muster_host_key": f"* {KEY}"}, "muster_host_key to what is not a public key"),
    ],
)
def test_what_a_hook_must_set(variables, said):
    with pytest.raises(MusterError, match=said):
        Login.parse(variables, "muster_machine")


def test_only_the_address_user_port_and_key_of_a_machine_are_kept():
    given = {"ansible_host": "fd00::5", "ansible_port": "22", "ansible_password": "x", "muster_host_key": f"{KEY} me\n"}
    assert Login.parse(given, "") == Login("fd00::5", "", 22, KEY)


def test_machines_are_created_side_by_side_and_spread_over_the_zones():
    cloud = Cloud()
    plan = cloud.run(POOL | {"size": 5, "zones": ["a", "b"]})
    assert (actions(plan), sorted(map(cloud.zones().count, "ab"))) == ([" + ".join(["create"] * 5)], [2, 3])
    assert {node.labels["topology.kubernetes.io/zone"] for node in cloud.nodes.values()} == {"a", "b"}
    assert "create  pool-" in plan_table(plan.waves)


def test_the_next_zone_is_tried_under_another_name():
    cloud = Cloud(full_zones={"a", "b"})
    cloud.run(POOL | {"size": 3, "zones": ["a", "b", "c"]})
    assert (cloud.zones(), cloud.errors, cloud.records["pool"].backoff) == (["c"] * 3, {}, None)
    created = [name for hook, name, _zone in cloud.calls if hook == "create"]
    assert len(created) == len(set(created)) == 6
    assert "in a: its create hook failed (out of stock)" in " ".join(cloud.warnings)


def test_one_machine_that_cannot_be_had_does_not_keep_the_others_from_joining():
    cloud = Cloud(mishaps={"create": ["fails"], "destroy": [], "list": []})
    cloud.run(POOL | {"size": 3})
    assert (len(cloud.available()), len(cloud.errors)) == (2, 1)


def test_the_reconciler_tries_less_and_less_often_and_a_users_run_at_once():
    cloud, tries = Cloud(full_zones={""}), []
    cloud.run(POOL | {"size": 1})
    for minute in range(1, 200):
        cloud.now += 60
        cloud.calls.clear()
        plan = cloud.run(scope=RECONCILER)
        tries += [minute] * bool(cloud.calls)
    assert tries == [1, 3, 7, 15, 31, 63, 123, 183]
    assert "The last 9 tries failed: its create hook failed (out of stock)." in plan.obstacles[0]
    cloud.full_zones.clear()
    cloud.run(POOL | {"size": 1})
    assert (len(cloud.available()), cloud.records["pool"].backoff) == (1, None)


def test_a_changed_machine_is_a_surge_roll_behind_a_canary():
    plan = cloud_with().plan(POOL | {"machine": {"type": "large"}})
    assert actions(plan) == ["create", "destroy", "create", "destroy"]
    assert [step.canary for step in plan.plans["pool"].steps] == [True, False, False, False]


def test_a_canary_on_which_the_pods_do_not_come_back_is_destroyed(monkeypatch):
    cloud = cloud_with()
    old = dict(cloud.running)
    owners = {"owners_on": lambda _, names: {name: {OWNER} for name in names}, "lacks_room": lambda *_: False}
    owners["shortfalls"] = lambda *_, **__: {OWNER: "web crashes"} if set(cloud.available()) - set(old) else {}
    for name, method in owners.items():
        monkeypatch.setattr(ModelCluster, name, method, raising=False)
    cloud.time_passes = True
    cloud.run(POOL | {"machine": {"type": "large"}})
    assert (cloud.running, set(cloud.available())) == (old, set(old))
    assert "was destroyed" in " ".join(cloud.errors.values())


def test_the_reconciler_heals_with_the_machine_that_has_worked():
    cloud = cloud_with()
    cloud.run(POOL | {"machine": BAD_MACHINE})
    cloud.fail(next(iter(cloud.running)), 3600, dead=True)
    cloud.now += 3600
    assert actions(cloud.run(scope=RECONCILER)) == ["create", "destroy"]
    assert (cloud.made_from(), len(cloud.available())) == ([POOL["machine"]] * 2, 2)


def test_an_empty_list_destroys_nothing_and_strangers_are_named():
    cloud = cloud_with(strangers=STRANGERS)
    assert "database" in cloud.plan(POOL).warnings[0]
    cloud.mishaps["list"] = ["empty"]
    assert "not shown by the list hook" in cloud.run({"state": "absent"}).obstacles[0]
    assert (cloud.calls, len(cloud.available())) == ([], 2)


def test_a_machine_with_a_local_volume_is_not_destroyed_even_when_it_is_dead():
    cloud = cloud_with()
    holder = next(iter(cloud.running))
    cloud.volumes = LocalVolumes({"the claim db/data": frozenset([holder])})
    with pytest.raises(MusterError, match="no pod could reach the claim db/data"):
        cloud.plan(POOL | {"machine": {}})
    cloud.fail(holder, 3600, dead=True)
    cloud.run(POOL)
    assert f"{holder} is not destroyed, because no pod could reach" in cloud.run(POOL).warnings[0]
    assert (holder in cloud.running, len(cloud.available())) == (True, 2)
    cloud.run(POOL | {"abandon_volumes": True})
    assert holder not in cloud.running


def test_the_record_holds_all_that_is_known_of_the_machines():
    cloud = cloud_with(POOL | {"zones": ["a", "b"]})
    cloud.run(POOL | {"zones": ["a", "b"], "machine": BAD_MACHINE})
    record = cloud.records["pool"]
    assert record.backoff
    assert record_format.decode(store.PoolSummary.of(record_format.encode(record))) == record
