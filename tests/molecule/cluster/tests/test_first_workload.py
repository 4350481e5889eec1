"""`metrics`, `storage` and `load_balancer`, each with its real program."""

import contextlib
import re
import socket
import time

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._lab.machines import mac_address
from ansible_collections.muster.kube.plugins.module_utils._lab.shell import run
from support import addon_images, until
from support.cluster_site import ClusterSite
from support.lab import IMAGE
from support.pod_traffic import Mesh

pytestmark = pytest.mark.full

WORKERS, ADDRESS = ["worker-1", "worker-2"], "10.213.0.200"


@pytest.fixture(scope="module")
def site(lab, tmp_path_factory):
    site = ClusterSite.on_blank_machines(lab, tmp_path_factory.mktemp("site"))
    addon_images.seed(site)
    site.declare(
        control_plane={"machines": "control-plane", "size": 1}, metrics=True, storage={"path": "/var/my volumes"}
    )
    site.declare(load_balancer={"addresses": [f"{ADDRESS}-10.213.0.201"]})
    site.variables["muster_pools"] = [{"name": "general", "machines": WORKERS, "size": 2}]
    site.run().succeeds()
    return site


def test_a_rerun_changes_nothing(site):
    assert site.run().succeeds().changed == 0


def test_kubectl_top_answers_for_every_node(site):
    def shown():
        return re.findall(r"^(\S+) +\d+m .* \d+Mi", site.kubectl("top", "nodes", check=False), re.MULTILINE)

    until(lambda: shown() == ["control-plane", *WORKERS], "each node has its figures", 60)
    assert "insecure-tls" not in site.kubectl("get", "deployment/metrics-server", "-nkube-system", "-oyaml")


def test_a_claim_keeps_its_data_through_a_roll_and_its_folder_goes_with_it(site):
    size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    site.cluster.create(
        path("persistentvolumeclaims", namespace="default"), {"metadata": {"name": "data"}, "spec": size}
    )
    container = {"name": "main", "image": IMAGE, "command": ["sh", "-c", "hostname >> /data/starts; exec sleep 9999"]}
    pod = {
        "containers": [container | {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
        "securityContext": {"runAsUser": 1000},
        "terminationGracePeriodSeconds": 0,
    }
    spec = {
        "selector": {"matchLabels": {"app": "db"}},
        "template": {"metadata": {"labels": {"app": "db"}}, "spec": pod},
    }
    site.cluster.create(path("deployments", namespace="default"), {"metadata": {"name": "db"}, "spec": spec})

    def starts():
        site.kubectl("rollout", "status", "deployment/db", "--timeout=90s")
        return site.kubectl("exec", "deployment/db", "--", "cat", "/data/starts").split()

    (first,) = starts()
    (tasks := site.directory / "nothing.yml").write_text("- ping:")
    site.run("muster.kube.roll", muster_roll_tasks=tasks, muster_only="general").succeeds()
    earlier, later = starts()
    assert earlier == first != later
    assert any(site.on(WORKERS, "ls '/var/my volumes'").values())
    site.kubectl("delete", "deployment/db", "persistentvolumeclaim/data")
    until(lambda: not any(site.on(WORKERS, "ls '/var/my volumes'").values()), "the volume's folder is gone")


def test_the_address_of_a_service_survives_the_loss_of_the_node_that_answers_for_it(site, lab):
    def is_served():
        with contextlib.suppress(OSError), socket.create_connection((ADDRESS, 80), 1) as connection:
            connection.sendall(b"GET /page HTTP/1.0\r\n\r\n")
            return b"200 OK" in connection.recv(100)
        return False

    Mesh(site).await_whole(WORKERS)
    site.kubectl("create", "service", "loadbalancer", "mesh", "--tcp=80:80")
    until(is_served, "the address answers", 60)
    neighbour = run("ip", "neighbour", "show", ADDRESS).stdout
    (holder,) = (each.name for each in lab.spec.workers if mac_address(each) in neighbour)
    lab.stop(holder)
    try:
        began = time.monotonic()
        until(is_served, "another node answers", 30)
        print(f"{time.monotonic() - began:.1f} s until the address answered again")
    finally:
        lab.start(holder)
    until(lambda: holder in site.ready_nodes(), f"{holder} is back")
    site.kubectl("delete", "daemonset/mesh", "service/mesh")


def test_a_machine_whose_address_the_load_balancer_may_take_does_not_join(site, lab):
    address, pools = lab.address("control-plane-2"), [{"name": "late", "machines": "control-plane-2", "size": 1}]
    balancer = {"load_balancer": {"addresses": [ADDRESS, address]}}
    refusal = f"address {address} is among muster_cluster.load_balancer"
    site.run(once=balancer, muster_pools=pools).fails(refusal)
    # The runs that do not apply the option go by the load balancer that they find.
    site.run(once=balancer).succeeds()
    site.run("muster.kube.pools", muster_pools=pools).fails(refusal)
    site.run([{"hosts": "control-plane-2", "gather_facts": False, "roles": ["muster.kube.kubelet"]}]).fails(refusal)
    (tasks := site.directory / "nothing.yml").write_text("- ping:")
    site.run("muster.kube.roll", muster_roll_tasks=tasks, muster_pools=pools).fails(refusal)
    assert "control-plane-2" not in site.kubectl("get", "nodes")
    site.run().succeeds()


def test_false_removes_each_and_true_brings_it_back(site):
    site.run(once=dict.fromkeys(("metrics", "storage", "load_balancer"), False)).succeeds()
    left = site.kubectl("get", "deployments,daemonsets,storageclasses,apiservices", "-A", "--output=name")
    assert not re.search("metrics|local-path|metallb", left)
    site.run().succeeds()
