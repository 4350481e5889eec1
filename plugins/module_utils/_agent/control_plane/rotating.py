"""A host's part in a rotation. The controller works out the files of each stage; see _control_plane/rotation.py."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping

from .. import files, layout, system
from ..model import HeldRotation
from . import pki
from .kubeadm import Kubeadm
from .member_record import MemberRecord, write_private

_SIGNING_FLAG = "signing-cert-file="


def held() -> HeldRotation | None:
    """Without any key."""
    if not (text := system.read(layout.ROTATION)):
        return None
    stored = json.loads(text)
    old, new = (stored[each].get(layout.CA, "") for each in ("old", "new"))
    return HeldRotation(number=stored["number"], kinds=stored["kinds"], stage=stored["stage"], old_ca=old, new_ca=new)


def take(record: MemberRecord, kubeadm: Kubeadm, texts: Mapping[str, str], *, reissues: bool, restarts: bool) -> None:
    """An empty text deletes its file. What the host had is kept until the change is confirmed."""
    record.last_good = record.last_good or {"applied": record.applied, "manifests": dict(record.manifests)}
    record.last_good.setdefault("keys", {path: system.read(path) for path in (*texts, *pki.OWN_FILES)})
    record.restart_due |= restarts
    record.save()
    write(texts)
    if reissues:
        pki.reissue(record, kubeadm)
    pki.have_kubeconfigs_trust_the_cas()


def write(texts: Mapping[str, str]) -> None:
    for path, text in texts.items():
        if text:
            write_private(path, text)
        else:
            files.discard(path)
    os.chmod(layout.CA, 0o644)


def note(stage: int, *, is_last: bool = False) -> None:
    """After the last, the keys that were replaced are forgotten."""
    stored = {**json.loads(system.read(layout.ROTATION)), "stage": stage}
    write_private(layout.ROTATION, json.dumps({**stored, **({"old": {}, "new": {}} if is_last else {})}))


def with_the_signing_ca(manifest: str) -> str:
    """The controller manager refuses to sign from a file that holds two CAs."""
    old, new = (layout.CA, layout.SIGNING_CA) if os.path.exists(layout.SIGNING_CA) else (layout.SIGNING_CA, layout.CA)
    return manifest.replace(_SIGNING_FLAG + old, _SIGNING_FLAG + new)
