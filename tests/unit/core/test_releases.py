"""The table of releases, and the page that shows it."""

import pytest

from ansible_collections.muster.kube.plugins.module_utils import _releases as releases
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from ansible_collections.muster.kube.plugins.module_utils._values import Version
from support import ROOT
from support.candidates import spec


def test_a_cluster_beyond_the_table_is_refused_by_name():
    assert spec(version=str(releases.NEWEST)).version == releases.NEWEST
    beyond = Version(1, releases.NEWEST.minor + 1)
    with pytest.raises(MusterError, match=f"muster_cluster.version: Kubernetes {beyond} is newer than this release"):
        spec(version=f"{beyond}.2")


def test_support_ends_after_its_last_day():
    assert releases.support(Version(1, 36, 3), "2027-06-28") == "Upstream's support for 1.36 ends on 2027-06-28."
    assert releases.support(Version(1, 36, 3), "2027-06-29") == "Upstream's support for 1.36 ended on 2027-06-28."
    assert releases.support(Version(1, 99), "2027-06-29") is None


def test_the_manual_shows_the_table():
    page = (ROOT / "docs/control-plane.md").read_text()
    for each in (each for each in releases.RELEASES if each.kubeadm):
        kubeadm, containerd = each.kubeadm, Version(*each.containerd)
        cells = (each.version, each.support_ends, kubeadm.etcd, kubeadm.coredns, each.pause, containerd)
        assert f"| {' | '.join(map(str, cells))} |" in page
