"""The steps of the lab role. Each finds what is missing, and returns it with the work that would supply it."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .._agent import system
from . import busybox, host, inventory, machine_image, machines, packages
from .cluster_images import ClusterImages
from .shell import run, users_directory
from .spec import SANDBOX_IMAGE, WORKLOAD_IMAGE, Lab
from .upstream import services
from .upstream.catalog import Catalog

CNI_PLUGINS = ("bridge", "host-local", "loopback", "portmap")


@dataclass(frozen=True)
class Work:
    #: Empty when there is nothing to do.
    changes: list[str]
    do: Callable[[], object] = list
    #: Shown whether or not anything changes.
    advice: tuple[str, ...] = ()


def _host(lab: Lab) -> Work:
    host.check_fit(lab)
    machines.check_same(lab)
    missing, modules = host.missing_packages(), system.absent_modules()

    def prepare() -> None:
        if missing:
            host.install(missing)
        host.load_modules(modules)

    changes = [*(f"install {package}" for package in missing), *(f"load the kernel module {name}" for name in modules)]
    return Work(changes, prepare)


def _binaries(lab: Lab) -> Work:
    bundles = [packages.server(lab.cache), packages.cni(lab.cache), packages.coredns(lab.cache)]
    bundles += [packages.node(lab.cache, release) for release in lab.kubelets]
    missing = [bundle for bundle in bundles if not bundle.present]
    return Work(
        [f"fetch {', '.join(bundle.specs)}" for bundle in missing], lambda: [bundle.fetch() for bundle in missing]
    )


def _image(lab: Lab) -> Work:
    recipe = machine_image.recipe(lab.suite, stock=lab.internet)
    return Work([] if recipe.present else [f"build {recipe.reference}"], lambda: recipe.build(lab.cache))


def _upstream(lab: Lab) -> Work:
    catalog, recipe = Catalog(lab.cache, lab.suite), services.recipe(lab)
    changes = [] if catalog.present else [f"gather upstream's downloads, images and packages in {catalog.directory}"]

    def build() -> None:
        catalog.build()
        services.build_image(lab)

    return Work(changes + ([] if recipe.present else [f"build {recipe.reference}"]), build)


def _cluster_images(lab: Lab) -> Work:
    images = ClusterImages(lab.cache)
    return Work(
        [] if images.present else [f"build the images of Kubernetes, etcd and CoreDNS in {images.directory}"],
        images.build,
    )


def _machines(lab: Lab) -> Work:
    pending, others = machines.pending(lab), services.pending(lab) if lab.internet else []

    def start() -> None:
        with users_directory(lab.directory):
            lab.ssh.mkdir(mode=0o700, exist_ok=True)
            for key in (lab.ssh / "id", lab.ssh / "host_key"):
                if not key.exists():
                    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", key)
            (lab.ssh / "known_hosts").write_text(f"* {(lab.ssh / 'host_key.pub').read_text()}")
        if lab.internet:
            services.make_certificates(lab)
        machines.start(lab, pending, lab.suite)
        if others:
            services.start_upstream(lab, Catalog(lab.cache, lab.suite))
            services.start_controller(lab)

    return Work([f"start {machine.name}" for machine in (*pending, *others)], start)


def _files(lab: Lab) -> Work:
    import yaml

    if lab.control_plane in machines.pending(lab) or not inventory.is_known(lab):
        # Only in check mode, where the earlier steps made nothing.
        return Work([f"write {lab.inventory}"])
    plugins = packages.cni(lab.cache).prefix / "lib" / "cni"
    wanted: dict[Path, tuple[bytes, int]] = {
        lab.inventory / "hosts.yml": (
            yaml.safe_dump(json.loads(json.dumps(inventory.build(lab))), sort_keys=False).encode(),
            0o644,
        ),
        lab.description: (json.dumps(lab.as_params()).encode(), 0o644),
        lab.directory / "kubectl": ((packages.server(lab.cache).bin / "kubectl").read_bytes(), 0o755),
        lab.files / "busybox.tar": (busybox.docker_archive(WORKLOAD_IMAGE), 0o644),
        lab.files / "pause.tar": (busybox.docker_archive(SANDBOX_IMAGE, busybox.PAUSE), 0o644),
        **{lab.files / "cni" / name: ((plugins / name).read_bytes(), 0o755) for name in CNI_PLUGINS},
    }
    stale = [file for file, (content, _mode) in wanted.items() if not file.exists() or file.read_bytes() != content]

    def write() -> None:
        with users_directory(lab.directory):
            for file in stale:
                content, mode = wanted[file]
                file.parent.mkdir(parents=True, exist_ok=True)
                file.touch(mode)
                file.write_bytes(content)

    return Work([f"write {file}" for file in stale], write)


def _advice(lab: Lab) -> Work:
    here = shlex.quote(os.path.relpath(lab.directory) if Path.cwd() in lab.directory.parents else str(lab.directory))
    commands = {
        "Look around": f"{here}/kubectl --kubeconfig {here}/kubeconfig get nodes,jobs,pods",
        "Change it": f"edit {here}/demo.yml",
        "Apply that": f"ansible-playbook -i {here}/inventory -i {here}/demo.yml muster.kube.site",
        "Tear it down": "ansible-playbook muster.kube.lab_down",
    }
    return Work([], advice=tuple(f"{purpose + ':':14}{command}" for purpose, command in commands.items()))


def _down(lab: Lab) -> Work:
    # Only what the lab wrote, since lab_dir may hold a user's files too.
    ours = [lab.kubeconfig, lab.description, lab.inventory / "hosts.yml", lab.directory / "kubectl"]
    ours += [
        lab.directory / "demo.yml",
        lab.directory / "demo-web.yml",
        lab.directory / "demo-app",
        lab.directory / "demo-reports",
    ]
    backups = lab.inventory / ".muster" / lab.name
    ours.append(backups)
    ours += [lab.ssh / name for name in ("id", "id.pub", "host_key", "host_key.pub", "known_hosts")]
    ours += [lab.tls / name for name in services.TLS_FILES]
    ours += [lab.files / name for name in ("busybox.tar", "pause.tar", *(f"cni/{each}" for each in CNI_PLUGINS))]
    # The cluster's role hides the kubeconfig from git. Any other line there is the user's.
    ignored = lab.directory / ".gitignore"
    if ignored.is_file() and all(lab.kubeconfig.name in line for line in ignored.read_text().splitlines()):
        ours.append(ignored)
    files = [file for file in ours if file.exists()] if (lab.ssh / "host_key.pub").exists() else []

    def remove() -> None:
        machines.remove_all(lab)
        for file in files:
            (shutil.rmtree if file.is_dir() else Path.unlink)(file)
        for directory in (lab.files / "cni", lab.files, lab.ssh, lab.tls, backups.parent, lab.inventory, lab.directory):
            with contextlib.suppress(OSError):
                directory.rmdir()

    changes = [f"remove the {kind} {name}" for kind, names in machines.leftovers(lab).items() for name in names]
    return Work(changes + ([f"remove the lab's files in {lab.directory}"] if files else []), remove)


STEPS: dict[str, Callable[[Lab], Work]] = {
    "host": _host,
    "binaries": _binaries,
    "image": _image,
    "cluster_images": _cluster_images,
    "upstream": _upstream,
    "machines": _machines,
    "files": _files,
    "advice": _advice,
    "down": _down,
}
