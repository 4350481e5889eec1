"""Tries whether the packets of a pod network get from other hosts to this one, before there is such a network.

Ansible visits only a few hosts at a time. So each first gets a process that keeps sending and listening, and is asked
what that has heard once all have one.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import socket
import time
from dataclasses import dataclass, field
from pathlib import Path

from ..._clock import Deadline
from ..._processes import started
from .. import system
from ..control_plane import trials

_HEARD = Path("/run/muster-paths.json")
_GREETING = b"muster.kube path from "
#: In seconds: between two packets, until every host has surely sent some, and until a silent one is given up.
_INTERVAL, _LEAST, _MOST = 0.1, 0.4, 5
_IP_TRANSPARENT, _ETH_P_IP = 19, 0x0800


@dataclass(frozen=True)
class PathRequest:
    address: str
    #: UDP.
    port: int
    #: By host's address: the source that its packets must have. For the routed network that is a pod's address.
    peers: dict[str, str]
    source: str
    #: The host's own firewall is still to be opened, so packets are read before it sees them.
    is_shut: bool
    #: After this many seconds, a process that nobody has asked ends.
    lifetime: int
    #: The addresses and TCP ports to connect to.
    connections: list[tuple[str, int]] = field(default_factory=list)
    begins: bool = True


def _listener(request: PathRequest) -> socket.socket:
    if not request.is_shut and request.source == request.address:
        listener = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        # The pod network of an earlier cluster may still have the port.
        with contextlib.suppress(OSError):
            listener.bind((request.address, request.port))
            return listener
        listener.close()
    return socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(_ETH_P_IP))


def _exchange(request: PathRequest) -> None:
    listener, sender, heard = _listener(request), socket.socket(socket.AF_INET, socket.SOCK_DGRAM), set[str]()
    sender.setsockopt(socket.IPPROTO_IP, _IP_TRANSPARENT, 1)
    sender.bind((request.source, 0))
    for _attempt in Deadline(request.lifetime).attempts(_INTERVAL, _INTERVAL):
        for peer in request.peers:
            with contextlib.suppress(OSError):
                sender.sendto(_GREETING + request.address.encode(), (peer, request.port))
        before, reading = len(heard), Deadline(_INTERVAL)
        while not reading.passed and select.select([listener], [], [], 0)[0]:
            packet, origin = listener.recvfrom(200)
            source = socket.inet_ntoa(packet[12:16]) if listener.family == socket.AF_PACKET else origin[0]
            if request.peers.get(peer := packet.partition(_GREETING)[2].rstrip(b"\0").decode("latin-1")) == source:
                heard.add(peer)
        if len(heard) > before:
            _note(os.getpid(), heard)


def _note(pid: int, heard: set[str]) -> None:
    draft = _HEARD.with_suffix(f".{os.getpid()}")
    draft.write_text(json.dumps([pid, pid and started(pid), sorted(heard)]))
    draft.replace(_HEARD)


def _end() -> list[str]:
    """Returns what was heard. The file stays, for another run that tries the same paths at the same time."""
    pid, start, heard = json.loads(system.read(str(_HEARD)) or "[0, 0, []]")
    if start and start == started(pid):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return list(heard)


def begin(request: PathRequest) -> None:
    _end()
    _note(0, set())
    ready, says_ready = os.pipe()
    if os.fork():
        os.close(says_ready)
        os.read(ready, 1)
        return
    try:
        os.setsid()
        # Ansible waits for as long as anything holds the module's output open.
        for descriptor in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        _note(os.getpid(), set())
        os.close(says_ready)
        _exchange(request)
    finally:
        os._exit(0)


def finish(request: PathRequest) -> dict[str, list[str] | list[bool]]:
    """The addresses of the hosts that were not heard, and whether each connection was answered."""
    deadline = Deadline(_MOST)
    answering = trials.answering([(address, port, _MOST) for address, port in request.connections])
    time.sleep(max(0, _LEAST - deadline.elapsed))
    for _attempt in deadline.attempts(longest=_INTERVAL):
        if set(request.peers) <= set(json.loads(system.read(str(_HEARD)) or "[[]]")[-1]):
            break
    return {"silent": sorted(set(request.peers) - set(_end())), "answering": answering}
