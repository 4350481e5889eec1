"""Reads and watches the Nodes, and annotates this one, with the kubelet's certificate."""

from __future__ import annotations

import contextlib
import http.client
import json
import ssl
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlencode, urlsplit

from .commands import Failure
from .peers import ANNOTATION, Peer

Node = dict[str, Any]
#: A page is held in memory whole.
_PAGE = 25
#: In seconds. The API server ends each watch, so one that lasts longer is on a dead connection.
_TIMEOUT, _WATCH = 10, 60


class Expired(Failure):
    """The API server no longer has the changes since that version."""


class Nodes:
    def __init__(self, probe: Mapping[str, str]) -> None:
        self._probe = probe
        #: Of the last list, or of the last change since.
        self.version = ""

    @contextlib.contextmanager
    def _ask(
        self, method: str, path: str, body: object = None, timeout: int = _TIMEOUT
    ) -> Iterator[http.client.HTTPResponse]:
        probe, url = self._probe, urlsplit(self._probe["server"])
        try:
            # Read each time, since the kubelet renews its certificate. It also trusts a CA that is an intermediate.
            context = ssl.create_default_context(cafile=probe["ca_file"])
            context.verify_flags = ssl.VerifyFlags(getattr(ssl, "VERIFY_X509_PARTIAL_CHAIN", 0x80000))
            context.load_cert_chain(probe["cert_file"], probe["key_file"])
            opened = http.client.HTTPSConnection(url.hostname or "", url.port, timeout=timeout, context=context)
            with contextlib.closing(opened) as connection:
                text, headers = json.dumps(body) if body else None, {"Content-Type": "application/merge-patch+json"}
                connection.request(method, f"{url.path}/api/v1/nodes{path}", text, headers)
                if (reply := connection.getresponse()).status != 200:
                    raise (Expired if reply.status == 410 else Failure)(f"The API server says: {reply.read(400)!r}")
                yield reply
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise Failure(f"The API server cannot be asked with the kubelet's certificate: {error}") from None

    def list(self) -> Iterator[Node]:
        query: dict[str, object] = {"limit": _PAGE}
        while True:
            with self._ask("GET", f"?{urlencode(query)}") as reply:
                page = json.load(reply)
            yield from page["items"]
            if not page["metadata"].get("continue"):
                self.version = page["metadata"]["resourceVersion"]
                return
            query["continue"] = page["metadata"]["continue"]

    def changes(self) -> Iterator[tuple[Node, bool]]:
        """Each Node that changes within the next minute, and whether it is deleted."""
        query = {"watch": 1, "allowWatchBookmarks": 1, "resourceVersion": self.version, "timeoutSeconds": _WATCH}
        with self._ask("GET", f"?{urlencode(query)}", timeout=_WATCH + _TIMEOUT) as reply:
            for event in map(json.loads, reply):
                if event["type"] == "ERROR":
                    raise Expired(f"The API server says: {event['object'].get('message')}")
                self.version = event["object"]["metadata"]["resourceVersion"]
                if event["type"] != "BOOKMARK":
                    yield event["object"], event["type"] == "DELETED"

    def announce(self, name: str, own: Peer) -> None:
        with self._ask("PATCH", f"/{name}", {"metadata": {"annotations": {ANNOTATION: own.as_annotation()}}}):
            pass
