"""Patch day on a pool of four, of which one node has an update, on the lab."""

from pathlib import Path

from bench.measure import ROUNDS, SETTINGS, Samples, faster

from support.apt_repository import AptRepository
from support.cluster_site import ClusterSite
from support.lab import RunningLab
from support.watched_site import workloads


def patch(lab, scratch):
    site, samples, due = ClusterSite(RunningLab(ours=True), scratch), Samples(), lab.workers[1]
    site.variables["muster_pools"] = [
        {"name": "web", "machines": "workers", "size": 4, "patching": {"packages": "all"}}
    ]
    site.run(env=SETTINGS).succeeds()
    apps = workloads(site, lab.control_plane)
    apps.deploy_server("web", 4)
    apps.keep("web", 3)
    kubectl = f"{lab.spec.directory / 'kubectl'} --kubeconfig={site.kubeconfig}"
    rivals = {
        "serial": lambda: site.run(Path(__file__).with_name("serial_patch.yml"), env=SETTINGS, kubectl=kubectl),
        "ours": lambda: site.run("muster.kube.patch", env=SETTINGS, muster_only="web"),
    }
    (scratch / "apt").mkdir()
    with AptRepository(lab, scratch / "apt") as repository:
        repository.use_on(*lab.workers)
        repository.publish("lab-tool", "0")
        repository.install("lab-tool", due)
        for version, name in enumerate([*rivals] * ROUNDS, 1):
            repository.publish("lab-tool", str(version))
            apps.await_serving("web", 4)
            with samples.timing(name):
                rivals[name]().succeeds()
            assert (lab.sh(due, "dpkg-query -W -f '${Version}' lab-tool"), site.cordoned()) == (str(version), [])
    peer = "a serial playbook of drain, apt and uncordon"
    yield faster("patch 4 nodes, of which 1 has an update", peer, samples["ours"], samples["serial"], 2)
