"""A client on a worker that keeps writing through that node's proxy, and remembers what was acknowledged."""

import itertools
import json
import uuid

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from support import until

_PROGRAM = """
import http.client, itertools, json, ssl, sys, time
name, token = sys.argv[1], open("/var/tmp/writer.token").read()
context = ssl.create_default_context(cafile="/etc/kubernetes/pki/ca.crt")
connection = http.client.HTTPSConnection("127.0.0.1", 7445, timeout=2, context=context)
with open(f"/var/tmp/{name}.log", "w", buffering=1) as log:
    for number in itertools.count():
        body = json.dumps({"metadata": {"name": f"{name}-{number}", "labels": {"writer": name}}})
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        try:
            connection.request("POST", "/api/v1/namespaces/default/configmaps", body, headers)
            reply = connection.getresponse()
            said = reply.read()
            if reply.status == 201:
                written = json.loads(said)["metadata"]
                print(json.dumps([time.time(), written["name"], int(written["resourceVersion"])]), file=log)
            else:
                connection.close()
        except (OSError, http.client.HTTPException):
            connection.close()
        time.sleep(0.2)
"""


class Writer:
    def __init__(self, site, worker="worker-1"):
        self._site, self._worker, self._name = site, worker, f"writer-{uuid.uuid4().hex[:6]}"

    def __enter__(self):
        site, lab = self._site, self._site.lab
        site.kubectl("create", "serviceaccount", self._name)
        site.kubectl(
            "create", "rolebinding", self._name, "--clusterrole=edit", f"--serviceaccount=default:{self._name}"
        )
        lab.write(
            self._worker, "/var/tmp/writer.token", site.kubectl("create", "token", self._name, "--duration=6h").strip()
        )
        lab.write(self._worker, "/var/tmp/writer.py", _PROGRAM)
        lab.sh(self._worker, f"systemd-run --unit={self._name} python3 /var/tmp/writer.py {self._name}")
        self.await_a_write()
        return self

    def __exit__(self, *_error):
        self._site.lab.sh(self._worker, f"systemctl stop {self._name}", check=False)

    def acknowledged(self):
        """The time, name and resource version of each write."""
        lines = self._site.lab.sh(self._worker, f"cat /var/tmp/{self._name}.log", check=False).splitlines()
        return [json.loads(line) for line in lines]

    def await_a_write(self):
        before = len(self.acknowledged())
        until(lambda: len(self.acknowledged()) > before, "a write is acknowledged", 120)

    def lost(self):
        """The writes that were acknowledged, and are not there. It also shows that writing still works."""
        self.await_a_write()
        names = [name for _time, name, _version in self.acknowledged()]
        stored = self._site.cluster.list(path("configmaps", namespace="default"), labels=f"writer={self._name}").items
        return sorted(set(names) - {each["metadata"]["name"] for each in stored})

    def longest_outage(self):
        self.await_a_write()
        outage = max(later[0] - earlier[0] for earlier, later in itertools.pairwise(self.acknowledged()))
        print(f"The longest time between two writes was {outage:.1f} s.")
        return outage

    def versions_only_rose(self):
        return all(earlier[2] < later[2] for earlier, later in itertools.pairwise(self.acknowledged()))
