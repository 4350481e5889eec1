"""Writes a file whole or not at all, and opens those that the controller has sent."""

from __future__ import annotations

import base64
import contextlib
import gzip
import hashlib
import io
import os
import shutil
import tarfile
from collections.abc import Iterator
from typing import IO

from .._errors import MusterError
from . import layout
from .model import HostChange

BUNDLE = "bundle.tar"


@contextlib.contextmanager
def packed(change: HostChange, digest: str) -> Iterator[IO[bytes]]:
    """A gzipped file that the controller sent: ahead of the change, alone, or in the bundle of small files."""
    for directory in (layout.STAGED, change.staging):
        if os.path.exists(os.path.join(directory, digest)):
            with open(os.path.join(directory, digest), "rb") as file:
                yield file
            return
    with tarfile.open(os.path.join(change.staging, BUNDLE)) as bundle:
        yield bundle.extractfile(digest) or io.BytesIO()


@contextlib.contextmanager
def payload(change: HostChange, digest: str) -> Iterator[io.BufferedIOBase]:
    """What the controller sent under this digest, inline or gzipped."""
    if digest in change.contents:
        yield io.BytesIO(base64.b64decode(change.contents[digest]))
    else:
        with packed(change, digest) as file:
            yield gzip.GzipFile(fileobj=file)


def _beside(path: str) -> str:
    """The kubelet and containerd both pass over a hidden name with this ending."""
    return os.path.join(os.path.dirname(path), f".{os.path.basename(path)}.muster-new")


def discard(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def write(path: str, source: io.BufferedIOBase | IO[bytes], mode: int, digest: str | None = None) -> None:
    fresh, actual = _beside(path), hashlib.sha256()
    discard(fresh)
    try:
        with os.fdopen(os.open(fresh, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            while chunk := source.read(1 << 20):
                actual.update(chunk)
                file.write(chunk)
            os.fchmod(file.fileno(), mode)
            os.fchown(file.fileno(), os.geteuid(), os.getegid())
            file.flush()
            os.fsync(file.fileno())
        if digest not in (None, actual.hexdigest()):
            raise MusterError(f"{path} was damaged on its way to the host. Run again.")
        os.replace(fresh, path)
    finally:
        discard(fresh)


def keep(path: str, copy_path: str) -> None:
    """Copies the file, atomically. Files are only ever replaced, never rewritten, so a hard link will do."""
    os.makedirs(os.path.dirname(copy_path), exist_ok=True)
    fresh = _beside(copy_path)
    discard(fresh)
    try:
        os.link(path, fresh, follow_symlinks=False)
    except OSError:
        shutil.copy2(path, fresh, follow_symlinks=False)
    os.replace(fresh, copy_path)
    # Renaming a link onto another link to the same file leaves both.
    discard(fresh)
