"""A pod on every node that outlasts drains, and what passes between those pods."""

import itertools
import json
import re
import socket
import uuid

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from support import until
from support.lab import IMAGE, condition

_PINGS_A_SECOND = 2


class Mesh:
    def __init__(self, site):
        self.site, self.word = site, f"in-clear-{uuid.uuid4().hex}"
        serve = f"yes {self.word} | head -c 100000 > /tmp/page; exec httpd -f -h /tmp"
        pod = {
            "containers": [{"name": "main", "image": IMAGE, "command": ["sh", "-c", serve]}],
            "tolerations": [{"operator": "Exists"}],
            "terminationGracePeriodSeconds": 0,
        }
        labels = {"app": "mesh"}
        spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
        site.cluster.create(path("daemonsets", namespace="default"), {"metadata": {"name": "mesh"}, "spec": spec})

    def addresses(self):
        pods = self.site.cluster.list(path("pods", namespace="default"), labels="app=mesh").items
        return {pod["spec"]["nodeName"]: pod["status"]["podIP"] for pod in pods if condition(pod) == "True"}

    def sh(self, node, script):
        """In the node's pod, with no need of the API."""
        enter = "nsenter --net --mount --target $(pgrep -nf '^httpd -f -h /tmp') sh"
        return self.site.lab.sh(node, enter, stdin=script, check=False)

    def fetches(self, node, address):
        """A page of many full packets."""
        page = self.sh(node, f"printf 'GET /page HTTP/1.0\\r\\n\\r\\n' | timeout 3 nc {address} 80")
        return page.count(self.word) == 100000 // (len(self.word) + 1)

    def await_whole(self, nodes, timeout=120):
        def is_whole():
            found = self.addresses()
            pairs = itertools.permutations(nodes, 2)
            return set(nodes) <= set(found) and all(self.fetches(one, found[other]) for one, other in pairs)

        until(is_whole, f"the pods of {', '.join(nodes)} reach each other", timeout)

    def is_seen_in_clear(self, node, other):
        """Whether a capture on the node's interface shows the page that its pod fetches."""
        with self.site.lab.threads_on(node) as there:
            capture = there.submit(socket.socket, socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3)).result()
            there.submit(capture.bind, ("eth0", 3)).result()
        with capture:
            capture.setsockopt(socket.SOL_SOCKET, 33, 1 << 26)  # SO_RCVBUFFORCE
            assert self.fetches(node, self.addresses()[other])
            capture.setblocking(False)
            packets = []
            try:
                while True:
                    packets.append(capture.recv(1 << 17))
            except BlockingIOError:
                assert sum(map(len, packets)) > 100000
        return any(self.word.encode() in packet for packet in packets)

    def start_pinging(self):
        found = self.addresses()
        for node in found:
            pings = (f"ping -i {1 / _PINGS_A_SECOND} {found[each]} >/tmp/to-{each} 2>&1 &" for each in found)
            self.sh(node, "exec </dev/null >/dev/null 2>&1; " + " ".join(pings))

    def seconds_lost(self):
        """By pair of nodes, since the pinging began, which this ends."""
        lost, nodes = {}, self.addresses()
        for node in nodes:
            self.site.lab.sh(node, "pkill -INT -x ping; sleep 0.3")
            for other in set(nodes) - {node}:
                said = self.sh(node, f"cat /tmp/to-{other}")
                counts = re.search(r"(\d+) packets transmitted, (\d+) packets received", said)
                assert counts, said[-500:]
                lost[node, other] = (int(counts[1]) - int(counts[2])) / _PINGS_A_SECOND
        return lost

    def announcement(self, node):
        annotations = self.site.cluster.get(path("nodes", node))["metadata"]["annotations"]
        return json.loads(annotations.get("muster.kube/pod-network", "{}"))
