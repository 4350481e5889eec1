"""A small model of the scheduler's volume binding: whether a pod can have its volumes on a node."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..pods import ClaimedVolume, Pod
from ..volumes import Storage, Volume, VolumeClaim


class Binder:
    """Finds volumes for the pods that the model places, and never promises one volume to two claims."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        #: For each pod, the available volumes that it would take, by claim.
        self._promised: dict[Pod, dict[str, Volume]] = {}

    def bind(self, pod: Pod, node: str, labels: Mapping[str, str]) -> bool:
        """Whether all of the pod's volumes can be had on that node. If so, they are the pod's until `release`."""
        taking: dict[str, Volume] = {}
        if self._storage.in_doubt(pod):
            return True
        if not all(self._can_have(pod, used, node, labels, taking) for used in pod.claimed_volumes):
            return False
        if taking:
            self._promised[pod] = taking
        return True

    def release(self, pod: Pod) -> None:
        self._promised.pop(pod, None)

    def out_of_reach(self, pod: Pod, node: str, labels: Mapping[str, str]) -> list[str]:
        """The names of the claims that would keep the pod off that node."""
        taking: dict[str, Volume] = {}
        return [used.claim for used in pod.claimed_volumes if not self._can_have(pod, used, node, labels, taking)]

    def _can_have(
        self, pod: Pod, used: ClaimedVolume, node: str, labels: Mapping[str, str], taking: dict[str, Volume]
    ) -> bool:
        claim = self._storage.claim_of(pod, used)
        if used.template is not None and (pod.node or claim is None):
            # The pod that takes this one's place gets a claim of its own, so the present volume does not bind it.
            fresh = replace(VolumeClaim.from_api(used.template), name=f"{id(pod)}-{used.name}")
            return self._can_get(fresh, node, labels, taking)
        if claim is None:
            # A declared job's pod has no namespace yet, and its claims may be created with it.
            return not pod.namespace
        if claim.deleting:
            return False
        if claim.volume:
            return claim.volume in self._storage.volumes and self._storage.volumes[claim.volume].reaches(node, labels)
        # The scheduler places no pod while a claim that should be bound at once is not.
        storage_class = self._storage.class_of(claim)
        if not storage_class or not storage_class.waits_for_pod or claim.selected_node not in ("", node):
            return False
        return self._can_get(claim, node, labels, taking)

    def _can_get(self, claim: VolumeClaim, node: str, labels: Mapping[str, str], taking: dict[str, Volume]) -> bool:
        """For a claim that has no volume yet: one that is available, or else a new one."""
        promised = {key: volume for taken in (*self._promised.values(), taking) for key, volume in taken.items()}
        storage_class = self._storage.class_of(claim)
        if str(claim) in promised:
            return promised[str(claim)].reaches(node, labels)
        gone = {volume.name for volume in promised.values()}
        class_name = storage_class.name if storage_class else claim.storage_class or ""
        for volume in self._storage.available.get(class_name, ()):
            if volume.name not in gone and volume.suits(claim) and volume.reaches(node, labels):
                taking[str(claim)] = volume
                return True
        return storage_class is not None and storage_class.provisions_for(labels)
