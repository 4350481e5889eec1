"""The iptables rules: pods' traffic is masqueraded as it leaves the cluster, and only nodes may send VXLAN packets."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from .commands import attempt, run
from .peers import PORTS, VXLAN, Peer

#: The nodes are spread over this many chains by the end of their address, so that a packet meets few rules.
_GROUPS = 32
_TUNNEL = f"-p udp --dport {PORTS[VXLAN]}"
#: The table, and the rule that leads to a chain of ours. A drop in mangle stands whatever the host's firewall accepts.
_JUMPS = (
    ("nat", "POSTROUTING -j MUSTER-MASQUERADE"),
    ("mangle", f"INPUT {_TUNNEL} -j MUSTER-VXLAN"),
    ("mangle", f"FORWARD {_TUNNEL} -j MUSTER-VXLAN-FORWARD"),
)
_CHAINS = {
    "nat": ["MUSTER-MASQUERADE"],
    "mangle": ["MUSTER-VXLAN", "MUSTER-VXLAN-FORWARD", *(f"MUSTER-VXLAN-{group}" for group in range(_GROUPS))],
}


def _rules(own: Peer, peers: Iterable[Peer], pod_subnet: str) -> Iterator[str]:
    groups: dict[int, list[str]] = {}
    for peer in peers:
        groups.setdefault(int(peer.address.rpartition(".")[2]) % _GROUPS, []).append(peer.address)
    yield from ("*nat", *(f":{chain} - [0:0]" for chain in _CHAINS["nat"]))
    yield from (f"-A MUSTER-MASQUERADE -s {own.pods} ! -d {pod_subnet} -j MASQUERADE", "COMMIT")
    yield from ("*mangle", *(f":{chain} - [0:0]" for chain in _CHAINS["mangle"]))
    for group, addresses in groups.items():
        yield f"-A MUSTER-VXLAN -s 0.0.0.{group}/0.0.0.{_GROUPS - 1} -g MUSTER-VXLAN-{group}"
        yield from (f"-A MUSTER-VXLAN-{group} -s {address} -j RETURN" for address in addresses)
        yield f"-A MUSTER-VXLAN-{group} -j DROP"
    # A pod's packet would be masqueraded, and pass for the node's.
    yield from ("-A MUSTER-VXLAN -j DROP", f"-A MUSTER-VXLAN-FORWARD -s {own.pods} ! -d {pod_subnet} -j DROP", "COMMIT")


def write(own: Peer, vxlan_peers: Iterable[Peer], pod_subnet: str) -> None:
    run("iptables-restore --wait 5 --noflush", _rules(own, vxlan_peers, pod_subnet))
    for table, rule in _JUMPS:
        if attempt(f"iptables --wait 5 -t {table} -C {rule}") is None:
            run(f"iptables --wait 5 -t {table} -A {rule}")


def listing() -> list[str | None]:
    """Changes when a firewall's reload has removed any."""
    return [attempt(f"iptables --wait 5 -t {each}") for each in ("nat -S POSTROUTING", "mangle -S")]


def remove() -> None:
    for table, rule in _JUMPS:
        attempt(f"iptables --wait 5 -t {table} -D {rule}")
    for table, chains in _CHAINS.items():
        lines = [
            f"*{table}",
            *(f":{chain} - [0:0]" for chain in chains),
            *(f"-X {chain}" for chain in chains),
            "COMMIT",
        ]
        attempt("iptables-restore --wait 5 --noflush", lines)
