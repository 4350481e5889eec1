"""Tells what admission webhooks added to a live pod from what its author wrote.

The API server fills in `managedFields` before it calls the webhooks, so what they add is in no entry there.
"""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Collection

from ..._labels import PREFIX
from ..options.containers import Object

_LISTS = ("initContainers", "containers", "volumes")
_ISTIO_STATUS = "sidecar.istio.io/status"
# Other labels stay behind: a Service or a controller may select by them.
_OPT_IN_LABEL = re.compile(r"/.*inject|-injection$|^istio\.io/rev$|^azure\.workload\.identity/use$")
_KUBERNETES_KEY = re.compile(r"(?:^|[.-])(?:kubernetes|k8s)\.io/")


def _authored(pod: Object) -> Object:
    """The fields that the pod was created with. Empty if the pod does not say."""
    entries = [entry.get("fieldsV1") or {} for entry in pod["metadata"].get("managedFields") or []]
    # A later change of an image gives its author a container's entry too, but never the whole item (".").
    creators = (
        fields
        for fields in entries
        if any("." in item for item in fields.get("f:spec", {}).get("f:containers", {}).values())
    )
    return next(creators, {})


def _item(fields: Object, key: str, value: str) -> Object | None:
    """The fields of a list's item, if the author wrote that item."""
    return next(
        (inner for name, inner in fields.items() if name[:2] == "k:" and json.loads(name[2:]) == {key: value}), None
    )


def added(pod: Object) -> dict[str, set[str]]:
    """For each of the pod's lists of containers and volumes, the names that webhooks added."""
    authored = _authored(pod).get("f:spec")
    names = {
        field: {
            item["name"]
            for item in pod["spec"].get(field) or []
            if authored and _item(authored.get(f"f:{field}", {}), "name", item["name"]) is None
        }
        for field in _LISTS
    }
    # The service account's token is added to every pod, and a clone drops it in any case.
    names["volumes"] = {name for name in names["volumes"] if not name.startswith("kube-api-access-")}
    # A pod that was restored from a backup was created with all of it. Istio keeps a list of its own.
    with contextlib.suppress(AttributeError, KeyError, TypeError, ValueError):
        status = json.loads(pod["metadata"]["annotations"][_ISTIO_STATUS]) if _was_copied(pod) else {}
        for field in _LISTS:
            names[field] |= set(status.get(field) or ())
    return names


def _was_copied(pod: Object) -> bool:
    authored = _authored(pod)
    return not authored or f"f:{_ISTIO_STATUS}" in authored.get("f:metadata", {}).get("f:annotations", {})


def as_written(pod: Object, wanted: Collection[str]) -> tuple[Object, Object]:
    """The pod's spec without what webhooks added, and the metadata that asks them to add it again.

    If `wanted` names an added container, the spec is left whole: that container depends on the rest.
    """
    names, spec = added(pod), pod["spec"]
    containers = names["containers"] | names["initContainers"]
    nothing_left = all(item["name"] in containers for item in spec["containers"])
    if not any(names.values()) or containers & set(wanted) or nothing_left:
        return dict(spec), {}
    authored = _authored(pod)
    written = {field: [item for item in spec.get(field) or [] if item["name"] not in names[field]] for field in _LISTS}
    for field in ("initContainers", "containers"):
        fields = {} if _was_copied(pod) else authored["f:spec"].get(f"f:{field}", {})
        written[field] = [
            _container(item, _item(fields, "name", item["name"]), names["volumes"]) for item in written[field]
        ]
    # A webhook may mount a volume of its own only, but an author may also mount one that a webhook brings.
    mounted = {
        mount["name"]
        for item in (*written["initContainers"], *written["containers"])
        for mount in item.get("volumeMounts", ())
    }
    written["volumes"] = [item for item in spec.get("volumes") or [] if item["name"] not in names["volumes"] - mounted]
    return {**spec, **written}, _opt_ins(pod["metadata"], authored.get("f:metadata", {}))


def _container(container: Object, authored: Object | None, added_volumes: set[str]) -> Object:
    mounts, variables = container.get("volumeMounts") or [], container.get("env") or []
    if authored is None:
        mounts = [mount for mount in mounts if mount["name"] not in added_volumes]
    else:
        own_mounts, own_variables = authored.get("f:volumeMounts", {}), authored.get("f:env", {})
        mounts = [mount for mount in mounts if _item(own_mounts, "mountPath", mount["mountPath"]) is not None]
        variables = [item for item in variables if _item(own_variables, "name", item["name"]) is not None]
    return {**container, "volumeMounts": mounts, "env": variables}


def _opt_ins(metadata: Object, authored: Object) -> Object:
    def written(field: str) -> Object:
        return {
            key: value
            for key, value in (metadata.get(field) or {}).items()
            if f"f:{key}" in authored.get(f"f:{field}", {})
        }

    labels = {key: value for key, value in written("labels").items() if _OPT_IN_LABEL.search(key)}
    notes = {
        key: value
        for key, value in written("annotations").items()
        if not (_KUBERNETES_KEY.search(key) or key.startswith(PREFIX) or key == _ISTIO_STATUS)
    }
    return {"labels": labels, "annotations": notes}
