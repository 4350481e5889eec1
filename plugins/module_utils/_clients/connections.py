"""Connections to a server, with its TLS and proxy settings."""

from __future__ import annotations

import contextlib
import os
import ssl
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from .. import _certificates as certificates
from .._errors import InputError
from .access import Access
from .proxies import proxy_for
from .ssh_tunnel import LOGIN_TIMEOUT, tunnel

if TYPE_CHECKING:
    import urllib3

CONNECTIONS = 32
CONNECT_TIMEOUT = 5
# Python 3.9 lacks the name.
_PARTIAL_CHAIN = getattr(ssl, "VERIFY_X509_PARTIAL_CHAIN", 0x80000)
_MOST_CAS_TRIED = 16


class Connections:
    def __init__(self, access: Access) -> None:
        self._access = access
        self.proxy = proxy_for(access, os.environ)
        self._pool = self._new_pool(access)

    def _new_pool(self, access: Access) -> urllib3.PoolManager:
        import urllib3

        settings: dict[str, Any] = {"maxsize": CONNECTIONS}
        if access.server.startswith("https:"):
            settings.update(ssl_context=_tls_context(access), server_hostname=access.tls_server_name)
            if not access.verify:
                settings["cert_reqs"] = "CERT_NONE"
                urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        if self.proxy and self.proxy.url.startswith("https:"):
            # kubectl meets a proxy with the cluster's TLS settings. The system's CAs count here too.
            settings["proxy_ssl_context"] = _tls_context(self._access)
            settings["proxy_ssl_context"].load_default_certs()
        if self.proxy and self.proxy.authorization:
            settings["proxy_headers"] = {"Proxy-Authorization": self.proxy.authorization}
        return urllib3.ProxyManager(self.proxy.url, **settings) if self.proxy else urllib3.PoolManager(**settings)

    def send(
        self,
        method: str,
        url: str,
        headers: Iterable[tuple[str, str]],
        body: bytes | None,
        *,
        silence: float,
        preload: bool = True,
    ) -> urllib3.BaseHTTPResponse:
        """One try, which follows no redirect. Raises urllib3's errors, and OSError."""
        import urllib3

        fields = urllib3.response.HTTPHeaderDict({"User-Agent": "muster.kube"})  # type: ignore[attr-defined]
        for name, value in headers:
            # Servers read a header as UTF-8, and Python writes it as Latin-1.
            fields.add(name, value.encode().decode("latin-1"))
        timeout = urllib3.Timeout(connect=LOGIN_TIMEOUT if self._access.ssh else CONNECT_TIMEOUT, read=silence)
        # A proxy tunnels HTTPS. Plain HTTP it forwards, and so it must be told the whole URL.
        target = url if self.proxy and url.startswith("http:") else urllib3.util.parse_url(url).request_uri
        options: dict[str, Any] = {"body": body, "timeout": timeout, "preload_content": preload}
        options.update(redirect=False, retries=False, assert_same_host=False)

        def through(pool: urllib3.PoolManager) -> urllib3.BaseHTTPResponse:
            # A ProxyManager's own request would fold a repeated header into one, and so two groups into one name.
            return pool.connection_from_url(url).request_encode_url(method, target, headers=fields, **options)

        try:
            return through(self._pool)
        except urllib3.exceptions.SSLError as error:
            bundle = certificates.blocks(self._access.ca or "")
            if not _is_untrusted(error) or not 1 < len(bundle) <= _MOST_CAS_TRIED:
                raise
            # While a CA is rotated, two may have one name. Go tries both, and OpenSSL only the first.
            for ca in bundle:
                try:
                    pool = self._new_pool(replace(self._access, ca=ca))
                    reply = through(pool)
                except InputError:
                    continue
                except urllib3.exceptions.SSLError as other:
                    # Only a failed handshake proves that the request was not sent.
                    if _is_untrusted(other):
                        continue
                    raise
                self._pool = pool
                return reply
            raise

    def explain(self, error: BaseException) -> str:
        """The cause of a failure to connect or to read, and its remedy."""
        from urllib3.exceptions import ProxyError

        at_proxy = isinstance(error, ProxyError)
        error = _root_cause(error)
        untrusted = _is_untrusted(error)
        if isinstance(error, ssl.SSLCertVerificationError):
            cause = f"its certificate is not trusted ({error.verify_message})"
        else:
            cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        if self._access.ssh and not untrusted:
            return (
                f"through ssh to {self._access.ssh[-1]}, {tunnel(self._access.ssh).complaint or cause}. Check that it "
                "is running, and run muster.kube.cluster, which finds the way to it anew."
            )
        if self.proxy and (at_proxy or not untrusted):
            setting = self.proxy.origin.place or f"{self.proxy.origin.option} and NO_PROXY"
            way = "at" if at_proxy else "through"
            return f"{way} the proxy {self.proxy.url}, {cause}. Check the proxy and its password, and {setting}."
        if untrusted:
            return f"{cause}. Check the kubeconfig's CA."
        return f"{cause}. Check that it is running, and that the kubeconfig names the right address."


class Upgraded:
    """The socket behind a reply of 101. It is read through the reply's buffer, which may hold the first message."""

    def __init__(self, reply: Any) -> None:
        self._socket, self.recv = reply.connection.sock, reply._fp.fp.read1
        self.gettimeout = self._socket.gettimeout

    def send(self, data: bytes) -> int:
        try:
            self._socket.sendall(data)
        except OSError as error:
            raise ConnectionError(error) from None
        return len(data)

    def close(self) -> None:
        """That is done with the reply."""


def _root_cause(error: BaseException) -> BaseException:
    while (inner := error.__cause__ or next((a for a in error.args if isinstance(a, Exception)), None)) is not None:
        error = inner
    return error


def _is_untrusted(error: BaseException) -> bool:
    return isinstance(_root_cause(error), ssl.SSLCertVerificationError)


def _tls_context(access: Access) -> ssl.SSLContext:
    # Not create_default_context: from Python 3.13 it demands key identifiers, which many clusters' certificates lack.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    # As for Go, whatever the kubeconfig names is trusted, be it a root, an intermediate or the server's own.
    context.verify_flags |= _PARTIAL_CHAIN
    if not access.verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif not access.ca:
        context.load_default_certs()
    elif not _trust(context, access.ca):
        raise access.origin("ca").error("holds no readable PEM certificate. Fetch it again.")
    if access.cert:
        _present(context, access)
    return context


def _trust(context: ssl.SSLContext, bundle: str) -> bool:
    """Passes over comments and damaged certificates, as Go does. False if that leaves none."""
    found = False
    for block in certificates.blocks(bundle):
        with contextlib.suppress(ssl.SSLError, TypeError, ValueError):
            context.load_verify_locations(cadata=block)
            found = True
    return found


def _present(context: ssl.SSLContext, access: Access) -> None:
    with tempfile.NamedTemporaryFile() as chain:
        chain.write(f"{access.cert}\n{access.key or ''}".encode(errors="replace"))
        chain.flush()
        try:
            context.load_cert_chain(chain.name, password="")
            return
        except ssl.SSLError as error:
            reason = getattr(error, "reason", None) or ""
    if reason.endswith(("TOO_SMALL", "TOO_WEAK")):
        raise access.origin("cert").error(
            "has a key or a signature that is too weak for OpenSSL. Have a new one issued."
        )
    if not _trust(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), access.cert or ""):
        raise access.origin("cert").error("holds no readable PEM certificate. Fetch it again.")
    if not access.key:
        raise access.origin("cert").error("comes without its key. Give the key too.")
    if reason.endswith(("MISMATCH", "NO_CERTIFICATE_ASSIGNED")):
        raise access.origin("key").error("is not the key of the client certificate. Fetch both again.")
    raise access.origin("key").error("holds no unencrypted PEM key. Fetch it again, or remove its passphrase.")
