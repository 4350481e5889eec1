"""The first process of the machine that stands in for upstream: DNS, HTTP and HTTPS, in front of docker-registry.

It runs on that machine as a script, so it imports nothing of the collection. Each URL is logged with its status.
"""

from __future__ import annotations

import http.client
import json
import re
import ssl
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

#: Where the machine has the catalog, and its certificate and key.
CATALOG, TLS = Path("/srv/catalog"), Path("/srv/tls")
#: A JSON list of {url, fault, times}. `url` is a regular expression, and `fault` is "slow", "cut" or a status.
FAULTS = Path("/run/faults.json")
MIRROR = "deb.debian.org"
_HUB, _HUB_TOKENS = "registry-1.docker.io", "auth.docker.io"
_KUBERNETES_BACKEND = "us-west2-docker.pkg.dev"
#: By host, a path's beginning, and the status and beginning of the URL that upstream sends it on with.
_REDIRECTS = {
    "dl.k8s.io": ("/release/", 302, "https://cdn.dl.k8s.io/release/"),
    "github.com": ("/", 302, "https://release-assets.githubusercontent.com/"),
    "registry.k8s.io": ("/v2/", 307, f"https://{_KUBERNETES_BACKEND}/v2/k8s-artifacts-prod/images/"),
}
#: By host, the beginning of its repositories' paths, and the registry that the catalog has them under.
_REGISTRIES = {_KUBERNETES_BACKEND: ("/v2/k8s-artifacts-prod/images/", "registry.k8s.io"), _HUB: ("/v2/", "docker.io")}
#: The catalog has a download under the host that users name.
_DOWNLOADS = {"cdn.dl.k8s.io": "dl.k8s.io", "release-assets.githubusercontent.com": "github.com", MIRROR: MIRROR}
NAMES = (*_REDIRECTS, *_REGISTRIES, *_DOWNLOADS, _HUB_TOKENS)
_REGISTRY = "127.0.0.1:5000"
_SLOW_SECONDS = 20

Reply = tuple[int, Mapping[str, str], bytes]
_NOT_FOUND: Reply = (404, {}, b"")


def _from_the_registry(method: str, path: str, accept: str) -> Reply:
    connection = http.client.HTTPConnection(_REGISTRY, timeout=60)
    try:
        connection.request(method, path, headers={"Accept": accept})
        reply = connection.getresponse()
        wanted = ("Content-Type", "Content-Length", "Docker-Content-Digest")
        return reply.status, {name: reply.headers[name] for name in wanted if name in reply.headers}, reply.read()
    finally:
        connection.close()


def answer(method: str, host: str, path: str, headers: Mapping[str, str]) -> Reply:
    if host == _HUB_TOKENS:
        return 200, {"Content-Type": "application/json"}, b'{"token": "anonymous"}'
    if host == _HUB and "Authorization" not in headers:
        challenge = f'Bearer realm="https://{_HUB_TOKENS}/token",service="registry.docker.io"'
        return 401, {"WWW-Authenticate": challenge}, b""
    if path == "/v2/":
        return 200, {}, b""
    if host in _REDIRECTS:
        start, status, target = _REDIRECTS[host]
        return (status, {"Location": target + path.removeprefix(start)}, b"") if path.startswith(start) else _NOT_FOUND
    if host in _REGISTRIES:
        start, registry = _REGISTRIES[host]
        return _from_the_registry(method, f"/v2/{registry}/{path.removeprefix(start)}", headers.get("Accept", ""))
    file = CATALOG / "files" / _DOWNLOADS.get(host, "") / unquote(path).lstrip("/")
    return (200, {}, file.read_bytes()) if file.is_file() and ".." not in file.parts else _NOT_FOUND


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    timeout = 300
    _used: Counter[str] = Counter()  # noqa: RUF012
    _lock = threading.Lock()

    def _fault(self, url: str) -> object:
        with self._lock:
            for rule in json.loads(FAULTS.read_text()) if FAULTS.exists() else ():
                if re.search(rule["url"], url) and self._used[str(rule)] < rule.get("times", float("inf")):
                    self._used[str(rule)] += 1
                    return rule["fault"]
        return None

    def do_GET(self) -> None:
        host, path = self.headers["Host"], urlsplit(self.path).path
        fault = self._fault(f"{host}{path}")
        status, headers, body = (
            (fault, {"Retry-After": "1"}, b"")
            if isinstance(fault, int)
            else answer(self.command, host, path, {name.title(): value for name, value in self.headers.items()})
        )
        print(status, f"{host}{path}", fault or "", flush=True)
        self.send_response_only(status)
        for name, value in {"Content-Length": str(len(body)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2])
            time.sleep(_SLOW_SECONDS if fault == "slow" else 0)
            if fault == "cut":
                self.close_connection = True
            else:
                self.wfile.write(body[len(body) // 2 :])

    do_HEAD = do_GET


def main(address: str) -> None:
    storage = {
        "filesystem": {"rootdirectory": str(CATALOG / "registry")},
        "maintenance": {"readonly": {"enabled": True}},
    }
    log = {"level": "error", "accesslog": {"disabled": True}}
    config = Path("/run/registry.yml")
    config.write_text(json.dumps({"version": "0.1", "storage": storage, "http": {"addr": _REGISTRY}, "log": log}))
    subprocess.Popen(["docker-registry", "serve", config])
    # It forwards nothing: any other name does not exist.
    records = (f"--host-record={name},{address}" for name in NAMES)
    subprocess.Popen(["dnsmasq", "--keep-in-foreground", "--no-resolv", "--no-hosts", "--local=/#/", *records])

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(TLS / "server.crt", TLS / "server.key")
    plain, secure = (ThreadingHTTPServer((address, port), Handler) for port in (80, 443))
    secure.socket = context.wrap_socket(secure.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=plain.serve_forever, daemon=True).start()
    secure.serve_forever()


if __name__ == "__main__":
    main(sys.argv[1])
