"""The built-in pod networks, judged by pods that call each other."""

import socket
import struct
import time

import pytest

from ansible_collections.muster.kube.plugins.plugin_utils._roles.templates import render
from support import released, until
from support.pod_traffic import Mesh

pytestmark = pytest.mark.full

HOST, WORKERS = "control-plane", ["worker-1", "worker-2", "worker-3"]
PORTS = {"vxlan": 8472, "wireguard": 51871}


def pool(*machines):
    return [{"name": "general", "machines": list(machines), "size": len(machines), "wait_timeout": 40}]


def the_network_is_back_after_a_reboot_while_the_api_is_down(mesh, lab):
    address = mesh.addresses()["worker-2"]
    lab.stop(HOST)
    lab.restart("worker-1")
    calling = f"socat -T2 /dev/null TCP:{address}:80,connect-timeout=2 && echo reached"
    until(lambda: lab.sh("worker-1", calling, check=False), "the host reaches the other node's pod", 30)
    lab.start(HOST)
    until(lambda: mesh.site.kubectl("get", "--raw=/readyz", check=False) == "ok", "the API is back", 180)
    mesh.await_whole([HOST, *WORKERS[:2]])


def it_is_back_after_whatever_removes_its_links_routes_or_rules(mesh, lab):
    address, rules = mesh.addresses()["worker-2"], "iptables -t nat -S | grep -c MUSTER; iptables -t mangle -S | sort"
    before, link = lab.sh("worker-1", rules), "$(ls /sys/class/net | grep muster-)"
    for harm in (
        f"ip link set {link} down",
        f"ip link delete {link}",
        f"ip address flush dev {link}",
        "ip route flush proto 107",
        "ip neighbour flush nud permanent",
        "ip link set eth0 down; sleep 4; ip link set eth0 up; ip route add 10.213.255.0/24 via 10.213.0.1",
        "for table in nat mangle; do iptables -t $table -F; done",
        "systemctl restart muster-pod-network",
    ):
        lab.sh("worker-1", harm)
        until(lambda: mesh.fetches("worker-1", address) and lab.sh("worker-1", rules) == before, f"after {harm}", 25)


def a_node_joins_while_another_is_off_which_then_catches_up(mesh, site, lab):
    before = site.fingerprint([HOST, "worker-1"])
    lab.stop("worker-2")
    until(lambda: "worker-2" not in site.ready_nodes(), "the cluster has noticed", 120)
    site.variables["muster_pools"] = [*pool(*WORKERS[:2]), pool("worker-3")[0] | {"name": "later"}]
    site.run(muster_only="later").succeeds()
    mesh.await_whole([HOST, "worker-1", "worker-3"])
    assert site.fingerprint([HOST, "worker-1"]) == before
    lab.start("worker-2")
    mesh.await_whole([HOST, *WORKERS])


def the_mtu_follows_the_hosts(mesh, lab, provider):
    lab.sh("worker-3", "ip link set eth0 mtu 1400")
    wanted = {"vxlan": 1350, "wireguard": 1320}[provider]
    until(lambda: f"mtu {wanted} " in mesh.sh("worker-3", "ip link show eth0"), "the running pod has it", 15)
    until(lambda: f"mtu {wanted}" in lab.sh("worker-1", "ip route"), "its peers know", 15)
    mesh.await_whole(["worker-1", "worker-3"])
    lab.sh("worker-3", "ip link set eth0 mtu 1500")


def a_node_whose_range_was_taken_while_it_was_deleted_gets_another(mesh, site, lab):
    taken = mesh.announcement("worker-3")["pods"]
    lab.sh("worker-3", "systemctl stop kubelet")
    site.kubectl("delete", "node", "worker-3")
    said = f'{{"pods": "{taken}", "address": "10.213.0.50", "provider": "vxlan", "mtu": 1500, "key": ""}}'
    site.cluster.create(
        "/api/v1/nodes", {"metadata": {"name": "other", "annotations": {"muster.kube/pod-network": said}}}
    )
    lab.sh("worker-3", "systemctl start kubelet")
    until(lambda: "worker-3" in site.ready_nodes(), "it has registered")
    until(lambda: mesh.announcement("worker-3").get("address"), "it has a range")
    assert mesh.announcement("worker-3")["pods"] != taken
    site.kubectl("delete", "node", "other")
    site.run().succeeds()
    mesh.await_whole([HOST, *WORKERS])


def only_nodes_can_put_a_packet_into_the_tunnel(mesh, lab):
    pods = mesh.addresses()
    mac = bytes([2, 0x6B]) + socket.inet_aton(mesh.announcement("worker-1")["pods"].partition("/")[0])
    ends = socket.inet_aton(pods["worker-2"]) + socket.inet_aton(pods["worker-1"])
    header = struct.pack(">BBHIBBH", 0x45, 0, 28, 0, 64, 17, 0) + ends
    checksum = 0xFFFF - sum(struct.unpack(">10H", header)) % 0xFFFF
    inner = header[:10] + struct.pack(">H", checksum) + header[12:] + struct.pack(">4H", 9, 9, 8, 0)
    packet = struct.pack(">II", 8 << 24, 107 << 8) + mac + b"\2\0\0\0\0\1\x08\0" + inner

    def arrives(sender, namespace=""):
        def count():
            return lab.sh(
                "worker-1", "nsenter -n -t $(pgrep -nf '^httpd') awk '/^Udp: [0-9]/ {print $3}' /proc/self/net/snmp"
            )

        before = count()
        code = (
            f"import socket as s; s.socket(type=s.SOCK_DGRAM).sendto({packet!r}, ('{lab.address('worker-1')}', 8472))"
        )
        lab.sh(sender, f"{namespace} python3; sleep 0.5", stdin=code)
        return count() != before

    assert arrives("worker-2")
    assert not arrives("worker-2", "nsenter -n -t $(pgrep -nf '^httpd')")
    assert not arrives("control-plane-2")


@pytest.mark.parametrize("provider", PORTS)
def test_a_tunnel_network_outlasts_what_happens_to_machines(site, lab, provider):
    site.declare(control_plane={"machines": HOST, "size": 1}, network={"provider": provider})
    site.variables["muster_pools"] = pool(*WORKERS[:2])
    output = site.run("muster.kube.site", "-vvv", "--diff").succeeds().output
    mesh = Mesh(site)
    mesh.await_whole([HOST, *WORKERS[:2]])
    assert mesh.is_seen_in_clear("worker-1", "worker-2") == (provider == "vxlan")
    if provider == "vxlan":
        only_nodes_can_put_a_packet_into_the_tunnel(mesh, lab)
    else:
        key = lab.sh("worker-1", "cat /var/lib/muster-pod-network/wireguard.key")
        assert key not in output + site.kubectl("get", "nodes,configmaps,secrets", "-A", "-oyaml")
    it_is_back_after_whatever_removes_its_links_routes_or_rules(mesh, lab)
    the_network_is_back_after_a_reboot_while_the_api_is_down(mesh, lab)
    a_node_joins_while_another_is_off_which_then_catches_up(mesh, site, lab)
    the_mtu_follows_the_hosts(mesh, lab, provider)
    a_node_whose_range_was_taken_while_it_was_deleted_gets_another(mesh, site, lab)
    site.run("muster.kube.verify").succeeds()


def test_two_clusters_with_one_vrrp_id_both_keep_their_address_and_nobody_else_hears_them(lab):
    wanted = {"control-plane-2": "10.213.0.102", "control-plane-3": "10.213.0.103"}
    for host, virtual_ip in wanted.items():
        settings = {"router_id": 7, "device": "eth0", "address": lab.address(host), "peers": []}
        lab.write(
            host,
            "/run/vrrp/conf",
            render("kubelet/keepalived.conf.j2", folder="/opt", virtual_ip=virtual_ip, **settings),
        )
        lab.sh(
            host,
            "cp /bin/true /opt/api-ready; systemd-run --unit=vrrp keepalived --dont-fork --use-file /run/vrrp/conf",
        )

    def both_hold():
        return all(f"{wanted[host]}/" in lab.sh(host, "ip -brief address") for host in wanted)

    try:
        until(both_hold, "each has its address", 30)
        with lab.threads_on("worker-3") as there:
            capture = there.submit(socket.socket, socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(0x0800)).result()
        with capture:
            time.sleep(5)
            lab.sh("control-plane-2", f"echo end | socat -u - UDP:{lab.address('worker-3')}:9")
            capture.settimeout(5)
            while not (packet := capture.recv(2000)).endswith(b"end\n"):
                assert packet[9] != 112, "a router with the same id would hear this"
        assert both_hold()
    finally:
        for host in wanted:
            lab.sh(host, "systemctl stop vrrp; rm /opt/api-ready")


def test_a_cluster_of_0_2_keeps_routed_and_moves_through_every_provider(site, lab, tmp_path):
    nodes = [*site.control_planes, *WORKERS[:2]]
    site.variables["muster_pools"] = pool(*WORKERS[:2])
    site.run(env={"ANSIBLE_COLLECTIONS_PATH": released.collections_path(released.RELEASE_0_2, tmp_path)}).succeeds()
    network = "ip route show proto 107; cat /etc/cni/net.d/* /etc/muster/routes; ls /sys/class/net | grep muster"
    before = site.on(nodes, network)
    site.run().succeeds()
    assert site.on(nodes, network) == before
    mesh = Mesh(site)
    mesh.await_whole(nodes)
    addresses = mesh.addresses()

    def move(provider):
        mesh.start_pinging()
        run = site.run(once={"network": {"provider": provider}}).wait()
        print(provider, lost := mesh.seconds_lost())
        return run, lost

    # The first host has no peer to use the tunnel with, so the second one finds that out.
    rule = "INPUT --protocol udp --dport 8472 --jump DROP"
    lab.sh("control-plane-2", f"iptables --insert {rule}")
    site.declare(control_plane={"wait_timeout": 20})
    run, lost = move("vxlan")
    run.fails("control-plane-2", "the check 'pods' fails", "8472/udp", "rolled back")
    assert max(seconds for pair, seconds in lost.items() if not {HOST, "control-plane-2"} & set(pair)) <= 1
    mesh.await_whole(nodes, 10)
    lab.sh("control-plane-2", f"iptables --delete {rule}")
    site.declare(control_plane={"wait_timeout": 120})

    for provider in ("vxlan", "wireguard", "routed"):
        run, lost = move(provider)
        run.succeeds()
        assert max(lost.values()) <= 10
        mesh.await_whole(nodes, 10)
        assert mesh.addresses() == addresses
        assert {mesh.announcement(node)["provider"] for node in nodes} == {provider}
        assert mesh.is_seen_in_clear("worker-1", HOST) == (provider != "wireguard")
        # It keeps the provider that it has.
        assert site.run().succeeds().changed == 0
    assert site.on(nodes, network) == before
