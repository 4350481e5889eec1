"""What a node has with the role's defaults."""

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path

pytestmark = pytest.mark.usefixtures("a_is_joined")


def test_the_node_passes_the_cis_worker_checks(site, lab):
    private = "/etc/systemd/system/kubelet.service /etc/kubernetes/kubelet.conf /var/lib/kubelet/config.yaml"
    assert lab.sh(site.a, f"stat -c %U:%G:%a {private}").split() == ["root:root:600"] * 3
    config = site.configz(site.a)
    assert lab.sh(site.a, f"stat -c %U:%G:%a {config['authentication']['x509']['clientCAFile']}") == "root:root:644"
    assert config["authentication"]["anonymous"] == {"enabled": False}
    assert config["authorization"]["mode"] == "Webhook"
    assert config.get("readOnlyPort", 0) == 0
    assert config["streamingConnectionIdleTimeout"] != "0s"
    assert (config["makeIPTablesUtilChains"], config["rotateCertificates"], config["seccompDefault"]) == (True,) * 3
    assert config["eventRecordQPS"] >= 0
    assert config["podPidsLimit"] > 0
    assert config.get("featureGates", {}).get("RotateKubeletServerCertificate", True)
    assert len(config["tlsCipherSuites"]) == 6
    assert all(name.startswith("TLS_ECDHE_") and "CBC" not in name for name in config["tlsCipherSuites"])
    # 4.2.7 is about a name that differs from the host's.
    assert f"--hostname-override={lab.sh(site.a, 'hostname')}" in site.arguments(site.a)


def test_the_dns_address_is_the_clusters(site, lab):
    service = lab.cluster.get(path("services", "kube-dns", namespace="kube-system"))
    assert site.configz(site.a)["clusterDNS"] == [service["spec"]["clusterIP"]]


def test_the_unit_and_the_kernel_are_as_promised(site, lab):
    shown = site.unit(
        site.a, "Slice,Restart,RestartUSec,StartLimitIntervalUSec,CPUAccounting,MemoryAccounting,WantedBy"
    )
    assert sorted(shown.split()) == ["0", "1s", "kubernetes.slice", "kubernetes.target", "on-failure", "yes", "yes"]
    assert {"containerd.service", "network-online.target"} <= set(site.unit(site.a, "After").split())
    pid = site.pid(site.a)
    lab.sh(site.a, "echo 0 > /proc/sys/net/bridge/bridge-nf-call-iptables")
    assert site.run(site.a).succeeds().changed == 1
    assert lab.sh(site.a, "cat /proc/sys/net/bridge/bridge-nf-call-iptables") == "1"
    assert site.pid(site.a) == pid
