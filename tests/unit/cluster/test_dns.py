"""When a replica of CoreDNS is moved."""

import pytest

from ansible_collections.muster.kube.plugins.module_utils._control_plane.planning import dns
from ansible_collections.muster.kube.plugins.module_utils._pool.model import Node
from ansible_collections.muster.kube.plugins.module_utils._pool.pods import Pod

TOLERATED = {"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}


def replica(node):
    return Pod.from_api({"spec": {"nodeName": node, "tolerations": [TOLERATED]}})


@pytest.mark.parametrize(
    ("nodes", "control_plane", "expected"),
    [
        ("aa", "abc", True),
        ("ww", "a", True),
        ("aa", "a", False),
        ("ab", "abc", False),
        ("aab", "abc", False),
        ("a", "abc", False),
        (["", ""], "abc", False),
    ],
)
def test_replicas_on_one_node_are_crowded_unless_it_is_the_whole_control_plane(nodes, control_plane, expected):
    assert dns.are_crowded([replica(node) for node in nodes], list(control_plane)) == expected


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (Node("b"), True),
        (Node("b", api_taints=(TOLERATED,)), True),
        (Node("b", api_taints=({"key": "gpu", "effect": "NoSchedule"},)), False),
        (Node("b", ready=False), False),
        (Node("b", cordoned=True), False),
    ],
)
def test_a_replica_is_evicted_only_if_another_node_would_take_it(other, expected):
    assert dns.could_move(replica("a"), [Node("a"), other]) == expected
