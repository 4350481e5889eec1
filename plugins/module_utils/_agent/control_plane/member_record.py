"""A control-plane host's own account of the cluster that it belongs to. It is what keeps a second from being made."""

from __future__ import annotations

import io
import json
import os
from dataclasses import asdict, dataclass, field
from typing import Any

from ..._errors import MusterError
from ..._formats import Formats
from .. import files, layout
from ..model import Membership
from ..record import signature
from . import manifests

#: Format 2 only adds keys, each with a default.
FORMATS = Formats({1: dict})


@dataclass
class MemberRecord:
    """`Membership` says what the fields mean."""

    cluster: str
    address: str
    members: dict[str, str]
    fixed: dict[str, Any]
    ca: str | None = None
    etcd_has_run: bool = False
    applied: dict[str, Any] = field(default_factory=dict)
    #: The last good manifest of each static pod.
    manifests: dict[str, str] = field(default_factory=dict)
    #: What the API server's certificate was issued for.
    certified: list[Any] = field(default_factory=list)
    #: The installed kubeadm's stat and digest.
    kubeadm: list[str] = field(default_factory=list)
    generation: int = 0
    unproven: bool = False
    restart_due: bool = False
    #: `applied` and `manifests` as they were, while a change awaits confirmation.
    last_good: dict[str, Any] | None = None
    adopted: dict[str, Any] = field(default_factory=dict)
    restored: int = 0
    restoring: bool = False

    @classmethod
    def find(cls) -> MemberRecord | None:
        try:
            with open(layout.MEMBER_RECORD, encoding="utf-8") as file:
                stored = json.load(file)
            written = stored.pop("format")
            if written > FORMATS.newest:
                raise MusterError(f"{layout.MEMBER_RECORD} was written by a newer muster.kube. Upgrade the collection.")
            return cls(**FORMATS.migrate(stored, written))
        except FileNotFoundError:
            return None
        except (ValueError, TypeError, KeyError, AttributeError):
            raise MusterError(
                f"{layout.MEMBER_RECORD}, this host's record of its cluster, is damaged. Restore it from a backup."
            ) from None

    @classmethod
    def load(cls) -> MemberRecord:
        record = cls.find()
        if record is None:
            raise MusterError(f"{layout.MEMBER_RECORD} was removed during this run. Run again.")
        return record

    def save(self) -> None:
        os.makedirs(layout.STATE_DIR, mode=0o700, exist_ok=True)
        write_private(layout.MEMBER_RECORD, json.dumps({"format": FORMATS.newest, **asdict(self)}))


def write_private(path: str, text: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    files.write(path, io.BytesIO(text.encode()), 0o600)


def describe() -> Membership | None:
    record = MemberRecord.find()
    if record is None:
        return None
    same_kubeadm = os.path.exists(layout.KUBEADM) and record.kubeadm[:1] == [signature(layout.KUBEADM)]
    return Membership(
        cluster=record.cluster,
        address=record.address,
        ca=record.ca,
        members=record.members,
        fixed=record.fixed,
        etcd_has_run=record.etcd_has_run,
        applied=record.applied,
        altered=[name for name, text in record.manifests.items() if manifests.read(name) != text],
        kubeadm=record.kubeadm[1] if same_kubeadm else None,
        generation=record.generation,
        unproven=record.unproven,
        restart_due=record.restart_due,
        unconfirmed=record.last_good is not None,
        adopted=record.adopted,
        restored=record.restored,
        restoring=record.restoring,
    )
