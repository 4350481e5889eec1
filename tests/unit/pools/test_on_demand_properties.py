"""What holds for a pool that creates its machines, whatever its hooks do and wherever a run is killed."""

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from ansible_collections.muster.kube.plugins.module_utils._pool.model import RECONCILER
from support.cloud_model import BAD_MACHINE, NONSENSE, STRANGERS, Cloud

examples = settings(max_examples=200, phases=[Phase.generate])
pools = st.fixed_dictionaries(
    {
        "machine": st.sampled_from([{"type": "small"}, {"type": "large"}]),
        "zones": st.sampled_from([[], ["a"], ["a", "b"], ["b", "c", "a"]]),
        "size": st.integers(0, 4),
        "version": st.sampled_from(["1.33.4", "1.34.3"]),
        "upgrade_policy": st.sampled_from(
            [None, None, {"max_surge": 2}, {"max_unavailable": 1}, {"max_surge": 0, "max_unavailable": 1}]
        ),
        "autohealing": st.just(True),
        "healing": st.just({"max_unhealthy": "100%"}),
    }
)
kills = st.lists(st.none() | st.integers(1, 40), min_size=1, max_size=5)
mishaps = st.fixed_dictionaries(
    {
        "create": st.lists(st.sampled_from([None, None, "fails", "hangs", *range(len(NONSENSE))]), max_size=6),
        "destroy": st.lists(st.sampled_from([None, "fails", "hangs"]), max_size=4),
        "list": st.lists(st.sampled_from([None, None, "fails", "empty", "nonsense"]), max_size=4),
    }
)


def policy(pool):
    return {"max_surge": 1, "max_unavailable": 0} | (pool["upgrade_policy"] or {})


def settled(pool):
    cloud = Cloud(strangers=STRANGERS)
    cloud.run(pool)
    assert len(cloud.running) == pool["size"]
    return cloud


def watched_run(cloud, pool, stop_after=None):
    cloud.most = pool["size"] + policy(pool)["max_surge"]
    least = min(len(cloud.available()), pool["size"] - policy(pool)["max_unavailable"])

    def watch():
        assert len(cloud.available()) >= least, cloud.calls

    cloud.carry_out(plan := cloud.plan(pool), stop_after, watch)
    return plan


def assert_it_ends_as_wanted(cloud, pool):
    # A new machine shows in the list within power_timeout, which the first of these hours outlasts.
    cloud.mishaps, cloud.lag, cloud.unlisted = {hook: [] for hook in cloud.mishaps}, 0, {}
    for _ in range(5):
        cloud.now += 3600
        # With nothing to list, only the user can tell that a machine is gone for good.
        cloud.nodes = {} if "delete any Node" in " ".join(watched_run(cloud, pool).warnings) else cloud.nodes
    assert set(cloud.running) == set(cloud.available()) == set(cloud.nodes) == set(cloud.records["pool"].members)
    assert cloud.made_from() == [pool["machine"]] * pool["size"]
    assert set(cloud.zones()) <= set(pool["zones"] or [""])
    again = cloud.plan(pool)
    assert (again.waves, again.obstacles, again.records) == ((), [], cloud.records)


@examples
@given(pools, pools)
def test_with_no_mishap_one_run_makes_any_change(before, after):
    cloud = settled(before)
    watched_run(cloud, after)
    assert (cloud.errors, cloud.plan(after).waves) == ({}, ())
    assert cloud.made_from() == [after["machine"]] * after["size"]


@examples
@given(pools, pools, kills, mishaps, st.integers(0, 2), st.integers(0, 2), st.booleans())
def test_no_machine_is_leaked_or_wrongly_destroyed_and_the_count_keeps_its_limit(
    before, after, stops, trouble, lag, dead, reconciles
):
    cloud = settled(before)
    cloud.mishaps, cloud.lag = trouble, lag
    for name in list(cloud.running)[:dead]:
        cloud.fail(name, 3600, dead=True)
    for stop in stops:
        watched_run(cloud, after, stop)
        if reconciles:
            stored = cloud.records["pool"].spec
            cloud.most = stored.size + stored.upgrade_policy.max_surge.number
            cloud.run(scope=RECONCILER, stop_after=stop)
    assert_it_ends_as_wanted(cloud, after)


@examples
@given(pools, kills, mishaps, st.integers(0, 2))
def test_a_removed_pool_leaves_no_machine_and_no_record(pool, stops, trouble, lag):
    cloud = Cloud(mishaps=trouble, lag=lag, strangers=STRANGERS)
    for stop in stops:
        watched_run(cloud, pool, stop)
    for _ in range(10):
        # As a user would write it, with nothing but the name.
        cloud.run({"state": "absent", "hooks": None}) if cloud.records else None
        cloud.now += 300
    assert (cloud.running, cloud.nodes, cloud.records) == ({}, {}, {})


@examples
@given(pools, pools, kills, st.booleans())
def test_after_a_restore_what_was_made_since_is_taken_in_or_destroyed(before, after, stops, kubelets_register):
    cloud = settled(before)
    records, nodes = dict(cloud.records), dict(cloud.nodes)
    for stop in stops:
        watched_run(cloud, after, stop)
    since = {name: node for name, node in cloud.nodes.items() if name not in nodes and kubelets_register}
    cloud.records, cloud.nodes = records, nodes | since
    for name in set(cloud.nodes) - set(cloud.running):
        cloud.fail(name)
    assert_it_ends_as_wanted(cloud, after)


@examples
@given(pools.filter(lambda pool: pool["size"] and policy(pool)["max_surge"]), kills)
def test_a_bad_machine_is_one_canary_which_is_destroyed_and_the_old_ones_stay(pool, stops):
    cloud = settled(pool)
    old = dict(cloud.running)

    def watch():
        assert cloud.made_from().count(BAD_MACHINE) <= 1
        assert set(old) <= set(cloud.available())

    for stop in (*stops, None):
        cloud.carry_out(cloud.plan(pool | {"machine": BAD_MACHINE}), stop, watch)
    assert cloud.running == old
    assert "was destroyed" in " ".join(cloud.errors.values())
