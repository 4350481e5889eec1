"""A dead member after a change that was undone."""

import time

import pytest

from support import until
from support.api_tier import free_ports

pytestmark = pytest.mark.full


def test_the_reconciler_replaces_a_dead_member_with_the_last_proven_settings(site, lab):
    _, _, c, d = lab.workers
    site.start().succeeds()
    healing = {"autohealing": True, "healing": {"restart_after": 1, "replace_after": 2}, "wait_timeout": 30}
    site.start(once={"web": healing | {"kubelet_config": {"cpuManagerPolicy": "static"}}}).fails("rolled back")
    lab.stop(c)
    until(lambda: not (node := site.nodes()[c]).ready and time.time() - node.since > 2, "it is dead", 180)
    site.start("reconcile", host_vars={c: {"ansible_host": "127.0.0.1", "ansible_port": free_ports(1)[0]}}).succeeds()
    assert site.members("web")[d] == "ready"
    assert (site.configz(d)["maxPods"], site.configz(d)["cpuManagerPolicy"]) == (50, "none")
