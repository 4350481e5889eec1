import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import Cluster
from ansible_collections.muster.kube.plugins.modules import node_pool
from support.ansible import call
from support.pool_site import Site


@pytest.fixture
def pool(api, nodes):
    """Calls node_pool, which must succeed unless `fails` gives words of its error."""

    def run(name="web", fails=None, **options):
        result = call(node_pool.MODULE, kubeconfig=str(api.kubeconfig), name=name, **options)
        assert result.get("failed", False) == bool(fails), result.get("msg")
        assert not fails or fails in result["msg"], result["msg"]
        return result

    return run


@pytest.fixture
def site(api, nodes, monkeypatch, tmp_path):
    return Site(api, nodes, monkeypatch, tmp_path)


@pytest.fixture
def requests(monkeypatch, cluster):
    """The method and path of each request that the code under test makes."""
    seen, send = [], Cluster._send

    def noting(self, method, url_path, *args, **options):
        if self is not cluster:
            seen.append((method, url_path))
        return send(self, method, url_path, *args, **options)

    monkeypatch.setattr(Cluster, "_send", noting)
    return seen
