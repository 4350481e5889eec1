"""Pods as pools see them: what they ask of a node, and what it would cost to move them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from .._clock import parse_time
from .._labels import COLLECTOR, FILES_VOLUME, Taint
from .._values import quantity

Json = Mapping[str, Any]

#: The prefix of the cluster autoscaler's annotations.
AUTOSCALER = "cluster-autoscaler.kubernetes.io/"
CORDON_TAINT = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
#: The kinds of volume, other than CSI, that are attached to a node before they are mounted.
DISKS = frozenset(
    ("awsElasticBlockStore", "azureDisk", "cinder", "fc", "gcePersistentDisk", "iscsi", "rbd", "vsphereVolume")
)


def _finds_no_node(condition: Json) -> bool:
    """The scheduler of 1.29 calls it an error when a volume's affinity names a node that has not joined."""
    return condition.get("reason") == "Unschedulable" or condition.get("message", "").startswith("nodeinfo not found")


def controller_of(item: Json) -> Json:
    """Its owner reference, or an empty one."""
    return next((each for each in item.get("metadata", {}).get("ownerReferences") or () if each.get("controller")), {})


def amounts(resources: Json) -> Counter[str]:
    """Quantities in thousandths, so that they add up exactly."""
    return Counter({name: math.ceil(quantity(value, name) * 1000) for name, value in resources.items()})


def _requests(spec: Json) -> Counter[str]:
    def of(holder: Json) -> Counter[str]:
        resources = holder.get("resources") or {}
        # The API server copies limits to requests, but it has not seen the pod of a job that is only declared.
        return amounts({**(resources.get("limits") or {}), **(resources.get("requests") or {})})

    sidecars: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in spec.get("initContainers") or []:
        if container.get("restartPolicy") == "Always":
            sidecars += of(container)
        else:
            peak |= sidecars + of(container)
    running = sum((of(container) for container in spec.get("containers") or []), sidecars)
    whole_pod = amounts((spec.get("resources") or {}).get("requests") or {})
    return (running | peak | whole_pod) + amounts(spec.get("overhead") or {}) + amounts({"pods": 1})


@dataclass(frozen=True)
class ClaimedVolume:
    """A volume of a pod that comes from a PersistentVolumeClaim."""

    name: str
    claim: str
    #: Only for a generic ephemeral volume, whose claim is made from this for each pod and deleted with it.
    template: Json | None = None


def _claimed(pod_name: str, volumes: Iterable[Json]) -> Iterator[ClaimedVolume]:
    for volume in volumes:
        name = volume.get("name", "")
        if source := volume.get("persistentVolumeClaim"):
            yield ClaimedVolume(name, source.get("claimName", ""))
        elif source := volume.get("ephemeral"):
            yield ClaimedVolume(name, f"{pod_name}-{name}", source.get("volumeClaimTemplate") or {})


def _on_the_nodes_disk(volume: Json) -> bool:
    return "hostPath" in volume or ("emptyDir" in volume and (volume["emptyDir"] or {}).get("medium") != "Memory")


def _kept_since(status: Json) -> float | None:
    states = {each["name"]: each.get("state") or {} for each in status.get("containerStatuses") or []}
    ends = [state["terminated"] for state in states.values() if state.get("terminated", {}).get("exitCode")]
    is_held = "running" in states.get(COLLECTOR, {})
    return next((parse_time(end["finishedAt"]) for end in ends if is_held and end.get("finishedAt")), None)


@dataclass(frozen=True, eq=False)
class Pod:
    namespace: str
    name: str
    uid: str
    node: str
    labels: Mapping[str, str]
    #: The kind of its controller, or "" for a bare pod.
    controller: str
    finished: bool
    #: When its grace period ends, or ended. None unless it is being deleted.
    grace_ends: float | None
    finalizers: tuple[str, ...]
    unschedulable: bool
    #: The kubelet runs it from a file, so the API server cannot stop it.
    static: bool
    #: Of a DaemonSet of Kubernetes' own. Other API groups have a kind of that name too.
    daemon_set: bool
    #: Not counting a job's `files` and `artifacts`, which a rerun brings back.
    empty_dir: bool
    #: When the command of a job failed, if only its collector still holds the pod.
    kept_since: float | None
    #: The names of its hostPath volumes, and of its emptyDir volumes that are not in memory.
    local_volumes: tuple[str, ...]
    claimed_volumes: tuple[ClaimedVolume, ...]
    #: How many disks its spec attaches directly, with no claim.
    inline_disks: int
    #: The cluster autoscaler's annotations, without their prefix.
    autoscaler: Mapping[str, str]
    requests: Mapping[str, int]
    host_ports: frozenset[tuple[str, int]]
    node_selector: Mapping[str, str]
    affinity: Json
    tolerations: tuple[Json, ...]

    @classmethod
    def from_api(cls, pod: Json) -> Pod:
        metadata, spec, status = pod.get("metadata") or {}, pod["spec"], pod.get("status") or {}
        annotations = metadata.get("annotations") or {}
        owner = controller_of(pod)
        deleted = metadata.get("deletionTimestamp")
        volumes = spec.get("volumes") or []
        ports = [port for container in spec.get("containers") or [] for port in container.get("ports") or []]
        return cls(
            namespace=metadata.get("namespace", ""),
            name=metadata.get("name", ""),
            uid=metadata.get("uid", ""),
            node=spec.get("nodeName", ""),
            labels=metadata.get("labels") or {},
            controller=owner.get("kind", ""),
            finished=status.get("phase") in ("Succeeded", "Failed"),
            grace_ends=parse_time(deleted) if deleted else None,
            finalizers=tuple(metadata.get("finalizers") or ()),
            unschedulable=any(map(_finds_no_node, status.get("conditions") or [])),
            static="kubernetes.io/config.mirror" in annotations,
            daemon_set=(owner.get("apiVersion"), owner.get("kind")) == ("apps/v1", "DaemonSet"),
            empty_dir=any("emptyDir" in volume and volume.get("name") != FILES_VOLUME for volume in volumes),
            kept_since=_kept_since(status),
            local_volumes=tuple(volume.get("name", "") for volume in volumes if _on_the_nodes_disk(volume)),
            claimed_volumes=tuple(_claimed(metadata.get("name", ""), volumes)),
            inline_disks=sum(not DISKS.isdisjoint(volume) for volume in volumes),
            autoscaler={k.removeprefix(AUTOSCALER): v for k, v in annotations.items() if k.startswith(AUTOSCALER)},
            requests=_requests(spec),
            host_ports=frozenset((p.get("protocol", "TCP"), p["hostPort"]) for p in ports if p.get("hostPort")),
            node_selector=spec.get("nodeSelector") or {},
            affinity=spec.get("affinity") or {},
            tolerations=tuple(spec.get("tolerations") or ()),
        )

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def terminating(self) -> bool:
        return self.grace_ends is not None

    @property
    def per_node(self) -> bool:
        """Whether it only serves its node, and so needs no room elsewhere when the node goes."""
        return self.static or self.controller == "DaemonSet" or self.autoscaler.get("daemonset-pod") == "true"

    @property
    def safe_to_evict(self) -> bool:
        return self.autoscaler.get("safe-to-evict") == "true"

    def may_lose(self, volume: str) -> bool:
        """Whether its annotations let a scale-down discard the data in this volume."""
        named = self.autoscaler.get("safe-to-evict-local-volumes")
        return self.safe_to_evict or (named is not None and volume in map(str.strip, named.split(",")))

    def tolerates(self, taint: Taint) -> bool:
        return taint.effect == "PreferNoSchedule" or any(
            toleration.get("effect") in (None, "", taint.effect)
            and toleration.get("key") in (None, "", taint.key)
            and (toleration.get("operator") == "Exists" or (toleration.get("value") or "") == taint.value)
            for toleration in self.tolerations
        )

    def required(self, kind: str) -> Any:
        """The hard part of the pod's nodeAffinity, podAffinity or podAntiAffinity."""
        return (self.affinity.get(kind) or {}).get("requiredDuringSchedulingIgnoredDuringExecution")


def satisfies(labels: Mapping[str, str], expressions: Iterable[Json]) -> bool:
    return all(_holds(labels.get(e["key"]), e["operator"], e.get("values") or []) for e in expressions)


def selects_node(terms: Iterable[Json], name: str, labels: Mapping[str, str]) -> bool:
    """Whether any of these nodeSelectorTerms holds. An empty term selects nothing."""
    return any(
        satisfies(labels, term.get("matchExpressions") or [])
        and satisfies({"metadata.name": name}, term.get("matchFields") or [])
        for term in terms
        if term
    )


def _holds(value: str | None, operator: str, wanted: list[str]) -> bool:
    if operator in ("Gt", "Lt"):
        try:
            difference = int(value or "") - int(wanted[0])
        except (ValueError, IndexError):
            return False
        return difference > 0 if operator == "Gt" else difference < 0
    outcomes = {
        "In": value in wanted,
        "NotIn": value not in wanted,
        "Exists": value is not None,
        "DoesNotExist": value is None,
    }
    return outcomes.get(operator, False)


def selects(selector: Json | None, labels: Mapping[str, str]) -> bool:
    """An empty label selector selects everything, and an absent one nothing."""
    return (
        selector is not None
        and all(labels.get(key) == value for key, value in (selector.get("matchLabels") or {}).items())
        and satisfies(labels, selector.get("matchExpressions") or [])
    )
