"""Claims, PersistentVolumes and storage classes, as far as they decide where a pod can run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from .._labels import HOSTNAME_LABEL
from .._values import quantity
from .pods import ClaimedVolume, Json, Pod, selects, selects_node

#: The labels that confine a volume which has no node affinity, each with the node label that stands in for it.
_ZONE_LABELS = {
    f"{prefix}/{level}": f"topology.kubernetes.io/{level}"
    for prefix in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for level in ("zone", "region")
}


def topology_level(key: str) -> str:
    """Gives "zone" or "region" for a label of that meaning, also under a CSI driver's own prefix, and else ""."""
    level = key.rpartition("/")[2]
    return level if level in ("zone", "region") else ""


def _class_of(holder: Json) -> str | None:
    annotations = (holder.get("metadata") or {}).get("annotations") or {}
    name = annotations.get("volume.beta.kubernetes.io/storage-class", holder.get("spec", {}).get("storageClassName"))
    return None if name is None else str(name)


def _allowed_values(terms: Iterable[Json]) -> Iterator[tuple[str, str]]:
    for term in terms:
        for expression in (*(term.get("matchExpressions") or ()), *(term.get("matchFields") or ())):
            if expression["operator"] == "In":
                yield from ((expression["key"], value) for value in expression.get("values") or ())


@dataclass(frozen=True)
class VolumeClaim:
    namespace: str
    name: str
    #: The volume that it is bound to, if any.
    volume: str
    #: None asks for the cluster's default class, and "" for none at all.
    storage_class: str | None
    size: Decimal
    access_modes: frozenset[str]
    volume_mode: str
    selector: Json | None
    #: The node that the scheduler is having a volume made for.
    selected_node: str
    deleting: bool
    #: It is deleted with its pod, as a generic ephemeral volume's is.
    ephemeral: bool

    @classmethod
    def from_api(cls, claim: Json) -> VolumeClaim:
        """Also from the template of a generic ephemeral volume."""
        metadata, spec = claim.get("metadata") or {}, claim.get("spec") or {}
        return cls(
            namespace=metadata.get("namespace", ""),
            name=metadata.get("name", ""),
            volume=spec.get("volumeName", ""),
            storage_class=_class_of(claim),
            size=quantity(((spec.get("resources") or {}).get("requests") or {}).get("storage", 0), "storage"),
            access_modes=frozenset(spec.get("accessModes") or ()),
            volume_mode=spec.get("volumeMode") or "Filesystem",
            selector=spec.get("selector"),
            selected_node=(metadata.get("annotations") or {}).get("volume.kubernetes.io/selected-node", ""),
            deleting="deletionTimestamp" in metadata,
            ephemeral=any(o["kind"] == "Pod" and o.get("controller") for o in metadata.get("ownerReferences") or ()),
        )

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True)
class Volume:
    name: str
    labels: Mapping[str, str]
    #: The terms of its node affinity. With none, any node may use it.
    terms: Sequence[Json]
    host_path: bool
    storage_class: str
    size: Decimal
    access_modes: frozenset[str]
    volume_mode: str
    available: bool
    #: The claim that it is bound to or kept for, as namespace/name.
    claim: str

    @classmethod
    def from_api(cls, volume: Json) -> Volume:
        metadata, spec = volume["metadata"], volume["spec"]
        claim = spec.get("claimRef")
        return cls(
            name=metadata["name"],
            labels=metadata.get("labels") or {},
            terms=((spec.get("nodeAffinity") or {}).get("required") or {}).get("nodeSelectorTerms") or (),
            host_path="hostPath" in spec,
            storage_class=_class_of(volume) or "",
            size=quantity((spec.get("capacity") or {}).get("storage", 0), "storage"),
            access_modes=frozenset(spec.get("accessModes") or ()),
            volume_mode=spec.get("volumeMode") or "Filesystem",
            available=(volume.get("status") or {}).get("phase") == "Available" and "deletionTimestamp" not in metadata,
            claim=f"{claim.get('namespace')}/{claim.get('name')}" if claim else "",
        )

    @property
    def hosts(self) -> set[str]:
        """The single nodes that its affinity names, under whatever label."""
        return {value for key, value in _allowed_values(self.terms) if not topology_level(key)}

    def reaches(self, node: str, labels: Mapping[str, str]) -> bool:
        if self.terms and not selects_node(self.terms, node, labels):
            return False
        # A node with no zone at all is taken to be in a cluster of one zone.
        return _ZONE_LABELS.keys().isdisjoint(labels) or all(
            labels.get(key, labels.get(newer)) in self.labels[key].split("__")
            for key, newer in _ZONE_LABELS.items()
            if key in self.labels
        )

    def suits(self, claim: VolumeClaim) -> bool:
        """For a volume that is available and of the claim's class."""
        return (
            self.claim in ("", str(claim))
            and self.size >= claim.size
            and self.access_modes >= claim.access_modes
            and self.volume_mode == claim.volume_mode
            and (claim.selector is None or selects(claim.selector, self.labels))
        )


@dataclass(frozen=True)
class StorageClass:
    name: str
    default: bool
    #: Whether it makes volumes on demand.
    provisions: bool
    #: WaitForFirstConsumer: a claim gets its volume only once its pod has a node.
    waits_for_pod: bool
    #: Its allowedTopologies, as the terms of a node affinity.
    terms: Sequence[Json]

    @classmethod
    def from_api(cls, item: Json) -> StorageClass:
        annotations = item["metadata"].get("annotations") or {}
        return cls(
            name=item["metadata"]["name"],
            default=annotations.get("storageclass.kubernetes.io/is-default-class") == "true",
            provisions=item["provisioner"] != "kubernetes.io/no-provisioner",
            waits_for_pod=item.get("volumeBindingMode") == "WaitForFirstConsumer",
            terms=[
                {"matchExpressions": [{**rule, "operator": "In"} for rule in term.get("matchLabelExpressions") or ()]}
                for term in item.get("allowedTopologies") or ()
            ],
        )

    def provisions_for(self, labels: Mapping[str, str]) -> bool:
        return self.provisions and (not self.terms or selects_node(self.terms, "", labels))


class Storage:
    """The cluster's claims, volumes and storage classes. `forbidden` names the kinds that could not be listed."""

    def __init__(
        self,
        claims: Iterable[VolumeClaim] = (),
        volumes: Iterable[Volume] = (),
        classes: Iterable[StorageClass] = (),
        forbidden: Collection[str] = (),
    ) -> None:
        self.claims = {str(claim): claim for claim in claims}
        self.volumes = {volume.name: volume for volume in volumes}
        self.classes = {one.name: one for one in classes}
        self.forbidden = forbidden
        #: By class, smallest first, which is the order in which Kubernetes hands them out.
        self.available: dict[str, list[Volume]] = defaultdict(list)
        #: The labels that tell volumes' zones and regions.
        self.topology_keys = {key for one in self.classes.values() for key, _ in _allowed_values(one.terms)}
        self._by_host: dict[str, list[tuple[str, Volume]]] = defaultdict(list)
        for volume in sorted(self.volumes.values(), key=lambda volume: (volume.size, volume.name)):
            if volume.available:
                self.available[volume.storage_class].append(volume)
            for key, value in _allowed_values(volume.terms):
                self.topology_keys.add(key)
                if not topology_level(key):
                    self._by_host[value].append((key, volume))
        self.topology_keys = set(filter(topology_level, self.topology_keys))

    def claim_of(self, pod: Pod, used: ClaimedVolume) -> VolumeClaim | None:
        return self.claims.get(f"{pod.namespace}/{used.claim}")

    def class_of(self, claim: VolumeClaim) -> StorageClass | None:
        if claim.storage_class is None:
            return next((one for one in self.classes.values() if one.default), None)
        return self.classes.get(claim.storage_class)

    def in_doubt(self, pod: Pod) -> bool:
        """Whether the pod's volumes depend on something that could not be listed."""
        if not self.forbidden or not pod.claimed_volumes:
            return False
        claims = [None if used.template is not None else self.claim_of(pod, used) for used in pod.claimed_volumes]
        return not all(claim and claim.volume in self.volumes for claim in claims)

    def host_labels(self, node: str) -> dict[str, str]:
        """The labels by which volumes name this node, which need not have joined."""
        return {key: node for key, _ in self._by_host.get(node, ())}

    def on_node(self, node: str, labels: Mapping[str, str]) -> list[Volume]:
        """The volumes whose affinity names this very node, as a local volume's does."""
        names = dict.fromkeys((node, labels.get(HOSTNAME_LABEL, node)))
        named = {volume.name: volume for name in names for _, volume in self._by_host.get(name, ())}
        return [volume for volume in named.values() if volume.reaches(node, labels)]

    def left_behind(self, pod: Pod, labels: Mapping[str, str]) -> list[str]:
        """The pod's claimed volumes whose data is on its node, although nothing would keep the pod there for it."""
        here, names = self.on_node(pod.node, labels), []
        for used in pod.claimed_volumes:
            claim = self.claim_of(pod, used)
            volume = self.volumes.get(claim.volume) if claim else None
            if volume and ((volume.host_path and not volume.terms) or (used.template is not None and volume in here)):
                names.append(used.name)
        return names
