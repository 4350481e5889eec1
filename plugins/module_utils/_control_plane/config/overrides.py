"""The user's kubeadm_config and kube-proxy patch, and how they lie over what is generated."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ... import _values as values
from ..._errors import InputError
from ..._host import reading

Document = dict[str, Any]

API_VERSIONS = {
    "InitConfiguration": "kubeadm.k8s.io/v1beta4",
    "ClusterConfiguration": "kubeadm.k8s.io/v1beta4",
    "KubeletConfiguration": "kubelet.config.k8s.io/v1beta1",
    "KubeProxyConfiguration": "kubeproxy.config.k8s.io/v1alpha1",
}
_FIXED = "Leave it out."
#: The fields that the hosts, the proxies or the records depend on, with what to do instead.
_OURS = {
    "InitConfiguration.localAPIEndpoint": "Set kubelet_node_ip on the host.",
    "InitConfiguration.nodeRegistration": "Use the kubelet role's variables, and control_plane.taints.",
    "InitConfiguration.bootstrapTokens": _FIXED,
    "InitConfiguration.certificateKey": _FIXED,
    "InitConfiguration.dryRun": _FIXED,
    "InitConfiguration.skipPhases": "Use network.kube_proxy: false.",
    "InitConfiguration.patches": _FIXED,
    "ClusterConfiguration.clusterName": "Use name.",
    "ClusterConfiguration.kubernetesVersion": "Use version.",
    "ClusterConfiguration.controlPlaneEndpoint": "Use endpoint.",
    "ClusterConfiguration.imageRepository": "Use image_repository.",
    "ClusterConfiguration.certificatesDir": _FIXED,
    "ClusterConfiguration.networking": "Use network and dns.",
    "ClusterConfiguration.apiServer.certSANs": "Use extra_sans.",
    "ClusterConfiguration.etcd.external": "External etcd is not supported.",
    "ClusterConfiguration.proxy": "Use network.kube_proxy.",
    "ClusterConfiguration.dns.disabled": _FIXED,
    "KubeletConfiguration.clusterDomain": "Use dns.domain.",
}
_GRACE_PERIOD = "node-monitor-grace-period"
_OUR_FLAGS = {
    "apiServer": ("secure-port", "advertise-address", "etcd-servers", "encryption-provider-config"),
    "controllerManager": ("secure-port",),
    "scheduler": ("secure-port",),
    "etcd.local": ("name", "data-dir", "initial-cluster", "initial-cluster-state", "force-new-cluster"),
}


def parse(value: object, option: str) -> dict[str, Document]:
    """From a map by kind, or a list of documents that each name theirs."""
    given = values.list_or_map(value, option)
    if isinstance(given, list) or "kind" in given:
        listed = [values.mapping(item, option) for item in values.sequence(given, option)]
        given = {str(item.get("kind")): item for item in listed}
        if len(given) < len(listed):
            raise InputError(option, "has two documents of one kind. Merge them.")
    documents = {}
    for kind, item in values.mapping(given, option, keys=API_VERSIONS).items():
        document = reading.document(item, f"{option}.{kind}")
        if document.pop("apiVersion", API_VERSIONS[kind]) != API_VERSIONS[kind] or document.pop("kind", kind) != kind:
            raise InputError(f"{option}.{kind}", f"must be a {kind} of {API_VERSIONS[kind]}. Write it as that.")
        documents[kind] = document
    for path, remedy in _OURS.items():
        *parents, name = path.split(".")
        if name in _section(documents, parents, option):
            raise InputError(f"{option}.{path}", f"is not for kubeadm_config to set. {remedy}")
    for component in _OUR_FLAGS:
        section = _section(documents, ["ClusterConfiguration", *component.split(".")], option)
        if "extraArgs" in section:
            where = f"{option}.ClusterConfiguration.{component}.extraArgs"
            section["extraArgs"] = _flags(section["extraArgs"], where, component)
    return documents


def _section(documents: Document, path: list[str], option: str) -> Document:
    section = documents
    for depth, name in enumerate(path, 1):
        section = section.get(name, {})
        if not isinstance(section, dict):
            raise InputError(f"{option}.{'.'.join(path[:depth])}", "must be a map. Fill it, or leave it out.")
    return section


def _flags(value: object, option: str, component: str) -> list[Document]:
    """From kubeadm's list of names and values, or from a map, as its earlier versions took."""
    given = values.list_or_map(value, option)
    if isinstance(given, dict):
        given = [{"name": name, "value": item} for name, item in given.items()]
    flags = []
    for item in (values.mapping(each, option, keys=("name", "value")) for each in given):
        name, written = reading.line(item.get("name") or "", f"{option}.name").lstrip("-"), item.get("value", "")
        text = None if written is None else values.text(written, f"{option}.{name}")
        if name in _OUR_FLAGS[component]:
            raise InputError(f"{option}.{name}", f"is not for kubeadm_config to set. {_FIXED}")
        if (component, name) == ("apiServer", "anonymous-auth") and str(text).lower() in ("false", "0", "f"):
            raise InputError(f"{option}.{name}", "kubeadm's probes and the nodes' proxies need it. Leave it on.")
        if (component, name) == ("controllerManager", _GRACE_PERIOD) and text and _is_too_short(text):
            raise InputError(
                f"{option}.{name}", "kubelets report every 10 s, so nodes would count as dead. Allow 20s or more."
            )
        flags.append({"name": name, "value": text})
    return flags


def _is_too_short(written: str) -> bool:
    """A canary cannot catch this: once it leads, it takes every node's pods out of their Services."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?)(m?s)", written)
    return bool(found and float(found[1]) < (20_000 if found[2] == "ms" else 20))


def patched(base: Mapping[str, Any], over: Mapping[str, Any]) -> Document:
    """As a strategic merge patch does: maps merge, so do the items of a list that have one name, and null removes."""
    return values.merge_patch(base, over, _patched_items)


def _is_named(items: object) -> bool:
    return isinstance(items, list) and all(isinstance(item, Mapping) and "name" in item for item in items)


def _patched_items(_field: str, base: list[Document] | None, over: list[Document]) -> list[Document]:
    """A flag may be given more than once, and then all of the user's stand in for all that were generated."""
    base = base or []
    if not (_is_named(base) and _is_named(over)):
        return over
    below = {item["name"]: item for item in base}
    result = []
    for name in dict.fromkeys(item["name"] for item in (*base, *over)):
        given = [item for item in over if item["name"] == name]
        kept = [item for item in given if item.get("$patch") != "delete" and item.get("value", "") is not None]
        result += [patched(below.get(name, {}), item) for item in kept]
        result += [] if given else [item for item in base if item["name"] == name]
    return result


def differences(before: Any, after: Any, path: str = "") -> Iterator[str]:
    """The paths at which two documents differ."""
    before, after = _by_name(before), _by_name(after)
    if isinstance(before, dict) and isinstance(after, dict):
        for key in {**before, **after}:
            yield from differences(before.get(key), after.get(key), f"{path}.{key}".lstrip("."))
    elif before != after:
        yield path


def _by_name(value: Any) -> Any:
    if value and isinstance(value, list) and all(isinstance(item, dict) and "name" in item for item in value):
        return {item["name"]: tuple(each for each in value if each["name"] == item["name"]) for item in value}
    return value
