"""NetworkPolicy, and what else of the pod network needs a real kernel. Only the VM's can enforce a policy."""

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from support import addon_images, released, until
from support.pod_traffic import Mesh
from support.vm import Vm

pytestmark = pytest.mark.full

HOST, POLICIES = "control-plane", path("networkpolicies", namespace="default")
#: Software emulation is slow.
PATIENCE = 900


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
    assert "kube-network-policies" not in site.kubectl("get", "daemonsets", "-A")


def test_on_a_real_kernel_a_policy_cuts_a_pod_off_and_wireguard_outlasts_networkd_and_a_reboot(site, lab, tmp_path):
    addon_images.seed(site, enforcer=True)
    site.declare(control_plane={"machines": HOST, "size": 1}, network={"provider": "wireguard"})
    del site.declared["network"]["policy"]
    assert "seems to lack the module nft_queue" in " ".join(site.run("muster.kube.cluster").succeeds().output.split())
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
