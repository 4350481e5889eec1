"""Which hosts are the control plane, and above all when a cluster may be started."""

from dataclasses import replace

import pytest
from hypothesis import event, given
from hypothesis import strategies as st

from ansible_collections.muster.kube.plugins.module_utils._cluster.built import BuiltCluster
from ansible_collections.muster.kube.plugins.module_utils._control_plane.config import addressing
from ansible_collections.muster.kube.plugins.module_utils._control_plane.planning import preflight
from ansible_collections.muster.kube.plugins.module_utils._control_plane.planning.roster import (
    Roster,
    choose,
    left_out,
    stranded,
)
from ansible_collections.muster.kube.plugins.module_utils._control_plane.snapshot import Candidate
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from ansible_collections.muster.kube.plugins.module_utils._host import routed
from support.candidates import address, blank, down, in_etcd, member, network, spec

WORKER = {"parts": {"kubelet": {"notes": {}}}}


def decided(*candidates, size=3, kubeconfig=None):
    return choose(spec(control_plane={"size": size}), candidates, kubeconfig=kubeconfig)


def test_blank_hosts_are_taken_in_order():
    assert decided(*map(blank, "abcd")) == Roster(list("abc"), lead="a", first="a", down=[])


def test_members_stay_whatever_the_inventorys_order_and_no_host_is_special():
    assert decided(blank("d"), member("c"), down("a"), member("b")) == Roster(list("abc"), "c", None, ["a"])


def test_a_build_that_was_killed_before_etcd_keeps_its_keys_and_its_first_host():
    assert decided(blank("c"), member("b", data=False), blank("a")) == Roster(list("abc"), "b", "a", [])


def test_etcds_own_list_counts_while_it_has_a_quorum():
    chosen = decided(member("a"), member("b", etcd=in_etcd("bcd")), down("c"), member("d", "abcd"))
    assert (chosen.members, chosen.down, chosen.former) == (list("bcd"), ["c"], ["a"])


def test_with_no_quorum_the_newest_record_counts():
    assert decided(member("a"), member("b", "bcd", generation=2), down("c"), down("d")).members == list("bcd")


def test_a_member_is_known_by_its_address_whatever_the_inventory_calls_it():
    renamed = replace(member("a", etcd=in_etcd("abc")), host="z")
    assert decided(renamed, member("b"), member("c")).members == list("zbc")


def test_a_member_that_was_added_by_hand_is_not_ours_to_remove():
    assert decided(member("a", "a", etcd=in_etcd("ae"))).members == ["a"]


def test_hosts_from_before_a_restore_never_count_although_they_have_a_quorum():
    old = [member(host, etcd=in_etcd("abc")) for host in "abc"]
    chosen = decided(*old, member("d", "d", restored=5))
    assert (chosen.members, chosen.lead, chosen.superseded, chosen.etcd) == (["d"], "d", list("abc"), [])


def test_new_hosts_copy_one_that_is_not_ahead_in_an_upgrade():
    assert decided(member("a", release="1.34.3"), member("b", release="1.33.4"), member("c")).lead == "b"


@pytest.mark.parametrize(
    ("candidates", "words"),
    [
        ([blank("a"), blank("b"), blank("c"), down("d")], "d could not be asked (no route)"),
        ([blank("a"), blank("b"), blank("c"), Candidate("d")], "d could not be asked (--limit"),
        ([blank("a"), blank("b"), blank("c"), blank("d", **WORKER)], "d is a node of a cluster already"),
        ([blank("a", control_plane=True), blank("b"), blank("c")], "a holds a control plane or etcd's data that"),
        ([blank("a", has_etcd_data=True), blank("b"), blank("c")], "a holds a control plane or etcd's data that"),
        ([member("a"), member("b", ca="two"), member("c")], "hold different clusters"),
        ([member("a", cluster="test"), blank("b"), blank("c")], "a holds the cluster 'test'"),
        ([member("a", data=False), blank("b"), blank("d")], "leaves out c, and the build that has begun"),
        ([member("a", restoring=True), member("b"), member("c")], "A restore was cut short on a"),
        ([member("a"), member("b"), Candidate("c")], "c is a control-plane host, and --limit"),
        ([member("a", data=False), down("b"), blank("c")], "No host that was asked has etcd's data, and b could not"),
        ([member("a", data=False, etcd_has_run=True), blank("b"), blank("c")], "no host has its data now"),
    ],
)
def test_what_could_make_a_second_cluster_or_lose_a_member_is_refused(candidates, words):
    with pytest.raises(MusterError) as refusal:
        decided(*candidates)
    assert words in str(refusal.value)


def test_blank_hosts_beside_a_kubeconfig_are_not_a_new_cluster():
    with pytest.raises(MusterError, match="/k is for a cluster that no host"):
        decided(*map(blank, "abc"), kubeconfig="/k")


STATES = {
    "blank": blank,
    "worker": lambda host: blank(host, **WORKER),
    # A host gets keys only as one of the build's members.
    "keys": lambda host: member(host, "abd" if host == "d" else "abc", data=False),
    "running": member,
    "wiped": lambda host: member(host, data=False, etcd_has_run=True),
    "other": lambda host: member(host, ca="two"),
}


@given(
    st.lists(st.sampled_from(["blank"] * 4 + list(STATES)), min_size=4, max_size=4),
    st.sets(st.sampled_from("abcd"), max_size=2),
    st.permutations("abcd"),
)
def test_whatever_the_hosts_really_hold_and_whichever_are_seen_no_second_cluster_is_started(states, unseen, order):
    truth = dict(zip("abcd", states, strict=True))
    try:
        roster = decided(*(down(host) if host in unseen else STATES[truth[host]](host) for host in order))
    except MusterError:
        event("refused")
        return
    assert len(roster.members) == len(set(roster.members)) == 3
    if roster.first:
        assert not {"running", "wiped", "other"} & set(states)
    if truth[roster.lead] == "blank":
        assert set(states) == {"blank"}


def test_with_no_kubeconfig_the_candidates_name_a_member_that_is_to_leave():
    inventory = list("abcdef")
    assert left_out(spec(), [member("a", "abcz"), down("b"), blank("d")], inventory) == ["c"]
    assert left_out(spec(), [member("a", cluster="another")], inventory) == []


@pytest.mark.parametrize(
    ("listed", "before", "after", "expected"),
    [
        ("abcd", "abc", "bcd", []),
        ("abc", "abc", "bcd", []),
        ("abc", "abc", "cde", ["n"]),
        ("a", "a", "b", ["n"]),
        ("a", "abc", "abd", []),
    ],
)
def test_a_node_must_know_most_of_the_hosts_that_stay(listed, before, after, expected):
    assert stranded({"n": list(listed)}, list(before), list(after)) == expected


def described(*candidates, **changes):
    return addressing.describe(spec(**changes), candidates, candidates[0])


def test_the_nodes_subnet_is_the_hosts_own_and_an_unreachable_member_keeps_its_address():
    built = described(member("a"), down("b"), member("c"), down("d"), network={"provider": "routed"})
    assert (built.node_subnet, built.servers) == ("10.0.0.0/24", {host: address(host) for host in "abc"})


TWO = [network("192.168.0.7/24"), network("10.0.0.9/32", "eth1", False), network("10.0.0.1/24", "eth1", False)]


@pytest.mark.parametrize(
    ("named", "changes", "expected"),
    [
        ([], {}, "192.168.0.7"),
        (["10.0.0.1"], {}, "10.0.0.1"),
        ([], {"network": {"node_subnet": "10.0.0.0/25"}, "virtual_ip": "10.0.0.9"}, "10.0.0.1"),
    ],
)
def test_a_hosts_address_is_never_the_virtual_one(named, changes, expected):
    assert described(replace(blank("a", networks=TWO), node_ips=named), **changes).servers == {"a": expected}


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (
            blank("b", networks=[network("10.0.1.2/24")]),
            "b has 10.0.1.2/24. Give it an address there, or set network.provider: vxlan",
        ),
        (member("b", facts={"networks": [network("10.0.0.77/24")]}), "b joined the control plane as 10.0.0.2"),
        (blank("b", networks=[each | {"default": False} for each in TWO]), "kubelet_node_ip of b: is not set"),
    ],
)
def test_an_address_that_cannot_work_is_refused(other, words):
    with pytest.raises(MusterError) as refusal:
        described(blank("a"), other, network={"provider": "routed"})
    assert words in str(refusal.value)


def test_a_fixed_setting_can_change_until_etcd_has_run():
    fixed = {"pod_subnet": "10.9.0.0/16"}
    built = described(blank("a"))
    assert (
        addressing.fixed_settings(spec(), built, [member("a", data=False, fixed=fixed)])["pod_subnet"]
        == "10.244.0.0/16"
    )
    with pytest.raises(MusterError, match=r"network\.pod_subnet: the cluster was built with 10\.9\.0\.0/16"):
        addressing.fixed_settings(spec(), built, [member("a", fixed=fixed)])


@pytest.mark.parametrize(
    ("other", "changes", "words"),
    [
        (blank("b", node_name="a"), {}, "a and b have the same node name (a)"),
        (blank("b", machine_id="a"), {}, "a and b have the same machine id"),
        (blank("b", ports=[22, 10257]), {}, "b: Something else listens on port 10257"),
        (replace(blank("b"), skew=-400), {}, "b: Its clock is 400 s behind"),
        (blank("b"), {"virtual_ip": "10.0.0.2"}, "10.0.0.2 is the address of b"),
        (blank("b"), {"virtual_ip": "10.0.1.2"}, "is outside 10.0.0.0/24"),
    ],
)
def test_hosts_that_cannot_work_together_are_named(other, changes, words):
    found = list(preflight.problems(spec(**changes), [blank("a"), other], {host: address(host) for host in "ab"}))
    assert words in found[0]


def test_each_node_has_pods_of_its_own_and_a_route_to_all_others():
    routes = routed.routes(
        "10.0.0.70", built := BuiltCluster("a", {}, "routed", "10.244.0.0/18", "", "10.0.0.64/26", "")
    )
    assert routed.pods_of("10.0.0.70", built) == "10.244.6.0/24"
    assert [(str(pods), via) for pods, via in routes[5:7]] == [
        ("10.244.5.0/24", "10.0.0.69"),
        ("10.244.7.0/24", "10.0.0.71"),
    ]
    assert len({pods for pods, _ in routes}) == 63
