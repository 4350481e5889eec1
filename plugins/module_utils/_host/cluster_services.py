"""What a node of a cluster from muster_cluster has beside its kubelet: an API proxy, a pod network, and on the
control plane a virtual IP and snapshots.

The rules in its firewall are kept by such a service too, on a node of any cluster.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from ipaddress import IPv4Address

from .._agent import layout
from .._agent.model import Probe
from .._cluster.built import PROXY_URL, BuiltCluster
from .._pod_network import peers
from .._values import listed
from . import addresses, firewall, parts, recovery, routed, tunnel
from .context import HostContext
from .model import HostPlan
from .parts import File, Render, WantedPart
from .reading import Findings

#: The netfilter queue that kube-network-policies reads by default.
_ENFORCERS_QUEUE = 100
_PACKAGES = {layout.API_PROXY: "haproxy", layout.VIRTUAL_IP: "keepalived"}


def in_built_cluster(context: HostContext, found: BuiltCluster | None, findings: Findings) -> HostContext:
    """With the defaults that such a cluster gives its nodes. A run that cannot read its record uses the node's copy."""
    remembered = context.notes.get("built")
    built = found or (BuiltCluster(**remembered) if remembered else None)
    if built is None:
        return context
    spec, facts = context.spec, context.facts
    if found and remembered and context.notes.get("restored", 0) > found.restored and not context.control_plane:
        findings.problems.append(
            f"A restore has pointed this node at {listed(sorted(remembered['servers']))}, and this run has reached the "
            f"cluster from before that, on {listed(sorted(found.servers))}. Name the restored hosts in "
            "muster_cluster.control_plane.machines, and delete this controller's kubeconfig. To go back to the "
            "earlier hosts, restore onto them."
        )
    if spec.serving_certificate is None and spec.register_node and not (spec.tls_files or built.adopted):
        spec = replace(spec, settings={**spec.settings, "serverTLSBootstrap": True})
    findings.problems += [] if context.notes else unenforced(context, built)
    findings.warnings += unenforced(context, built) if context.notes else []
    if not (context.notes or facts.foreign):
        findings.problems += routed.overlaps(facts, pod_subnet=built.pod_subnet, service_subnet=built.service_subnet)
    if built.provider != "addon" and (spec.cni_config or spec.cni_config_dir):
        findings.problems.append(
            f"kubelet_cni_config would replace the cluster's {built.provider} network on this host, which would "
            "then have no route to the other nodes' pods. Remove it; it is for a cluster with network.provider: addon."
        )
    # Without `ip` the host's addresses are unknown. The plan is made again once the package is there.
    elif built.provider == "routed" and "ip" not in facts.missing_tools:
        before = context.notes["node_ips"] if layout.ROUTES in facts.parts else []
        kept = before if set(before) <= set(facts.addresses) else []
        address = routed.address_of(routed.place(facts, built.node_subnet, spec.node_ips or kept))
        if before and address not in before:
            findings.problems.append(
                f"This node's address changed from {before[0]} to {address}, and on the routed network its pods' "
                "addresses follow from it. Give it the old address again, or retire the node and join it anew. "
                "network.provider: vxlan has no such limit."
            )
        spec = replace(spec, node_ips=spec.node_ips or [address])
    elif built.has_tunnels and "ip" not in facts.missing_tools:
        spec = replace(spec, node_ips=tunnel.node_ips(context, built))
    if not (spec.node_ips or facts.foreign):
        spec = replace(
            spec, node_ips=addresses.of_a_worker(facts.networks, built.addresses, context.notes.get("node_ips"))
        )
    return replace(context, spec=spec, built=built, server=spec.api_server or PROXY_URL)


def unenforced(context: HostContext, built: BuiltCluster) -> list[str]:
    problem = (
        "The kernel has no nft_queue module, so no NetworkPolicy would hold on this node. Install the kernel's extra "
        "modules (for a container, load it on the host), or set muster_cluster.network.policy: false."
    )
    return [problem] if built.policy and not context.facts.has_nft_queue else []


def include(plan: HostPlan, context: HostContext, probe: Probe | None, render: Render, findings: Findings) -> None:
    """`probe` has the kubelet's credential."""
    facts, provider = context.facts, context.built.provider if context.built else ""
    wanted = {each.name: each for each in _wanted(context, probe, render)}
    if provider == peers.WIREGUARD and "wg" in facts.missing_tools:
        plan.packages.append("wireguard-tools")
    if opened := firewall.wanted(plan, context, render, findings):
        wanted[opened.name] = opened
    for name in layout.CLUSTER_SERVICES:
        if name in wanted:
            # Routes and rules stay in the kernel while their service restarts.
            is_felt = name not in (
                layout.ROUTES,
                layout.POD_NETWORK,
                layout.NETWORK_POLICY,
                layout.RECOVERY,
                layout.FIREWALL,
            )
            plan.include(parts.compare(wanted[name], facts), facts, False, "restart" if is_felt else "quiet")
            plan.packages += [package for package in facts.missing_tools if package == _PACKAGES.get(name)]
        elif name in facts.parts:
            plan.changes.append(parts.removal(name, facts))
            plan.restart.append(f"{name}.service")
            plan.reasons[f"{name} is to be removed"] = "restart"
    confined = [program for name, program in _PACKAGES.items() if name in wanted and name not in facts.parts]
    if confined and facts.enforces_selinux:
        findings.problems.append(
            f"SELinux is enforcing, now or from the next boot, and its policy would stop the cluster's "
            f"{listed(confined)}. Run: setenforce 0 && sed -i 's/^SELINUX=.*/SELINUX=permissive/' /etc/selinux/config"
        )
    if layout.API_PROXY in wanted and layout.API_PROXY not in facts.parts and layout.API_PROXY_PORT in facts.ports:
        findings.problems.append(
            f"Something else listens on port {layout.API_PROXY_PORT}, where the node's proxy to the API servers "
            "must. Stop it."
        )


def _service(name: str, files: dict[str, int], render: Render, **variables: object) -> WantedPart:
    """`files` gives the mode of each file beside the unit."""
    paths = {f"{layout.CLUSTER_SERVICE_FILES}/{file}": (file, mode) for file, mode in files.items()}
    paths[f"{layout.UNITS}/{name}.service"] = (f"{name}.service", 0o644)
    variables.update(folder=layout.CLUSTER_SERVICE_FILES, api_port=layout.API_PORT)
    rendered = [
        File(path, render(f"kubelet/{file}.j2", **variables), mode, restarts=True)
        for path, (file, mode) in paths.items()
    ]
    return WantedPart(name, rendered, {})


def api_proxy(built: BuiltCluster, ca: str | None, ca_file: str, render: Render, *, control_plane: bool) -> WantedPart:
    settings = {"port": layout.API_PROXY_PORT, "servers": built.addresses, "control_plane": control_plane}
    wanted = _service(layout.API_PROXY, {"api-proxy.cfg": 0o644}, render, ca_file=ca_file, **settings)
    return replace(wanted, also_reads=ca)


def _wanted(context: HostContext, probe: Probe | None, render: Render) -> Iterator[WantedPart]:
    built = context.built
    if built is None:
        return
    ca_file = layout.CA if context.ca else context.spec.ca_cert or layout.CA
    service = partial(_service, render=render, ca_file=ca_file)
    if context.server == PROXY_URL:
        yield api_proxy(built, context.ca, ca_file, render, control_plane=context.control_plane is not None)
    if network := routed.own_place(context):
        own, subnet = routed.address_of(network), routed.subnet_of(network)
        reserved = {str(subnet.network_address), str(subnet.broadcast_address)} if subnet.prefixlen < 31 else set()
        yield service(
            layout.ROUTES,
            {"routes": 0o644, "keep-routes": 0o755},
            routes=[each for each in routed.routes(own, built) if each[1] not in reserved],
            own_pods=routed.pods_of(own, built),
            all_pods=built.pod_subnet,
            protocol=peers.MARK,
        )
    if probe and (network := tunnel.own_place(context)):
        part = service(layout.POD_NETWORK, {"keep-peers": 0o755}, python=context.facts.python)
        yield replace(part, files=[*part.files, *tunnel.files(context, built, network, probe)])
    if built.policy:
        yield service(
            layout.NETWORK_POLICY,
            {"keep-filtering": 0o755},
            bridge=layout.BRIDGE,
            queue=_ENFORCERS_QUEUE,
            tunnel_port=peers.PORTS[peers.VXLAN],
            is_ipv4=built.provider != "addon",
        )
    if host := context.control_plane:
        fronts = filter(None, [host.virtual_ip and f"https://{host.virtual_ip}:{layout.API_PORT}", host.endpoint])
        part = service(layout.RECOVERY, {"recover": 0o755}, python=context.facts.python, fronts=list(fronts))
        units = [
            File(
                f"{layout.UNITS}/{name}",
                render(f"kubelet/{name}.j2", folder=layout.CLUSTER_SERVICE_FILES),
                restarts=True,
            )
            for name in ("muster-snapshot.service", "muster-snapshot.timer")
        ]
        yield replace(part, files=[*part.files, *units, *recovery.program()])
    if context.control_plane and (virtual_ip := context.control_plane.virtual_ip):
        network = next(each for each in context.facts.networks if routed.address_of(each) in context.spec.node_ips)
        own = routed.address_of(network)
        yield service(
            layout.VIRTUAL_IP,
            {"keepalived.conf": 0o644, "api-ready": 0o755},
            virtual_ip=virtual_ip,
            router_id=int(IPv4Address(virtual_ip)) % 255 + 1,
            device=network["device"],
            address=own,
            peers=[address for address in built.addresses if address != own],
        )
