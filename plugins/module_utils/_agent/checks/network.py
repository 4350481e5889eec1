"""The checks that are made from inside a pod's network namespace. Each returns why it fails, or nothing."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import socket
import struct
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address

from ..._clock import Deadline

_TIMEOUT = 1
_DNS_PORT = 53
_A_RECORD, _AAAA_RECORD, _INTERNET = 1, 28, 1
_IP_MTU, _ECHO_REQUEST, _ECHO_REPLY = 14, 8, 0
_IP_HEADER, _ICMP_HEADER = 20, 8


def threads_in(pid: int) -> ThreadPoolExecutor:
    """They are in that process's network namespace, and so are the threads that they start."""

    def enter() -> None:
        with open(f"/proc/{pid}/ns/net", "rb") as file:
            # os.setns came with Python 3.12.
            if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), 0):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), file.name)

    return ThreadPoolExecutor(4, initializer=enter)


def connection_fault(address: str, port: int, timeout: float = _TIMEOUT) -> OSError | None:
    try:
        socket.create_connection((address, port), timeout).close()
    except OSError as error:
        return error
    return None


def service(address: str, port: int) -> str:
    fault = connection_fault(address, port)
    return f"a pod cannot connect to the Service at {address}:{port} ({fault.strerror or fault})" if fault else ""


def pods(peers: Mapping[str, str], *, every: bool) -> str:
    """`peers` has the node of each DNS pod, by its address. Any policy that lets DNS work leaves their port open."""
    with ThreadPoolExecutor(len(peers)) as threads:
        faults = dict(zip(peers, threads.map(_peer_fault, peers)))
    said = [f"{fault} from the pod {peer} on the node {peers[peer]}" for peer, fault in faults.items() if fault]
    return f"a pod gets {', and '.join(said[:3])}" if said and (every or len(said) == len(peers)) else ""


def _peer_fault(address: str) -> str:
    if connection_fault(address, _DNS_PORT):
        return "no answer"
    if ip_address(address).version == 6:
        return ""
    with socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP) as pings:
        pings.connect((address, 0))
        pings.settimeout(_TIMEOUT)
        mtu = pings.getsockopt(socket.IPPROTO_IP, _IP_MTU)
        # Where ICMP is filtered, neither is answered.
        is_too_big = not _is_echoed(pings, address, mtu - _IP_HEADER - _ICMP_HEADER) and _is_echoed(pings, address, 0)
    return f"small packets, and none of its MTU of {mtu} bytes," if is_too_big else ""


def _is_echoed(pings: socket.socket, address: str, size: int) -> bool:
    # All else is zero, so the checksum is that of the type alone.
    request = struct.pack(">BBH", _ECHO_REQUEST, 0, ~(_ECHO_REQUEST << 8) & 0xFFFF) + bytes(4 + size)
    with contextlib.suppress(OSError):
        pings.send(request)
        # Until it was connected, the socket also got the replies to the other threads' pings.
        for _attempt in Deadline(_TIMEOUT).attempts(first=0, longest=0):
            packet, sender = pings.recvfrom(1 << 16)
            reply = packet[_IP_HEADER:]
            if sender[0] == address and reply[0] == _ECHO_REPLY and len(reply) == len(request):
                return True
    return False


def dns(resolv_conf: str, expected: str, server: str = "") -> str:
    """The name is short, as clients write it. A resolver waits for the first server, so that one must answer."""
    name = "kubernetes.default.svc"
    server = server or "".join(re.findall(r"^nameserver +(\S+)", resolv_conf, re.MULTILINE)[:1])
    domains = " ".join(re.findall(r"^search +(.*)", resolv_conf, re.MULTILINE)).split()
    if not server:
        return "a pod's resolv.conf names no server"
    kinds = [_AAAA_RECORD if ":" in expected else _A_RECORD] if expected else [_A_RECORD, _AAAA_RECORD]
    try:
        answers = (_answer(server, f"{name}.{domain}", kind) for domain in domains for kind in kinds)
        answer = next(filter(None, answers), b"")
    except (OSError, struct.error):
        return f"a pod gets no answer from the DNS server at {server}"
    if not answer:
        return f"the DNS server at {server} does not know {name} under {', '.join(domains[:3]) or 'any domain'}"
    is_right = not expected or ip_address(expected).packed in answer
    return "" if is_right else f"the DNS server at {server} gives {name} another address than {expected}"


def _answer(server: str, name: str, kind: int) -> bytes:
    """What follows the question in the reply. Empty if the server has no such record."""
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.rstrip(".").split("."))
    query = os.urandom(2) + struct.pack(">5H", 0x0100, 1, 0, 0, 0) + labels + struct.pack(">B2H", 0, kind, _INTERNET)
    with socket.socket(socket.AF_INET6 if ":" in server else socket.AF_INET, socket.SOCK_DGRAM) as connection:
        connection.settimeout(_TIMEOUT)
        connection.connect((server, _DNS_PORT))
        connection.send(query)
        reply = connection.recv(512)
    flags, _questions, answers = struct.unpack(">3H", reply[2:8])
    return reply[len(query) :] if reply[:2] == query[:2] and not flags & 0xF and answers else b""
