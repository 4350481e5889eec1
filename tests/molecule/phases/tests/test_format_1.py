"""The real code of the release that wrote format 1 makes the pool and runs a job. Then this code takes over."""

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from support import released
from support.lab import IMAGE

pytestmark = pytest.mark.full

JOB = {"name": "once", "pool": "web", "image": IMAGE, "command": ["sh", "-c", "echo ran"]}


def test_a_first_run_on_what_the_release_stored_restarts_drains_and_reruns_nothing(site, lab, workloads, tmp_path):
    members, jobs = lab.workers[:3], [JOB | {"namespace": workloads.namespace}]
    old = {"ANSIBLE_COLLECTIONS_PATH": released.collections_path(released.FORMAT_1, tmp_path)}
    as_admin = {"muster_jobs": jobs, "muster_kubeconfig": lab.kubeconfig}
    assert "The wave's nodes can be worked on" in site.start("site", env=old, **as_admin).succeeds().output
    workloads.deploy_server("web", 3)
    workloads.keep("web", 2)
    workloads.await_serving("web", 3)

    def everything():
        on_hosts = "systemctl show kubelet containerd --property=InvocationID; cat /var/lib/muster/node.json"
        stored = [
            lab.cluster.get(path("configmaps", "pool-web", namespace="muster-system")),
            *lab.cluster.list(path("jobs", namespace=workloads.namespace)).items,
        ]
        versions = [(each["metadata"]["uid"], each["metadata"]["resourceVersion"]) for each in stored]
        return [lab.sh(name, on_hosts) for name in members], versions, workloads.serving("web")

    before = everything()
    assert len(before[1]) == 2
    assert site.start("site", **as_admin).succeeds().changed == 0
    assert site.start("reconcile").succeeds().changed == 0
    assert everything() == before
    assert site.members("web") == dict.fromkeys(members, "ready")

    site.pools["web"]["kubelet_config"] = {"maxPods": 60}
    site.start().succeeds()
    assert [site.configz(name)["maxPods"] for name in members] == [60] * 3
