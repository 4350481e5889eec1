"""Edits that are valid and would harm a cluster, and a client that judges whether they did."""

import contextlib
import itertools
import json
import re
import uuid
from datetime import datetime

from ansible_collections.muster.kube.plugins.module_utils._lab import spec
from ansible_collections.muster.kube.plugins.module_utils._lab.cluster import COREFILE
from support import until
from support.cluster_site import api_server_flags
from support.lab import IMAGE

OTHER_CA = "/etc/kubernetes/pki/front-proxy-ca.crt"
MISSING = "127.0.0.1:1/missing"
#: In the lab's service subnet, and no Service's.
NOBODY = "10.213.255.53"
WORKER_2 = "10.213.0.12"


def cluster(**change):
    return {"once": change}


def api_server(**flags):
    return cluster(**api_server_flags(**flags))


def kubeadm(kind, **fields):
    return cluster(kubeadm_config={kind: fields})


def flags_of(component, **flags):
    named = {"extraArgs": {name.replace("_", "-"): value for name, value in flags.items()}}
    return kubeadm("ClusterConfiguration", **{component: {"local": named} if component == "etcd" else named})


def corefile(old, new):
    assert old in COREFILE
    return cluster(dns={"corefile": COREFILE.replace(old, new)})


def kube_proxy_pod(**fields):
    return cluster(network={"kube_proxy": {"spec": {"template": {"spec": fields}}}}, control_plane={"wait_timeout": 8})


def pool(**change):
    return {"pool": change}


def runtime(binary):
    runc = {"containerd": {"runtimes": {"runc": {"options": {"BinaryName": binary}}}}}
    return {"plugins": {"io.containerd.grpc.v1.cri": spec.CRI_SETTINGS | runc}}


API, CONTROLLERS, DNS = "the check 'API server' fails", "the check 'controllers' fails", "the check 'DNS' fails"
#: By name: the arguments of a run, and then words of its error.
EDITS = {
    "authorization-mode": (
        api_server(authorization_mode="RBAC"),
        API,
        "refuses a kubelet",
        "authorization-mode changed",
    ),
    "unknown-flag": (api_server(no_such_flag="1"), "unknown flag: --no-such-flag", "were put back"),
    "client-ca": (api_server(client_ca_file=OTHER_CA), API, "the administrator cannot"),
    "kubelet-ca": (api_server(kubelet_certificate_authority=OTHER_CA), API, "cannot fetch a pod's log"),
    "api-audiences": (api_server(api_audiences="others"), API, "service-account tokens"),
    "token-issuer": (api_server(service_account_issuer="https://other.example"), API, "service-account tokens"),
    "no-apps-api": (api_server(runtime_config="apps/v1=false"), CONTROLLERS, "refuses a new object"),
    "etcd-prefix": (api_server(etcd_prefix="/other"), "etcd-prefix", "would serve an empty cluster"),
    "few-controllers": (
        flags_of("controllerManager", controllers="bootstrapsigner,tokencleaner"),
        CONTROLLERS,
        "gets no pod",
    ),
    "no-endpoints": (flags_of("controllerManager", controllers="*,-endpointslice"), CONTROLLERS, "gets no endpoints"),
    "no-election": (flags_of("controllerManager", leader_elect="false"), CONTROLLERS, "does not take the lead"),
    "grace-period": (flags_of("controllerManager", node_monitor_grace_period="4s"), "nodes would count as dead"),
    "scheduler-lease": (
        flags_of("scheduler", leader_elect_resource_name="other"),
        CONTROLLERS,
        "does not take the lead",
    ),
    "etcd-quota": (flags_of("etcd", quota_backend_bytes="100000"), "quota-backend-bytes", "would stop all writes"),
    "etcd-flag": (flags_of("etcd", no_such_flag="1"), "etcd exits as it starts"),
    "image-repository": (cluster(image_repository=MISSING), "cannot be pulled"),
    "endpoint": (cluster(endpoint="10.213.0.99"), "the check 'endpoint' fails"),
    "virtual-ip": (cluster(virtual_ip=WORKER_2), f"another machine answers at {WORKER_2}"),
    "service-subnet": (cluster(network={"service_subnet": "10.213.254.0/24"}), "service_subnet"),
    "no-encryption": (cluster(encrypt_secrets=False), "encrypt_secrets"),
    "corefile-domain": (corefile("cluster.local", "cluster.lokal"), DNS, "dns.corefile"),
    "corefile-plugin": (corefile("kubernetes", "kubernets"), DNS, "Unknown directive 'kubernets'"),
    "corefile-port": (corefile(".:53", ".:5353"), DNS, "gets no answer"),
    "corefile-health": (corefile("    health\n", ""), DNS, "health and ready"),
    "dns-image": (kubeadm("ClusterConfiguration", dns={"imageRepository": MISSING}), DNS, "CoreDNS's image"),
    "proxy-image": (
        kube_proxy_pod(containers=[{"name": "kube-proxy", "image": MISSING}]),
        "kube-proxy is not ready on",
    ),
    "proxy-selector": (kube_proxy_pod(nodeSelector={"no": "node"}), "has no new pod there"),
    "proxy-mode": (kubeadm("KubeProxyConfiguration", mode="nftable"), "KubeProxyConfiguration"),
    "proxy-subnet": (kubeadm("KubeProxyConfiguration", clusterCIDR="10.213.64.0/33"), "KubeProxyConfiguration"),
    "proxy-kubeconfig": (
        kubeadm("KubeProxyConfiguration", clientConnection={"kubeconfig": "/no/such"}),
        "KubeProxyConfiguration",
    ),
    "no-proxy": (cluster(network={"kube_proxy": False}), "the check 'Services' fails", "network.kube_proxy"),
    "pool-dns": (pool(kubelet_config={"clusterDNS": [NOBODY]}), DNS, NOBODY, "was rolled back"),
    "pool-domain": (pool(kubelet_config={"clusterDomain": "other.local"}), DNS, "other.local"),
    "pool-resolv-conf": (pool(kubelet_config={"resolvConf": "/no/such"}, wait_timeout=15), "the check 'address' fails"),
    "pool-max-pods": (pool(kubelet_config={"maxPods": 1}), "room for only 1"),
    "pool-eviction": (
        pool(kubelet_config={"evictionHard": {"memory.available": "99%"}}, wait_timeout=15),
        "MemoryPressure",
    ),
    "shared-dns": (kubeadm("KubeletConfiguration", clusterDNS=[NOBODY]), DNS, NOBODY),
    "control-plane-dns": (cluster(control_plane={"kubelet_config": {"clusterDNS": [NOBODY]}}), DNS, NOBODY),
    "role-dns": ({"kubelet_cluster_dns": NOBODY}, DNS, NOBODY),
    "role-flag": ({"kubelet_extra_args": [f"--cluster-dns={NOBODY}"]}, DNS, NOBODY),
    "role-runtime": ({"containerd_config": runtime("/no/such/runc")}, "the check 'address' fails", "/no/such/runc"),
}
IN_CI = ("authorization-mode", "corefile-domain", "proxy-subnet", "pool-dns")

CALL = "printf 'GET / HTTP/1.0\\r\\n\\r\\n' | timeout 4 nc -w 4 judged.default.svc.cluster.local 80 | grep -q served"
LOOK_UP = "timeout 1 nslookup -type=a kubernetes.default.svc.cluster.local >/dev/null"


class Clients:
    """A pod on each of these nodes that runs a command twice a second. They also serve the Service `judged`."""

    def __init__(self, site, nodes, command):
        self._site, self._nodes, self._name = site, nodes, f"judge-{uuid.uuid4().hex[:6]}"
        self._script = "echo served >/tmp/index.html; httpd -p 8080 -h /tmp; "
        self._script += f"while sleep 0.5; do if {command}; then echo passed; else echo failed; fi; done"

    def __enter__(self):
        site = self._site
        self.__exit__()
        site.kubectl("create", "service", "clusterip", "judged", "--tcp=80:8080")
        for node in self._nodes:
            placed = json.dumps({"spec": {"nodeName": node, "terminationGracePeriodSeconds": 0}})
            site.kubectl(
                "run",
                f"{self._name}-{node}",
                f"--image={IMAGE}",
                "--labels=app=judged",
                f"--overrides={placed}",
                "--command",
                "--",
                "sh",
                "-c",
                self._script,
            )
        self._began = dict.fromkeys(self._nodes, 0)
        self._await_passing()
        self._began = {node: len(tries) for node, tries in self._tries().items()}
        return self

    def __exit__(self, *_error):
        with contextlib.suppress(Exception):
            self._site.kubectl("delete", "pods,services", "--selector=app=judged")

    def _tries(self):
        """By node: the time of each, and whether it passed. The logs are read on the hosts, so this needs no API."""
        logs = self._site.on(self._nodes, f"cat /var/log/containers/{self._name}-*.log")
        found = {
            node: re.findall(r"^(\S{26})\S* stdout F (passed|failed)$", log, re.MULTILINE) for node, log in logs.items()
        }
        return {
            node: [(datetime.fromisoformat(at).timestamp(), said == "passed") for at, said in tries][
                self._began[node] :
            ]
            for node, tries in found.items()
        }

    def _await_passing(self):
        counts = {node: len(tries) for node, tries in self._tries().items()}

        def is_passing():
            return all(
                len(each) > counts[node] + 1 and each[-1][1] and each[-2][1] for node, each in self._tries().items()
            )

        until(is_passing, "each client's calls pass")

    def seconds_of_failure(self):
        """By node: the time that its failed tries took, in all. It also shows that the clients still run."""
        self._await_passing()
        return {
            node: round(
                sum(
                    now[0] - before[0]
                    for before, now in itertools.pairwise([(tries[0][0] - 1, True), *tries])
                    if not now[1]
                ),
                1,
            )
            for node, tries in self._tries().items()
        }


WORKERS = ["worker-1", "worker-2"]


def pool(machines):
    return [{"name": "general", "machines": machines, "size": len(machines), "version": "cluster"}]


def start_with(site, edit):
    edit = dict(edit)
    return site.run(muster_pools=[pool(WORKERS)[0] | edit.pop("pool", {})], **edit)


def assert_all_is_well(site, changed=0):
    site.run("muster.kube.verify").succeeds()
    assert site.run().succeeds().changed == changed
    everything = "pods,services,deployments,configmaps,validatingadmissionpolicies"
    until(lambda: "muster-check" not in site.kubectl("get", everything, "-nkube-system"), "no test object is left", 20)
