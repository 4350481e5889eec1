"""A TCP relay to an API server that breaks connections in the middle of a long stream."""

import contextlib
import select
import socket
import threading
import time
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

import yaml


class CuttingProxy:
    """A context manager. A connection that has carried `cut_after` bytes is closed, or with `stalls` carries no "
    "more."""

    def __init__(self, kubeconfig, directory):
        self._document, self.kubeconfig = yaml.safe_load(kubeconfig.read_text()), directory / "cutting-kubeconfig"
        self.cut_after, self.stalls, self.cuts, self.carried = float("inf"), False, 0, 0

    def __enter__(self):
        proxy, cluster = self, self._document["clusters"][0]["cluster"]
        server = urlsplit(cluster["server"])

        class Relay(BaseRequestHandler):
            def handle(self):
                with contextlib.suppress(OSError), socket.create_connection((server.hostname, server.port)) as upstream:
                    proxy._relay({self.request: upstream, upstream: self.request})

        self._server = ThreadingTCPServer(("127.0.0.1", 0), Relay)
        self._server.daemon_threads = True
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        cluster.update({"server": f"https://127.0.0.1:{self._server.server_address[1]}", "extensions": []})
        self.kubeconfig.write_text(yaml.safe_dump(self._document))
        return self

    def __exit__(self, *_):
        self.stalls = False
        self._server.shutdown()
        self._server.server_close()

    def _relay(self, peers):
        count = 0
        while count < self.cut_after:
            for ready in select.select(list(peers), [], [])[0]:
                if not (data := ready.recv(1 << 16)):
                    return
                peers[ready].sendall(data)
                count += len(data)
                self.carried += len(data)
        self.cuts += 1
        while self.stalls:
            time.sleep(0.1)
