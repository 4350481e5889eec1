"""How available the workloads and DaemonSets on a node are, before and after its turn."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from .._clients.kubernetes import ApiError, Cluster, Object, path
from .._clock import parse_time
from .._pool.autoscaling.fit import Bin
from .._pool.model import Node, Owner
from .._pool.pods import Pod, controller_of
from .nodes import in_parallel, pods_on

_RESOURCES = {"ReplicaSet": "replicasets", "Deployment": "deployments", "StatefulSet": "statefulsets"}


def _controller(item: Object) -> tuple[str, str, str] | None:
    """Its kind, namespace and name, if it is one of Kubernetes' own."""
    owner = controller_of(item)
    is_built_in = owner.get("apiVersion") == "apps/v1"
    return (owner["kind"], item["metadata"]["namespace"], owner["name"]) if is_built_in else None


def _condition(pod: Object, kind: str) -> Object:
    return next((each for each in pod["status"].get("conditions") or [] if each["type"] == kind), {})


def is_ready(pod: Object) -> bool:
    return _condition(pod, "Ready").get("status") == "True" and "deletionTimestamp" not in pod["metadata"]


def _available(workload: Object) -> int:
    return int(workload["status"].get("availableReplicas", 0))


@dataclass(frozen=True)
class Owners:
    """What the kubeconfig may not read is left out, with a warning."""

    cluster: Cluster
    warn: Callable[[str], None]

    def on_nodes(self, nodes: Collection[str]) -> dict[str, set[Owner]]:
        ready = [(pod["spec"]["nodeName"], _controller(pod)) for pod in pods_on(self.cluster, nodes) if is_ready(pod)]
        controllers = list({controller for _, controller in ready if controller})
        owners = dict(zip(controllers, in_parallel(lambda controller: self._owner(*controller), controllers)))
        found: dict[str, set[Owner]] = {node: set() for node in nodes}
        for node, controller in ready:
            if controller and (owner := owners[controller]):
                found[node].add(owner)
        return found

    def _owner(self, kind: str, namespace: str, name: str) -> Owner | None:
        if kind == "DaemonSet":
            return Owner(kind, namespace, name)
        workload = self._read(kind, namespace, name)
        if workload and kind == "ReplicaSet" and (deployment := _controller(workload)):
            # A Deployment that rolls out meanwhile replaces its ReplicaSet.
            return self._owner(*deployment)
        return (
            Owner(kind, namespace, name, _available(workload), workload["metadata"]["generation"]) if workload else None
        )

    def _read(self, kind: str, namespace: str, name: str) -> Object | None:
        with self._permitted("workloads are as available as before", "get deployments, replicasets and statefulsets"):
            return self.cluster.find(path(_RESOURCES[kind], name, namespace=namespace)) if kind in _RESOURCES else None
        return None

    def shortfalls(self, owners: Collection[Owner], *, unchanged_only: bool) -> dict[Owner, str]:
        """The workloads with fewer available pods than before, unless they were scaled down or deleted meanwhile."""
        found = {}
        for owner, workload in zip(owners, in_parallel(lambda o: self._read(o.kind, o.namespace, o.name), owners)):
            if not workload or (unchanged_only and workload["metadata"]["generation"] != owner.generation):
                continue
            if _available(workload) < (due := min(owner.available, workload["spec"].get("replicas", 1))):
                found[owner] = f"{owner} has {_available(workload)} of {due} pods available"
        return found

    def lacks_room(self, owner: Owner) -> bool:
        """Whether the scheduler finds no node for one of the workload's pods."""
        workload = self._read(owner.kind, owner.namespace, owner.name)
        pods = self._pods_of(workload, "spec.nodeName=") if workload else []
        return any(Pod.from_api(pod).unschedulable for pod in pods)

    def unready_daemon_sets(self, node: Node, before: Collection[Owner], *, joined: bool) -> list[str]:
        """Of those that were ready on the node before. On a node that has just `joined`, of those that belong there."""
        due = {(owner.kind, owner.namespace, owner.name) for owner in before if owner.kind == "DaemonSet"}
        if not due and not joined:
            return []
        pods = pods_on(self.cluster, [node.name])
        present = {_controller(pod) for pod in pods}
        if joined or not due <= present:
            belonging = dict(self._daemon_sets_for(node))
            due = {key for key in due if key in present or key in belonging}
            due |= {key for key, works_elsewhere in belonging.items() if joined and works_elsewhere}
        unready = due - {_controller(pod) for pod in pods if is_ready(pod)}
        return [str(Owner(*key)) for key in sorted(unready)]

    def _daemon_sets_for(self, node: Node) -> Iterator[tuple[tuple[str, str, str], bool]]:
        """Each with whether it can be expected to work: one that fails on all other nodes says nothing of this one."""
        daemon_sets = []
        with self._permitted("a node has all of its DaemonSets", "list daemonsets"):
            daemon_sets = self.cluster.list(path("daemonsets")).items
        # The DaemonSet controller tolerates these taints by itself.
        taints = tuple(taint for taint in node.taints if not taint.key.startswith("node.kubernetes.io/"))
        for daemon_set in daemon_sets:
            if Bin(node.name, node.labels, taints, None).accepts(Pod.from_api(daemon_set["spec"]["template"])):
                key = ("DaemonSet", daemon_set["metadata"]["namespace"], daemon_set["metadata"]["name"])
                yield key, daemon_set["status"]["numberReady"] > 0 or not self._ran_before(daemon_set, node)

    def _ran_before(self, daemon_set: Object, node: Node) -> bool:
        return any(parse_time(pod["metadata"]["creationTimestamp"]) < node.created for pod in self._pods_of(daemon_set))

    def _pods_of(self, workload: Object, fields: str | None = None) -> list[Object]:
        labels = workload["spec"]["template"]["metadata"].get("labels") or {}
        selector = ",".join(f"{key}={value}" for key, value in labels.items())
        return self.cluster.list(
            path("pods", namespace=workload["metadata"]["namespace"]), labels=selector, fields=fields
        ).items

    @contextlib.contextmanager
    def _permitted(self, check: str, permission: str) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            if error.status != 403:
                raise
            self.warn(f"The run cannot check that {check}: the kubeconfig may not {permission}. See docs/rbac.md.")
