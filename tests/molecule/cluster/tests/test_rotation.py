"""Every key is rotated under clients that keep writing, and whatever was issued before is then tried."""

import base64
import re
import shutil
import socket
import ssl
import time

import pytest
import yaml

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from support import api_clients, until
from support.cluster_site import job
from support.commands import example, shell

pytestmark = pytest.mark.full

HOSTS, WORKERS = ["control-plane", "control-plane-2", "control-plane-3"], ["worker-1", "worker-2"]
CONFIRMED = {"muster_confirm": "muster"}
PKI = "/etc/kubernetes/pki"
#: In seconds. A client with no retries of its own loses a call to each API server that stops, and waits 3 s for that.
LONGEST_GAP = 10


class Before:
    """What a thief would have copied."""

    def __init__(self, site):
        self.site, lab, folder = site, site.lab, site.directory / "stolen"
        folder.mkdir()
        self.authorities, self.backup = site.authorities(), site.backups()[-1]
        self.kubeconfigs = [shutil.copy(each, folder) for each in (site.kubeconfig, site.kubeconfig_of("auditor"))]
        legacy = base64.b64decode(site.kubectl("get", "secret", "legacy", "-ojsonpath={.data.token}")).decode()
        self.tokens = [site.kubectl("create", "token", "default", "--duration=6h").strip(), legacy]
        pairs = {
            "node": (WORKERS[0], "/var/lib/kubelet/pki/kubelet-client-current.pem"),
            "etcd": (HOSTS[0], f"{PKI}/apiserver-etcd-client.crt {PKI}/apiserver-etcd-client.key"),
            "kubelet": (HOSTS[0], f"{PKI}/apiserver-kubelet-client.crt {PKI}/apiserver-kubelet-client.key"),
            "proxy": (HOSTS[0], f"{PKI}/front-proxy-client.crt {PKI}/front-proxy-client.key"),
        }
        self.pairs = {name: folder / name for name in pairs}
        for name, (host, files) in pairs.items():
            self.pairs[name].write_text(lab.sh(host, f"cat {files}"))
        self.secret = re.search(r'"secret": "(.+)"', lab.sh(HOSTS[0], f"cat {PKI}/encryption.yaml"))[1]

    def _is_let_in(self, host, port, where, pair=None, header=""):
        """A thief does not care whom it talks to."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if pair:
            context.load_cert_chain(self.pairs[pair])
        try:
            with context.wrap_socket(socket.create_connection((self.site.lab.address(host), port), 10)) as connection:
                connection.sendall(f"GET {where} HTTP/1.1\r\nHost: a\r\n{header}\r\n\r\n".encode())
                return b" 200 " in connection.recv(100)
        except (ssl.SSLError, ConnectionResetError, BrokenPipeError):
            return False

    def accepted(self):
        tries = {}
        for host in HOSTS:
            server = f"--server=https://{self.site.lab.address(host)}:6443"
            for file in self.kubeconfigs:
                said = self.site.kubectl(
                    f"--kubeconfig={file}", server, "--insecure-skip-tls-verify", "get", "--raw=/api", check=False
                )
                tries[host, file] = "APIVersions" in said
            for number, token in enumerate(self.tokens):
                tries[host, number] = self._is_let_in(host, 6443, "/api", header=f"Authorization: Bearer {token}")
            tries[host, "node"] = self._is_let_in(host, 6443, "/api", "node")
            tries[host, "proxy"] = self._is_let_in(host, 6443, "/api", "proxy", "X-Remote-User: anybody")
            tries[host, "etcd"] = self._is_let_in(host, 2379, "/version", "etcd")
        tries.update(
            {(host, "kubelet"): self._is_let_in(host, 10250, "/healthz", "kubelet") for host in (*HOSTS, *WORKERS)}
        )
        return tries


@pytest.fixture
def before(site):
    api_clients.seed_kubectl(site)
    site.declare(users=[{"name": "auditor", "role": "view"}])
    site.variables["muster_pools"] = [{"name": "general", "machines": WORKERS, "size": 2}]
    site.run().succeeds()
    site.kubectl("create", "secret", "generic", "canary", "--from-literal=word=swordfish")
    metadata = {"name": "legacy", "annotations": {"kubernetes.io/service-account.name": "default"}}
    legacy = {"metadata": metadata, "type": "kubernetes.io/service-account-token"}
    site.cluster.create(path("secrets", namespace="default"), legacy)
    api_clients.start_a_calling_pod(site)
    site.run("muster.kube.backup").succeeds()
    copied = Before(site)
    assert set(copied.accepted().values()) == {True}, copied.accepted()
    return copied


def everything_works(site):
    assert site.ready_nodes() == [*HOSTS, *WORKERS]
    assert "c3dvcmRmaXNo" in site.kubectl("get", "secret/canary", "-oyaml")
    assert site.whoami(site.kubeconfig_of("auditor")) == "system:serviceaccount:muster-users:auditor"
    for node in (*HOSTS, *WORKERS):
        assert site.kubectl("get", f"--raw=/api/v1/nodes/{node}/proxy/healthz") == "ok"
    calls = len(api_clients.writes(site, "pod"))
    until(lambda: len(api_clients.writes(site, "pod")) > calls, "the pod calls the API")
    lookup = job("nslookup kubernetes.default.svc.cluster.local", pool="general")
    assert "Address: 10.213.255.1" in site.run("muster.kube.jobs", muster_jobs=[lookup]).succeeds().output
    assert site.run().succeeds().changed == 0


def nothing_from_before_is_accepted(site, before):
    assert [what for what, is_accepted in before.accepted().items() if is_accepted] == []
    assert len(site.authorities([*HOSTS, *WORKERS]) - before.authorities) == 1
    assert not any(site.on(HOSTS, f"grep -rlF '{before.secret}' /etc/kubernetes /var/lib/muster").values())
    assert site.in_etcd(HOSTS[0], "/registry/secrets/default/canary").startswith(b"k8s:enc:secretbox:v1:key2-")
    (ca,) = site.authorities()
    handed_out = (
        ("kube-system", "extension-apiserver-authentication", "client-ca-file"),
        ("default", "kube-root-ca.crt", "ca.crt"),
    )
    held = [site.cluster.get(path("configmaps", name, namespace=space))["data"][key] for space, name, key in handed_out]
    assert [each.strip() for each in held] == [ca, ca]
    info = yaml.safe_load(
        site.cluster.get(path("configmaps", "cluster-info", namespace="kube-public"))["data"]["kubeconfig"]
    )
    assert base64.b64decode(info["clusters"][0]["cluster"]["certificate-authority-data"]).decode().strip() == ca


def one_run_rotates_all_with_no_outage_and_shows_no_key(site, before):
    site.run("muster.kube.rotate").fails("-e muster_confirm=muster")
    untouched = site.fingerprint([*HOSTS, *WORKERS])
    assert "accept the new keys" in site.run("muster.kube.rotate", "--check").succeeds().output
    assert site.fingerprint([*HOSTS, *WORKERS]) == untouched
    began, processes = time.time(), set()
    with api_clients.writing(site) as acknowledged:
        run = site.run("muster.kube.rotate", "-vvv", "--diff", **CONFIRMED)
        while run.rc is None:
            # Those of the machines are among this host's.
            processes.update(shell("ps -eww -o args").splitlines())
            time.sleep(0.5)
        run.succeeds()
        print(f"The rotation took {time.time() - began:.0f} s.")
        gaps = [api_clients.longest_gap(site, by, began) for by in ("client", "pod")]
    assert set(acknowledged) <= set(api_clients.writes(site, "client"))
    keys = site.lab.sh(HOSTS[0], f"cat {PKI}/*.key {PKI}/etcd/*.key {PKI}/encryption.yaml")
    token = yaml.safe_load(site.kubeconfig_of("auditor").read_text())["users"][0]["user"]["token"]
    shown = run.output + "\n".join(processes)
    secrets = ["PRIVATE KEY", before.secret, token[-40:], *re.findall(r"[\w+/]{43,64}", keys)]
    assert [each for each in secrets if each in shown] == []
    assert max(gaps) <= LONGEST_GAP


def another_controller_with_the_old_kubeconfig_fetches_a_new_one(site, before):
    name = site.whoami()
    shutil.copy(before.kubeconfigs[0], site.kubeconfig)
    site.run("muster.kube.status").succeeds()
    site.run().succeeds()
    assert site.whoami().startswith("muster:admin:")
    assert site.whoami() != name


def a_backup_from_before_restores_with_a_warning(site, before):
    run = site.run("muster.kube.restore", muster_backup=before.backup, **CONFIRMED).succeeds()
    assert "brings the old keys back" in " ".join(run.output.split())
    assert site.authorities([*HOSTS, *WORKERS]) == before.authorities


def test_a_rotation_locks_out_all_that_came_before_and_an_old_backup_still_restores(site, before):
    one_run_rotates_all_with_no_outage_and_shows_no_key(site, before)
    nothing_from_before_is_accepted(site, before)
    everything_works(site)
    another_controller_with_the_old_kubeconfig_fetches_a_new_one(site, before)
    a_backup_from_before_restores_with_a_warning(site, before)
    everything_works(site)


def kill_in(site, phase, task, seconds):
    """So many seconds into the first such task after the plan that names the phase."""
    run = site.run("muster.kube.rotate", **CONFIRMED)
    until(lambda: task in run.output.partition(phase)[2] or run.rc is not None, f"{phase}: {task}", 900)
    time.sleep(seconds)
    assert run.rc is None, run.output
    run.kill()


def test_killed_in_each_phase_or_stopped_by_a_node_that_is_off_a_rerun_finishes_it(site, lab, before):
    (off,) = set(WORKERS) - {site.kubectl("get", "pods", "-lapp=caller", "-ojsonpath={.items[0].spec.nodeName}")}
    kill_in(site, "accept the new keys beside the old", ": Apply the change", 4)
    lab.stop(off)
    site.run("muster.kube.rotate", **CONFIRMED).fails("old keys may still be accepted", f"{off}: unreachable")
    assert site.whoami(before.kubeconfigs[0]).startswith("muster:admin:")
    lab.start(off)
    until(lambda: lab.sh(off, "pgrep kubelet", check=False) and off in site.ready_nodes(), "the node is back")
    kill_in(site, "sign and encrypt with the new keys", ": Apply the change", 2)
    kill_in(site, "move its clients", "Pods that have yet to restart", 1)
    assert "is paused" in site.run("muster.kube.rotate", muster_rotate_pause=True, **CONFIRMED).succeeds().output
    assert site.whoami(before.kubeconfigs[0]).startswith("muster:admin:")
    assert "A rotation is unfinished" in site.run().succeeds().output
    kill_in(site, "serve with new certificates", ": Apply the change", 1)
    kill_in(site, "have the nodes use the new keys", "needs a new client certificate", 5)
    kill_in(site, "drop the old keys", ": Apply the change", 6)
    kill_in(site, "end the rotation", ": Take a backup", 0.5)
    command = example("docs/access.md", "ansible-playbook -i inventory muster.kube.rotate")
    assert "The keys are rotated" in shell(command.replace("=prod", "=muster"), cwd=site.directory)
    nothing_from_before_is_accepted(site, before)
    everything_works(site)
