"""A control plane of one, whose pod network is an add-on."""

import json
import time

import pytest
import yaml

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from support import until
from support.cluster_site import ClusterSite, api_server_flags, job
from support.lab import IMAGE

HOST = "control-plane"
#: As Flannel and Calico do, it leaves a node NotReady until its own pod has written the CNI config.
INSTALL = """sleep 5
for place in 2 11; do [ $place = ${HOST##*.} ] || ip route replace 10.213.$((64 + place)).0/24 via 10.213.0.$place; done
cat > /cni/late.tmp <<END
{"cniVersion": "1.0.0", "name": "late", "plugins": [{"type": "bridge", "bridge": "late0", "isDefaultGateway": true,
 "ipam": {"type": "host-local", "subnet": "10.213.$((64 + ${HOST##*.})).0/24"}}]}
END
mv /cni/late.tmp /cni/10-late.conflist; touch /tmp/done; exec sleep 99999
"""


def late_network():
    container = {
        "name": "install",
        "image": IMAGE,
        "command": ["sh", "-ec", INSTALL],
        "env": [{"name": "HOST", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}}],
        "securityContext": {"capabilities": {"add": ["NET_ADMIN"]}},
        "volumeMounts": [{"name": "cni", "mountPath": "/cni"}],
        "readinessProbe": {"exec": {"command": ["test", "-e", "/tmp/done"]}, "periodSeconds": 1},
    }
    pod = {
        "hostNetwork": True,
        "tolerations": [{"operator": "Exists"}],
        "containers": [container],
        "volumes": [{"name": "cni", "hostPath": {"path": "/etc/cni/net.d"}}],
    }
    labels = {"app": "late"}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "late"}, "spec": spec}


@pytest.fixture(scope="module")
def site(lab, tmp_path_factory):
    site = ClusterSite.on_blank_machines(lab, tmp_path_factory.mktemp("site"))
    site.declare(control_plane={"size": 1}, network={"provider": "addon"})
    for run in [site.run("muster.kube.cluster") for _ in range(2)]:
        run.wait()
    return site


def identity(site):
    return site.cluster.get(path("namespaces", "kube-system"))["metadata"]["uid"]


def test_two_runs_at_once_make_one_cluster(site):
    runs = site.runs[:2]
    (loser,) = (run for run in runs if run.rc)
    loser.fails("Another run")
    (winner,) = (run for run in runs if run is not loser)
    assert "The nodes will not be Ready until a pod network runs" in winner.succeeds().output
    assert len(site.authorities()) == 1
    assert list(site.traces()) == [HOST]


def test_a_pod_network_that_installs_its_config_late_carries_a_pool_and_its_job(site):
    assert site.ready_nodes() == []
    (site.directory / "late.yml").write_text(yaml.safe_dump(late_network()))
    site.declare(addons=[{"name": "late", "manifest": "late.yml", "namespace": "kube-system", "before_pools": True}])
    # Its candidates include the control plane's host, which it must pass over.
    site.variables["muster_pools"] = [{"name": "general", "machines": f"{HOST},worker-1", "size": 1}]
    lookup = job("nslookup kubernetes.default.svc.cluster.local", pool="general")
    assert "Address: 10.213.255.1" in site.run(muster_jobs=[lookup]).succeeds().output
    assert site.ready_nodes() == [HOST, "worker-1"]
    assert all(node["spec"]["podCIDR"] for node in site.cluster.list(path("nodes")).items)
    assert set(site.on([HOST, "worker-1"], "ls /etc/cni/net.d").values()) == {"10-late.conflist"}


def test_a_lost_kubeconfig_and_a_dead_api_server_are_the_same_cluster(site, lab):
    before = identity(site), site.authorities()
    site.kubeconfig.unlink()
    lab.sh(HOST, "rm /etc/kubernetes/manifests/kube-apiserver.yaml")
    until(lambda: not lab.sh(HOST, "pgrep kube-apiserver", check=False), "the API server has stopped")
    assert "the manifest of kube-apiserver is not the one" in site.run("muster.kube.cluster").succeeds().output
    assert (identity(site), site.authorities()) == before
    assert list(site.traces()) == [HOST]


@pytest.mark.full
def test_a_scheduler_that_exits_as_its_api_server_returns_does_not_fail_the_repair(site, lab):
    def pid_of(program):
        return lab.sh(HOST, f"pgrep {program}", check=False)

    earlier = until(lambda: pid_of("kube-scheduler"), "the scheduler runs")
    lab.sh(HOST, f"kill -KILL {earlier}")
    until(lambda: pid_of("kube-scheduler") not in ("", earlier), "the scheduler runs again")
    # It exits about ten seconds after its API server. Frozen, it does so when this test says.
    frozen = pid_of("kube-scheduler")
    lab.sh(HOST, f"kill -STOP {frozen}; rm /etc/kubernetes/manifests/kube-apiserver.yaml")
    until(lambda: not pid_of("kube-apiserver"), "the API server has stopped")
    run = site.run("muster.kube.cluster")
    until(lambda: site.kubectl("get", "--raw=/readyz", check=False).strip() == "ok", "the API server is back")
    time.sleep(3)
    assert run.rc is None, run.output
    lab.sh(HOST, f"kill -KILL {frozen}")
    run.succeeds()

    anywhere = json.dumps({"spec": {"hostNetwork": True, "tolerations": [{"operator": "Exists"}]}})
    site.kubectl("run", "placed", f"--image={IMAGE}", f"--overrides={anywhere}", "--restart=Never", "--", "true")
    site.kubectl("wait", "pod/placed", "--for=condition=PodScheduled", "--timeout=60s")
    site.kubectl("delete", "pod/placed", "--wait=false")


@pytest.mark.full
def test_a_flag_that_crashes_the_api_server_is_undone_with_its_log_line(site):
    run = site.run("muster.kube.cluster", once=api_server_flags(no_such_flag="1"))
    run.fails(
        "kube-apiserver exits as it starts", "unknown flag: --no-such-flag", "The last good manifests were put back"
    )
    assert site.kubectl("get", "--raw=/readyz") == "ok"


@pytest.mark.full
def test_a_host_that_has_lost_etcds_data_serves_no_empty_cluster_and_returns_with_its_disk(site, lab):
    before = identity(site)
    lab.sh(HOST, "mv /var/lib/etcd /var/lib/etcd.away")
    lab.restart(HOST)
    site.run("muster.kube.cluster").fails("etcd has run on control-plane, and no host has its data now")
    log = "cat /var/log/pods/kube-system_etcd-*/etcd/*.log"
    until(lambda: "cannot fetch cluster info from peer urls" in lab.sh(HOST, log), "etcd has refused to start")
    assert lab.sh(HOST, "ls /var/lib/etcd/member/wal", check=False) == ""
    lab.sh(HOST, "rm -rf /var/lib/etcd; mv /var/lib/etcd.away /var/lib/etcd")
    lab.restart(HOST)
    site.run("muster.kube.cluster").succeeds()
    assert identity(site) == before
