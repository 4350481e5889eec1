"""A real admission webhook on loopback, which denies evictions as a database's operator would."""

import base64
import contextlib
import http.server
import json
import ssl
import threading

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import ApiError, path
from support import until
from support.pki import Authority

_CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        denial = self.server.denials.get(request["name"])
        response = {"uid": request["uid"], "allowed": denial is None, "status": denial}
        body = json.dumps({**review, "response": response}).encode()
        self.send_response(502 if self.server.broken else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def eviction_webhook(cluster, namespace, directory, denials):
    """Denies the eviction of each pod for as long as `denials` has a status for its name.

    Yields the server once it is in force. While its `broken` is true, it answers with an HTTP error.
    """
    authority = Authority()
    (directory / "webhook.pem").write_text("".join(authority.issue("webhook", sans=["127.0.0.1"])))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(directory / "webhook.pem")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.denials, server.broken = denials, False
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        webhook = {
            "name": "evictions.example.com",
            "clientConfig": {
                "url": f"https://127.0.0.1:{server.server_port}/",
                "caBundle": base64.b64encode(authority.cert.encode()).decode(),
            },
            "rules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]}
            ],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        cluster.create(_CONFIGURATIONS, {"metadata": {"name": namespace}, "webhooks": [webhook]})
        try:
            until(lambda: _denies(cluster, namespace, next(iter(denials))), "the webhook is in force", 30)
            yield server
        finally:
            cluster.delete(f"{_CONFIGURATIONS}/{namespace}")
            server.shutdown()


def _denies(cluster, namespace, pod):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    url = path("pods", pod, namespace=namespace, sub="eviction")
    try:
        cluster.request("POST", url, body=eviction, query={"dryRun": "All"}, patience=0)
    except ApiError as error:
        return "denied the request" in error.detail
    return False
