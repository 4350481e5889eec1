"""kapsule_pool creates, updates, upgrades and deletes, over HTTP against the fake."""

import pytest

from support.kapsule_model import KUBELET_ARGS

GROUP = "0a0a0a0a-1111-2222-3333-444444444444"
TAINT = {"key": "dedicated", "value": "ci", "effect": "NoSchedule"}
EVERYTHING = {
    "node_type": "PRO2-S",
    "zone": "fr-par-2",
    "container_runtime": "containerd",
    "placement_group_id": f"fr-par-2/{GROUP}",
    "root_volume_type": "sbs_15k",
    "root_volume_size_in_gb": 50,
    "public_ip_disabled": True,
    "security_group_id": GROUP,
    "version": "1.34",
    "size": 2,
    "min_size": 1,
    "max_size": 4,
    "autoscaling": True,
    "autohealing": True,
    "upgrade_policy": {"max_surge": 1, "max_unavailable": 0},
    "kubelet_config": {"maxPods": 50, "cpuCFSQuota": False},
    "labels": {"workload": "ci"},
    "taints": ["gpu:NoExecute", "dedicated=ci:NoSchedule"],
    "startup_taints": ["warming:NoSchedule"],
    "tags": ["b", "a"],
}


def test_a_new_pool_gets_every_option_and_is_returned_ready(fake, pool):
    lines = []
    result = pool(**EVERYTHING, lines=lines)
    (stored,) = fake.pools.values()
    assert (result["changed"], result["actions"]) == (True, ["create"])
    assert stored["root_volume_size"] == 50_000_000_000
    assert stored["startup_taints"] == [{"key": "warming", "value": "", "effect": "NoSchedule"}]
    assert result["pool"] == {
        **EVERYTHING,
        **{key: stored[key] for key in ("id", "cluster_id", "created_at", "updated_at")},
        "name": "web",
        "scaleway_name": "web",
        "provider": "kapsule",
        "region": "fr-par",
        "node_type": "pro2_s",
        "placement_group_id": GROUP,
        "version": "1.34.3",
        "kubelet_config": {"maxPods": "50", "cpuCFSQuota": "false"},
        "taints": [TAINT, {"key": "gpu", "effect": "NoExecute"}],
        "startup_taints": [{"key": "warming", "effect": "NoSchedule"}],
        "state": "present",
        "wait_for_pool_ready": True,
        "wait_timeout": 60,
        "status": "ready",
        "error_message": None,
        "current_size": 2,
        "nodes": [
            {
                **{key: node[key] for key in ("name", "id", "provider_id")},
                "status": "ready",
                "addresses": [node["public_ip_v4"]],
                "error_message": None,
            }
            for node in fake.nodes.values()
        ],
    }
    assert "pool web: scaling, 1 of 2 nodes ready, 1 creating" in lines
    assert lines[-1] == "pool web: ready, 2 of 2 nodes ready"


def test_the_same_options_however_typed_write_nothing_and_say_nothing(fake, pool):
    returned = pool(**EVERYTHING)["pool"]
    as_typed = {
        "cluster_id": f" {fake.cluster_id.upper()}\r\n",
        "node_type": "pro2_s",
        "zone": "FR-PAR-2",
        "placement_group_id": GROUP.upper(),
        "root_volume_type": "SBS_15K",
        "root_volume_size_in_gb": "50",
        "version": "v1.34.3",
        "autoscaling": "Yes",
        "upgrade_policy": "{'max_surge': '1', 'max_unavailable': 0}",
        "kubelet_args": '{"maxPods": "50", "cpuCFSQuota": "false"}',
        "labels": "workload=ci",
        "taints": {"dedicated": "ci:noschedule", "gpu": "NoExecute"},
        "tags": "a, b, a",
        "state": "Present",
    }
    fake.requests.clear()
    for options in (EVERYTHING, as_typed, {key: returned[key] for key in EVERYTHING}, {}):
        lines = []
        result = pool(**options, lines=lines)
        assert (result["changed"], result["pool"], fake.writes, lines) == (False, returned, [], [])


@pytest.mark.parametrize(
    ("options", "call", "body"),
    [
        ({"size": 3}, "PATCH pool", None),
        ({"size": 0}, "PATCH pool", None),
        ({"min_size": 0}, "PATCH pool", None),
        ({"max_size": 9}, "PATCH pool", None),
        ({"autoscaling": True}, "PATCH pool", None),
        ({"autohealing": False}, "PATCH pool", None),
        ({"tags": ["new"]}, "PATCH pool", None),
        ({"tags": []}, "PATCH pool", None),
        ({"security_group_id": f"fr-par-1/{GROUP}"}, "PATCH pool", {"security_group_id": GROUP}),
        ({"upgrade_policy": {"max_surge": 2, "max_unavailable": 0}}, "PATCH pool", None),
        (
            {"upgrade_policy": {"max_unavailable": 3}},
            "PATCH pool",
            {"upgrade_policy": {"max_surge": 1, "max_unavailable": 3}},
        ),
        ({"upgrade_policy": {}}, "PATCH pool", {"upgrade_policy": {"max_surge": 0, "max_unavailable": 1}}),
        ({"kubelet_config": {"maxPods": 9}}, "PATCH pool", {"kubelet_args": {"maxPods": "9"}}),
        ({"kubelet_config": {}}, "PATCH pool", {"kubelet_args": {}}),
        ({"labels": {"b": "2"}}, "PUT set-labels", None),
        ({"labels": {}}, "PUT set-labels", None),
        ({"taints": [{**TAINT, "value": "web"}]}, "PUT set-taints", None),
        ({"taints": []}, "PUT set-taints", None),
        ({"startup_taints": [{**TAINT, "effect": "NoExecute"}]}, "PUT set-startup-taints", None),
        ({"startup_taints": []}, "PUT set-startup-taints", None),
        ({"version": "1.35"}, "POST upgrade", {"version": "1.35.1"}),
    ],
    ids=str,
)
def test_a_change_or_a_clearing_goes_alone_to_its_own_endpoint_and_only_once(fake, pool, options, call, body):
    fake.add_pool(
        autohealing=True,
        tags=["old"],
        upgrade_policy={"max_surge": 1, "max_unavailable": 1},
        kubelet_args={"maxPods": "50"},
        labels={"a": "1"},
        taints=[TAINT],
        startup_taints=[{**TAINT, "key": "warming"}],
    )
    fake.cluster["version"] = "1.35.1"
    foreseen = pool(**options, check_mode=True)
    assert (foreseen["changed"], fake.writes) == (True, [])
    done = pool(**options)
    (option,) = options
    before, after = done["diff"]["before"], done["diff"]["after"]
    assert [key for key in after if after[key] != before[key]] == [option]
    assert foreseen["diff"] == done["diff"]
    assert foreseen["pool"][option] == done["pool"][option] == after[option]
    assert not pool(**options)["changed"]
    assert fake.writes == [(call, body or options)]


def test_check_mode_foresees_a_creation_and_a_deletion(fake, pool):
    created = pool(**EVERYTHING, check_mode=True)
    assert (created["changed"], created["diff"]["before"], created["pool"]["id"]) == (True, {}, None)
    assert created["pool"]["size"] == created["diff"]["after"]["size"] == 2
    fake.add_pool()
    deleted = pool(state="absent", check_mode=True)
    assert (deleted["changed"], deleted["diff"]["after"], fake.writes) == (True, {}, [])


def test_an_autoscaled_pool_is_never_resized(fake, pool):
    stored = fake.add_pool(autoscaling=True, size=7, max_size=9)
    assert not pool(size=1)["changed"]
    assert not pool(size=1, autoscaling=True, max_size=9)["changed"]
    assert pool(size=1, max_size=3)["changed"]
    assert (fake.writes, stored["size"]) == ([("PATCH pool", {"max_size": 3})], 7)


def test_size_counts_from_the_run_that_turns_autoscaling_off_until_the_one_that_turns_it_on(fake, pool):
    fake.add_pool(autoscaling=True, size=3, max_size=9)
    pool(autoscaling=False, size=2)
    pool(autoscaling=True, size=5)
    assert [body for _, body in fake.writes] == [{"autoscaling": False, "size": 2}, {"autoscaling": True}]


def test_an_upgrade_comes_after_its_policy_and_ends_on_new_nodes(fake, pool):
    old = {node["id"] for node in fake.nodes_of(fake.add_pool())}
    fake.cluster["version"] = "1.35.1"
    assert not pool()["changed"]
    assert not pool(version="1.34")["changed"]
    nodes = pool(version="1.35", upgrade_policy={"max_surge": 1})["pool"]["nodes"]
    assert [call for call, _ in fake.writes] == ["PATCH pool", "POST upgrade"]
    assert [node["status"] for node in nodes if node["id"] not in old] == ["ready", "ready"]


def test_a_name_that_is_part_of_another_is_another_pool(fake, pool):
    fake.add_pool("web-2")
    assert not pool(state="absent")["changed"]
    assert pool(node_type="DEV1-M", size=1)["actions"] == ["create"]


def test_deleting_waits_until_the_pool_has_gone(fake, pool):
    fake.add_pool()
    assert pool(state="absent", wait_for_pool_ready=False)["changed"]
    assert fake.names == ["web"]
    again = pool(state="absent")
    assert (again["changed"], again["pool"], fake.names) == (False, None, [])
    assert fake.writes == [("DELETE pool", None)]


def test_a_pool_that_is_being_deleted_is_created_again_once_its_name_is_free(fake, pool):
    old = fake.delete_pool(fake.add_pool())
    assert pool(node_type="DEV1-M", size=1)["pool"]["id"] != old["id"]


def test_a_shrink_is_over_when_the_surplus_node_has_gone(fake, pool):
    fake.add_pool(size=3)
    lines = []
    assert pool(size=1, lines=lines)["pool"]["current_size"] == 1
    assert "pool web: ready, 1 of 1 nodes ready, 1 deleting" in lines


def test_the_first_pool_waits_for_its_cluster_too(fake, pool):
    fake.cluster["status"] = "pool_required"
    lines = []
    assert pool(node_type="DEV1-M", size=1, wait_for_pool_ready=False)["pool"]["status"] == "scaling"
    fake.settle()
    fake.running = False
    assert "the cluster is creating" in pool(wait_timeout=0)["msg"]
    fake.running = True
    assert pool(lines=lines)["pool"]["status"] == fake.cluster["status"] == "ready"


def test_a_wait_that_times_out_says_what_it_saw_and_a_rerun_picks_it_up(fake, pool):
    result = pool(node_type="DEV1-M", size=2, wait_timeout=0)
    assert (result["failed"], result["changed"], result["pool"]["status"]) == (True, True, "scaling")
    assert "not ready after 0 s (last seen: scaling, 0 of 2 nodes ready, 1 creating)" in result["msg"]
    again = pool(node_type="DEV1-M", size=2)
    assert (again["changed"], again["pool"]["status"], len(fake.writes)) == (False, "ready", 1)
    assert "not gone after 0 s (last seen: deleting)" in pool(state="absent", wait_timeout=0)["msg"]


def test_a_node_that_cannot_be_created_fails_at_once_and_can_be_scaled_away(fake, pool):
    fake.add_pool(size=1)
    fake.failing_types["dev1_m"] = "no server left"
    assert "is in creation_error (no server left)" in pool(size=2, wait_timeout="1h")["msg"]
    fake.running = False
    assert "last seen: scaling" in pool(size=1, wait_timeout=0)["msg"]
    fake.running = True
    assert pool(size=1)["pool"]["current_size"] == 1


@pytest.mark.parametrize("status", ["warning", "locked"])
def test_a_pool_in_trouble_fails_with_scaleways_message(fake, pool, status):
    fake.add_pool().update(status=status, error_message="quota\nreached")
    result = pool()
    assert f"its status is {status} (quota reached)" in result["msg"]
    assert not result["changed"]


def test_an_external_pool_is_ready_without_nodes(fake, pool):
    fake.add_pool(node_type="external", size=0)["size"] = 2
    assert pool()["pool"]["status"] == "ready"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"name": "a b"}, "name: 'a b' is not a valid value"),
        ({"cluster_id": "../../iam"}, "cluster_id: '../../iam' is not an id"),
        ({"state": "gone"}, "state: 'gone' is not allowed"),
        ({"size": -1}, "size: -1 is out of range"),
        ({"size": True}, "size: 'True' is not a whole number"),
        ({"size": None}, "size: is required"),
        ({"node_type": None}, "node_type: is required"),
        ({"node_type": " "}, "node_type: is empty"),
        ({"min_size": 3, "max_size": 2}, "min_size: 3 is above max_size, 2"),
        ({"autoscaling": True, "min_size": 2, "max_size": 3}, "size: 1 is below min_size, 2"),
        ({"autoscaling": True, "size": 5, "max_size": 3}, "size: 5 is above max_size, 3"),
        ({"upgrade_policy": {"max_unavailable": 0}}, "upgrade_policy: allows no surge"),
        ({"upgrade_policy": {"max_surge": "25%"}}, "upgrade_policy.max_surge: is a percentage"),
        ({"upgrade_policy": {"max_surg": 1}}, "Did you mean 'max_surge'?"),
        ({"version": 1.3}, "quote it"),
        ({"version": "1.33"}, "version: is 1.33, but Kapsule"),
        ({"zone": "paris"}, "zone: 'paris' is not a zone"),
        ({"root_volume_size_in_gb": 10}, "root_volume_size_in_gb: 10 is out of range"),
        ({"root_volume_type": "sbs-5k"}, "Did you mean 'sbs_5k'?"),
        ({"taints": ["dedicated=ci"]}, "taints[0]: 'dedicated=ci' has no effect"),
        ({"taints": ["a:NoSchedule"], "startup_taints": ["a=b:NoSchedule"]}, "startup_taints: 'a=b:NoSchedule' is in"),
        ({"labels": {"muster.kube/pool": "other"}}, "labels: 'muster.kube/pool'"),
        ({"tags": ["muster.kube.pool=other"]}, "tags: 'muster.kube.pool='"),
        ({"kubelet_config": {"max-pods": 9}}, "does not allow 'max-pods'. Did you mean 'maxPods'?"),
        ({"kubelet_config": {"zzz": 9}}, ", ".join(sorted(KUBELET_ARGS))),
        ({"kubelet_config": {"evictionHard": {"a": "b"}}}, "kubelet_config.evictionHard: must be text"),
        ({"node_type": "external", "autohealing": True}, "autohealing: does not exist for external pools"),
        ({"wait_timeout": "soon"}, "wait_timeout: 'soon' is not a duration"),
    ],
    ids=str,
)
def test_bad_input_is_refused_by_name_with_nothing_written(fake, pool, options, words):
    result = pool(**{"node_type": "DEV1-M", "size": 1, **options})
    assert words in result["msg"]
    assert (result["changed"], fake.writes) == (False, [])


def test_one_bad_option_stops_the_good_ones_beside_it(fake, pool):
    fake.add_pool()
    for bad in ({"version": "1.36"}, {"min_size": 5}, {"kubelet_config": {"nope": 1}}):
        assert pool(size=3, labels={"a": "b"}, **bad)["failed"]
    assert fake.writes == []


@pytest.mark.parametrize("check_mode", [False, True])
@pytest.mark.parametrize(
    ("cluster_type", "existing", "options", "warns"),
    [
        ("kapsule", {}, {"size": 0}, True),
        ("kapsule", {"web": 2}, {"size": 0}, True),
        ("kapsule", {"other": 0}, {"size": 0, "autoscaling": True, "max_size": 3}, True),
        ("multicloud", {}, {"size": 0}, True),
        ("kapsule", {"other": 1}, {"size": 0}, False),
        ("kapsule", {}, {"size": 1}, False),
        ("kapsule-dedicated-4", {}, {"size": 0}, False),
        ("multicloud", {}, {"size": 0, "node_type": "external"}, False),
    ],
    ids=str,
)
def test_leaving_a_shared_control_plane_without_a_node_is_a_warning(
    fake, pool, check_mode, cluster_type, existing, options, warns
):
    fake.cluster["type"] = cluster_type
    for name, size in existing.items():
        fake.add_pool(name, size=size)
    result = pool(**{"node_type": "DEV1-M", **options}, check_mode=check_mode)
    assert (result.get("msg"), result["changed"]) == (None, True)
    assert ["no other pool of its cluster has a node" in warning for warning in result["warnings"]] == [True] * warns
