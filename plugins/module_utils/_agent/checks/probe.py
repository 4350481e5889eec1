"""Asks the kubelet and the API server how they are, from the host. Neither is reached through a proxy."""

from __future__ import annotations

import contextlib
import http.client
import json
import os
import re
import socket
import ssl
import time
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ..model import Probe

TIMEOUT = 10
_MOST_CAS_TRIED = 16


def healthz(address: str, port: int) -> bool:
    connection = http.client.HTTPConnection(address, port, timeout=TIMEOUT)
    try:
        connection.request("GET", "/healthz")
        return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()


def _context(probe: Probe, only_ca: str | None = None) -> tuple[ssl.SSLContext, bool]:
    """Also says whether it presents the kubelet's certificate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # The kubelet trusts a CA that is an intermediate, so this must too. Python 3.9 lacks the flag's name.
    context.verify_flags |= getattr(ssl, "VERIFY_X509_PARTIAL_CHAIN", 0x80000)
    context.load_verify_locations(cafile=None if only_ca else probe.get("ca_file"), cadata=only_ca or probe.get("ca"))
    try:
        context.load_cert_chain(probe.get("cert_file", os.devnull), probe.get("key_file"), password="")
    except OSError:
        return context, False
    return context, True


def _connect(probe: Probe, only_ca: str | None = None) -> tuple[http.client.HTTPSConnection, bool]:
    url = urlsplit(probe["server"])
    context, identified = _context(probe, only_ca)
    connection = http.client.HTTPSConnection(url.hostname or "", url.port, timeout=TIMEOUT, context=context)
    connection.connect()
    return connection, identified


def _connect_by_any_ca(probe: Probe) -> tuple[http.client.HTTPSConnection, bool]:
    """While a CA is rotated, two may have one name. The kubelet tries both, and OpenSSL only the first."""
    try:
        return _connect(probe)
    except ssl.SSLCertVerificationError:
        file = probe.get("ca_file")
        text = (probe.get("ca") or "") + (Path(file).read_text(errors="replace") if file else "")
        bundle = re.findall("-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----", text)
        for ca in bundle if 1 < len(bundle) <= _MOST_CAS_TRIED else ():
            with contextlib.suppress(ssl.SSLError):
                return _connect(probe, ca)
        raise


def api_server(probe: Probe, node_name: str) -> dict[str, Any]:
    """Any of: error, skew (seconds), version, refused (our certificate is), and node (None if it is not registered)."""
    found, errors = _ask(probe, node_name), []
    for server in probe.get("other_servers", []) if "error" in found else ():
        found = _ask({**probe, "server": server}, node_name)
        if "error" not in found:
            return found
        errors.append(f"{urlsplit(server).netloc}: {found['error']}")
    return {"error": "; ".join(errors)} if errors else found


def _trusting() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def certificate(address: str, port: int) -> str | None:
    """The one that is served there, as PEM text with no white space. None if nothing is."""
    try:
        with socket.create_connection((address, port), 3) as plain, _trusting().wrap_socket(plain) as connection:
            return "".join(ssl.DER_cert_to_PEM_cert(connection.getpeercert(binary_form=True) or b"").split())
    except OSError:
        return None


def status(address: str, port: int, path: str, timeout: float = 3) -> int | None:
    """Of a control-plane component's health endpoint. Nothing secret is sent, so its certificate is not checked."""
    connection = http.client.HTTPSConnection(address, port, timeout=timeout, context=_trusting())
    try:
        connection.request("GET", path)
        return connection.getresponse().status
    except (OSError, http.client.HTTPException):
        return None
    finally:
        connection.close()


def _ask(probe: Probe, node_name: str) -> dict[str, Any]:
    url = urlsplit(probe["server"])
    found: dict[str, Any] = {}
    try:
        connection, identified = _connect_by_any_ca(probe)
        try:
            connection.request("GET", f"{url.path}/version")
            reply = connection.getresponse()
            body = reply.read()
            if reply.headers.get("Date"):
                found["skew"] = round(time.time() - parsedate_to_datetime(reply.headers["Date"]).timestamp())
            if reply.status == 200:
                found["version"] = json.loads(body)["gitVersion"]
            if identified:
                connection.request("GET", f"{url.path}/api/v1/nodes/{node_name}")
                reply = connection.getresponse()
                body = reply.read()
                found["refused"] = reply.status == 401
                if reply.status in (200, 404):
                    found["node"] = _brief(json.loads(body)) if reply.status == 200 else None
        finally:
            connection.close()
    except ssl.SSLCertVerificationError as error:
        found["error"] = f"its certificate is not trusted: {error.verify_message}"
    except (OSError, http.client.HTTPException) as error:
        found["error"] = getattr(error, "strerror", None) or str(error) or type(error).__name__
    except (ValueError, KeyError, TypeError):
        found["error"] = "it does not answer as an API server does"
    return found


def _brief(node: dict[str, Any]) -> dict[str, Any]:
    kept = {key: node["metadata"][key] for key in ("name", "uid", "labels", "annotations") if key in node["metadata"]}
    return {"metadata": kept, "spec": node.get("spec", {})}
