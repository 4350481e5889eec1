"""Whatever is broken already, no step that is allowed loses the quorum or the last server of a kind."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.muster.kube.plugins.module_utils._agent.control_plane.context import COMPONENTS
from ansible_collections.muster.kube.plugins.module_utils._agent.control_plane.quorum import Seat, objection

ALL = frozenset(COMPONENTS)


def seats(written):
    """A capital is well, a small letter is down, and a digit is a learner."""
    return [
        Seat(each.lower(), each.lower(), ALL if each.isupper() else frozenset(), each.isdigit()) for each in written
    ]


@pytest.mark.parametrize(
    ("members", "action", "host"),
    [
        *[("A", "visit", "a"), ("A", "add", "b"), ("AB", "add", "c"), ("AB", "remove", "b"), ("ABC", "add", "d")],
        *[("ABC", "visit", "a"), ("ABC", "remove", "a"), ("ABc", "visit", "c"), ("ABc", "remove", "c")],
        *[("ABCDe", "visit", "a"), ("ABCde", "remove", "e"), ("AB1", "remove", "1"), ("A1", "add", "1")],
    ],
)
def test_what_can_be_borne_is_allowed(members, action, host):
    assert objection(seats(members), [], action, host) is None


@pytest.mark.parametrize(
    ("members", "action", "host", "words"),
    [
        ("ABc", "visit", "a", "etcd is down on c, so 1 of 3 would be left"),
        ("ABc", "remove", "a", "1 of 2 would be left"),
        ("ABc", "add", "d", "2 of 4 would be left"),
        ("AB", "visit", "a", "etcd has only 2 members"),
        ("A", "remove", "a", "0 of 0"),
        ("Abc", "remove", "c", "etcd has no quorum, with b, c down"),
        ("ABC1", "visit", "a", "the learner 1"),
    ],
)
def test_what_cannot_is_refused_with_its_cause(members, action, host, words):
    assert words in objection(seats(members), [], action, host)


CLUSTERS = st.lists(
    st.tuples(st.one_of(st.just(ALL), st.just(ALL), st.frozensets(st.sampled_from(COMPONENTS))), st.integers(0, 9)),
    min_size=1,
    max_size=6,
).map(lambda drawn: [Seat(str(n), str(n), up, learner=roll == 9) for n, (up, roll) in enumerate(drawn)])


def can_vote(voters):
    """`voters` says of each whether it is up."""
    return 2 * sum(voters) > len(voters)


@settings(max_examples=2000)
@given(CLUSTERS, st.sampled_from(["visit", "add", "remove"]), st.integers(0, 5), st.sampled_from([[], [], ["NOSPACE"]]))
def test_an_allowed_step_survives_the_worst_that_can_become_of_its_host(members, action, pick, alarms):
    host = "new" if action == "add" else members[pick % len(members)].address
    if objection(members, alarms, action, host):
        return
    voters = [each for each in members if not each.learner]
    assert not alarms
    assert can_vote(["etcd" in each.up for each in voters])
    if len(voters) == 1 and action != "remove":
        return
    staying = [each for each in voters if each.address != host]
    never_returns = [False] * {"visit": len(voters) - len(staying), "add": 1, "remove": 0}[action]
    assert can_vote([*("etcd" in each.up for each in staying), *never_returns])
    for server in COMPONENTS[1:]:
        assert any(server in each.up for each in staying) == any(server in each.up for each in voters)
