import contextlib
import json
import threading
from pathlib import Path

import pytest
import yaml

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._cluster import tokens
from ansible_collections.muster.kube.plugins.module_utils._cluster.info import find_pools
from ansible_collections.muster.kube.plugins.module_utils._cluster.nodes import list_nodes
from support import ROOT, until
from support.api_tier import token_kubeconfig
from support.documentation import yaml_blocks
from support.lab import IMAGE, condition

CONVERGED = yaml.safe_load((Path(__file__).parents[1] / "inventory/hosts.yml").read_text())["all"]["vars"]


class Site:
    """A user's inventory as it is edited over time. Every run has only the permissions of docs/rbac.md."""

    def __init__(self, lab, directory, kubeconfig):
        self.lab, self._file, self._kubeconfig = lab, directory / "hosts.yml", kubeconfig
        self.pools = {pool["name"]: dict(pool) for pool in CONVERGED["muster_pools"]}
        self.host_vars = {name: {} for name in lab.workers}

    def start(self, playbook="pools", *args, once=None, host_vars=None, kubeconfig_on_localhost=False, **variables):
        """`once` and `host_vars` hold changes, by pool and by host, for this run only."""
        pools = [pool | (once or {}).get(name, {}) for name, pool in self.pools.items()]
        hosts = {name: known | (host_vars or {}).get(name, {}) for name, known in self.host_vars.items()}
        self.lab.write_inventory(
            self._file, None, hosts, muster_pools=pools, muster_kubeconfig=self._kubeconfig, **variables
        )
        if kubeconfig_on_localhost:
            written = yaml.safe_load(self._file.read_text())["all"]
            written["hosts"] = {"localhost": {"muster_kubeconfig": written["vars"].pop("muster_kubeconfig")}}
            self._file.write_text(yaml.safe_dump({"all": written}))
        return self.lab.play(f"muster.kube.{playbook}", *args, inventory=self._file)

    def members(self, pool):
        return {node["name"]: node["status"] for found in find_pools(self.lab.cluster, pool) for node in found["nodes"]}

    def nodes(self):
        """From one request, so that they are all of the same moment."""
        return {name: node for name, node in list_nodes(self.lab.cluster).items() if name in self.lab.workers}

    def configz(self, name):
        return self.lab.cluster.get(path("nodes", name, sub="proxy") + "/configz")["kubeletconfig"]

    def kubelet_start(self, name):
        return self.lab.sh(name, "systemctl show kubelet --property=InvocationID")

    def assert_nothing_left_over(self):
        assert [name for name, node in self.nodes().items() if node.cordoned or node.our_cordon] == []
        assert tokens.leftovers(self.lab.cluster, self.lab.workers, others=False) == []
        assert not self.lab.cluster.find(path("leases", "pools", namespace="muster-system"))

    def assert_clean_spare(self, name):
        assert not self.lab.node(name)
        left = "pgrep -x kubelet; pgrep -x sleep; ls -d /etc/kubernetes/kubelet.conf /var/lib/kubelet/pki; true"
        assert self.lab.sh(name, left, check=False) == ""


class Workloads:
    def __init__(self, cluster, namespace):
        self.cluster, self.namespace = cluster, namespace

    def deploy(self, pool, replicas):
        spec = {
            "nodeSelector": {"muster.kube/pool": pool},
            "tolerations": [{"key": "life", "operator": "Exists"}],
            "terminationGracePeriodSeconds": 1,
            "containers": [{"name": "main", "image": IMAGE, "command": ["sleep", "9999"]}],
        }
        template = {"metadata": {"labels": {"app": pool}}, "spec": spec}
        wanted = {"replicas": replicas, "selector": {"matchLabels": {"app": pool}}, "template": template}
        self.cluster.create(path("deployments", namespace=self.namespace), {"metadata": {"name": pool}, "spec": wanted})

    def remove(self, pool):
        self.cluster.delete(path("deployments", pool, namespace=self.namespace))
        until(lambda: not self._pods(pool), f"the pods on {pool} are gone")

    def keep(self, pool, available):
        self.cluster.delete(path("poddisruptionbudgets", f"keep-{pool}", namespace=self.namespace))
        spec = {"minAvailable": available, "selector": {"matchLabels": {"app": pool}}}
        budget = {"metadata": {"name": f"keep-{pool}"}, "spec": spec}
        self.cluster.create(path("poddisruptionbudgets", namespace=self.namespace), budget)

    def _pods(self, pool):
        return self.cluster.list(path("pods", namespace=self.namespace), labels=f"app={pool}").items

    def serving(self, pool):
        """The node of each ready pod, by the pod's name."""
        return {
            pod["metadata"]["name"]: pod["spec"]["nodeName"]
            for pod in self._pods(pool)
            if condition(pod) == "True" and "deletionTimestamp" not in pod["metadata"]
        }

    def await_serving(self, pool, count):
        until(lambda: len(self.serving(pool)) == count, f"{count} pods serve on {pool}", 180)
        return self.serving(pool)

    @staticmethod
    @contextlib.contextmanager
    def watched(measure):
        """Collects what `measure` gives, several times a second."""
        samples, errors, done = [], [], threading.Event()

        def watch():
            try:
                while not done.wait(0.25):
                    samples.append(measure())
            except Exception as error:
                errors.append(error)

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield samples
        finally:
            done.set()
            watcher.join()
        assert not errors


@pytest.fixture(scope="session")
def site(lab, tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    (permissions,) = yaml_blocks(ROOT / "docs/rbac.md")
    lab.kubectl("apply", "--filename=-", stdin=json.dumps(permissions))
    yield Site(lab, directory, token_kubeconfig(lab.cluster, directory / "config", "muster-system", "muster"))
    grants = [item for item in permissions["items"] if item["kind"] != "Namespace"]
    lab.kubectl("delete", "--filename=-", stdin=json.dumps(permissions | {"items": grants}))


@pytest.fixture(scope="session")
def workloads(lab):
    lab.kubectl("create", "namespace", "test-pools", check=False)
    yield Workloads(lab.cluster, "test-pools")
    lab.kubectl("delete", "namespace", "test-pools", "--wait=false")
