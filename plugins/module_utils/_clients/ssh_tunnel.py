"""Reaches a server through `ssh -W`. A proxy on loopback hands each connection to ssh, so helm can use it too."""

from __future__ import annotations

import base64
import contextlib
import functools
import hmac
import os
import secrets
import socket
import subprocess
import tempfile
import threading

#: A login through a jump host takes longer than a connection, and ssh's own limit should be the one that is met.
LOGIN_TIMEOUT = 30
_REQUEST_TIMEOUT = 5
_LONGEST_REQUEST = 8192


class Tunnel:
    """Whatever address a client asks for, it gets the one in the command. The password keeps other users out."""

    def __init__(self, command: tuple[str, ...]) -> None:
        self._command = command
        self._listener = socket.create_server(("127.0.0.1", 0))
        login = f"muster:{secrets.token_hex(16)}"
        self._credentials = base64.b64encode(login.encode())
        self.url = f"http://{login}@127.0.0.1:{self._listener.getsockname()[1]}"
        #: What ssh said when it last failed.
        self.complaint = ""
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        while True:
            threading.Thread(target=self._relay, args=(self._listener.accept()[0],), daemon=True).start()

    def _relay(self, client: socket.socket) -> None:
        with contextlib.suppress(OSError), client, tempfile.TemporaryFile() as said:
            if not self._admits(client):
                client.sendall(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
                return
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            client.settimeout(None)
            try:
                # It ends when either side closes the connection.
                if subprocess.call(self._command, stdin=client.fileno(), stdout=client.fileno(), stderr=said):
                    said.seek(0)
                    self.complaint = " ".join(said.read().decode(errors="replace").split())[-300:].rstrip(".")
            except OSError as error:
                self.complaint = f"{self._command[0]}: {error.strerror}"
            # ssh's shared connection may hold a copy of the socket.
            client.shutdown(socket.SHUT_RDWR)

    def _admits(self, client: socket.socket) -> bool:
        client.settimeout(_REQUEST_TIMEOUT)
        request = b""
        while b"\r\n\r\n" not in request and len(request) < _LONGEST_REQUEST and (more := client.recv(1024)):
            request += more
        return any(hmac.compare_digest(word, self._credentials) for word in request.split())


def tunnel(command: tuple[str, ...]) -> Tunnel:
    """A fork gets its own, since it has none of its parent's threads."""
    return _of_the_process(os.getpid(), command)


@functools.cache
def _of_the_process(_pid: int, command: tuple[str, ...]) -> Tunnel:
    return Tunnel(command)
