"""The two containers that `lab_internet` adds: the stand-in for upstream, and a controller that can reach only that."""

from __future__ import annotations

import hashlib
import platform
import shlex
import sys
from pathlib import Path

from ..._clock import Deadline
from ..._errors import MusterError
from .. import cloud, machines
from ..machine_image import STOCK_PACKAGES, Recipe
from ..packages import locked
from ..shell import run, users_directory
from ..spec import Lab, LabMachine
from . import server
from .catalog import Catalog

#: Where both have the collection, read-only.
COLLECTION = "/srv/muster.kube"
TLS_FILES = ("ca.crt", "server.crt", "server.key")
_ANSIBLE = "ansible-core>=2.19"
_REQUIREMENTS = "meta/requirements.txt"
_VENV = "/opt/ansible"


def _wheels(lab: Lab) -> Path:
    return lab.cache / f"wheels-{hashlib.sha256((lab.collection / _REQUIREMENTS).read_bytes()).hexdigest()[:12]}"


def recipe(lab: Lab) -> Recipe:
    """Debian 12 with ansible-core on its own Python. pip finds there what the collection requires, not installed."""
    prepare = (
        "printf '[global]\\nno-index = true\\nfind-links = /srv/wheels\\n' > /etc/pip.conf; "
        f"python3 -m venv {_VENV}; env -i {_VENV}/bin/pip install --quiet '{_ANSIBLE}'"
    )
    hooks = (
        f'--customize-hook=cp -r {shlex.quote(str(_wheels(lab)))} "$1/srv/wheels"',
        f'--customize-hook=chroot "$1" sh -ec {shlex.quote(prepare)}',
    )
    packages = f"{STOCK_PACKAGES},python3-venv,openssh-client,dnsmasq-base,docker-registry"
    return Recipe("services", "bookworm", packages, hooks)


def build_image(lab: Lab) -> None:
    platforms = (f"--platform=manylinux{glibc}_{platform.machine()}" for glibc in ("2014", "_2_28", "_2_34"))
    download = (sys.executable, "-m", "pip", "download", "--python-version=3.11", "--only-binary=:all:", *platforms)
    wanted = (_ANSIBLE, f"--requirement={lab.collection / _REQUIREMENTS}")
    with locked(lab.cache):
        run(*download, f"--dest={_wheels(lab)}", *wanted, timeout=900)
    recipe(lab).build(lab.cache)


def make_certificates(lab: Lab) -> None:
    """The CA's key is deleted once it has signed, so it can sign for no other name."""
    if (lab.tls / "server.crt").exists():
        return
    with users_directory(lab.tls):
        new = ("openssl", "req", "-x509", "-days=3650", "-nodes", "-newkey=ec", "-pkeyopt=ec_paramgen_curve:P-256")
        ca, key = lab.tls / "ca.crt", lab.tls / "ca.key"
        run(*new, "-subj=/CN=muster lab", "-addext=keyUsage=keyCertSign", "-out", ca, "-keyout", key)
        names = ",".join(f"DNS:{name}" for name in server.NAMES)
        run(
            *(*new, "-subj=/CN=upstream", f"-addext=subjectAltName={names}", "-addext=basicConstraints=CA:FALSE"),
            *("-CA", ca, "-CAkey", key, "-keyout", lab.tls / "server.key", "-out", lab.tls / "server.crt"),
        )
        key.unlink()


def pending(lab: Lab) -> list[LabMachine]:
    running = machines.owned(lab, "container", running=True)
    return [each for each in (lab.upstream, lab.controller) if machines.container(lab, each) not in running]


def _run(lab: Lab, machine: LabMachine, options: list[str], *command: str) -> None:
    name = machines.container(lab, machine)
    if name in machines.owned(lab, "container"):
        machines.podman("start", name)
        return
    shared = (*machines.on_the_network(lab, machine), f"--volume={lab.collection}:{COLLECTION}:ro", "--tmpfs=/run")
    limits = ("--sysctl=net.ipv4.ip_forward=0", *machines.LIMITS)
    machines.podman("run", *shared, *limits, *options, recipe(lab).reference, *command)


def start_upstream(lab: Lab, catalog: Catalog) -> None:
    mounts = [f"--volume={catalog.directory}:{server.CATALOG}:ro", f"--volume={lab.tls}:{server.TLS}:ro"]
    script = f"{COLLECTION}/plugins/module_utils/_lab/upstream/server.py"
    _run(lab, lab.upstream, mounts, "python3", "-I", script, lab.upstream.address)
    ask = "import socket; [socket.create_connection(each, 5) for each in (('dl.k8s.io', 443), ('127.0.0.1', 5000))]"
    for _attempt in Deadline(machines.BOOT_TIMEOUT).attempts(longest=0.5):
        if not machines.shell(lab, lab.upstream, "python3 -", stdin=ask, check=False).returncode:
            return
    logs = machines.podman("logs", "--tail=10", machines.container(lab, lab.upstream), check=False)
    raise MusterError(f"The stand-in for upstream did not start. It said: {logs.stdout}{logs.stderr}")


def start_controller(lab: Lab) -> None:
    """Root has the lab's ssh key, and the lab's directory where the host has it."""
    options = [
        *(f"--volume={lab.ssh / 'id'}:/root/.ssh/id_ed25519:ro", f"--volume={lab.directory}:{lab.directory}"),
        *(f"--volume={lab.ssh / 'known_hosts'}:/root/.ssh/known_hosts:ro", "--workdir=/root", "--env=LANG=C.UTF-8"),
        f"--env=PATH={_VENV}/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
    ]
    # A shell as the first process collects the ssh processes that outlive a playbook.
    _run(lab, lab.controller, options, "bash", "-c", "while :; do sleep 86400; done")
    if lab.is_a_cloud:
        cloud.route_a_controller(lab, machines.pid_of(lab, lab.controller))
