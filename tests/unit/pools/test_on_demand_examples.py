"""The example hooks, run with the real modules, which check their options and then give a made-up reply."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml

from ansible_collections.muster.kube.plugins.module_utils._pool.created import Login, tags
from ansible_collections.muster.kube.plugins.module_utils._pool.options.spec import PoolSpec
from support import ROOT, other_collections
from support.ansible import Run, on_localhost

pytestmark = pytest.mark.full

EXAMPLE = ROOT / "examples" / "machines-on-demand"
CLOUDS = yaml.safe_load((EXAMPLE / "inventory/group_vars/all.yml").read_text())["clouds"]
NAME, ADDRESS = "builders-abcdefgh2345", "192.0.2.7"
INTERFACES = [{}, {"ip-addresses": [{"ip-address-type": "ipv4", "ip-address": ADDRESS}]}]
VM = {"name": NAME, "vmid": 101, "tags": "muster-cluster.ci;muster-pool.builders", "network": INTERFACES}
INSTANCE = {"name": NAME, "project": "p", "commercial_type": "PRO2-S", "image": {"id": "i"}}
INSTANCE |= {"public_ip": {"address": ADDRESS}, "volumes": {"0": {"id": "v", "volume_type": "sbs_volume"}}}
INSTANCE["tags"] = ["ci", "muster-cluster=ci", "muster-pool=builders"]
REPLIES = {
    "hetzner": {
        "hetzner.hcloud.server": {},
        "hetzner.hcloud.server_info": {"hcloud_server_info": [{"name": NAME, "ipv4_address": ADDRESS}]},
    },
    "proxmox": {"community.proxmox.proxmox_kvm": {}, "community.proxmox.proxmox_vm_info": {"proxmox_vms": [VM]}},
    "scaleway": {
        "community.general.scaleway_compute": {},
        "community.general.scaleway_server_info": {"scaleway_server_info": [INSTANCE, {"name": "other", "tags": []}]},
    },
}
CREDENTIALS = dict.fromkeys(("HCLOUD_TOKEN", "SCW_SECRET_KEY", "PROXMOX_TOKEN_ID", "PROXMOX_TOKEN_SECRET"), "none")
CREDENTIALS |= {"PROXMOX_HOST": "127.0.0.1", "PROXMOX_USER": "root@pam"}
#: Goes before the module's own `main`, and ends it as soon as Ansible has checked the options.
STOP = """
from ansible.module_utils import basic
_check = basic.AnsibleModule.__init__
def _check_and_reply(self, *args, **options):
    _check(self, *args, **options)
    self.exit_json(**({{"proxmox_vms": []}} if self.params.get("name") and self.params.get("network") is False else {}))
basic.AnsibleModule.__init__ = _check_and_reply
"""


class Deleting(BaseHTTPRequestHandler):
    def do_DELETE(self):
        self.server.deleted.append(self.path)
        self.send_response(204)
        self.end_headers()


@pytest.mark.parametrize("cloud", CLOUDS)
def test_an_examples_hooks_give_the_real_modules_valid_options_and_find_the_machine(cloud, tmp_path):
    other_collections.collections_path()
    for module, reply in REPLIES[cloud].items():
        *collection, name = module.split(".")
        home = tmp_path.joinpath("ansible_collections", *collection)
        if not home.exists():
            shutil.copytree(other_collections.HOME.joinpath("ansible_collections", *collection), home)
        file, guard = home / f"plugins/modules/{name}.py", '\nif __name__ == "__main__":'
        assert file.read_text().count(guard) == 1
        file.write_text(file.read_text().replace(guard, STOP.format(reply) + guard))
    hooks = {hook: str(EXAMPLE / f"hooks/{cloud}/{hook}.yml") for hook in ("create", "list", "destroy")}
    spec = PoolSpec.parse({"name": "builders", "size": 1, "hooks": hooks, **CLOUDS[cloud]})
    step = {"node": NAME, "zone": spec.zones[0], "zones": spec.zones, "machine": spec.machine_options}
    found = tmp_path / "found.json"
    save = {"copy": {"dest": found, "content": "{{ [muster_machine, muster_machines] | to_json }}"}}
    with HTTPServer(("127.0.0.1", 0), Deleting) as api:
        api.deleted = []
        threading.Thread(target=api.serve_forever, daemon=True).start()
        Run(
            on_localhost(*({"include_tasks": file} for file in hooks.values()), save),
            variables={
                "muster_step": step | {"tags": tags("ci", "builders")},
                "scaleway_api": f"http://127.0.0.1:{api.server_port}",
            },
            env={"ANSIBLE_COLLECTIONS_PATH": tmp_path, **CREDENTIALS},
        ).succeeds()
        api.shutdown()
    machine, machines = json.loads(found.read_text())
    assert (Login.parse(machine, "muster_machine").address, machines) == (ADDRESS, {NAME: machine})
    assert api.deleted == ["/block/v1/zones/fr-par-1/volumes/v"] * (cloud == "scaleway")
