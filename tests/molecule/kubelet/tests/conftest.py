"""Each file leaves workers b and c blank. Worker a is blank too, or joined with the lab's variables alone."""

import pytest

from support.site import Site


@pytest.fixture(scope="session")
def site(lab, tmp_path_factory):
    return Site(lab, tmp_path_factory.mktemp("site with spaces"))


@pytest.fixture
def a_is_joined(site, lab):
    if not lab.node(site.a):
        site.run(site.a).succeeds()
        lab.await_ready(site.a)
