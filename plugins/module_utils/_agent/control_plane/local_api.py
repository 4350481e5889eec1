"""Reads from this host's own API server, as its administrator. The controller may reach only a load balancer."""

from __future__ import annotations

import base64
import http.client
import re
import ssl
import tempfile

from ..._errors import MusterError
from .. import layout, system
from .pki import ADMIN_KUBECONFIG


def get(address: str, path: str) -> str | None:
    """None if the object is missing, or admin.conf has not been given its rights yet."""
    encoded = re.findall(r"client-(?:certificate|key)-data: (\S+)", system.read(ADMIN_KUBECONFIG))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    connection = http.client.HTTPSConnection(address, layout.API_PORT, timeout=30, context=context)
    try:
        context.load_verify_locations(layout.CA)
        with tempfile.NamedTemporaryFile(dir="/run") as pair:
            pair.write(b"".join(map(base64.b64decode, encoded)))
            pair.flush()
            context.load_cert_chain(pair.name)
        connection.request("GET", path)
        reply = connection.getresponse()
        if reply.status not in (200, 403, 404):
            raise http.client.HTTPException(f"{reply.status} {reply.reason}")
        return reply.read().decode() if reply.status == 200 else None
    except (OSError, http.client.HTTPException) as error:
        raise MusterError(
            f"The API server does not answer {path} for {ADMIN_KUBECONFIG} ({error}). Repair that, and run again."
        ) from None
    finally:
        connection.close()
