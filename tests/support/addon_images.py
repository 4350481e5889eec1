"""The images of the built-in add-ons, with each real program where upstream has it."""

from ansible_collections.muster.kube.plugins.module_utils._job.options.table import HELPER_IMAGE
from ansible_collections.muster.kube.plugins.module_utils._lab import busybox
from ansible_collections.muster.kube.plugins.module_utils._lab.image_archive import Image, archive, tar
from ansible_collections.muster.kube.plugins.module_utils._lab.spec import IMAGE_REPOSITORY
from support import programs

PLACES = {
    f"{IMAGE_REPOSITORY}/metrics-server/metrics-server:v0.8.1": "metrics-server",
    f"{IMAGE_REPOSITORY}/networking/kube-network-policies:v0.8.0": "bin/netpol",
    "docker.io/rancher/local-path-provisioner:v0.0.37": "usr/bin/local-path-provisioner",
    "quay.io/metallb/controller:v0.15.2": "controller",
    "quay.io/metallb/speaker:v0.15.2": "speaker",
}


def seed(site, *, enforcer=False):
    """Every host of the site gets that of the enforcer, or else the others."""
    places = {name: place for name, place in PLACES.items() if (place == "bin/netpol") == enforcer}
    built = programs.built("addons")
    if not (file := built / f"images-{len(places)}.tar").exists():
        layers = {
            name: tar(
                {place: (built / place.rpartition("/")[2]).read_bytes()}, {}, ("bin", "etc", "tmp", "usr", "usr/bin")
            )
            for name, place in places.items()
        }
        images = [Image(name, layers[name], [f"/{place}"], "/usr/bin", True) for name, place in places.items()]
        file.write_bytes(archive(*images, busybox.image(HELPER_IMAGE)))
    for group in site.hosts["all"]["children"].values():
        group["vars"]["kubelet_seed_images"].append(str(file))
