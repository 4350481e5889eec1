"""Building a control plane of three, and growing to one, on the lab."""

import base64
import json
import os
import shlex
from pathlib import Path

from bench.measure import ROUNDS, SETTINGS, Samples, at_most, peak_megabytes, within

from ansible_collections.muster.kube.plugins.module_utils._agent import layout
from ansible_collections.muster.kube.plugins.module_utils._control_plane.config.kubeadm_config import KubeadmConfig
from ansible_collections.muster.kube.plugins.module_utils._control_plane.config.spec import ClusterSpec
from ansible_collections.muster.kube.plugins.module_utils._lab import busybox, packages, spec
from ansible_collections.muster.kube.plugins.module_utils._lab.cluster_images import ClusterImages
from ansible_collections.muster.kube.plugins.module_utils._lab.shell import run
from ansible_collections.muster.kube.plugins.module_utils._values import Version
from ansible_collections.muster.kube.plugins.plugin_utils._roles.templates import render
from support import lab as harness
from support.cluster_site import ClusterSite


def _kubeadm_documents(config, machine, first, secrets):
    documents = config.for_host(machine.address, machine.name, layout.CONTAINERD_ENDPOINT)
    documents["KubeletConfiguration"]["serverTLSBootstrap"] = True
    init = documents["InitConfiguration"]
    init["nodeRegistration"]["kubeletExtraArgs"] = [{"name": "node-ip", "value": machine.address}]
    if machine == first:
        init.update(bootstrapTokens=[{"token": secrets["token"]}], certificateKey=secrets["key"])
        return documents.values()
    token = {"token": secrets["token"], "apiServerEndpoint": "127.0.0.1:7445", "unsafeSkipCAVerification": True}
    join = {"discovery": {"bootstrapToken": token}, "nodeRegistration": init["nodeRegistration"]}
    join["controlPlane"] = {"localAPIEndpoint": init["localAPIEndpoint"], "certificateKey": secrets["key"]}
    return [{"apiVersion": init["apiVersion"], "kind": "JoinConfiguration", **join}]


def _stage(site, folder):
    """A folder for each host, laid out as its root."""
    lab, machines = site.lab.spec, site.lab.spec.control_planes
    config = KubeadmConfig(ClusterSpec.parse(site.declared, has_pools=True), Version.parse(spec.RELEASES[-1], ""))
    secrets = {"token": f"{os.urandom(3).hex()}.{os.urandom(8).hex()}", "key": os.urandom(32).hex()}
    key = {"name": "key1", "secret": base64.b64encode(os.urandom(32)).decode()}
    encrypted = [{"resources": ["secrets"], "providers": [{"secretbox": {"keys": [key]}}]}]
    encryption = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration", "resources": encrypted}
    servers = [machine.address for machine in machines]
    proxy = render(
        "kubelet/api-proxy.cfg.j2", port=7445, api_port=6443, ca_file="", servers=servers, control_plane=True
    )
    images = ClusterImages(lab.cache)
    links = {
        **{f"usr/bin/{name}": packages.server(lab.cache).bin / name for name in ("kubelet", "kubeadm")},
        **{f"var/tmp/images/{file.name}": file for file in (images.of_every_node, *images.of_the_control_plane)},
        "var/tmp/images/busybox.tar": lab.files / "busybox.tar",
        "var/tmp/busybox": busybox.BUSYBOX,
        "opt/cni/bin": lab.files / "cni",
    }
    for machine in machines:
        texts = {
            "etc/kubeadm.yaml": "\n---\n".join(
                map(json.dumps, _kubeadm_documents(config, machine, machines[0], secrets))
            ),
            "etc/haproxy/haproxy.cfg": proxy.replace('verify required ca-file "" verifyhost kubernetes', "verify none"),
            "etc/routes": "".join(f"route add {m.pod_subnet} via {m.address}\n" for m in machines if m != machine),
            "etc/containerd/config.toml": harness.CONTAINERD_CONFIG,
            "etc/systemd/system/containerd.service.d/lab.conf": harness.CONTAINERD_DROP_IN,
            "etc/systemd/system/kubelet.service": harness.KUBELET_UNIT + harness.KUBEADM_DROP_IN,
            "etc/cni/net.d/10-lab.conflist": json.dumps(harness.pod_network(machine)),
            **{path[1:]: text for path, text in {**config.files, layout.ENCRYPTION: json.dumps(encryption)}.items()},
        }
        for name in (*texts, *links):
            file = folder / machine.address / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(texts[name]) if name in texts else file.symlink_to(links[name])
    write_ssh_config(lab, folder)


def write_ssh_config(lab, folder):
    settings = f"User root\nIdentityFile {shlex.quote(str(lab.ssh / 'id'))}\nUserKnownHostsFile {lab.ssh}/known_hosts\n"
    (folder / "ssh_config").write_text(
        f"{settings}ControlMaster auto\nControlPersist 20\nControlPath {folder}/%h.socket\n"
    )
    return folder / "ssh_config"


def _blank(site):
    site.blank(*site.control_planes)
    site.on(site.control_planes, "systemctl is-system-running --wait")


def grow(lab, scratch):
    site, samples = ClusterSite(harness.RunningLab(ours=True), scratch), Samples()
    site.declare(virtual_ip="10.213.0.100")

    for _ in range(ROUNDS):
        _blank(site)
        site.run("muster.kube.cluster", once={"control_plane": {"size": 1}}, env=SETTINGS).succeeds()
        with samples.timing("grow"):
            site.run("muster.kube.cluster", env=SETTINGS).succeeds()
        assert site.ready_nodes() == site.etcd_members(lab.control_plane) == site.control_planes
        _blank(site)
        with samples.timing("build"):
            site.run("muster.kube.cluster", env=SETTINGS).succeeds()
    work = "grow from 1 control-plane host to 3, with a `virtual_ip`"
    yield within(work, "our own build of 3", samples["grow"], samples["build"], 1.5)


def build(lab, scratch):
    site, samples = ClusterSite(harness.RunningLab(ours=True), scratch), Samples()
    _stage(site, scratch / "staged")
    script = ("bash", Path(__file__).with_name("kubeadm.sh"), scratch / "staged")

    # The controller packs each image once, and the script's are packed already.
    site.run("muster.kube.cluster", env=SETTINGS).succeeds()
    for _ in range(ROUNDS):
        _blank(site)
        with samples.timing("script"):
            run(*script, *map(lab.address, site.control_planes), timeout=900)
        assert site.etcd_members(lab.control_plane) == site.control_planes
        _blank(site)
        with samples.timing("ours"):
            site.run("muster.kube.cluster", env=SETTINGS).succeeds()
        assert site.ready_nodes() == site.etcd_members(lab.control_plane) == site.control_planes
    log = site.run("muster.kube.cluster", "-vvv", env=SETTINGS).succeeds().output
    runs = max(site.module_runs(log, host) for host in site.control_planes)
    assert runs, "no module run was recognised in the log"
    _blank(site)
    peak = peak_megabytes(site.run("muster.kube.cluster", env=SETTINGS))
    work = "build 3 control-plane hosts"
    yield within(work, "a script of ssh and kubeadm", samples["ours"], samples["script"], 1.1)
    yield at_most(work, peak, "MB on the controller", 300)
    yield at_most("the same, nothing to change", runs, "module run per host", 1)
