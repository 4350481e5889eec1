from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.muster.kube.plugins.module_utils._errors import InputError
from ansible_collections.muster.kube.plugins.module_utils._pool.model import RECONCILER
from ansible_collections.muster.kube.plugins.module_utils._pool.options.windows import (
    is_open,
    next_opening,
    parse_windows,
)
from ansible_collections.muster.kube.plugins.module_utils._run.declared import parse_declared
from support.pool_cluster import Inventory
from support.pool_model import rack, verbs

OLD = {"size": 3, "version": "1.33.4"}
#: The rack's clock shows Monday 13:46 UTC.
CLOSED = {"windows": ["Sat 22:00-02:00 UTC"]}


def at(utc):
    return datetime.fromisoformat(utc).replace(tzinfo=UTC).timestamp()


def open_spans(window, first_day, days=3):
    """From when to when it is open, in UTC."""
    windows, start = parse_windows(window, "windows"), datetime.fromisoformat(first_day)
    minutes = [start + timedelta(minutes=number) for number in range(days * 1440)]
    states = [is_open(windows, at(minute.isoformat())) for minute in minutes]
    edges = [f"{minute:%a %H:%M}" for minute, a, b in zip(minutes, [False, *states], states, strict=False) if a != b]
    return [f"{opens} to {closes}" for opens, closes in zip(edges[::2], edges[1::2], strict=True)]


@pytest.mark.parametrize(
    ("window", "first_day", "spans"),
    [
        ("Sat 22:00-02:00 UTC", "2026-01-02", ["Sat 22:00 to Sun 02:00"]),
        ("Sun 23:30-00:15 UTC", "2026-01-03", ["Sun 23:30 to Mon 00:15"]),
        ("Sat-Sun 00:00-24:00 UTC", "2026-01-03", ["Sat 00:00 to Mon 00:00"]),
        ("Sat 22:00-00:00 UTC", "2026-01-02", ["Sat 22:00 to Sun 00:00"]),
        ("Mon 01:00-02:00 Asia/Tokyo", "2026-01-03", ["Sun 16:00 to Sun 17:00"]),
        # In the night to 29 March 2026, Paris skips from 02:00 to 03:00.
        ("Sat 22:00-05:00 Europe/Paris", "2026-03-27", ["Sat 21:00 to Sun 03:00"]),
        ("Sun 01:00-02:30 Europe/Paris", "2026-03-27", ["Sun 00:00 to Sun 01:00"]),
        ("Sun 02:30-04:00 Europe/Paris", "2026-03-27", ["Sun 01:00 to Sun 02:00"]),
        ("Sun 02:00-03:00 Europe/Paris", "2026-03-27", []),
        # In the night to 25 October 2026, it goes through 02:00 to 03:00 twice.
        ("Sat 22:00-05:00 Europe/Paris", "2026-10-23", ["Sat 20:00 to Sun 04:00"]),
        ("Sun 02:00-03:00 Europe/Paris", "2026-10-23", ["Sun 00:00 to Sun 02:00"]),
        ("Sun 02:15-02:45 Europe/Paris", "2026-10-23", ["Sun 00:15 to Sun 00:45", "Sun 01:15 to Sun 01:45"]),
    ],
)
def test_a_window_follows_the_wall_clock_across_midnight_and_both_clock_changes(window, first_day, spans):
    assert open_spans(window, first_day) == spans


def test_the_next_opening_passes_over_one_that_the_clocks_skip():
    windows = parse_windows(["Sun 02:00-03:00 Europe/Paris"], "windows")
    assert next_opening(windows, at("2026-03-22 03:00")).isoformat() == "2026-04-05T02:00:00+02:00"


@given(st.sampled_from(["Mon", "Fri-Mon", "Sat,Sun"]), st.integers(0, 23), st.integers(1, 23), st.integers(0, 10**9))
def test_a_window_is_closed_until_its_next_opening(days, start, length, now):
    windows = parse_windows(f"{days} {start}:00-{(start + length) % 24}:00 America/New_York", "windows")
    opening = next_opening(windows, now).timestamp()
    assert is_open(windows, opening)
    assert is_open(windows, now) or not is_open(windows, max(now, opening - 60))


@pytest.mark.parametrize(
    "typed",
    [
        "sat,sun 22:00-02:00 europe/paris",
        "  Saturday, Sunday  22:00 - 2:00  Europe/Paris ",
        "Sat - Sun 22:00\N{EN DASH}02:00 Europe/Paris",
        "SAT SUN\N{NO-BREAK SPACE}22:00-02:00\tEurope/Paris",
        '["Saturdays,Sundays 22:00-02:00 Europe/Paris"]',
    ],
)
def test_a_window_is_read_as_people_type_it(typed):
    assert open_spans(typed, "2026-01-03") == ["Sat 21:00 to Sun 01:00", "Sun 21:00 to Mon 01:00"]


@pytest.mark.parametrize(
    ("window", "words"),
    [
        (1320, "must be one line of text"),
        ({"days": "Sat"}, "must be one line of text"),
        ("Sat 22:00", "is not a window"),
        ("Sat 10pm-2am UTC", "is not a window"),
        ("Sat 22:00-02:00", "has no time zone"),
        ("Sat 25:00-02:00 UTC", "a time that no clock shows"),
        ("Sat 22:60-02:00 UTC", "a time that no clock shows"),
        ("Sat 22:00-22:00 UTC", "ends as it starts"),
        ("Sut 22:00-02:00 UTC", "'sut' is not a day"),
        ("Sat- 22:00-02:00 UTC", "is not a day"),
        ("Sat 22:00-02:00 Europe/Pariss", "not a known time zone. Did you mean 'Europe/Paris'?"),
        ("Sat 22:00-02:00 Europe", "not a known time zone"),
        ("Sat 22:00-02:00 +02:00", "not a known time zone"),
        ("Sat 22:00-02:00 ../../etc/passwd", "not a known time zone"),
    ],
)
def test_a_bad_window_is_refused_by_its_place_in_the_list(window, words):
    pool = {"name": "a", "machines": "workers", "size": 1, "windows": ["Mon 01:00-02:00 UTC", window]}
    with pytest.raises(InputError) as refusal:
        parse_declared([pool], Inventory(("m1",)))
    assert refusal.value.option == "muster_pools[0].windows[1]"
    assert words in refusal.value.problem


def test_outside_the_window_a_pool_grows_with_its_proven_version_and_the_roll_waits():
    built = rack(4, OLD)
    plan = built.run(OLD | CLOSED | {"size": 4, "version": "1.34.3", "labels": {"new": "x"}})
    assert verbs(plan) == ["join m4"]
    assert {(node.version, node.labels["new"]) for node in built.nodes.values()} == {("v1.33.4", "x")}
    (line,) = plan.postponed.explain([built.records["pool"].spec], built.now, "it aside")
    assert "m1, m2, m3, m4 waits for a maintenance window. The next opens on Sat 1970-01-17 at 22:00 UTC" in line
    assert len(built.plan(OLD | CLOSED | {"size": 4, "version": "1.34.3"}, ignore_windows=True).waves) == 4


@pytest.mark.parametrize(
    "change",
    [
        {"size": 2},
        {"state": "absent"},
        {"taints": ["a:NoExecute"]},
        {"kubelet_config": {"maxPods": 9}},
        {"machines": ["m2", "m3", "m4"]},
        {"version": "1.34.3", "upgrade_policy": {"max_surge": 1}},
    ],
)
def test_whatever_takes_a_working_node_down_waits_for_the_window(change):
    built = rack(4, OLD | CLOSED)
    plan = built.plan(OLD | CLOSED | change)
    assert (verbs(plan), plan.obstacles, list(plan.postponed.nodes)) == ([], [], ["pool"])


def test_healing_never_waits_for_the_window():
    built = rack(4, OLD | CLOSED | {"autohealing": True})
    built.fail("m1", 9999, dead=True)
    assert verbs(built.run(scope=RECONCILER)) == ["join m4", "retire m1"]
    assert built.available() == ["m2", "m3", "m4"]


def test_a_wave_that_began_in_the_window_ends_and_the_next_does_not_start():
    built = rack(3, OLD)
    built.time_passes = True
    plan = built.run(OLD | {"version": "1.34.3", "soak": "1h", "windows": ["Mon 13:00-14:00 UTC"]})
    assert len(plan.waves) == 3
    assert [node.version for node in built.nodes.values()] == ["v1.34.3", "v1.33.4", "v1.33.4"]
    assert (built.errors, plan.postponed.nodes, len(built.available())) == ({}, {"pool": ["m2", "m3"]}, 3)


def test_a_machine_that_cannot_leave_its_pool_yet_does_not_join_the_next():
    built = rack(1, {"name": "old", "size": 1} | CLOSED)
    plan = built.run({"name": "new", "size": 1}, {"name": "old", "state": "absent"})
    assert (verbs(plan), built.members("old"), built.members("new")) == ([], ["m1"], [])
