"""A worker as machines may be: short of packages, hardened, behind a busy registry, and on an old containerd."""

import pytest

from ansible_collections.muster.kube.plugins.module_utils._lab import packages
from support import programs, servers, until
from support.site import ROLE, sleeper

pytestmark = pytest.mark.full

NOEXEC = "for place in /var /tmp /run; do mount -o remount,bind,noexec $place; done"
#: Moves Debian's own packages from the machine to a source on it. Its index is from before, and another source is down.
STOCK = r"""
mkdir -p /srv/apt; cd /srv/apt; : > Packages; rm -f /etc/apt/sources.list.d/* /usr/sbin/policy-rc.d
printf '%s\n' 'deb [trusted=yes] copy:/srv/apt ./' 'deb [trusted=yes] http://127.0.0.1:1/ ./' > /etc/apt/sources.list
echo 'Acquire::Retries "0";' > /etc/apt/apt.conf.d/no-retries
apt-get update -qq 2>/dev/null || true
for name in haproxy conntrack; do
  mkdir -p /srv/$name/DEBIAN
  dpkg -L $name | while read -r file; do [ ! -f $file ] || cp --parents $file /srv/$name; done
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

SLEEPERS = "pgrep -xf 'sleep 3600'"
IMAGES = "ctr -n k8s.io images list -q"


@pytest.fixture
def worker(lab):
    yield lab.workers[-1]
    lab.reset(lab.workers[-1])


@pytest.fixture
def run(lab, worker, tmp_path_factory):
    """The worker keeps the variables that it was given. Its kubelet stands alone, with one static pod."""
    file = tmp_path_factory.mktemp("site") / "hosts.yml"
    kept = {"kubelet_register_node": False, "kubelet_version": "1.34", "kubelet_manifests": {"stays": sleeper()}}

    def started(play=ROLE, **variables):
        kept.update(variables)
        return lab.play(play, inventory=lab.write_inventory(file, [worker], {worker: kept}, muster_kubeconfig=None))

    return started


def test_a_package_that_no_source_has_is_named_and_missing_ones_are_installed_with_no_warning(lab, worker, run):
    task = {"muster.kube.internal_node_patch": {"step": "install", "packages": ["conntrack", "haproxy"]}}
    play = [{"hosts": "workers", "gather_facts": False, "tasks": [task]}]
    lab.sh(worker, STOCK)
    run(play).fails("The host lacks conntrack, haproxy, and cannot install that", "127.0.0.1:1")
    lab.sh(worker, "mv /srv/apt/Packages.new /srv/apt/Packages")
    assert "WARNING" not in run(play).succeeds().output
    states = lab.sh(worker, "haproxy -v >&2; systemctl is-enabled haproxy || systemctl is-active haproxy", check=False)
    assert states.split() == ["disabled", "inactive"]
    assert lab.sh(worker, "systemctl show --value --property=FragmentPath haproxy").endswith("system/haproxy.service")


def a_host_that_forbids_programs_in_var_outlasts_a_busy_registry_and_runs_a_pod(lab, worker, run):
    lab.sh(worker, NOEXEC)
    with servers.moody_registry(lab.spec.gateway, "tool", [429, 503, "well", "well", "cuts", "cuts"]) as registry:
        seeds = [str(lab.spec.files / "busybox.tar"), f"{registry.host}/tool:1"]
        registries = {registry.host: {"url": f"http://{registry.host}"}}
        assert "WARNING" not in run(containerd_registries=registries, kubelet_seed_images=seeds).succeeds().output
        assert registry.moods == []
    assert seeds[1] in lab.sh(worker, IMAGES)
    until(lambda: lab.sh(worker, SLEEPERS, check=False), "the pod runs", 180)


def a_running_node_moves_to_containerd_2_3_and_back_with_its_images_and_containers(lab, worker, run):
    release, built = programs.version("containerd-2.3"), programs.built("containerd-2.3")
    runc = packages.Bundle(lab.spec.cache, "runc-1.4.1", ("runc=1.4.1",)).fetch().bin / "runc"
    # Unlike upstream's, this build is not static.
    lab.copy(worker, runc.parents[1] / "lib/libseccomp.so.2", "/usr/local/lib/libseccomp.so.2")
    lab.sh(worker, "ldconfig")
    before, held = lab.sh(worker, SLEEPERS), lab.sh(worker, IMAGES)

    def serves():
        return lab.sh(worker, "ctr version | grep Version: | tail -1")

    def sleepers():
        return lab.sh(worker, SLEEPERS, check=False).split()

    def tracked():
        return {row.split()[1] for row in lab.sh(worker, "ctr -n k8s.io tasks list").splitlines() if "RUNNING" in row}

    assert "1.6." in serves()
    pods = {"stays": sleeper(), "new": sleeper()}
    new = {"containerd_version": release, "containerd_archive": built, "containerd_runc_binary": runc}
    run(**new, kubelet_manifests=pods).succeeds()
    assert release in serves()
    until(lambda: len(sleepers()) == 2, "a pod starts on the new release", 180)
    assert before in set(sleepers()) & tracked()
    assert lab.sh(worker, IMAGES) == held
    deprecations = lab.sh(worker, "ctr deprecations list --format json")
    assert deprecations.count("io.containerd.deprecation/") == deprecations.count("deprecation/cgroup-v1")
    assert run().succeeds().changed == 0

    run(**dict.fromkeys(new)).succeeds()
    assert "1.6." in serves()
    until(lambda: len(sleepers()) == 2 and set(sleepers()) <= tracked(), "containerd knows of both containers", 120)
    assert lab.sh(worker, IMAGES) == held


def test_a_hardened_host_joins_and_moves_to_another_containerd(lab, worker, run):
    a_host_that_forbids_programs_in_var_outlasts_a_busy_registry_and_runs_a_pod(lab, worker, run)
    a_running_node_moves_to_containerd_2_3_and_back_with_its_images_and_containers(lab, worker, run)
