"""Reads claims and PersistentVolumes, as far as the account may."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping

from .._clients.kubernetes import ApiError, Cluster, Object, if_permitted, path
from .._pool.model import Node
from .._pool.pods import DISKS, Pod
from .._pool.volumes import LocalVolumes, Storage, StorageClass, Volume, VolumeClaim
from .nodes import list_nodes, pods_on

_STORAGE_CLASSES = "/apis/storage.k8s.io/v1/storageclasses"


def read_storage(cluster: Cluster) -> Storage:
    forbidden: list[str] = []

    def read(url_path: str) -> list[Object]:
        with if_permitted():
            return cluster.list(url_path).items
        forbidden.append(url_path.rpartition("/")[2])
        return []

    claims = [VolumeClaim.from_api(item) for item in read(path("persistentvolumeclaims"))]
    volumes = [Volume.from_api(item) for item in read(path("persistentvolumes"))]
    classes = [StorageClass.from_api(item) for item in read(_STORAGE_CLASSES)]
    return Storage(claims, volumes, classes, forbidden)


def read_local_volumes(cluster: Cluster, nodes: Mapping[str, Node] | None = None) -> LocalVolumes:
    """`nodes` are all of the cluster's, if they have been read."""
    storage = read_storage(cluster)
    if nodes is None:
        nodes = list_nodes(cluster) if storage.volumes else {}
    pods = map(Pod.from_api, pods_on(cluster, nodes) if storage.placed_by_pods else ())
    ready = {name for name, node in nodes.items() if node.ready}
    return storage.local({name: node.labels for name, node in nodes.items()}, ready, pods)


def attachments_of(cluster: Cluster, pods: Collection[Pod], say: Callable[[str], None]) -> list[str | None]:
    """The names that a Node's status has for these pods' volumes, with None for each whose name cannot be told."""
    names: list[str | None] = [None] * sum(pod.inline_disks for pod in pods)
    for namespace, claim in sorted({(pod.namespace, used.claim) for pod in pods for used in pod.claimed_volumes}):
        try:
            source = _volume_spec(cluster, namespace, claim)
        except ApiError as error:
            if error.status != 403:
                raise
            say(
                f"may not read claim {namespace}/{claim} or its volume, so one attached volume is taken to be that "
                "one. Grant get on persistentvolumeclaims and persistentvolumes (see docs/rbac.md)."
            )
            names.append(None)
            continue
        if csi := source.get("csi"):
            names.append(f"kubernetes.io/csi/{csi['driver']}^{csi['volumeHandle']}")
        elif not DISKS.isdisjoint(source):
            names.append(None)
    return names


def _volume_spec(cluster: Cluster, namespace: str, name: str) -> Object:
    """Empty if the claim has no volume."""
    claim = cluster.find(path("persistentvolumeclaims", name, namespace=namespace))
    bound_to = claim and claim["spec"].get("volumeName")
    volume = cluster.find(path("persistentvolumes", bound_to)) if bound_to else None
    return dict(volume["spec"]) if volume else {}
