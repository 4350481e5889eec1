"""DNS on a release whose Services cannot prefer a node. test_three_hosts.py has the newer ones."""

import contextlib

import pytest

from ansible_collections.muster.kube.plugins.module_utils._lab.cluster import COREFILE
from support import released, until
from support.harmful_edits import LOOK_UP, Clients

pytestmark = pytest.mark.full


def test_no_lookup_is_lost_to_the_move_onto_every_node_to_an_edit_or_to_a_dead_node(site, lab, tmp_path):
    site.begin_at("1.33.4")
    # As in kubeadm's own Corefile.
    corefile = COREFILE.replace("health", "health {\n lameduck 5s\n}")
    site.declare(control_plane={"size": 1}, dns={"corefile": corefile})
    site.variables["muster_pools"] = [{"name": "general", "machines": "workers", "size": 3, "version": "cluster"}]
    old = {"ANSIBLE_COLLECTIONS_PATH": released.collections_path(released.BEFORE_THE_CHECKS, tmp_path)}
    site.run(env=old).succeeds()
    # So that the node which dies has one of kubeadm's replicas too.
    pinned = '{"spec": {"template": {"spec": {"nodeSelector": {"kubernetes.io/hostname": "worker-3"}}}}}'
    with contextlib.ExitStack() as stack:
        clients = stack.enter_context(Clients(site, ["worker-1", "worker-2"], LOOK_UP))
        site.run().succeeds()
        site.declare(dns={"corefile": corefile.replace("cache 5", "cache 6")})
        site.run().succeeds()
        assert site.run().succeeds().changed == 0
        site.kubectl("patch", "-nkube-system", "deployment/coredns", "--patch", pinned)
        site.kubectl("rollout", "status", "-nkube-system", "deployment/coredns", "--timeout=2m")
        assert set(clients.seconds_of_failure().values()) == {0}
        lab.stop("worker-3")
        stack.callback(lab.start, "worker-3")
        until(lambda: "worker-3" not in site.ready_nodes(), "the cluster has noticed", 120)
        print(lost := clients.seconds_of_failure(), "seconds of failed lookups")
        assert max(lost.values()) <= 5
