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
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from .. import _certificates as certificates
from .._agent import layout
from .._agent.control_plane.archive import FILES, FORMAT, INDEX, SNAPSHOT, name_of
from .._errors import InputError, MusterError
from .._values import Version, listed
from . import age
from .config.table import Backups
from .declaration import BackupArchive
from .private_files import make_folder

#: Ends the name of a backup that a run took by itself. These are pruned apart, so that retries push out no others.
BEFORE_A_CHANGE = "-before-change"
LATEST = "latest"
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


def read(plain: Path, option: str, known_as: Path | None = None) -> tuple[BackupArchive, dict[str, str]]:
    """Checks all of it. Also returns the text of the hosts' shared files, keys included, by path."""
    texts, digests, path = {}, {}, known_as or plain
    try:
        with _entries(plain) as entries:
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
            trusts=certificates.lineage(files[layout.CA]),
            rotation=json.loads(files.get(layout.ROTATION, "{}")).get("number", 0),
            authorities=tuple(certificates.names(files[layout.CA])),
            file=plain,
            release=Version.parse(index["version"], option),
            snapshot_digest=index["sha256"][SNAPSHOT],
            **{key: index[key] for key in kept},
        )
    except _DAMAGE as error:
        cause = "it is cut short" if isinstance(error, EOFError) else getattr(error, "strerror", None) or error
        raise InputError(option, f"{path} is not a whole backup ({cause}). Name another.") from None
    return archive, files


def is_named_like_one(name: str, cluster: str, kind: str = f"({BEFORE_A_CHANGE})?") -> bool:
    """`kind` is a pattern for the end of the name. One that is encrypted has the beginning of its CA's digest there."""
    ending = rf"(\.tar\.gz|-[0-9a-f]{{8}}\.tar\.gz\{age.SUFFIX})"
    return bool(re.fullmatch(rf"{re.escape(cluster)}-\d{{8}}T\d{{6}}Z{kind}{ending}", name))


def of_cluster(directory: Path, cluster: str, kind: str = f"({BEFORE_A_CHANGE})?") -> list[Path]:
    """Oldest first."""
    return sorted(path for path in directory.glob(f"{cluster}-*") if is_named_like_one(path.name, cluster, kind))


def choose(wanted: str, cluster: str, directory: Path, on_hosts: Mapping[str, Sequence[str]]) -> tuple[str, str]:
    """The host that has the backup, or "" for the controller, and its name. `wanted` is a name, or LATEST."""
    found = [("", path.name) for path in of_cluster(directory, cluster)]
    found += [(host, name) for host in sorted(on_hosts) for name in on_hosts[host] if is_named_like_one(name, cluster)]
    found.sort(key=lambda each: each[1], reverse=True)
    for host, name in found:
        if wanted in (LATEST, name):
            return host, name
    there = f"Name one of these: {listed((name for _host, name in found), 5)}." if found else "Name an archive's path."
    raise InputError("muster_backup", f"neither {directory} nor a control-plane host has the backup {wanted}. {there}")


def _ca_of(path: Path) -> str | None:
    """It tells clusters of one name apart, such as a lost one and the empty one that was built in its place."""
    if path.suffix == age.SUFFIX:
        return path.name.rpartition("-")[2][:8]
    with contextlib.suppress(*_DAMAGE), tarfile.open(path, "r|gz") as archive:
        if (first := archive.next()) and (index := archive.extractfile(first)):
            return str(json.loads(index.read(_LONGEST_TEXT))["ca"])[:8]
    return None


def newest_time(directory: Path, cluster: str) -> float:
    """Of those that no change called for."""
    return max((path.stat().st_mtime for path in of_cluster(directory, cluster, "")), default=0)


def store(
    fetch: Callable[[Path], object], directory: Path, cluster: str, kind: str, settings: Backups, scratch: Path
) -> Path:
    """`fetch` writes the archive to a path. Nothing is pruned until that has been read back whole.

    One that is to be encrypted is in clear only as the file `scratch`, since the directory may be on another machine.
    """
    ending = f".tar.gz{age.SUFFIX if settings.encrypt_to else ''}"
    make_folder(directory, f"{cluster}-*T*Z*{ending}", f".{cluster}-*.partial")
    for leftover in directory.glob(f".{cluster}-*.partial"):
        # Another cluster's name may begin with this one's.
        if re.fullmatch(r"\w+\.partial", leftover.name.removeprefix(f".{cluster}-")):
            leftover.unlink()
    descriptor, name = tempfile.mkstemp(prefix=f".{cluster}-", suffix=".partial", dir=directory)
    draft = Path(name)
    plain = scratch if settings.encrypt_to else draft
    try:
        fetch(plain)
        try:
            archive, _files = read(plain, "the backup")
        except InputError:
            raise MusterError(
                f"The backup was damaged on its way to {plain.parent}. Check its disk, and run again."
            ) from None
        if settings.encrypt_to:
            age.encrypt(plain, draft, settings.encrypt_to)
            ending = f"-{archive.ca[:8]}{ending}"
        os.chmod(draft, 0o600)
        os.fsync(descriptor)
        os.replace(draft, final := directory / f"{name_of(cluster, archive.time)}{kind}{ending}")
    finally:
        os.close(descriptor)
        for path in (draft, plain):
            path.unlink(missing_ok=True)
    own = [path for path in of_cluster(directory, cluster, kind) if path != final and _ca_of(path) == archive.ca[:8]]
    for old in own[: 1 - settings.keep or None]:
        old.unlink()
    return final
