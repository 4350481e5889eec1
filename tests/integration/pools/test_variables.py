"""Where the playbooks' variables may be set. Every host is a closed port, and so is the other cluster."""

import json

import pytest
import yaml
from ansible.parsing.vault import VaultLib, VaultSecret

from ansible_collections.muster.kube.plugins.module_utils._cluster.info import find_pools
from support.ansible import Run
from support.api_tier import free_ports, write_kubeconfig
from support.pki import Authority

WEB = [{"name": "web", "machines": "webs", "size": 1, "adopt": True, "taints": ["t:NoExecute"]}]
DB = [{"name": "db", "machines": "dbs", "size": 1, "adopt": True}]
HERE, OTHER = {"muster_kubeconfig": "here.conf"}, {"muster_kubeconfig": "other.conf"}


@pytest.fixture
def play(api, nodes, tmp_path):
    """Keywords are groups, or localhost, and give their variables. kubectl's own cluster is the other one."""
    nodes.add("w", "d")
    port = free_ports(1)[0]
    (tmp_path / "here.conf").write_text(api.kubeconfig.read_text())
    write_kubeconfig(tmp_path / "other.conf", f"https://127.0.0.1:{port}", Authority().cert, token="none")
    groups = f"[webs]\nw\n[dbs]\nd\n[blanks]\nb\n[all:vars]\nansible_host=127.0.0.1\nansible_port={port}\n"
    (tmp_path / "hosts").write_text(groups)

    def start(*args, playbook="muster.kube.pools", ambient="other.conf", **variables):
        for name, values in variables.items():
            file = tmp_path / ("host_vars" if name == "localhost" else "group_vars") / f"{name}.yml"
            file.parent.mkdir(exist_ok=True)
            file.write_text(yaml.safe_dump(values))
        return Run(playbook, *args, inventory=tmp_path / "hosts", env={"KUBECONFIG": tmp_path / ambient})

    return start


def names(cluster):
    return [pool["name"] for pool in find_pools(cluster)]


@pytest.mark.parametrize(
    "variables",
    [
        {"all": {"muster_pools": WEB}, "webs": HERE, "dbs": OTHER},
        {"webs": {"muster_pools": WEB}, "localhost": HERE},
        {"dbs": {"muster_pools": WEB, **HERE}},
        {"all": {"muster_pools": WEB, "muster_kubeconfig": "{{ inventory_dir }}/here.conf"}},
        {"all": {"muster_pools": WEB, **HERE}, "webs": OTHER},
    ],
    ids=["on the machines", "on localhost", "on another group", "by inventory_dir", "a wave's host has another"],
)
def test_every_step_goes_to_the_cluster_that_the_pools_name(play, nodes, variables):
    play(**variables).succeeds()
    assert nodes.taints("w") == ["t:NoExecute"]
    assert "web" in play(playbook="muster.kube.status").succeeds().output


def test_the_plays_own_variables_win(play, cluster):
    imported = [{"import_playbook": "muster.kube.pools", "vars": {"muster_pools": DB, "which": "here"}}]
    variables = {"muster_pools": WEB, "muster_kubeconfig": "{{ which }}.conf"}
    play("--limit=dbs,webs", playbook=imported, all=variables).succeeds()
    assert names(cluster) == ["db"]


def test_groups_that_disagree_are_refused_until_a_limit_chooses_one(play, cluster):
    groups = {"webs": {"muster_pools": WEB, **OTHER}, "dbs": {"muster_pools": DB, **HERE}}
    play(**groups).fails("muster_pools: differs between the hosts w and d")
    play(playbook="muster.kube.status").fails("muster_kubeconfig: differs between the hosts w and d")
    assert names(cluster) == []
    play("--limit=dbs").succeeds()
    assert names(cluster) == ["db"]


def test_one_template_that_gives_each_group_its_own_list_is_a_disagreement(play):
    groups = {"webs": {"muster_pools": "{{ own }}", "own": WEB}, "dbs": {"muster_pools": "{{ own }}", "own": DB}}
    play(all=HERE, **groups).fails("muster_pools: differs between the hosts w and d")


def test_a_list_or_a_cluster_that_would_be_passed_over_is_refused(play, cluster):
    run = play(all={"muster_pools": WEB}, dbs={"muster_pools": DB}, ambient="here.conf")
    run.fails("muster_pools: d has one list and localhost has another")
    play(dbs=OTHER, ambient="here.conf").fails("muster_kubeconfig: is set only for d")
    assert names(cluster) == []


def test_a_machine_that_names_another_cluster_is_not_joined_to_either(play):
    pools = [{"name": "new", "machines": "blanks", "size": 1}]
    run = play(all={"muster_pools": pools, **HERE}, blanks=OTHER)
    run.fails("b: unfit (muster_kubeconfig: this host's leads to", "the pools are in another cluster")


def test_a_misspelt_variable_and_a_wrong_context_are_named_as_the_user_wrote_them(play):
    run = play(all={"muster_pools": WEB, "muster_kubconfig": "here.conf"})
    run.fails("muster_kubconfig: is not a variable of muster.kube", "Did you mean muster_kubeconfig?")
    play(all={"muster_pools": WEB, "muster_context": "prod"}).fails(
        "muster_context: the kubeconfig has no context 'prod'"
    )


@pytest.mark.parametrize("group", ["all", "webs"])
def test_the_reconciler_needs_no_vault_password_for_a_list_that_it_ignores(play, tmp_path, group):
    sealed = VaultLib([("", VaultSecret(b"unknown"))]).encrypt("a key").decode()
    (tmp_path / "group_vars").mkdir()
    (tmp_path / f"group_vars/{group}.yml").write_text(
        f"muster_pools: [{{name: cloud, secret_key: !vault {json.dumps(sealed)}}}]"
    )
    run = play(playbook="muster.kube.reconcile", dbs=HERE).fails("muster_kubeconfig: is set only for d")
    assert "vault" not in run.output.lower().replace(str(tmp_path).lower(), "")
    play(playbook="muster.kube.reconcile", localhost=HERE).succeeds()
