"""The life of a joined node, a, beside other people's files and a running pod."""

import json

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._cluster import tokens
from support import images, until
from support.lab import IMAGE
from support.site import entry_point, sleeper

THEIRS = {
    "/opt/cni/bin/calico": "#!/bin/sh\n",
    "/etc/cni/net.d/calico-kubeconfig": "theirs\n",
    "/etc/kubernetes/manifests/theirs.txt": "# not a pod\n",
}
# The first restart of the kubelet kills the module that asked for it, as a lost connection or a power cut would.
SABOTAGE = """#!/bin/sh
if [ "$*" = "restart kubelet.service" ]; then rm "$0"; kill -9 $PPID; exit 1; fi
exec /usr/bin/systemctl "$@"
"""
#: By the cause that the error gives. They fail at once, after healthz answers, in containerd, and in a pull.
BAD_CHANGES = {
    "unrecognized feature gate": {"kubelet_feature_gates": ["NoSuchGate"]},
    "differs from state": {"kubelet_config": {"maxPods": 44, "cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}},
    "gone": {
        "containerd_config": {
            "plugins": {"io.containerd.grpc.v1.cri": {"containerd": {"default_runtime_name": "gone"}}}
        }
    },
    "connection refused": {"kubelet_seed_images": ["127.0.0.1:1/missing:1"], "kubelet_verbosity": 3},
}


@pytest.fixture
def workload(site, lab, a_is_joined):
    """The containers of a pod that must outlive every change."""
    for file, content in THEIRS.items():
        lab.write(site.a, file, content)
    site.start_pod(site.a, "default", "day-two")
    yield site.tasks(site.a)
    lab.kubectl("delete", "pod", "day-two", "--force", "--ignore-not-found")
    site.blank(site.a)


def a_change_of_config_restarts_each_service_once_and_pods_survive(site, workload):
    starts, runtime = site.starts(site.a), site.pid(site.a, "containerd")
    site.set(
        site.a, kubelet_config={"maxPods": 44}, kubelet_verbosity=1, containerd_config={"debug": {"level": "warn"}}
    )
    site.run(site.a).succeeds()
    assert (site.starts(site.a), site.configz(site.a)["maxPods"]) == (starts + 1, 44)
    assert site.pid(site.a, "containerd") != runtime
    assert site.tasks(site.a) == workload


def labels_taints_files_and_images_come_and_go_with_no_restart(site, lab):
    pid, plugins = site.pid(site.a), site.defaults["kubelet_cni_packages"]
    lab.kubectl("label", "node", site.a, "theirs=1")
    lab.kubectl("taint", "node", site.a, "theirs=1:PreferNoSchedule")
    lab.write(site.a, "/opt/cni/bin/replaced", "theirs")
    seeds = [*site.defaults["kubelet_seed_images"], site.file("extra.tar", images.docker("localhost/extra:1"))]
    more = {
        "kubelet_labels": {"stays": "a", "goes": "a"},
        "kubelet_taints": ["stays=a:NoSchedule", "goes:NoSchedule"],
        "kubelet_manifests": {"extra": sleeper()},
        "kubelet_seed_images": seeds,
        "kubelet_cni_packages": [*plugins, site.file("replaced", "#!ours"), site.file("added", "#!ours")],
    }
    site.run(site.a, once={site.a: more}).succeeds()
    site.await_pod("default", f"extra-{site.a}")
    assert site.taints(site.a) == {"stays=a:NoSchedule", "goes=:NoSchedule", "theirs=1:PreferNoSchedule"}
    assert "localhost/extra:1" in site.pinned(site.a)
    assert lab.sh(site.a, "cat /opt/cni/bin/replaced") == "#!ours"

    site.set(site.a, kubelet_labels={"stays": "b"}, kubelet_taints=["stays=b:NoSchedule"])
    site.run(site.a).succeeds()
    labels = lab.node(site.a)["metadata"]["labels"]
    assert [labels.get(key) for key in ("stays", "goes", "theirs")] == ["b", None, "1"]
    assert site.taints(site.a) == {"stays=b:NoSchedule", "theirs=1:PreferNoSchedule"}
    assert "localhost/extra:1" not in site.images(site.a)
    assert lab.sh(
        site.a, "ls -A /etc/kubernetes/manifests; cat /opt/cni/bin/replaced; ls /opt/cni/bin/added", check=False
    ).split() == ["theirs.txt", "theirs"]
    until(lambda: len(site.tasks(site.a)) == 2, "the static pod has gone")
    assert site.pid(site.a) == pid


def a_collected_image_comes_back_and_a_leftover_token_goes(site, lab):
    lab.sh(site.a, f"ctr -n k8s.io images remove {IMAGE}")
    with tokens.minted(lab.cluster, site.a):
        assert site.tokens(site.a)
        site.run(site.a).succeeds()
        assert site.tokens(site.a) == []
    assert IMAGE in site.pinned(site.a)


def a_bad_change_is_rolled_back_and_fails_with_its_cause(site, lab, workload):
    contents = "cat /var/lib/kubelet/config.yaml /etc/containerd/config.toml"
    before = lab.sh(site.a, contents)
    for cause, bad in BAD_CHANGES.items():
        site.run(site.a, once={site.a: bad}).fails(
            cause, "The last good files were put back, and the kubelet runs on them"
        )
        assert lab.sh(site.a, contents) == before
        lab.await_ready(site.a)
        assert site.configz(site.a)["cpuManagerPolicy"] == "none"
        assert site.tasks(site.a) == workload
    assert site.run(site.a).succeeds().changed == 0


def a_run_killed_between_writing_and_restarting_is_repaired_by_the_next(site, lab, workload):
    lab.write(site.a, "/usr/local/sbin/systemctl", SABOTAGE)
    lab.sh(site.a, "chmod +x /usr/local/sbin/systemctl")
    site.set(site.a, kubelet_config={"maxPods": 45})
    site.run(site.a).fails()
    assert "maxPods: 45" in lab.sh(site.a, "cat /var/lib/kubelet/config.yaml")
    assert site.configz(site.a)["maxPods"] == 44
    site.run(site.a).succeeds()
    assert site.configz(site.a)["maxPods"] == 45
    assert site.tasks(site.a) == workload


def an_expired_client_certificate_leads_to_a_fresh_bootstrap(site, lab):
    expired = "".join(site.authority.issue(f"system:node:{site.a}", "system:nodes", days=-1))
    lab.write(site.a, "/var/lib/kubelet/pki/kubelet-client-current.pem", expired)
    site.run(site.a).succeeds()
    held = lab.sh(site.a, "cat /var/lib/kubelet/pki/kubelet-client-current.pem")
    assert held.splitlines()[1:3] != expired.splitlines()[1:3]
    assert site.configz(site.a)["maxPods"] == 45
    assert site.tokens(site.a) == []


def a_pools_overlay_outlasts_a_run_of_the_role_alone(site, lab, workload):
    pool = {
        "name": "big",
        "kubelet_config": {"maxPods": 46},
        "labels": {"stays": "pool"},
        "startup_taints": ["new:NoSchedule"],
    }
    lab.kubectl("label", "node", site.a, "stays=pool", "--overwrite")
    site.run(site.a, once={site.a: {"__kubelet_pool": pool}}).succeeds()
    assert site.run(site.a).succeeds().changed == 0
    assert (site.configz(site.a)["maxPods"], lab.node(site.a)["metadata"]["labels"]["stays"]) == (46, "pool")
    assert "new=:NoSchedule" not in site.taints(site.a)
    site.run(site.a, once={site.a: {"kubelet_state": "absent"}}).fails("belongs to the pool 'big'")
    pids = {site.pid(site.a, unit) for unit in ("kubelet", "containerd")}
    site.run(site.a, play=entry_point("restart")).succeeds()
    assert not pids & {site.pid(site.a, unit) for unit in ("kubelet", "containerd")}
    assert site.tasks(site.a) == workload


def stopped_lasts_until_present(site):
    site.set(site.a, kubelet_allow_upgrade=True)
    site.run(site.a, once={site.a: {"kubelet_state": "stopped"}}).succeeds()
    assert site.unit(site.a, "ActiveState,UnitFileState").split() == ["inactive", "disabled"]
    site.run(site.a).succeeds()
    assert site.unit(site.a, "ActiveState,UnitFileState").split() == ["active", "enabled"]


def the_node_comes_back_by_itself_after_a_restart_of_its_machine(site, lab, workload):
    lab.restart(site.a)
    until(lambda: site.unit(site.a, "ActiveState") == "active", "the kubelet runs")
    until(lambda: len(site.tasks(site.a) - workload) == 2, "the pod runs again")
    lab.await_ready(site.a)


def absent_leaves_a_clean_spare_and_present_a_working_node(site, lab, namespace):
    pod_volume = "/var/lib/kubelet/pods/made-up/volumes/data"
    lab.sh(
        site.a, f"mkdir -p /srv/data {pod_volume}; echo precious > /srv/data/file; mount --bind /srv/data {pod_volume}"
    )
    site.run(site.a, once={site.a: {"kubelet_state": "absent"}}).succeeds()
    assert lab.node(site.a) is None
    assert site.tasks(site.a) == set()
    assert site.images(site.a) == set()
    left = "find /etc/kubernetes /etc/cni /opt /usr/local/bin /var/lib/kubelet /var/lib/muster ! -type d 2>/dev/null"
    assert set(lab.sh(site.a, left, check=False).split()) == {*THEIRS, "/opt/cni/bin/replaced"}
    assert (
        lab.sh(
            site.a, "find /etc -name '*kube*.*' -o -name '*muster*'; dpkg --verify containerd | grep /etc", check=False
        )
        == ""
    )
    assert "kubelet" not in lab.sh(site.a, "cat /proc/mounts")
    assert lab.sh(site.a, "cat /srv/data/file") == "precious"
    assert site.run(site.a, once={site.a: {"kubelet_state": "absent"}}).succeeds().changed == 0
    site.run(site.a).succeeds()
    lab.await_ready(site.a)
    site.start_pod(site.a, namespace)
    assert site.configz(site.a)["maxPods"] == 45, "the pool's overlay went with the node"
    assert json.loads(lab.sh(site.a, "cat /var/lib/muster/node.json"))["format"] == 3
    assert lab.cluster.get(path("nodes", site.a))["metadata"]["labels"]["stays"] == "b"


def test_a_node_is_changed_stopped_restarted_and_removed(site, workload, lab, namespace):
    a_change_of_config_restarts_each_service_once_and_pods_survive(site, workload)
    labels_taints_files_and_images_come_and_go_with_no_restart(site, lab)
    a_collected_image_comes_back_and_a_leftover_token_goes(site, lab)
    a_bad_change_is_rolled_back_and_fails_with_its_cause(site, lab, workload)
    a_run_killed_between_writing_and_restarting_is_repaired_by_the_next(site, lab, workload)
    an_expired_client_certificate_leads_to_a_fresh_bootstrap(site, lab)
    a_pools_overlay_outlasts_a_run_of_the_role_alone(site, lab, workload)
    stopped_lasts_until_present(site)
    the_node_comes_back_by_itself_after_a_restart_of_its_machine(site, lab, workload)
    absent_leaves_a_clean_spare_and_present_a_working_node(site, lab, namespace)
    assert lab.sh(site.a, f"cat {' '.join(THEIRS)}") == "".join(THEIRS.values()).strip()
