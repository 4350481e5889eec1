"""Tries a backup and offers it to the controller, and makes etcd's data from one."""

from __future__ import annotations

import contextlib
import io
import os
import shutil
import tarfile
import tempfile
import time
from collections.abc import Iterator
from typing import Any

from ..._errors import MusterError
from .. import files, layout, system
from ..containers.runtime import Runtime
from . import archive, etcd, image_tags, one_off
from .archive import SNAPSHOT
from .context import Context
from .etcd_data import has_etcd_data
from .member_record import MemberRecord

#: Where an archive waits to be fetched. The ssh user may not be root, and must be able to read it.
_OUTBOX = "/var/tmp/muster-backup-"
#: In etcd's directory, how the folders begin that keep data which a restore has replaced, or which was corrupt.
REPLACED, CORRUPT = KEPT = ("before-restore-", "corrupt-")


@contextlib.contextmanager
def _scratch(data: str) -> Iterator[str]:
    """On etcd's own disk, so that a result can be moved into place."""
    folder = f"{data}/muster-scratch"
    shutil.rmtree(folder, ignore_errors=True)
    os.makedirs(data, mode=0o700, exist_ok=True)
    os.mkdir(folder, 0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _unpack(context: Context, image: str, folder: str, *flags: str) -> None:
    """From SNAPSHOT in the folder to `restored` beside it."""
    program = image_tags.restorer(image_tags.tag_of(image))
    command = [program, "snapshot", "restore", f"{folder}/{SNAPSHOT}", f"--data-dir={folder}/restored", *flags]
    for said in one_off.run(Runtime(context.endpoint), context.node_name, {image: command}, folder).values():
        raise MusterError(f"{program}, from {image}, cannot restore the snapshot: {said}")


def _check_room(folder: str, size: int) -> None:
    """The snapshot, its trial and the archive must not fill the disk of a running etcd."""
    needed, free = 3 * size + (256 << 20), shutil.disk_usage(folder).free
    if free < needed:
        raise MusterError(f"A backup needs {needed >> 20} MiB in {folder}, and {free >> 20} are free. Make room there.")


def back_up(context: Context, readers_folder: str) -> dict[str, Any]:
    """Returns where the archive is."""
    record = MemberRecord.load()
    data, size = record.fixed["etcd_data"], etcd.status(context.address).size
    discard_archives()
    for folder in (data, os.path.dirname(_OUTBOX)):
        _check_room(folder, size)

    def try_it(image: str) -> None:
        _unpack(context, image, scratch)
        shutil.rmtree(f"{scratch}/restored")

    with _scratch(data) as scratch, _offered(readers_folder) as path:
        archive.write(record, scratch, path, try_it)
    return {"path": path}


def offer(name: str, readers_folder: str) -> dict[str, Any]:
    """The same for one of the host's own snapshots."""
    discard_archives()
    with _offered(readers_folder) as path:
        shutil.copyfile(f"{layout.SNAPSHOTS}/{name}", path)
    return {"path": path}


@contextlib.contextmanager
def _offered(readers_folder: str) -> Iterator[str]:
    folder = tempfile.mkdtemp(prefix=_OUTBOX)
    try:
        yield f"{folder}/backup.tar.gz"
    except (OSError, MusterError):
        discard_archives()
        raise
    for path in (f"{folder}/backup.tar.gz", folder):
        os.chown(path, os.stat(readers_folder).st_uid, -1)


def discard_archives() -> None:
    for folder in system.matching(f"{_OUTBOX}*"):
        shutil.rmtree(folder, ignore_errors=True)


def set_aside(data: str, why: str = REPLACED) -> None:
    if os.path.isdir(f"{data}/member"):
        kept = tempfile.mkdtemp(prefix=f"{why}{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-", dir=data)
        os.rename(f"{data}/member", f"{kept}/member")


def restore(context: Context, image: str, path: str, digest: str, bump: int) -> None:
    """As the only member of a new etcd cluster, which shuts out the members of the old one."""
    data, peer = context.fixed["etcd_data"], etcd.peer_url(context.address)
    if has_etcd_data(data):
        raise MusterError(f"{data} has been given data since the restore stopped etcd. Run the restore again.")
    with _scratch(data) as folder:
        with tarfile.open(path) as opened:
            source = opened.extractfile(SNAPSHOT) or io.BytesIO()
            files.write(f"{folder}/{SNAPSHOT}", source, 0o600, digest)
        files.discard(path)
        _unpack(
            context,
            image,
            folder,
            f"--name={context.node_name}",
            f"--initial-cluster={context.node_name}={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster-token=restored-{context.restored}",
            # Or caches would go on serving objects that no longer exist.
            f"--bump-revision={bump}",
            "--mark-compacted",
        )
        os.rename(f"{folder}/restored/member", f"{data}/member")
