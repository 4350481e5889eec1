"""Stands in for kubelets on the API tier: it finishes pods at once, and serves their logs to the API server.

A pod's variables script it:

    SAY      its log (default "done")          EXIT     its exit code (default 0)
    OUTPUTS  its termination message           HOLD     if set, it runs until `release` names its job
    FLOOD    its log is this many bytes        FAIL_AT  it exits with 1 if its index is among these
    TRIES    it exits with 1 until this try    LOG_ERROR  what the kubelet writes in place of its log
    WAITING  "Reason: message": it does not start, for that reason, until `release` names its job

Another container with the variable PROXY runs until its pod is deleted, or exits at once with PROXY_EXIT.
A sidecar with the variable EXIT has exited three times with that code, and the pod does not start.

Outside pytest: `with StandIn(api): ...`, for any ApiTier.
"""

import contextlib
import ssl
import tempfile
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from ansible_collections.muster.kube.plugins.module_utils._clients import watch
from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import STRATEGIC_PATCH, ApiError, path
from ansible_collections.muster.kube.plugins.module_utils._clock import format_time
from ansible_collections.muster.kube.plugins.module_utils._job.options.containers import expanded

FLOOD_LINE = b"x" * 200


def tls_server(handler, authority, name, address="127.0.0.1"):
    """An HTTPS server, on loopback by default, serving from threads of its own."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile("w") as chain:
        chain.write("\n".join(authority.issue(name, sans=[address])))
        chain.flush()
        context.load_cert_chain(chain.name)

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

        def handle_error(self, *_):
            """Clients hang up whenever they like."""

    server = Server((address, 0), handler)
    server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    return server


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def begin_chunks(self, status=200, content_type="text/plain"):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


def _stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z").encode()


def _variables(container):
    return {item["name"]: expanded(item.get("value", ""), {}) for item in container.get("env", [])}


class _Pod:
    def __init__(self, pod):
        self.metadata, self.spec = pod["metadata"], pod["spec"]
        self.env = next((env for env in map(_variables, self.spec["containers"]) if "PROXY" not in env), {})
        self.job = self.env.get("MUSTER_JOB_NAME")
        self.index = self.metadata.get("annotations", {}).get("batch.kubernetes.io/job-completion-index")
        self.started = time.time()
        self.lines, self.flooded, self.end = [], False, None
        self.ended = threading.Event()
        self.say(self.env.get("SAY", "done"))

    def say(self, text):
        data = text if isinstance(text, bytes) else text.encode()
        self.lines += [(_stamp(time.time()), line) for line in data.split(b"\n")]


class StandIn:
    """A context manager. `started` lists every pod that it has run, each with `.job`, `.env` and `.spec`."""

    def __init__(self, api, *, nodes=1, labels=None, taints=(), selector=None):
        self._api, self._cluster = api, api.cluster
        self._labels, self._taints, self._selector = labels or {}, list(taints), selector
        self.nodes = [f"stand-in-{uuid.uuid4().hex[:6]}" for _ in range(nodes)]
        self._pods, self._released = {}, set()
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._workers = ThreadPoolExecutor(4)

    def __enter__(self):
        stand_in = self

        class Kubelet(Handler):
            def do_GET(self):
                stand_in._serve_log(self)

        self._server = tls_server(Kubelet, self._api.authority, "stand-in")
        room = {"cpu": "1000", "memory": "1000Gi", "pods": "10000"}
        status = {
            "capacity": room,
            "allocatable": room,
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self._server.server_port}},
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        for name in self.nodes:
            metadata = {"name": name, "labels": {"kubernetes.io/hostname": name, **self._labels}}
            self._cluster.create(
                path("nodes"), {"metadata": metadata, "spec": {"taints": self._taints}, "status": status}
            )
            threading.Thread(target=self._run, args=(name,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._server.shutdown()
        self._server.server_close()
        for name in self.nodes:
            self._cluster.delete(path("nodes", name))

    def started(self, namespace):
        with self._lock:
            return [pod for pod in self._pods.values() if pod.metadata["namespace"] == namespace]

    def jobs_started(self, namespace):
        return [pod.job for pod in self.started(namespace)]

    def release(self, namespace, *jobs):
        """Lets the held pods of these jobs finish, now or when they start."""
        with self._lock:
            self._released |= {(namespace, job) for job in jobs}
            held = [pod for pod in self._pods.values() if pod.metadata["namespace"] == namespace and pod.job in jobs]
        for pod in held:
            self._finish(pod)

    def _run(self, node):
        selectors = {"fields": f"spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed"}
        for change in watch.changes(self._cluster, path("pods"), self._stop, labels=self._selector, **selectors):
            if change.item and not change.deleted:
                self._handle(change.uid, change.item)

    def _handle(self, uid, item):
        with self._lock:
            new = uid not in self._pods
            pod = self._pods[uid] = _Pod(item) if new else self._pods[uid]
            released = (pod.metadata["namespace"], pod.job) in self._released
        if "deletionTimestamp" in item["metadata"]:
            self._workers.submit(self._kill, pod)
        elif new and (sidecars := [it for it in pod.spec.get("initContainers", ()) if "EXIT" in _variables(it)]):
            self._crash(pod, sidecars[0])
        elif new and "WAITING" in pod.env and not released:
            reason, _, message = pod.env["WAITING"].partition(": ")
            self._set_status(pod, "Pending", {"waiting": {"reason": reason, "message": message}})
        elif new and "HOLD" in pod.env and not released:
            self._set_status(pod, "Running", {"running": {"startedAt": format_time(pod.started)}})
        elif new:
            self._workers.submit(self._finish, pod)

    def _crash(self, pod, sidecar):
        status = {
            "name": sidecar["name"],
            "image": sidecar["image"],
            "imageID": "",
            "ready": False,
            "restartCount": 2,
            "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": {"exitCode": int(_variables(sidecar)["EXIT"])}},
        }
        pod.lines = []
        pod.say(_variables(sidecar).get("SAY", ""))
        self._cluster.patch(self._path(pod, "status"), {"status": {"initContainerStatuses": [status]}})

    def _kill(self, pod):
        if pod.end:
            self._set_status(pod, "Failed", {"terminated": pod.end}, proxy_rc=143)
        self._finish(pod, 137, proxy_rc=143)
        with contextlib.suppress(ApiError):
            body = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod.metadata["uid"]}}
            self._cluster.request("DELETE", self._path(pod), body=body)

    def _finish(self, pod, rc=None, proxy_rc=None):
        if pod.ended.is_set():
            return
        pod.ended.set()
        if rc is None:
            rc = 1 if pod.index in pod.env.get("FAIL_AT", "").split(",") else int(pod.env.get("EXIT", 0))
            tries = self.jobs_started(pod.metadata["namespace"]).count(pod.job)
            rc = 1 if tries < int(pod.env.get("TRIES", 0)) else rc
        end = {
            "exitCode": rc,
            "reason": "Error" if rc else "Completed",
            "message": pod.env.get("OUTPUTS", ""),
            "startedAt": format_time(pod.started),
            "finishedAt": format_time(time.time()),
        }
        self._set_status(pod, "Failed" if rc else "Succeeded", {"terminated": end}, proxy_rc)

    def _path(self, pod, sub=None):
        return path("pods", pod.metadata["name"], namespace=pod.metadata["namespace"], sub=sub)

    def _set_status(self, pod, phase, state, proxy_rc=None):
        states = {item["name"]: state for item in pod.spec["containers"]}
        for item in pod.spec["containers"]:
            env = _variables(item)
            rc = int(env["PROXY_EXIT"]) if "PROXY_EXIT" in env else proxy_rc
            if "PROXY" in env and rc is None:
                states[item["name"]], phase = {"running": {"startedAt": format_time(pod.started)}}, "Running"
                pod.end = state.get("terminated")
            elif "PROXY" in env:
                states[item["name"]] = {"terminated": {"exitCode": rc}}
                phase = "Failed" if rc and "terminated" in state else phase
        statuses = [
            {
                "name": item["name"],
                "image": item["image"],
                "imageID": "",
                "ready": False,
                "restartCount": 0,
                "state": states[item["name"]],
            }
            for item in pod.spec["containers"]
        ]
        with contextlib.suppress(ApiError):
            status = {"phase": phase, "containerStatuses": statuses}
            self._cluster.patch(self._path(pod, "status"), {"status": status}, kind=STRATEGIC_PATCH)

    def _serve_log(self, request):
        url = urlsplit(request.path)
        query = {key: value[0] for key, value in parse_qs(url.query).items()}
        namespace, name = url.path.split("/")[2:4]
        pod = next(pod for pod in reversed(self.started(namespace)) if pod.metadata["name"] == name)
        request.begin_chunks()
        if "LOG_ERROR" in pod.env:
            request.chunk(pod.env["LOG_ERROR"].encode())
            request.chunk(b"")
            return
        if "FLOOD" in pod.env:
            self._flood(request, pod, query)
        since, sent = query.get("sinceTime", "")[:19].encode(), 0
        while True:
            last_round = pod.ended.is_set() or query.get("follow") != "true" or self._stop.is_set()
            new, sent = pod.lines[sent:], len(pod.lines)
            lines = [(stamp + b" " if query.get("timestamps") else b"") + line for stamp, line in new if stamp >= since]
            if lines:
                request.chunk(b"\n".join(lines) + b"\n")
            if last_round:
                break
            pod.ended.wait(0.1)
        request.chunk(b"")

    def _flood(self, request, pod, query):
        """Lines from before the pod's own, each block of them a second apart, so that a resumed stream can skip."""
        per_block = 4096
        blocks = int(pod.env["FLOOD"]) // (per_block * (len(FLOOD_LINE) + 1))
        first = max(0, blocks - int(query["tailLines"]) // per_block - 1) if "tailLines" in query else 0
        for block in range(first, blocks):
            stamp = _stamp(pod.started - blocks + block)
            if stamp >= query.get("sinceTime", "")[:19].encode():
                request.chunk((stamp + b" " + FLOOD_LINE + b"\n") * per_block)
        pod.flooded = True
