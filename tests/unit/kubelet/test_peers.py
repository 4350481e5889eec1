"""What a node of a tunnel network believes of the others, and which pod range it takes."""

import json
from ipaddress import IPv4Address, IPv4Network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.muster.kube.plugins.module_utils._agent import layout
from ansible_collections.muster.kube.plugins.module_utils._pod_network import peers
from ansible_collections.muster.kube.plugins.module_utils._pod_network.peers import ANNOTATION, Peer

PODS, KEY = "10.244.0.0/16", "A" * 43 + "="
SOUND = {"pods": "10.244.7.0/24", "address": "10.0.0.7", "provider": "wireguard", "mtu": 1500, "key": KEY}


def test_the_agent_and_the_service_mean_the_same_bridge():
    assert peers.BRIDGE == layout.BRIDGE


@pytest.mark.parametrize(
    "change",
    [
        {"pods": "0.0.0.0/0"},
        {"pods": "10.244.0.0/16"},
        {"pods": "192.168.1.0/24"},
        {"pods": "10.244.7.0/255.255.255.0"},
        {"pods": "10.244.7.0/24\nlink delete eth0"},
        {"address": "10.0.0.7 dev eth1"},
        {"address": "fd00::7"},
        {"key": f"{KEY}\nAllowedIPs=0.0.0.0/0"},
        {"key": ""},
        {"key": None},
        {"provider": "vxlan"},
        {"provider": "other"},
        {"provider": []},
        {"mtu": -1},
        {"mtu": 1e999},
    ],
)
def test_an_announcement_that_could_harm_other_nodes_is_ignored(change):
    assert peers.announced({ANNOTATION: json.dumps(SOUND)}, PODS) == Peer(**SOUND)
    assert peers.announced({ANNOTATION: json.dumps(SOUND | change)}, PODS) is None


@pytest.mark.parametrize("text", ["", "[]", "null", "7", "{}", "[" * 100_000])
def test_so_is_one_that_is_no_map(text):
    assert peers.announced({ANNOTATION: text}, PODS) is None


@pytest.mark.parametrize(
    ("address", "routed_subnet", "expected"),
    [
        ("10.0.0.70", "10.0.0.64/26", Peer("10.244.6.0/24", "10.0.0.70")),
        ("10.0.0.70", "", None),
        ("10.0.1.70", "10.0.0.64/26", None),
        ("fd00::1", "10.0.0.64/26", None),
        ("999.0.0.1", "10.0.0.64/26", None),
    ],
)
def test_a_node_that_announces_nothing_is_on_the_routed_network_if_there_is_one(address, routed_subnet, expected):
    node = {"metadata": {}, "status": {"addresses": [{"type": "InternalIP", "address": address}]}}
    assert peers.of_node(node, PODS, routed_subnet) == expected


@given(st.sampled_from(peers.PROVIDERS), st.sampled_from(peers.PROVIDERS))
def test_both_ends_choose_the_same_provider_and_only_two_with_wireguard_use_it(one, other):
    a, b = Peer("10.244.1.0/24", "10.0.0.1", one), Peer("10.244.2.0/24", "10.0.0.2", other)
    (there,), (back,) = (
        [name for name, found in peers.by_provider(x, [y]).items() if found] for x, y in ((a, b), (b, a))
    )
    assert there == back
    assert (there == "wireguard") == (one == other == "wireguard")


def test_no_route_leads_to_a_node_that_only_asks_or_that_has_this_ones_address_or_range():
    own = Peer("10.244.1.0/24", "10.0.0.1", "vxlan")
    others = [Peer("10.244.2.0/24"), Peer("10.244.3.0/24", own.address, "vxlan"), Peer(own.pods, "10.0.0.4", "vxlan")]
    assert not any(peers.by_provider(own, others).values())


@pytest.mark.parametrize(("pod_subnet", "count"), [("10.244.0.0/16", 256), ("10.240.0.0/12", 4096)])
def test_every_range_can_be_had_and_then_none(pod_subnet, count):
    every = {str(each) for each in IPv4Network(pod_subnet).subnets(new_prefix=24)}
    assert len(every) == count
    last = min(every)
    assert peers.free_range(["", max(every), "10.1.0.0/24"], every - {last}, pod_subnet, 77) == last
    assert peers.free_range([last], every, pod_subnet, 77) == ""
    assert IPv4Network(peers.range_at(int(IPv4Address("203.0.113.9")), pod_subnet)).subnet_of(IPv4Network(pod_subnet))
