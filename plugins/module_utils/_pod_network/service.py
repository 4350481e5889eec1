"""The service muster-pod-network. One thread follows the Nodes, and the other keeps the kernel in line with them."""

from __future__ import annotations

import contextlib
import json
import os
import random
import shutil
import socket
import sys
import threading
import time
from dataclasses import dataclass, replace
from pathlib import Path

from . import bridge, kernel, peers
from .commands import Failure, say
from .nodes import Expired, Node, Nodes
from .peers import ANNOTATION, ROUTED, Peer
from .providers import BY_NAME, STATE_DIR, write_private

#: The last known peers and this node's range, with which the network comes back while the API is down.
_STATE, _FORMAT = STATE_DIR / "peers.json", 1
#: In seconds: between two looks at the kernel, and before a failed request is tried again, at first and at most.
_LOOK, _FIRST_PAUSE, _LONGEST_PAUSE = 3, 0.2, 5
_LISTS_A_SECOND = 20


@dataclass(frozen=True)
class Settings:
    provider: str
    node: str
    address: str
    pod_subnet: str
    preferred_range: str
    #: Where nodes that announce nothing have the ranges of the routed network. Empty if there can be none.
    routed_subnet: str
    #: The API server, and the files of the kubelet's credential.
    probe: dict[str, str]


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.nodes = settings, Nodes(settings.probe)
        self.uplink = kernel.uplink_of(settings.address)
        self.key = BY_NAME[settings.provider].public_key()
        #: By node name. It is replaced and never changed, since both threads read it.
        self.others: dict[str, Peer] = {}
        self.pods = bridge.current_range()
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads(_STATE.read_text())
            self.pods, self.others = stored["pods"], {name: Peer(*each) for name, each in stored["peers"].items()}
        self.pods = self.pods if peers.is_a_range(self.pods, settings.pod_subnet) else ""
        #: What this node's own Node says. None if that is nothing, or there is no such Node.
        self.announced: Peer | None = None
        self.news = threading.Event()

    def own(self, pods: str) -> Peer:
        return Peer(pods, self.settings.address, self.settings.provider, self.uplink.mtu, self.key)

    def _note(self, node: Node, into: dict[str, Peer]) -> None:
        settings, name = self.settings, node["metadata"]["name"]
        annotations = node["metadata"].get("annotations") or {}
        if name == settings.node:
            self.announced = peers.announced(annotations, settings.pod_subnet)
        # A tunnel's peer whose annotation was removed must not be sent anything in clear.
        elif ANNOTATION not in annotations and name in self.others and self.others[name].provider != ROUTED:
            into[name] = self.others[name]
        elif peer := peers.of_node(node, settings.pod_subnet, settings.routed_subnet):
            into[name] = peer

    def _know(self, others: dict[str, Peer]) -> None:
        if others != self.others:
            self.others = others
            self.news.set()

    def _list(self) -> set[str]:
        """Returns the ranges that other nodes have, or ask for."""
        others, self.announced = dict[str, Peer](), None
        for node in self.nodes.list():
            self._note(node, others)
        self._know(others)
        return {each.pods for each in others.values()}

    def claim(self) -> None:
        """It asks for a range, and then reads all Nodes again. Of two that ask at once, at least one sees the other."""
        settings, taken = self.settings, self._list()
        had = self.announced.pods if self.announced and self.announced.address else ""
        wishes = (had, self.pods, settings.preferred_range)
        # What a Node has announced stays its own, whoever asks for it.
        pods = peers.free_range(wishes, taken - {had}, settings.pod_subnet, random.randrange(1 << 16))
        if not pods:
            raise Failure(
                f"Other Nodes have every range of {settings.pod_subnet}. Delete those that are gone for good."
            )
        if pods != had:
            self.nodes.announce(settings.node, Peer(pods))
            if pods in self._list():
                raise Failure(f"Another node asks for {pods} too.")
        self.pods = pods
        self.news.set()
        if self.announced != self.own(pods):
            self.nodes.announce(settings.node, self.own(pods))
            self.announced = self.own(pods)
        say(f"This node's pods are in {pods}.")

    def _follow(self) -> None:
        """Until this node's own announcement is no longer true."""
        while self.announced == self.own(self.pods):
            for node, is_deleted in self.nodes.changes():
                others, name = dict(self.others), node["metadata"]["name"]
                others.pop(name, None)
                if not is_deleted:
                    self._note(node, others)
                self._know(others)
                if name == self.settings.node and (is_deleted or self.announced != self.own(self.pods)):
                    return

    def follow_the_nodes(self) -> None:
        pause, must_list = _FIRST_PAUSE, True
        while True:
            try:
                if must_list:
                    self.claim()
                pause, must_list = _FIRST_PAUSE if must_list else pause, False
                self._follow()
                must_list = True
            except Expired:
                # Every node hears this at once when an API server restarts.
                must_list = True
                time.sleep(random.uniform(0, len(self.others) / _LISTS_A_SECOND))
            except Failure as error:
                say(error)
            # A new node waits for its kubelet to register, and must then be quick.
            pause = min(pause * 1.5, _LONGEST_PAUSE if self.pods else 1)
            time.sleep(random.uniform(pause / 2, pause))

    def apply(self) -> tuple[int, int] | None:
        """Returns how the kernel looks then, unless something has removed a route already."""
        settings, pods, others = self.settings, self.pods, self.others
        self.uplink = kernel.uplink_of(settings.address)
        # With no range yet, the link is made all the same, to see that the host can have it.
        own = self.own(pods or settings.preferred_range)
        routes = kernel.apply(own, others.values() if pods else (), self.uplink, settings.pod_subnet)
        if pods:
            known = {name: list(vars(peer).values()) for name, peer in others.items()}
            text = json.dumps({"format": _FORMAT, "pods": pods, "peers": known})
            if not _STATE.exists() or _STATE.read_text() != text:
                write_private(_STATE, text)
            bridge.serve(pods, kernel.pod_mtu(own))
        seen = kernel.look(self.uplink)
        return seen if seen[0] == routes else None

    def run(self) -> None:
        """A host that cannot have the network at all fails here, before systemd counts the service as started."""
        seen = self.apply()
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.sendto(b"READY=1", os.environ["NOTIFY_SOCKET"].replace("@", "\0", 1))
        follower = threading.Thread(target=self.follow_the_nodes, daemon=True)
        follower.start()
        while follower.is_alive():
            is_news = self.news.wait(_LOOK)
            self.news.clear()
            try:
                if is_news or kernel.look(self.uplink) != seen or (self.pods and not bridge.CNI_CONFIG.exists()):
                    # If this fails, the next look differs.
                    seen = None
                    seen = self.apply()
                # The other thread would notice a new MTU only when its watch ends.
                if (said := self.announced) and said.address and said.mtu != self.uplink.mtu:
                    self.nodes.announce(self.settings.node, replace(said, mtu=self.uplink.mtu))
            except (Failure, OSError) as error:
                say(error)
        raise Failure("It no longer follows the Nodes.")


def remove(settings: Settings) -> None:
    """If the node stays in the cluster, it is on the routed network from now on, and its peers must hear of that."""
    bridge.CNI_CONFIG.unlink(missing_ok=True)
    with contextlib.suppress(Failure):
        service = Service(settings)
        bridge.set_mtu(service.uplink.mtu)
        for _attempt in range(5 if service.pods and Path(settings.probe["cert_file"]).exists() else 0):
            with contextlib.suppress(Failure):
                service.nodes.announce(settings.node, replace(service.own(service.pods), provider=ROUTED, key=""))
                break
            time.sleep(1)
    kernel.remove()
    shutil.rmtree(STATE_DIR, ignore_errors=True)


def main(settings_file: str, verb: str) -> None:
    settings = Settings(**json.loads(Path(settings_file).read_text()))
    try:
        remove(settings) if verb == "stop" else Service(settings).run()
    except Failure as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
