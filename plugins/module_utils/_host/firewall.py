"""Opens a host's firewalls to the other nodes and to pods, and to nobody else."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, collapse_addresses, ip_network
from typing import Any

from .._agent import layout
from .._agent.model import Facts
from .._pod_network import peers
from . import routed, tunnel
from .context import HostContext
from .model import HostPlan
from .parts import File, Render, WantedPart
from .reading import Findings

Subnet = IPv4Network | IPv6Network
#: By protocol. One with no ports is opened whole.
Ports = dict[str, tuple[int, ...]]

_CONTROL_PLANE = (2379, 2380, layout.API_PORT)
#: Of Flannel, Calico and Cilium: BGP, health checks and Typha; VXLAN, Geneve and WireGuard; IP-in-IP.
_POD_NETWORKS: Ports = {"tcp": (179, 4240, 5473), "udp": (4789, 6081, 8472, 51820, 51821, 51871), "4": ()}
_VRRP = "112"
#: Without it, every speaker of muster_cluster.load_balancer would take the others for dead, and answer too.
_MEMBERLIST = 7946
_FIREWALLD = "/etc/firewalld/policies"


@dataclass(frozen=True)
class Opening:
    source: Subnet
    protocol: str
    ports: tuple[int, ...]


@dataclass(frozen=True)
class Passage:
    """Traffic that the host forwards."""

    #: None is anywhere. With no source, only replies pass, and what a Service or a host port has sent to a pod.
    source: Subnet | None
    target: Subnet | None
    version: int


def shutting(facts: Facts, hook: str) -> list[str]:
    """The firewalls that shut `input`, or `forward`."""
    return [name for name, hooks in facts.firewalls.items() if hook in hooks]


def _merged(written: Iterable[str]) -> list[Subnet]:
    subnets = [ip_network(each, strict=False) for each in written if each]
    return [
        *collapse_addresses(each for each in subnets if isinstance(each, IPv4Network)),
        *collapse_addresses(each for each in subnets if isinstance(each, IPv6Network)),
    ]


def _nodes(context: HostContext, noted: dict[str, Any]) -> list[str]:
    """A private subnet stands for the nodes that will join later. A public one holds strangers."""
    built, networks = context.built, context.facts.networks
    if built and built.provider == peers.ROUTED:
        return [built.node_subnet]
    own = [each for each in networks if routed.address_of(each) in context.spec.node_ips]
    subnets = map(routed.subnet_of, own or [each for each in networks if each["default"]])
    later = [built.node_subnet] if built and built.node_subnet else [str(e) for e in subnets if not e.is_global]
    known = (context.cluster and context.cluster.node_addresses) or noted.get("nodes", [])
    first = context.control_plane.first_workers if context.control_plane else []
    return [*later, *known, *first, *(built.addresses if built else ())]


def _pods(context: HostContext, noted: dict[str, Any]) -> list[str]:
    if context.built:
        return context.built.pod_subnet.split(",")
    return list((context.cluster and context.cluster.pod_subnets) or noted.get("pods", []))


def _is_built_in(context: HostContext) -> bool:
    return bool(routed.own_place(context) or tunnel.own_place(context))


def _openings(
    context: HostContext, kubelet_port: int, nodes: list[Subnet], pods: list[Subnet], controller: str | None
) -> Iterator[Opening]:
    plane = context.control_plane
    ports: Ports = {} if _is_built_in(context) else dict(_POD_NETWORKS)
    ports["tcp"] = (*ports.get("tcp", ()), kubelet_port, *(_CONTROL_PLANE if plane else ()))
    for protocol in ("tcp", "udp") if context.built else ():
        ports[protocol] = (*ports.get(protocol, ()), _MEMBERLIST)
    if plane and plane.virtual_ip:
        ports[_VRRP] = ()
    for source in nodes:
        yield from (Opening(source, protocol, tuple(sorted({*each}))) for protocol, each in ports.items())
    if context.built and context.built.has_tunnels:
        # A node that joins later must get in at once. The pod network itself takes packets from nodes only.
        own = {peers.PORTS[peers.VXLAN], peers.PORTS[context.built.provider]}
        yield Opening(ip_network("0.0.0.0/0"), "udp", tuple(sorted(own)))
    for source in pods:
        yield Opening(source, "tcp", tuple(sorted({kubelet_port, *([layout.API_PORT] if plane else [])})))
    if controller and not any(ip_network(controller).overlaps(each) for each in nodes):
        yield Opening(ip_network(controller), "tcp", (layout.API_PORT,))


def _passages(nodes: list[Subnet], pods: list[Subnet]) -> Iterator[Passage]:
    for subnet in pods:
        yield Passage(subnet, None, subnet.version)
        yield from (Passage(each, subnet, subnet.version) for each in nodes if each.version == subnet.version)
        yield Passage(None, subnet, subnet.version)


def _ufw_rules(openings: list[Opening], passages: list[Passage]) -> list[str]:
    """As `ufw_rules` of the host's facts spells them. The service does what ufw has no words for."""

    def named(subnet: Subnet | None) -> str:
        if not (subnet and subnet.prefixlen):
            return "any"
        return str(subnet.network_address if subnet.num_addresses == 1 else subnet)

    return [
        *(
            f"allow proto {each.protocol} from {named(each.source)} to any port {','.join(map(str, each.ports))}"
            for each in openings
            if each.ports
        ),
        *(f"route allow from {named(each.source)} to {named(each.target)}" for each in passages if each.source),
    ]


def wanted(plan: HostPlan, context: HostContext, render: Render, findings: Findings) -> WantedPart | None:
    """A node of a built-in pod network always has it, since Docker, say, may stop all forwarding at any time."""
    facts, given = context.facts, context.spec.firewall
    shut = facts.firewalls
    if given is None or context.spec.standalone or not (shut or _is_built_in(context)):
        return None
    noted = facts.parts[layout.FIREWALL]["notes"] if layout.FIREWALL in facts.parts else {}
    nodes = _merged(given.get("nodes") or _nodes(context, noted))
    pods = _merged(given.get("pods") or _pods(context, noted))
    if not (context.notes or facts.foreign) and "ip" not in facts.missing_tools:
        findings.problems += _unknowns(facts, nodes, pods)
    inputs = shutting(facts, "input")
    # The first one is kept, or two controllers would take the port from each other.
    controller = noted.get("controller", facts.ssh_client) if context.control_plane and inputs else None
    openings = list(_openings(context, plan.config["port"], nodes, pods, controller)) if inputs else []
    passages = list(_passages(nodes, pods))
    by_iptables = [each for each in openings if "iptables" in inputs or ("ufw" in inputs and not each.ports)]
    chains = {name.removeprefix("nft "): hooks[0] for name, hooks in shut.items() if name.startswith("nft ")}
    texts = {
        layout.KEEP_OPEN: render(
            "kubelet/keep-open.j2", by_iptables=by_iptables, openings=openings, passages=passages, chains=chains
        ),
        f"{layout.UNITS}/{layout.FIREWALL}.service": render(
            "kubelet/muster-firewall.service.j2", script=layout.KEEP_OPEN
        ),
    }
    rules = _ufw_rules(openings, passages) if "ufw" in shut else []
    if rules:
        texts[layout.UFW_RULES] = render("kubelet/ufw-rules.j2", rules=rules)
    if "firewalld" in shut:
        policy = "kubelet/firewalld-policy.xml.j2"
        texts[f"{_FIREWALLD}/muster-input.xml"] = render(policy, to="HOST", openings=openings, passages=[])
        texts[f"{_FIREWALLD}/muster-forward.xml"] = render(policy, to="ANY", openings=[], passages=passages)
    files = [File(path, text, 0o755 if path == layout.KEEP_OPEN else 0o644, True) for path, text in texts.items()]
    lacks_rules = not set(rules) <= set(facts.ufw_rules)
    is_laid = all(file.path in facts.files and facts.files[file.path]["digest"] == file.digest for file in files)
    if shut and (lacks_rules or not is_laid):
        plan.mends.append(f"open the firewall ({', '.join(shut)}) to {', '.join(map(str, [*nodes, *pods]))}")
        plan.restart += [f"{layout.FIREWALL}.service"] if is_laid else []
    notes = {"nodes": list(map(str, nodes)), "pods": list(map(str, pods))}
    return WantedPart(layout.FIREWALL, files, {**notes, **({"controller": controller} if controller else {})})


def _unknowns(facts: Facts, nodes: list[Subnet], pods: list[Subnet]) -> Iterator[str]:
    for hook, key, known in (("input", "nodes", nodes), ("forward", "pods", pods)):
        if not known and (names := shutting(facts, hook)):
            yield (
                f"kubelet_firewall: {names[0]} would stop the traffic of the cluster's {key}, whose addresses the "
                f"cluster does not tell. Set kubelet_firewall: {{{key}: [SUBNET]}}, or false if your rules let it pass."
            )
