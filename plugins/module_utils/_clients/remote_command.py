"""Runs a command in a container, as `kubectl exec` does, with its input and output as streams."""

from __future__ import annotations

import base64
import contextlib
import json
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from .. import _releases as releases
from .._errors import MusterError
from .kubernetes import Cluster, Unreachable, path

# Version 5 adds only the closing of stdin, and Kubernetes 1.29 lacks it.
_PROTOCOL = "v4.channel.k8s.io"
_STDIN, _STDOUT, _STDERR, _STATUS = range(4)
#: Of the output that the caller does not take as it comes, only so much is kept.
_MOST_KEPT = 1 << 14


class CutShort(Unreachable):
    """The stream ended before the command's exit code came."""


@dataclass(frozen=True)
class Finished:
    rc: int
    stdout: str
    stderr: str


@dataclass(frozen=True)
class Container:
    cluster: Cluster
    namespace: str
    pod: str
    name: str

    def run(
        self,
        command: Sequence[str],
        *,
        silence: float,
        stdin: Iterable[bytes] | None = None,
        stdout: Callable[[bytes], None] | None = None,
    ) -> Finished:
        """Nothing tells the command that `stdin` has ended, so it must know how much to read."""
        from websocket import ABNF, WebSocket, WebSocketException

        query = {
            "container": self.name,
            "command": command,
            "stdin": stdin and "true",
            "stdout": "true",
            "stderr": "true",
        }
        headers = {
            "Connection": "Upgrade",
            "Upgrade": "websocket",
            "Sec-WebSocket-Version": "13",
            "Sec-WebSocket-Key": base64.b64encode(os.urandom(16)).decode(),
            "Sec-WebSocket-Protocol": _PROTOCOL,
        }
        kept = dict.fromkeys((_STDOUT, _STDERR, _STATUS), b"")
        where = path("pods", self.pod, namespace=self.namespace, sub="exec")
        with self.cluster.upgraded(where, query, headers, silence=silence) as connection:
            link = WebSocket(enable_multithread=False, skip_utf8_validation=True)
            link.sock, link.connected = connection, True  # type: ignore[assignment]
            # A command that has stopped reading may still have said why.
            with contextlib.suppress(WebSocketException, ConnectionError):
                for chunk in stdin or ():
                    link.send_binary(bytes([_STDIN]) + chunk)
            while not kept[_STATUS]:
                try:
                    opcode, data = link.recv_data()
                except (WebSocketException, OSError) as error:
                    raise self._cut(error) from None
                if opcode == ABNF.OPCODE_CLOSE:
                    raise self._cut("it was closed")
                if stdout and data[:1] == bytes([_STDOUT]):
                    stdout(data[1:])
                elif data and data[0] in kept:
                    kept[data[0]] = (kept[data[0]] + data[1:])[-_MOST_KEPT:]
        return Finished(self._rc(kept[_STATUS]), *(kept[each].decode(errors="replace") for each in (_STDOUT, _STDERR)))

    def _cut(self, cause: object) -> CutShort:
        return CutShort(f"The stream of pod {self.pod} was cut short: {cause}")

    def _rc(self, reported: bytes) -> int:
        try:
            status = dict(json.loads(reported))
        except (TypeError, ValueError):
            raise self._cut("its last message is damaged") from None
        if status.get("status") == "Success":
            return 0
        for cause in (status.get("details") or {}).get("causes") or ():
            if cause.get("reason") == "ExitCode":
                return int(cause["message"])
        raise self._cut(status.get("message"))


def refuse_without_permission(cluster: Cluster, namespace: str, why: str) -> None:
    """A WebSocket is opened with GET. From Kubernetes 1.35 on, it needs `create` as well."""
    try:
        import websocket  # noqa: F401
    except ImportError:
        raise MusterError(
            f"{why} the Python package websocket-client. Install it: pip install websocket-client"
        ) from None
    for verb in ("get",) if releases.has(cluster.version(), "exec with the verb get alone") else ("get", "create"):
        asked = {"namespace": namespace, "verb": verb, "resource": "pods", "subresource": "exec"}
        review = cluster.create(path("selfsubjectaccessreviews"), {"spec": {"resourceAttributes": asked}})
        if not review["status"]["allowed"]:
            raise MusterError(
                f"{why} pods/exec in namespace {namespace}, which this account may not use. Grant get and create on "
                "pods/exec; see docs/rbac.md."
            )
