import pytest

from support.apt_repository import AptRepository
from support.cluster_site import ClusterSite
from support.lab import RunningLab


@pytest.fixture(scope="session")
def lab():
    return RunningLab(ours=True)


@pytest.fixture
def site(lab, tmp_path_factory):
    made = ClusterSite(lab, tmp_path_factory.mktemp("site"))
    # Packages and timers leave none of the traces that a cluster does.
    made.blank()
    return made


@pytest.fixture
def repository(site, lab, tmp_path_factory):
    with AptRepository(lab, tmp_path_factory.mktemp("apt")) as served:
        served.use_on(*site.control_planes, *lab.workers)
        yield served
