"""The releases that are built from Go modules, laid out as a user without a registry would have them."""

import json
import tarfile

from ansible_collections.muster.kube.plugins.module_utils import _releases as releases
from ansible_collections.muster.kube.plugins.module_utils._lab import packages
from ansible_collections.muster.kube.plugins.module_utils._lab.cluster_images import SERVERS, ClusterImages
from ansible_collections.muster.kube.plugins.module_utils._lab.image_archive import Image, archive, tar
from ansible_collections.muster.kube.plugins.module_utils._lab.spec import IMAGE_REPOSITORY, RELEASES
from ansible_collections.muster.kube.plugins.module_utils._values import Version
from support import images, programs

#: The last that packages have, and those after it.
PACKAGED = RELEASES[-1].rpartition(".")[0]
CURRENT = [str(each.version) for each in releases.RELEASES if each.minor > Version.parse(PACKAGED, "").minor]
_BIN = "usr/local/bin"


def release(minor):
    return RELEASES[-1] if minor == PACKAGED else programs.version(f"kubernetes-{minor}")


def binaries(minor):
    if minor == PACKAGED:
        return packages.server(packages.default_cache()).fetch().bin
    return programs.built(f"kubernetes-{minor}")


def _image(name, tag, held, below=None):
    files = {**(below or {}), **{f"{_BIN}/{each}": file.read_bytes() for each, file in held.items()}}
    layer = tar(files, {"lib64": "lib"}, ("etc", "lib", "tmp", "usr", "usr/local", _BIN))
    return Image(f"{IMAGE_REPOSITORY}/{name}:{tag}", layer, [name], f"/{_BIN}", takes_arguments=True)


def etcd_image(tag):
    """The series' real etcd, of the patch that can be built, beside the programs that upstream has under that tag."""
    built = programs.built(f"etcd-{tag[:3]}")
    held = {name: built / name for name in ("etcd", "etcdctl", "etcdutl")}
    if tag == "3.6.4-0":
        del held["etcdutl"]
        held["etcdctl-3.5.21"] = programs.built("etcd-3.5") / "etcdctl"
    return _image("etcd", tag, held)


def _kube_proxy(minor, cache):
    """The lab's own image has nft."""
    with tarfile.open(ClusterImages(cache).of_every_node) as saved:
        listed = json.load(saved.extractfile("manifest.json"))
        (entry,) = (each for each in listed if "/kube-proxy:" in each["RepoTags"][0])
        below = images.untar(saved.extractfile(entry["Layers"][0]).read())
    return _image("kube-proxy", f"v{release(minor)}", {"kube-proxy": binaries(minor) / "kube-proxy"}, below)


def supply(site, etcd_tags):
    """Points the site at these releases. `etcd_tags` has, by minor release, the images of etcd to come with it."""
    cache, folder = site.lab.spec.cache, site.directory / "releases"
    proxies = []
    for minor, tags in etcd_tags.items():
        own, tag = folder / release(minor), f"v{release(minor)}"
        own.mkdir(parents=True, exist_ok=True)
        for name in ("kubeadm", "kubelet"):
            (own / name).unlink(missing_ok=True)
            (own / name).symlink_to(binaries(minor) / name)
        if minor == PACKAGED:
            *servers, etcd = ClusterImages(cache).of_the_control_plane
            for file in servers:
                (own / file.name).unlink(missing_ok=True)
                (own / file.name).symlink_to(file)
            (own / "etcd.tar").write_bytes(archive(*map(etcd_image, tags)) if tags else etcd.read_bytes())
            continue
        for name in SERVERS:
            (own / f"{name}.tar").write_bytes(archive(_image(name, tag, {name: binaries(minor) / name})))
        (own / "etcd.tar").write_bytes(archive(*map(etcd_image, tags)))
        # kube-proxy goes straight to the last.
        proxies = [own / "kube-proxy.tar"]
        proxies[0].write_bytes(archive(_kube_proxy(minor, cache)))
    runtime = programs.built("containerd-2.3")
    (folder / "containerd.tar").write_bytes(tar({f"bin/{each.name}": each.read_bytes() for each in runtime.glob("c*")}))
    for group in site.hosts["all"]["children"].values():
        group["vars"].update(
            kubelet_binary=str(folder / "{version}/kubelet"),
            kubelet_seed_images=[str(each) for each in (site.lab.spec.files / "busybox.tar", *proxies)],
            containerd_version=programs.version("containerd-2.3"),
            containerd_archive=str(folder / "containerd.tar"),
        )
    site.declare(
        kubeadm_binary=str(folder / "{version}/kubeadm"),
        control_plane={"seed_images": [str(folder / f"{{version}}/{name}.tar") for name in (*SERVERS, "etcd")]},
    )
