"""A control-plane host's own account of the cluster that it belongs to. It is what keeps a second from being made."""

from __future__ import annotations

import io
import json
import os
import re
from dataclasses import asdict, dataclass, field
from typing import Any

from ..._errors import MusterError
from .. import files, layout, probe, system
from ..model import Membership
from ..record import signature
from .request import API_SERVER

FORMAT = 1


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

    @classmethod
    def find(cls) -> MemberRecord | None:
        try:
            with open(layout.MEMBER_RECORD, encoding="utf-8") as file:
                stored = json.load(file)
            if stored.pop("format") > FORMAT:
                raise MusterError(f"{layout.MEMBER_RECORD} was written by a newer muster.kube. Upgrade the collection.")
            return cls(**stored)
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
        write_private(layout.MEMBER_RECORD, json.dumps({"format": FORMAT, **asdict(self)}))


def write_private(path: str, text: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    files.write(path, io.BytesIO(text.encode()), 0o600)


def manifest_path(component: str) -> str:
    return f"{layout.MANIFESTS}/{component}.yaml"


def has_etcd_data(directory: str) -> bool:
    return os.path.isdir(f"{directory}/member/wal")


def describe() -> Membership | None:
    record = MemberRecord.find()
    if record is None:
        return None
    # kubeadm may have upgraded it by hand since the last good one.
    manifest = system.read(manifest_path(API_SERVER)) or record.manifests.get(API_SERVER, "")
    version = re.search(r"^\s*image: \S+:v(\d+\.\d+\.\d+)", manifest, re.MULTILINE)
    same_kubeadm = os.path.exists(layout.KUBEADM) and record.kubeadm[:1] == [signature(layout.KUBEADM)]
    return Membership(
        cluster=record.cluster,
        address=record.address,
        ca=record.ca,
        members=record.members,
        fixed=record.fixed,
        etcd_has_run=record.etcd_has_run,
        applied=record.applied,
        version=version[1] if version else "",
        altered=[name for name, text in record.manifests.items() if system.read(manifest_path(name)) != text],
        kubeadm=record.kubeadm[1] if same_kubeadm else None,
        api_ready=probe.status(record.address, layout.API_PORT, "/readyz") == 200,
    )
