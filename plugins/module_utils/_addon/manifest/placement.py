"""Finds the namespace of each object, which depends on what the cluster and the add-on's own CRDs say of its kind."""

from __future__ import annotations

from collections.abc import Sequence

from ..._errors import InputError
from ..api import Api
from ..objects import CRD, Object, Ref, defined_by, dig, in_order, kind_of, placed


def by_ref(api: Api, objects: Sequence[Object], namespace: str) -> dict[Ref, Object]:
    """In the order in which to apply them. Of an object that is given twice, the last counts."""
    located = {Ref.of(body): body for body in _placed(api, objects, namespace)}
    return {ref: located[ref] for ref in in_order(located)}


def check_manifest(api: Api, objects: Sequence[Object], namespace: str) -> None:
    """Refuses a kind that will not be served, and two different objects of one name."""
    coming = {
        (f"{defined_by(crd)[0]}/{dig(version, 'name')}", defined_by(crd)[1])
        for crd in objects
        if kind_of(crd) == CRD and isinstance(dig(crd, "spec", "versions"), list)
        for version in crd["spec"]["versions"]
        if dig(version, "served")
    }
    seen: dict[Ref, Object] = {}
    for body in _placed(api, objects, namespace):
        ref, version = Ref.of(body), body["apiVersion"]
        if (version, ref.kind) not in coming and ref.kind not in api.resources(version):
            other = api.resource(ref.group_kind)
            remedy = f"Use {other.api_version}." if other else "Correct them, or apply the add-on with its CRD first."
            raise InputError(
                "manifest", f"the cluster does not serve the apiVersion {version} and the kind of {ref}. {remedy}"
            )
        if seen.setdefault(ref, body) != body:
            raise InputError("manifest", f"has {ref} twice, and the two differ. Keep one.")


def _placed(api: Api, objects: Sequence[Object], namespace: str) -> list[Object]:
    scopes = {defined_by(crd): dig(crd, "spec", "scope") != "Cluster" for crd in objects if kind_of(crd) == CRD}

    def is_namespaced(body: Object) -> bool:
        resource = api.resource(kind_of(body), body["apiVersion"])
        return resource.namespaced if resource else scopes.get(kind_of(body), True)

    return [placed(body, namespaced=is_namespaced(body), default=namespace) for body in objects]
