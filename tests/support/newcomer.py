"""Someone who follows the README on the lab's controller, which reaches only the stand-in for upstream."""

import json
import re
import shlex
import uuid

import yaml

from ansible_collections.muster.kube.plugins.module_utils._lab import cluster, inventory, machines
from ansible_collections.muster.kube.plugins.module_utils._lab.shell import run
from ansible_collections.muster.kube.plugins.module_utils._lab.upstream import server, services
from ansible_collections.muster.kube.plugins.module_utils._values import merged
from support.commands import example
from support.documentation import write_files

HOME = "/root/home"


class Upstream:
    def __init__(self, lab):
        self._lab = lab.spec
        self._container = machines.container(lab.spec, lab.spec.upstream)

    def serve(self, catalog):
        """With no faults and an empty log."""
        machines.remove(self._lab, [self._lab.upstream])
        services.start_upstream(self._lab, catalog)

    def misbehave(self, *rules):
        machines.shell(self._lab, self._lab.upstream, f"cat > {server.FAULTS}", stdin=json.dumps(rules))

    def requests(self):
        """Each one's status, URL and fault."""
        return [tuple(line.split(" ")) for line in machines.podman("logs", self._container).stdout.splitlines()]


class Newcomer:
    #: How many seconds a command may take.
    patience = 900

    def __init__(self, lab, scratch):
        self._lab, self._scratch = lab.spec, scratch
        machines.remove(self._lab, [self._lab.controller])
        services.start_controller(self._lab)

    def sh(self, script, *, cwd=HOME, succeeds=True):
        """All that the script prints."""
        where = machines.container(self._lab, self._lab.controller)
        script = f"exec 2>&1; cd {shlex.quote(cwd)}; {script}"
        done = run("podman", "--runtime=runc", "exec", where, "sh", "-ec", script, timeout=self.patience, check=False)
        assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
        assert "Traceback" not in done.stdout, done.stdout
        return done.stdout

    def install(self):
        commands = example("README.md", "pip install"), example("README.md", "ansible-galaxy")
        return self.sh("; ".join(commands), cwd=services.COLLECTION)

    def write_the_files(self, *addresses, containers, page="README.md"):
        """`containers` names the page's hosts that are no VMs. A third address is the pool's second machine."""
        write_files(page, self._scratch)
        hosts, shared = (self._scratch / "inventory" / name for name in ("hosts.yml", "group_vars/all.yml"))
        free = iter(addresses)
        hosts.write_text(re.sub(r"192\.0\.2\.\d+", lambda _: next(free), hosts.read_text()))
        settings = json.loads(json.dumps({"muster_cluster": cluster.IN_CONTAINERS}))
        settings = merged(settings, yaml.safe_load(shared.read_text()))
        if third := next(free, None):
            hosts.write_text(f"{hosts.read_text()}    big-2: {{ansible_host: {third}}}\n")
            settings["muster_pools"][0].update(machines="big,big-2", size=2)
        shared.write_text(yaml.safe_dump(settings))
        (self._scratch / "inventory/host_vars").mkdir()
        for name in containers:
            (self._scratch / f"inventory/host_vars/{name}.json").write_text(json.dumps(inventory.IN_CONTAINERS))
        controller = machines.container(self._lab, self._lab.controller)
        self.sh(f"mkdir -p {HOME}", cwd="/")
        machines.podman("cp", self._scratch / "inventory", f"{controller}:{HOME}")

    def add_to_the_inventory(self, variables):
        file = "inventory/group_vars/all.yml"
        self.sh(f"printf %s {shlex.quote(yaml.safe_dump(yaml.safe_load(self.sh(f'cat {file}')) | variables))} > {file}")

    def site(self, **options):
        return self.sh(example("README.md", "ansible-playbook -i inventory muster.kube.site"), **options)

    def back_up(self):
        self.sh(example("docs/recovery.md", "ansible-playbook -i inventory muster.kube.backup"))

    def restore(self):
        written = example("docs/recovery.md", "ansible-playbook -i inventory muster.kube.restore")
        return self.sh(written.replace("=prod", "=home"))

    def kubeconfig(self):
        """A copy on this host."""
        (copy := self._scratch / "kubeconfig").write_text(self.sh("cat inventory/.muster/home/kubeconfig"))
        return copy

    def kubectl(self, *args):
        kubeconfig = f"--kubeconfig={self.kubeconfig()}"
        return run(self._lab.directory / "kubectl", kubeconfig, *args, timeout=self.patience).stdout

    def restores_a_backup(self):
        """What was there before the backup comes back, what came later goes, and the cluster then runs a new pod."""
        self.kubectl("create", "secret", "generic", "before", "--from-literal=word=kept")
        self.back_up()
        self.kubectl("delete", "secret", "before")
        self.kubectl("create", "secret", "generic", "after")
        self.restore()
        assert self.kubectl("get", "secrets", "--output=jsonpath={.items[*].data}") == '{"word":"a2VwdA=="}'
        assert "after" not in self.kubectl("get", "secrets", "--output=name")
        self.resolves_names()

    def resolves_names(self):
        """From a pod on the worker: the cluster's own, and one that CoreDNS must ask the node's resolver for."""
        script = "for name in kubernetes.default.svc.cluster.local dl.k8s.io; do nslookup -type=a $name.; done"
        job = {"name": f"lookup-{uuid.uuid4().hex[:6]}", "pool": "general", "image": "docker.io/library/busybox:1.37.0"}
        jobs = json.dumps({"muster_jobs": [job | {"command": ["sh", "-ec", script]}]})
        output = self.sh(f"ansible-playbook -i inventory muster.kube.jobs -e {shlex.quote(jobs)}")
        assert "Address: 10.96.0.1\n" in output, output
        assert f"Address: {self._lab.upstream.address}\n" in output, output
