"""Asks the real kubectl and our client who they are, with the same kubeconfig and the same environment."""

import base64
import json
import os
import subprocess
import sys

import pytest
import yaml

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import Cluster
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from support import COLLECTIONS

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
EXEC_V1, EXEC_V1BETA1 = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"

_TASK = f"""
import sys
from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import Cluster
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
cluster = Cluster.connect({{"kubeconfig": sys.argv[1]}})
print("connected", flush=True)
sys.stdin.read()
try:
    print(cluster.create("{REVIEWS}", {{}})["status"]["userInfo"]["username"])
except MusterError as error:
    print(error)
"""


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def certificate_fields(cert, key):
    return {"client-certificate-data": encoded(cert), "client-key-data": encoded(key)}


def identity(cluster):
    return cluster.create(REVIEWS, {})["status"]["userInfo"]


def account_token(api, account):
    return yaml.safe_load(api.token_kubeconfig("default", account).read_text())["users"][0]["user"]["token"]


def credential(version=EXEC_V1BETA1, **status):
    return json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})


class Desk:
    """A user's home directory, with a kubeconfig in it."""

    def __init__(self, api, home):
        self.api, self.home, self.file = api, home, home / "config"

    def document(self, user=None, cluster=None):
        """By default the user is alice, by a certificate. A field of the cluster that is None is left out."""
        user = certificate_fields(*self.api.authority.issue("alice")) if user is None else user
        cluster = {
            "server": self.api.url,
            "certificate-authority-data": encoded(self.api.authority.cert),
            **(cluster or {}),
        }
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "work",
            "contexts": [{"name": "work", "context": {"cluster": "prod", "user": "me"}}],
            "clusters": [
                {"name": "prod", "cluster": {key: value for key, value in cluster.items() if value is not None}}
            ],
            "users": [{"name": "me", "user": user}],
        }

    def write(self, user=None, cluster=None):
        self.file.write_text(yaml.safe_dump(self.document(user, cluster)))

    def script(self, name, body):
        file = self.home / name
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"#!/bin/sh\n{body}\n")
        file.chmod(0o755)
        return file

    def connect(self, **options):
        return Cluster.connect({"kubeconfig": str(self.file), **options})

    def kubectl(self, *args):
        command = [self.api.binaries / "kubectl", f"--kubeconfig={self.file}", *(args or ("auth", "whoami", "-ojson"))]
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=90, check=False
        )

    def kubectls_identity(self):
        done = self.kubectl()
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["status"]["userInfo"]

    def both(self):
        """The user's name, once the server has said the same of kubectl and of us. We go first."""
        ours = identity(self.connect())
        assert ours == self.kubectls_identity()
        return ours["username"]

    def refusal(self, **options):
        with pytest.raises(MusterError) as caught:
            identity(self.connect(**options))
        return str(caught.value)

    def both_refuse(self):
        """Our message."""
        assert self.kubectl().returncode != 0
        return self.refusal()

    def start_task(self, *wrapper):
        """A process that has read the kubeconfig. Once its stdin closes, it prints its user's name or its error."""
        process = subprocess.Popen(
            [*wrapper, sys.executable, "-c", _TASK, self.file],
            env={**os.environ, "PYTHONPATH": str(COLLECTIONS)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert process.stdout.readline() == "connected\n"
        return process


def answers(*tasks):
    """Lets the tasks go at one moment."""
    for task in tasks:
        task.stdin.close()
    said = []
    for task in tasks:
        with task:
            said.append(task.stdout.read().strip())
    return said
