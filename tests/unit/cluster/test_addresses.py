"""Which address each host gets, where no option names one."""

import contextlib
from dataclasses import replace

import pytest

from ansible_collections.muster.kube.plugins.module_utils._control_plane.config import addressing
from ansible_collections.muster.kube.plugins.module_utils._control_plane.planning import moving
from ansible_collections.muster.kube.plugins.module_utils._errors import InputError
from ansible_collections.muster.kube.plugins.module_utils._host import addresses
from ansible_collections.muster.kube.plugins.module_utils._pod_network.peers import ANNOTATION, Peer
from ansible_collections.muster.kube.plugins.module_utils._pool.model import Node
from support.candidates import blank, member, network, spec

ADDON = {"network": {"provider": "addon"}}
PUBLIC = "203.0.113.N/24 eth0"
INNER = "172.17.0.1/16 docker0, 172.18.0.N/16 br-0123456789ab, 192.168.122.N/24 virbr0, 10.42.N.1/24 cni0"


def networks(written, number=1):
    """The first has the default route. N stands for the host's number."""
    pairs = [each.split() for each in written.replace("N", str(number)).split(",")]
    return [network(interface, device, device == pairs[0][1]) for interface, device in pairs]


def hosts(written, count=3):
    return [blank(name, networks=networks(written, number)) for number, name in enumerate("abc"[:count], 1)]


def chosen(candidates, backed_up=None, **changes):
    return list(addressing.describe(spec(**changes), candidates, candidates[0], None, backed_up).servers.values())


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (f"{PUBLIC}, 10.0.0.N/24 eth1", "10.0.0.N"),
        (f"{PUBLIC}, {INNER}, 10.0.0.N/24 br0", "10.0.0.N"),
        (f"{PUBLIC}, 10.8.0.N/32 tun0, 10.0.0.N/24 eth1", "10.0.0.N"),
        (f"{PUBLIC}, 10.10.0.N/16 eth0, 10.0.0.N/24 eth1", "10.0.0.N"),
        (f"{PUBLIC}, {INNER}, 100.64.0.N/32 tailscale0", "203.0.113.N"),
        ("192.168.1.N/24 eth0, 10.0.0.N/24 eth1", "192.168.1.N"),
    ],
)
def test_a_new_cluster_is_on_the_private_network_that_its_hosts_share(written, expected, count):
    assert chosen(hosts(written, count)) == [expected.replace("N", str(number + 1)) for number in range(count)]


def test_an_address_that_every_virtual_machine_has_is_passed_over():
    assert chosen(hosts("10.0.2.15/24 eth0, 192.168.56.N/24 eth1")) == [f"192.168.56.{each}" for each in (1, 2, 3)]


def test_of_two_private_networks_the_shared_one_is_taken():
    assert chosen(hosts(f"{PUBLIC}, 10.N.1.1/24 eth1, 10.0.0.N/24 eth2")) == ["10.0.0.1", "10.0.0.2", "10.0.0.3"]


@pytest.mark.parametrize("private", ["10.0.0.N/24 eth1, 10.0.1.N/24 eth2", "10.0.0.N/32 eth1"])
def test_a_choice_that_is_not_clear_is_refused_with_the_option_that_makes_it(private):
    candidates = hosts(f"{PUBLIC}, {private}")
    with pytest.raises(InputError, match=r"muster_cluster\.network\.node_subnet: is not set.*b has 203\.0\.113\.2/24"):
        chosen(candidates, **ADDON)
    named = {"provider": "addon", "node_subnet": "10.0.0.0/24"}
    assert chosen(candidates, network=named) == ["10.0.0.1", "10.0.0.2", "10.0.0.3"]


def test_the_other_hosts_follow_one_whose_address_is_named():
    first, *others = hosts(f"{PUBLIC}, 10.0.0.N/24 eth1, 10.0.1.N/24 eth2")
    assert chosen([replace(first, node_ips=["10.0.1.1"]), *others]) == ["10.0.1.1", "10.0.1.2", "10.0.1.3"]


def test_a_cluster_on_public_addresses_stays_there_with_its_spares_and_after_a_restore():
    first, *spares = candidates = hosts(f"{PUBLIC}, 10.0.0.N/24 eth1")
    held = member("a", facts={"networks": first.facts.networks}, address="203.0.113.1")
    held.facts.membership["members"] = {"a": "203.0.113.1"}
    public = ["203.0.113.1", "203.0.113.2", "203.0.113.3"]
    assert chosen([held, *spares], **ADDON) == public
    assert chosen(candidates, backed_up={"lost": "198.51.100.9"}, **ADDON) == public


@pytest.mark.parametrize(
    ("written", "control_plane", "before", "expected"),
    [
        (f"{PUBLIC}, {INNER}, 10.0.1.7/24 eth2, 10.0.0.7/24 eth1", "10.0.0.1", None, ["10.0.0.7"]),
        (f"{PUBLIC}, 10.0.0.7/32 eth1", "10.0.0.1", None, ["10.0.0.7"]),
        (f"{PUBLIC}, 10.0.0.7/24 eth1", "198.51.100.1", None, []),
        ("10.0.5.7/24 eth0, 192.168.0.7/24 eth1", "10.0.0.1", None, []),
        (f"{PUBLIC}, 10.0.0.7/24 eth1", "10.0.0.1", [], []),
        (f"{PUBLIC}, 10.0.0.7/24 eth1, 10.0.1.7/24 eth2", "10.9.0.1", ["10.0.0.7"], ["10.0.0.7"]),
    ],
)
def test_a_new_worker_follows_the_control_plane_and_one_that_has_joined_keeps_its_address(
    written, control_plane, before, expected
):
    assert addresses.of_a_worker(networks(written), [control_plane], before) == expected


def test_a_worker_with_two_private_networks_and_no_hint_is_refused():
    with pytest.raises(InputError, match=r"kubelet_node_ip: is not set, and any of 10\.1\.0\.7, 10\.2\.0\.7"):
        addresses.of_a_worker(networks(f"{PUBLIC}, 10.1.0.7/24 eth1, 10.2.0.7/24 eth2"), ["10.0.0.1"], None)


def provider_of(candidates, workers=(), running="", **changes):
    return addressing.describe(spec(**changes), candidates, candidates[0], None, None, running, workers).provider


@pytest.mark.parametrize(
    ("control_plane", "worker", "expected"),
    [
        ("10.0.0.N/24 eth0", "10.0.0.N/24 eth0", "vxlan"),
        ("10.0.N.1/32 eth0", "172.16.0.N/32 eth0", "vxlan"),
        ("100.64.0.N/32 tailscale0", "100.64.0.N/32 tailscale0", "vxlan"),
        (f"{PUBLIC}, 10.0.0.N/24 eth1", f"{PUBLIC}, 10.0.0.N/24 eth1", "vxlan"),
        (PUBLIC, PUBLIC, "wireguard"),
        ("10.0.0.N/24 eth0", f"{PUBLIC}, {INNER}", "wireguard"),
    ],
)
def test_a_new_cluster_is_encrypted_if_a_node_has_only_a_public_address(control_plane, worker, expected):
    assert provider_of(hosts(control_plane), [blank("w", networks=networks(worker, 9))]) == expected


def test_a_cluster_keeps_its_provider_unless_another_is_named():
    candidates = hosts("10.0.0.N/24 eth0")
    assert provider_of(candidates, running="routed") == "routed"
    assert provider_of(candidates, running="routed", network={"provider": "wireguard"}) == "wireguard"


@pytest.mark.parametrize(
    ("address", "pods", "words"),
    [("10.0.0.7", 7, None), ("10.0.0.7", 8, "would give w the pod range 10.244.7.0/24"), ("10.0.1.7", 7, "one subnet")],
)
def test_a_move_to_routed_is_refused_for_a_node_that_it_would_cut_off(address, pods, words):
    built = addressing.describe(spec(network={"provider": "routed"}), own := hosts("10.0.0.N/24 eth0"), own[0])
    node = Node("w", annotations={ANNOTATION: Peer(f"10.244.{pods}.0/24", address, "vxlan").as_annotation()})
    with pytest.raises(InputError, match=words) if words else contextlib.nullcontext():
        moving.refuse_unfit_nodes(built, [node, Node("still-routed")])
