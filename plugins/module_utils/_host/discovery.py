"""Reads from the cluster what a host's plan depends on."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from .._agent.model import Facts
from .._clients.kubernetes import Cluster, if_permitted, path
from .._cluster import built_record, tokens
from .._cluster.built import UPGRADING_FROM
from .._errors import MusterError
from .._labels import SYSTEM_NAMESPACE
from .._values import Version, merged
from . import authorities
from .context import ClusterView, HostContext
from .preflight import machine_id


def view(cluster: Cluster, node_name: str) -> ClusterView:
    config = None
    with if_permitted():
        config = _shared_config(cluster)
    return ClusterView(cluster.version(), cluster.find(path("nodes", node_name)), config)


def with_network(context: HostContext, cluster: Cluster | None) -> HostContext:
    """With the addresses to which the host's firewall must be opened, where the cluster's record does not give them."""
    is_routed = context.built and context.built.provider == "routed"
    if not (cluster and context.cluster and context.facts.firewalls) or is_routed:
        return context
    addresses, subnets = list[str](), list[str]()
    with if_permitted():
        statuses = [node.get("status", {}) for page in cluster.pages(path("nodes")) for node in page["items"]]
        addresses = [a["address"] for each in statuses for a in each.get("addresses", []) if a["type"] == "InternalIP"]
    with if_permitted():
        stored = cluster.find(path("configmaps", "kubeadm-config", namespace="kube-system")) or {}
        written = re.search(r"^ +podSubnet: (.+)", (stored.get("data") or {}).get("ClusterConfiguration", ""), re.M)
        subnets = re.findall(r"[\da-f.:]+/\d+", written[1]) if written else []
    return replace(context, cluster=replace(context.cluster, node_addresses=addresses, pod_subnets=subnets))


def rotation_record(cluster: Cluster) -> dict[str, str]:
    with if_permitted():
        found = cluster.find(path("configmaps", authorities.RECORD, namespace=SYSTEM_NAMESPACE))
        return dict(found["data"]) if found else {}
    return {}


def release(cluster: Cluster) -> Version:
    """What `version: cluster` means. Halfway through an upgrade the API servers differ, and nodes wait for its end."""
    earlier = (built_record.stored(cluster) or {}).get("data", {}).get(UPGRADING_FROM)
    return Version.parse(earlier, "the cluster's record") if earlier else cluster.version()


def _shared_config(cluster: Cluster) -> dict[str, Any]:
    import yaml

    stored = cluster.find(path("configmaps", "kubelet-config", namespace="kube-system")) or {}
    try:
        loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        config = dict(yaml.load((stored.get("data") or {}).get("kubelet", ""), loader) or {})
    except (yaml.YAMLError, TypeError, ValueError):
        raise MusterError("The ConfigMap kube-system/kubelet-config does not hold a YAML map. Repair it.") from None
    if foreseen := cluster.foreseen:
        dropped = set(foreseen.kubelet_before) - set(foreseen.kubelet_after)
        config = merged({key: value for key, value in config.items() if key not in dropped}, foreseen.kubelet_after)
    if not config.get("clusterDNS"):
        services = cluster.list(path("services", namespace="kube-system")).items
        for service in services:
            named = (service["metadata"]["name"], (service["metadata"].get("labels") or {}).get("k8s-app"))
            if {"kube-dns", "coredns"} & set(named) and service["spec"].get("clusterIP", "None") != "None":
                config["clusterDNS"] = [service["spec"]["clusterIP"]]
    return config


def joining_problems(cluster: Cluster, facts: Facts, *, registers: bool, mints: bool) -> list[str]:
    problems = []
    with if_permitted():
        pages = cluster.pages(path("nodes")) if registers and facts.machine_id else []
        problems += [
            f"The node {node['metadata']['name']} has this host's machine id. If this host is a clone, empty "
            "/etc/machine-id and reboot it. If that node is this host under an old name, delete the Node."
            for page in pages
            for node in page["items"]
            if machine_id(node) == facts.machine_id and node["metadata"]["name"] != facts.node_name
        ]
    with if_permitted():
        if mints and (commands := tokens.missing_bindings(cluster)):
            problems.append(
                "The cluster lacks the bindings that let a kubelet get and renew its certificate. "
                f"Run: {'; '.join(commands)}"
            )
    return problems
