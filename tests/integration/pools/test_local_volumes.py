"""Retirements around local volumes, decided from the objects of a real API server."""

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._cluster.records import Records
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from ansible_collections.muster.kube.plugins.modules import node_pool
from support.ansible import call
from support.api_tier import RELEASE
from support.pool_storage import HOSTNAME, LOCAL, Volumes, documented_account


@pytest.fixture
def give_volume(cluster, namespace):
    with Volumes(cluster, namespace) as volumes:
        yield lambda node: volumes.bound(f"data-{node}", {HOSTNAME: [node]}, source=LOCAL)


def test_the_empty_node_goes_although_no_pod_runs_and_the_last_one_needs_consent(
    api, pool, nodes, cluster, namespace, give_volume, requests
):
    for name in "ab":
        nodes.add(name, labels={HOSTNAME: name})
    pool(machines=["a", "b"], size=2, adopt=True)
    give_volume("b")
    with documented_account(api, without_storage=True) as narrow:
        refused = call(node_pool.MODULE, kubeconfig=str(narrow), name="web", size=1)
        assert "may not list persistentvolumes" in refused["msg"]
    with documented_account(api) as documented:
        assert not call(node_pool.MODULE, kubeconfig=str(documented), name="web", size=1).get("failed")
    assert list(Records(cluster).own["web"].members) == ["b"]

    requests.clear()
    for options in ({"size": 0}, {"state": "absent"}, {"state": "absent", "check_mode": True}):
        pool(**options, fails=f"of claim {namespace}/data-b (on b) any more")
    assert {method for method, _ in requests} == {"GET"}
    pool(state="absent", abandon_volumes=True)
    assert not Records(cluster).own


def test_a_volume_that_comes_after_the_plan_stops_the_retirement(site, nodes, cluster, give_volume):
    web = {"name": "web", "machines": "m1,m2", "size": 2, "version": RELEASE}
    site.play(web)
    cluster.patch(path("nodes", "m2"), {"metadata": {"labels": {HOSTNAME: "m2"}}})
    given = []
    site.watch = lambda: nodes.cordoned() and not given and given.append(give_volume("m2"))
    with pytest.raises(MusterError, match="m2 cannot retire, because no pod could reach volume"):
        site.play(web | {"size": 1})
    assert (site.log, nodes.cordoned()) == ([], [])
    site.play(web | {"size": 1})
    assert list(nodes.all()) == ["m2"]
