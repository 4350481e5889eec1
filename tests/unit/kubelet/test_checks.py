"""How a node's checks are judged. The scenario `cluster` runs them against real pods."""

import socket
import struct
import threading

import pytest

from ansible_collections.muster.kube.plugins.module_utils._agent.checks import network
from ansible_collections.muster.kube.plugins.module_utils._agent.model import CheckReply, CheckRequest
from ansible_collections.muster.kube.plugins.module_utils._host import checks

RESOLV_CONF = "search kube-system.svc.{0} svc.{0} {0}\nnameserver 127.0.0.1\nnameserver 127.0.0.2\noptions ndots:5\n"


@pytest.fixture
def dns_server(monkeypatch):
    """It knows only the Service `kubernetes` of cluster.local, at 10.96.0.1."""

    def serve():
        while (asked := server.recvfrom(512))[0]:
            query, client = asked
            knows = query[12:].startswith(b"\x0akubernetes\x07default\x03svc\x07cluster\x05local\0\0\1")
            header = query[:2] + struct.pack(">5H", 0x8180 if knows else 0x8183, 1, knows, 0, 0)
            answer = struct.pack(">3HIH", 0xC00C, 1, 1, 5, 4) + socket.inet_aton("10.96.0.1")
            server.sendto(header + query[12:] + answer * knows, client)

    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        monkeypatch.setattr(network, "_DNS_PORT", server.getsockname()[1])
        thread = threading.Thread(target=serve)
        thread.start()
        yield
        server.sendto(b"", server.getsockname())
        thread.join()


@pytest.mark.parametrize(
    ("resolv_conf", "expected", "fault"),
    [
        (RESOLV_CONF.format("cluster.local"), "10.96.0.1", None),
        (RESOLV_CONF.format("cluster.local"), "", None),
        (RESOLV_CONF.format("cluster.local"), "10.97.0.1", "another address than 10.97.0.1"),
        (RESOLV_CONF.format("other.local"), "10.96.0.1", "does not know kubernetes.default.svc under"),
        ("nameserver 127.0.0.1\n", "10.96.0.1", "under any domain"),
        ("nameserver 127.0.0.3\n" + RESOLV_CONF.format("cluster.local"), "10.96.0.1", "no answer from the DNS server"),
        ("", "10.96.0.1", "names no server"),
    ],
)
def test_a_name_is_resolved_as_a_pods_resolver_would(dns_server, resolv_conf, expected, fault):
    found = network.dns(resolv_conf, expected)
    assert fault in found if fault else found == ""


def test_only_a_check_that_passed_before_counts_against_a_change():
    reply = CheckReply({"DNS": "no answer", "Services": "timed out"}, ["DNS", "pods"], [])
    assert reply.new_failures == {"Services": "timed out"}


def test_a_node_is_not_its_own_peer_and_a_new_one_does_not_wait_for_dns_that_waits_for_it():
    found = CheckRequest(dns=True, peers={"10.0.1.2": "a", "10.0.2.2": "b"}, new_node=True)
    assert (checks.for_node(found, "a").peers, checks.for_node(found, "a").dns) == ({"10.0.2.2": "b"}, True)
    assert not checks.for_node(CheckRequest(dns=True, new_node=True), "a").dns
    assert checks.for_node(CheckRequest(dns=True, moment="after"), "a").dns


@pytest.mark.parametrize(
    ("found", "words"),
    [
        (CheckRequest(), "no kube-proxy or DNS pods can be found: pods, Services, DNS."),
        (CheckRequest(service="10.96.0.1"), "no DNS pods can be found: pods, DNS."),
        (CheckRequest(dns=True), "may not get the Service default/kubernetes"),
    ],
)
def test_a_check_with_no_subject_says_that_it_is_skipped(found, words):
    assert words in checks.skipped(found)
    assert checks.skipped(CheckRequest(service="10.96.0.1", dns=True)) == ""
