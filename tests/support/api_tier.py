"""The API tier: a real control plane as plain processes on loopback, with no kubelet.

Node objects keep the status and taints that a test gives them, because nothing here watches for heartbeats.
The cluster is not kubeadm's: it has no bootstrap bindings and no kubelet-config.
"""

import base64
import contextlib
import os
import socket
import subprocess
from pathlib import Path

import yaml
from cryptography.hazmat.primitives import serialization

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import Cluster, path
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from ansible_collections.muster.kube.plugins.module_utils._lab import packages
from ansible_collections.muster.kube.plugins.module_utils._lab.spec import RELEASES
from support import until
from support.api_servers import Servers
from support.pki import Authority, key_pem, new_key

#: The control plane's version. Kubelets in tests have it too, or EARLIER, a release of the minor before.
RELEASE = os.environ.get("MUSTER_TEST_RELEASE", RELEASES[-1])
MINOR = RELEASE.rpartition(".")[0]
EARLIER = f"1.{int(MINOR[2:]) - 1}.4"


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def _encoded(text):
    return base64.b64encode(text.encode()).decode()


def write_kubeconfig(file, server, ca, *, cert=None, key=None, token=None):
    user = {"token": token} if token else {"client-certificate-data": _encoded(cert), "client-key-data": _encoded(key)}
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": server, "certificate-authority-data": _encoded(ca)}}],
        "users": [{"name": "test", "user": user}],
    }
    file.write_text(yaml.safe_dump(document))
    return file


def token_kubeconfig(cluster, file, namespace, account, server=None):
    """A kubeconfig with a service account's token. The account is created if need be."""
    if not cluster.find(path("serviceaccounts", account, namespace=namespace)):
        cluster.create(path("serviceaccounts", namespace=namespace), {"metadata": {"name": account}})
    reply = cluster.create(path("serviceaccounts", account, namespace=namespace, sub="token"), {"spec": {}})
    return write_kubeconfig(file, server or cluster.access.server, cluster.access.ca, token=reply["status"]["token"])


class ApiTier:
    """A context manager. `flags` maps a program's name to more of its flags."""

    def __init__(self, directory, *, flags=None):
        self.directory = Path(directory)
        self.binaries = packages.server(packages.default_cache(), RELEASE).fetch().bin
        self.authority = Authority()
        self.port, *etcd_ports = free_ports(3)
        self.url = f"https://127.0.0.1:{self.port}"
        self.kubeconfig = self.user_kubeconfig("admin", "system:masters")
        self.cluster = Cluster.connect({"kubeconfig": str(self.kubeconfig)})
        servers = Servers(
            self.binaries, self.directory, self.directory / "etcd", "127.0.0.1", "127.96.0.0/24", self.port, *etcd_ports
        )
        self._commands = servers.commands()
        self._commands["kube-apiserver"] += [
            "--endpoint-reconciler-type=none",
            "--disable-admission-plugins=TaintNodesByCondition",
        ]
        self._commands["kube-controller-manager"].append("--controllers=-nodelifecycle")
        for program, more in (flags or {}).items():
            self._commands[program] += more
        self._processes = {}

    def __enter__(self):
        self._write_credentials()
        try:
            self._start("etcd")
            self.start_api_server()
            self._start("kube-controller-manager")
            self._start("kube-scheduler")
            self._await(path("serviceaccounts", "default", namespace="default"))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for program in list(self._processes):
            self._stop(program)

    def user_kubeconfig(self, name, *groups, file=None):
        cert, key = self.authority.issue(name, *groups)
        file = file or self.directory / f"{name}.conf"
        return write_kubeconfig(file, self.url, self.authority.cert, cert=cert, key=key)

    def token_kubeconfig(self, namespace, account, server=None):
        return token_kubeconfig(
            self.cluster, self.directory / f"{namespace}.{account}.conf", namespace, account, server
        )

    def start_api_server(self):
        self._start("kube-apiserver")
        self._await("/readyz")

    def stop_api_server(self):
        self._stop("kube-apiserver")

    def restart_api_server(self):
        self.stop_api_server()
        self.start_api_server()

    def _write_credentials(self):
        accounts = new_key()
        public = accounts.public_key().public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        )
        files = {"sa.key": key_pem(accounts), "sa.pub": public.decode()}
        for name, pair in {
            "ca": (self.authority.cert, self.authority.key),
            "apiserver": self.authority.issue("kube-apiserver", sans=["127.0.0.1", "localhost"]),
            "apiserver-kubelet-client": self.authority.issue("kube-apiserver-kubelet-client", "system:masters"),
        }.items():
            files[f"{name}.crt"], files[f"{name}.key"] = pair
        (self.directory / "pki").mkdir()
        for name, content in files.items():
            (self.directory / "pki" / name).write_text(content)
        for name in ("controller-manager", "scheduler"):
            self.user_kubeconfig(f"system:kube-{name}", file=self.directory / f"{name}.conf")

    def _start(self, program):
        # The server dies with the tests, however they end. The signal follows the thread that starts it.
        command = ["setpriv", "--pdeathsig", "KILL", *self._commands[program]]
        with (self.directory / f"{program}.log").open("ab") as log:
            self._processes[program] = subprocess.Popen(command, stdout=log, stderr=log)

    def _stop(self, program):
        process = self._processes.pop(program)
        process.kill()
        process.wait()

    def _await(self, url_path):
        def answers():
            for program, process in self._processes.items():
                assert process.poll() is None, (self.directory / f"{program}.log").read_text()[-2000:]
            with contextlib.suppress(MusterError), self.cluster.stream(url_path, patience=0):
                return True
            return False

        until(answers, f"the API server answers {url_path}", 180)
