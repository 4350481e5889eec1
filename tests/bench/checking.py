"""What the checks cost a roll of four healthy nodes, on the lab."""

import itertools

from bench.measure import ROUNDS, SETTINGS, Samples, at_most, within

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from support import released
from support.cluster_site import ClusterSite
from support.lab import RunningLab
from support.pool_cluster import MADE_HERE, Nodes

NODES, BYSTANDERS = 4, 1000
_MAX_PODS = itertools.count(50)


def _roll(site, samples, name, env):
    """It restarts the kubelets, one at a time, and drains nothing."""
    site.variables["muster_pools"][0]["kubelet_config"] = {"maxPods": next(_MAX_PODS)}
    with samples.timing(f"{name}, a roll"):
        assert f"Wave {NODES} of {NODES}" in site.run("muster.kube.pools", env=env).succeeds().output


def checks(lab, scratch):
    site, samples = ClusterSite(RunningLab(ours=True), scratch), Samples()
    site.variables["muster_pools"] = [{"name": "web", "machines": "workers", "size": NODES}]
    old = {"ANSIBLE_COLLECTIONS_PATH": released.collections_path(released.BEFORE_THE_CHECKS, scratch / "old")}
    del site.declared["network"]["policy"]
    # They cannot take turns, since the peer does not read our records.
    for name, env in {"without": SETTINGS | old, "ours": SETTINGS}.items():
        site.run(env=env).succeeds()
        for _ in range(ROUNDS):
            _roll(site, samples, name, env)
        # A rerun is short, so a noisy moment counts for more.
        for _ in range(6 * ROUNDS):
            with samples.timing(f"{name}, a rerun"):
                assert site.run(env=env).succeeds().changed == 0
    # With no label for their OS, they get no pod of kube-proxy or CoreDNS.
    Nodes(site.cluster).add(*(f"other-{each}" for each in range(BYSTANDERS)))
    for _ in range(ROUNDS):
        _roll(site, samples, "among others", SETTINGS)
    site.cluster.request("DELETE", path("nodes"), query={"labelSelector": MADE_HERE})
    peer, roll = "the last commit without the checks", samples["ours, a roll"]
    added = (roll - samples["without, a roll"]) / NODES
    yield at_most("the checks, in a healthy node's turn", added, "s more than without", 2, digits=1)
    yield within("`site`, nothing to change", peer, samples["ours, a rerun"], samples["without, a rerun"], 1.05)
    work = f"roll {NODES} nodes beside {BYSTANDERS:,} others"
    yield within(work, "our own with no others", samples["among others, a roll"], roll, 1.25)
