"""Runs a credential plugin, and passes on what it asks of the user while it waits."""

from __future__ import annotations

import os
import re
import selectors
import subprocess
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..._secrets import Secrets

TIMEOUT = 60
#: For a plugin that has shown the user something, such as an address to log in at.
LOGIN_TIMEOUT = 180
#: Text is shown once the plugin has paused this long, since a prompt need not end in a line break.
_PAUSE = 0.25
_MOST_OUTPUT = 1 << 20


@dataclass(frozen=True)
class Ended:
    #: None if it was killed after `allowed` seconds.
    code: int | None
    allowed: float
    stdout: bytes
    stderr: str
    #: How much of stderr the user has seen.
    shown: int


def printable(text: str) -> str:
    """Without anything that a terminal would obey."""
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text).strip()


def _display() -> Any:
    """Ansible's terminal. Only the controller has it loaded: a real module has no way to reach the user."""
    module = sys.modules.get("ansible.utils.display")
    return module.Display() if module else None


def show(text: str) -> None:
    if printable(text) and (display := _display()):
        display.display(printable(text), stderr=True)


def run(argv: list[str], environment: Mapping[str, str], secrets: Secrets) -> Ended:
    """Ends when the plugin does, even if a browser that it opened still holds its pipes."""
    pipe = subprocess.PIPE
    stdout, stderr = bytearray(), bytearray()
    began = heard = time.monotonic()
    allowed, shown = TIMEOUT, 0
    process = subprocess.Popen(argv, env=environment, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe)
    with process, selectors.DefaultSelector() as pipes:
        try:
            for stream, kept in ((process.stdout, stdout), (process.stderr, stderr)):
                if stream:
                    pipes.register(stream, selectors.EVENT_READ, kept)
            while True:
                code = process.poll()
                if _read(pipes, 0 if code is not None else 0.05 if pipes.get_map() else 0.002):
                    heard = time.monotonic()
                elif code is not None:
                    break
                elif time.monotonic() - heard > _PAUSE and (new := stderr.decode(errors="replace")[shown:]):
                    show(secrets.scrub(new))
                    shown += len(new)
                    allowed = LOGIN_TIMEOUT if _display() else TIMEOUT
                if time.monotonic() - began > allowed:
                    break
        finally:
            process.kill()
    return Ended(code, allowed, bytes(stdout), stderr.decode(errors="replace"), shown)


def _read(pipes: selectors.BaseSelector, timeout: float) -> bool:
    """False if nothing came."""
    ready = pipes.select(timeout)
    for key, _events in ready:
        chunk = os.read(key.fd, 1 << 16)
        if not chunk:
            pipes.unregister(key.fileobj)
        elif len(key.data) < _MOST_OUTPUT:
            key.data.extend(chunk)
    return bool(ready)
