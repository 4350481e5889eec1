"""Takes out of a kubelet's way what the machine had before: swap, and the remains of another pod network."""

from __future__ import annotations

import os

from .._errors import MusterError
from . import layout, system
from .inspection import machine, swap

#: The runtimes load no file with this ending.
_ASIDE = ".before-muster"


def turn_swap_off() -> None:
    if machine.is_container():
        raise MusterError("Swap belongs to the host of this container. Set kubelet_config.failSwapOn: false.")
    if services := [name for _kind, name in swap.at_boot() if name.endswith(".service")]:
        system.run("systemctl", "stop", *services, timeout=600)
    system.run("swapoff", "--all", timeout=600)


def set_aside(paths: list[str]) -> None:
    for path in filter(os.path.lexists, paths):
        os.replace(path, path + _ASIDE)


def put_back() -> None:
    """Unless something newer has taken the name."""
    for path in system.matching(f"{layout.CNI_CONFIG}/*{_ASIDE}"):
        if not os.path.lexists(path.removesuffix(_ASIDE)):
            os.rename(path, path.removesuffix(_ASIDE))


def delete_links(names: list[str]) -> None:
    for name in names:
        if os.path.exists(f"/sys/class/net/{name}"):
            system.run("ip", "link", "delete", name)
