"""Kubernetes objects as an add-on sees them: what names one, what is sent of it, and in which order."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from .. import _values as values
from .._errors import InputError
from .._labels import PREFIX

Object = dict[str, Any]
#: An API group and a kind.
Kind = tuple[str, str]

ADDON_LABEL = f"{PREFIX}addon"
MOST_OBJECTS = 2000

NAMESPACE = ("", "Namespace")
SECRET = ("", "Secret")
CLAIM = ("", "PersistentVolumeClaim")
VOLUME = ("", "PersistentVolume")
JOB = ("batch", "Job")
STATEFUL_SET = ("apps", "StatefulSet")
CRD = ("apiextensions.k8s.io", "CustomResourceDefinition")
API_SERVICE = ("apiregistration.k8s.io", "APIService")

#: What the server writes. A manifest that was saved from a cluster has these too.
SERVERS_METADATA = ("managedFields", "resourceVersion", "generation", "uid", "creationTimestamp", "selfLink")

_FIRST = (
    *("CustomResourceDefinition", "Namespace", "PriorityClass", "RuntimeClass", "StorageClass"),
    *("ResourceQuota", "LimitRange", "ServiceAccount", "ClusterRole", "Role", "ClusterRoleBinding", "RoleBinding"),
    *("Secret", "ConfigMap", "PersistentVolume", "PersistentVolumeClaim", "Service"),
)
# Once these exist, requests go to the add-on's own pods, which may not run yet.
_LAST = ("APIService", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")


class Ref(NamedTuple):
    """Names an object. The API version is no part of that: one object is served in several."""

    group: str
    kind: str
    #: Empty for an object that is in none.
    namespace: str
    name: str

    @classmethod
    def of(cls, body: Object) -> Ref:
        return cls(*kind_of(body), body["metadata"].get("namespace") or "", body["metadata"]["name"])

    @property
    def group_kind(self) -> Kind:
        return self.group, self.kind

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"


def kind_of(body: Mapping[str, Any]) -> Kind:
    return body["apiVersion"].rpartition("/")[0], body["kind"]


def dig(value: object, *keys: str) -> Any:
    """What lies below these keys, or None. The server has not checked a manifest's shape yet."""
    for key in keys:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def defined_by(crd: Object) -> Kind:
    return str(dig(crd, "spec", "group")), str(dig(crd, "spec", "names", "kind"))


def in_order(refs: Iterable[Ref]) -> list[Ref]:
    """What others need comes first. Within a kind, and among workloads, the manifest's order stays."""
    ranks = {kind: rank for rank, kind in enumerate((*_FIRST, None, *_LAST))}
    return sorted(refs, key=lambda ref: ranks.get(ref.kind, ranks[None]))


def namespace_object(name: str) -> Object:
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}


def with_metadata(body: Object, part: str, more: Mapping[str, str]) -> Object:
    """A copy with more labels or annotations."""
    return {**body, "metadata": {**body["metadata"], part: {**(body["metadata"].get(part) or {}), **more}}}


def placed(body: Object, *, namespaced: bool, default: str) -> Object:
    metadata = {key: value for key, value in body["metadata"].items() if key != "namespace"}
    if namespaced:
        metadata["namespace"] = body["metadata"].get("namespace") or default
    return {**body, "metadata": metadata}


def objects_in(document: object, option: str, where: str) -> Iterator[Object]:
    """The objects of one YAML document, ready to be sent. No error quotes a value, which may be a secret."""
    if document is None or document == {}:
        return
    if not isinstance(document, (dict, list)):
        raise InputError(option, f"{where} is {values.kind_of(document)}, not a Kubernetes object. Check the file.")
    if isinstance(document, list) or (str(document.get("kind")).endswith("List") and "items" in document):
        items = document if isinstance(document, list) else document["items"] or []
        for number, item in enumerate(items if isinstance(items, list) else [items], 1):
            yield from objects_in(_typed(item, document), option, f"item {number} of {where}")
        return
    if problem := _problem(document):
        raise InputError(option, f"{where} {problem}")
    yield _to_send(document)


def _typed(item: object, holder: object) -> object:
    """The API leaves the kind out of the items of a list such as ConfigMapList."""
    if not (isinstance(item, dict) and item and isinstance(holder, dict) and holder["kind"] != "List"):
        return item
    return {"apiVersion": holder.get("apiVersion"), "kind": str(holder["kind"]).removesuffix("List"), **item}


def _problem(body: Object) -> str | None:
    if body.get("kind") == "Kustomization" and str(body.get("apiVersion")).startswith("kustomize.config.k8s.io/"):
        return "is a kustomization under another name. Call it kustomization.yaml, and name its folder."
    keys: tuple[str, ...]
    for keys in (("apiVersion",), ("kind",), ("metadata", "name")):
        if not isinstance(dig(body, *keys), str) or not dig(body, *keys):
            return f"has no {'.'.join(keys)}, or one that is not text. Every object needs one; quote a number."
    name, namespace = body["metadata"]["name"], body["metadata"].get("namespace") or ""
    if not isinstance(namespace, str):
        return "has a metadata.namespace that is not text. Quote it."
    if any(word in (".", "..") or "/" in word or "%" in word or not word.isprintable() for word in (name, namespace)):
        return "has a name or a namespace that Kubernetes does not allow. Use letters, digits, '-' and '.'."
    maps = [("metadata", "labels"), ("metadata", "annotations")]
    for keys in (*maps, ("data",), ("stringData",)) if kind_of(body) == SECRET else maps:
        found = dig(body, *keys) or {}
        if not isinstance(found, dict) or not all(isinstance(item, (str, type(None))) for item in found.values()):
            return f"({Ref.of(body)}) has {'.'.join(keys)} that are not a map of text. Quote numbers and booleans."
    return None


def _to_send(document: Object) -> Object:
    body = {key: value for key, value in document.items() if key != "status"}
    body["metadata"] = {key: value for key, value in body["metadata"].items() if key not in SERVERS_METADATA}
    if kind_of(body) == SECRET and "stringData" in body:
        # The server turns stringData into data that nobody owns, so a key that left the manifest would stay.
        plain = body.pop("stringData") or {}
        encoded = {key: base64.b64encode((text or "").encode(errors="replace")).decode() for key, text in plain.items()}
        body["data"] = {**(body.get("data") or {}), **encoded}
    if body["kind"] == "ClusterRole" and body.get("aggregationRule"):
        # A controller fills these in. Sending the usual empty list would undo that on every run.
        body.pop("rules", None)
    return body
