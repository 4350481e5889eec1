import pytest

from support.apt_repository import AptRepository
from support.cluster_site import ClusterSite
from support.lab import RunningLab
from support.power import Rebooter


@pytest.fixture(scope="session")
def lab():
    return RunningLab(ours=True)


@pytest.fixture(scope="module")
def site(lab, tmp_path_factory):
    """Each file begins with blank machines, and each test carries on from the one before."""
    made = ClusterSite(lab, tmp_path_factory.mktemp("site"))
    # Packages and timers leave none of the traces that a cluster does.
    made.blank()
    return made


@pytest.fixture(scope="module")
def repository(site, lab, tmp_path_factory):
    with AptRepository(lab, tmp_path_factory.mktemp("apt")) as served:
        served.use_on(*site.control_planes, *lab.workers)
        yield served


@pytest.fixture
def rebooter(site, lab):
    with Rebooter(lab, [*site.control_planes, *lab.workers]) as running:
        yield running
