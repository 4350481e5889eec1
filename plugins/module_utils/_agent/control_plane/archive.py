"""Writes a backup's archive from this host's etcd and keys. The host's own timer runs this too."""

from __future__ import annotations

import hashlib
import io
import json
import tarfile
import time
from collections.abc import Callable

from . import etcd, manifests, pki
from .context import API_SERVER, ETCD
from .member_record import MemberRecord

FORMAT = 1
#: An archive's entries. The host's files lie under FILES by their paths.
INDEX, SNAPSHOT, FILES = "backup.json", "etcd.db", "files"


def name_of(cluster: str, taken: float) -> str:
    """Without its ending."""
    return f"{cluster}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(taken))}"


def write(record: MemberRecord, scratch: str, path: str, try_it: Callable[[str], None] | None = None) -> int:
    """Returns its time. `try_it` is given etcd's image, once SNAPSHOT is in the scratch folder."""
    status, texts = etcd.status(record.address), pki.shared(record.applied)
    running = {name: manifests.read(name) or record.manifests[name] for name in (ETCD, API_SERVER)}
    digest, taken = etcd.save_snapshot(record.address, f"{scratch}/{SNAPSHOT}"), int(time.time())
    if try_it:
        try_it(manifests.image(running[ETCD]))
    index = {
        "format": FORMAT,
        **{key: getattr(record, key) for key in ("cluster", "ca", "members", "fixed", "adopted")},
        "time": taken,
        "version": manifests.tag(running[API_SERVER]),
        "etcd_version": manifests.tag(running[ETCD]),
        "revision": status.revision,
        "nodes": etcd.node_names(record.address),
        "kubeadm": record.applied,
        "sha256": {
            SNAPSHOT: digest,
            **{FILES + name: hashlib.sha256(text.encode()).hexdigest() for name, text in texts.items()},
        },
    }
    entries = {INDEX: json.dumps(index, indent=2), **{FILES + name: text for name, text in texts.items()}}
    with tarfile.open(path, "x:gz", compresslevel=1) as archive:
        for name, text in entries.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode, entry.mtime = len(text.encode()), 0o600, taken
            archive.addfile(entry, io.BytesIO(text.encode()))
        archive.add(f"{scratch}/{SNAPSHOT}", SNAPSHOT)
    return taken
