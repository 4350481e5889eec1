"""Runs the lab's commands, as root on a user's behalf."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from .._errors import MusterError


def search_path() -> str:
    """On Debian a user's PATH lacks root's programs, such as the iptables that podman runs, and sudo may keep it."""
    return f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"


def run(
    *command: object, stdin: str = "", timeout: int = 120, env: Mapping[str, str] | None = None, check: bool = True
) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    shown = " ".join(words).partition("\n")[0][:160]
    try:
        done = subprocess.run(
            words,
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            env={**os.environ, "PATH": search_path(), **(env or {})},
            check=False,
        )
    except OSError as error:
        raise MusterError(f"The lab needs {words[0]}, which cannot be run: {error.strerror}. Install it.") from None
    except subprocess.TimeoutExpired:
        raise MusterError(f"`{shown}` did not end in {timeout} s. Check the host's load, then run again.") from None
    if check and done.returncode:
        last_lines = "\n".join((done.stderr.strip() or done.stdout.strip()).splitlines()[-8:])
        raise MusterError(f"`{shown}` failed with exit code {done.returncode}:\n{last_lines}")
    return done


@contextmanager
def users_directory(directory: Path) -> Iterator[None]:
    """Makes the directory. What root then puts in it goes to the user in whose directory it lies."""
    chain = [directory, *directory.parents]
    depth = next(depth for depth, parent in enumerate(chain) if parent.exists())
    owner = chain[depth].stat()
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise MusterError(f"The lab cannot make {directory}: {error.strerror}. Name another directory.") from None
    try:
        yield
    finally:
        if os.geteuid() == 0 and owner.st_uid != 0:
            run("chown", "-hR", f"{owner.st_uid}:{owner.st_gid}", chain[max(depth - 1, 0)])
