"""Builds the KubeletConfiguration from its layers."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from typing import Any

from ..._agent import layout
from ..._values import Version, merged
from ..reading import Findings
from . import schema
from .spec import KubeletSpec

Config = dict[str, Any]

DEFAULTS: Config = {
    "address": "0.0.0.0",
    "port": 10250,
    "healthzBindAddress": "127.0.0.1",
    "healthzPort": 10248,
    "clusterDomain": "cluster.local",
    "cgroupDriver": "systemd",
    "hairpinMode": "hairpin-veth",
    "staticPodPath": layout.MANIFESTS,
    "readOnlyPort": 0,
    "rotateCertificates": True,
    "authentication": {"anonymous": {"enabled": False}, "webhook": {"enabled": True, "cacheTTL": "10s"}},
    "authorization": {"mode": "Webhook"},
    "tlsCipherSuites": [
        f"TLS_ECDHE_{signature}_WITH_{cipher}"
        for signature in ("ECDSA", "RSA")
        for cipher in ("AES_128_GCM_SHA256", "AES_256_GCM_SHA384", "CHACHA20_POLY1305")
    ],
}
#: What the CIS benchmark asks of pods. A node that was taken over keeps running its pods as it did.
CONFINEMENT: Config = {"podPidsLimit": 32768, "seccompDefault": True}
#: The kubelet's own, all of which it drops when any one is set.
EVICTION = {
    "memory.available": "100Mi",
    "nodefs.available": "10%",
    "nodefs.inodesFree": "5%",
    "imagefs.available": "15%",
    "imagefs.inodesFree": "5%",
}
# A kubelet with no API server has nobody to ask.
_STANDALONE: Config = {
    "authentication": {"webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "rotateCertificates": False,
}
_OURS_TO_SET = ("apiVersion", "kind", "registerWithTaints", "registerNode", "containerRuntimeEndpoint")


def _without(config: Mapping[str, Any], unwanted: tuple[Any, ...]) -> Config:
    inner = {key: _without(value, unwanted) if isinstance(value, Mapping) else value for key, value in config.items()}
    return {key: value for key, value in inner.items() if value not in unwanted}


def as_layer(config: Mapping[str, Any]) -> Config:
    """Somebody else's config. kubeadm spells out unset fields as zeros, which must not hide our defaults."""
    kept = {key: value for key, value in config.items() if key not in _OURS_TO_SET}
    return _without(kept, (None, "0s", {}))


def cluster_layer(config: Mapping[str, Any]) -> Config:
    """The cluster's shared config, without what was true only of the host on which it was made."""
    layer = as_layer(config)
    layer.pop("providerID", None)
    return {key: value for key, value in layer.items() if (key, value) != ("resolvConf", layout.RESOLVED)}


def build(
    spec: KubeletSpec,
    version: Version,
    *,
    cluster: Config,
    inherited: Config | None,
    credentials: Config,
    findings: Findings,
) -> Config:
    """From the bottom: our defaults, the cluster's config, a taken-over kubelet's, the variables, kubelet_config."""
    given = [schema.checked(config, option, version, findings) for option, config in spec.configs.items()]
    below = [
        {key: value for key, value in layer.items() if schema.has_field(key, version) or key not in schema.FIELDS}
        for layer in (cluster, inherited or {})
    ]
    sets_eviction = any(layer.get("evictionHard") for layer in (below[0], *given))
    layers = [
        DEFAULTS,
        CONFINEMENT if inherited is None else {},
        {"evictionHard": EVICTION} if sets_eviction else {},
        *below,
        {"registerNode": spec.register_node, "containerRuntimeEndpoint": spec.endpoint},
        credentials,
        _STANDALONE if spec.standalone else {},
        {key: value for key, value in spec.settings.items() if value != DEFAULTS.get(key)},
        *given,
        {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"},
    ]
    config = _without(reduce(merged, layers), (None,))
    findings.problems += [
        f"kubelet_config.{key}: the role must know this setting. Use {variable}."
        for key, variable, ours in (
            ("registerWithTaints", "kubelet_taints", None),
            ("registerNode", "kubelet_register_node", spec.register_node),
            ("containerRuntimeEndpoint", "kubelet_container_runtime_endpoint", spec.endpoint),
        )
        if config.get(key) != ours
    ]
    if config.get("healthzPort") == 0:
        findings.problems.append(
            "kubelet_config.healthzPort: 0 turns off the check that the role relies on. Set a port."
        )
    if config.get("cgroupDriver") not in ("systemd", "cgroupfs"):
        findings.problems.append("kubelet_config.cgroupDriver: must be systemd or cgroupfs. Correct it.")
    if spec.manifests and config.get("staticPodPath") != layout.MANIFESTS:
        findings.problems.append(f"kubelet_manifests: these need kubelet_config.staticPodPath: {layout.MANIFESTS}.")
    return {**{key: DEFAULTS[key] for key in ("address", "port", "healthzBindAddress", "healthzPort")}, **config}
