"""Removes pods, their mounts and the kubelet's data, and never what is behind a mount."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import shutil
import socket
import struct
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from .._errors import MusterError
from . import layout, system
from .containers.grpc import RpcError
from .containers.runtime import Runtime

# A data directory may be shared with other things, so only what a kubelet makes there is deleted.
_KUBELETS_OWN = (
    *("pods", "plugins", "plugins_registry", "pod-resources", "device-plugins", "checkpoints", "image_manager"),
    *("*_manager_state", "*_pods_state", "pod_status_manager_state", "graceful_node_shutdown_state"),
)


def mounts_below(directory: str, mountinfo: str) -> list[str]:
    """Deepest first. The directory itself does not count."""
    points = [
        re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), line.split(" ")[4])
        for line in mountinfo.splitlines()
    ]
    return sorted((point for point in points if point.startswith(directory.rstrip("/") + "/")), reverse=True)


def remove_pods(runtime: Runtime, warn: Callable[[str], None]) -> None:
    def remove(pod: bytes) -> None:
        try:
            runtime.remove_pod(pod)
        except RpcError as error:
            # The runtime stops a pod's containers first, so what is left is its network: the CNI is often gone by now.
            warn(f"The pod sandbox {pod.decode()[:13]} could not be removed completely: {error}")

    with ThreadPoolExecutor(8) as workers:
        list(workers.map(remove, runtime.pods()))


def clear_data(data_dir: str) -> None:
    directory = os.path.realpath(data_dir)
    doomed = [path for name in _KUBELETS_OWN for path in glob.glob(os.path.join(glob.escape(directory), name))]

    def mounted() -> list[str]:
        mountinfo = system.read("/proc/self/mountinfo")
        return [point for path in doomed for point in mounts_below(path, mountinfo)]

    for point in mounted():
        system.attempt("umount", point)
    if left := mounted():
        raise MusterError(f"{left[0]} cannot be unmounted, so {data_dir} was not deleted. Free it, then run again.")
    for path in doomed:
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path, ignore_errors=True)
        else:
            os.unlink(path)


def clear_identity() -> None:
    shutil.rmtree(layout.CERT_DIR, ignore_errors=True)
    for path in (layout.BOOTSTRAP_KUBECONFIG, f"{layout.KUBELET_HOME}/kubeadm-flags.env"):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)


def delete_kube_proxys_tables() -> None:
    """A later kube-proxy would take their chains for its own, and leave those that are empty as they are.

    This speaks netlink, since a host need not have `nft`, and an old one crashes on the tables of a newer.
    """
    netfilter, nftables, begin, end, delete_table = 12, 10, 16, 17, 2
    name = struct.pack("=HH12s", 15, 1, b"kube-proxy")

    def message(kind: int, family: int = 0, body: bytes = b"") -> bytes:
        return struct.pack("=IHHII", 20 + len(body), kind, 1, 0, 0) + struct.pack(">BBH", family, 0, nftables) + body

    with contextlib.suppress(OSError), socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, netfilter) as kernel:
        for family in (socket.AF_INET, socket.AF_INET6):
            kernel.send(message(begin) + message(nftables << 8 | delete_table, family, name) + message(end))
