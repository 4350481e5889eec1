"""One run joins b with nearly every variable set, and makes c a standalone kubelet."""

import ipaddress
import json
import shutil
import socket
import ssl
import urllib.error
import urllib.request
from types import SimpleNamespace

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from support import images, servers, until
from support.lab import IMAGE
from support.pki import Authority
from support.site import sleeper

NODE = "node-b.example"
OLDEST = "1.31.4"
REPOSITORIES = ("direct", "mirrored", "aliased")
DATA_DIR = "/var/lib/kubelet 100%n $HOME"
AWKWARD = 'a b%n$HOME"\\;'
PROXY = "http://me:p%25$x@127.0.0.1:1"


@pytest.fixture(scope="module")
def second_address(site, lab):
    """One that the kubelet would not choose by itself."""
    address = ipaddress.ip_address(lab.address(site.b)) + 100
    lab.sh(site.b, f"ip address replace {address}/32 dev eth0")
    return str(address)


@pytest.fixture(scope="module")
def joined(site, lab, second_address, tmp_path_factory):
    lab.cluster.delete(path("nodes", NODE))
    web, clients = tmp_path_factory.mktemp("web"), Authority()
    shutil.copy(lab.kubelet(OLDEST), web / "kubelet")
    (web / "kubelet.sha256").write_text(images.sha256((web / "kubelet").read_bytes())[7:])
    (web / "image.tar").write_bytes(by_url := images.docker("localhost/by-url:1"))
    plugins = {each.name: each.read_bytes() for each in (lab.spec.files / "cni").iterdir()}
    cert, key = site.authority.issue("serving-b", sans=[second_address])
    network = lab.inventory_data()["all"]["children"]["workers"]["hosts"][site.b]["kubelet_cni_config"][0]
    site.file("net.d/05-site.conflist", json.dumps(network))
    with (
        servers.file_server(web) as files,
        servers.registry(tmp_path_factory.mktemp("registry"), lab.spec.gateway, REPOSITORIES) as (
            registry,
            ca,
        ),
    ):
        seeds = {
            "docker.io/library/plain:1": site.file("plain.tar", images.docker("plain:1")),
            "localhost/gzip:1": site.file("gzip.tar.gz", images.gzipped(images.docker("localhost/gzip:1"))),
            "localhost/zstd:1": site.file("zstd.tar.zst", images.zstd(images.docker("localhost/zstd:1"))),
            "localhost/oci:1": site.file("oci.tar", images.oci("localhost/oci:1", ["amd64", "arm64"])),
            "docker.io/team/oci-gzip:1": site.file("oci.tgz", images.gzipped(images.oci("team/oci-gzip:1"))),
            "localhost/oci-zstd:1": {
                "src": site.file("oci.tar.zst", images.zstd(images.oci("latest", listed_only=["s390x"]))),
                "name": "localhost/oci-zstd:1",
            },
            "localhost/by-url:1": {"src": f"{files.url}/image.tar", "checksum": images.sha256(by_url)},
            f"{registry}/direct:1": f"{registry}/direct:1",
            "127.0.0.1:1/mirrored:1": "127.0.0.1:1/mirrored:1",
            "127.0.0.1:2/aliased:1": "127.0.0.1:2/aliased:1",
            IMAGE: site.defaults["kubelet_seed_images"][0],
        }
        site.set(
            site.b,
            ansible_user="ops",
            kubelet_version="1.31",
            kubelet_binary=f"{files.url}/kubelet",
            kubelet_binary_checksum=f"sha256:{files.url}/kubelet.sha256",
            kubelet_hostname="Node-B.Example",
            kubelet_node_ip=second_address,
            kubelet_address=second_address,
            kubelet_port="10260",
            kubelet_healthz_bind=lab.address(site.b),
            kubelet_healthz_port=10261,
            kubelet_cluster_dns=["10.213.255.53", "10.213.255.54"],
            kubelet_cluster_domain="Site.Test",
            kubelet_client_ca_file=site.file("clients.crt", site.authority.cert + "\n" + clients.cert + clients.key),
            kubelet_tls_cert_file=site.file("serving.crt", cert.replace("\n", "\r\n")),
            kubelet_tls_key_file=site.file("serving.key", key),
            kubelet_cni_packages=[
                site.file("cni.tgz", images.gzipped(images.tar({f"./{name}": each for name, each in plugins.items()}))),
                site.file("single", "#!/bin/sh\necho single plugin\n"),
            ],
            kubelet_cni_config=[],
            kubelet_cni_config_dir="net.d",
            kubelet_taints={"dedicated": {"value": "ci", "effect": "NoExecute"}},
            kubelet_unschedulable="yes",
            kubelet_labels={"rack": 7, "node-role.kubernetes.io/builder": ""},
            kubelet_seed_images=list(seeds.values()),
            kubelet_sandbox_image=site.file("sandbox.tar", images.docker("localhost/sandbox:2", ("sleep", "86400"))),
            kubelet_manifests={"static": sleeper()},
            kubelet_feature_gates=["ContextualLogging", "GracefulNodeShutdown=false"],
            kubelet_config={"maxPods": "31", "kubeReserved": {"cpu": 0.1}, "imageMinimumGCAge": 600},
            kubelet_extra_args=[f"--provider-id={AWKWARD}", "--pods-per-core 50"],
            kubelet_verbosity=2,
            kubelet_data_dir=DATA_DIR,
            kubelet_proxy={"https_proxy": PROXY, "no_proxy": [lab.spec.gateway, lab.address(site.b)]},
            containerd_config={"metrics": {"address": "127.0.0.1:1338"}},
            containerd_service_overrides={**site.defaults["containerd_service_overrides"], "Environment": ["A=5%n"]},
            containerd_registries={
                registry: {"ca_file": ca, "username": servers.USERNAME, "password": servers.PASSWORD},
                "127.0.0.1:1": {"mirrors": [registry]},
                "127.0.0.1:2": {"url": registry, "skip_verify": True},
            },
        )
        site.set(site.c, kubelet_register_node=False, kubelet_manifests={"alone": sleeper()}, muster_kubeconfig="")
        watch = {
            "watch": "1",
            "resourceVersion": lab.cluster.list(path("nodes")).resource_version,
            "fieldSelector": f"metadata.name={NODE}",
        }
        with lab.cluster.stream(path("nodes"), watch, silence=600) as events:
            output = site.run(site.b, site.c, args=("-vvv", "--diff")).succeeds().output
            first = b""
            while b"\n" not in first:
                first += next(events)
        lab.await_ready(NODE)
        registered = json.loads(first.partition(b"\n")[0])["object"]
        yield SimpleNamespace(seeds=seeds, files=files, output=output, clients=clients, registered=registered, key=key)
    lab.cluster.delete(path("nodes", NODE))
    lab.kubectl("delete", "pods", "-A", "--force", "--wait=false", f"--field-selector=spec.nodeName={NODE}")
    site.blank(site.b, site.c)


pytestmark = pytest.mark.usefixtures("joined")


def test_the_running_kubelet_has_the_settings(site, lab, second_address):
    config = site.configz(NODE)
    expected = {
        "address": second_address,
        "port": 10260,
        "healthzPort": 10261,
        "clusterDNS": ["10.213.255.53", "10.213.255.54"],
        "clusterDomain": "site.test",
        "featureGates": {"ContextualLogging": True, "GracefulNodeShutdown": False},
        "maxPods": 31,
        "podsPerCore": 50,
        "kubeReserved": {"cpu": "0.1"},
        "imageMinimumGCAge": "10m0s",
        "hairpinMode": "hairpin-veth",
        "cgroupDriver": "systemd",
    }
    assert {key: config[key] for key in expected} == expected
    assert config["logging"]["verbosity"] == 2
    assert config["authentication"]["webhook"] == {"enabled": True, "cacheTTL": "10s"}
    with socket.create_connection((lab.address(site.b), 10261), 10) as healthz:
        healthz.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        assert b" 200 " in healthz.recv(100)


def test_the_node_has_its_name_version_address_and_labels(site, lab, second_address):
    node = lab.node(NODE)
    assert node["status"]["nodeInfo"]["kubeletVersion"] == f"v{OLDEST}"
    assert {"type": "InternalIP", "address": second_address} in node["status"]["addresses"]
    assert node["metadata"]["labels"].items() >= {"rack": "7", "node-role.kubernetes.io/builder": ""}.items()
    assert not node["spec"].get("unschedulable")


def test_the_node_is_tainted_from_its_first_moment(joined):
    taints = joined.registered["spec"]["taints"]
    assert {"key": "dedicated", "value": "ci", "effect": "NoExecute"} in taints
    assert {"key": "unschedulable", "value": "true", "effect": "NoSchedule"} in taints


def test_text_bound_for_a_unit_stays_text(site, lab):
    assert lab.node(NODE)["spec"]["providerID"] == AWKWARD
    assert lab.sh(site.b, f"readlink /proc/{site.pid(site.b)}/cwd") == DATA_DIR
    until(lambda: lab.sh(site.b, f"ls '{DATA_DIR}/pods'"), "the static pod has its directory")
    for unit in ("kubelet", "containerd"):
        environment = lab.sh(site.b, f"tr '\\0' '\\n' < /proc/{site.pid(site.b, unit)}/environ").splitlines()
        assert f"HTTPS_PROXY={PROXY}" in environment
    assert "A=5%n" in environment


def test_the_kubelet_serves_our_certificate_and_knows_our_clients(site, joined, second_address):
    def status(authority):
        context = ssl.create_default_context(cadata=site.authority.cert)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.load_cert_chain(
            site.directory / site.file("client.pem", "".join(authority.issue("me", "system:masters")))
        )
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
        )
        try:
            return opener.open(f"https://{second_address}:10260/pods", timeout=30).status
        except urllib.error.HTTPError as error:
            return error.code

    assert (status(joined.clients), status(Authority())) == (200, 401)


def test_images_arrive_in_every_form_pinned_and_runnable(site, joined, namespace):
    assert site.pinned(site.b) == {*joined.seeds, "localhost/sandbox:2"}
    containers = [
        {**sleeper()["spec"]["containers"][0], "name": f"c{n}", "image": name} for n, name in enumerate(joined.seeds)
    ]
    pod = sleeper(nodeName=NODE, containers=containers, tolerations=[{"operator": "Exists"}])
    site.lab.cluster.create(path("pods", namespace=namespace), {"metadata": {"name": "all"}, **pod})
    site.await_pod(namespace, "all")
    assert "localhost/sandbox:2" in site.lab.sh(site.b, "ctr -n k8s.io containers list")
    site.lab.kubectl("delete", "pod", "all", "-n", namespace)


def test_an_archive_brings_all_its_platforms(site, lab):
    _blobs, arm = images.oci_blobs("localhost/oci:1", "arm64")
    assert arm["digest"] in lab.sh(site.b, "ctr -n k8s.io content list -q")


def test_the_static_pod_runs_on_the_given_network(site, lab):
    pod = site.await_pod("default", f"static-{NODE}")
    assert lab.sh(site.b, "ls /etc/cni/net.d; ls /var/lib/cni/networks/lab").split()[0] == "05-site.conflist"
    assert pod["status"]["podIP"] in lab.sh(site.b, "ls /var/lib/cni/networks/lab").split()
    assert lab.sh(site.b, "/opt/cni/bin/single; stat -c %U:%a /opt/cni/bin/bridge") == "single plugin\nroot:755"


def test_containerd_has_its_settings(site, lab):
    assert "containerd_" in lab.sh(
        site.b, "printf 'GET /v1/metrics HTTP/1.0\\r\\n\\r\\n' | socat -t 20 - TCP:127.0.0.1:1338"
    )
    assert site.unit(site.b, "LimitNOFILE", "containerd") == "20000"


def test_no_secret_is_shown_and_none_is_left(site, lab, joined):
    secrets = (servers.PASSWORD, "p%25$x", joined.key.splitlines()[1])
    assert [secret for secret in secrets if secret in joined.output + lab.sh(site.b, "journalctl")] == []
    assert site.tokens(NODE) == []
    with_keys = lab.sh(site.b, "grep -rlE 'PRIVATE KEY|token:' /etc/kubernetes /var/lib/muster /home")
    assert with_keys == "/etc/kubernetes/pki/kubelet-server.key"


def test_a_standalone_kubelet_runs_a_static_pod_with_no_api_server(site, lab):
    until(lambda: len(site.tasks(site.c)) == 2, "the pod's sandbox and container run")
    assert lab.node(site.c) is None
    assert not [argument for argument in site.arguments(site.c) if "kubeconfig" in argument]


def test_a_rerun_changes_nothing_and_downloads_and_sends_nothing(site, joined):
    before = [site.snapshot(name) for name in (site.b, site.c)]
    run = site.run(site.b, site.c, args=["-vvv"]).succeeds()
    assert run.changed == 0
    assert [site.snapshot(name) for name in (site.b, site.c)] == before
    assert sorted(joined.files.requests) == ["/image.tar", "/kubelet", "/kubelet.sha256"]
    assert " PUT " in joined.output
    assert " PUT " not in run.output
    assert run.output.count("Using module file") == 2
