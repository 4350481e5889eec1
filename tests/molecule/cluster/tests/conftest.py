import pytest

from support.cluster_site import ClusterSite
from support.lab import RunningLab


@pytest.fixture(scope="session")
def lab():
    return RunningLab(ours=True)


@pytest.fixture
def site(lab, tmp_path_factory):
    """A file whose tests share a cluster has a fixture of its own by this name."""
    return ClusterSite.on_blank_machines(lab, tmp_path_factory.mktemp("site"))
