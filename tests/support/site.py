"""A site that runs the kubelet role on the lab's workers, and looks at what came of it."""

import copy
import hashlib
import json

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import Cluster, path
from ansible_collections.muster.kube.plugins.module_utils._values import merged
from support import until
from support.api_tier import write_kubeconfig
from support.lab import IMAGE
from support.pki import Authority

ROLE = [{"hosts": "workers", "gather_facts": False, "roles": ["muster.kube.kubelet"]}]
_EVERYTHING = "/etc /opt /usr/local /var/lib/kubelet/config.yaml /var/lib/muster"


def entry_point(name, *then, **options):
    task = {"include_role": {"name": "muster.kube.kubelet", "tasks_from": name, **options}}
    return [{"hosts": "workers", "gather_facts": False, "tasks": [task, *then]}]


def sleeper(**spec):
    container = {"name": "main", "image": IMAGE, "imagePullPolicy": "Never", "command": ["sleep", "3600"]}
    return {"spec": {"containers": [container], "terminationGracePeriodSeconds": 0, **spec}}


class Site:
    """Each worker keeps the variables that it was given, as an inventory would."""

    def __init__(self, lab, directory):
        self.lab, self.directory = lab, directory
        self.a, self.b, self.c = lab.workers[:3]
        self.defaults = lab.inventory_data()["all"]["children"]["workers"]["vars"]
        self.variables = {name: {} for name in lab.workers}
        self.server = lab.cluster.access.server
        self.authority = Authority(
            *(lab.sh(lab.control_plane, f"cat /etc/kubernetes/pki/ca.{end}") for end in ("crt", "key"))
        )

    def blank(self, *names, suite=None):
        self.lab.reset(*names, suite=suite)
        self.variables.update({name: {} for name in names})

    def set(self, name, **variables):
        self.variables[name] = self._with(self.variables[name], variables)

    def _with(self, base, more):
        """The lab's own settings stay under whatever config a test gives."""
        configs = {
            key: merged(self.defaults[key], more[key]) for key in ("kubelet_config", "containerd_config") if key in more
        }
        return copy.deepcopy({**base, **more, **configs})

    def run(self, *names, args=(), play=ROLE, once=None):
        """`once` gives, by worker, variables for this run only."""
        variables = {name: self._with(self.variables[name], (once or {}).get(name, {})) for name in names}
        inventory = self.lab.write_inventory(self.directory / "hosts.yml", names, variables)
        return self.lab.play(play, *args, inventory=inventory, env={"XDG_CACHE_HOME": self.directory / "cache"})

    def survey(self, *names, once=None):
        report = self.directory / "survey.json"
        content = "{{ dict(ansible_play_hosts | zip(ansible_play_hosts | map('extract', hostvars, 'survey'))) }}"
        save = {"copy": {"dest": str(report), "content": content}, "delegate_to": "localhost", "run_once": True}
        # The entry point hands its findings to the pools' run alone, so its one task is repeated to see them.
        repeat = {"muster.kube.internal_node_kubelet": {"step": "survey"}, "become": True, "register": "survey"}
        play = entry_point("survey", repeat, {**save, "changed_when": False}, public=True)
        assert self.run(*names, play=play, once=once).succeeds().changed == 0
        return json.loads(report.read_text())

    def file(self, name, content):
        """A file beside the inventory. Returns its relative path."""
        (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
        (self.directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    def client(self, name, *groups):
        cert, key = self.authority.issue(name, *groups)
        file = write_kubeconfig(self.directory / "client.conf", self.server, self.authority.cert, cert=cert, key=key)
        return Cluster.connect({"kubeconfig": str(file)})

    def unit(self, name, key, unit="kubelet"):
        return self.lab.sh(name, f"systemctl show --value --property={key} {unit}")

    def pid(self, name, unit="kubelet"):
        return self.unit(name, "MainPID", unit)

    def starts(self, name):
        return int(
            self.lab.sh(name, "journalctl --sync; journalctl -u kubelet _PID=1 | grep -c 'Started kubelet' || true")
        )

    def arguments(self, name):
        return self.lab.sh(name, f"tr '\\0' '\\n' < /proc/{self.pid(name)}/cmdline").splitlines()

    def configz(self, node):
        return self.lab.cluster.get(path("nodes", node, sub="proxy") + "/configz")["kubeletconfig"]

    def taints(self, node):
        found = self.lab.node(node)["spec"].get("taints", [])
        written = {f"{each['key']}={each.get('value', '')}:{each['effect']}" for each in found}
        return {each for each in written if not each.startswith("node.kubernetes.io/")}

    def images(self, name, only=""):
        return set(self.lab.sh(name, f"ctr -n k8s.io images list -q {only}").split())

    def pinned(self, name):
        return self.images(name, "'labels.\"io.cri-containerd.pinned\"==pinned'")

    def tasks(self, name):
        """The running containers, with their process ids."""
        rows = self.lab.sh(name, "ctr -n k8s.io tasks list").splitlines()
        return {tuple(row.split()[:2]) for row in rows if "RUNNING" in row}

    def snapshot(self, name):
        """Differs if a file that the role could touch was written, or a service restarted."""
        files = f"find {_EVERYTHING} -xdev ! -type d -printf '%p %m %T@\\n' 2>/dev/null | sort"
        return self.lab.sh(name, f"{files}; systemctl show --property=MainPID kubelet containerd").splitlines()

    def tokens(self, node):
        listed = self.lab.kubectl(
            "get", "secrets", "-n", "kube-system", "-l", "muster.kube/bootstrap-token", "-o", "json"
        )
        tag = hashlib.sha256(node.encode()).hexdigest()[:32]
        return [each for each in json.loads(listed)["items"] if tag in each["metadata"]["labels"].values()]

    def start_pod(self, node, namespace, name="sleeper", **container):
        pod = sleeper(nodeName=node, tolerations=[{"operator": "Exists"}])
        pod["spec"]["containers"][0].update(container)
        self.lab.cluster.create(path("pods", namespace=namespace), {"metadata": {"name": name}, **pod})
        return self.await_pod(namespace, name)

    def await_pod(self, namespace, name):
        def running():
            pod = self.lab.cluster.find(path("pods", name, namespace=namespace))
            return pod if pod and pod["status"].get("phase") == "Running" else None

        return until(running, f"the pod {name} runs")
