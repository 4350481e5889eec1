"""What each built-in pod network carries between two lab machines, and what its service costs among 1,000 peers."""

import os
import re
import socket
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from bench.measure import ROUNDS, SETTINGS, Row, Samples, at_most

from ansible_collections.muster.kube.plugins.module_utils._agent.checks.network import threads_in
from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._lab.shell import run
from ansible_collections.muster.kube.plugins.module_utils._pod_network import peers
from support import until
from support.cluster_site import ClusterSite
from support.lab import RunningLab
from support.pod_traffic import Mesh

POD_SUBNET, PEERS, SECONDS = "10.240.0.0/12", 1000, 0.5


def _pods_process(lab, name):
    """As this machine numbers it."""
    namespace = lab.sh(name, "readlink /proc/$(pgrep -nf '^httpd')/ns/net")
    servers = run("pgrep", "-f", "^httpd").stdout.split()
    return next(int(pid) for pid in servers if os.readlink(f"/proc/{pid}/ns/net") == namespace)


def _gigabits(lab, mesh, *, between_pods):
    """Of one TCP stream. Its two sockets are made in the hosts' network namespaces, or in their pods'."""

    def socket_on(name):
        with threads_in(_pods_process(lab, name)) if between_pods else lab.threads_on(name) as there:
            return there.submit(socket.socket).result()

    def send():
        block, end = bytes(1 << 20), time.monotonic() + SECONDS
        while time.monotonic() < end:
            sender.sendall(block)
        sender.shutdown(socket.SHUT_WR)

    one, other = lab.workers
    with socket_on(one) as sender, socket_on(other) as listener, ThreadPoolExecutor(1) as thread:
        listener.bind((mesh.addresses()[other] if between_pods else lab.address(other), 0))
        listener.listen()
        sender.connect(listener.getsockname())
        buffer, total, began = bytearray(1 << 20), 0, time.perf_counter()
        with listener.accept()[0] as receiver:
            sending = thread.submit(send)
            while count := receiver.recv_into(buffer):
                total += count
        sending.result()
    return total * 8 / (time.perf_counter() - began) / 1e9


def _among_many(site, lab):
    host, samples = lab.workers[0], Samples()
    for number in range(PEERS):
        peer = peers.Peer(
            peers.range_at(100 + number, POD_SUBNET), f"10.213.{1 + number // 250}.{1 + number % 250}", "vxlan", 1500
        )
        metadata = {"name": f"peer-{number}", "annotations": {peers.ANNOTATION: peer.as_annotation()}}
        site.cluster.create(path("nodes"), {"metadata": metadata})

    def is_whole():
        return lab.sh(host, "ip route show proto 107").count("muster-vxlan") == PEERS + 2

    until(is_whole, "every peer has its route")
    for _ in range(ROUNDS):
        lab.sh(host, "systemctl stop muster-pod-network; ip link delete muster-vxlan; iptables -t mangle -F")
        with samples.timing("a restore"):
            lab.sh(host, "systemctl start muster-pod-network")
        assert is_whole()
        time.sleep(10)
    status = lab.sh(host, "cat /proc/$(systemctl show -p MainPID --value muster-pod-network)/status")
    yield at_most(f"restore a node's network, with {PEERS:,} peers", samples["a restore"], "s", 2, digits=1)
    yield at_most("the same", int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1000, "MB in its service", 30)


def network(_lab, scratch):
    lab, rates = RunningLab(ours=True), {}
    site, mesh = ClusterSite(lab, scratch), None
    site.variables["muster_pools"] = [{"name": "web", "machines": "workers", "size": 2}]
    for provider in ("routed", "wireguard", "vxlan"):
        site.declare(network={"provider": provider, "pod_subnet": POD_SUBNET})
        site.run(env=SETTINGS).succeeds()
        mesh = mesh or Mesh(site)
        mesh.await_whole(lab.workers)
        pairs = [[_gigabits(lab, mesh, between_pods=each) for each in (True, False)] for _ in range(10 * ROUNDS + 11)]
        pods, hosts = map(statistics.median, zip(*pairs, strict=True))
        # The machine's speed drifts, so each figure is compared with the one right after it.
        rates[provider] = statistics.median(one / other for one, other in pairs)
        figures = f"{pods:.1f} Gbit/s, {hosts:.1f} Gbit/s"
        yield Row(f"pod to pod, `{provider}`", "host to host", figures, f"{rates[provider]:.0%} of it", "", True)
    share = rates["vxlan"] / rates["routed"]
    yield Row("pod to pod, `vxlan`", "`routed`", "", f"{share:.0%} of it", "at least 80%", share >= 0.8)
    site.kubectl("delete", "daemonset/mesh")
    yield from _among_many(site, lab)
