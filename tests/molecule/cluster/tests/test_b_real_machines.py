"""One control-plane host and one worker, as machines may be: hardened, slow, short of packages, on an old runtime."""

import time

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._lab import packages
from support import programs, servers, until
from support.cluster_site import job
from support.lab import IMAGE

pytestmark = pytest.mark.full

NOEXEC = "for place in /var /tmp /run; do mount -o remount,bind,noexec $place; done"
#: Gives each new API server 1% of a processor, within the machine's own cgroups, until the file `fast` exists.
THROTTLE = r"""
limit() {
  for pid in $(pgrep -x kube-apiserver); do
    scope=$(grep -o 'cri-containerd-[0-9a-f]*.scope' /proc/$pid/cgroup | head -1)
    for group in $(find /sys/fs/cgroup/ -name "$scope"); do
      [ ! -e $group/cpu.max ] || echo $2 > $group/cpu.max
      [ ! -e $group/cpu.cfs_quota_us ] || echo $1 > $group/cpu.cfs_quota_us
    done
  done
}
while [ ! -e /run/fast ]; do limit 1000 1000; sleep 0.2; done
limit -1 max
"""
#: Moves Debian's own packages from the machine to a source on it. Its index is from before, and another source is down.
STOCK = r"""
mkdir -p /srv/apt; cd /srv/apt; : > Packages; rm -f /etc/apt/sources.list.d/* /usr/sbin/policy-rc.d
printf '%s\n' 'deb [trusted=yes] copy:/srv/apt ./' 'deb [trusted=yes] http://127.0.0.1:1/ ./' > /etc/apt/sources.list
echo 'Acquire::Retries "0";' > /etc/apt/apt.conf.d/no-retries
apt-get update -qq 2>/dev/null || true
for name in haproxy conntrack; do
  mkdir -p /srv/$name/DEBIAN
  dpkg -L $name | tar c --no-recursion --ignore-failed-read -T - 2>/dev/null | tar x -C /srv/$name 2>/dev/null || true
  for part in preinst postinst prerm postrm conffiles; do
    [ ! -e /var/lib/dpkg/info/$name.$part ] || cp /var/lib/dpkg/info/$name.$part /srv/$name/DEBIAN/$part
  done
  dpkg -s $name | grep -E '^(Package|Version|Architecture|Maintainer|Depends|Description):' > /srv/$name/DEBIAN/control
  dpkg-deb -Znone --build /srv/$name $name.deb
  { cat /srv/$name/DEBIAN/control; echo Filename: ./$name.deb; echo Size: $(stat -c %s $name.deb)
    echo SHA256: $(sha256sum < $name.deb | cut -c -64); echo; } >> Packages.new
done
dpkg --purge haproxy conntrack python3-apt
"""


@pytest.fixture(scope="module", autouse=True)
def host(site):
    # With nobody to elect, a busy machine would only make them lose their lease and exit.
    alone = {name: {"extraArgs": {"leader-elect": "false"}} for name in ("controllerManager", "scheduler")}
    site.declare(control_plane={"size": 1}, kubeadm_config={"ClusterConfiguration": alone})
    return site.control_planes[0]


@pytest.fixture(scope="module")
def worker(site, lab):
    return lab.workers[0]


def variables_of(site, name):
    return next(group["hosts"][name] for group in site.hosts["all"]["children"].values() if name in group["hosts"])


def with_a_pool(site, worker, **jobs):
    site.variables["muster_pools"] = [{"name": "general", "machines": worker, "size": 1}]
    return site.run(muster_jobs=[job(script, name, pool="general") for name, script in jobs.items()])


def test_a_host_that_forbids_programs_in_var_and_starts_its_api_server_in_minutes_is_built(site, lab, host):
    lab.sh(host, NOEXEC)
    lab.write(host, "/root/throttle", THROTTLE)
    lab.sh(host, "systemd-run sh /root/throttle")
    run = site.run("muster.kube.cluster")
    run.wait_for("Start the API server", 600)
    starting = until(lambda: lab.sh(host, "pgrep -x kube-apiserver", check=False), "the API server runs", 300)
    # Longer than kubeadm's startup probe allows.
    time.sleep(270)
    assert "Store kubeadm's configuration" not in run.output
    assert (run.rc, lab.sh(host, "pgrep -x kube-apiserver")) == (None, starting)
    lab.sh(host, "touch /run/fast")
    run.succeeds()
    assert site.ready_nodes() == [host]
    assert lab.sh(host, "grep -l 'failureThreshold: 90' /etc/kubernetes/manifests/* | wc -l") == "4"
    assert site.run("muster.kube.cluster").succeeds().changed == 0
    site.run("muster.kube.backup").succeeds()


def test_a_package_that_no_source_has_is_named_and_then_missing_ones_are_installed_with_no_warning(site, lab, worker):
    lab.sh(worker, STOCK)
    failed = with_a_pool(site, worker).fails("The host lacks conntrack, haproxy, and cannot install that")
    assert "127.0.0.1:1" in failed.output
    lab.sh(worker, "mv /srv/apt/Packages.new /srv/apt/Packages")
    assert "WARNING" not in with_a_pool(site, worker).succeeds().output
    assert worker in site.ready_nodes()
    states = lab.sh(worker, "systemctl is-enabled haproxy; systemctl is-active haproxy muster-api-proxy", check=False)
    assert states.split() == ["disabled", "inactive", "active"]


def test_a_worker_that_forbids_programs_in_var_outlasts_a_busy_registry_and_runs_a_job(site, lab, worker, tmp_path):
    lab.sh(worker, NOEXEC)
    with servers.moody_registry(lab.spec.gateway, "tool", [429, 503, "well", "well", "cuts", "cuts"]) as registry:
        variables_of(site, worker).update(
            containerd_registries={registry.host: {"url": f"http://{registry.host}"}},
            kubelet_seed_images=[str(lab.spec.files / "busybox.tar"), f"{registry.host}/tool:1"],
        )
        assert "sum | 42" in with_a_pool(site, worker, sum="expr 40 + 2").succeeds().output
        assert registry.moods == []
    assert f"{registry.host}/tool:1" in lab.sh(worker, "ctr -n k8s.io images list -q")


def test_running_nodes_move_to_containerd_2_3_and_back_with_their_images_and_containers(site, lab, host, worker):
    release, built = programs.version("containerd-2.3"), programs.built("containerd-2.3")
    runc = packages.Bundle(lab.spec.cache, "runc-1.4.1", ("runc=1.4.1",)).fetch().bin / "runc"
    container = {"name": "main", "image": IMAGE, "command": ["sleep", "99999"]}
    pod = {"containers": [container], "tolerations": [{"operator": "Exists"}], "terminationGracePeriodSeconds": 0}
    labels = {"app": "stays"}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    site.cluster.create(path("daemonsets", namespace="default"), {"metadata": {"name": "stays"}, "spec": spec})
    both = (host, worker)

    def sleepers():
        return site.on(both, "pgrep -xf 'sleep 99999'")

    def runtimes():
        return {
            node["status"]["nodeInfo"]["containerRuntimeVersion"] for node in site.cluster.list(path("nodes")).items
        }

    until(lambda: all(sleepers().values()), "the DaemonSet runs")
    listing = "ctr -n k8s.io images list -q"
    before, held = sleepers(), site.on(both, listing)
    site.variables.update(containerd_version=release, containerd_archive=built, containerd_runc_binary=runc)
    output = with_a_pool(site, worker, after="echo on the new one").succeeds().output
    assert f"containerd 1.6.20 to {release}" in output
    assert "after | on the new one" in output
    until(lambda: runtimes() == {f"containerd://{release}"}, "the Nodes report the release")
    assert (sleepers(), site.on(both, listing), site.cordoned()) == (before, held, [])
    for name in both:
        assert "containerd-shim-runc-v2" in lab.sh(name, "ls /usr/local/bin")
        deprecations = lab.sh(name, "ctr deprecations list --format json")
        assert deprecations.count('"id"') == deprecations.count("io.containerd.deprecation/cgroup-v1")
    assert with_a_pool(site, worker).succeeds().changed == 0

    site.kubectl("delete", "pods", "--selector=app=stays")
    until(lambda: all(sleepers().values()) and not set(sleepers().items()) & set(before.items()), "they run anew")
    site.variables.clear()
    assert "back | on the old one" in with_a_pool(site, worker, back="echo on the old one").succeeds().output
    until(lambda: all(each.startswith("containerd://1.6") for each in runtimes()), "the Nodes report the package")
    until(lambda: [len(pids.split()) for pids in sleepers().values()] == [1, 1], "one of each runs, and no orphan")
    assert site.on(both, listing) == held
