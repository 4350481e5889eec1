"""One unary gRPC call over a Unix socket.

A container runtime has no other interface, crictl is rarely installed, and a node has only the standard library.
So this speaks just enough HTTP/2 (RFC 9113), HPACK (RFC 7541) and protobuf: one connection for each call.
"""

from __future__ import annotations

import socket
import struct
from collections import defaultdict
from urllib.parse import unquote

from ..._errors import MusterError

#: Where containerd keeps Kubernetes' images. Only its own API asks for it.
NAMESPACE = "k8s.io"

Message = dict[int, list[bytes]]

_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _GO_AWAY, _WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
_END_STREAM = _ACK = 1
_END_HEADERS = 4
_INITIAL_WINDOW_SIZE = 4
_WINDOW = 1 << 30
# HPACK's Huffman code is canonical, so the symbols of each length fix it. A gRPC error holds printable ASCII only.
_SYMBOLS = {
    5: "012aceiost",
    6: " %-./3456789=A_bdfghlmnpru",
    7: ":BCDEFGHIJKLMNOPQRSTUVWYjkqvwxyz",
    8: "&*,;XZ",
    10: '!"()?',
    11: "'+|",
    12: "#>",
    13: "\0$@[]~",
    14: "^}",
    15: "<`{",
    19: "\\",
}


class RpcError(MusterError):
    """The runtime refused the call, or did not answer."""


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = shift = 0
    while True:
        number |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return number, at


def encode(number: int, value: bytes) -> bytes:
    """A text or message field."""
    size, length = len(value), b""
    while size > 0x7F:
        size, length = size >> 7, length + bytes([size & 0x7F | 0x80])
    return bytes([number << 3 | 2]) + length + bytes([size]) + value


def decode(data: bytes) -> Message:
    """The fields, by number. An integer is given as eight bytes, which sort as it does."""
    fields: Message = defaultdict(list)
    at = 0
    while at < len(data):
        tag, at = _varint(data, at)
        if tag & 7 in (1, 5):
            at += 8 if tag & 7 == 1 else 4
            continue
        size, at = _varint(data, at)
        if tag & 7 == 2:
            fields[tag >> 3].append(data[at : at + size])
            at += size
        else:
            fields[tag >> 3].append(size.to_bytes(8, "big"))
    return fields


def unhuffman(data: bytes) -> str:
    table, code, previous = {}, 0, 0
    for length, symbols in _SYMBOLS.items():
        code, previous = code << (length - previous), length
        for symbol in symbols:
            table[f"{code:0{length}b}"] = symbol
            code += 1
    text = bits = ""
    for bit in "".join(f"{byte:08b}" for byte in data):
        bits += bit
        if bits in table:
            text, bits = text + table[bits], ""
    return text


def literal_headers(block: bytes) -> dict[str, str]:
    """The headers whose names are spelt out. On a new connection, grpc-message always is."""
    at = 0

    def integer(mask: int) -> int:
        nonlocal at
        number, at = block[at] & mask, at + 1
        if number == mask:
            more, at = _varint(block, at)
            number += more
        return number

    def string() -> str:
        nonlocal at
        coded, size = block[at] & 0x80, integer(0x7F)
        at += size
        return unhuffman(block[at - size : at]) if coded else block[at - size : at].decode(errors="replace")

    headers = {}
    while at < len(block):
        if block[at] & 0x80:
            integer(0x7F)
        elif block[at] & 0xE0 == 0x20:
            integer(0x1F)
        else:
            name = "" if integer(0x3F if block[at] & 0x40 else 0x0F) else string()
            headers[name] = string()
    return headers


def _frame(kind: int, flags: int, stream: int, body: bytes) -> bytes:
    return len(body).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + body


def _request(method: str, message: bytes) -> bytes:
    headers = {":method": "POST", ":scheme": "http", ":path": method, ":authority": "localhost"}
    headers.update({"content-type": "application/grpc", "te": "trailers", "containerd-namespace": NAMESPACE})
    block = b"".join(
        bytes([0, len(name)]) + name.encode() + bytes([len(value)]) + value.encode() for name, value in headers.items()
    )
    return (
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
        + _frame(_SETTINGS, 0, 0, struct.pack(">HI", _INITIAL_WINDOW_SIZE, _WINDOW))
        + _frame(_WINDOW_UPDATE, 0, 0, struct.pack(">I", _WINDOW))
        + _frame(_HEADERS, _END_HEADERS, 1, block)
        + _frame(_DATA, _END_STREAM, 1, struct.pack(">BI", 0, len(message)) + message)
    )


def call(path: str, method: str, message: bytes = b"", timeout: float = 30) -> Message:
    body, headers = bytearray(), {}
    try:
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
            connection.settimeout(timeout)
            connection.connect(path)
            connection.sendall(_request(method, message))
            while len(head := replies.read(9)) == 9:
                kind, flags, content = head[3], head[4], replies.read(int.from_bytes(head[:3], "big"))
                if kind in (_SETTINGS, _PING) and not flags & _ACK:
                    connection.sendall(_frame(kind, _ACK, 0, content if kind == _PING else b""))
                elif kind == _DATA:
                    body += content
                elif kind == _HEADERS:
                    headers.update(literal_headers(content))
                if kind in (_RESET, _GO_AWAY) or (kind == _HEADERS and flags & _END_STREAM):
                    break
    except OSError as error:
        raise RpcError(f"{path}: {error.strerror or error}") from None
    except IndexError:
        raise RpcError(f"{path} does not speak gRPC") from None
    if headers.get("grpc-status") != "0":
        raise RpcError(unquote(headers.get("grpc-message") or f"{path} closed the connection"))
    return decode(bytes(body[5:]))
