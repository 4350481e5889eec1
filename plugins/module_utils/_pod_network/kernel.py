"""Gives the kernel the links, routes and rules that lead to a node's peers. They outlast this process."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable
from pathlib import Path

from . import rules
from .commands import Failure, attempt, batch, run
from .peers import MARK, VXLAN, Peer, by_provider
from .providers import BY_NAME, Provider, Uplink


def uplink_of(address: str) -> Uplink:
    for link in json.loads(run(f"ip -4 -json address show to {address}/32")):
        if "ifname" in link:
            return Uplink(link["ifname"], link["mtu"])
    raise Failure(f"This host does not have the address {address}. If it has changed, run muster.kube.site.")


def pod_mtu(own: Peer) -> int:
    return own.mtu - BY_NAME[own.provider].overhead


def _bring_up(provider: Provider, own: Peer, uplink: Uplink) -> None:
    """The link's alias says what it was made for."""
    link, made_for = provider.link, f"{own.address},{own.pods}"
    alias = Path(f"/sys/class/net/{link}/ifalias")
    if not alias.exists() or alias.read_text().strip() != made_for:
        attempt(f"ip link delete {link}")
        provider.create(own, uplink)
    settings = f"group {MARK} alias {made_for} mtu {own.mtu - provider.overhead}"
    run("ip -batch -", [f"link set {link} {settings} up", f"address replace {own.gateway}/32 dev {link}"])


def apply(own: Peer, others: Iterable[Peer], uplink: Uplink, pod_subnet: str) -> int:
    """Returns how many routes that takes."""
    reached = by_provider(own, others)
    rules.write(own, reached[VXLAN], pod_subnet)
    # What is meant for a pod must never leave by the default route, in clear.
    routes = {pod_subnet: f"unreachable {pod_subnet} metric 1000 proto {MARK}"}
    for name, provider in BY_NAME.items():
        if provider.link and (name == own.provider or reached[name]):
            _bring_up(provider, own, uplink)
            provider.connect(own, reached[name])
        elif provider.link and Path(f"/sys/class/net/{provider.link}").exists():
            run(f"ip link delete {provider.link}")
        for peer in reached[name]:
            mtu = f" mtu {peer.mtu - provider.overhead}" if 0 < peer.mtu < own.mtu else ""
            routes[peer.pods] = f"{peer.pods} {provider.way_to(peer, own, uplink)}{mtu} proto {MARK}"
    stale = {each["dst"] for each in json.loads(run(f"ip -4 -json route show proto {MARK}"))} - set(routes)
    batch(
        "ip",
        [
            *(f"route delete {each} proto {MARK}" for each in stale),
            *(f"route replace {each}" for each in routes.values()),
        ],
    )
    return len(routes)


def look(uplink: Uplink) -> tuple[int, int]:
    """How many routes there are, and a hash of all that a lost link, a network manager or a firewall may change."""
    asked = [f"route show proto {MARK}", "neighbour show nud permanent", f"link show group {MARK}"]
    routes, *others = (attempt(f"ip -4 {each}") or "" for each in asked)
    with contextlib.suppress(OSError):
        others.append(Path(f"/sys/class/net/{uplink.name}/mtu").read_text())
    return routes.count("\n"), hash((routes, *others, *rules.listing()))


def remove() -> None:
    attempt(f"ip -4 route flush proto {MARK}")
    for link in filter(None, (provider.link for provider in BY_NAME.values())):
        attempt(f"ip link delete {link}")
    rules.remove()
