"""The container runtime: its CRI, and ctr for what the CRI lacks (importing and pinning)."""

from __future__ import annotations

import io
import json
import re
import shutil
import subprocess
import tempfile
from functools import cached_property

from ..._clock import Deadline
from ..._errors import MusterError
from .. import system
from . import grpc

PIN_LABEL = "io.cri-containerd.pinned"
TRANSFER_TIMEOUT = 1800
#: The pauses grow, and come to about 100 s. containerd keeps the layers that it has, and resumes one that was cut.
PULL_TRIES, PULL_PAUSE = 9, 2
#: A registry that is busy, or a transfer that was cut or has stalled. The CRI gives only text.
_PASSING = re.compile(
    r"\b(408|429|50[0234]) [A-Z]|toomanyrequests|\bEOF\b|short read|connection reset|stream error|GOAWAY|no progress"
    r"|handshake timeout|timeout awaiting|read tcp .*: i/o timeout|unexpected commit size|context canceled"
)
RUNNING, EXITED = 1, 2
NAME_LABEL, _NAMESPACE_LABEL = "io.kubernetes.pod.name", "io.kubernetes.pod.namespace"
# The CRI's states SANDBOX_READY and CONTAINER_RUNNING, as filters.
_IS_READY, _IS_RUNNING = grpc.encode(2, b""), grpc.encode(2, b"\x08\x01")
_VERBOSE = b"\x10\x01"
#: A field of the CRI's Container. containerd lists containers in no fixed order.
_CREATED_AT = 7
#: The seconds between SIGTERM and SIGKILL.
STOP_GRACE = 10


def _of_pod(field: int, namespace: str, name: str) -> bytes:
    return _selector(field, {_NAMESPACE_LABEL: namespace, NAME_LABEL: name})


def _selector(field: int, labels: dict[str, str]) -> bytes:
    return b"".join(
        grpc.encode(field, grpc.encode(1, key.encode()) + grpc.encode(2, value.encode()))
        for key, value in labels.items()
    )


class Runtime:
    def __init__(self, endpoint: str) -> None:
        self.socket = endpoint[len("unix://") :]
        self._ctr = ("ctr", "--address", self.socket, "--namespace", grpc.NAMESPACE, "images")

    def _call(self, method: str, message: bytes = b"", timeout: float = 30) -> grpc.Message:
        return grpc.call(self.socket, f"/runtime.v1.{method}", message, timeout)

    def identity(self) -> tuple[str, str] | None:
        """Its name and version. None unless the CRI is serving."""
        try:
            reply = self._call("RuntimeService/Version")
        except grpc.RpcError:
            return None
        return b"".join(reply[2]).decode(), b"".join(reply[3]).decode()

    def name(self) -> str | None:
        return (self.identity() or (None,))[0]

    def images(self) -> dict[str, str]:
        """Image ids by tag and by digest."""
        listed = map(grpc.decode, self._call("ImageService/ListImages")[1])
        return {name.decode(): image[1][0].decode() for image in listed for name in (*image[2], *image[3])}

    def pull(self, name: str) -> None:
        """Through the CRI, so that the runtime's own mirrors and credentials apply."""
        request = grpc.encode(1, grpc.encode(1, name.encode()))
        for attempt in Deadline(TRANSFER_TIMEOUT).attempts(first=PULL_PAUSE, longest=60):
            try:
                self._call("ImageService/PullImage", request, TRANSFER_TIMEOUT)
            except grpc.RpcError as error:
                failure = f"The image {name} cannot be pulled ({error})."
                if not _PASSING.search(str(error)):
                    raise MusterError(
                        f"{failure} Correct the name or containerd_registries, or give the image as an archive."
                    ) from None
                if attempt + 1 == PULL_TRIES:
                    break
            else:
                return
        raise MusterError(
            f"{failure} It was tried {attempt + 1} times. Run again later, or name a mirror in containerd_registries."
        )

    def remove_image(self, image_id: str) -> None:
        self._call("ImageService/RemoveImage", grpc.encode(1, grpc.encode(1, image_id.encode())), 120)

    def pods(self, namespace: str | None = None, name: str = "") -> list[bytes]:
        """The ids of all sandboxes, or of one pod's."""
        wanted = grpc.encode(1, _of_pod(3, namespace, name)) if namespace else b""
        return [grpc.decode(pod)[1][0] for pod in self._call("RuntimeService/ListPodSandbox", wanted)[1]]

    def ready_pods(self, label: str = "", value: str = "") -> list[bytes]:
        """All of them, or those of kube-system that have this label."""
        wanted = _IS_READY + (_selector(3, {_NAMESPACE_LABEL: "kube-system", label: value}) if label else b"")
        return [
            grpc.decode(pod)[1][0] for pod in self._call("RuntimeService/ListPodSandbox", grpc.encode(1, wanted))[1]
        ]

    def address_of(self, pod: bytes) -> str:
        status = grpc.decode(b"".join(self._call("RuntimeService/PodSandboxStatus", grpc.encode(1, pod))[1]))
        return b"".join(grpc.decode(b"".join(status[5]))[1]).decode()

    def process_of(self, pod: bytes) -> int:
        """0 where the runtime does not tell, or where the pod's network stack is not the kernel's, as in gVisor."""
        entries = map(grpc.decode, self._call("RuntimeService/PodSandboxStatus", grpc.encode(1, pod) + _VERBOSE)[2])
        info = json.loads(next((each[2][0] for each in entries if each[1] == [b"info"]), b"{}"))
        return int(info.get("pid") or 0) if "runc" in info.get("runtimeType", "runc") else 0

    def running_in(self, pod: bytes) -> list[bytes]:
        listed = self._call("RuntimeService/ListContainers", grpc.encode(1, _IS_RUNNING + grpc.encode(3, pod)))[1]
        return [grpc.decode(container)[1][0] for container in listed]

    def network_fault(self) -> str:
        conditions = map(grpc.decode, grpc.decode(b"".join(self._call("RuntimeService/Status")[1]))[1])
        return "".join(b"".join(each[4] or each[3]).decode() for each in conditions if each[1] == [b"NetworkReady"])

    def stop_container(self, container: bytes) -> None:
        self._call("RuntimeService/StopContainer", grpc.encode(1, container) + bytes([2 << 3, STOP_GRACE]), 120)

    def remove_pod(self, pod: bytes) -> None:
        for method in ("StopPodSandbox", "RemovePodSandbox"):
            self._call(f"RuntimeService/{method}", grpc.encode(1, pod), 120)

    def containers(self, namespace: str, pod: str, state: int) -> list[bytes]:
        """The ids of the pod's containers that are RUNNING, or have EXITED, the oldest first."""
        wanted = grpc.encode(2, bytes([1 << 3, state])) + _of_pod(4, namespace, pod)
        listed = self._call("RuntimeService/ListContainers", grpc.encode(1, wanted))[1]
        return [each[1][0] for each in sorted(map(grpc.decode, listed), key=lambda each: each[_CREATED_AT])]

    def _status(self, container: bytes) -> grpc.Message:
        return grpc.decode(self._call("RuntimeService/ContainerStatus", grpc.encode(1, container))[1][0])

    def outcome(self, container: bytes) -> tuple[str, bool]:
        """The name of a container that has exited, and whether it succeeded."""
        status = self._status(container)
        return grpc.decode(status[2][0])[1][0].decode(), status[10] == [b"Completed"]

    def output(self, container: bytes) -> list[str]:
        """The container's log, or else the runtime's words on why it did not start."""
        status = self._status(container)
        log = system.read(b"".join(status[15]).decode())
        # Each line starts with the time, the stream and a flag.
        return [line.split(" ", 3)[-1] for line in log.splitlines()[-2000:]] or [b"".join(status[11]).decode()]

    def pinned(self) -> list[str]:
        """From containerd's own API, since before 1.6.22 the CRI does not know the label."""
        matching = grpc.encode(1, f'labels."{PIN_LABEL}"==pinned'.encode())
        listed = grpc.call(self.socket, "/containerd.services.images.v1.Images/List", matching)[1]
        return [grpc.decode(image)[1][0].decode() for image in listed]

    def pin(self, name: str, *, pinned: bool = True) -> None:
        system.run(*self._ctr, "label", name, f"{PIN_LABEL}={'pinned' if pinned else ''}")

    def untag(self, name: str) -> None:
        system.run(*self._ctr, "remove", name)

    def snapshotter(self) -> str | None:
        """The one that the CRI really uses, whichever file sets it. The CRI names only its directory."""
        try:
            filesystems = self._call("ImageService/ImageFsInfo")[1]
        except grpc.RpcError:
            return None
        directories = [path for each in filesystems for fs in grpc.decode(each)[2] for path in grpc.decode(fs)[1]]
        found = re.search(rb"/io\.containerd\.snapshotter\.v1\.([\w.-]+)$", b"".join(directories[:1]))
        return found[1].decode() if found else None

    @cached_property
    def _ctr_has_local(self) -> bool:
        """From 2.0 ctr hands an import to the transfer service, which unpacks for overlayfs alone, and in 2.0.0 and
        2.0.1 for no platform at all. ctr 1.6 lacks the flag, and it is ctr's release that counts, not the daemon's.
        """
        return "--local" in system.run(*self._ctr, "import", "--help")

    def load(self, archive: io.BufferedIOBase, source: str, *, all_platforms: bool, snapshotter: str | None) -> None:
        """`snapshotter` is the config's, for when the CRI does not tell."""
        snapshotter = self.snapshotter() or snapshotter
        flags = ["--local"] if self._ctr_has_local else []
        flags += ["--all-platforms"] if all_platforms else []
        flags += [f"--snapshotter={snapshotter}"] if snapshotter else []
        command = ["timeout", str(TRANSFER_TIMEOUT), *self._ctr, "import", *flags, "-"]
        with tempfile.TemporaryFile() as said:
            process = subprocess.Popen(
                command, env=system.environment(), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=said
            )
            if not process.stdin:
                raise AssertionError("Popen was asked for a pipe")
            try:
                with process.stdin:
                    shutil.copyfileobj(archive, process.stdin, 1 << 20)
            except BrokenPipeError:
                pass  # ctr stops reading at the end-of-archive mark, or on an error that it reports itself.
            if process.wait():
                said.seek(0)
                cause = said.read().decode(errors="replace").strip()[-400:]
                raise MusterError(f"containerd cannot import {source} ({cause}). Save the image again.")
