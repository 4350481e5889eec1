"""Pools and workloads on the lab, for the scenarios that roll real kubelets."""

import contextlib
import json
import threading
import uuid

import yaml

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._cluster import tokens
from ansible_collections.muster.kube.plugins.module_utils._cluster.info import find_pools
from ansible_collections.muster.kube.plugins.module_utils._cluster.nodes import list_nodes
from support import ROOT, until
from support.api_tier import token_kubeconfig
from support.documentation import yaml_blocks
from support.lab import IMAGE, condition

_PORT = 8080


class Site:
    """A user's inventory as it is edited over time. Every run has only the permissions of docs/rbac.md."""

    def __init__(self, lab, directory, kubeconfig, pools, alias=str):
        """`alias` gives a worker's name in the inventory."""
        self.lab, self._file, self._kubeconfig, self.alias = lab, directory / "hosts.yml", kubeconfig, alias
        self.pools = {pool["name"]: dict(pool) for pool in pools}
        self.host_vars = {name: {} for name in lab.workers}

    def start(
        self, playbook="pools", *args, once=None, host_vars=None, kubeconfig_on_localhost=False, env=None, **variables
    ):
        """`once` and `host_vars` hold changes, by pool and by host, for this run only."""
        pools = [pool | (once or {}).get(name, {}) for name, pool in self.pools.items()]
        hosts = {name: known | (host_vars or {}).get(name, {}) for name, known in self.host_vars.items()}
        self.lab.write_inventory(
            self._file, None, hosts, muster_pools=pools, **{"muster_kubeconfig": self._kubeconfig} | variables
        )
        written = yaml.safe_load(self._file.read_text())["all"]
        workers = written["children"]["workers"]
        workers["hosts"] = {self.alias(name): own for name, own in workers["hosts"].items()}
        if kubeconfig_on_localhost:
            written["hosts"] = {"localhost": {"muster_kubeconfig": written["vars"].pop("muster_kubeconfig")}}
        self._file.write_text(yaml.safe_dump({"all": written}))
        playbook = f"muster.kube.{playbook}" if isinstance(playbook, str) else playbook
        return self.lab.play(playbook, *args, inventory=self._file, env=env)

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


def _pod_spec(container, **more):
    return {
        "tolerations": [{"key": "life", "operator": "Exists"}],
        "terminationGracePeriodSeconds": 1,
        "containers": [{"name": "main", "image": IMAGE, **container}],
        **more,
    }


def _is_ready(pod):
    return condition(pod) == "True" and "deletionTimestamp" not in pod["metadata"]


class Workloads:
    def __init__(self, lab, namespace):
        self._lab, self.cluster, self.namespace = lab, lab.cluster, namespace

    def deploy(self, pool, replicas):
        self._create("deployments", pool, pool, {"command": ["sleep", "9999"]}, replicas=replicas)

    def deploy_server(self, pool, replicas):
        """Spread evenly over the nodes, with a port for `answering` to call."""
        probe = {"tcpSocket": {"port": _PORT}, "periodSeconds": 1}
        server = {"command": ["httpd", "-f", "-p", str(_PORT)], "readinessProbe": probe}
        term = {"labelSelector": {"matchLabels": {"app": pool}}, "topologyKey": "kubernetes.io/hostname"}
        apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
        self._create("deployments", pool, pool, server, {"affinity": apart}, replicas=replicas)

    def deploy_daemon_set(self, pool):
        self._create("daemonsets", f"{pool}-agent", pool, {"command": ["sleep", "9999"]})
        where = path("daemonsets", f"{pool}-agent", namespace=self.namespace)
        until(
            lambda: 0 < (s := self.cluster.get(where)["status"])["numberReady"] == s["desiredNumberScheduled"],
            "it runs",
        )

    def _create(self, resource, name, pool, container, pod=None, **more):
        spec = _pod_spec(container, nodeSelector={"muster.kube/pool": pool}, **pod or {})
        template = {"metadata": {"labels": {"app": name}}, "spec": spec}
        wanted = {"selector": {"matchLabels": {"app": name}}, "template": template, **more}
        self.cluster.create(path(resource, namespace=self.namespace), {"metadata": {"name": name}, "spec": wanted})

    def start_pod_on(self, node):
        """Waits until a new pod runs there, and deletes it."""
        name = f"new-{uuid.uuid4().hex[:6]}"
        pod = {"metadata": {"name": name}, "spec": _pod_spec({"command": ["sleep", "9999"]}, nodeName=node)}
        self.cluster.create(path("pods", namespace=self.namespace), pod)
        where = path("pods", name, namespace=self.namespace)
        until(lambda: condition(self.cluster.get(where)) == "True", f"a new pod runs on {node}")
        self.cluster.delete(where)
        until(lambda: not self.cluster.find(where), "that pod is gone")

    def answering(self, pool):
        """How many pods a Service would send a client to, and that answer it."""

        addresses = " ".join(pod["status"]["podIP"] for pod in self._pods(pool) if _is_ready(pod))
        call = f"printf 'GET / HTTP/1.0\\r\\n\\r\\n' | socat -t5 - TCP:$pod:{_PORT},connect-timeout=2"
        replies = self._lab.sh(self._lab.control_plane, f"for pod in {addresses}; do {call} || true; done")
        return replies.count("HTTP/1.")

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
        return {pod["metadata"]["name"]: pod["spec"]["nodeName"] for pod in self._pods(pool) if _is_ready(pod)}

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


@contextlib.contextmanager
def documented_account(lab, directory):
    """A kubeconfig with only the permissions of docs/rbac.md."""
    (permissions,) = yaml_blocks(ROOT / "docs/rbac.md")
    lab.kubectl("apply", "--filename=-", stdin=json.dumps(permissions))
    yield token_kubeconfig(lab.cluster, directory / "config", "muster-system", "muster")
    grants = [item for item in permissions["items"] if item["kind"] != "Namespace"]
    lab.kubectl("delete", "--filename=-", stdin=json.dumps(permissions | {"items": grants}))


@contextlib.contextmanager
def workloads_in(lab, namespace):
    lab.kubectl("create", "namespace", namespace, check=False)
    yield Workloads(lab, namespace)
    lab.kubectl("delete", "namespace", namespace, "--wait=false")
