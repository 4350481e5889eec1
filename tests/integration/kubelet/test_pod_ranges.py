"""Nodes of a tunnel network take their pod ranges from a real API server, each with its own certificate."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._control_plane.in_cluster import pod_network
from ansible_collections.muster.kube.plugins.module_utils._pod_network import kernel, service
from ansible_collections.muster.kube.plugins.module_utils._pod_network.commands import Failure
from ansible_collections.muster.kube.plugins.module_utils._pod_network.providers import Uplink

WANTED = "10.244.1.0/24"


@pytest.fixture
def node(api, cluster, tmp_path, monkeypatch):
    """Makes a Node, and its service with no kernel."""
    monkeypatch.setattr(kernel, "uplink_of", lambda _address: Uplink("eth0", 1500))
    monkeypatch.setattr(service.bridge, "current_range", str)
    monkeypatch.setattr(service, "_STATE", tmp_path / "none")
    pod_network.let_nodes_list_nodes(cluster)
    names = []

    def make(pod_subnet):
        names.append(name := f"peer-{uuid.uuid4().hex[:6]}")
        cluster.create(path("nodes"), {"metadata": {"name": name}})
        files = dict(
            zip(
                ("ca_file", "cert_file", "key_file"),
                (api.authority.cert, *api.authority.issue(f"system:node:{name}", "system:nodes")),
                strict=True,
            )
        )
        probe = {"server": api.url}
        for key, text in files.items():
            (file := tmp_path / f"{name}-{key}").write_text(text)
            probe[key] = str(file)
        return service.Service(service.Settings("vxlan", name, f"10.0.{len(names)}.1", pod_subnet, WANTED, "", probe))

    yield make
    for name in names:
        cluster.delete(path("nodes", name))


def claimed(each):
    for attempt in range(60):
        try:
            each.claim()
        except Failure:
            time.sleep(hash((each.settings.node, attempt)) % 50 / 1000)
        else:
            return each.pods
    return None


def test_nodes_that_all_want_one_range_at_once_each_get_their_own_and_keep_it(node):
    services = [node("10.244.0.0/20") for _ in range(12)]
    with ThreadPoolExecutor(len(services)) as threads:
        ranges = list(threads.map(claimed, services))
    assert len(set(filter(None, ranges))) == len(services)
    assert list(map(claimed, services)) == ranges
    assert {peer.pods for peer in services[0].others.values()} == set(ranges[1:])


def test_a_node_is_told_when_no_range_is_left(node):
    *lucky, last = (node("10.244.0.0/23") for _ in range(3))
    assert all(map(claimed, lucky))
    with pytest.raises(Failure, match=r"Other Nodes have every range of 10\.244\.0\.0/23"):
        last.claim()
