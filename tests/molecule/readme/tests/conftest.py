import pytest

from support.lab import RunningLab
from support.newcomer import Newcomer, Upstream


@pytest.fixture(scope="session")
def lab():
    return RunningLab(ours=True)


@pytest.fixture
def upstream(lab):
    return Upstream(lab)


@pytest.fixture
def newcomer(lab, tmp_path_factory):
    """Each test begins on a controller that has only ansible-core."""
    made = Newcomer(lab, tmp_path_factory.mktemp("home"))
    made.install()
    return made
