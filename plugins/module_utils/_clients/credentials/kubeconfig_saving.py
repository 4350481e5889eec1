"""Changes a kubeconfig that other processes read and change at the same time."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..._clock import Deadline
from ..._processes import take_lock
from .kubeconfig_yaml import render

#: kubectl holds its lock only while it writes, so one that stays this long was left by a kubectl that died.
KUBECTL_LOCK_PATIENCE = 3
#: Free space that is proven before a token is spent, beyond the file's own size.
_ROOM = 64 << 10


def is_writable(file: Path) -> bool:
    try:
        space = os.statvfs(file)
        free = (space.f_bfree if os.geteuid() == 0 else space.f_bavail) * space.f_frsize
        # Some file systems report no size at all.
        has_room = not space.f_blocks or free >= file.stat().st_size + _ROOM
    except OSError:
        return False
    return file.is_file() and os.access(file, os.W_OK) and has_room


@contextlib.contextmanager
def exclusively(file: Path, timeout: float) -> Iterator[None]:
    """Keeps our other processes out. The lock is on the directory, which lasts while the file is replaced."""
    directory = os.open(file.resolve().parent, os.O_RDONLY)
    try:
        if not take_lock(directory, timeout):
            raise TimeoutError(f"another process has kept it locked for {timeout} s")
        yield
    finally:
        os.close(directory)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C and its like take effect afterwards. Python lets only the main thread arrange that."""
    signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    in_main = threading.current_thread() is threading.main_thread()
    held: list[int] = []
    handlers = {each: signal.signal(each, lambda number, _: held.append(number)) for each in signals if in_main}
    try:
        yield
    finally:
        for each, handler in handlers.items():
            signal.signal(each, signal.SIG_DFL if handler is None else handler)
        for number in held:
            signal.raise_signal(number)


@contextlib.contextmanager
def kubectl_lock(file: Path) -> Iterator[None]:
    """The file that kubectl creates while it writes. Failing to get it never stops us from saving."""
    lock, ours = Path(f"{file}.lock"), False
    with contextlib.suppress(OSError):
        for _attempt in Deadline(KUBECTL_LOCK_PATIENCE).attempts(first=0.02):
            with contextlib.suppress(FileExistsError):
                lock.touch(0o600, exist_ok=False)
                ours = True
                break
    try:
        yield
    finally:
        if ours:
            lock.unlink(missing_ok=True)


def write_document(file: Path, document: dict[str, Any]) -> None:
    """Keeps the file's links, owner and mode. As when kubectl writes it, its comments go."""
    target = file.resolve()
    old = target.read_bytes()
    content = render(document, like=old)
    if target.stat().st_nlink == 1:
        # This fails for a file that is mounted into a container, is another user's, or lies in a closed directory.
        with contextlib.suppress(OSError):
            _replace(target, content)
            return
    with target.open("r+b", buffering=0) as stream:
        # One write that covers all of the old text, so that the file is never empty or half old.
        stream.write(content.ljust(len(old), b"\n"))
        stream.truncate(len(content))
        os.fsync(stream.fileno())


def _replace(target: Path, content: bytes) -> None:
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with open(descriptor, "wb") as stream:
            owner = target.stat()
            os.fchown(descriptor, owner.st_uid, owner.st_gid)
            shutil.copystat(target, name)
            stream.write(content)
            stream.flush()
            os.fsync(descriptor)
        os.replace(name, target)
    finally:
        Path(name).unlink(missing_ok=True)
