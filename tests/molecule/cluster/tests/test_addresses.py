"""Machines as a cloud gives them: a public interface, a private one, an address in front, and only ssh let through."""

import shlex
import subprocess

import pytest
import yaml

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._lab.inventory import ssh_options
from support import ROOT
from support.cluster_site import ClusterSite, job

pytestmark = pytest.mark.full

#: The lab's own address stays for ssh alone, as one that a provider translates. public0 leads nowhere.
INTERFACES = """
ip link add private0 link eth0 type macvlan mode bridge; ip address add 10.213.1.{place}/26 dev private0
ip link add public0 type bridge; ip address add 198.51.100.{place}/24 dev public0
ip link add docker0 type bridge; ip address add 172.17.0.1/16 dev docker0
for device in private0 public0 docker0; do ip link set $device up; done
ip address add {front}/32 dev eth0; ip address del {front}/24 dev eth0
ip route replace 10.213.0.0/24 dev eth0; ip route replace default dev public0
iptables -A INPUT -s {controller} -d 10.213.1.0/26 {reject}
iptables -A INPUT {api_port}
"""
REJECT = "-j REJECT --reject-with icmp-host-prohibited"


def hosts_of(site):
    return site.control_planes[-1], site.lab.workers[-1]


def api_port(lab):
    return f"-s {lab.spec.gateway} -p tcp --dport 6443 {REJECT}"


def private(lab, name):
    return f"10.213.1.{lab.address(name).rpartition('.')[2]}"


def wire(site):
    for name in hosts_of(site):
        front, controller = site.lab.address(name), site.lab.spec.gateway
        words = {"front": front, "controller": controller, "reject": REJECT, "api_port": api_port(site.lab)}
        site.lab.sh(name, INTERFACES.format(place=front.rpartition(".")[2], **words))


@pytest.fixture(autouse=True)
def in_a_cloud(site, lab):
    host, worker = hosts_of(site)
    groups = site.hosts["all"]["children"]
    jump = shlex.join(["ssh", *ssh_options(lab.spec), "-i", str(lab.spec.ssh / "id"), f"root@{lab.address(worker)}"])
    through_the_worker = shlex.join([*ssh_options(lab.spec), "-o", f"ProxyCommand={jump} -W %h:%p"])
    groups["control_plane"]["hosts"] = {
        host: {"ansible_host": lab.address(host), "ansible_ssh_common_args": through_the_worker}
    }
    groups["workers"]["hosts"] = {worker: {"ansible_host": lab.address(worker)}}
    del site.declared["network"]["node_subnet"]
    site.declare(
        control_plane={"size": 1},
        addons=[{"name": "web", "manifest": str(ROOT / "playbooks/files/demo-web.yml")}],
    )
    site.variables["muster_pools"] = [{"name": "general", "machines": "workers", "size": 1}]
    site.variables["muster_jobs"] = [job("echo hello from $(hostname)", "hello", pool="general")]
    wire(site)
    yield
    site.blank(host, worker)


def node_addresses(site):
    nodes = site.cluster.list(path("nodes")).items
    return {node["metadata"]["name"]: node["status"]["addresses"][0]["address"] for node in nodes}


def with_no_way_to_the_api_the_port_is_named_before_any_host_changes(site, lab):
    host, _worker = hosts_of(site)
    lab.sh(host, "echo AllowTcpForwarding no > /etc/ssh/sshd_config.d/shut.conf; systemctl reload ssh")
    # A connection that stayed open would keep those settings.
    run = site.run(env={"ANSIBLE_SSH_CONTROL_PATH_DIR": site.directory / "cp"}).wait()
    lab.sh(host, "rm /etc/ssh/sshd_config.d/shut.conf; systemctl reload ssh")
    run.fails(f"does not reach {host} on 6443/tcp", "administratively prohibited")
    assert site.traces(hosts_of(site)) == {}


def a_first_run_needs_only_ssh_and_builds_on_the_private_network(site, lab):
    output = site.run().succeeds().output
    assert "hello from hello" in output
    assert "reach it through ssh" in output
    assert node_addresses(site) == {name: private(lab, name) for name in hosts_of(site)}
    host, _worker = hosts_of(site)
    listening = lab.sh(host, "ss -Hltn 'sport = 2379 or sport = 2380'").split()
    assert {word.partition(":")[0] for word in listening if ":23" in word} == {"127.0.0.1", private(lab, host)}
    assert "no route to host" in site.kubectl("get", "--raw=/readyz", check=False)


def a_fresh_clone_gets_the_true_plan_and_status_and_saves_no_credential(site, lab, tmp_path):
    clone = ClusterSite(lab, tmp_path)
    clone.hosts, clone.declared, clone.variables = site.hosts, site.declared, site.variables
    check = clone.run("muster.kube.site", "--check").succeeds()
    assert "its control plane is as declared" in check.output
    assert (check.changed, "would" in check.output) == (0, False), check.output
    status = clone.run("muster.kube.status", muster_kubeconfig="secrets/admin").succeeds().output
    assert all(word in status for word in ("general", "hello", *hosts_of(site))), status
    assert sorted(each.name for each in tmp_path.rglob("*") if each.is_file()) == ["all.yml", "hosts.yml"]


def kubectl_works_at_the_address_in_front_once_the_port_is_open_and_nothing_restarts(site, lab):
    host, _worker = hosts_of(site)
    before = site.fingerprint([host])
    lab.sh(host, f"iptables -D INPUT {api_port(lab)}")
    site.run("muster.kube.cluster").succeeds()
    assert site.kubectl("get", "--raw=/readyz") == "ok"
    assert site.cluster.access.server == f"https://{lab.address(host)}:6443"
    assert (site.cluster.access.ssh, site.fingerprint([host])) == ((), before)


def a_backup_in_the_users_own_folder_is_hidden_from_git_and_a_restore_needs_only_ssh(site, lab):
    host, _worker = hosts_of(site)
    lab.sh(host, f"iptables -A INPUT {api_port(lab)}")
    site.run("muster.kube.backup", once={"backup": {"directory": "root@nas:/srv/backups"}}).fails("another machine")
    site.run("muster.kube.backup", once={"backup": {"directory": str(site.directory)}}).succeeds()
    (archive,) = site.directory.glob("*.tar.gz")
    subprocess.run(["git", "init", "--quiet"], cwd=site.directory, check=True)
    subprocess.run(["git", "check-ignore", "--quiet", archive], cwd=site.directory, check=True)
    site.run("muster.kube.restore", muster_backup=archive, muster_confirm=site.declared["name"]).succeeds()
    assert node_addresses(site) == {name: private(lab, name) for name in hosts_of(site)}
    assert site.run().succeeds().changed == 0


def test_behind_an_address_in_front_and_with_an_add_ons_network_a_worker_takes_its_private_address(site, lab):
    host, worker = hosts_of(site)
    lab.sh(host, f"iptables -D INPUT {api_port(lab)}")
    site.declare(network={"provider": "addon"}, addons=[])
    site.variables["muster_jobs"] = []
    site.hosts["all"]["children"]["workers"]["hosts"][worker]["kubelet_cni_config"] = [lab.pod_network(worker)]
    # The add-on's part: the API server's replies must find their way to the worker's pods.
    lab.sh(host, f"ip route add {lab.pod_network(worker)['plugins'][0]['ipam']['subnet']} via {private(lab, worker)}")
    site.run("muster.kube.cluster").succeeds()
    site.run("muster.kube.pools").succeeds()
    assert node_addresses(site) == {name: private(lab, name) for name in (host, worker)}
    assert yaml.safe_load(site.kubeconfig.read_text())["clusters"][0]["cluster"]["tls-server-name"] == "kubernetes"
    assert site.kubectl("get", "--raw=/readyz") == "ok"
    assert site.run("muster.kube.pools").succeeds().changed == 0


def test_a_cluster_is_built_and_restored_with_only_ssh_let_through(site, lab, tmp_path):
    with_no_way_to_the_api_the_port_is_named_before_any_host_changes(site, lab)
    a_first_run_needs_only_ssh_and_builds_on_the_private_network(site, lab)
    a_fresh_clone_gets_the_true_plan_and_status_and_saves_no_credential(site, lab, tmp_path)
    kubectl_works_at_the_address_in_front_once_the_port_is_open_and_nothing_restarts(site, lab)
    a_backup_in_the_users_own_folder_is_hidden_from_git_and_a_restore_needs_only_ssh(site, lab)
