"""Decides whose an object is, and so what an add-on may change and delete."""

from __future__ import annotations

from collections.abc import Collection

from .._errors import InputError
from .._labels import PREFIX
from .objects import ADDON_LABEL, CRD, NAMESPACE, Object, Ref, dig, kind_of, with_metadata

#: Deleting one of these deletes all that it holds, so only `state: absent` does.
NEVER_PRUNED = (NAMESPACE, CRD)
RELEASE_NAME = "meta.helm.sh/release-name"
RELEASE_NAMESPACE = "meta.helm.sh/release-namespace"
KEEP_POLICY = "helm.sh/resource-policy"
#: The annotations that keep helm from pruning an object. The second says that the policy is ours and not the chart's.
SHIELD = {KEEP_POLICY: "keep", f"{PREFIX}kept-from-pruning": "true"}

#: What Kubernetes puts in every namespace.
_STOCK = (("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt"))
#: What running pods leave behind. It is of no use without them.
TRACES = (("", "Event"), ("events.k8s.io", "Event"), ("coordination.k8s.io", "Lease"))


def addon_of(live: Object) -> str | None:
    return dig(live, "metadata", "labels", ADDON_LABEL) or None


def release_of(live: Object) -> tuple[str, str] | None:
    """The namespace and name of the helm release that the object belongs to."""
    annotations = live["metadata"].get("annotations") or {}
    return (annotations.get(RELEASE_NAMESPACE, ""), annotations[RELEASE_NAME]) if RELEASE_NAME in annotations else None


def is_ours(live: Object, addon: str, release_namespace: str | None) -> bool:
    if addon_of(live):
        return addon_of(live) == addon
    return release_namespace is not None and release_of(live) == (release_namespace, addon)


def marked(body: Object, live: Object | None, addon: str, release_namespace: str | None = None) -> Object:
    """What to send. An object that was there before gets its fields, but not the label that makes it ours."""
    if live is None or is_ours(live, addon, release_namespace):
        return with_metadata(body, "labels", {ADDON_LABEL: addon})
    ref = Ref.of(body)
    if ref.group_kind != NAMESPACE:
        if other := addon_of(live):
            raise InputError(
                "manifest",
                f"{ref} belongs to the add-on '{other}'. Take it out of one of the two; to move it here, change its "
                f"label {ADDON_LABEL} to {addon}.",
            )
        if release := release_of(live):
            raise InputError(
                "manifest",
                f"{ref} belongs to the helm release {'/'.join(release)}. Take it out of the manifest, or uninstall "
                "that release.",
            )
    labels = {key: value for key, value in (body["metadata"].get("labels") or {}).items() if key != ADDON_LABEL}
    return {**body, "metadata": {**body["metadata"], "labels": labels}}


def asks_to_be_kept(live: Object) -> bool:
    annotations = live["metadata"].get("annotations") or {}
    return annotations.get(KEEP_POLICY) == "keep" and not SHIELD.keys() <= annotations.keys()


def is_going(live: Object) -> bool:
    return bool(live["metadata"].get("deletionTimestamp"))


def is_incidental(live: Object, going: Collection[Ref]) -> bool:
    """Whether nobody would miss the object, once those that are `going` have gone."""
    ref = Ref.of(live)
    if kind_of(live) == ("", "Endpoints"):
        return ref._replace(kind="Service") in going
    return ref in going or is_going(live) or (not ref.group and (ref.kind, ref.name) in _STOCK)
