"""A user's folder with an inventory of the lab's machines and a muster_cluster, and ways to look at what it builds."""

import base64
import copy
import json
import re
import shutil
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import yaml

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import Cluster, path
from ansible_collections.muster.kube.plugins.module_utils._lab.cluster_images import ClusterImages
from ansible_collections.muster.kube.plugins.module_utils._lab.shell import run
from ansible_collections.muster.kube.plugins.module_utils._values import merged
from support.ansible import Run
from support.lab import IMAGE, condition

#: Whatever a build would leave on a host first.
TRACES = "/etc/kubernetes /etc/muster /var/lib/muster /var/lib/etcd /usr/local/bin/kubeadm /usr/local/bin/kubelet"
ETCDCTL = (
    "ctr -n k8s.io task exec --exec-id $$ $(ctr -n k8s.io containers list -q "
    '\'labels."io.kubernetes.container.name"==etcd\' | grep -Fx "$(ctr -n k8s.io task list -q)") etcdctl '
    "--cacert=/etc/kubernetes/pki/etcd/ca.crt --cert=/etc/kubernetes/pki/etcd/healthcheck-client.crt "
    "--key=/etc/kubernetes/pki/etcd/healthcheck-client.key"
)


#: The tasks in which a test kills a run, as their names begin, and how many seconds into each. The model test
#: (tests/unit/cluster/test_model.py) kills one after every change.
KILLS = {
    "Give new hosts their certificates": 6,
    "Add a new host to etcd": 3,
    "Start the API server": 3,
    "Adopt the hosts": 1,
    "Apply the change": 3,
    "Take the host out of etcd": 2,
    "Renew the certificates that are due": 1.5,
    "Start etcd from the backup": 1,
}


def api_server_flags(**flags):
    named = {name.replace("_", "-"): value for name, value in flags.items()}
    return {"kubeadm_config": {"ClusterConfiguration": {"apiServer": {"extraArgs": named}}}}


def job(script, name=None, **more):
    return {"name": name or f"job-{uuid.uuid4().hex[:6]}", "image": IMAGE, "command": ["sh", "-c", script], **more}


def calling(url_host):
    """A script that prints the page of a Service, which may be a moment behind its pods."""
    return f"until printf 'GET / HTTP/1.0\\r\\n\\r\\n' | nc -w 3 {url_host} 80 | grep served; do sleep 1; done"


class ClusterSite:
    def __init__(self, lab, directory):
        self.lab, self.directory = lab, directory
        self.hosts = lab.inventory_data()
        del self.hosts["all"]["vars"]["muster_kubeconfig"]
        self.declared = self.hosts["all"]["vars"].pop("lab_cluster")
        # Where the lab departs from the product's defaults, these tests are about the defaults.
        del self.declared["kubeadm_config"]["ClusterConfiguration"]["apiServer"]
        self.variables = {}
        self.control_planes = [machine.name for machine in lab.spec.control_planes]
        self.kubeconfig = directory / "inventory" / ".muster" / self.declared["name"] / "kubeconfig"
        #: Of every run so far.
        self.runs = []

    @classmethod
    def on_blank_machines(cls, lab, directory):
        site = cls(lab, directory)
        machines = [*site.control_planes, *lab.workers]
        for name in machines:
            lab.start(name)
        # One that a run has made blank still has the logs of its pods.
        found = site.on(machines, f"ls -d {TRACES} /var/log/pods 2>/dev/null")
        if used := [name for name in machines if found[name]]:
            site.blank(*used)
        return site

    def declare(self, **changes):
        self.declared = merged(self.declared, changes)

    def begin_at(self, release, *later):
        """Declares an older release. The images of the `later` ones are there for an upgrade to find."""
        for each in (release, *later):
            ClusterImages(self.lab.spec.cache, each).build()
            self.lab.kubelet(each)
        for group in self.hosts["all"]["children"].values():
            group["vars"]["kubelet_seed_images"].append(
                str(ClusterImages(self.lab.spec.cache, release).of_an_older_kube_proxy)
            )
        self.declare(version=release.rpartition(".")[0])

    def run(self, playbook="muster.kube.site", *args, once=None, env=None, **variables):
        """A started run. `once` lies over muster_cluster for this run alone."""
        inventory = self.directory / "inventory"
        (inventory / "group_vars").mkdir(parents=True, exist_ok=True)
        shared = {"muster_cluster": merged(copy.deepcopy(self.declared), once or {}), **self.variables, **variables}
        if "ANSIBLE_COLLECTIONS_PATH" in (env or {}):
            # An earlier release, which knows no such option.
            shared["muster_cluster"]["network"].pop("policy", None)
        (inventory / "hosts.yml").write_text(yaml.safe_dump(self.hosts, sort_keys=False))
        (inventory / "group_vars/all.yml").write_text(yaml.safe_dump(json.loads(json.dumps(shared, default=str))))
        env = {"ANSIBLE_LOCAL_TEMP": self.directory / "tmp", **(env or {})}
        self.runs.append(Run(playbook, *args, inventory=inventory, cwd=self.directory, env=env))
        # Two upgrades of three hosts are one run.
        self.runs[-1].patience = 1800
        return self.runs[-1]

    def kill_at(self, run, task):
        """On a quick machine the task ends sooner, and is then killed as the next begins."""
        run.wait_for(f" : {task}", 1500)
        end, begun = time.monotonic() + KILLS[task], run.output.count("TASK [")
        while time.monotonic() < end and run.output.count("TASK [") == begun:
            time.sleep(0.02)
        assert run.rc is None, run.output
        run.kill()

    def finished_after_a_kill(self, task, *args, **variables):
        self.kill_at(self.run(*args, **variables), task)
        return self.run(*args, **variables).succeeds()

    def api_servers(self, names):
        """What each host's API server says that it is."""
        asked = (
            self.kubectl(f"--server=https://{self.lab.address(name)}:6443", "get", "--raw=/version") for name in names
        )
        return [json.loads(said)["gitVersion"] for said in asked]

    def kubelets(self):
        nodes = self.cluster.list(path("nodes")).items
        return {node["metadata"]["name"]: node["status"]["nodeInfo"]["kubeletVersion"] for node in nodes}

    def cordoned(self):
        return [
            node["metadata"]["name"]
            for node in self.cluster.list(path("nodes")).items
            if node["spec"].get("unschedulable")
        ]

    def dns_pods(self):
        """Those that are ready, and are not being deleted."""
        pods = self.cluster.list(path("pods", namespace="kube-system"), labels="k8s-app=kube-dns").items
        return [pod for pod in pods if condition(pod) == "True" and not pod["metadata"].get("deletionTimestamp")]

    def processes(self, names, pattern="kube-apiserver|kube-controller|kube-scheduler|etcd"):
        return self.on(names, f"pgrep -l '^({pattern})'")

    def backups(self):
        return sorted(self.kubeconfig.with_name("backups").glob("*.tar.gz*"))

    def blank(self, *names):
        shutil.rmtree(self.kubeconfig.parent, ignore_errors=True)
        self.lab.reset(*names or (*self.control_planes, *self.lab.workers))

    @property
    def cluster(self):
        return Cluster.connect({"kubeconfig": str(self.kubeconfig)})

    def kubectl(self, *args, check=True):
        done = run(self.lab.spec.directory / "kubectl", f"--kubeconfig={self.kubeconfig}", *args, check=check)
        return done.stdout if check else done.stdout + done.stderr

    def whoami(self, kubeconfig=None):
        """The user's name, or why the API server knows none."""
        asked = ("auth", "whoami", "--output=jsonpath={.status.userInfo.username}")
        return self.kubectl(f"--kubeconfig={kubeconfig or self.kubeconfig}", *asked, check=False)

    def kubeconfig_of(self, user):
        return self.kubeconfig.with_name("users") / f"{user}.kubeconfig"

    def ask_etcd(self, host, where, body):
        """Through its JSON gateway."""
        script = f"""
import ssl, urllib.request
context = ssl.create_default_context(cafile="/etc/kubernetes/pki/etcd/ca.crt")
context.load_cert_chain("/etc/kubernetes/pki/etcd/peer.crt", "/etc/kubernetes/pki/etcd/peer.key")
reply = urllib.request.urlopen("https://127.0.0.1:2379/v3/{where}", {json.dumps(body).encode()}, context=context)
print(reply.read().decode())
"""
        return json.loads(self.lab.sh(host, "python3", stdin=script))

    def on(self, names, script):
        """What the script prints on each host."""
        with ThreadPoolExecutor() as workers:
            return dict(workers.map(lambda name: (name, self.lab.sh(name, script, check=False)), names))

    def traces(self, names=None):
        found = self.on(names or self.control_planes, f"ls -d {TRACES} 2>/dev/null")
        return {name: listed for name, listed in found.items() if listed}

    def authorities(self, names=None):
        return set(self.on(names or self.control_planes, "cat /etc/kubernetes/pki/ca.crt").values()) - {""}

    def fingerprint(self, names):
        """Changes with any of our files, and with any restart of a service or a control-plane pod."""
        files = "find /etc/kubernetes /etc/muster /etc/cni /etc/containerd /var/lib/muster -type f -printf '%p %T@\\n'"
        processes = "pgrep -a '^(kube-apiserver|etcd|kubelet|haproxy|keepalived|containerd)$'; pgrep -f '[p]od_network'"
        return self.on(names, f"{files} | sort; {processes}")

    def etcd_members(self, host):
        listed = json.loads(self.lab.sh(host, f"{ETCDCTL} member list -w json"))["members"]
        return sorted(member.get("name", "") + ("(learner)" if member.get("isLearner") else "") for member in listed)

    def in_etcd(self, host, key):
        """The stored bytes, if there are any."""
        stored = json.loads(self.lab.sh(host, f"{ETCDCTL} get {key} -w json"))
        return b"".join(base64.b64decode(each["value"]) for each in stored.get("kvs", []))

    def ready_nodes(self):
        nodes = self.cluster.list(path("nodes")).items
        return sorted(node["metadata"]["name"] for node in nodes if condition(node) == "True")

    def module_runs(self, output, host):
        """From the output of -vvv."""
        return len(re.findall(rf"<{re.escape(self.lab.address(host))}> SSH: EXEC .*python", output))
