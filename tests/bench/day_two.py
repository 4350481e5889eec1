"""Upgrading a control plane of three, rotating its keys, and backing one up, on the lab."""

import base64
import os
from pathlib import Path

import pyrage
from bench.building import write_ssh_config
from bench.measure import ROUNDS, SETTINGS, Samples, at_most, peak_megabytes, within

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._lab import packages, spec
from ansible_collections.muster.kube.plugins.module_utils._lab.cluster_images import ClusterImages
from ansible_collections.muster.kube.plugins.module_utils._lab.shell import run
from support import plain_kubeadm
from support.cluster_site import ClusterSite
from support.lab import RunningLab

OLD, NEW = spec.RELEASES[-2:]
#: Of random bytes, which no compression shrinks.
BALLAST_MB = 500


def _build_and_upgrade(site, samples):
    site.blank(*site.control_planes)
    site.run("muster.kube.cluster", env=SETTINGS).succeeds()
    with samples.timing("upgrade"):
        site.run("muster.kube.cluster", once={"version": NEW}, env=SETTINGS).wait(1800).succeeds()
    assert site.api_servers(site.control_planes) == list(site.kubelets().values()) == [f"v{NEW}"] * 3


def upgrade(lab, scratch):
    site, samples = ClusterSite(RunningLab(ours=True), scratch), Samples()
    hosts, cache = site.control_planes, site.lab.spec.cache
    site.begin_at(OLD)
    files = (write_ssh_config(site.lab.spec, scratch), NEW, packages.server(cache).bin, ClusterImages(cache).directory)
    for _ in range(ROUNDS):
        site.blank(*hosts)
        plain_kubeadm.build(site.lab, hosts, [], OLD)
        with samples.timing("script"):
            run("bash", Path(__file__).with_name("upgrade.sh"), *files, *map(lab.address, hosts), timeout=1800)
        assert all(f"apiserver:v{NEW}" in said for said in site.on(hosts, "cat /etc/kubernetes/manifests/*").values())
        _build_and_upgrade(site, samples)
    work = "upgrade 3 control-plane hosts by one minor"
    yield within(work, "a script of ssh and `kubeadm upgrade`", samples["upgrade"], samples["script"], 1.25)


def rotation(_lab, scratch):
    site, samples = ClusterSite(RunningLab(ours=True), scratch), Samples()
    site.begin_at(OLD)
    for _ in range(ROUNDS):
        _build_and_upgrade(site, samples)
        authorities, confirmed = site.authorities(), {"muster_confirm": site.declared["name"]}
        with samples.timing("rotation"):
            site.run("muster.kube.rotate", once={"version": NEW}, env=SETTINGS, **confirmed).wait(1800).succeeds()
        assert site.authorities().isdisjoint(authorities)
    work = "rotate every key of 3 control-plane hosts"
    yield within(work, "our own upgrade", samples["rotation"], samples["upgrade"], 2)


def backup(_lab, scratch):
    site = ClusterSite(RunningLab(ours=True), scratch)
    site.run("muster.kube.cluster", env=SETTINGS).succeeds()
    small, cluster = peak_megabytes(site.run("muster.kube.backup", env=SETTINGS)), site.cluster
    for number in range(BALLAST_MB):
        content = {"ballast": base64.b64encode(os.urandom(10**6)).decode()}
        cluster.create(
            path("configmaps", namespace="default"), {"metadata": {"name": f"b{number}"}, "binaryData": content}
        )
    large = peak_megabytes(site.run("muster.kube.backup", env=SETTINGS))
    assert site.backups()[-1].stat().st_size > BALLAST_MB * 10**6
    print(f"  {small:.0f} MB, then {large:.0f} MB")
    yield at_most(
        f"back up an etcd with {BALLAST_MB} MB more in it", max(large - small, 0), "MB more on the controller", 20
    )
    site.declare(backup={"encrypt_to": str(pyrage.x25519.Identity.generate().to_public())})
    encrypted = peak_megabytes(site.run("muster.kube.backup", env=SETTINGS))
    assert site.backups()[-1].suffix == ".age"
    yield at_most("the same, encrypted", max(encrypted - large, 0), "MB more than in clear", 20)
