"""This host's own API server. The controller may reach only a load balancer."""

from __future__ import annotations

import base64
import contextlib
import http.client
import json
import re
import ssl
import tempfile
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..._errors import MusterError
from .. import layout, system
from .pki import ADMIN_KUBECONFIG


@dataclass(frozen=True)
class Reply:
    #: 0 if none came, and then the text says why.
    status: int
    text: str = field(repr=False)

    @property
    def body(self) -> dict[str, Any]:
        with contextlib.suppress(ValueError, TypeError):
            return dict(json.loads(self.text))
        return {}

    @property
    def items(self) -> list[dict[str, Any]]:
        return list(self.body.get("items") or ())

    @property
    def cause(self) -> str:
        """Of a failure."""
        return f"{self.status}: {self.body.get('message', 'no reason')}"[:400] if self.status else self.text


def credentials(kubeconfig: str) -> bytes:
    """The certificate and the key in one of kubeadm's files."""
    return b"".join(
        map(base64.b64decode, re.findall(r"client-(?:certificate|key)-data: (\S+)", system.read(kubeconfig)))
    )


@dataclass(frozen=True)
class LocalApi:
    address: str
    pem: bytes = field(default=b"", repr=False)
    token: str = field(default="", repr=False)
    timeout: float = 10
    port: int = layout.API_PORT

    @classmethod
    def as_administrator(cls, address: str, timeout: float = 10, port: int = layout.API_PORT) -> LocalApi:
        return cls(address, credentials(ADMIN_KUBECONFIG), timeout=timeout, port=port)

    @cached_property
    def _context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(layout.CA)
        if self.pem:
            with tempfile.NamedTemporaryFile(dir="/run") as pair:
                pair.write(self.pem)
                pair.flush()
                context.load_cert_chain(pair.name)
        return context

    def call(self, method: str, path: str, body: dict[str, Any] | None = None) -> Reply:
        headers = {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
        headers.update({"Authorization": f"Bearer {self.token}"} if self.token else {})
        try:
            opened = http.client.HTTPSConnection(self.address, self.port, timeout=self.timeout, context=self._context)
            with contextlib.closing(opened) as connection:
                connection.request(method, path, None if body is None else json.dumps(body), headers)
                reply = connection.getresponse()
                return Reply(reply.status, reply.read().decode(errors="replace"))
        except (OSError, http.client.HTTPException) as error:
            return Reply(0, str(error) or type(error).__name__)


def get(address: str, path: str) -> str | None:
    """None if the object is missing, or admin.conf has not been given its rights yet."""
    reply = LocalApi.as_administrator(address, timeout=30).call("GET", path)
    if reply.status not in (200, 403, 404):
        raise MusterError(
            f"The API server does not answer {path} for {ADMIN_KUBECONFIG} ({reply.cause}). Repair that, and run again."
        )
    return reply.text if reply.status == 200 else None
