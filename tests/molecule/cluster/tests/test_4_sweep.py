"""Each kill from blank machines, where test_3 has one build take them all."""

import pytest

from support.cluster_site import PHASES

pytestmark = pytest.mark.full


@pytest.mark.parametrize("phase", PHASES)
def test_a_build_that_is_killed_once_is_finished_by_the_next_run(site, phase):
    site.blank(*site.control_planes)
    site.kill_at(site.run("muster.kube.cluster"), phase)
    site.run("muster.kube.cluster").succeeds()
    assert site.ready_nodes() == site.etcd_members("control-plane") == site.control_planes
    assert site.run("muster.kube.cluster").succeeds().changed == 0


def test_a_control_plane_grows_and_takes_back_a_host_that_was_installed_anew(site, lab):
    site.blank(*site.control_planes)
    site.run("muster.kube.cluster", once={"control_plane": {"size": 1}}).succeeds()
    site.kubectl("create", "secret", "generic", "canary", "--from-literal=word=swordfish")
    site.run("muster.kube.cluster").succeeds()
    lab.reset("control-plane")
    site.run("muster.kube.cluster").succeeds()
    assert site.etcd_members("control-plane") == site.control_planes
    assert "c3dvcmRmaXNo" in site.kubectl(f"--server={lab.spec.server}", "get", "secret/canary", "-oyaml")
