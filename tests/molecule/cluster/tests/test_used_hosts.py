"""A cluster on two machines that have had a life before: real firewalls, another pod network, a local resolver."""

import json
import socket
from dataclasses import replace
from ipaddress import ip_address, ip_network

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._cluster.built import BuiltCluster
from ansible_collections.muster.kube.plugins.module_utils._host import firewall
from ansible_collections.muster.kube.plugins.module_utils._host.context import ControlPlaneHost
from ansible_collections.muster.kube.plugins.module_utils._host.model import HostPlan
from ansible_collections.muster.kube.plugins.module_utils._host.reading import Findings
from ansible_collections.muster.kube.plugins.module_utils._lab.shell import run
from ansible_collections.muster.kube.plugins.plugin_utils._roles.templates import render
from support import ROOT, until
from support.lab import IMAGE
from support.planning import BLANK, Planner

LEFTOVER = {
    "cniVersion": "1.0.0",
    "name": "containerd-net",
    "plugins": [{"type": "bridge", "bridge": "cni0", "ipam": {"type": "host-local", "subnet": "10.88.0.0/16"}}],
}
REJECTING = """[Service]
Type=oneshot
ExecStart=iptables -A INPUT -i lo -j ACCEPT
ExecStart=iptables -A INPUT -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
ExecStart=iptables -A INPUT -p tcp --dport 22 -j ACCEPT
ExecStart=iptables -A INPUT -j REJECT
ExecStart=iptables -A FORWARD -j REJECT
[Install]
WantedBy=multi-user.target
"""
NFTABLES = """table inet mine {
  chain in { type filter hook input priority 0; policy drop; iif lo accept; ct state established,related accept; tcp dport 22 accept; }
  chain through { type filter hook forward priority 0; reject; }
}
"""  # noqa: E501
#: For each firewall: its package, what turns it on, and what lists its rules.
FIREWALLS = {
    "ufw": ("ufw", "ufw logging off; ufw allow 22/tcp; ufw --force enable", "ufw status"),
    "iptables": (None, "systemctl enable --now rejecting", "iptables -S | grep -v KUBE"),
    "firewalld": ("firewalld", "systemctl enable --now firewalld", "firewall-cmd --list-all-policies"),
    "nftables": (
        "nftables",
        "cp /etc/mine.nft /etc/nftables.conf; systemctl enable --now nftables",
        "nft list table inet mine",
    ),
}
MENDS = ("10-flannel.conflist aside", "10-containerd-net.conflist aside", "unused cni0", "open the firewall")


def install(lab, name, package, folder):
    """From Debian, with what this machine lacks of its dependencies."""
    (folder / "partial").mkdir(parents=True)
    status = folder.with_suffix(".status")
    status.write_text(lab.sh(name, "cat /var/lib/dpkg/status") + "\n")
    options = (f"-oDir::State::status={status}", f"-oDir::Cache::archives={folder}", "-oDebug::NoLocking=1")
    run("apt-get", *options, "install", "--yes", "--download-only", "--no-install-recommends", package, timeout=600)
    lab.copy(name, folder, "/var/tmp/debs")
    lab.sh(name, "DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends /var/tmp/debs/*.deb")
    lab.sh(name, "rm -r /var/tmp/debs")


class Used:
    def __init__(self, site, firewalls):
        self.site, self.lab = site, site.lab
        self.names = self.plane, self.worker = self.lab.workers[:2]
        self.firewalls = dict(zip(self.names, firewalls, strict=True))
        addresses = [ip_address(self.lab.address(name)) for name in self.names]
        self.nodes = ip_network(addresses[0])
        while addresses[1] not in self.nodes or addresses[0] in (self.nodes[0], self.nodes[-1]):
            self.nodes = self.nodes.supernet()
        assert ip_address(self.lab.spec.gateway) not in self.nodes

    def wear(self, folder):
        lab = self.lab
        for name, kind in self.firewalls.items():
            package, turn_on, _listing = FIREWALLS[kind]
            lab.write(name, "/etc/systemd/system/rejecting.service", REJECTING)
            lab.write(name, "/etc/mine.nft", NFTABLES)
            if package:
                install(lab, name, package, folder / name)
            lab.sh(name, turn_on)
            lab.sh(name, "ip link add cni0 type bridge; ip address add 10.88.0.1/16 dev cni0; ip link set cni0 up")
        lab.write(
            self.plane, "/etc/cni/net.d/10-flannel.conflist", '{"name": "cbr0", "plugins": [{"type": "flannel"}]}'
        )
        lab.write(self.worker, "/etc/cni/net.d/10-containerd-net.conflist", json.dumps(LEFTOVER))
        self.use_resolvers("127.0.1.1", lab.address(self.plane))

    def use_resolvers(self, *addresses):
        self.lab.write(self.worker, "/etc/resolv.conf", "".join(f"nameserver {each}\n" for each in addresses))

    def declare(self):
        site = self.site
        site.declare(control_plane={"machines": self.plane, "size": 1}, network={"node_subnet": str(self.nodes)})
        site.variables["muster_pools"] = [{"name": "general", "machines": self.worker, "size": 1}]
        site.declared["kubeadm_config"]["KubeletConfiguration"].pop("resolvConf", None)
        site.hosts["all"]["children"]["workers"]["vars"]["kubelet_config"].pop("resolvConf", None)

    def owners_things(self):
        listings = {name: FIREWALLS[kind][2] for name, kind in self.firewalls.items()}
        return {name: self.lab.sh(name, f"{each}; head /etc/cni/net.d/*") for name, each in listings.items()}

    def start_pods(self):
        container = {"name": "main", "image": IMAGE, "command": ["sh", "-c", "hostname > /tmp/name; httpd -f -h /tmp"]}
        for name in self.names:
            spec = {"nodeName": name, "containers": [container], "tolerations": [{"operator": "Exists"}]}
            spec.update(dnsPolicy="Default", terminationGracePeriodSeconds=0)
            self.site.cluster.create(path("pods", namespace="default"), {"metadata": {"name": name}, "spec": spec})

    def address_of_pod(self, name):
        return self.site.cluster.get(path("pods", name, namespace="default"))["status"].get("podIP")

    def in_pod(self, name, script):
        return self.site.kubectl("exec", name, "--", "sh", "-c", script, check=False)

    def pods_work(self):
        """Each resolves a name by the DNS Service, and fetches a page from the other."""
        dns = ip_network(self.lab.spec.service_subnet)[10]
        for name, other in (self.names, self.names[::-1]):
            lookup = f"nslookup -type=a kubernetes.default.svc.cluster.local {dns} | grep -q '^Name:'"
            fetch = f"printf 'GET /name HTTP/1.0\\r\\n\\r\\n' | nc -w 3 {self.address_of_pod(other)} 80"
            if not self.in_pod(name, f"{lookup} && {fetch}").endswith(f"\n{other}\n"):
                return False
        return True


@pytest.fixture
def used(site, tmp_path_factory):
    used = Used(site, ("ufw", "iptables"))
    used.wear(tmp_path_factory.mktemp("debs"))
    used.declare()
    used.before = used.owners_things()
    yield used
    site.blank(*used.names)


def a_worker_that_cannot_work_is_refused_before_the_cluster_is_begun(used, site, lab):
    used.use_resolvers("127.0.1.1")
    site.run().fails(f"{used.worker}: /etc/resolv.conf names only 127.0.1.1")
    used.use_resolvers("127.0.1.1", lab.address(used.plane))
    assert (site.traces(used.names), used.owners_things()) == ({}, used.before)


def a_check_names_each_mend_and_makes_none(used, site):
    output = site.run("muster.kube.site", "--check").succeeds().output
    assert [words for words in MENDS if words not in output] == []
    assert (site.traces(used.names), used.owners_things()) == ({}, used.before)


def the_plan_says_what_is_mended_and_pods_work(used, site, lab):
    output = site.run().succeeds().output
    assert [words for words in MENDS if words not in output] == []
    assert "WARNING" not in output
    used.start_pods()
    until(used.pods_work, "pods reach DNS and each other", 120)
    assert ip_address(used.address_of_pod(used.worker)) in ip_network(lab.spec.pod_subnet)
    assert used.in_pod(used.worker, "grep nameserver /etc/resolv.conf") == f"nameserver {lab.address(used.plane)}\n"


def the_ports_are_open_to_the_nodes_and_only_the_api_to_the_controller(used, lab):
    def answers(name, port):
        with socket.socket() as connection:
            connection.settimeout(1)
            return connection.connect_ex((lab.address(name), port)) == 0

    tried = [(used.plane, 6443), (used.plane, 2379), (used.plane, 10250), (used.worker, 10250)]
    assert [each for each in tried if answers(*each)] == [(used.plane, 6443)]
    lab.sh(used.worker, f"socat -T2 /dev/null TCP:{lab.address(used.plane)}:2379,connect-timeout=5")


def pods_lose_nothing_when_the_networks_services_are_restarted(used, lab):
    lab.sh(used.worker, "systemctl stop muster-pod-network muster-firewall")
    assert used.pods_work()
    lab.sh(used.worker, "systemctl start muster-pod-network muster-firewall")


def a_host_that_is_renamed_stays_the_same_node(used, site, lab):
    def renewed():
        lease = site.cluster.find(path("leases", used.worker, namespace="kube-node-lease"))
        return lease and lease["spec"]["renewTime"]

    until(renewed, "the kubelet has made its lease, which takes it up to 10 s")
    lab.sh(used.worker, "systemctl stop kubelet; hostname other")
    before = renewed()
    lab.sh(used.worker, "systemctl start kubelet")
    until(lambda: renewed() != before, "the kubelet reports as the same node")


def nothing_is_left_to_do_and_pods_work_after_a_restart_of_both_machines(used, site, lab):
    assert site.run().succeeds().changed == 0
    for name in used.names:
        lab.restart(name)
    until(lambda: "ok" in site.kubectl("get", "--raw=/readyz", check=False), "the API answers", 300)
    until(used.pods_work, "pods reach DNS and each other", 300)


def a_node_whose_pods_are_cut_off_is_not_called_ready(used, site, lab):
    rule = f"FORWARD --source {used.address_of_pod(used.worker)}/24 --jump DROP"
    site.kubectl("annotate", "node", used.worker, "muster.kube/dns-checked-")
    lab.sh(used.worker, f"iptables --insert {rule}")
    site.run("muster.kube.cluster").fails(f"The node {used.worker} is Ready, but the check 'pods' fails")
    lab.sh(used.worker, f"iptables --delete {rule}")


def a_blank_machine_has_its_firewall_and_its_files_back(used, site):
    site.run(
        "muster.kube.cluster", "-e", f"muster_confirm={site.declared['name']}", once={"state": "absent"}
    ).succeeds()
    assert used.owners_things() == used.before


@pytest.mark.full
def test_firewalld_and_nftables_are_opened_to_nodes_and_pods_and_closed_again(site, lab, tmp_path):
    """Namespaces stand in for pods: Debian 12's nft crashes on the table that the lab's kube-proxy makes."""
    used = Used(site, ("firewalld", "nftables"))
    used.wear(tmp_path)
    pairs = (used.names, used.names[::-1])
    pods = dict(zip(used.names, ip_network(lab.spec.pod_subnet).subnets(new_prefix=24), strict=False))
    for name, other in pairs:
        lab.copy(name, ROOT / "plugins/module_utils", "/var/tmp/utils")
        lab.sh(
            name,
            f"""ip address flush cni0; ip address add {pods[name][1]}/24 dev cni0; ip netns add pod
            ip link add veth0 type veth peer name eth0 netns pod; ip link set veth0 master cni0 up
            ip -n pod address add {pods[name][2]}/24 dev eth0; ip -n pod link set eth0 up
            ip -n pod route add default via {pods[name][1]}; ip route replace {pods[other]} via {lab.address(other)}
            systemd-run ip netns exec pod socat TCP-LISTEN:80,fork /dev/null
            for port in 10250 9999; do systemd-run socat TCP-LISTEN:$port,fork /dev/null; done""",
        )

    def on_the_host(name, code):
        imports = "import json; from utils._agent import firewall; from utils._agent.inspection import firewalls"
        return lab.sh(name, f"cd /var/tmp; python3 -c '{imports}; {code}'")

    def reached(name, other):
        ways = {
            "pod-to-pod": ("ip netns exec pod", f"{pods[other][2]}:80"),
            "node-to-pod": ("", f"{pods[other][2]}:80"),
            "kubelet": ("", f"{lab.address(other)}:10250"),
            "another-port": ("", f"{lab.address(other)}:9999"),
        }
        tries = (f"{by} socat /dev/null TCP:{to},connect-timeout=3 && echo {way} &" for way, (by, to) in ways.items())
        return set(lab.sh(name, f"{' '.join(tries)} wait").split())

    assert [reached(*pair) for pair in pairs] == [set()] * 2
    before, laid = used.owners_things(), {}
    built = BuiltCluster("a", {}, "addon", lab.spec.pod_subnet, "", str(used.nodes), "")
    for name in used.names:
        facts = replace(BLANK, firewalls=json.loads(on_the_host(name, "print(json.dumps(firewalls.found()))")))
        context = replace(Planner(tmp_path).context(facts), built=built, control_plane=ControlPlaneHost({}))
        laid[name] = firewall.wanted(HostPlan(config={"port": 10250}), context, render, Findings()).files
        for file in laid[name]:
            lab.write(name, file.path, file.content)
        on_the_host(name, "firewall.follow_our_files()")
        lab.sh(name, "chmod 755 /etc/muster/keep-open; systemctl daemon-reload; systemctl start muster-firewall")
    opened = [{"pod-to-pod", "node-to-pod", "kubelet"}] * 2
    assert [reached(*pair) for pair in pairs] == opened

    lab.sh(used.plane, "firewall-cmd --reload")
    lab.sh(used.worker, "nft flush ruleset; systemctl reload nftables")
    until(lambda: [reached(*pair) for pair in pairs] == opened, "the rules are back")

    for name, files in laid.items():
        paths = " ".join(file.path for file in files)
        lab.sh(name, f"systemctl stop muster-firewall; /etc/muster/keep-open stop || true; rm {paths}")
        on_the_host(name, "firewall.follow_our_files()")
    assert used.owners_things() == before
    site.blank(*used.names)


def test_a_cluster_works_on_used_hosts_and_gives_them_back_as_they_were(used, site, lab):
    a_worker_that_cannot_work_is_refused_before_the_cluster_is_begun(used, site, lab)
    the_plan_says_what_is_mended_and_pods_work(used, site, lab)
    the_ports_are_open_to_the_nodes_and_only_the_api_to_the_controller(used, lab)
    pods_lose_nothing_when_the_networks_services_are_restarted(used, lab)
    a_host_that_is_renamed_stays_the_same_node(used, site, lab)
    a_blank_machine_has_its_firewall_and_its_files_back(used, site)


@pytest.mark.full
def test_a_cluster_on_used_hosts_is_foreseen_and_outlasts_their_restart(used, site, lab):
    a_check_names_each_mend_and_makes_none(used, site)
    the_plan_says_what_is_mended_and_pods_work(used, site, lab)
    nothing_is_left_to_do_and_pods_work_after_a_restart_of_both_machines(used, site, lab)
    a_node_whose_pods_are_cut_off_is_not_called_ready(used, site, lab)
