"""What holds for every pool, policy, fault and interruption."""

from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from ansible_collections.muster.kube.plugins.module_utils._pool.model import Node
from ansible_collections.muster.kube.plugins.module_utils._pool.planning.choose import TooFewMachines
from ansible_collections.muster.kube.plugins.module_utils._pool.planning.fleet import in_rounds
from support.pool_model import BAD_CONFIG, rack, verbs

MACHINES = 14
NAMES = [f"m{number}" for number in range(1, MACHINES + 1)]
amounts = st.sampled_from([0, 0, 1, 1, 2, 3, "10%", "34%", "100%"])
policies = st.fixed_dictionaries({"max_surge": amounts, "max_unavailable": amounts}).filter(lambda p: any(p.values()))
interruptions = st.lists(st.integers(1, 60), max_size=4)
faults = st.dictionaries(
    st.sampled_from(NAMES[:8]),
    st.sampled_from(["stopped", "dead", "incurable", "cordoned", "unreachable", "hidden", "missing"]),
    max_size=3,
)
BALANCER = {"before_drain": "leave.yml", "after_uncordon": "return.yml"}
examples = settings(max_examples=150, phases=[Phase.generate])


@st.composite
def pool(draw, name):
    names = draw(st.sampled_from([NAMES, NAMES, NAMES[2:], NAMES[:9]]))
    return {
        "name": name,
        "machines": [{"name": key, "failure_domain": int(key[1:]) % 3} for key in names],
        "size": draw(st.integers(0, 5)),
        "version": draw(st.sampled_from(["1.33.4", "1.34.3"])),
        "kubelet_config": draw(st.sampled_from([{}, {"maxPods": 50}])),
        "seed_images": draw(st.sampled_from([[], [], ["a.tar"]])),
        "taints": draw(st.sampled_from([[], [], ["a=1:NoExecute"], ["a=2:NoExecute", "b:NoSchedule"]])),
        "upgrade_policy": draw(policies),
        "autohealing": draw(st.booleans()),
        "healing": {"max_unhealthy": draw(st.sampled_from(["20%", "100%"]))},
        "takeover": draw(st.booleans()),
        "hooks": draw(st.sampled_from([{}, {}, BALANCER])),
        "soak": draw(st.sampled_from([0, 60])),
    }


fleets = st.tuples(pool("a"), pool("b"))


def settled_rack(pools, foreign=()):
    built = rack(MACHINES)
    built.nodes = {name: Node(name, version="v1.33.4") for name in foreign}
    try:
        built.run(*pools)
    except TooFewMachines:
        assume(False)
    return built


def inflict(built, chosen):
    for name, fault in chosen.items():
        if fault in ("unreachable", "hidden", "missing"):
            built.access[name] = fault
        elif name in built.nodes and fault == "cordoned":
            built.edit(name, cordoned=True)
        elif name in built.nodes:
            built.fail(name, 3600, dead=fault == "dead")
            built.incurable |= {name} if fault == "incurable" else set()


def watched_run(built, pools, stop_after=None):
    """Runs, checking the budget after every move. A pool that starts outside it must never get further out."""
    try:
        plan = built.plan(*pools)
    except TooFewMachines:
        assume(False)
    budgets = {spec.name: spec.upgrade_policy.budget(spec.size) for spec in built.specs(pools)}
    most = {name: max(len(built.members(name)), b.size + b.surge) for name, b in budgets.items()}
    least = {name: min(len(built.available(name)), b.size - b.unavailable) for name, b in budgets.items()}
    dead = {step.machine for wave in plan.waves for step in wave if step.dead}

    def watch():
        held = [key for record in built.records.values() for key in record.members]
        assert len(held) == len(set(held)), "a machine is in two pools"
        for name, budget in budgets.items():
            # A dead member stays one until its replacement has been verified.
            living = len(set(built.members(name)) - dead)
            assert living <= most[name], verbs(plan)
            assert len(built.available(name)) >= least[name], verbs(plan)
            most[name] = max(min(most[name], living), budget.size + budget.surge)
            least[name] = min(max(least[name], len(built.available(name))), budget.size - budget.unavailable)

    built.carry_out(plan, stop_after, watch)
    return plan


def assert_as_wanted(built, pools):
    for spec in built.specs(pools):
        members = built.members(spec.name)
        assert len(members) == spec.size
        assert set(members) <= set(spec.candidates)
        for key in members:
            assert built.installed[key] == (str(spec.version), spec.kubelet_config, spec.seed_images)
            assert set(built.nodes[key].taints) == set(spec.taints)
            assert not built.nodes[key].our_cordon
            assert key not in built.last_good
            assert not built.records[spec.name].members[key].phase


def assert_settled(built, pools):
    again = built.plan(*pools)
    assert not again.waves
    assert not again.obstacles
    assert all(not plan.uncordon and plan.record == built.records[name] for name, plan in again.plans.items())


@examples
@given(fleets, fleets, interruptions, st.sets(st.sampled_from(NAMES), max_size=3))
def test_however_often_it_is_cut_short_a_change_keeps_the_budget_and_ends_as_wanted(before, after, stops, foreign):
    built = settled_rack(before, foreign)
    for stop in stops:
        watched_run(built, after, stop)
    last = watched_run(built, after)

    assert not last.obstacles
    assert_as_wanted(built, after)
    assert set(built.installed) == {*built.members("a"), *built.members("b")}, "a spare was left unclean"
    assert_settled(built, after)


@examples
@given(fleets, fleets, interruptions, faults)
def test_with_broken_nodes_the_budget_holds_and_the_pool_ends_as_wanted_once_they_are_repaired(
    before, after, stops, chosen
):
    built = settled_rack(before)
    inflict(built, chosen)
    for stop in (*stops, None, None):
        watched_run(built, after, stop)

    built.access, built.incurable = {}, set()
    for name, node in built.nodes.items():
        built.edit(name, ready=name in built.installed, cordoned=node.our_cordon)
    assert not watched_run(built, after).obstacles
    assert_as_wanted(built, after)
    assert_settled(built, after)


@examples
@given(fleets, fleets, faults)
def test_a_plan_that_reports_nothing_amiss_ends_as_wanted(before, after, chosen):
    built = settled_rack(before)
    inflict(built, {name: fault for name, fault in chosen.items() if fault != "incurable"})
    plan = watched_run(built, after)
    assume(not plan.obstacles and not plan.warnings)
    assert_as_wanted(built, after)


@examples
@given(fleets, faults)
def test_a_working_node_is_never_retired_for_being_out_of_reach_and_never_goes_unmentioned(pools, chosen):
    built = settled_rack(pools)
    away = {name: fault for name, fault in chosen.items() if fault in ("unreachable", "hidden", "missing")}
    inflict(built, away)
    plan = built.plan(*pools)

    assert not plan.waves
    for name in {*built.members("a"), *built.members("b")} & set(away):
        assert name in " ".join(plan.obstacles + plan.warnings).replace(",", " ").replace(":", " ").split()


@examples
@given(fleets, fleets, st.randoms(use_true_random=False))
def test_the_order_of_pools_and_machines_changes_nothing(before, after, random):
    built = settled_rack(before)
    shuffled = [{**one, "machines": random.sample(one["machines"], len(one["machines"]))} for one in reversed(after)]
    try:
        plan = built.plan(*after)
    except TooFewMachines:
        assume(False)

    assert built.plan(*shuffled) == plan
    for group in in_rounds(plan.waves):
        visits = [step.machine for wave in group for step in wave]
        assert len(visits) == len(set(visits))


@examples
@given(pool("a"), pool("a"), interruptions, st.sampled_from(["rollback", "hold"]))
def test_a_bad_change_never_reaches_a_second_node_however_often_it_is_cut_short_and_tried_again(
    before, after, stops, on_failure
):
    assume(before["size"])
    built = settled_rack([before])
    bad = after | {"kubelet_config": BAD_CONFIG, "on_failure": on_failure, "machines": before["machines"]}

    def one_node_at_most():
        assert sum(config == BAD_CONFIG for _, config, _ in built.installed.values()) <= 1, built.log

    for stop in (*stops, None, None):
        try:
            built.carry_out(built.plan(bad), stop, one_node_at_most)
        except TooFewMachines:
            assume(False)
    assert bool(built.errors) == bool(after["size"])
    assert [key for key in built.available("a") if built.installed[key][1] == BAD_CONFIG] == []

    good = [bad | {"kubelet_config": {}}]
    assert not watched_run(built, good).obstacles
    assert_as_wanted(built, good)


@examples
@given(fleets, fleets, interruptions)
def test_a_node_that_a_hook_took_out_of_service_is_put_back_however_often_the_run_is_cut_short(before, after, stops):
    built, after, outside = settled_rack(before), [one | {"hooks": BALANCER} for one in after], set()
    for stop in (*stops, None):
        watched_run(built, after, stop)
        for what, name in map(str.split, built.log):
            outside = (
                outside | {name}
                if what == "before_drain"
                else outside - {name}
                if what == "after_uncordon"
                else outside
            )
    assert not outside & {*built.members("a"), *built.members("b")}


@examples
@given(fleets, fleets)
def test_outside_its_window_no_working_node_is_disturbed_and_the_rest_follows_within_it(before, after):
    built = settled_rack(before)
    after, working = [one | {"windows": ["Tue 01:00-02:00 UTC"]} for one in after], dict(built.installed)
    watched_run(built, after)
    assert not built.errors
    assert not [entry for entry in built.log if entry.startswith(("drain", "before_drain"))]
    assert all(built.installed[key][:2] == settings[:2] for key, settings in working.items())

    built.now += 12 * 3600
    assert not watched_run(built, after).obstacles
    assert_as_wanted(built, after)
