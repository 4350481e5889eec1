from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.muster.kube.plugins.module_utils import _values as values
from ansible_collections.muster.kube.plugins.module_utils._errors import InputError
from ansible_collections.muster.kube.plugins.module_utils._labels import Taint, node_name, parse_labels, parse_taints
from ansible_collections.muster.kube.plugins.module_utils._values import Version

CI = Taint("dedicated", "ci", "NoSchedule")
BARE = Taint("dedicated", "", "NoSchedule")


@pytest.mark.parametrize(
    ("parse", "typed", "meant"),
    [
        (values.text, True, "true"),
        (values.text, 12, "12"),
        (values.boolean, " Yes", True),
        (values.boolean, "FALSE", False),
        (values.integer, " 3\r", 3),
        (values.integer, 3.0, 3),
        (values.duration, 90, 90),
        (values.duration, "90", 90),
        (values.duration, "1H 30M", 5400),
        (values.duration, "1.5m", 90),
        (values.quantity, "500m", Decimal("0.5")),
        (values.quantity, "1Gi", 2**30),
        (values.quantity, "1e3", 1000),
        (values.quantity, "2E", 2 * 10**18),
        (values.mapping, "{'a': 1}", {"a": 1}),
        (values.mapping, None, {}),
        (values.sequence, '["a", "b"]', ["a", "b"]),
        (values.sequence, "a b", ["a b"]),
        (Version.parse, "v1.34.3+k3s1", Version(1, 34, 3)),
        (Version.parse, "1.30", Version(1, 30)),
        (node_name, "Web-1.Example.COM", "web-1.example.com"),
        (
            parse_labels,
            {"gpu": True, "rack": 7, "example.com/role": None},
            {"gpu": "true", "rack": "7", "example.com/role": ""},
        ),
        (parse_labels, "a=b, c=d", {"a": "b", "c": "d"}),
        (parse_taints, "dedicated=ci:noschedule", (CI,)),
        (parse_taints, ["dedicated:NoSchedule", "dedicated:NoSchedule"], (BARE,)),
        (parse_taints, [{"key": "dedicated", "value": "ci", "effect": "NoSchedule"}], (CI,)),
        (parse_taints, {"key": "dedicated", "value": "ci", "effect": "NoSchedule"}, (CI,)),
        (parse_taints, {"dedicated": {"value": "ci", "effect": "NoSchedule"}}, (CI,)),
        (parse_taints, {"any": {"key": "dedicated", "effect": "NoSchedule"}}, (BARE,)),
        (parse_taints, {"dedicated": "ci:NoSchedule"}, (CI,)),
        (parse_taints, {"dedicated": "NoSchedule"}, (BARE,)),
    ],
)
def test_input_as_people_type_it_gives_the_clean_value(parse, typed, meant):
    assert parse(typed, "it") == meant


@pytest.mark.parametrize(
    ("parse", "typed", "words"),
    [
        (Version.parse, 1.3, "quote it"),
        (Version.parse, "latest", "is not a version"),
        (values.text, ["a"], "is a list"),
        (values.boolean, "maybe", "true or false"),
        (values.integer, True, "not a whole number"),
        (values.integer, 2.5, "not a whole number"),
        (values.integer, -1, "out of range"),
        (values.duration, "5 minutes", "is not a duration"),
        (values.duration, "1 30", "is not a duration"),
        (values.duration, "500ms", "is not a duration"),
        (values.quantity, "1GB", "is not a quantity"),
        (values.sequence, "[a, b]", "only looks like a list"),
        (node_name, "web_1", "cannot name a node"),
        (parse_labels, {"a b": "c"}, "not a valid key"),
        (parse_labels, {"a": "x" * 64}, "not a valid value"),
        (parse_labels, {"a": 1.10}, "quote it"),
        (parse_taints, ["dedicated=ci"], "has no effect"),
        (parse_taints, ["a=b:NoSchedul"], "Did you mean 'NoSchedule'"),
        (parse_taints, [{"key": "a", "efect": "NoSchedule"}], "Did you mean 'effect'"),
        (parse_taints, ["a=b:NoExecute", "a=c:NoExecute"], "share a key and an effect"),
    ],
)
def test_bad_input_is_refused_by_option_and_cause(parse, typed, words):
    with pytest.raises(InputError, match=words) as caught:
        parse(typed, "it")
    assert str(caught.value).startswith("it")


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.text("[]{}'\",:=.019ehmsKi ", max_size=12),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["key", "value", "effect", 1]), inner),
    max_leaves=6,
)
PARSERS = [values.text, values.boolean, values.integer, values.duration, values.quantity, values.mapping]
PARSERS += [values.sequence, Version.parse, node_name, parse_labels, parse_taints]


@given(ANYTHING)
def test_no_input_escapes_as_another_exception(typed):
    for parse in PARSERS:
        try:
            parse(typed, "it")
        except InputError as error:
            assert "it" in error.option


@pytest.mark.parametrize(("minimum", "example"), [(-(2**63), 1), (0, 1), (20, 20)])
def test_the_example_in_an_error_is_one_that_a_person_would_write(minimum, example):
    with pytest.raises(InputError, match=rf"such as {example}\.$"):
        values.integer("lots", "maxPods", minimum=minimum)
