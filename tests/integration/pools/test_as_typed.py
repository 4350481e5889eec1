"""One site, saved and typed in the ways that people do. Each must give the clean one's result, or name its cause."""

import json

import pytest

from ansible_collections.muster.kube.plugins.modules import node_pool_info
from support.ansible import Run, call
from support.api_tier import MINOR, free_ports

VARIABLES = f"""\
muster_kubeconfig: kube config
muster_pools:
  - name: web
    machines: workers
    size: 2
    version: "{MINOR}"
    adopt: true
    labels: {{rack: "7"}}
    taints: ["dedicated=ci:NoSchedule"]
    upgrade_policy: {{max_unavailable: 2}}
    wait_timeout: 300
"""
LOOSE = f"""\
muster_kubeconfig: ~/my site/kube config
muster_pools:
  name: web
  state: Present
  provider: Machines
  machines: [workers]
  size: "2"
  version: V{MINOR}
  adopt: "Yes"
  labels: {{rack: 7}}
  taints: dedicated=ci:noschedule
  upgrade_policy: {{max_unavailable: "2"}}
  wait_timeout: 5M
"""
POOL = {"name": "web", "machines": "workers", "size": 2, "version": MINOR, "adopt": True, "labels": {"rack": "7"}}
POOL |= {"taints": ["dedicated=ci:NoSchedule"], "upgrade_policy": {"max_unavailable": 2}, "wait_timeout": 300}
INI = "[workers]\nWeb-1.Example.COM\nweb-2\n"
YAML = "workers:\n  hosts:\n    Web-1.Example.COM:\n    web-2:\n"


def windows(text):
    return "\ufeff" + text.replace("\n", "\r\n")


FORMS = {
    "ini": {"hosts.ini": INI.replace("\n", "\r\n"), "group_vars/all.yml": VARIABLES},
    "yaml from windows": {"hosts.yml": windows(YAML), "group_vars/all.yml": windows(VARIABLES)},
    "loosely typed, on the group": {"hosts.yml": YAML, "group_vars/workers.yml": LOOSE},
    "all in ini": {"hosts.ini": f"{INI}[all:vars]\nmuster_kubeconfig=kube config\nmuster_pools={json.dumps([POOL])}\n"},
    "key=value": {"hosts.ini": INI, "-e": f"muster_kubeconfig='kube config' muster_pools='{json.dumps([POOL])}'"},
}


@pytest.fixture
def play(api, nodes, tmp_path):
    nodes.add("web-1.example.com", "web-2")
    home = tmp_path / "my site"
    (home / "inventory/group_vars").mkdir(parents=True)
    (home / "kube config").write_text(windows(api.kubeconfig.read_text()))
    closed = {"ansible_host": "127.0.0.1", "ansible_port": free_ports(1)[0]}

    def start(files):
        for name in files.keys() - {"-e"}:
            (home / "inventory" / name).write_bytes(files[name].encode())
        extra = ["-e", files["-e"]] if "-e" in files else []
        source = home / "inventory" / next(iter(files))
        return Run("muster.kube.site", *extra, inventory=source, variables=closed, env={"HOME": tmp_path})

    return start


@pytest.mark.parametrize("form", FORMS)
def test_it_makes_the_same_pool(play, api, nodes, form):
    play(FORMS[form]).succeeds()
    (pool,) = call(node_pool_info.MODULE, kubeconfig=str(api.kubeconfig))["pools"]
    assert (pool["size"], pool["version"], pool["wait_timeout"], pool["upgrade_policy"]["max_unavailable"]) == (
        2,
        MINOR,
        300,
        2,
    )
    for name in ("web-1.example.com", "web-2"):
        assert (nodes[name].labels["rack"], nodes.taints(name)) == ("7", ["dedicated=ci:NoSchedule"])


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"hosts.yml": YAML, "group_vars/all.yml": VARIABLES.replace(f'"{MINOR}"', "1.30")}, "quote it"),
        # Ansible itself cannot read this one. It only warns, and goes on with no hosts and no variables.
        ({"hosts.ini": windows(INI), "group_vars/all.yml": VARIABLES}, "inventory"),
    ],
    ids=["a bare version", "an ini file with a byte-order mark"],
)
def test_what_cannot_be_read_is_an_error_that_names_the_cause(play, nodes, files, words):
    output = play(files).fails().output
    assert words in output.partition("fatal:")[2], output
    assert "muster.kube/pool" not in nodes["web-2"].labels


def test_a_misspelt_variable_is_not_passed_over_in_silence(play):
    run = play({"hosts.yml": YAML, "group_vars/all.yml": VARIABLES.replace("muster_pools", "muster_pool")})
    run.fails("muster_pool: is not a variable of muster.kube, and muster_pools is not set. Did you mean muster_pools?")
