"""SELinux, as on Rocky and Alma, would stop a node's haproxy and keepalived."""

from dataclasses import replace

import pytest

from ansible_collections.muster.kube.plugins.module_utils._agent.inspection import machine
from ansible_collections.muster.kube.plugins.module_utils._cluster.built import BuiltCluster
from ansible_collections.muster.kube.plugins.module_utils._host.cluster_services import in_built_cluster
from ansible_collections.muster.kube.plugins.module_utils._host.plan import for_kubelet
from ansible_collections.muster.kube.plugins.module_utils._host.reading import Findings
from ansible_collections.muster.kube.plugins.plugin_utils._roles.templates import render
from support.planning import BLANK, Planned

BUILT = BuiltCluster("a", {"cp": "10.0.0.2"}, "addon", "10.244.0.0/16", "10.96.0.0/16", "", "registry")
ROCKY = replace(BLANK, family="redhat", enforces_selinux=True)


@pytest.mark.parametrize(
    ("now", "config", "enforces"),
    [
        ("1", "SELINUX=permissive\n", True),
        ("0", "# SELINUX=permissive\nSELINUX=enforcing\nSELINUXTYPE=targeted\n", True),
        ("0", "#     enforcing - SELinux security policy is enforced.\nSELINUX=permissive\n", False),
        (None, "SELINUX=enforcing\n", False),
    ],
)
def test_selinux_counts_when_it_enforces_now_or_from_the_next_boot(tmp_path, now, config, enforces):
    for name, text in {"sys/fs/selinux/enforce": now, "etc/selinux/config": config}.items():
        if text:
            (tmp_path / name).parent.mkdir(parents=True)
            (tmp_path / name).write_text(text)
    assert machine.enforces_selinux(str(tmp_path)) is enforces


def test_only_a_host_that_is_still_to_get_the_proxy_is_refused(planner):
    def plan(facts):
        findings = Findings()
        context = in_built_cluster(planner.context(facts), BUILT, findings)
        return Planned(for_kubelet(context, planner.supplies, render, findings), findings, facts)

    (problem,) = plan(ROCKY).findings.problems
    assert "would stop the cluster's haproxy. Run: setenforce 0" in problem
    in_service = replace(plan(replace(ROCKY, enforces_selinux=False)).applied(), enforces_selinux=True)
    assert (plan(in_service).problems, planner.plan(ROCKY).problems) == ("", "")
