"""Tells a program that is slow to start from one that is stuck: the first is busy, and the second sleeps."""

from __future__ import annotations

from .. import system

#: They are busy while a pod starts. containerd is left out, since asking it about the pod makes it so.
POD_STARTERS = ("kubelet", "containerd-shim", "runc")
#: The kernel cuts a program's name to this length.
_NAME_LENGTH = 15


def is_busy(pid: int) -> bool:
    """Whether one of its threads runs, or waits for a processor or a disk."""
    threads = map(system.read, system.matching(f"/proc/{pid}/task/*/stat"))
    return any(stat.rpartition(") ")[2].startswith(("R", "D")) for stat in threads)


def any_busy(*programs: str) -> bool:
    names = {program[:_NAME_LENGTH] for program in programs}
    return any(
        # runc adds its stage after a colon.
        system.read(path).strip().partition(":")[0] in names and is_busy(int(path.split("/")[2]))
        for path in system.matching("/proc/[0-9]*/comm")
    )
