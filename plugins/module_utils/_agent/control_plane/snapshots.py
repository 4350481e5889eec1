"""Writes a backup's archive from this host's etcd, and makes etcd's data from one."""

from __future__ import annotations

import contextlib
import hashlib
import io
import json
import os
import shutil
import tarfile
import tempfile
import time
from collections.abc import Iterator
from typing import Any

from ..._errors import MusterError
from .. import files, system
from ..containers.runtime import Runtime
from . import etcd, image_tags, manifests, one_off, pki
from .context import API_SERVER, ETCD, Context
from .etcd_data import has_etcd_data
from .member_record import MemberRecord

FORMAT = 1
#: An archive's entries. The host's files lie under FILES by their paths.
INDEX, SNAPSHOT, FILES = "backup.json", "etcd.db", "files"
#: Where an archive waits to be fetched. The ssh user may not be root, and must be able to read it.
_OUTBOX = "/var/tmp/muster-backup-"
#: In etcd's directory, where data is kept that a restore has replaced.
KEPT = "before-restore-"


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
    record, status = MemberRecord.load(), etcd.status(context.address)
    data = record.fixed["etcd_data"]
    running = {name: manifests.read(name) or record.manifests[name] for name in (ETCD, API_SERVER)}
    discard_archives()
    for folder in (data, os.path.dirname(_OUTBOX)):
        _check_room(folder, status.size)
    texts = pki.shared(record.applied)
    with _scratch(data) as folder:
        digest = etcd.save_snapshot(context.address, f"{folder}/{SNAPSHOT}")
        _unpack(context, manifests.image(running[ETCD]), folder)
        shutil.rmtree(f"{folder}/restored")
        index = {
            "format": FORMAT,
            **{key: getattr(record, key) for key in ("cluster", "ca", "members", "fixed", "adopted")},
            "time": int(time.time()),
            "version": manifests.tag(running[API_SERVER]),
            "etcd_version": manifests.tag(running[ETCD]),
            "revision": status.revision,
            "nodes": etcd.node_names(context.address),
            "kubeadm": record.applied,
            "sha256": {
                SNAPSHOT: digest,
                **{FILES + path: hashlib.sha256(text.encode()).hexdigest() for path, text in texts.items()},
            },
        }
        entries = {INDEX: json.dumps(index, indent=2), **{FILES + path: text for path, text in texts.items()}}
        archive = f"{tempfile.mkdtemp(prefix=_OUTBOX)}/backup.tar.gz"
        try:
            _pack(archive, entries, f"{folder}/{SNAPSHOT}")
        except OSError:
            discard_archives()
            raise
    reader = os.stat(readers_folder).st_uid
    for path in (archive, os.path.dirname(archive)):
        os.chown(path, reader, -1)
    return {"path": archive}


def _pack(path: str, texts: dict[str, str], snapshot: str) -> None:
    with tarfile.open(path, "x:gz", compresslevel=1) as archive:
        for name, text in texts.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode, entry.mtime = len(text.encode()), 0o600, int(time.time())
            archive.addfile(entry, io.BytesIO(text.encode()))
        archive.add(snapshot, SNAPSHOT)


def discard_archives() -> None:
    for folder in system.matching(f"{_OUTBOX}*"):
        shutil.rmtree(folder, ignore_errors=True)


def set_aside(data: str) -> None:
    if os.path.isdir(f"{data}/member"):
        kept = tempfile.mkdtemp(prefix=f"{KEPT}{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-", dir=data)
        os.rename(f"{data}/member", f"{kept}/member")


def restore(context: Context, image: str, path: str, digest: str, bump: int) -> None:
    """As the only member of a new etcd cluster, which shuts out the members of the old one."""
    data, peer = context.fixed["etcd_data"], etcd.peer_url(context.address)
    if has_etcd_data(data):
        raise MusterError(f"{data} has been given data since the restore stopped etcd. Run the restore again.")
    with _scratch(data) as folder:
        with tarfile.open(path) as archive:
            source = archive.extractfile(SNAPSHOT) or io.BytesIO()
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
