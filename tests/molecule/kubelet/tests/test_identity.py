"""A given token with no credentials (b), the site's own PKI (c), and a signed serving certificate."""

import shlex

import pytest
import yaml

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._cluster import serving, tokens
from ansible_collections.muster.kube.plugins.module_utils._lab.machines import BINARIES
from support import until
from support.csr import serving_request
from support.lab import condition

STRICT_PORT = 6444


@pytest.fixture(autouse=True)
def _leave_them_blank(site):
    yield
    site.blank(site.b, site.c)


@pytest.fixture
def strict_server(site, lab):
    """A second API server over the same etcd, which verifies the kubelets that it calls."""
    pod = yaml.safe_load(lab.sh(lab.control_plane, "cat /etc/kubernetes/manifests/kube-apiserver.yaml"))
    command = [f"{BINARIES}/kube-apiserver", *pod["spec"]["containers"][0]["command"][1:], "--audit-log-path=-"]
    command += [f"--secure-port={STRICT_PORT}", "--endpoint-reconciler-type=none"]
    command += ["--kubelet-certificate-authority=/etc/kubernetes/pki/ca.crt"]
    lab.sh(lab.control_plane, "systemctl stop strict-apiserver", check=False)
    lab.sh(lab.control_plane, f"systemd-run --collect --unit=strict-apiserver -p KillSignal=KILL {shlex.join(command)}")
    flag = f"--server=https://{lab.address(lab.control_plane)}:{STRICT_PORT}"
    try:
        until(lambda: lab.kubectl(flag, "get", "--raw=/readyz", check=False) == "ok", "the second server is ready", 180)
        yield flag
    finally:
        lab.sh(lab.control_plane, "systemctl stop strict-apiserver")


def issue_client(site):
    cert, key = site.authority.issue(f"system:node:{site.c}", "system:nodes")
    return {"cert_file": site.file("pki/c.crt", cert), "key_file": site.file("pki/c.key", key)}


def a_refused_token_fails_with_the_cause_and_leaves_the_host_blank(site, lab):
    # A data directory of its own, as on a node with a second disk.
    lab.sh(site.c, "mkdir -p /var/lib/kubelet /var/disk; mount --bind /var/disk /var/lib/kubelet")
    site.set(site.b, muster_kubeconfig="", kubelet_api_server=site.server, kubelet_ca_cert=site.authority.cert)
    once = {"kubelet_bootstrap_token": "nobody.0123456789abcdef", "kubelet_health_timeout": "15s"}
    site.run(site.b, once={site.b: once}).fails("the bootstrap token was refused", "put back as they were")
    assert site.unit(site.b, "LoadState,ActiveState").split() == ["not-found", "inactive"]
    assert lab.sh(site.b, "ls /usr/local/bin; find /etc -name '*kube*'") == ""


def nodes_join_with_a_given_token_and_with_their_own_certificates(site, lab):
    site.set(site.b, kubelet_cni_config=[], kubelet_labels={"rack": "1"})
    pki = {"server": site.server, "ca_file": site.file("pki/ca.crt", site.authority.cert), **issue_client(site)}
    site.set(site.c, muster_kubeconfig="", kubelet_kubeconfig=pki)
    with tokens.minted(lab.cluster, "given") as token:
        assert (
            token
            not in site.run(site.b, site.c, args=["-vvv"], once={site.b: {"kubelet_bootstrap_token": token}})
            .succeeds()
            .output
        )
    lab.await_ready(site.c)
    assert not site.configz(site.c).get("rotateCertificates")
    assert "kubelet-client" not in lab.sh(site.c, "ls /var/lib/kubelet/pki")


def with_no_cni_config_the_node_turns_ready_when_one_arrives(site, lab):
    until(
        lambda: "NetworkPluginNotReady" in str(lab.node(site.b)["status"]["conditions"]), "the node says what it lacks"
    )
    assert condition(lab.node(site.b)) == "False"
    lab.write(site.b, "/etc/cni/net.d/10-late.conflist", lab.sh(site.c, "cat /etc/cni/net.d/11-lab.conflist"))
    lab.await_ready(site.b)


def a_renewed_file_restarts_the_kubelet_and_drift_is_reported_without_credentials(site, lab):
    pids = [site.pid(name) for name in (site.b, site.c)]
    issue_client(site)
    site.set(site.b, kubelet_labels={"rack": "2"}, kubelet_api_server=None, kubelet_ca_cert=None)
    output = " ".join(site.run(site.b, site.c).succeeds().output.split())
    assert f"The node {site.b} lacks the label rack=2, has the label rack=1" in output
    assert (site.pid(site.b) == pids[0], site.pid(site.c) == pids[1]) == (True, False)


def certificates_that_the_host_keeps_are_used_in_place_and_watched(site, lab):
    def renew():
        lab.write(site.c, "/etc/site/node.pem", "".join(site.authority.issue(f"system:node:{site.c}", "system:nodes")))
        pid = site.pid(site.c)
        site.run(site.c).succeeds()
        return site.pid(site.c) != pid

    files = dict.fromkeys(("cert_file", "key_file"), "/etc/site/node.pem")
    site.set(site.c, kubelet_kubeconfig={**site.variables[site.c]["kubelet_kubeconfig"], **files})
    assert [renew(), renew()] == [True, True]
    assert lab.sh(site.c, "ls /etc/kubernetes/pki") == "ca.crt"


def absent_copes_with_a_half_built_host_and_keeps_a_mounted_data_directory(site, lab):
    lab.sh(site.b, "systemctl stop kubelet containerd; rm /usr/local/bin/kubelet /etc/systemd/system/kubelet.service")
    site.run(site.b, site.c, once={name: {"kubelet_state": "absent"} for name in (site.b, site.c)}).succeeds()
    assert (
        lab.sh(site.b, "ls -d /var/lib/muster /etc/kubernetes /etc/cni/net.d/*", check=False)
        == "/etc/cni/net.d/10-late.conflist"
    )
    assert lab.sh(site.c, "mountpoint /var/lib/kubelet; ls -A /var/lib/kubelet") == "/var/lib/kubelet is a mountpoint"
    assert lab.sh(site.c, "ls /etc/site") == "node.pem"


def test_nodes_join_with_a_given_token_or_their_own_certificates_and_leave(site, lab):
    a_refused_token_fails_with_the_cause_and_leaves_the_host_blank(site, lab)
    nodes_join_with_a_given_token_and_with_their_own_certificates(site, lab)
    with_no_cni_config_the_node_turns_ready_when_one_arrives(site, lab)
    a_renewed_file_restarts_the_kubelet_and_drift_is_reported_without_credentials(site, lab)
    certificates_that_the_host_keeps_are_used_in_place_and_watched(site, lab)
    absent_copes_with_a_half_built_host_and_keeps_a_mounted_data_directory(site, lab)


@pytest.mark.full
def test_a_cluster_serving_certificate_satisfies_a_verifying_api_server(site, lab, strict_server, namespace):
    site.run(site.b).succeeds()
    site.start_pod(site.b, namespace, command=["sh", "-c", "echo hello; sleep 3600"])

    def logs():
        return lab.kubectl(strict_server, "logs", "-n", namespace, "sleeper", check=False)

    until(lambda: lab.kubectl("logs", "-n", namespace, "sleeper", check=False), "the pod has spoken")
    assert logs() == "", "a self-signed certificate is not trusted"
    node, requests = site.client(f"system:node:{site.b}", "system:nodes"), path("certificatesigningrequests")
    foreign = node.create(requests, serving_request(site.b, [site.b, lab.address(lab.control_plane)]))["metadata"][
        "name"
    ]
    site.set(site.b, kubelet_serving_certificate="cluster")
    assert f"{foreign} was not approved" in " ".join(site.run(site.b).succeeds().output.split())
    assert until(logs, "the logs come through") == "hello\n"
    assert site.run(site.b).succeeds().changed == 0

    renewal = node.create(requests, serving_request(site.b, [site.b, lab.address(site.b)]))["metadata"]["name"]
    serving.approve_renewals(lab.cluster)
    assert lab.cluster.get(f"{requests}/{renewal}")["status"]["certificate"]
    assert lab.cluster.get(f"{requests}/{foreign}")["status"] == {}
    assert site.b in serving.expiring(lab.cluster, days=400)
    lab.cluster.delete(f"{requests}/{foreign}")
