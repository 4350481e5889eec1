import pytest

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
