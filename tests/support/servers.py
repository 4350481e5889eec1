"""A file server and an image registry of the tests' own."""

import contextlib
import functools
import http.server
import json
import socket
import subprocess
import threading

from support import images, until
from support.pki import Authority

USERNAME, PASSWORD = "puller", "open-sesame"
_HTPASSWD = "puller:$2y$04$abcdefghijklmnopqrstuuXcjcm5avyCiJoD2uS24xa2lb6fjMB3G"


@contextlib.contextmanager
def file_server(directory):
    """Yields the server, with its `url` and the `requests` made of it."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            server.requests.append(self.path)

        def log_error(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=directory)) as server:
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@contextlib.contextmanager
def moody_registry(address, repository, moods):
    """Plain HTTP, with one image at the tag 1. Each request meets the next mood: a status, "cuts" or "well"."""
    blobs, manifest = images.oci_blobs(repository)

    class Handler(http.server.BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            mood = server.moods.pop(0) if server.moods else "well"
            digest = manifest["digest"] if "/manifests/" in self.path else self.path.rpartition("/")[2]
            body = b"" if isinstance(mood, int) else blobs[digest]
            self.send_response(mood if isinstance(mood, int) else 200)
            self.send_header("Content-Type", manifest["mediaType"])
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Docker-Content-Digest", digest)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body[: len(body) // 2] if mood == "cuts" else body)

        do_HEAD = do_GET

    with http.server.ThreadingHTTPServer((address, 0), Handler) as server:
        server.host, server.moods = f"{address}:{server.server_port}", list(moods)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@contextlib.contextmanager
def registry(directory, address, repositories):
    """A real registry with its own CA and a password, holding each repository at the tag 1. Yields its host and CA."""
    root = directory / "docker/registry/v2"
    for repository in repositories:
        blobs, manifest = images.oci_blobs(repository)
        files = {f"blobs/sha256/{digest[7:9]}/{digest[7:]}/data": blob for digest, blob in blobs.items()}
        links = {f"_layers/sha256/{digest[7:]}": digest for digest in blobs}
        links[f"_manifests/revisions/sha256/{manifest['digest'][7:]}"] = manifest["digest"]
        links["_manifests/tags/1/current"] = manifest["digest"]
        files.update({f"repositories/{repository}/{link}/link": digest.encode() for link, digest in links.items()})
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content)
    with socket.create_server((address, 0)) as spare:
        port = spare.getsockname()[1]
    authority = Authority()
    cert, key = authority.issue("registry", sans=[address])
    config = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(directory)}},
        "auth": {"htpasswd": {"realm": "lab", "path": str(directory / "htpasswd")}},
        "http": {"addr": f"{address}:{port}", "tls": {"certificate": f"{directory}/crt", "key": f"{directory}/key"}},
    }
    for name, text in {"crt": cert, "key": key, "htpasswd": _HTPASSWD, "config.yml": json.dumps(config)}.items():
        (directory / name).write_text(text)

    def listens():
        assert process.poll() is None, (directory / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex((address, port)) == 0

    command = ["setpriv", "--pdeathsig", "KILL", "docker-registry", "serve", directory / "config.yml"]
    with (directory / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            until(listens, "the registry listens")
            yield f"{address}:{port}", authority.cert
        finally:
            process.kill()
