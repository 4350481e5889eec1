import pytest

from support.cluster_site import ClusterSite
from support.lab import RunningLab


@pytest.fixture(scope="session")
def lab():
    return RunningLab(ours=True)


@pytest.fixture(scope="module")
def site(lab, tmp_path_factory):
    """Each file begins with blank machines, and each test carries on from the one before."""
    site = ClusterSite(lab, tmp_path_factory.mktemp("site"))
    machines = [*site.control_planes, *lab.workers]
    for name in machines:
        lab.start(name)
    if used := site.traces(machines):
        site.blank(*used)
    return site
