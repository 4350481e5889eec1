"""The role alone moves a node to another release and another data directory."""

import pytest

from support import until
from support.site import sleeper

pytestmark = pytest.mark.full

DATA_DIR = "/var/lib/kubelet 100%n $HOME"


@pytest.fixture(autouse=True)
def _leave_it_blank(site):
    yield
    site.blank(site.b)


def test_an_allowed_upgrade_and_a_new_data_directory_take_effect(site, lab):
    lab.kubelet("1.31.4")
    site.set(site.b, kubelet_version="1.31", kubelet_data_dir=DATA_DIR, kubelet_manifests={"static": sleeper()})
    site.run(site.b).succeeds()
    until(lambda: len(site.tasks(site.b)) == 2, "the static pod runs")
    site.set(site.b, kubelet_version="1.33", kubelet_allow_upgrade=True, kubelet_data_dir="/var/lib/kubelet")
    old = site.tasks(site.b)
    site.run(site.b).succeeds()
    until(lambda: lab.node(site.b)["status"]["nodeInfo"]["kubeletVersion"] == "v1.33.4", "the Node shows the version")
    until(lambda: len(site.tasks(site.b) - old) == 2, "the static pod runs again")
    assert not site.tasks(site.b) & old
    assert lab.sh(site.b, f"ls '{DATA_DIR}'") == ""
