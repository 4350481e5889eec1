import uuid

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from support import until
from support.api_tier import ApiTier
from support.pool_cluster import Nodes, Pods


@pytest.fixture(scope="session")
def api(tmp_path_factory):
    with ApiTier(tmp_path_factory.mktemp("api")) as tier:
        yield tier


@pytest.fixture(scope="session")
def cluster(api):
    return api.cluster


@pytest.fixture
def nodes(cluster):
    made = Nodes(cluster)
    made.clear()
    yield made
    made.clear()


@pytest.fixture
def pods(cluster, namespace):
    made = Pods(cluster, namespace)
    yield made
    made.clear()


@pytest.fixture
def system_pod(cluster, request):
    """Makes a pod of this k8s-app in kube-system, on a node of the pod's own name."""
    until(lambda: cluster.find(path("serviceaccounts", "default", namespace="kube-system")), "pods can be made")

    def make(app):
        name, pods = f"{app}-{uuid.uuid4().hex[:8]}", path("pods", namespace="kube-system")
        spec = {"nodeName": name, "containers": [{"name": "main", "image": "x"}]}
        pod = cluster.create(pods, {"metadata": {"name": name, "labels": {"k8s-app": app}}, "spec": spec})
        # Or later tests on this server would find a DNS that is down. No kubelet is there to end a deletion.
        request.addfinalizer(lambda: cluster.patch(f"{pods}/{name}", {"metadata": {"labels": None}}))
        return pod

    return make
