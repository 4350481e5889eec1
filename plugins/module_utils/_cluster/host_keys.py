"""Holds ssh to the host key that a created machine first showed. The record has the key, and ssh reads a copy."""

from __future__ import annotations

import os
import shlex
import time
from collections.abc import Callable
from pathlib import Path

from .._cache import IN_USE, cache_directory


def _file(machine: str) -> Path:
    return cache_directory() / "known_hosts" / machine


def known(machine: str) -> str:
    """Empty until this controller has seen the key."""
    return " ".join(_file(machine).read_text().split()[1:3]) if _file(machine).exists() else ""


def ssh_variables(machine: str, key: str, ssh_args: str) -> dict[str, str]:
    """ssh takes the first value that it is given for an option, and Ansible gives `ssh_args` first."""
    file = _file(machine)
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if key and key != known(machine):
        draft = file.with_name(f"{machine}.{os.getpid()}")
        draft.write_text(f"{machine} {key}\n")
        draft.replace(file)
    options = {
        "HostKeyAlias": machine,
        "UserKnownHostsFile": '"' + str(file).replace("%", "%%") + '"',
        "GlobalKnownHostsFile": os.devnull,
        "StrictHostKeyChecking": "yes" if known(machine) else "accept-new",
        **dict.fromkeys(("UpdateHostKeys", "HashKnownHosts", "CheckHostIP"), "no"),
    }
    words = shlex.join(word for name, value in options.items() for word in ("-o", f"{name}={value}"))
    # A cloud gives a new machine the address of one that has gone, whose connection may still be open.
    return {"ansible_ssh_args": f"{words} {ssh_args}", "ansible_control_path": f"%(directory)s/muster-{machine[-12:]}"}


def forget(is_gone: Callable[[str], bool]) -> None:
    for file in (cache_directory() / "known_hosts").glob("*"):
        if is_gone(file.name) and file.stat().st_mtime < time.time() - IN_USE:
            file.unlink(missing_ok=True)
