"""A control-plane host that is hardened and slow."""

import time

import pytest

from support import until

pytestmark = pytest.mark.full

NOEXEC = "for place in /var /tmp /run; do mount -o remount,bind,noexec $place; done"
#: Gives each new API server 1 ms in 400, within the machine's own cgroups, until the file `fast` exists. A quick
#: processor then needs ten minutes to start one. Writing a quota refills it, so none is written twice.
THROTTLE = r"""
put() { [ ! -e $1 ] || [ "$(cat $1)" = "$2" ] || echo "$2" > $1; }
limit() {
  for pid in $(pgrep -x kube-apiserver); do
    scope=$(grep -o 'cri-containerd-[0-9a-f]*.scope' /proc/$pid/cgroup | head -1)
    for group in $(find /sys/fs/cgroup/ -name "$scope"); do
      put $group/cpu.max "$2 400000"
      put $group/cpu.cfs_period_us 400000
      put $group/cpu.cfs_quota_us $1
    done
  done
}
while [ ! -e /run/fast ]; do limit 1000 1000; sleep 0.2; done
limit -1 max
"""


@pytest.fixture(autouse=True)
def host(site):
    # With nobody to elect, a busy machine would only make them lose their lease and exit.
    alone = {name: {"extraArgs": {"leader-elect": "false"}} for name in ("controllerManager", "scheduler")}
    site.declare(control_plane={"size": 1}, kubeadm_config={"ClusterConfiguration": alone})
    return site.control_planes[0]


def test_a_host_that_forbids_programs_in_var_and_starts_its_api_server_in_minutes_is_built(site, lab, host):
    lab.sh(host, NOEXEC)
    lab.write(host, "/root/throttle", THROTTLE)
    lab.sh(host, "systemd-run sh /root/throttle")
    run = site.run("muster.kube.cluster")
    run.wait_for(" : Start the API server", 600)
    until(lambda: lab.sh(host, "pgrep -x kube-apiserver", check=False), "the API server runs", 300)
    # Longer than kubeadm's startup probe allows.
    time.sleep(270)
    assert "Apply the change" not in run.output
    # A server this slow may exit for a limit of its own, but neither the run nor the kubelet may give up on it.
    assert run.rc is None, run.output
    lab.sh(host, "touch /run/fast")
    run.succeeds()
    assert "failed startup probe" not in site.kubectl("get", "events", "--namespace=kube-system")
    assert site.ready_nodes() == [host]
    assert lab.sh(host, "grep -l 'failureThreshold: 90' /etc/kubernetes/manifests/* | wc -l") == "4"
    assert site.run("muster.kube.cluster").succeeds().changed == 0
    site.run("muster.kube.backup").succeeds()
