"""A user's folder for pools of adopted nodes on the API tier. Every host is a closed port."""

import yaml

from support.ansible import Run
from support.api_tier import free_ports


class AdoptedSite:
    """The inventory's names differ from the nodes'."""

    def __init__(self, directory, kubeconfig):
        self.directory, self._kubeconfig = directory, str(kubeconfig)
        hosts = "[webs]\nweb-01 kubelet_hostname=w1\nweb-02 kubelet_hostname=w2\n[dbs]\ndb-01 kubelet_hostname=d1\n"
        closed = f"[all:vars]\nansible_host=127.0.0.1\nansible_port={free_ports(1)[0]}\n"
        self.write("inventory/hosts", f"balancer\n{hosts}{closed}")

    def write(self, name, content):
        (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
        (self.directory / name).write_text(content if isinstance(content, str) else yaml.safe_dump(content))
        return name

    def hooks(self, pool, **tasks):
        return {"hooks": {hook: self.write(f"hooks/{pool}_{hook}.yml", own) for hook, own in tasks.items()}}

    def run(self, pools, *args, playbook="muster.kube.pools", env=None, **variables):
        self.write(
            "inventory/group_vars/all.yml", {"muster_kubeconfig": self._kubeconfig, "muster_pools": pools, **variables}
        )
        return Run(playbook, *args, inventory=self.directory / "inventory", env=env)
