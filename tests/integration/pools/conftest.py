import pytest
import yaml

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import Cluster
from ansible_collections.muster.kube.plugins.modules import node_pool
from support.ansible import Run, call
from support.api_tier import free_ports
from support.pool_cluster import ADOPTED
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
def play(api, nodes, tmp_path):
    """Starts a playbook for two adopted nodes. Every host is a closed port, so none may be contacted."""
    nodes.add("a.example", "b")
    closed = f"ansible_host=127.0.0.1 ansible_port={free_ports(1)[0]}"

    def start(playbook, *args, pools=(ADOPTED,), workers=("A.example", "b"), group="all", env=None, **variables):
        hosts = "".join(f"{name} {closed} muster_zone=z1\n" for name in workers)
        (tmp_path / "hosts").write_text(f"unrelated {closed}\n[workers]\n{hosts}")
        (tmp_path / "group_vars").mkdir(exist_ok=True)
        declared = {"muster_kubeconfig": str(api.kubeconfig), "muster_pools": list(pools), **variables}
        (tmp_path / "group_vars" / f"{group}.yml").write_text(yaml.safe_dump(declared))
        return Run(f"muster.kube.{playbook}", *args, inventory=tmp_path / "hosts", env=env)

    return start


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
