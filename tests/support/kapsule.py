"""A stateful fake of Scaleway's Kubernetes API, served over HTTP on loopback."""

import contextlib
import functools
import json
import os
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from ansible.module_utils import urls

from ansible_collections.muster.kube.plugins.module_utils._clients import scaleway
from ansible_collections.muster.kube.plugins.module_utils._kapsule import wait
from support.kapsule_model import KUBELET_ARGS, Model, Refusal

SECRET_KEY = "5ec4e75e-0000-4000-8000-00000000fa4e"
# Loading the system's certificates takes longer than a whole test, and the fake speaks plain HTTP.
_tls_context = functools.cache(urls.make_context)


@contextlib.contextmanager
def standing_in_for_scaleway(patch):
    """A fake that this process's clients find in place of the developer's account, and poll without delay."""
    with FakeKapsule() as fake:
        for name in [name for name in os.environ if name.startswith("SCW_")]:
            patch.delenv(name)
        for name, value in fake.environment.items():
            patch.setenv(name, value)
        patch.setattr(urls, "make_context", _tls_context)
        patch.setattr(scaleway, "FIRST_PAUSE", 0.001)
        patch.setattr(scaleway, "LONGEST_PAUSE", 0.02)
        patch.setattr(wait, "FIRST_POLL", 0.0001)
        patch.setattr(wait, "LONGEST_POLL", 0.02)
        yield fake


@dataclass
class Request:
    method: str
    path: str
    query: dict
    body: dict | None
    token: str | None

    @property
    def call(self):
        """Such as "PUT set-labels" or "GET pool"."""
        _, parent, last = self.path.rsplit("/", 2)
        return f"{self.method} {parent[:-1] if parent in ('clusters', 'pools', 'versions') else last}"


@dataclass
class Fault:
    """Answers in the API's place. With no status the connection is dropped, or left hanging as `hang` says."""

    call: str
    status: int | None = None
    body: object = b""
    headers: dict = field(default_factory=dict)
    times: float = 1
    #: The request takes effect all the same.
    lands: bool = False
    #: "silent", "trickle" or "cut"
    hang: str | None = None


class FakeKapsule(Model):
    def __init__(self):
        super().__init__()
        self.cluster = self.add_cluster()
        self.requests, self.faults = [], []
        #: Called with each request, before it is answered.
        self.on_request = lambda request: None
        #: While this holds, reading a pool or a cluster makes a step of time pass for it.
        self.running = True
        #: The number of ready nodes after each request.
        self.capacity = []
        self.lock = threading.RLock()
        self.closed = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.fake = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def environment(self):
        """Points a client here, and away from the developer's own config file and proxy."""
        return {"SCW_API_URL": self.url, "SCW_SECRET_KEY": SECRET_KEY, "SCW_CONFIG_PATH": os.devnull, "no_proxy": "*"}

    @property
    def cluster_id(self):
        return f"{self.cluster['region']}/{self.cluster['id']}"

    @property
    def writes(self):
        return [(request.call, request.body) for request in self.requests if request.method != "GET"]

    @property
    def names(self):
        return [pool["name"] for pool in self.pools.values()]

    def add_pool(self, name="web", **fields):
        """A pool that someone made earlier, with its nodes ready."""
        body = {"name": name, "node_type": "DEV1-M", "size": 2, "zone": "fr-par-1", **fields}
        pool = self.create_pool(self.cluster, body)
        self.settle()
        return pool

    def settle(self):
        with self.lock:
            for pool in list(self.pools.values()):
                while self.step(pool):
                    pass

    def fail(self, *args, **fields):
        self.faults.append(Fault(*args, **fields))

    def answer(self, request):
        """The status and the body, or the fault that takes their place."""
        with self.lock:
            self.requests.append(request)
            self.on_request(request)
            fault = next((each for each in self.faults if each.times and re.match(each.call, request.call)), None)
            if fault:
                fault.times -= 1
            if not fault or fault.lands:
                try:
                    reply = Fault("", 200, json.dumps(self._route(request)).encode())
                except Refusal as refusal:
                    reply = Fault("", refusal.status, refusal.body)
            self.capacity.append(sum(node["status"] == "ready" for node in self.nodes.values()))
            return fault or reply

    def _route(self, request):
        if request.token != SECRET_KEY:
            raise Refusal(
                401, "denied_authentication", "authentication is denied", method="api_key", reason="not_found"
            )
        match request.method, request.path.split("/")[1:]:
            case "GET", ["k8s", "v1", "regions", _, "versions", name]:
                return {"name": name, "available_kubelet_args": KUBELET_ARGS}
            case method, ["k8s", "v1", "regions", region, "clusters" | "pools" as kind, identifier, *rest]:
                if self.running and method == "GET" and not rest:
                    self.step(self.find(kind[:-1], region, identifier))
                return self._on(self.find(kind[:-1], region, identifier), [method, kind, *rest], request)
        raise Refusal(404, "", "Not Found")

    def _on(self, item, route, request):
        match route:
            case ["GET", "clusters"]:
                return item
            case ["GET", "clusters", "pools" | "nodes" as kind]:
                return self._page(kind, item, request.query)
            case ["POST", "clusters", "pools"]:
                return self.create_pool(item, request.body)
            case ["GET", "pools"]:
                # The real API lists taints in a different order from one reply to the next.
                item["taints"] = item["taints"][::-1]
                return item
            case ["PATCH", "pools"]:
                return self.update_pool(item, request.body)
            case ["DELETE", "pools"]:
                return self.delete_pool(item)
            case ["POST", "pools", "upgrade"]:
                return self.upgrade_pool(item, request.body["version"])
            case ["PUT", "pools", "set-labels" | "set-taints" | "set-startup-taints" as endpoint]:
                name = endpoint.removeprefix("set-").replace("-", "_")
                item[name] = request.body[name]
                return item
        raise Refusal(404, "", "Not Found")

    def _page(self, kind, cluster, query):
        items = [
            item
            for item in getattr(self, kind).values()
            if item["cluster_id"] == cluster["id"]
            and query.get("name", "") in item["name"]
            and query.get("pool_id") in (None, item.get("pool_id"))
        ]
        size = min(int(query.get("page_size", 20)), 100)
        start = (int(query.get("page", 1)) - 1) * size
        return {"total_count": len(items), kind: items[start : start + size]}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        fake, url = self.server.fake, urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.loads(sent) if sent else None
        reply = fake.answer(
            Request(self.command, url.path, dict(parse_qsl(url.query)), body, self.headers["X-Auth-Token"])
        )
        if reply.hang == "silent":
            fake.closed.wait()
        if reply.status is None:
            return
        content = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        with contextlib.suppress(OSError):
            self.send_response(reply.status)
            for name, value in {"Content-Length": 10**6 if reply.hang else len(content), **reply.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)
            while reply.hang == "trickle" and not fake.closed.wait(0.02):
                self.wfile.write(b" ")

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass
