"""containerd 2 on Debian forky, with the code for nodes under the oldest Python that it supports."""

import json
import shutil

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._host.containerd.config import CRI
from ansible_collections.muster.kube.plugins.module_utils._lab import packages
from support import images, servers
from support.lab import IMAGE

pytestmark = pytest.mark.full

PYTHON = "/var/opt/python/bin/python3.9"
NATIVE = {"plugins": {CRI: {"containerd": {"snapshotter": "native"}}}}
# What containerd 1.x's own instructions lead to, with old-style mirrors and a second runtime.
THEIRS = f"""
[plugins."{CRI}".containerd.runtimes.gpu]
runtime_type = "io.containerd.runc.v2"
sandbox_mode = "podsandbox"
[plugins."{CRI}".registry.mirrors."127.0.0.1:1"]
endpoint = ["http://127.0.0.1:2"]
[debug]
level = "warn"
"""


@pytest.fixture(scope="module")
def forky(site, lab):
    """Makes a worker blank. It then has no Python but 3.9, so that no module can run under another."""
    prefix = packages.Bundle(lab.spec.cache, "python-3.9", ("python=3.9",)).fetch().prefix
    packed = shutil.make_archive(site.directory / "python", "tar", prefix)

    def blank(name):
        site.blank(name, suite="forky")
        lab.copy(name, packed, "/var/tmp/python.tar")
        lab.sh(name, "mkdir /var/opt/python; tar xf /var/tmp/python.tar -C /var/opt/python; rm /usr/bin/python3*")
        assert lab.sh(name, f"{PYTHON} --version").startswith("Python 3.9.")
        site.set(name, ansible_python_interpreter=PYTHON)
        return name

    yield blank
    site.blank(site.b)


@pytest.fixture
def pool(site, lab):
    """Runs a playbook of the collection's for the pool `forky`, of worker b."""

    def run(playbook, *, jobs=(), **options):
        declared = {"name": "forky", "machines": site.b, "size": 1, **options}
        hosts = {site.b: site.variables[site.b]}
        inventory = lab.write_inventory(
            site.directory / "pool.yml", [site.b], hosts, muster_pools=[declared], muster_jobs=jobs
        )
        return lab.play(
            f"muster.kube.{playbook}", inventory=inventory, env={"XDG_CACHE_HOME": site.directory / "cache"}
        )

    yield run
    lab.cluster.delete(path("configmaps", "pool-forky", namespace="muster-system"))


def versions(lab, name):
    info = lab.node(name)["status"]["nodeInfo"]
    return info["kubeletVersion"], info["containerRuntimeVersion"][:15]


def unpacked(lab, name, snapshotter):
    return lab.sh(name, f"ctr -n k8s.io snapshots --snapshotter={snapshotter} list").count("Committed")


def test_a_pool_joins_a_worker_runs_a_job_on_it_and_rolls_it(site, lab, namespace, forky, pool):
    name = forky(site.b)
    job = {"name": "hello", "pool": "forky", "namespace": namespace, "image": IMAGE, "command": ["expr", "6", "*", "7"]}
    assert "hello | 42" in pool("site", version="1.33", jobs=[job]).succeeds().output
    assert versions(lab, name) == ("v1.33.4", "containerd://2.")

    site.set(name, containerd_config={"plugins": {CRI: {"max_container_log_line_size": 4321}}})
    pool("pools", version="1.34").succeeds()
    assert versions(lab, name) == ("v1.34.3", "containerd://2.")
    assert not lab.node(name)["spec"].get("unschedulable")
    assert "max_container_log_line_size = 4321" in lab.sh(name, "containerd config dump")
    site.start_pod(name, namespace)
    assert site.run(name).succeeds().changed == 0


@pytest.mark.parametrize("snapshotter", ["overlayfs", "native"])
def test_images_are_imported_pulled_pinned_and_run(site, lab, namespace, forky, tmp_path, snapshotter):
    name = forky(site.b)
    archives = {
        "team/docker:1": images.gzipped(images.docker("team/docker:1")),
        "team/every:1": images.zstd(images.oci("team/every:1", [None, "s390x"])),
        "team/partial:1": images.oci("team/partial:1", listed_only=["s390x"]),
    }
    with servers.registry(tmp_path, lab.spec.gateway, ["later"]) as (registry, _ca):
        # With credentials in its config, containerd would leave the transfer service out by itself.
        login = {"auths": {registry: {"username": servers.USERNAME, "password": servers.PASSWORD}}}
        secret = {"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": json.dumps(login)}}
        lab.cluster.create(path("secrets", namespace=namespace), {"metadata": {"name": "login"}, **secret})
        account = {"imagePullSecrets": [{"name": "login"}]}
        lab.kubectl("patch", "serviceaccount", "default", "-n", namespace, "--patch", json.dumps(account))
        site.set(
            name,
            kubelet_seed_images=[site.file(f"{image[5:-2]}.tar", content) for image, content in archives.items()],
            containerd_registries={registry: {"skip_verify": True}},
            containerd_config=NATIVE if snapshotter == "native" else {},
        )
        site.run(name).succeeds()
        assert {f"docker.io/{image}" for image in archives} <= site.pinned(name)
        assert [each for each in ("overlayfs", "native") if unpacked(lab, name, each)] == [snapshotter]
        lab.await_ready(name)
        for index, image in enumerate(archives):
            site.start_pod(name, namespace, f"preloaded-{index}", image=image)
        site.start_pod(name, namespace, "pulled", image=f"{registry}/later:1", imagePullPolicy="Always")
    assert site.run(name).succeeds().changed == 0
    site.run(name, once={name: {"kubelet_state": "absent"}}).succeeds()
    assert (site.tasks(name), site.pinned(name)) == (set(), set())


def test_a_takeover_from_a_version_2_config_keeps_its_settings_and_its_pods(site, lab, namespace, forky):
    name = forky(site.b)
    lab.kubeadm_join(name)
    lab.sh(name, "cat >> /etc/containerd/config.toml; systemctl restart containerd", stdin=THEIRS)
    assert lab.sh(name, "head -1 /etc/containerd/config.toml") == "version = 2"
    site.start_pod(name, namespace, "inherited")
    before = site.tasks(name)

    site.set(name, kubelet_cni_config=[])
    site.run(name, once={name: {"kubelet_takeover": True}}).succeeds()
    assert "version = 3" in lab.sh(name, "cat /etc/containerd/config.toml")
    dump = lab.sh(name, "containerd config dump")
    assert [text for text in ("runtimes.gpu]", "http://127.0.0.1:2", "level = 'warn'") if text not in dump] == []
    assert site.tasks(name) == before
    assert site.run(name).succeeds().changed == 0
    site.start_pod(name, namespace, "new")
