"""Backups on the controller: their names, their checks and their pruning. No archive is ever held in memory."""

from __future__ import annotations

import contextlib
import gzip
import hashlib
import json
import os
import re
import tarfile
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from .. import _certificates as certificates
from .._agent import layout
from .._agent.control_plane.snapshots import FILES, FORMAT, INDEX, SNAPSHOT
from .._errors import InputError, MusterError
from .._values import Version
from .declaration import BackupArchive
from .private_files import make_folder

#: Ends the name of a backup that a run took by itself. These are pruned apart, so that retries push out no others.
BEFORE_A_CHANGE = "-before-change"
_LONGEST_TEXT = 16 << 20
_CHUNK = 1 << 20
_DAMAGE = (OSError, EOFError, zlib.error, tarfile.TarError, ValueError, KeyError, TypeError, AttributeError)


@contextlib.contextmanager
def _entries(path: Path) -> Iterator[Iterator[tuple[str, IO[bytes]]]]:
    with gzip.open(path) as unzipped, tarfile.open(fileobj=unzipped, mode="r|") as archive:
        yield ((entry.name, file) for entry in archive if entry.isfile() and (file := archive.extractfile(entry)))
        # gzip's own checksum is at the very end.
        while unzipped.read(_CHUNK):
            pass


def read(path: Path, option: str) -> tuple[BackupArchive, dict[str, str]]:
    """Checks all of it. Also returns the text of the hosts' shared files, keys included, by path."""
    texts, digests = {}, {}
    try:
        with _entries(path) as entries:
            for name, file in entries:
                digest = hashlib.sha256(head := file.read(_CHUNK if name == SNAPSHOT else _LONGEST_TEXT))
                while chunk := file.read(_CHUNK):
                    digest.update(chunk)
                digests[name] = digest.hexdigest()
                texts[name] = "" if name == SNAPSHOT else head.decode()
                if INDEX not in texts:
                    raise ValueError("it is not a backup of muster.kube")
        index = json.loads(texts[INDEX])
        if index["format"] > FORMAT:
            raise InputError(option, f"{path} was written by a newer muster.kube. Upgrade the collection.")
        for name in (name for name, wanted in index["sha256"].items() if digests.get(name) != wanted):
            raise ValueError(f"{name} is missing or has changed")
        files = {name.removeprefix(FILES): texts[name] for name in index["sha256"] if name != SNAPSHOT}
        kept = ("cluster", "ca", "time", "etcd_version", "revision", "members", "nodes", "fixed", "adopted", "kubeadm")
        archive = BackupArchive(
            path,
            ca_text=files[layout.CA],
            trusts=frozenset(certificates.blocks(files[layout.CA])),
            release=Version.parse(index["version"], option),
            snapshot_digest=index["sha256"][SNAPSHOT],
            **{key: index[key] for key in kept},
        )
    except _DAMAGE as error:
        cause = "it is cut short" if isinstance(error, EOFError) else getattr(error, "strerror", None) or error
        raise InputError(option, f"{path} is not a whole backup ({cause}). Name another.") from None
    return archive, files


def of_cluster(directory: Path, cluster: str, kind: str = f"({BEFORE_A_CHANGE})?") -> list[Path]:
    """Oldest first. `kind` is a pattern for the end of the name."""
    pattern = re.compile(rf"{re.escape(cluster)}-\d{{8}}T\d{{6}}Z{kind}\.tar\.gz")
    return sorted(path for path in directory.glob(f"{cluster}-*") if pattern.fullmatch(path.name))


def _ca_of(path: Path) -> str | None:
    """It tells clusters of one name apart, such as a lost one and the empty one that was built in its place."""
    with contextlib.suppress(*_DAMAGE), tarfile.open(path, "r|gz") as archive:
        if (first := archive.next()) and (index := archive.extractfile(first)):
            return str(json.loads(index.read(_LONGEST_TEXT))["ca"])
    return None


def newest_time(directory: Path, cluster: str) -> float:
    """Of those that no change called for."""
    return max((path.stat().st_mtime for path in of_cluster(directory, cluster, "")), default=0)


def store(fetch: Callable[[Path], object], directory: Path, cluster: str, kind: str, keep: int) -> Path:
    """`fetch` writes the archive to a path. Nothing is pruned until that has been read back whole."""
    make_folder(directory, f"{cluster}-*T*Z*.tar.gz", f".{cluster}-*.partial")
    for leftover in directory.glob(f".{cluster}-*.partial"):
        # Another cluster's name may begin with this one's.
        if re.fullmatch(r"\w+\.partial", leftover.name.removeprefix(f".{cluster}-")):
            leftover.unlink()
    descriptor, draft = tempfile.mkstemp(prefix=f".{cluster}-", suffix=".partial", dir=directory)
    try:
        fetch(Path(draft))
        os.chmod(draft, 0o600)
        os.fsync(descriptor)
        try:
            archive, _files = read(Path(draft), "the backup")
        except InputError:
            raise MusterError(
                f"The backup was damaged on its way to {directory}. Check its disk, and run again."
            ) from None
        final = directory / f"{cluster}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(archive.time))}{kind}.tar.gz"
        os.replace(draft, final)
    finally:
        os.close(descriptor)
        Path(draft).unlink(missing_ok=True)
    own = [path for path in of_cluster(directory, cluster, kind) if path != final and _ca_of(path) == archive.ca]
    for old in own[: 1 - keep or None]:
        old.unlink()
    return final
