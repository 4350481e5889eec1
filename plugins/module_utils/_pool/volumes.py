"""Claims, PersistentVolumes and storage classes, as far as they decide where a pod can run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property

from .._labels import HOSTNAME_LABEL
from .._values import listed, quantity
from .pods import ClaimedVolume, Json, Pod, controller_of, selects, selects_node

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
            ephemeral=controller_of(claim).get("kind") == "Pod",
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
    #: Its data is in a folder or on a disk of a node, whatever label its affinity names that node by.
    on_disk: bool
    storage_class: str
    size: Decimal
    access_modes: frozenset[str]
    volume_mode: str
    available: bool
    #: The claim that it is bound to or kept for, as namespace/name.
    claim: str
    bound: bool
    #: Its claim is gone, and its reclaim policy keeps the data.
    retained: bool

    @classmethod
    def from_api(cls, volume: Json) -> Volume:
        metadata, spec = volume["metadata"], volume["spec"]
        claim, phase = spec.get("claimRef"), (volume.get("status") or {}).get("phase")
        return cls(
            name=metadata["name"],
            labels=metadata.get("labels") or {},
            terms=((spec.get("nodeAffinity") or {}).get("required") or {}).get("nodeSelectorTerms") or (),
            host_path="hostPath" in spec,
            on_disk="hostPath" in spec or "local" in spec,
            storage_class=_class_of(volume) or "",
            size=quantity((spec.get("capacity") or {}).get("storage", 0), "storage"),
            access_modes=frozenset(spec.get("accessModes") or ()),
            volume_mode=spec.get("volumeMode") or "Filesystem",
            available=phase == "Available" and "deletionTimestamp" not in metadata,
            claim=f"{claim.get('namespace')}/{claim.get('name')}" if claim else "",
            bound=phase == "Bound",
            retained=phase == "Released" and spec.get("persistentVolumeReclaimPolicy", "Retain") == "Retain",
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


def _is_anywhere(volume: Volume) -> bool:
    """A folder on whichever node its pod gets. One for many writers is taken to be a mount that the nodes share."""
    return volume.host_path and not volume.terms and "ReadWriteMany" not in volume.access_modes


@dataclass(frozen=True)
class LocalVolumes:
    """The volumes whose data is on certain nodes, and so cannot follow a pod to any other."""

    #: The nodes that have each volume, by the words that name it.
    homes: Mapping[str, frozenset[str]] = field(default_factory=dict)
    #: False if the account may not list them.
    known: bool = True

    @cached_property
    def holders(self) -> frozenset[str]:
        return frozenset().union(*self.homes.values())

    def stranded(self, nodes: Collection[str], also_going: Collection[str] = ()) -> list[str]:
        """The volumes of these nodes that no node would have afterwards."""
        going = {*nodes, *also_going}
        return [
            f"{data} (on {listed(sorted(homes))})"
            for data, homes in sorted(self.homes.items())
            if homes <= going and not homes.isdisjoint(nodes)
        ]

    def objection(self, nodes: Collection[str], option: str, also_going: Collection[str] = ()) -> str:
        """Why the nodes must stay, to follow "cannot ..., because". Empty if they may go. `option` allows it."""
        if nodes and not self.known:
            return (
                "the kubeconfig may not list persistentvolumes, so a local volume could be stranded. Grant that (see "
                f"docs/rbac.md), or set {option}: true."
            )
        if stranded := self.stranded(nodes, also_going):
            return (
                f"no pod could reach {listed(stranded)} any more. Move that data and delete the volume, or set "
                f"{option}: true to give it up."
            )
        return ""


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
        self._by_label: dict[tuple[str, str], list[Volume]] = defaultdict(list)
        for volume in sorted(self.volumes.values(), key=lambda volume: (volume.size, volume.name)):
            if volume.available:
                self.available[volume.storage_class].append(volume)
            for key, value in _allowed_values(volume.terms):
                self.topology_keys.add(key)
                if not topology_level(key):
                    self._by_host[value].append((key, volume))
                if volume.on_disk:
                    self._by_label[key, value].append(volume)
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
        named.update({volume.name: volume for label in labels.items() for volume in self._by_label.get(label, ())})
        return [volume for volume in named.values() if volume.reaches(node, labels)]

    def data_in(self, volume: Volume) -> str:
        """Names the volume if it holds data that outlives a pod, also while no pod uses it. Otherwise empty."""
        if volume.retained:
            return f"volume {volume.name}, retained from claim {volume.claim}"
        claim = self.claims.get(volume.claim)
        holds = claim.volume == volume.name and not claim.ephemeral if claim else volume.bound
        return f"volume {volume.name} of claim {volume.claim}" if holds else ""

    @property
    def placed_by_pods(self) -> bool:
        """Whether only its pod can tell which node some volume's data is on."""
        return any(_is_anywhere(volume) and self.data_in(volume) for volume in self.volumes.values())

    def local(
        self, nodes: Mapping[str, Mapping[str, str]], ready: Collection[str], pods: Iterable[Pod]
    ) -> LocalVolumes:
        """`nodes` has each node's labels."""
        found = [(name, volume) for name, labels in nodes.items() for volume in self.on_node(name, labels)]
        for pod in pods:
            claims = filter(None, (self.claim_of(pod, used) for used in pod.claimed_volumes))
            volumes = filter(None, (self.volumes.get(claim.volume) for claim in claims))
            found += [(pod.node, volume) for volume in volumes if _is_anywhere(volume)]
        homes: dict[str, set[str]] = defaultdict(set)
        for name, volume in found:
            if data := self.data_in(volume):
                homes[data].add(name)
        # A copy on a node that is down is nothing to count on.
        working = {data: frozenset({name for name in names if name in ready} or names) for data, names in homes.items()}
        return LocalVolumes(working, known="persistentvolumes" not in self.forbidden)

    def left_behind(self, pod: Pod, labels: Mapping[str, str]) -> list[str]:
        """The pod's claimed volumes whose data is on its node, although nothing would keep the pod there for it."""
        here, names = self.on_node(pod.node, labels), []
        for used in pod.claimed_volumes:
            claim = self.claim_of(pod, used)
            volume = self.volumes.get(claim.volume) if claim else None
            if volume and ((volume.host_path and not volume.terms) or (used.template is not None and volume in here)):
                names.append(used.name)
        return names
