"""Keeps ssh from compressing files that are gzipped already."""

from __future__ import annotations

import contextlib
import secrets
import shlex
from collections.abc import Iterator

from ansible.plugins.connection import ConnectionBase

#: Below this size, a second login costs more than it saves.
WORTHWHILE = 8 << 20


@contextlib.contextmanager
def uncompressed(connection: ConnectionBase, size: int) -> Iterator[None]:
    """Ansible runs ssh with -C, which holds a transfer to about 30 MB/s and a whole core of the controller.

    A shared connection keeps its compression, so this opens another. A user who names the control socket may
    have logged in by hand, and keeps that one.
    """
    given = connection.get_option("ssh_args") if connection.transport == "ssh" else ""
    words = shlex.split(given or "")
    if size < WORTHWHILE or "-C" not in words or connection.get_option("control_path"):
        yield
        return
    connection.set_option("ssh_args", shlex.join(word for word in words if word != "-C"))
    connection.set_option("control_path", f"%(directory)s/{secrets.token_hex(5)}")
    try:
        yield
    finally:
        connection.set_option("ssh_args", given)
        connection.set_option("control_path", "")
