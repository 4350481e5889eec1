"""Everything about a host that would stop its kubelet, or make changing it unsafe."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .. import _releases as releases
from .._agent import layout
from .._agent.model import Facts
from .._clock import MOST_SKEW
from .._labels import CONTROL_PLANE_LABEL
from .._values import Version
from .context import HostContext
from .kubelet import credentials, flags
from .kubelet.superseded import holds_superseded, is_this_clusters

WORKERS_ONLY = "This is a control-plane host, and the role manages workers only. Take it out of the play."
_PACKAGES = {
    "debian": {"ip": "iproute2", "nsenter": "util-linux"},
    "redhat": {"ip": "iproute", "nsenter": "util-linux", "mount": "util-linux", "conntrack": "conntrack-tools"},
}


def tool_packages(facts: Facts) -> list[str]:
    names = _PACKAGES.get(facts.family, {})
    return sorted({names.get(tool, tool) for tool in facts.missing_tools if tool in layout.TOOLS})


def package_problems(packages: list[str], facts: Facts) -> Iterator[str]:
    if packages and facts.family not in _PACKAGES:
        yield (
            f"The host lacks {', '.join(packages)}, and the role installs packages only on the Debian and RHEL "
            "families. Install them, then run again."
        )


def edited_config_problem(option: str) -> str:
    return (
        f"{layout.CONTAINERD_CONFIG} was edited by somebody else, and ours would erase that. Set {option}: true "
        "to keep its settings under ours, or containerd_manage_config: false to leave it alone."
    )


def conflict_problem(path: str, option: str) -> str:
    return f"{path} is somebody else's file. Use another name, or set {option}: true to replace it."


def cgroups(facts: Facts) -> Iterator[str]:
    """Named before all else, since nothing can work without them."""
    if facts.missing_cgroups and not facts.healthy:
        words = " ".join(f"cgroup_enable={name}" for name in facts.missing_cgroups)
        remedy = (
            f"Run: sed -i '1s/$/ {words}/' {facts.boot_line} && reboot"
            if facts.boot_line
            else "Take cgroup_disable off the kernel's command line, and reboot. A container's host must allow it."
        )
        yield f"The kernel's {' and '.join(facts.missing_cgroups)} cgroup is off, so no kubelet can start. {remedy}"


def ownership(context: HostContext) -> Iterator[str]:
    """Whether the host is ours to change at all."""
    spec, facts = context.spec, context.facts
    labels = (context.node or {}).get("metadata", {}).get("labels", {})
    serves = facts.control_plane or (facts.foreign and CONTROL_PLANE_LABEL in labels)
    if serves and not context.control_plane:
        yield WORKERS_ONLY
        return
    if facts.foreign and not context.may_take_over:
        yield (
            "This host has a kubelet that the role did not install. Set kubelet_takeover: true to take it over with "
            "its certificates, settings and pods, or leave the host out."
        )
    elif facts.overriding and not context.may_take_over:
        yield f"{facts.overriding[0]} would override our unit. Remove it, or set kubelet_takeover: true to disable it."
    manages = spec.runtime == "containerd" and context.containerd.manage_config
    consents = context.may_take_over or context.containerd.takeover
    if manages and facts.edited_runtime_config is not None and not consents:
        yield edited_config_problem("kubelet_takeover")
    if spec.hostname and spec.hostname != facts.node_name:
        yield (
            f"kubelet_hostname: this host is already the node {facts.node_name}, and a node cannot be renamed. "
            "Drain it, run once with kubelet_state: absent, then join it again."
        )


def host(context: HostContext) -> Iterator[str]:
    spec, facts = context.spec, context.facts
    for address in spec.node_ips:
        if address not in facts.addresses or address.startswith("127.") or address == "::1":
            usable = [each for each in facts.addresses if not each.startswith(("127.", "::1", "fe80:"))]
            yield f"kubelet_node_ip: {address} is not an address of this host. Use one of: {', '.join(usable[:8])}."
    for module in facts.unloadable_modules:
        yield f"The kernel has no {module} module. {_module_remedy(facts)}"
    if spec.runtime == "remote" and not facts.runtime_name:
        yield (
            f"kubelet_container_runtime_endpoint: no runtime answers the CRI's v1 at {spec.endpoint}. "
            "Start or upgrade the runtime, or correct the socket."
        )


def _module_remedy(facts: Facts) -> str:
    """Without the running kernel's release, the package manager would install the newest kernel's modules."""
    release = facts.kernel or "$(uname -r)"
    package = {
        "redhat": f"kernel-modules-extra-{release}",
        "debian": f"the kernel's extra modules (on Ubuntu, linux-modules-extra-{release})",
    }.get(facts.family, "the kernel's extra modules")
    return f"Install {package}, or boot a kernel that has it."


def connection(context: HostContext) -> Iterator[str]:
    facts, api, node = context.facts, context.facts.api, context.node
    if "error" in api and context.built and not context.spec.api_server:
        yield (
            f"The host reaches no API server ({api['error']}). Check that the control plane is up, and that "
            f"{layout.API_PORT}/tcp is open to this host (kubelet_firewall.nodes, on the control plane's hosts)."
        )
    elif "error" in api:
        yield (
            f"The host cannot reach the API server at {context.server} ({api['error']}). "
            "Check the route and firewall, or set kubelet_api_server and kubelet_ca_cert to what the host should use."
        )
    if abs(api.get("skew", 0)) > MOST_SKEW:
        side = "ahead of" if api["skew"] > 0 else "behind"
        yield f"The host's clock is {abs(api['skew'])} s {side} the API server's. Set up time synchronisation."
    has_kubelet = bool(context.notes or facts.foreign)
    bootstraps = not context.spec.client_files
    is_refused = api.get("refused") and not (holds_superseded(layout.CLIENT_PEM, context) and is_this_clusters(context))
    if has_kubelet and bootstraps and is_refused and credentials.has_current_certificate(facts, context.now):
        yield (
            f"The API server at {context.server} refuses this node's valid certificate, so the node belongs to "
            "another cluster. Check the kubeconfig's context. To move the node, run kubelet_state: absent first."
        )
    own_view = api.get("node")
    if node and own_view and own_view["metadata"]["uid"] != node["metadata"]["uid"]:
        yield "The host and the controller's kubeconfig reach different clusters. Check kubelet_api_server."
    elif node and not own_view and (machine_id(node) or facts.machine_id) != facts.machine_id:
        yield (
            f"The node name {facts.node_name} is taken by another machine. Set kubelet_hostname, or if that machine "
            f"is gone: kubectl delete node {facts.node_name}"
        )


def machine_id(node: dict[str, Any]) -> str | None:
    return node.get("status", {}).get("nodeInfo", {}).get("machineID") or None


def settings(context: HostContext, config: dict[str, Any], version: Version, arguments: list[str]) -> Iterator[str]:
    facts = context.facts
    by_config = config.get("failCgroupV1", not releases.has(version, "cgroup v1 by default"))
    refuses_v1 = flags.switch(arguments, "fail-cgroupv1", otherwise=by_config)
    if facts.cgroup_version == 1 and refuses_v1:
        yield (
            f"The host uses cgroup v1, which kubelet {version} refuses. Boot it with "
            "systemd.unified_cgroup_hierarchy=1, or set kubelet_config.failCgroupV1: false."
        )
    for variable, key in (("kubelet_port", "port"), ("kubelet_healthz_port", "healthzPort")):
        if config[key] in facts.ports:
            yield f"{variable}: something else listens on port {config[key]}. Stop it, or choose another port."
    if config["port"] == config["healthzPort"]:
        yield f"kubelet_port and kubelet_healthz_port: both are {config['port']}. Give each its own."
    for variable, key in (("kubelet_address", "address"), ("kubelet_healthz_bind", "healthzBindAddress")):
        local = config[key] in ("0.0.0.0", "::", "::1", *facts.addresses) or config[key].startswith("127.")
        if not local:
            yield f"{variable}: {config[key]} is not an address of this host. Use one that is, or 0.0.0.0."
