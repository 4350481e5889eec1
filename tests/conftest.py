import os
import uuid

import pytest
from hypothesis import HealthCheck, settings

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from support import until

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
# For `make test-full`. A failure prints the example, and how to run it again.
settings.register_profile("fresh", settings.get_profile("seeded"), derandomize=False, print_blob=True)
settings.load_profile(os.environ.get("MUSTER_TEST_PROFILE", "seeded"))


@pytest.fixture
def namespace(cluster):
    """A new namespace in the tier's cluster, ready for pods."""
    name = f"test-{uuid.uuid4().hex[:8]}"
    cluster.create(path("namespaces"), {"metadata": {"name": name}})
    until(lambda: cluster.find(path("serviceaccounts", "default", namespace=name)), "the namespace has its account")
    yield name
    cluster.delete(path("namespaces", name))


def pytest_collection_modifyitems(items):
    # So that no test comes to depend on those before it.
    if os.environ.get("MUSTER_TEST_ORDER") == "reversed":
        items.reverse()
    for item in items:
        if item.get_closest_marker("full") and not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(3600))
