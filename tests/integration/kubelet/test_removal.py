import dataclasses

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._errors import InputError
from ansible_collections.muster.kube.plugins.module_utils._host.registration import Registration
from support.planning import BLANK, Planner
from support.pool_cluster import Nodes
from support.pool_storage import HOSTNAME, LOCAL, Volumes


def test_a_working_node_with_a_local_volume_is_removed_only_with_consent(cluster, namespace, tmp_path):
    planner, nodes = Planner(tmp_path), Nodes(cluster)
    facts = planner.joined(dataclasses.replace(BLANK, node_name="holder"))

    def outstanding(**variables):
        options = {"node": cluster.get(path("nodes", "holder")), "kubelet_state": "absent", **variables}
        return Registration(planner.context(facts, **options), planner.plan(facts, **options).plan).outstanding(cluster)

    with Volumes(cluster, namespace) as volumes:
        volumes.callback(nodes.clear)
        nodes.add("holder", labels={HOSTNAME: "holder"})
        cluster.patch(path("nodes", "holder", sub="status"), {"status": {"nodeInfo": {"machineID": facts.machine_id}}})
        assert outstanding() == ["its Node is to be deleted"]
        volumes.bound("data", {HOSTNAME: ["holder"]}, source=LOCAL)
        with pytest.raises(InputError, match=f"claim {namespace}/data .*kubelet_abandon_volumes: true"):
            outstanding()
        assert outstanding(kubelet_abandon_volumes=True) == ["its Node is to be deleted"]
