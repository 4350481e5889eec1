import base64
import dataclasses
import json
import shlex
import subprocess
import sys
import threading
import time
import uuid
from dataclasses import replace

import pytest

from ansible_collections.muster.kube.plugins.module_utils._agent import layout
from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import ApiError, Cluster, path
from ansible_collections.muster.kube.plugins.module_utils._cluster import serving, tokens
from ansible_collections.muster.kube.plugins.module_utils._host import discovery
from ansible_collections.muster.kube.plugins.module_utils._host.registration import Registration
from support import COLLECTIONS, until
from support.api_tier import write_kubeconfig
from support.csr import serving_request
from support.planning import BLANK, Planner

REQUESTS = path("certificatesigningrequests")
KILLED_RUN = """
import os, sys
from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import Cluster
from ansible_collections.muster.kube.plugins.module_utils._cluster import tokens
with tokens.minted(Cluster.connect({"kubeconfig": sys.argv[1]}), "killed"):
    os._exit(0)
"""


@pytest.fixture
def node(cluster):
    name = f"kubelet-{uuid.uuid4().hex[:8]}"
    body = {"metadata": {"name": name}, "status": {"nodeInfo": {"machineID": name}}}
    yield cluster.create(path("nodes"), body)["metadata"]["name"]
    cluster.delete(path("nodes", name))


@pytest.fixture
def kubelet(api, cluster, node, tmp_path):
    """A client with the node's identity. Its certificate requests go afterwards, and the Node with its record."""
    user = f"system:node:{node}"
    yield Cluster.connect({"kubeconfig": str(api.user_kubeconfig(user, "system:nodes", file=tmp_path / "node.conf"))})
    for request in cluster.list(REQUESTS).items:
        if request["spec"]["username"] == user:
            cluster.delete(f"{REQUESTS}/{request['metadata']['name']}")
    cluster.delete(path("nodes", node))
    until(lambda: node not in serving.expiring(cluster, days=9999), "the record has gone with its Node")


def registration(cluster, node, directory, **variables):
    planner, facts = Planner(directory), dataclasses.replace(BLANK, node_name=node, machine_id=node)
    options = {"node": cluster.get(path("nodes", node)), **variables}
    return Registration(planner.context(facts, **options), planner.plan(facts, **options).plan)


def test_a_minted_token_works_and_is_gone_afterwards_even_on_failure(api, cluster, tmp_path):
    with pytest.raises(ZeroDivisionError), tokens.minted(cluster, "worker") as token:
        kubeconfig = write_kubeconfig(tmp_path / "conf", api.url, api.authority.cert, token=token)
        holder = Cluster.connect({"kubeconfig": str(kubeconfig)})

        def groups():
            try:
                return holder.create("/apis/authentication.k8s.io/v1/selfsubjectreviews", {})["status"]["userInfo"][
                    "groups"
                ]
            except ApiError:
                return None

        assert {"system:bootstrappers", tokens.GROUP} <= set(until(groups, "the token is known"))
        raise ZeroDivisionError
    assert tokens.leftovers(cluster, ["worker"]) == []


def test_a_killed_runs_token_is_removed_and_a_live_runs_is_not(api, cluster):
    subprocess.run([sys.executable, "-c", KILLED_RUN, api.kubeconfig], cwd=COLLECTIONS, check=True)
    with tokens.minted(cluster, "live"):
        assert len(tokens.remove_leftovers(cluster)) == 1
        assert [len(tokens.leftovers(cluster, [name])) for name in ("killed", "live")] == [0, 1]


def test_the_commands_named_for_missing_bindings_supply_them(api, cluster):
    (problem,) = discovery.joining_problems(cluster, BLANK, registers=False, mints=True)
    commands = [shlex.split(command) for command in problem.partition("Run: ")[2].split("; ")]
    assert len(commands) == 3
    try:
        for command in commands:
            subprocess.run([api.binaries / "kubectl", f"--kubeconfig={api.kubeconfig}", *command[1:]], check=True)
        until(lambda: not tokens.missing_bindings(cluster), "the bindings count")
    finally:
        for command in commands:
            cluster.delete(path("clusterrolebindings", command[3]))


def test_a_cloned_machine_id_is_found(cluster, node):
    def problems(name):
        facts = dataclasses.replace(BLANK, node_name=name, machine_id=node)
        return discovery.joining_problems(cluster, facts, registers=True, mints=False)

    assert problems(node) == []
    assert f"The node {node} has this host's machine id" in problems("clone")[0]


def test_the_dns_address_comes_from_the_service_when_there_is_no_shared_config(cluster):
    service = {"metadata": {"name": "dns", "labels": {"k8s-app": "kube-dns"}}, "spec": {"ports": [{"port": 53}]}}
    address = cluster.create(path("services", namespace="kube-system"), service)["spec"]["clusterIP"]
    try:
        assert discovery.view(cluster, "nobody").config == {"clusterDNS": [address]}
    finally:
        cluster.delete(path("services", "dns", namespace="kube-system"))


def test_a_taint_that_somebody_adds_in_the_middle_of_our_edit_is_kept(cluster, node, tmp_path, monkeypatch):
    theirs = {"key": "theirs", "effect": "NoExecute", "timeAdded": "2020-01-01T00:00:00Z"}

    def interrupted(*args, real=cluster.patch):
        monkeypatch.undo()
        real(path("nodes", node), {"spec": {"taints": [theirs]}})
        return real(*args)

    ours = registration(cluster, node, tmp_path, kubelet_taints=["ours:NoSchedule"])
    assert ours.outstanding(cluster) == ["its labels or taints changed"]
    monkeypatch.setattr(cluster, "patch", interrupted)
    ours.carry_out(cluster)
    assert cluster.get(path("nodes", node))["spec"]["taints"] == [theirs, {"key": "ours", "effect": "NoSchedule"}]
    assert registration(cluster, node, tmp_path, kubelet_taints=["ours:NoSchedule"]).outstanding(cluster) == []


def test_renewals_are_held_to_what_the_role_approved_whatever_the_node_claims(cluster, node, kubelet, tmp_path):
    def ask(*sans, **spec):
        return kubelet.create(REQUESTS, serving_request(node, sans, **spec))["metadata"]["name"]

    def approved(name):
        return bool(cluster.get(f"{REQUESTS}/{name}")["status"])

    first = ask(node, "10.0.0.5", expirationSeconds=3600)
    assert serving.approve_renewals(cluster) == [], "nothing is approved before the role has seen the host"
    registration(cluster, node, tmp_path, kubelet_serving_certificate="cluster").carry_out(cluster)
    assert approved(first)
    assert node in serving.expiring(cluster, days=0.5)
    held = serving.issued(cluster.get(f"{REQUESTS}/{first}"))
    assert serving.is_recorded(cluster, node, replace(held, expires=held.expires - 1)), "approved a second earlier"
    assert not serving.is_recorded(cluster, node, replace(held, expires=held.expires + 86400))
    assert not serving.is_recorded(cluster, node, None)

    claimed = {"status": {"addresses": [{"type": "InternalIP", "address": "10.0.0.1"}]}}
    kubelet.patch(path("nodes", node, sub="status"), claimed)
    greedy, renewal = ask(node, "10.0.0.1"), ask(node, "10.0.0.5")
    assert (serving.approve_renewals(cluster, check_mode=True), approved(renewal)) == ([node], False)
    assert serving.approve_renewals(cluster) == [node]
    assert (approved(greedy), approved(renewal), node in serving.expiring(cluster, days=0.5)) == (False, True, False)

    (record,) = cluster.list(path("configmaps", namespace="muster-system"), labels=serving.LABEL).items
    assert json.loads(record["data"]["certificate"])["format"] == 1


def test_a_request_that_a_restore_brought_back_is_not_taken_for_the_next(cluster, node, kubelet, tmp_path):
    made = []

    def ask():
        made.append(kubelet.create(REQUESTS, serving_request(node, [node, "10.0.0.5"])))
        return made[-1]

    def status(request):
        return cluster.get(f"{REQUESTS}/{request['metadata']['name']}")["status"]

    assert serving.approve(cluster, ask())
    time.sleep(1.1)  # A certificate's times are whole seconds.
    assert serving.approve(cluster, ask())
    since_the_backup = made.pop()
    on_host = {layout.SERVING_PEM: base64.b64decode(status(since_the_backup)["certificate"]).decode()}
    cluster.delete(f"{REQUESTS}/{since_the_backup['metadata']['name']}")

    renewal = registration(cluster, node, tmp_path, kubelet_serving_certificate="cluster")
    renewal.context = replace(renewal.context, facts=replace(renewal.context.facts, certificates=on_host))
    renewal.plan.renews_serving = True
    (slow_kubelet := threading.Timer(1, ask)).start()
    renewal.carry_out(cluster)
    slow_kubelet.join()
    assert [bool(status(each).get("certificate")) for each in made] == [True, True]
