"""What containers cannot show, on a VM: cgroup v2, the stock kube-proxy, a new kernel and a real reboot."""

import json

import pytest
import yaml

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from support import vm as vms
from support.apt_repository import SECURITY
from support.cluster_site import calling, job
from support.lab import IMAGE

pytestmark = pytest.mark.full

#: Software emulation is slow.
PATIENCE = 900


@pytest.fixture
def kernels():
    return vms.kernels()


@pytest.fixture
def vm(site, lab, kernels, tmp_path_factory):
    with vms.Vm(lab, tmp_path_factory.mktemp("vm"), kernels[0]) as running:
        yield running


def run_the_stock_kube_proxy_on(site, lab, vm):
    """As kubeadm prints it, privileged, and so for the VM alone. The lab's image has only nft."""
    site_config = site.directory / "kubeadm.yml"
    stored = yaml.safe_load(
        site.cluster.get(path("configmaps", "kubeadm-config", namespace="kube-system"))["data"]["ClusterConfiguration"]
    )
    proxy = {"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration", "mode": "nftables"}
    here = {
        "apiVersion": stored["apiVersion"],
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": lab.address(lab.control_plane)},
    }
    site_config.write_text(yaml.safe_dump_all([here, stored, proxy]))
    lab.copy(lab.control_plane, site_config, "/var/tmp/kubeadm.yml")
    printed = lab.sh(
        lab.control_plane, "kubeadm init phase addon kube-proxy --print-manifest --config /var/tmp/kubeadm.yml"
    )
    objects = {each["kind"]: each for each in yaml.safe_load_all(printed) if each}
    daemon_set, config = objects["DaemonSet"], objects["ConfigMap"]
    pod = daemon_set["spec"]["template"]
    daemon_set["metadata"]["name"] = config["metadata"]["name"] = pod["spec"]["volumes"][0]["configMap"]["name"] = (
        "stock"
    )
    daemon_set["spec"]["selector"]["matchLabels"] = pod["metadata"]["labels"] = {"k8s-app": "stock"}
    pod["spec"]["nodeName"] = vm.name
    pod["spec"]["nodeSelector"] = {"kubernetes.io/hostname": vm.name}
    assert pod["spec"]["containers"][0]["securityContext"] == {"privileged": True}
    site.cluster.create(path("configmaps", namespace="kube-system"), config)
    site.cluster.create(path("daemonsets", namespace="kube-system"), daemon_set)


def pods_reach_each_other(site, lab):
    """From a pod on the VM, through DNS and a Service, to one on a container machine; and from there back."""
    jobs = [
        job(calling("page-general"), pool="real", timeout=PATIENCE),
        job(calling("page-real"), pool="general", timeout=PATIENCE),
    ]
    assert site.run("muster.kube.jobs", muster_jobs=jobs).wait(2 * PATIENCE).succeeds().output.count("served") >= 2


def a_node_joins_on_a_real_kernel_with_cgroup_v2_and_runs_the_stock_kube_proxy(site, lab, vm):
    workers = site.hosts["all"]["children"]["workers"]
    as_anywhere = {"containerd_config": {}, "containerd_service_overrides": {}, "ansible_ssh_timeout": 60}
    workers["hosts"][vm.name] = {
        "ansible_host": vm.address,
        "kubelet_node_ip": vm.address,
        "kubelet_health_timeout": PATIENCE,
        **as_anywhere,
    }
    elsewhere = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "NotIn", "values": [vm.name]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [elsewhere]}}}
    site.declare(
        control_plane={"machines": "control-plane", "size": 1},
        network={"kube_proxy": {"spec": {"template": {"spec": {"affinity": affinity}}}}},
    )
    general = {"name": "general", "machines": "worker-1", "size": 1}
    site.run(muster_pools=[general]).succeeds()
    run_the_stock_kube_proxy_on(site, lab, vm)
    site.variables["muster_pools"] = [
        general,
        {"name": "real", "machines": vm.name, "size": 1, "wait_timeout": PATIENCE},
    ]
    site.run().wait(2 * PATIENCE).succeeds()

    assert vm.sh("stat -f -c %T /sys/fs/cgroup") == "cgroup2fs"
    proxies = site.cluster.list(path("pods", namespace="kube-system"), labels="k8s-app in (stock, kube-proxy)").items
    assert {(pod["spec"]["nodeName"] == vm.name, pod["metadata"]["labels"]["k8s-app"]) for pod in proxies} == {
        (True, "stock"),
        (False, "kube-proxy"),
    }
    assert vm.sh("cat /proc/sys/net/netfilter/nf_conntrack_max") == "131072", "only a privileged kube-proxy can set it"
    for pool in ("general", "real"):
        serve = "echo served > /tmp/index.html; exec httpd -f -h /tmp"
        site.kubectl(
            "create",
            "deployment",
            f"page-{pool}",
            f"--image={IMAGE}",
            "--replicas=0",
            "--",
            "sh",
            "-c",
            f"mkdir -p /tmp; {serve}",
        )
        placed = {"nodeSelector": {"muster.kube/pool": pool}, "terminationGracePeriodSeconds": 1}
        site.kubectl(
            "patch",
            "deployment",
            f"page-{pool}",
            "-p",
            json.dumps({"spec": {"replicas": 1, "template": {"spec": placed}}}),
        )
        site.kubectl("expose", "deployment", f"page-{pool}", "--port=80")
    pods_reach_each_other(site, lab)


def it_gets_a_newer_kernel_and_reboots_into_it_and_its_pod_routes_come_back(
    site, lab, vm, kernels, repository, tmp_path
):
    old, new = kernels
    repository.publish("lab-kernel", "1", depends=old)
    vm.sh(f"{repository.setup_script}; apt-get update -qq; apt-get install -qq lab-kernel")
    repository.add(vms.download(new, tmp_path), SECURITY)
    repository.publish("lab-kernel", "2", SECURITY, depends=new)
    boot, routes = vm.sh("cat /proc/sys/kernel/random/boot_id"), vm.sh("ip route show proto 107")
    assert routes

    foreseen = site.run("muster.kube.patch", "--check").wait(PATIENCE).succeeds().output
    assert "would reboot (a new kernel)" in foreseen
    site.variables["muster_pools"][1]["patching"] = {"reboot": "never"}
    site.run("muster.kube.patch").wait(2 * PATIENCE).succeeds()
    assert f"linux-image-{vm.sh('uname -r; test ! -e /run/reboot-required')}" == old
    assert "waits for a reboot (kernel " in site.run("muster.kube.status").wait(PATIENCE).succeeds().output

    del site.variables["muster_pools"][1]["patching"]
    output = site.run("muster.kube.patch").wait(2 * PATIENCE).succeeds().output
    assert f"reboot (kernel {new.removeprefix('linux-image-')} is installed" in output
    assert (f"linux-image-{vm.sh('uname -r')}", site.cordoned()) == (new, [])
    assert vm.sh("cat /proc/sys/kernel/random/boot_id") != boot
    assert vm.sh("ip route show proto 107") == routes
    pods_reach_each_other(site, lab)
    assert site.run("muster.kube.patch").wait(PATIENCE).succeeds().changed == 0
    assert "waits for a reboot" not in site.run("muster.kube.status").wait(PATIENCE).succeeds().output


def test_a_vm_joins_and_gets_a_newer_kernel(site, lab, vm, kernels, repository, tmp_path):
    a_node_joins_on_a_real_kernel_with_cgroup_v2_and_runs_the_stock_kube_proxy(site, lab, vm)
    it_gets_a_newer_kernel_and_reboots_into_it_and_its_pod_routes_come_back(
        site, lab, vm, kernels, repository, tmp_path
    )
