"""An apt repository on the lab's own network, with real packages that the tests make."""

import functools
import hashlib
import shutil
import tempfile
import threading
from email.utils import formatdate
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from ansible_collections.muster.kube.plugins.module_utils._lab.shell import run

STABLE, SECURITY = SUITES = ("lab", "lab-security")
ASKS_FOR_A_REBOOT = 'touch /run/reboot-required; echo "$DPKG_MAINTSCRIPT_PACKAGE" >> /run/reboot-required.pkgs'


class AptRepository:
    """A context manager. `on_download` is called with the client's address, before each package is sent."""

    def __init__(self, lab, directory):
        self._lab, self._directory = lab, directory
        self._entries = {suite: [] for suite in SUITES}
        self.on_download = lambda _address: None

    def __enter__(self):
        repository = self

        class Handler(SimpleHTTPRequestHandler):
            def do_GET(self):
                if self.path.endswith(".deb"):
                    repository.on_download(self.client_address[0])
                # An index may change twice within a second.
                del self.headers["If-Modified-Since"]
                super().do_GET()

            def log_message(self, *_):
                pass

        handler = functools.partial(Handler, directory=str(self._directory))
        self._server = ThreadingHTTPServer((self._lab.spec.gateway, 0), handler)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        self._write_indexes()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def setup_script(self):
        """Makes this a host's only source."""
        url = f"http://{self._lab.spec.gateway}:{self._server.server_port}"
        sources = "".join(f"deb [trusted=yes arch=amd64] {url} {suite} main\n" for suite in SUITES)
        return f"rm -f /etc/apt/sources.list.d/*; printf '{sources}' > /etc/apt/sources.list"

    def use_on(self, *hosts):
        for host in hosts:
            self._lab.sh(host, self.setup_script)

    def install(self, package, *hosts):
        for host in hosts:
            self._lab.sh(host, f"apt-get update -qq; apt-get install -qq {package}")

    def publish(self, name, version, suite=STABLE, *, postinst="", depends="", recommends=""):
        with tempfile.TemporaryDirectory() as scratch:
            control = Path(scratch, "package/DEBIAN")
            control.mkdir(parents=True)
            fields = {"Package": name, "Version": version, "Architecture": "all", "Depends": depends}
            fields |= {"Recommends": recommends, "Maintainer": "The tests", "Description": "A package to update"}
            (control / "control").write_text("".join(f"{key}: {text}\n" for key, text in fields.items() if text))
            (control / "postinst").write_text(f"#!/bin/sh -e\n{postinst}\n")
            (control / "postinst").chmod(0o755)
            file = Path(scratch, f"{name}_{version}.deb")
            run("dpkg-deb", "--root-owner-group", "--build", control.parent, file)
            self.add(file, suite)

    def add(self, file, suite=STABLE):
        content, name = file.read_bytes(), f"{len(list(self._directory.glob('*.deb')))}.deb"
        shutil.copy(file, self._directory / name)
        place = f"Filename: {name}\nSize: {len(content)}\nSHA256: {hashlib.sha256(content).hexdigest()}\n"
        self._entries[suite].append(run("dpkg-deb", "--field", file).stdout + place)
        self._write_indexes()

    def _write_indexes(self):
        for suite, entries in self._entries.items():
            index, name = "\n".join(entries).encode(), "main/binary-amd64/Packages"
            (self._directory / "dists" / suite / name).parent.mkdir(parents=True, exist_ok=True)
            (self._directory / "dists" / suite / name).write_bytes(index)
            (self._directory / "dists" / suite / "Release").write_text(
                f"Suite: {suite}\nDate: {formatdate(usegmt=True)}\nArchitectures: amd64\nComponents: main\n"
                f"SHA256:\n {hashlib.sha256(index).hexdigest()} {len(index)} {name}\n"
            )
