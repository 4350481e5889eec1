"""Real admission webhooks for one namespace, which act as a service mesh, a queue or a policy would."""

import base64
import contextlib
import copy
import json
import uuid

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import ApiError
from support import until
from support.pki import Authority
from support.stand_in import Handler, tls_server

CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
_PROBE = "is-the-webhook-in-force"


class Denied(Exception):
    """Raised by a webhook's function to deny the request."""


class Webhook:
    """A context manager. `mutate` changes each new pod or Job in place, and may return warnings for its author."""

    def __init__(self, bench, resource, mutate, address="127.0.0.1"):
        self._bench, self._resource, self._mutate, self._address = bench, resource, mutate, address
        self._name = f"{bench.namespace}-{uuid.uuid4().hex[:6]}.muster.test"
        self._called = False
        #: While this is set, it hangs up on the API server.
        self.down = False

    def __enter__(self):
        webhook, authority = self, Authority()

        class Admit(Handler):
            def do_POST(self):
                review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if webhook.down:
                    self.close_connection = True
                    return
                response = {"uid": review["request"]["uid"], **webhook._answer(review.pop("request")["object"])}
                self.begin_chunks(content_type="application/json")
                self.chunk(json.dumps({**review, "response": response}).encode())
                self.chunk(b"")

        self._server = tls_server(Admit, authority, "webhook", self._address)
        rule = {"apiGroups": ["", "batch"], "apiVersions": ["v1"], "resources": [self._resource]}
        hook = {
            "name": self._name,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self._bench.namespace}},
            "rules": [{**rule, "operations": ["CREATE"]}],
            "clientConfig": {
                "url": f"https://{self._address}:{self._server.server_port}/",
                "caBundle": base64.b64encode(authority.cert.encode()).decode(),
            },
        }
        self._bench.cluster.create(CONFIGURATIONS, {"metadata": {"name": self._name}, "webhooks": [hook]})
        try:
            until(self._in_force, "the webhook is in force")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._bench.cluster.delete(f"{CONFIGURATIONS}/{self._name}")
        self._server.shutdown()
        self._server.server_close()

    def _in_force(self):
        pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "localhost/never-run"}]}
        spec = pod if self._resource == "pods" else {"template": {"spec": pod}}
        with contextlib.suppress(ApiError):
            body = {"metadata": {"name": _PROBE}, "spec": spec}
            self._bench.cluster.create(self._bench.path(self._resource), body, dry_run=True)
        return self._called

    def _answer(self, given):
        self._called = True
        if given["metadata"].get("name") == _PROBE:
            return {"allowed": True}
        changed = copy.deepcopy(given)
        try:
            warnings = self._mutate(changed)
        except Denied as denial:
            return {"allowed": False, "status": {"code": 403, "message": str(denial)}}
        patch = [{"op": "replace", "path": f"/{part}", "value": changed[part]} for part in ("metadata", "spec")]
        encoded = base64.b64encode(json.dumps(patch).encode()).decode()
        return {"allowed": True, "patchType": "JSONPatch", "patch": encoded, "warnings": warnings or []}


def mesh(image="proxy:1", **variables):
    """Adds a proxy that never exits, first in the list, with all that comes with one, even if it is there already."""

    def inject(created):
        pod = created["spec"].get("template", created)["spec"]
        mount = {"name": "mesh-certificates", "mountPath": "/mesh"}
        for container in pod["containers"]:
            container.setdefault("volumeMounts", []).append(mount)
            container.setdefault("env", []).append({"name": "MESH", "value": "on"})
        env = [{"name": name, "value": str(value)} for name, value in {"PROXY": 1, **variables}.items()]
        forever = ["sh", "-c", "trap 'exit 143' TERM; while :; do sleep 0.2; done"]
        pod["containers"].insert(0, {"name": "mesh-proxy", "image": image, "command": forever, "env": env})
        pod.setdefault("initContainers", []).append({"name": "mesh-init", "image": image, "command": ["true"]})
        pod.setdefault("volumes", []).append({"name": mount["name"], "emptyDir": {}})

    return inject


def queue(job):
    """As Kueue's webhook does. The test plays its controller, which resumes the Job."""
    job["metadata"].setdefault("labels", {})["kueue.x-k8s.io/queue-name"] = "team"
    job["spec"]["suspend"] = True


def no_change(_created):
    pass
