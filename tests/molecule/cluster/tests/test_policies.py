"""NetworkPolicy, and what else of the pod network needs a real kernel. Only the VM's can enforce a policy."""

import re
import shlex

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from support import addon_images, released, until
from support.cluster_site import job
from support.lab import IMAGE
from support.pod_traffic import Mesh
from support.vm import Vm

pytestmark = pytest.mark.full

HOST, POLICIES = "control-plane", path("networkpolicies", namespace="default")
#: Software emulation is slow.
PATIENCE = 900
UNFILTER = "systemctl stop muster-network-policy; /etc/muster/keep-filtering stop"


def test_a_cluster_from_before_the_enforcer_must_choose_once_it_has_a_policy(site, tmp_path):
    site.declare(control_plane={"machines": HOST, "size": 1})
    del site.declared["network"]["policy"]
    old = {"ANSIBLE_COLLECTIONS_PATH": released.collections_path(released.RELEASE_0_2, tmp_path)}
    site.run("muster.kube.cluster", env=old).succeeds()
    site.run("muster.kube.cluster").succeeds()
    (deny := tmp_path / "deny.yml").write_text(
        "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny}, spec: {podSelector: {}}}"
    )
    until(
        lambda: "Nothing enforces" in site.kubectl("create", f"-f{deny}", "--dry-run=server", check=False),
        "it warns",
        20,
    )
    site.kubectl("create", f"-f{deny}")
    site.run("muster.kube.cluster").fails(
        "network.policy: is not set, and nothing enforces the NetworkPolicies default/deny"
    )
    site.run("muster.kube.cluster", once={"network": {"policy": False}}).succeeds()
    assert site.run("muster.kube.cluster").succeeds().changed == 0
    assert "Nothing enforces the NetworkPolicies default/deny" in site.run("muster.kube.status").succeeds().output
    site.run("muster.kube.jobs", muster_jobs=[job("true", network="none")]).fails("nothing in this cluster enforces")
    assert "kube-network-policies" not in site.kubectl("get", "daemonsets", "-A")


def a_job_reaches_only_what_its_network_allows(site, lab, vm, mesh):
    """The control plane's host also has an address that passes for a public one, and a link-local one."""
    public, link_local, pods = "203.0.113.5", "169.254.7.7", mesh.addresses()
    for address in (public, link_local):
        lab.sh(HOST, f"ip address add {address}/32 dev lo")
        vm.sh(f"ip route add {address} via {lab.address(HOST)}")
    own_bridge = vm.sh("ip -6 -oneline address show dev cni0").split()[3].partition("/")[0]
    vm.sh(UNFILTER)
    connect = f"import socket; socket.create_connection(('{own_bridge}%eth0', 22), 30)"
    vm.sh(f"nsenter --net --target $(pgrep -nf '^httpd') python3 -c {shlex.quote(connect)}")
    vm.sh("systemctl start muster-network-policy")
    places = {
        "public": f"{public} 22",
        "link-local": f"{link_local} 22",
        "own-node": f"{vm.address} 22",
        "own-node-by-ipv6": f"{own_bridge}%eth0 22",
        "other-node": f"{lab.address(HOST)} 22",
        "near-pod": f"{pods[vm.name]} 80",
        "far-pod": f"{pods[HOST]} 80",
        "service": "$KUBERNETES_SERVICE_HOST 443",
    }
    tries = [f"(echo GET / | nc -w 8 {place} >/dev/null && echo reaches {name}) &" for name, place in places.items()]
    tries += ["(nslookup -type=a kubernetes.default.svc.cluster.local. >/dev/null && echo reaches dns) &", "wait"]
    shared = {"pool": "real", "helper_image": IMAGE, "start_timeout": PATIENCE}
    jobs = [job("\n".join(tries), name, network=name, **shared) for name in ("cluster", "internet", "none")]
    output = site.run("muster.kube.jobs", muster_jobs=jobs).succeeds().output
    reached = {
        each["name"]: set(re.findall(rf"^{each['name']} +\| reaches (\S+)", output, re.MULTILINE)) for each in jobs
    }
    # No policy covers IPv6, so the service above takes that from every pod.
    uncut = {*places, "dns"} - {"own-node-by-ipv6"}
    assert reached == {"cluster": uncut, "internet": {"public", "dns"}, "none": set()}, output

    lab.sh(HOST, UNFILTER)
    unenforced = {"nodeName": HOST, "tolerations": [{"operator": "Exists"}]}
    refused = job("echo the command ran", network="none", pod_spec=unenforced, helper_image=IMAGE, start_timeout=20)
    run = site.run("muster.kube.jobs", muster_jobs=[refused]).fails("The job is not cut off")
    assert "| the command ran" not in run.output


def test_on_a_real_kernel_a_policy_cuts_a_pod_off_and_wireguard_outlasts_networkd_and_a_reboot(site, lab, tmp_path):
    addon_images.seed(site, enforcer=True)
    site.declare(control_plane={"machines": HOST, "size": 1}, network={"provider": "wireguard"})
    del site.declared["network"]["policy"]
    site.run("muster.kube.cluster").fails("The kernel has no nft_queue module")
    assert site.traces() == {}
    # The control plane is a container, which only passes for a node that enforces.
    lab.sh(HOST, "mkdir -p /etc/modprobe.d; echo 'install nft_queue /bin/true' > /etc/modprobe.d/lab.conf")
    site.run("muster.kube.cluster").succeeds()
    with Vm(lab, tmp_path) as vm:
        site.hosts["all"]["children"]["workers"]["hosts"][vm.name] = {
            "ansible_host": vm.address,
            "ansible_ssh_timeout": 60,
            "kubelet_health_timeout": PATIENCE,
            "containerd_config": {},
            "containerd_service_overrides": {},
        }
        site.variables["muster_pools"] = [{"name": "real", "machines": vm.name, "size": 1, "wait_timeout": PATIENCE}]
        site.run().wait(2 * PATIENCE).succeeds()
        assert " wireguard " in vm.sh("ip -details -oneline link show muster-wg")
        mesh = Mesh(site)

        def is_open_inwards():
            return (address := mesh.addresses().get(vm.name)) and mesh.fetches(HOST, address)

        def is_open_outwards():
            fetch = f"printf 'GET /page HTTP/1.0\\r\\n\\r\\n' | timeout 5 nc {mesh.addresses()[HOST]} 80; echo ran"
            said = vm.sh(f"nsenter --net --mount --target $(pgrep -nf '^httpd') sh <<'END'\n{fetch}\nEND")
            assert said.endswith("ran")
            return mesh.word in said

        def await_traffic(inwards, outwards):
            wanted = f"traffic passes inwards: {inwards}, and outwards: {outwards}"
            until(lambda: (bool(is_open_inwards()), is_open_outwards()) == (inwards, outwards), wanted, 120)

        until(is_open_inwards, "the VM's pod answers", 300)
        await_traffic(True, True)
        a_job_reaches_only_what_its_network_allows(site, lab, vm, mesh)
        assert not mesh.is_seen_in_clear(HOST, vm.name)
        site.kubectl("label", "pods", f"--field-selector=spec.nodeName={vm.name}", "cut=off")
        deny = {"podSelector": {"matchLabels": {"cut": "off"}}, "policyTypes": ["Ingress", "Egress"]}
        site.cluster.create(POLICIES, {"metadata": {"name": "deny"}, "spec": deny})
        await_traffic(False, False)
        allow = {
            "podSelector": deny["podSelector"],
            "ingress": [{"from": [{"podSelector": {"matchLabels": {"app": "mesh"}}}]}],
        }
        site.cluster.create(POLICIES, {"metadata": {"name": "allow"}, "spec": allow})
        await_traffic(True, False)
        vm.sh("systemctl restart systemd-networkd; sleep 10")
        await_traffic(True, False)
        vm.reboot()
        until(is_open_inwards, "the VM's pod answers again", 600)
        await_traffic(True, False)
        for name in ("deny", "allow"):
            site.cluster.delete(f"{POLICIES}/{name}")
        await_traffic(True, True)
