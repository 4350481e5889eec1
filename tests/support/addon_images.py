"""The images of `metrics`, `storage` and `load_balancer`, with each real program where upstream has it."""

from ansible_collections.muster.kube.plugins.module_utils._job.options.spec import HELPER_IMAGE
from ansible_collections.muster.kube.plugins.module_utils._lab import busybox
from ansible_collections.muster.kube.plugins.module_utils._lab.image_archive import Image, archive, tar
from ansible_collections.muster.kube.plugins.module_utils._lab.spec import IMAGE_REPOSITORY
from support import programs

PLACES = {
    f"{IMAGE_REPOSITORY}/metrics-server/metrics-server:v0.8.1": "metrics-server",
    "docker.io/rancher/local-path-provisioner:v0.0.37": "usr/bin/local-path-provisioner",
    "quay.io/metallb/controller:v0.15.2": "controller",
    "quay.io/metallb/speaker:v0.15.2": "speaker",
}


def seed(site):
    """Every host of the site gets them."""
    built = programs.built("addons")
    if not (file := built / "images.tar").exists():
        layers = {
            name: tar({place: (built / place.rpartition("/")[2]).read_bytes()}, {}, ("etc", "tmp", "usr", "usr/bin"))
            for name, place in PLACES.items()
        }
        images = [Image(name, layers[name], [f"/{place}"], "/usr/bin", True) for name, place in PLACES.items()]
        file.write_bytes(archive(*images, busybox.image(HELPER_IMAGE)))
    for group in site.hosts["all"]["children"].values():
        group["vars"]["kubelet_seed_images"].append(str(file))
