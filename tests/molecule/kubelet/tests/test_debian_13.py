"""containerd 1.7, with the oldest and the newest kubelet. The other files do both on Debian 12."""

import pytest

from support import images
from support.site import sleeper

pytestmark = pytest.mark.full

RELEASES = ("1.31.4", "1.34.3")


def test_the_oldest_and_newest_kubelets_work_on_debian_13(site, lab, namespace):
    workers = dict(zip((site.b, site.c), RELEASES, strict=True))
    site.blank(*workers, suite="trixie")
    seeds = [*site.defaults["kubelet_seed_images"], site.file("oci13.tar.zst", images.zstd(images.oci("team/oci:1")))]
    for name, release in workers.items():
        site.set(name, kubelet_binary={release: str(lab.kubelet(release))}, kubelet_version=release[:4])
        site.set(name, kubelet_seed_images=seeds, kubelet_manifests={"static": sleeper()})
    site.run(*workers).succeeds()
    for name, release in workers.items():
        lab.await_ready(name)
        info = lab.node(name)["status"]["nodeInfo"]
        assert (info["kubeletVersion"], info["containerRuntimeVersion"][:16]) == (f"v{release}", "containerd://1.7")
        site.start_pod(name, namespace, name, image="team/oci:1")
        assert "docker.io/team/oci:1" in site.pinned(name)
    assert site.run(*workers).succeeds().changed == 0
    site.run(*workers, once={name: {"kubelet_state": "absent"} for name in workers}).succeeds()
    assert [site.tasks(name) for name in workers] == [set(), set()]
    lab.kubectl("delete", "pods", "--all", "--force", "-n", namespace)
    site.blank(*workers)
