"""Whether a cluster can move to the `routed` network, on which a node's pod range follows from its address."""

from __future__ import annotations

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network

from ..._cluster.built import BuiltCluster
from ..._errors import InputError
from ..._host import routed
from ..._pod_network import peers
from ..._pool.model import Node
from ..config.spec import OPTION


def refuse_unfit_nodes(built: BuiltCluster, nodes: Iterable[Node]) -> None:
    for node in nodes if built.provider == peers.ROUTED else ():
        peer = peers.announced(node.annotations, built.pod_subnet)
        if not (peer and peer.address):
            continue
        if IPv4Address(peer.address) not in IPv4Network(built.node_subnet):
            cause = f"needs every node on the one subnet {built.node_subnet}, and {node.name} has {peer.address}"
        elif peer.pods != (needed := routed.pods_of(peer.address, built)):
            cause = f"would give {node.name} the pod range {needed}, and it has {peer.pods}"
        else:
            continue
        raise InputError(f"{OPTION}.network.provider", f"routed {cause}. Set it back, or retire that node first.")
