"""A Lease that keeps two runs apart, over all pools or one add-on. Its times are by the API server's clock."""

from __future__ import annotations

import contextlib
import hashlib
import os
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .._clients.kubernetes import ApiError, Cluster, Object, path
from .._clients.system_namespace import create_in_system_namespace
from .._clock import Deadline, format_time, parse_time
from .._errors import MusterError
from .._labels import SYSTEM_NAMESPACE
from .._processes import UNKNOWN_START, started

LEASE = "pools"
#: Covers the time between two steps, on top of what a step asks for.
MARGIN = 120
_CHECK_EVERY = 2
_RENEWAL_PATIENCE = 30


class Locked(MusterError):
    """Another run holds the lock."""

    def __init__(self, message: str, holder: str = "another run") -> None:
        super().__init__(message)
        self.holder = holder


class LockLost(MusterError):
    """Another run has taken the lock, and with it whatever this run left half done."""


def _read(file: str) -> str:
    try:
        return Path(file).read_text(errors="replace").strip()
    except OSError:
        return ""


def _birth(pid: int) -> str:
    """Tells a process from a later one with its pid, also after a reboot. Empty if it has ended."""
    start = started(pid)
    if start is None or start == UNKNOWN_START:
        return start or ""
    return _digest(_read("/proc/sys/kernel/random/boot_id"), start)


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Holder:
    controller: str
    pid: int
    #: Tells apart controllers that share a name but cannot see each other's processes, such as two containers.
    machine: str
    birth: str
    #: Tells apart the runs of one process, where each must take the lock for itself.
    run: str = ""

    @classmethod
    def of(cls, pid: int) -> Holder:
        namespace = os.readlink("/proc/self/ns/pid") if os.path.exists("/proc/self/ns/pid") else ""
        return cls(socket.gethostname(), pid, _digest(_read("/etc/machine-id"), namespace), _birth(pid))

    @classmethod
    def parse(cls, identity: str) -> Holder | None:
        parts = identity.rsplit("/", 3)
        if len(parts) != 4 or not parts[1].isascii() or not parts[1].isdigit():
            return None
        return cls(parts[0], int(parts[1]), parts[2], *parts[3].split(".", 1))

    def __str__(self) -> str:
        return f"{self.controller}/{self.pid}/{self.machine}/{self.birth}" + (self.run and f".{self.run}")

    def outlived(self, other: Holder) -> bool:
        same_controller = (self.controller, self.machine) == (other.controller, other.machine)
        return same_controller and _birth(other.pid) not in (other.birth, UNKNOWN_START)


class Lock:
    def __init__(self, cluster: Cluster, holder: Holder, name: str = LEASE, subject: str = "the pools") -> None:
        self._cluster, self._holder, self._name, self._subject = cluster, holder, name, subject
        self._path = path("leases", name, namespace=SYSTEM_NAMESPACE)
        self._next_check = Deadline(0)

    def check_free(self) -> bool:
        """Raises Locked if a live run holds the lock. True if a dead one left its Lease behind."""
        lease = self._cluster.find(self._path)
        if lease:
            self._refuse_if_held(lease)
        return lease is not None

    def abandoned(self) -> bool:
        try:
            return self.check_free()
        except Locked:
            return False

    def acquire(self, *, force: bool = False) -> None:
        for _ in range(5):
            lease = self._cluster.find(self._path)
            if lease and not force:
                self._refuse_if_held(lease)
            if self._write(lease, 0):
                return
        raise Locked(f"Other runs keep taking the lock on {self._subject}. Run again when they have ended.")

    def renew(self, seconds: int) -> None:
        """Confirms that the lock is still this run's, and keeps it for the next step's `seconds`."""
        for _ in Deadline(_RENEWAL_PATIENCE).attempts():
            if self._write(self._own_lease(), seconds):
                return
        raise MusterError(f"The Lease {SYSTEM_NAMESPACE}/{self._name} keeps changing. Stop what edits it, and rerun.")

    def check(self) -> None:
        """For loops that wait. Asks the API server only now and then."""
        if self._next_check.passed:
            self._own_lease()

    def release(self) -> None:
        lease = self._cluster.find(self._path)
        if lease and lease["spec"].get("holderIdentity") == str(self._holder):
            version = {"resourceVersion": lease["metadata"]["resourceVersion"]}
            try:
                self._cluster.request("DELETE", self._path, body={"preconditions": version})
            except ApiError as error:
                if error.status not in (404, 409):
                    raise

    @contextlib.contextmanager
    def released_on_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            # If the API server is what failed, the first error is the one to report, and the Lease expires.
            with contextlib.suppress(MusterError):
                self.release()
            raise

    def _own_lease(self) -> Object:
        lease = self._cluster.find(self._path)
        identity = lease["spec"].get("holderIdentity") if lease else None
        if lease is None or identity != str(self._holder):
            taker = f"{_describe(identity)} has it now" if identity else "its Lease is gone"
            raise LockLost(
                f"This run has lost the lock on {self._subject} ({taker}), so it stops. Run again to finish."
            )
        self._next_check = Deadline(_CHECK_EVERY)
        return lease

    def _refuse_if_held(self, lease: Object) -> None:
        spec = lease["spec"]
        identity = spec.get("holderIdentity") or ""
        other = Holder.parse(identity)
        renewed = spec.get("renewTime") or spec.get("acquireTime") or lease["metadata"]["creationTimestamp"]
        expiry = parse_time(renewed) + spec.get("leaseDurationSeconds", MARGIN)
        if (
            not identity
            or other == self._holder
            or expiry < self._cluster.now()
            or (other and self._holder.outlived(other))
        ):
            return
        raise Locked(
            f"The pools are locked by another run: {_describe(identity)}, until {format_time(expiry)} unless it "
            "renews the lock. Wait for it to end; if it is dead, set muster_force_unlock=true.",
            _describe(identity),
        )

    def _write(self, lease: Object | None, seconds: int) -> bool:
        spec = {
            "holderIdentity": str(self._holder),
            "renewTime": format_time(self._cluster.now()).replace("Z", ".000000Z"),
            "leaseDurationSeconds": min(seconds + MARGIN, 2**31 - 1),
        }
        try:
            if lease:
                self._cluster.replace(self._path, {**lease, "spec": spec})
            else:
                create_in_system_namespace(self._cluster, "leases", {"metadata": {"name": self._name}, "spec": spec})
        except ApiError as error:
            if error.status == 409 or (lease and error.status == 404):
                return False
            raise
        return True


def _describe(identity: str) -> str:
    holder = Holder.parse(identity)
    return f"pid {holder.pid} on {holder.controller}" if holder else identity
