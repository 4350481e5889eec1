"""What the checks cost a roll of four healthy nodes, on the lab."""

import itertools

from bench.measure import ROUNDS, SETTINGS, Samples, at_most, within

from support import released
from support.cluster_site import ClusterSite
from support.lab import RunningLab
from support.pool_cluster import Nodes

NODES, BYSTANDERS = 4, 1000
_MAX_PODS = itertools.count(50)


def _measure(site, samples, name, env):
    """Each roll restarts the kubelets, one at a time, and drains nothing."""
    for _ in range(ROUNDS):
        pool = {"name": "web", "machines": "workers", "size": NODES, "kubelet_config": {"maxPods": next(_MAX_PODS)}}
        with samples.timing(f"{name}, a roll"):
            output = site.run("muster.kube.pools", env=env, muster_pools=[pool]).succeeds().output
        assert f"Wave {NODES} of {NODES}" in output
        for _ in range(3):
            with samples.timing(f"{name}, a rerun"):
                assert site.run(env=env, muster_pools=[pool]).succeeds().changed == 0


def checks(_lab, scratch):
    site, samples = ClusterSite(RunningLab(ours=True), scratch), Samples()
    old = {"ANSIBLE_COLLECTIONS_PATH": released.collections_path(released.BEFORE_THE_CHECKS, scratch / "old")}
    for name, env in {"without": SETTINGS | old, "ours": SETTINGS}.items():
        site.run(env=env, muster_pools=[{"name": "web", "machines": "workers", "size": NODES}]).succeeds()
        _measure(site, samples, name, env)
    # With no label for their OS, they get no pod of kube-proxy or CoreDNS.
    Nodes(site.cluster).add(*(f"other-{each}" for each in range(BYSTANDERS)))
    _measure(site, samples, "among others", SETTINGS)
    peer, roll = "the last commit without the checks", samples["ours, a roll"]
    added = (roll - samples["without, a roll"]) / NODES
    yield at_most("the checks, in a healthy node's turn", added, "s more than without", 2, digits=1)
    yield within("`site`, nothing to change", peer, samples["ours, a rerun"], samples["without, a rerun"], 1.05)
    work = f"roll {NODES} nodes beside {BYSTANDERS:,} others"
    yield within(work, "our own with no others", samples["among others, a roll"], roll, 1.25)
