"""Nodes and pods for pool tests on the API tier, where no kubelet makes them."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._clock import format_time
from ansible_collections.muster.kube.plugins.module_utils._labels import SYSTEM_NAMESPACE
from ansible_collections.muster.kube.plugins.module_utils._pool.model import Node
from support import until
from support.api_tier import RELEASE

MADE_HERE = "example.com/pool-test"
ADOPTED = {"name": "web", "machines": "workers", "size": 2, "adopt": True}
LEASE = path("leases", "pools", namespace=SYSTEM_NAMESPACE)


def status(ready=True, version=RELEASE, ago=0):
    condition = {
        "type": "Ready",
        "status": str(ready),
        "lastTransitionTime": format_time(time.time() - ago),
        # Each report differs from the last, as a restarted kubelet's does.
        "lastHeartbeatTime": format_time(time.time_ns() // 1000 % 10**9),
    }
    return {
        "conditions": [condition],
        "nodeInfo": {"kubeletVersion": f"v{version}"},
        "allocatable": {"cpu": "2", "memory": "4Gi", "pods": "10"},
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
    }


@dataclass
class Nodes:
    cluster: object

    def add(self, *names, labels=None, taints=(), **reported):
        def create(name):
            metadata = {"name": name, "labels": {MADE_HERE: "", **(labels or {})}}
            node = {"metadata": metadata, "spec": {"taints": list(taints)}, "status": status(**reported)}
            self.cluster.create(path("nodes"), node)

        with ThreadPoolExecutor(8) as threads:
            list(threads.map(create, names))
        return list(names)

    def report(self, name, **reported):
        self.cluster.patch(path("nodes", name, sub="status"), {"status": status(**reported)})

    def all(self):
        items = self.cluster.list(path("nodes"), labels=MADE_HERE).items
        return {item["metadata"]["name"]: Node.from_api(item) for item in items}

    def __getitem__(self, name):
        return Node.from_api(self.cluster.get(path("nodes", name)))

    def taints(self, name):
        return sorted(str(taint) for taint in self[name].taints)

    def cordoned(self):
        return sorted(name for name, node in self.all().items() if node.cordoned or node.our_cordon)

    def clear(self):
        """Removes these nodes, every pool's record and the lock."""
        self.cluster.request("DELETE", path("nodes"), query={"labelSelector": MADE_HERE})
        records = path("configmaps", namespace=SYSTEM_NAMESPACE)
        self.cluster.request("DELETE", records, query={"labelSelector": "muster.kube/record"})
        for name in ("unfinished-roll", "unfinished-patch", "runs"):
            self.cluster.delete(path("configmaps", name, namespace=SYSTEM_NAMESPACE))
        self.cluster.delete(LEASE)


@dataclass
class Pods:
    cluster: object
    namespace: str

    def add(self, name, node, owner="ReplicaSet", **spec):
        # The owner is of a group that the cluster does not know, so no controller acts on the pod.
        owners = [{"apiVersion": "example.com/v1", "kind": owner, "name": "x", "uid": "x", "controller": True}]
        containers = [{"name": "main", "image": "none"}]
        pod = {
            "metadata": {"name": name, "labels": {"app": name}, "ownerReferences": owners if owner else []},
            "spec": {"nodeName": node, "terminationGracePeriodSeconds": 0, "containers": containers, **spec},
        }
        self.cluster.create(path("pods", namespace=self.namespace), pod)
        if node:
            self.set_phase(name, "Running")

    def add_daemon(self, name, node, annotations=None, **spec):
        """A real DaemonSet for one node, whose pod tolerates everything. Returns the pod's name."""
        on_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        pod = {
            "affinity": {
                "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [on_node]}}
            },
            "tolerations": [{"operator": "Exists"}],
            "terminationGracePeriodSeconds": 0,
            "containers": [{"name": "main", "image": "none"}],
            **spec,
        }
        template = {"metadata": {"labels": {"app": name}, "annotations": annotations or {}}, "spec": pod}
        daemon_set = {"selector": {"matchLabels": {"app": name}}, "template": template}
        self.cluster.create(
            path("daemonsets", namespace=self.namespace), {"metadata": {"name": name}, "spec": daemon_set}
        )
        where = {"labels": f"app={name}", "fields": f"spec.nodeName={node}"}
        pods = path("pods", namespace=self.namespace)
        return until(lambda: self.cluster.list(pods, **where).items, "the daemon has its node")[0]["metadata"]["name"]

    def edit(self, name, **metadata):
        self.cluster.patch(path("pods", name, namespace=self.namespace), {"metadata": metadata})

    def get(self, name):
        return self.cluster.get(path("pods", name, namespace=self.namespace))

    def set_phase(self, name, phase):
        running = {"phase": phase, "conditions": [{"type": "Ready", "status": str(phase == "Running")}]}
        self.cluster.patch(path("pods", name, namespace=self.namespace, sub="status"), {"status": running})

    def protect(self, name):
        """With a disruption budget that lets nothing go. Returns the budget's path."""
        budget = {
            "metadata": {"name": f"keep-{name}"},
            "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": name}}},
        }
        self.cluster.create(path("poddisruptionbudgets", namespace=self.namespace), budget)
        where = path("poddisruptionbudgets", f"keep-{name}", namespace=self.namespace)
        until(lambda: self.cluster.get(where)["status"]["currentHealthy"], "the budget has counted its pod")
        return where

    def names(self):
        return sorted(
            pod["metadata"]["name"] for pod in self.cluster.list(path("pods", namespace=self.namespace)).items
        )

    def clear(self):
        self.cluster.request("DELETE", path("daemonsets", namespace=self.namespace))
        self.cluster.request("DELETE", path("pods", namespace=self.namespace), query={"gracePeriodSeconds": 0})


@dataclass
class Inventory:
    """Stands in for Ansible's. The pattern `workers` matches every host."""

    names: tuple
    variables: dict = field(default_factory=dict)

    @property
    def visible(self):
        return self.names

    def match(self, pattern):
        return [name for name in self.names if {name, "workers"} & set(pattern.split(","))]

    def strays(self, pattern):
        return [term for term in pattern.split(",") if not self.match(term)]

    def variable(self, host, name):
        return self.variables.get(name)

    def hook_file(self, written, option):
        return written
