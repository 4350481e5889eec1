"""Finds what would turn swap on at the next boot. It reads files only, so it holds before a daemon-reload too."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from .. import layout, system

#: Services of the Debian family that make swap themselves.
_SERVICES = ("zramswap", "zram-config", "dphys-swapfile", "swapspace", "systemd-swap", "armbian-zram-config")
_ZRAM_GENERATOR = "/usr/lib/systemd/system-generators/zram-generator"
#: From the weakest.
_CONFIG_ROOTS = ("/usr/lib", "/usr/local/lib", "/etc", "/run")


class _Source(NamedTuple):
    kind: str
    name: str
    #: Masking any one of these keeps it off.
    units: list[str]


def at_boot(root: str = "") -> list[list[str]]:
    """The kind and name of each source of swap. `root` is where the host's files are."""

    def masked(unit: str) -> bool:
        return os.path.realpath(f"{root}{layout.UNITS}/{unit}") == os.devnull

    arguments = system.read(f"{root}/proc/cmdline").split()

    def turned_off(option: str) -> bool:
        return any(f"{option}={word}" in arguments for word in ("0", "no", "false", "off"))

    found = list(_enabled(root))
    found += [] if turned_off("systemd.swap") else _fstab(root)
    found += [] if turned_off("systemd.zram") else _zram(root)
    live = {(source.kind, source.name) for source in found if not any(map(masked, source.units))}
    return [list(source) for source in sorted(live)]


def fits_in_memory(root: str = "") -> bool:
    sizes = {name: int(size) for name, size in re.findall(r"(\w+): +(\d+)", system.read(f"{root}/proc/meminfo"))}
    return sizes.get("SwapTotal", 0) - sizes.get("SwapFree", 0) <= sizes.get("MemAvailable", 0)


def _unit_of(device: str) -> str:
    """As systemd names a line of fstab."""
    tag, equals, value = device.partition("=")
    path = f"/dev/disk/by-{tag.lower()}/" + value.strip("\"'") if equals else device
    path = re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path).strip("/")
    escaped = re.sub(rb"^\.|[^A-Za-z0-9:_./]", lambda byte: b"\\x%02x" % ord(byte[0]), path.encode())
    return escaped.decode().replace("/", "-") + ".swap"


def _fstab(root: str) -> Iterator[_Source]:
    for fields in map(str.split, system.read(f"{root}/etc/fstab").splitlines()):
        if fields[2:3] == ["swap"] and not fields[0].startswith("#"):
            choices = [option for option in "".join(fields[3:4]).split(",") if option in ("auto", "noauto")]
            if choices[-1:] != ["noauto"]:
                yield _Source("fstab", fields[0], [_unit_of(fields[0]), "swap.target"])


def _zram(root: str) -> Iterator[_Source]:
    if not os.path.exists(root + _ZRAM_GENERATOR):
        return
    # A file hides the weaker ones of its name, which is how an empty one in /etc turns the distribution's off.
    files = {
        os.path.basename(path): path
        for ending in ("", ".d/*.conf")
        for directory in _CONFIG_ROOTS
        for path in system.matching(f"{directory}/systemd/zram-generator.conf{ending}", root)
    }
    settings: dict[str, dict[str, str]] = {}
    for path in files.values():
        section: dict[str, str] = {}
        for line in map(str.strip, system.read(root + path).splitlines()):
            key, equals, value = line.partition("=")
            if line.startswith("["):
                section = settings.setdefault(line.strip("[]"), {}) if re.fullmatch(r"\[zram\d+\]", line) else {}
            elif equals:
                section[key.strip()] = value.strip()
    for device, given in settings.items():
        is_swap = not given.get("mount-point") and given.get("fs-type", "swap") == "swap"
        if is_swap and "0" not in (given.get("zram-size"), given.get("host-memory-limit")):
            units = [f"dev-{device}.swap", f"systemd-zram-setup@{device}.service", "swap.target"]
            yield _Source("zram", device, units)


def _enabled(root: str) -> Iterator[_Source]:
    """systemd itself enables a GPT partition of the swap type, under generator.late."""
    for directory in (layout.UNITS, "/run/systemd/generator.late"):
        for link in system.matching(f"{directory}/*.wants/*", root) + system.matching(
            f"{directory}/*.requires/*", root
        ):
            wanted_by, unit = link.split("/")[-2:]
            if unit.endswith(".swap") or unit.removesuffix(".service") in _SERVICES:
                # Removing a package leaves its link behind.
                target = os.readlink(root + link) if os.path.islink(root + link) else link
                if os.path.exists(root + os.path.join(os.path.dirname(link), target)):
                    yield _Source("unit", unit, [unit, wanted_by.rpartition(".")[0]])
