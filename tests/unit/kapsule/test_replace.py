"""A fixed option changes only by a replacement that was asked for, and that never costs capacity."""

import itertools

import pytest

from support.kapsule_model import default_security_group

GROUP = "0a0a0a0a-1111-2222-3333-444444444444"
LARGER = {"node_type": "PRO2-M", "replace": True}


@pytest.mark.parametrize(
    "options",
    [
        {"node_type": "PRO2-M"},
        {"zone": "fr-par-2"},
        {"container_runtime": "crio"},
        {"placement_group_id": ""},
        {"root_volume_type": "sbs_15k"},
        {"root_volume_size_in_gb": 30},
        {"public_ip_disabled": True},
    ],
    ids=str,
)
def test_a_changed_fixed_option_is_refused_by_name_unless_replacing_is_allowed(fake, pool, options):
    old = fake.add_pool(placement_group_id=GROUP)
    (option,) = options
    assert pool(**options, size=5)["msg"].startswith(f"{option}: cannot change on the existing pool 'web'")
    assert pool(**options, replace=True, check_mode=True)["actions"][0].startswith(f"replace for {option}")
    assert fake.writes == []
    assert pool(**options, replace=True)["pool"]["id"] != old["id"]
    assert not pool(**options)["changed"]


def test_a_default_zone_that_differs_is_no_reason_to_replace(fake, pool, monkeypatch):
    fake.add_pool(zone="fr-par-2")
    monkeypatch.setenv("SCW_DEFAULT_ZONE", "fr-par-3")
    assert not pool(replace=True)["changed"]
    assert pool(**LARGER)["pool"]["zone"] == "fr-par-2"


def test_the_new_pool_inherits_what_was_left_out_and_answers_to_the_old_name(fake, pool, info):
    groups = {"security_group_id": GROUP, "private_network_id": GROUP}
    fake.add_pool(node_type="PRO2-S", labels={"a": "1"}, tags=["t"], autohealing=True, **groups)
    before = pool(wait_for_pool_ready=False)["pool"]
    after = pool(**LARGER, wait_for_pool_ready=False)["pool"]
    (stored,) = fake.pools.values()
    differing = {key for key in before if before[key] != after[key]}
    assert differing == {"node_type", "id", "scaleway_name", "created_at", "updated_at", "nodes"}
    assert (stored["tags"], stored["private_network_id"]) == (["t", "muster.kube.pool=web"], GROUP)
    assert pool(tags=[])["changed"]
    assert stored["tags"] == ["muster.kube.pool=web"]
    for name in ("web", stored["name"]):
        assert [found["id"] for found in info(cluster_id=fake.cluster_id, name=name)["pools"]] == [stored["id"]]
    assert "Use that name" in pool(name=stored["name"], state="absent")["msg"]
    assert pool(node_type="PRO2-L", replace=True)["pool"]["name"] == "web"
    assert pool(state="absent")["changed"]
    assert fake.names == []


def test_what_belongs_to_the_old_zone_is_left_behind_with_a_warning(fake, pool):
    fake.add_pool(node_type="PRO2-S", placement_group_id=GROUP, security_group_id=GROUP)["root_volume_type"] = "b_ssd"
    result = pool(zone="fr-par-2", replace=True)
    kept = [result["pool"][key] for key in ("placement_group_id", "security_group_id", "root_volume_type")]
    assert kept == [None, default_security_group("fr-par-2"), "sbs_5k"]
    assert len(result["warnings"]) == 3


BLOCK = {"node_type": "PRO2-S", "root_volume_type": "sbs_15k", "root_volume_size": 200 * 10**9}


@pytest.mark.parametrize(
    ("old", "options", "sent", "warned"),
    [
        ({"node_type": "DEV1-M"}, {"node_type": "PRO2-XXS"}, (None, None), ["type l_ssd", "size_in_gb 40"]),
        ({"node_type": "DEV1-L"}, {"node_type": "DEV1-M"}, (None, None), ["type l_ssd", "size_in_gb 80"]),
        ({"node_type": "DEV1-M"}, {"node_type": "PRO2-XXS", "root_volume_size_in_gb": 40}, (None, 40), ["type l_ssd"]),
        (BLOCK, {"node_type": "DEV1-M", "root_volume_type": "sbs_15k"}, ("sbs_15k", None), ["size_in_gb 200"]),
        ({**BLOCK, "node_type": "DEV1-M"}, {"root_volume_type": "l_ssd"}, ("l_ssd", None), ["size_in_gb 200"]),
        (BLOCK, {"zone": "fr-par-1", "public_ip_disabled": True}, ("sbs_15k", 200), []),
    ],
    ids=["no local disk", "smaller disk", "declared size", "declared type", "to a local disk", "same node type"],
)
def test_a_root_volume_that_may_not_fit_carries_over_only_if_declared(fake, pool, old, options, sent, warned):
    fake.add_pool(**old)
    predicted = pool(**options, replace=True, check_mode=True)
    result = pool(**options, replace=True)
    assert result.get("msg") is None
    body = fake.writes[0][1]
    assert (body.get("root_volume_type"), body.get("root_volume_size", 0) // 10**9 or None) == sent
    assert all(f"root_volume_{words}" in warning for words, warning in zip(warned, result["warnings"], strict=True))
    assert predicted["actions"] == result["actions"]
    assert set(result["actions"][0].removeprefix("replace for ").split(", ")) <= set(options)
    assert not pool(**options, replace=True)["changed"]


def break_off_at(fake, number, old):
    """Ends the run at its nth request. The module cleans nothing up, so this leaves what a kill would.

    The list returned fills with the number of ready nodes at each request, for as long as the old pool exists.
    """
    countdown, ready = itertools.count(number, -1), []

    def on_request(_):
        if old["id"] in fake.pools:
            ready.append(sum(node["status"] == "ready" for node in fake.nodes.values()))
        if next(countdown) == 0:
            fake.fail("", 400, {"message": "killed"}, lands=True)

    fake.on_request = on_request
    return ready


@pytest.mark.parametrize(
    ("old", "options", "end"),
    [
        ({"size": 2}, {}, {"size": 2, "autoscaling": False}),
        ({"size": 1}, {"size": 2}, {"size": 2}),
        ({"size": 2}, {"size": 1}, {"size": 1}),
        ({"size": 2, "autoscaling": True, "min_size": 0, "max_size": 5}, {"size": 0}, {"size": 2, "autoscaling": True}),
    ],
    ids=["same size", "larger", "smaller", "autoscaled"],
)
def test_ready_capacity_never_falls_wherever_the_run_is_killed(fake, pool, old, options, end):
    for number in itertools.count():
        fake.pools.clear()
        fake.nodes.clear()
        fake.capacity.clear()
        ready = break_off_at(fake, number, fake.add_pool(**old))
        killed = pool(**LARGER, **options).get("failed")
        finished = pool(**LARGER, **options) if killed else None
        (stored,) = fake.pools.values()
        # A smaller size that was asked for may take effect, but only once the old pool has gone.
        assert min(ready) == old["size"], f"killed at request {number}"
        assert min(fake.capacity) == min(old["size"], end["size"]), f"killed at request {number}"
        assert {key: stored[key] for key in (*end, "node_type")} == {**end, "node_type": "pro2_m"}
        if not killed:
            break
        assert [node["status"] for node in finished["pool"]["nodes"]] == ["ready"] * end["size"]
    assert number > 15


def test_the_new_pool_keeps_up_with_an_old_one_that_grows_meanwhile(fake, pool):
    old = fake.add_pool(autoscaling=True, size=1, max_size=5)
    at_deletion = []

    def on_request(request):
        if len(fake.pools) == 2 and old["size"] == 1:
            fake.update_pool(old, {"size": 3})
        if request.method == "DELETE":
            at_deletion.extend(node["status"] for node in fake.nodes.values() if node["pool_id"] != old["id"])

    fake.on_request = on_request
    assert pool(**LARGER)["pool"]["autoscaling"]
    assert at_deletion == ["ready"] * 3
    assert fake.writes[0][1]["autoscaling"] is False


@pytest.mark.parametrize("way_out", ["DEV1-M", "PRO2-L"], ids=["back", "onward"])
def test_a_new_pool_that_fails_leaves_the_old_one_until_the_options_are_mended(fake, pool, way_out):
    old = fake.add_pool()
    fake.failing_types["pro2_m"] = "out of stock"
    assert "out of stock" in pool(**LARGER, size=9)["msg"]
    assert old["status"] == "ready"
    assert "halfway through a replacement" in pool(node_type=way_out)["msg"]
    result = pool(node_type=way_out, replace=True)
    assert (result["changed"], len(fake.pools), min(fake.capacity)) == (True, 1, 2)
    assert {body["size"] for _, body in fake.writes[1:] if body} <= {2}
    assert (result["pool"]["id"] == old["id"]) == (way_out == "DEV1-M")


def test_absent_removes_both_halves_of_a_replacement(fake, pool):
    fake.add_pool()
    assert pool(**LARGER, wait_timeout=0)["failed"]
    assert len(fake.names) == 2
    assert pool(state="absent")["changed"]
    assert fake.names == []


def test_pools_that_only_look_like_ours_are_left_alone(fake, pool):
    fake.add_pool()
    pool(**LARGER)
    fake.add_pool("web")
    fake.add_pool("copy", tags=["muster.kube.pool=web"])
    assert not pool(**LARGER)["changed"]
    pool(node_type="PRO2-L", replace=True)
    assert fake.names[:2] == ["web", "copy"]


def test_an_external_pool_is_never_replaced(fake, pool):
    fake.add_pool(node_type="external", size=0)
    assert pool(**LARGER)["msg"].startswith("replace: cannot move to or from an external pool")
    assert fake.writes == []
