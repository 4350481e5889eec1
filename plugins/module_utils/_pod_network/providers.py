"""The three ways to another node's pods. Each makes its own link, and says how a route uses it."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .commands import Failure, attempt, batch, run
from .peers import MARK, PORTS, ROUTED, VXLAN, WIREGUARD, Peer

STATE_DIR = Path("/var/lib/muster-pod-network")


@dataclass(frozen=True)
class Uplink:
    """The interface that has the node's address."""

    name: str
    mtu: int


class Provider:
    #: Of a tunnel: its link, and how many bytes it adds to a packet.
    link, overhead = "", 0

    def public_key(self) -> str:
        return ""

    def create(self, own: Peer, uplink: Uplink) -> None:
        """Makes the link, which does not exist."""

    def connect(self, own: Peer, peers: Sequence[Peer]) -> None:
        """Tells the link, which is up, of these peers and of no others."""

    def way_to(self, peer: Peer, own: Peer, uplink: Uplink) -> str:
        """The words of a route."""
        raise NotImplementedError


class Routed(Provider):
    def way_to(self, peer: Peer, own: Peer, uplink: Uplink) -> str:
        return f"via {peer.address} dev {uplink.name} onlink"


class Vxlan(Provider):
    link, overhead = "muster-vxlan", 50

    @staticmethod
    def _mac(peer: Peer) -> str:
        return "02:6b:" + ":".join(f"{int(part):02x}" for part in peer.gateway.split("."))

    def create(self, own: Peer, uplink: Uplink) -> None:
        # systemd would change an address that was not given here.
        settings = f"id {MARK} local {own.address} dstport {PORTS[VXLAN]} nolearning"
        run(f"ip link add {self.link} address {self._mac(own)} type vxlan {settings}")
        if Path(f"/sys/class/net/{uplink.name}/device/driver").resolve().name == "vmxnet3":
            # VMware's adapter gets the inner checksums wrong.
            run(f"ethtool --offload {self.link} tx-checksum-ip-generic off")

    def connect(self, own: Peer, peers: Sequence[Peer]) -> None:
        gateways, macs = {peer.gateway for peer in peers}, set(map(self._mac, peers))
        neighbours = [line.split()[0] for line in run(f"ip -4 neighbour show dev {self.link}").splitlines()]
        entries = [line.split()[0] for line in run(f"bridge fdb show dev {self.link}").splitlines()]
        batch(
            "ip",
            [
                *(f"neighbour delete {each} dev {self.link}" for each in neighbours if each not in gateways),
                *(f"neighbour replace {e.gateway} lladdr {self._mac(e)} dev {self.link} nud permanent" for e in peers),
            ],
        )
        batch(
            "bridge",
            [
                *(f"fdb delete {each} dev {self.link}" for each in entries if each not in macs),
                *(f"fdb replace {self._mac(each)} dev {self.link} dst {each.address}" for each in peers),
            ],
        )

    def way_to(self, peer: Peer, own: Peer, uplink: Uplink) -> str:
        return f"via {peer.gateway} dev {self.link} onlink src {own.gateway}"


class WireGuard(Provider):
    link, overhead = "muster-wg", 80
    _KEY = STATE_DIR / "wireguard.key"

    def _private_key(self) -> str:
        if not self._KEY.exists():
            write_private(self._KEY, run("wg genkey"))
        return self._KEY.read_text().strip()

    def public_key(self) -> str:
        return run("wg pubkey", [self._private_key()]).strip()

    def create(self, own: Peer, uplink: Uplink) -> None:
        if attempt(f"ip link add {self.link} type wireguard") is not None:
            return
        if not shutil.which("wireguard-go"):
            raise Failure("The kernel has no WireGuard. Boot one that has it, or install wireguard-go.")
        run(f"wireguard-go {self.link}")

    def connect(self, own: Peer, peers: Sequence[Peer]) -> None:
        port = PORTS[WIREGUARD]
        lines = ["[Interface]", f"PrivateKey={self._private_key()}", f"ListenPort={port}"]
        for peer in peers:
            lines += ["[Peer]", f"PublicKey={peer.key}", f"AllowedIPs={peer.pods}", f"Endpoint={peer.address}:{port}"]
        # Unlike setconf, this keeps the sessions.
        run(f"wg syncconf {self.link} /dev/stdin", lines)

    def way_to(self, peer: Peer, own: Peer, uplink: Uplink) -> str:
        return f"dev {self.link} src {own.gateway}"


BY_NAME: dict[str, Provider] = {ROUTED: Routed(), VXLAN: Vxlan(), WIREGUARD: WireGuard()}


def write_private(path: Path, text: str) -> None:
    """Whole or not at all, also across a power cut. The runtime loads no file with the draft's ending."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_suffix(".draft")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
