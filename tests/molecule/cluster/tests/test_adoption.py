"""A cluster that plain kubeadm made is adopted, upgraded, and in the end removed."""

import base64
import json
import os

import pytest
import yaml

from support import ROOT, plain_kubeadm, until
from support.cluster_site import calling, job
from support.plain_kubeadm import KUBECTL
from support.writer import Writer

pytestmark = pytest.mark.full

FIRST, *OTHERS = HOSTS = ["control-plane", "control-plane-2", "control-plane-3"]
KEYS = "/etc/kubernetes/pki/our-keys.json"
NETWORK = "cat /etc/cni/net.d/*; ip route | grep via"


@pytest.fixture(autouse=True)
def plain(site, lab):
    """Its owner has turned encryption on as the manual says to: in each API server's manifest."""
    site.begin_at("1.32.3", "1.33.4")
    plain_kubeadm.build(lab, HOSTS, ["worker-1"], "1.32.3")
    providers = [
        {"aescbc": {"keys": [{"name": "theirs", "secret": base64.b64encode(os.urandom(32)).decode()}]}},
        {"identity": {}},
    ]
    config = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration"}
    for host in HOSTS:
        lab.write(host, KEYS, json.dumps({**config, "resources": [{"resources": ["secrets"], "providers": providers}]}))
        flag = f"--encryption-provider-config={KEYS}"
        lab.sh(host, f"sed -i 's,- kube-apiserver$,&\\n    - {flag},' /etc/kubernetes/manifests/kube-apiserver.yaml")
        ready = "pgrep -a kube-apiserver | grep -q encryption && "
        ready += f"{KUBECTL} --server https://{lab.address(host)}:6443 get --raw=/readyz"
        until(lambda host=host, ready=ready: lab.sh(host, ready, check=False) == "ok", "it has restarted", 180)
    lab.sh(FIRST, f"{KUBECTL} create secret generic canary --from-literal=word=swordfish")
    lab.sh(FIRST, f"{KUBECTL} apply --filename -", stdin=(ROOT / "playbooks/files/demo-web.yml").read_text())
    ours = site.declared
    site.declared = {key: ours[key] for key in ("name", "version", "kubeadm_binary")}
    site.declare(control_plane={key: ours["control_plane"][key] for key in ("machines", "size", "seed_images")})


def it_is_left_alone_without_adopt_and_a_check_shows_how_it_differs(site):
    before = site.fingerprint(HOSTS)
    site.run("muster.kube.cluster").fails("set muster_cluster.adopt: true")
    assert "etcd/peer" in site.run("muster.kube.status", "-v").wait().output
    site.declare(adopt=True)
    site.run("muster.kube.cluster", once={"control_plane": {"machines": HOSTS[:2], "size": 1}}).fails(
        "also has control-plane-3"
    )
    site.run("muster.kube.cluster", once={"network": {"pod_subnet": "10.99.0.0/16"}}).fails("network.pod_subnet: ")
    output = " ".join(
        site.run("muster.kube.cluster", "--check", once={"audit": True, "version": "1.33"}).succeeds().output.split()
    )
    assert "apiServer.extraArgs.audit-policy-file" in output
    assert "upgrade the servers to 1.33.4" in output
    assert site.fingerprint(HOSTS) == before
    assert not site.kubeconfig.exists()


def adoption_restarts_no_server_and_leaves_the_network_alone_though_it_is_killed(site, lab):
    theirs = f"{KUBECTL} get -n kube-system daemonset/kube-proxy deployment/coredns -ojsonpath={{..generation}}"
    theirs += f"; {KUBECTL} get -n kube-system configmaps coredns kube-proxy kubelet-config -ojsonpath={{..data}}"
    before = site.processes(HOSTS), site.on(HOSTS, NETWORK), lab.sh(FIRST, theirs), site.fingerprint(["worker-1"])
    site.finished_after_a_kill("Adopt the hosts", "muster.kube.cluster")
    assert (
        site.processes(HOSTS),
        site.on(HOSTS, NETWORK),
        lab.sh(FIRST, theirs),
        site.fingerprint(["worker-1"]),
    ) == before
    assert set(site.on(HOSTS, "readlink /proc/$(pgrep kubelet)/exe").values()) == {"/usr/local/bin/kubelet"}
    del site.declared["adopt"]
    assert site.run("muster.kube.cluster").succeeds().changed == 0


def the_host_that_a_foreign_kubelet_depends_on_cannot_leave(site):
    site.run("muster.kube.cluster", once={"control_plane": {"machines": [*OTHERS, "worker-3"]}}).fails(
        "the proxies of worker-1"
    )
    assert site.etcd_members(FIRST) == HOSTS


def it_is_upgraded_with_its_worker_and_its_own_encryption(site):
    site.variables["muster_pools"] = [
        {"name": "general", "machines": "worker-1", "size": 1, "takeover": True, "version": "cluster"}
    ]
    site.run().succeeds()
    site.declare(version="1.34")
    with Writer(site) as writer:
        site.run().succeeds()
        assert writer.lost() == []
        assert writer.longest_outage() < 5
    assert site.api_servers(HOSTS) == ["v1.34.3"] * 3
    assert set(site.kubelets().values()) == {"v1.34.3"}
    assert "kube-proxy:v1.34.3" in site.kubectl("get", "-nkube-system", "daemonset/kube-proxy", "-owide")
    assert "c3dvcmRmaXNo" in site.kubectl("get", "secret/canary", "-oyaml")
    assert site.in_etcd(FIRST, "/registry/secrets/default/canary").startswith(b"k8s:enc:aescbc:v1:theirs")
    assert site.run().succeeds().changed == 0


def an_endpoint_can_be_added_with_no_restart(site, lab):
    before = site.processes(HOSTS)
    site.declare(endpoint=lab.address(OTHERS[0]), extra_sans=["k8s.example.com"])
    site.run().succeeds()
    assert (
        yaml.safe_load(site.kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
        == f"https://{lab.address(OTHERS[0])}:6443"
    )
    for host in HOSTS:
        named = (f"--server=https://{lab.address(host)}:6443", "--tls-server-name=k8s.example.com")
        assert site.kubectl(*named, "get", "--raw=/readyz") == "ok"
    assert site.processes(HOSTS) == before


def the_host_that_was_its_endpoint_is_replaced_and_the_new_one_gets_its_keys(site, lab):
    site.hosts["all"]["children"]["workers"]["hosts"]["worker-3"]["kubelet_cni_config"] = [lab.pod_network("worker-3")]
    lab.route_pods_between(*HOSTS, "worker-1", "worker-3")
    site.declare(control_plane={"machines": [*OTHERS, "worker-3"]})
    with Writer(site) as writer:
        site.run().succeeds()
        assert writer.lost() == []
    assert site.etcd_members("worker-3") == [*OTHERS, "worker-3"]
    assert "c3dvcmRmaXNo" in site.kubectl(
        f"--server=https://{lab.address('worker-3')}:6443", "get", "secret/canary", "-oyaml"
    )
    # Only a kube-proxy that reaches the API learns of a new Service.
    site.kubectl("expose", "service", "web", "--name=later", "--port=80", "--target-port=8080")
    visit = job(calling("later.default.svc.cluster.local"), pool="general", timeout="3m")
    assert "served by a pod on worker-" in site.run(muster_jobs=[visit]).succeeds().output


def state_absent_leaves_machines_that_can_be_built_on_again(site, lab, tmp_path):
    everyone = [*HOSTS, "worker-1", "worker-3"]
    site.declare(state="absent")
    site.run().fails("-e muster_confirm=muster")
    site.run(muster_confirm="yes").fails("must be the cluster's name")
    assert site.kubectl("get", "--raw=/readyz") == "ok"
    site.run(muster_confirm="muster", muster_jobs=[job("true")]).succeeds()
    assert set(site.processes(everyone, "kube|etcd|haproxy|coredns").values()) == {""}
    assert not site.kubeconfig.exists()
    assert site.backups()
    assert site.run().succeeds().changed == 0

    fresh = type(site)(lab, tmp_path)
    # The old pod network was its owner's, and so is clearing it away.
    site.on(everyone, "rm -f /etc/cni/net.d/10-lab.*; ip route flush root 10.213.64.0/18; ip link delete cni0")
    fresh.variables["muster_pools"] = [{"name": "general", "machines": "worker-1", "size": 1}]
    lookup = job("nslookup kubernetes.default.svc.cluster.local", pool="general")
    assert "Address: 10.213.255.1" in fresh.run(muster_jobs=[lookup]).succeeds().output
    fresh.run(once={"state": "absent"}, muster_confirm="muster").succeeds()
    assert set(site.on(everyone, "ip -oneline link show type bridge").values()) == {""}
    assert fresh.run(muster_jobs=[lookup]).succeeds().output.count("Address: 10.213.255.1")


def test_a_cluster_that_kubeadm_made_is_adopted_upgraded_and_removed(site, lab, tmp_path):
    it_is_left_alone_without_adopt_and_a_check_shows_how_it_differs(site)
    adoption_restarts_no_server_and_leaves_the_network_alone_though_it_is_killed(site, lab)
    the_host_that_a_foreign_kubelet_depends_on_cannot_leave(site)
    it_is_upgraded_with_its_worker_and_its_own_encryption(site)
    an_endpoint_can_be_added_with_no_restart(site, lab)
    the_host_that_was_its_endpoint_is_replaced_and_the_new_one_gets_its_keys(site, lab)
    state_absent_leaves_machines_that_can_be_built_on_again(site, lab, tmp_path)
