"""The machines tier: a handle on the running lab, which `make lab-up` or molecule's create step starts."""

import contextlib
import hashlib
import itertools
import json
import os
import shlex
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import yaml

from ansible_collections.muster.kube.plugins.module_utils._agent.checks.network import threads_in
from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import Cluster, path
from ansible_collections.muster.kube.plugins.module_utils._lab import inventory, machine_image, machines, packages, spec
from ansible_collections.muster.kube.plugins.module_utils._lab.debian import Debian
from ansible_collections.muster.kube.plugins.module_utils._lab.shell import run
from support import ROOT, until
from support.ansible import Run

IMAGE = spec.WORKLOAD_IMAGE

# A worker as kubeadm's own packages would prepare it.
KUBELET_UNIT = """[Service]
ExecStart=/usr/bin/kubelet
Restart=always
RestartSec=1
[Unit]
StartLimitIntervalSec=0
[Install]
WantedBy=multi-user.target
"""
KUBEADM_DROP_IN = """[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
"""  # noqa: E501
_CRI = 'plugins."io.containerd.grpc.v1.cri"'
CONTAINERD_CONFIG = "\n".join(
    [
        f'version = 2\n[{_CRI}]\nsandbox_image = "{spec.SANDBOX_IMAGE}"',
        *(f"{name} = {json.dumps(value)}" for name, value in spec.CRI_SETTINGS.items()),
        f'[{_CRI}.containerd.runtimes.runc]\nruntime_type = "io.containerd.runc.v2"',
        f"[{_CRI}.containerd.runtimes.runc.options]\nSystemdCgroup = true\n",
    ]
)
CONTAINERD_DROP_IN = "[Service]\n" + "".join(f"{name}={value}\n" for name, value in spec.CONTAINERD_SERVICE.items())


def condition(node, kind="Ready"):
    return next((each["status"] for each in node["status"].get("conditions", []) if each["type"] == kind), None)


def pod_network(machine):
    """For a cluster that was built elsewhere. The control plane's routes lead to it."""
    addresses = {"type": "host-local", "subnet": machine.pod_subnet, "routes": [{"dst": "0.0.0.0/0"}]}
    bridge = {"type": "bridge", "bridge": "cni0", "isGateway": True, "ipam": addresses}
    return {"cniVersion": "1.0.0", "name": "lab", "plugins": [bridge]}


class RunningLab:
    """Its inventory is that of a user who has a cluster of their own, unless `ours` is true."""

    def __init__(self, *, ours=False):
        self._ours = ours
        description = Path(os.environ.get("MUSTER_LAB_DIR") or ROOT / ".lab") / "lab.json"
        assert description.exists(), "the lab is not running; start it with `make lab-up`"
        self.spec = spec.Lab.parse(json.loads(description.read_text()))
        self._machines = {machine.name: machine for machine in (*self.spec.control_planes, *self.spec.workers)}
        #: The workers that the tests may use. MUSTER_TEST_WORKERS narrows them, to leave others alone.
        chosen = os.environ.get("MUSTER_TEST_WORKERS")
        self.workers = chosen.split(",") if chosen else [machine.name for machine in self.spec.workers]
        self.control_plane = spec.CONTROL_PLANE
        self.kubeconfig = self.spec.kubeconfig
        self._scratch = tempfile.TemporaryDirectory(prefix="muster-lab-")
        self.inventory = self.write_inventory(Path(self._scratch.name) / "hosts.yml")

    @cached_property
    def cluster(self):
        return Cluster.connect({"kubeconfig": str(self.kubeconfig)})

    def as_if_built_elsewhere(self):
        """Leaves what `kubeadm init` with no add-ons would: no record of ours, and no proxy in the way of a join."""
        self.kubectl(
            "delete", "--namespace=kube-system", "daemonsets,deployments", "--selector=k8s-app in (kube-proxy,kube-dns)"
        )
        self.cluster.delete(path("configmaps", "cluster", namespace="muster-system"))
        proxy, direct = "127.0.0.1:7445", f"{self.address(self.control_plane)}:6443"
        self.sh(self.control_plane, f"sed -i s/{proxy}/{direct}/ /etc/kubernetes/admin.conf")
        for namespace, name in (("kube-public", "cluster-info"), ("kube-system", "kubeadm-config")):
            where = path("configmaps", name, namespace=namespace)
            data = {key: text.replace(proxy, direct) for key, text in self.cluster.get(where)["data"].items()}
            self.cluster.patch(where, {"data": data})

    def pod_network(self, name):
        return pod_network(self._machines[name])

    @contextlib.contextmanager
    def one_more_worker(self):
        """Beyond the six machines that CI may use."""
        machine = self.spec.worker(self.spec.worker_count + 1)
        self._machines[machine.name] = machine
        self.start(machine.name)
        try:
            yield machine.name
        finally:
            machines.remove(self.spec, [machine])

    def route_pods_between(self, *names):
        """In a cluster that was built elsewhere, the routes of the pod network are its owner's to provide."""
        for here, there in itertools.permutations(names, 2):
            self.sh(here, f"ip route replace {self._machines[there].pod_subnet} via {self.address(there)}")

    def inventory_data(self, workers=None):
        """The lab's inventory with only these workers, to change and write anywhere."""
        data = json.loads(json.dumps(inventory.build(self.spec)))
        group = data["all"]["children"]["workers"]
        group["hosts"] = {name: group["hosts"][name] for name in workers or self.workers}
        if not self._ours:
            group["vars"]["kubelet_sandbox_image"] = str(self.spec.files / "pause.tar")
            for name, variables in group["hosts"].items():
                variables["kubelet_cni_config"] = [pod_network(self._machines[name])]
        return data

    def write_inventory(self, file, workers=None, host_vars=None, **all_vars):
        data = self.inventory_data(workers)
        data["all"]["vars"].update(all_vars)
        for name, variables in (host_vars or {}).items():
            data["all"]["children"]["workers"]["hosts"][name].update(variables)
        file.write_text(yaml.safe_dump(json.loads(json.dumps(data, default=str)), sort_keys=False))
        return file

    def play(self, playbook, *args, inventory=None, **options):
        """A started `Run`, on the tests' workers unless another inventory is given."""
        return Run(playbook, *args, inventory=inventory or self.inventory, **options)

    def address(self, name):
        return self._machines[name].address

    def sh(self, name, script, *, stdin="", check=True):
        """What a shell script prints on a machine, run as root with `sh -eu`."""
        return machines.shell(self.spec, self._machines[name], script, stdin=stdin, check=check).stdout.strip()

    def threads_on(self, name):
        """They are in the machine's network namespace."""
        return threads_in(int(machines.pid_of(self.spec, self._machines[name])))

    def nft(self, name, *args):
        """What a recent nft prints on a machine. Debian 12's own crashes on kube-proxy's table."""
        debian = Debian.unpacked(self.spec.cache)
        with self.threads_on(name) as there:
            return there.submit(debian.run, debian.root / "usr/sbin/nft", *args).result()

    def write(self, name, file, content):
        self.sh(name, f"mkdir -p {shlex.quote(os.path.dirname(file))}; cat > {shlex.quote(file)}", stdin=content)

    def copy(self, name, source, destination):
        """A file or directory of the controller's, to a machine."""
        remote = f"root@{self.address(name)}:{destination}"
        run("scp", "-Oqrp", *inventory.ssh_options(self.spec), "-i", self.spec.ssh / "id", source, remote, timeout=300)

    def kubectl(self, *args, stdin="", check=True):
        return run(
            self.spec.directory / "kubectl", f"--kubeconfig={self.kubeconfig}", *args, stdin=stdin, check=check
        ).stdout

    def kubelet(self, release):
        """The controller's path of that kubelet, which the inventory's kubelet_binary finds from then on."""
        return packages.node(self.spec.cache, release).fetch().bin / "kubelet"

    def node(self, name):
        return self.cluster.find(path("nodes", name))

    def await_ready(self, *names, timeout=120):
        for name in names:
            until(
                lambda name=name: (node := self.node(name)) and condition(node) == "True", f"{name} is Ready", timeout
            )

    def stop(self, name):
        """As a power cut would."""
        machines.podman("stop", "--time=0", machines.container(self.spec, self._machines[name]))

    def start(self, name):
        machines.start(self.spec, [self._machines[name]], self.spec.suite)

    def restart(self, name):
        self.stop(name)
        self.start(name)

    def reset(self, *names, suite=None):
        """Makes workers (all the tests' own, by default) blank, and removes their Nodes and pods from the cluster."""
        chosen = [self._machines[name] for name in names or self.workers]
        suite = suite or self.spec.suite
        machine_image.recipe(suite, stock=self.spec.internet).build(self.spec.cache)
        machines.remove(self.spec, chosen)
        for machine in chosen if self.kubeconfig.exists() else ():
            self.cluster.delete(path("nodes", machine.name))
            self.kubectl(
                "delete", "pods", "-A", "--force", "--wait=false", f"--field-selector=spec.nodeName={machine.name}"
            )
        machines.start(self.spec, chosen, suite)

    def forget_pools(self):
        """Removes every pool's record and the lock, whatever state an earlier scenario left them in."""
        self.kubectl("delete", "configmaps,leases", "--all", "--namespace=muster-system")

    def kubeadm_join(self, *names, release=spec.RELEASES[-1]):
        """Joins blank workers the conventional way, with the lab's image loaded, and waits until they are Ready."""
        admin = f"export KUBECONFIG=/etc/kubernetes/admin.conf PATH={machines.BINARIES}:$PATH"
        token = f"{hashlib.sha256(os.urandom(8)).hexdigest()[:6]}.{os.urandom(8).hex()}"
        join = self.sh(self.control_plane, f"{admin}; kubeadm token create {token} --ttl 10m --print-join-command")
        try:
            with ThreadPoolExecutor() as pool:
                list(pool.map(lambda name: self._kubeadm_join(name, join, release), names))
        finally:
            self.cluster.delete(path("secrets", f"bootstrap-token-{token[:6]}", namespace="kube-system"))
        self.await_ready(*names)

    def _kubeadm_join(self, name, join, release):
        self.install_kubeadms_packages(name, release)
        self.sh(name, f"{join} --ignore-preflight-errors=all")

    def install_kubeadms_packages(self, name, release, kubeadm=spec.RELEASES[-1], images=()):
        """With a pod network of the host's own, the lab's image and the `images` archives."""
        for file, content in {
            "/lib/systemd/system/kubelet.service": KUBELET_UNIT,
            "/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf": KUBEADM_DROP_IN,
            "/etc/default/kubelet": f"KUBELET_EXTRA_ARGS=--node-ip={self.address(name)}\n",
            "/etc/containerd/config.toml": CONTAINERD_CONFIG,
            "/etc/systemd/system/containerd.service.d/lab.conf": CONTAINERD_DROP_IN,
            "/etc/cni/net.d/10-lab.conflist": json.dumps(pod_network(self._machines[name])),
        }.items():
            self.write(name, file, content)
        self.copy(name, self.kubelet(release), "/usr/bin/kubelet")
        self.copy(name, packages.server(self.spec.cache, kubeadm).bin / "kubeadm", "/usr/bin/kubeadm")
        self.copy(name, self.spec.files, "/var/tmp/lab")
        for archive in images:
            self.copy(name, archive, f"/var/tmp/lab/{archive.parent.name}-{archive.name}")
        self.sh(
            name,
            """mkdir -p /opt/cni/bin; cp /var/tmp/lab/cni/* /opt/cni/bin
            systemctl daemon-reload; systemctl enable kubelet; systemctl reset-failed; systemctl restart containerd
            for image in /var/tmp/lab/*.tar; do ctr -n k8s.io images import $image; done
            rm -r /var/tmp/lab""",
        )
