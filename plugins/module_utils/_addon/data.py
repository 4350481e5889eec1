"""Finds the objects that must stay for the sake of data: claims, volumes, and whatever would take one along."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping

from .._clients.kubernetes import ApiError, path
from .api import Api
from .objects import CLAIM, STATEFUL_SET, VOLUME, Kind, Object, Ref, dig, kind_of
from .ownership import KEEP_POLICY, asks_to_be_kept, is_going

_POD = ("", "Pod")
_CONSENT = "Delete it yourself, or set delete_data: true."
#: What a workload needs in order to start again, such as the Secret with its database's password.
_NEEDED = tuple(("", kind) for kind in ("Secret", "ConfigMap", "ServiceAccount", "Service"))


def must_stay(api: Api, leaving: Mapping[Ref, Object], *, delete_data: bool, pruning: bool) -> dict[Ref, str]:
    """Those of `leaving` that do, each with the reason."""
    try:
        kept = _Search(api, leaving, delete_data).kept(with_stateful_sets=pruning and not delete_data)
    except ApiError as error:
        if error.status != 403:
            raise
        why = f"whether data would go with it cannot be seen ({error.detail.rstrip('.')}). Grant that, or delete it."
        kept = {ref: why for ref in leaving if _may_hold_data(ref)}
    for owner in [ref for ref in kept if ref.group_kind not in (CLAIM, VOLUME)]:
        named = set(_texts(leaving[owner].get("spec")))
        for ref in leaving:
            if ref.group_kind in _NEEDED and ref.namespace == owner.namespace and ref.name in named:
                kept.setdefault(ref, f"{owner} stays, and names it.")
    return kept


def _may_hold_data(ref: Ref) -> bool:
    is_custom = "." in ref.group and not ref.group.endswith(".k8s.io")
    return is_custom or ref.group_kind in (CLAIM, VOLUME, STATEFUL_SET)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _texts(item)


class _Search:
    def __init__(self, api: Api, leaving: Mapping[Ref, Object], delete_data: bool) -> None:
        self._api, self._leaving, self._delete_data = api, leaving, delete_data
        #: By an object's uid: those of `leaving` whose deletion would delete it.
        self._takers: dict[str, set[Ref]] = {}
        self._pods: dict[str, list[Object]] = {}
        namespaces = {ref.namespace for ref in leaving}
        # What is in no namespace may own objects in all of them.
        self._namespaces = {""} if "" in namespaces else namespaces
        claims = (claim for claim in self._all(CLAIM) if not _is_ephemeral(claim))
        volumes = self._all(VOLUME) if "" in namespaces else ()
        self._stores = {Ref.of(each): each for each in (*claims, *volumes)}

    def kept(self, *, with_stateful_sets: bool) -> dict[Ref, str]:
        kept: dict[Ref, str] = {}
        # An owner that stays keeps its pods, and so the other claims that they use.
        while found := dict(self._at_risk(self._leaving.keys() - kept.keys())):
            kept.update(found)
        if with_stateful_sets and any(map(_may_hold_data, self._leaving)):
            for stateful_set in self._all(STATEFUL_SET):
                if claim := next((ref for ref in self._stores if _is_claim_of(ref, stateful_set)), None):
                    for ref in self._taken_by(stateful_set):
                        kept.setdefault(ref, f"its data is in {claim}. {_CONSENT}")
        return kept

    def _at_risk(self, going: Collection[Ref]) -> Iterator[tuple[Ref, str]]:
        for ref, store in self._stores.items():
            takers = self._taken_by(store).intersection(going)
            if takers and (why := self._why_it_stays(store, going)):
                yield from ((taker, f"it {why}" if taker == ref else f"it owns {ref}, which {why}") for taker in takers)

    def _why_it_stays(self, store: Object, going: Collection[Ref]) -> str:
        ref = Ref.of(store)
        if asks_to_be_kept(store):
            return f"is marked with {KEEP_POLICY}: keep."
        if not self._delete_data:
            return f"may hold data. {_CONSENT}"
        spec = store["spec"]
        if ref.group_kind == VOLUME:
            claim = self._stores.get(Ref(*CLAIM, dig(spec, "claimRef", "namespace"), dig(spec, "claimRef", "name")))
            return f"is bound to {Ref.of(claim)}." if claim and self._taken_by(claim).isdisjoint(going) else ""
        volume = self._stores.get(Ref(*VOLUME, "", spec.get("volumeName", "")))
        if volume and asks_to_be_kept(volume):
            return f"is bound to {Ref.of(volume)}, and that is marked with {KEEP_POLICY}: keep."
        for pod in self._pods_in(ref.namespace):
            mounted = (dig(each, "persistentVolumeClaim", "claimName") for each in pod["spec"].get("volumes") or ())
            if ref.name in mounted and self._taken_by(pod).isdisjoint(going):
                return f"is in use by {Ref.of(pod)}."
        return ""

    def _taken_by(self, live: Object) -> set[Ref]:
        ref, uid = Ref.of(live), live["metadata"]["uid"]
        if uid not in self._takers:
            # It is noted first, since owners may form a circle.
            self._takers[uid] = takers = {ref} & self._leaving.keys()
            for owner in live["metadata"].get("ownerReferences") or ():
                if owner["uid"] not in self._takers:
                    found = self._api.find(Ref(*kind_of(owner), ref.namespace, owner["name"]))
                    if found:
                        self._taken_by(found)
                takers |= self._takers.get(owner["uid"], set())
        return self._takers[uid]

    def _pods_in(self, namespace: str) -> list[Object]:
        if namespace not in self._pods:
            pods = self._api.cluster.list(path("pods", namespace=namespace)).items
            self._pods[namespace] = [{"apiVersion": "v1", "kind": "Pod", **pod} for pod in pods if not is_going(pod)]
        return self._pods[namespace]

    def _all(self, kind: Kind) -> Iterator[Object]:
        for namespace in sorted(self._namespaces):
            if resource := self._api.resource(kind):
                for item in self._api.cluster.list(resource.path(namespace)).items:
                    if not is_going(item):
                        yield {"apiVersion": resource.api_version, "kind": resource.kind, **item}


def _is_ephemeral(claim: Object) -> bool:
    """A generic ephemeral volume's claim is meant to go with its pod."""
    return any(kind_of(owner) == _POD for owner in claim["metadata"].get("ownerReferences") or ())


def _is_claim_of(ref: Ref, stateful_set: Object) -> bool:
    """By default a StatefulSet's claims do not name it as their owner, and only their names tell."""
    owner, templates = Ref.of(stateful_set), stateful_set["spec"].get("volumeClaimTemplates") or ()
    stems = [f"{dig(template, 'metadata', 'name')}-{owner.name}" for template in templates]
    return ref.namespace == owner.namespace and re.sub(r"-[0-9]+$", "", ref.name) in stems
