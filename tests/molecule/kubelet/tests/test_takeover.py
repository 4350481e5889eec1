"""What was there before: a worker that kubeadm joined (b), and a runtime that is managed apart (c)."""

import base64

import pytest

from ansible_collections.muster.kube.plugins.module_utils._lab.spec import SANDBOX_IMAGE

CONTAINERD = [{"hosts": "workers", "gather_facts": False, "roles": ["muster.kube.containerd"]}]
SOCKET = "/run/elsewhere/containerd.sock"
GPU = '\n[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.gpu]\nruntime_type = "io.containerd.runc.v2"\n'
# The only package source is a folder on the host, which holds a stand-in for a tool that the host has lost.
LOCAL_PACKAGES = """
dpkg --remove --force-depends ethtool; rm -f /etc/apt/sources.list /etc/apt/sources.list.d/*
mkdir -p /srv/deb/DEBIAN /srv/deb/usr/sbin /srv/apt; cp /bin/true /srv/deb/usr/sbin/ethtool; cd /srv/apt
printf 'Package: ethtool\\nVersion: 9\\nArchitecture: all\\nMaintainer: -\\nDescription: -\\n' > ../deb/DEBIAN/control
dpkg-deb --build ../deb it.deb
{ cat ../deb/DEBIAN/control; echo Filename: ./it.deb; echo Size: $(stat -c %s it.deb)
  echo SHA256: $(sha256sum < it.deb | cut -c -64); } > Packages
echo 'deb [trusted=yes] file:/srv/apt ./' > /etc/apt/sources.list
"""


@pytest.fixture
def workload(site, lab):
    lab.kubeadm_join(site.b)
    lab.sh(site.b, "echo 'maxPods: 77' >> /var/lib/kubelet/config.yaml; cat >> /etc/containerd/config.toml", stdin=GPU)
    site.start_pod(site.b, "default", "inherited")
    return site.tasks(site.b)


@pytest.fixture(autouse=True)
def _an_edited_runtime_config(site, lab):
    lab.sh(site.c, "cat >> /etc/containerd/config.toml", stdin=GPU)
    yield
    site.blank(site.b, site.c)


def a_worker_that_kubeadm_joined_and_an_edited_runtime_config_are_refused_untouched(site):
    before = [site.snapshot(name) for name in (site.b, site.c)]
    site.run(site.b, site.c).fails(
        "has a kubelet that the role did not install", "config.toml was edited by somebody else"
    )
    site.run(site.c, play=CONTAINERD).fails("Set containerd_takeover: true")
    assert site.run(site.b, once={site.b: {"kubelet_state": "absent"}}).succeeds().changed == 0
    assert [site.snapshot(name) for name in (site.b, site.c)] == before


def a_takeover_that_fails_gives_the_host_back(site, lab, workload):
    once = {"kubelet_takeover": True, "kubelet_extra_args": ["--no-such-flag"]}
    site.run(site.b, once={site.b: once}).fails("unknown flag: --no-such-flag", "the kubelet runs on them")
    assert site.arguments(site.b)[0] == "/usr/bin/kubelet"
    assert site.unit(site.b, "UnitFileState") == "enabled"
    assert site.tasks(site.b) == workload


def takeover_keeps_the_certificate_the_settings_and_the_pods(site, lab, workload):
    identity = "cat /var/lib/kubelet/pki/kubelet-client-current.pem"
    before, theirs = lab.sh(site.b, identity), lab.sh(site.b, "cat /var/lib/kubelet/config.yaml")
    site.set(site.b, kubelet_cni_config=[], kubelet_node_ip=None)
    site.run(site.b, once={site.b: {"kubelet_takeover": True}}).succeeds()
    assert site.arguments(site.b)[0] == "/usr/local/bin/kubelet"
    assert f"--node-ip={lab.address(site.b)}" in site.arguments(site.b)
    assert site.configz(site.b)["maxPods"] == 77
    assert "runtimes.gpu]" in lab.sh(site.b, "containerd config dump")
    assert lab.sh(site.b, identity) == before
    assert lab.sh(site.b, "cat /var/lib/muster/originals/var/lib/kubelet/config.yaml") == theirs
    assert site.run(site.b).succeeds().changed == 0
    lab.await_ready(site.b)
    assert site.tasks(site.b) == workload


def a_host_that_was_taken_over_can_leave_and_join_again(site, lab):
    site.run(site.b, once={site.b: {"kubelet_state": "absent"}}).succeeds()
    assert site.tasks(site.b) == set()
    site.run(site.b).succeeds()
    lab.await_ready(site.b)


def the_containerd_role_alone_installs_a_release_archive_and_takes_over_the_config(site, lab):
    release = "tar cC /usr bin/containerd bin/containerd-shim-runc-v2 bin/ctr"
    for name, command in {"release.tar": release, "runc": "cat /usr/sbin/runc"}.items():
        site.file(name, base64.b64decode(lab.sh(site.c, f"{command} | base64")))
    sandbox = {"io.containerd.grpc.v1.cri": {"sandbox_image": SANDBOX_IMAGE}}
    site.set(
        site.c,
        containerd_version=lab.sh(site.c, "containerd --version | grep -oE '[0-9]+\\.[0-9]+\\.[0-9]+' | head -1"),
        containerd_archive="release.tar",
        containerd_runc_binary="runc",
        containerd_config={"plugins": sandbox},
        containerd_proxy={"http_proxy": "127.0.0.1:1"},
    )
    site.run(site.c, play=CONTAINERD, once={site.c: {"containerd_takeover": True}}).succeeds()
    assert site.run(site.c, play=CONTAINERD).succeeds().changed == 0
    pid = site.pid(site.c, "containerd")
    assert lab.sh(site.c, f"readlink /proc/{pid}/exe; command -v runc").split() == [
        "/usr/local/bin/containerd",
        "/usr/local/sbin/runc",
    ]
    assert "HTTP_PROXY=http://127.0.0.1:1" in lab.sh(site.c, f"tr '\\0' ' ' < /proc/{pid}/environ")
    assert "runtimes.gpu]" in lab.sh(site.c, "containerd config dump")


def a_remote_runtime_is_used_and_left_alone_and_a_missing_tool_is_installed(site, lab, namespace):
    lab.sh(site.c, f"{LOCAL_PACKAGES}\nln -s containerd /run/elsewhere")
    pid = site.pid(site.c, "containerd")
    site.set(site.c, kubelet_container_runtime="remote", kubelet_container_runtime_endpoint=SOCKET)
    site.run(site.c).succeeds()
    assert lab.sh(site.c, "dpkg-query --show ethtool").split() == ["ethtool", "9"]
    assert site.configz(site.c)["containerRuntimeEndpoint"] == f"unix://{SOCKET}"
    site.start_pod(site.c, namespace)
    site.run(site.c, once={site.c: {"kubelet_state": "absent"}}).succeeds()
    assert site.pid(site.c, "containerd") == pid


def an_unmanaged_config_is_left_alone_and_absent_removes_the_release(site, lab):
    lab.sh(site.c, "echo '# mine now' >> /etc/containerd/config.toml")
    config = lab.sh(site.c, "cat /etc/containerd/config.toml")
    site.set(site.c, containerd_manage_config=False, containerd_config={"oom_score": 5})
    site.run(site.c, play=CONTAINERD).succeeds()
    site.run(site.c, play=CONTAINERD, once={site.c: {"containerd_state": "absent"}}).succeeds()
    assert lab.sh(site.c, "cat /etc/containerd/config.toml") == config
    assert (
        lab.sh(site.c, "find /usr/local/bin /usr/local/sbin/runc /etc/systemd/system/containerd* -type f", check=False)
        == ""
    )


def test_a_worker_that_kubeadm_joined_is_taken_over(site, lab, workload):
    a_worker_that_kubeadm_joined_and_an_edited_runtime_config_are_refused_untouched(site)
    a_takeover_that_fails_gives_the_host_back(site, lab, workload)
    takeover_keeps_the_certificate_the_settings_and_the_pods(site, lab, workload)
    a_host_that_was_taken_over_can_leave_and_join_again(site, lab)


@pytest.mark.full
def test_a_runtime_is_managed_apart_from_the_kubelet(site, lab, namespace):
    the_containerd_role_alone_installs_a_release_archive_and_takes_over_the_config(site, lab)
    a_remote_runtime_is_used_and_left_alone_and_a_missing_tool_is_installed(site, lab, namespace)
    an_unmanaged_config_is_left_alone_and_absent_removes_the_release(site, lab)
