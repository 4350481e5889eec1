"""What a host and its pods can reach. None of this leaves a change behind."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import socket
import struct
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from ..._clock import Deadline
from ..._errors import MusterError
from ..checks import pod_check
from ..record import HostRecord, locked

_A_RECORD, _INTERNET = 1, 1
_POD_TIMEOUT = 180


def _answers(address: str, port: int, timeout: float) -> bool:
    """A refusal counts, since nothing listens there yet. A firewall drops the packet, or says there is no route."""
    with socket.socket() as connection:
        connection.settimeout(timeout)
        return connection.connect_ex((address, port)) in (0, errno.ECONNREFUSED)


def answering(targets: Sequence[tuple[str, int, float]]) -> list[bool]:
    """For each address, port and timeout."""
    with ThreadPoolExecutor(16) as workers:
        return list(workers.map(lambda target: _answers(*target), targets))


def resolves(server: str, name: str) -> bool:
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    query = (
        os.urandom(2) + struct.pack(">5H", 0x0100, 1, 0, 0, 0) + labels + struct.pack(">B2H", 0, _A_RECORD, _INTERNET)
    )
    family = socket.AF_INET6 if ":" in server else socket.AF_INET
    with contextlib.suppress(OSError, struct.error), socket.socket(family, socket.SOCK_DGRAM) as connection:
        connection.settimeout(1)
        connection.connect((server, 53))
        connection.send(query)
        reply = connection.recv(512)
        flags, _questions, answers = struct.unpack(">3H", reply[2:8])
        return reply[:2] == query[:2] and not flags & 0xF and answers > 0
    return False


def silent_servers(servers: list[str], name: str, timeout: float) -> list[str]:
    """The DNS servers that have not resolved the name in time for a pod, whose traffic the host must forward."""
    with locked(), contextlib.ExitStack() as stack:
        record = HostRecord.load()
        try:
            # Where no pod can be started, the host asks in its place.
            namespace = stack.enter_context(pod_check.running_pod(record, _POD_TIMEOUT, lambda _: None, new_node=True))
        except MusterError as error:
            raise MusterError(f"The node {record.kubelet['node_name']} is Ready, but {error}.") from None
        # Only the thread that enters a namespace is in it.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(_silent_in, namespace, servers, name, timeout).result()


def _silent_in(namespace: str | None, servers: list[str], name: str, timeout: float) -> list[str]:
    if namespace:
        with open(namespace, "rb") as file:
            # os.setns came with Python 3.12.
            if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), 0):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), namespace)
    for _attempt in Deadline(timeout).attempts(longest=0.5):
        servers = [server for server in servers if not resolves(server, name)]
        if not servers:
            break
    return servers
