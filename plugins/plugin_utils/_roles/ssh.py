"""Where the roles depart from Ansible's ssh settings."""

from __future__ import annotations

import contextlib
import re
import secrets
import shlex
import subprocess
from collections.abc import Iterator

from ansible.plugins.connection import ConnectionBase

from ...module_utils._control_plane.snapshot import Login
from ...module_utils._host.parts import digest_of

#: Below this size, a second login costs more than it saves.
WORTHWHILE = 8 << 20
_OURS = "%(directory)s/muster-"


def _may_log_in(connection: ConnectionBase) -> bool:
    """A user who names the control socket may have logged in by hand, and keeps that one."""
    return connection.transport == "ssh" and (connection.get_option("control_path") or _OURS).startswith(_OURS)


def notice_a_silent_host(connection: ConnectionBase) -> None:
    """By itself ssh waits a quarter of an hour, or for ever, for a host that dies while it is connected.

    It takes the first value that it is given, so the user's own still count. A shared connection keeps the settings
    of whoever opened it, so the roles share one among themselves.
    """
    if connection.transport == "ssh":
        given = connection.get_option("ssh_common_args") or ""
        connection.set_option("ssh_common_args", f"{given} -o ServerAliveInterval=15 -o ServerAliveCountMax=3")
    if _may_log_in(connection):
        login = [str(connection.get_option(option)) for option in ("host", "port", "remote_user")]
        connection.set_option("control_path", _OURS + digest_of(login)[:10])


def login_of(connection: ConnectionBase) -> Login:
    if connection.transport != "ssh":
        return Login()
    host = str(connection.get_option("host") or connection._play_context.remote_addr)
    # These reach ssh from Ansible's memory, which a command in a kubeconfig cannot use.
    if connection._play_context.password or any(map(connection.get_option, ("password", "private_key"))):
        return Login(host)
    built = connection._build_command(connection.get_option("ssh_executable"), "ssh")  # type: ignore[attr-defined]
    program, *options = (word.decode() for word in built if not re.fullmatch(rb"-v+", word))
    names = []
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        # ansible_host may be an alias from ssh's own config.
        shown = subprocess.run([program, *options, "-G", host], input=b"", capture_output=True, timeout=10, check=True)
        names = re.findall(r"^hostname (\S+)", shown.stdout.decode(errors="replace"), re.MULTILINE)
    return Login(names[0] if names else host, (program, "-o", "BatchMode=yes", *options, host))


@contextlib.contextmanager
def uncompressed(connection: ConnectionBase, size: int) -> Iterator[None]:
    """For files that are gzipped already.

    Ansible runs ssh with -C, which holds a transfer to about 30 MB/s and a whole core of the controller.
    """
    given = connection.get_option("ssh_args") if _may_log_in(connection) else ""
    words = shlex.split(given or "")
    if size < WORTHWHILE or "-C" not in words:
        yield
        return
    shared = connection.get_option("control_path")
    connection.set_option("ssh_args", shlex.join(word for word in words if word != "-C"))
    connection.set_option("control_path", f"%(directory)s/{secrets.token_hex(5)}")
    try:
        yield
    finally:
        connection.set_option("ssh_args", given)
        connection.set_option("control_path", shared)
