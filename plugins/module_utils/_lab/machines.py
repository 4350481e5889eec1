"""The lab's network and containers. docs/lab.md says why each limit on them protects the host."""

from __future__ import annotations

import contextlib
import json
import shutil
import socket
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from .._clock import Deadline
from .._errors import InputError, MusterError
from . import cloud, machine_image, packages
from .shell import run
from .spec import CONTROL_PLANE, MOST_CONTROL_PLANES, MOST_WORKERS, Lab, LabMachine

BINARIES = "/opt/lab/bin"
CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
BOOT_TIMEOUT = 120
LIMITS = ("--ulimit=nofile=20000:20000", "--ulimit=nproc=30000:30000")
_DIRECTORY_LABEL = "muster.kube/lab-directory"
_INTERNET_LABEL, _CLOUD_LABEL = "muster.kube/lab-internet", "muster.kube/lab-cloud"
_TUN = Path("/dev/net/tun")
#: A lab without it has a control plane that muster.kube.cluster did not build, and cannot manage.
_FORMAT_LABEL = "muster.kube/lab-format"


def podman(*arguments: object, stdin: str = "", check: bool = True) -> subprocess.CompletedProcess[str]:
    # crun refuses hosts with hybrid cgroups.
    return run("podman", "--runtime", "runc", *arguments, stdin=stdin, check=check, timeout=300)


def container(lab: Lab, machine: LabMachine) -> str:
    return f"{lab.name}-{machine.name}"


def shell(
    lab: Lab, machine: LabMachine, script: str, *, stdin: str = "", check: bool = True
) -> subprocess.CompletedProcess[str]:
    return podman("exec", "--interactive", container(lab, machine), "sh", "-euc", script, stdin=stdin, check=check)


def owned(lab: Lab, kind: str, *, running: bool = False) -> list[str]:
    """The names of this lab's containers, volumes or networks."""
    if not shutil.which("podman"):
        return []
    listing = (
        ("ps", f"--all={not running}", "--format={{.Names}}")
        if kind == "container"
        else (kind, "ls", "--format={{.Name}}")
    )
    return podman(*listing, f"--filter=label={lab.label}").stdout.split()


def bridge(lab: Lab) -> str | None:
    """The host's interface on the lab's network, if there is that network."""
    if not owned(lab, "network"):
        return None
    return podman("network", "inspect", "--format={{.NetworkInterface}}", lab.name).stdout.strip()


def check_same(lab: Lab) -> None:
    """A running lab of this name holds keys from its own directory, so it cannot serve another."""
    if owned(lab, "network"):
        network = json.loads(podman("network", "inspect", lab.name).stdout)[0]
        directory, subnet = network["labels"].get(_DIRECTORY_LABEL), network["subnets"][0]["subnet"]
        if _FORMAT_LABEL not in network["labels"]:
            raise InputError("lab_name", f"the lab '{lab.name}' is an earlier release's. Take it down with lab_down.")
        for option, label, is_set in (
            ("lab_internet", _INTERNET_LABEL, lab.internet),
            ("lab_network", _CLOUD_LABEL, lab.is_a_cloud),
        ):
            if (label in network["labels"]) != is_set:
                raise InputError(option, f"cannot change while the lab '{lab.name}' runs. Take it down with lab_down.")
        if (directory, subnet) != (str(lab.directory), lab.machine_subnet) or not (lab.ssh / "id").exists():
            raise InputError(
                "lab_name",
                f"the lab '{lab.name}' already exists, made from {directory} on {subnet}. "
                "Take it down with lab_down, or give this one its own lab_name and lab_subnet.",
            )


def as_found(lab: Lab) -> Lab:
    """The lab with every machine that it already has: a lower number removes none."""
    existing = owned(lab, "container")

    def count(wanted: int, most: int, machine: Callable[[int], LabMachine]) -> int:
        return max((wanted, *(number for number in range(1, most + 1) if container(lab, machine(number)) in existing)))

    return replace(
        lab,
        worker_count=count(lab.worker_count, MOST_WORKERS, lab.worker),
        control_plane_count=count(lab.control_plane_count, MOST_CONTROL_PLANES, lab.control_plane_host),
    )


def pending(lab: Lab) -> list[LabMachine]:
    """The machines that are not running."""
    running = owned(lab, "container", running=True)
    return [machine for machine in (*lab.control_planes, *lab.workers) if container(lab, machine) not in running]


def start(lab: Lab, machines: list[LabMachine], suite: str) -> None:
    """Starts the machines, making those that do not exist, and waits for their sshd."""
    if not owned(lab, "network"):
        _create_network(lab)
    existing = owned(lab, "container")

    def boot(machine: LabMachine) -> None:
        if container(lab, machine) in existing:
            podman("start", container(lab, machine))
        else:
            create(lab, machine, suite)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(boot, machines))
    # An internal network's bridge has no address. The route keeps replies to pods from leaving the host.
    device = bridge(lab)
    run("ip", "address", "replace", f"{lab.gateway}/24", "dev", device)
    run("ip", "route", "replace", lab.subnet, "dev", device)
    if lab.is_a_cloud:
        _start_router(lab, suite)
    for machine in machines:
        _await_ssh(lab, machine)


def pid_of(lab: Lab, machine: LabMachine) -> str:
    return podman("inspect", "--format={{.State.Pid}}", container(lab, machine)).stdout.strip()


def _start_router(lab: Lab, suite: str) -> None:
    if container(lab, lab.router) not in owned(lab, "container", running=True):
        options = [*on_the_network(lab, lab.router), *(f"--sysctl=net.ipv4.{each}" for each in cloud.SYSCTLS)]
        image = machine_image.recipe(suite, stock=lab.internet).reference
        podman("run", "--replace", *options, *LIMITS, image, "sleep", "infinity")
    cloud.set_up_the_router(lab, pid_of(lab, lab.router))
    cloud.route_a_controller(lab)


def remove(lab: Lab, machines: list[LabMachine]) -> None:
    names = [container(lab, machine) for machine in machines]
    if names:
        podman("rm", "--force", "--time=0", "--ignore", *names)
        podman("volume", "rm", "--force", *names)


def leftovers(lab: Lab) -> dict[str, list[str]]:
    """Everything that carries the lab's label, in the order in which it can be removed."""
    return {kind: names for kind in ("container", "volume", "network") if (names := owned(lab, kind))}


def remove_all(lab: Lab) -> None:
    for kind, names in leftovers(lab).items():
        podman(kind, "rm", *(("--force", "--time=0") if kind == "container" else ()), *names)


def mac_address(machine: LabMachine) -> str:
    """Fixed, so that a machine made anew is not hidden by its neighbours' ARP caches."""
    return "02:6d:" + ":".join(f"{int(part):02x}" for part in machine.address.split("."))


def _create_network(lab: Lab) -> None:
    podman(
        "network",
        "create",
        "--internal",
        "--disable-dns",
        f"--subnet={lab.machine_subnet}",
        f"--label={lab.label}",
        f"--label={_DIRECTORY_LABEL}={lab.directory}",
        f"--label={_FORMAT_LABEL}=2",
        *([f"--label={_INTERNET_LABEL}=true"] if lab.internet else []),
        *([f"--label={_CLOUD_LABEL}=true"] if lab.is_a_cloud else []),
        lab.name,
    )


def on_the_network(lab: Lab, machine: LabMachine) -> list[str]:
    """What `podman run` takes for any container of the lab."""
    of_upstream = (f"--dns={lab.upstream.address}", "--dns-search=.", f"--volume={lab.tls / 'ca.crt'}:{CA_BUNDLE}:ro")
    return [
        *("--detach", "--pull=never", f"--name={container(lab, machine)}", f"--hostname={machine.name}"),
        *(f"--label={lab.label}", "--systemd=false", "--stop-signal=SIGKILL", "--http-proxy=false"),
        *(f"--network={lab.name}", f"--ip={machine.address}", f"--mac-address={mac_address(machine)}"),
        *(of_upstream if lab.internet else ("--dns=none",)),
    ]


def create(lab: Lab, machine: LabMachine, suite: str, *more_options: str) -> None:
    name = container(lab, machine)
    # With no route to it, a host could not even begin to call a Service. The stand-in forwards nothing.
    routes = f"default={lab.upstream.address}" if lab.internet else f"{lab.service_subnet}={lab.gateway}"
    options = [
        *on_the_network(lab, machine),
        *("--cgroupns=private", "--env=container=podman", "--sysctl=net.ipv4.ip_forward=1"),
        f"--env=LAB_ROUTES={f'default={lab.router.address}' if lab.is_a_cloud else routes}",
        *("--tmpfs=/run", "--tmpfs=/run/lock", "--tmpfs=/tmp:exec", f"--volume={name}:/var"),
        *(f"--volume={lab.ssh / key}:/etc/lab/{key}:ro" for key in ("host_key", "id.pub")),
        "--cap-add=SYS_ADMIN,NET_ADMIN,NET_RAW,SYS_PTRACE,MKNOD,AUDIT_WRITE",
        *(*LIMITS, "--pids-limit=-1", *more_options),
    ]
    if lab.is_a_cloud:
        wiring = {"ROUTER": lab.router.address, "ADDRESS": machine.address, "MTU": cloud.MTU}
        options += [f"--env=LAB_{name}={value}" for name, value in wiring.items()]
    if _TUN.exists():
        # For wireguard-go. Its links are in the machine's own network namespace.
        options.append(f"--device={_TUN}")
    if machine.name.startswith(CONTROL_PLANE) and not lab.internet:
        options.append(f"--volume={packages.server(lab.cache).bin}:{BINARIES}:ro")
    if Path("/sys/kernel/security/apparmor").exists():
        # podman's profile forbids every mount, and a container runtime cannot work without them.
        options.append("--security-opt=apparmor=unconfined")
    if name not in owned(lab, "volume"):
        podman("volume", "create", f"--label={lab.label}", name)
    podman("run", *options, machine_image.recipe(suite, stock=lab.internet).reference, machine_image.ENTRY_PATH)


def _await_ssh(lab: Lab, machine: LabMachine) -> None:
    for _attempt in Deadline(BOOT_TIMEOUT).attempts(longest=0.5):
        with contextlib.suppress(OSError), socket.create_connection((machine.address, 22), timeout=2) as connection:
            if connection.recv(4) == b"SSH-":
                return
    logs = podman("logs", "--tail=10", container(lab, machine), check=False)
    raise MusterError(f"The lab's {machine.name} did not boot in {BOOT_TIMEOUT} s. It said: {logs.stdout}{logs.stderr}")
