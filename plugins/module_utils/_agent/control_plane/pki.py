"""The keys that a control plane's hosts share, and the certificates and kubeconfigs that each has of its own."""

from __future__ import annotations

import base64
import glob
import hashlib
import json
import os
import re
import shutil
import tempfile
import time
from collections.abc import Mapping

from ..._errors import MusterError
from .. import files, layout, system
from .kubeadm import Kubeadm
from .member_record import MemberRecord, write_private

CONFIG = os.path.dirname(layout.PKI)
ADMIN_KUBECONFIG = f"{CONFIG}/admin.conf"
_AUTHORITIES = ("ca", "front-proxy-ca", "etcd/ca")
_SHARED = (
    *(f"{layout.PKI}/{name}.{end}" for name in _AUTHORITIES for end in ("crt", "key")),
    *(f"{layout.PKI}/sa.key", f"{layout.PKI}/sa.pub", layout.ENCRYPTION),
)
_KUBECONFIGS = (ADMIN_KUBECONFIG, f"{CONFIG}/controller-manager.conf", f"{CONFIG}/scheduler.conf")


def create(record: MemberRecord, kubeadm: Kubeadm) -> None:
    """Makes a new cluster's keys."""
    _clear()
    kubeadm.phase("certs", "all")
    key = {"name": "key1", "secret": base64.b64encode(os.urandom(32)).decode()}
    secrets = {"resources": ["secrets"], "providers": [{"secretbox": {"keys": [key]}}, {"identity": {}}]}
    config = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration", "resources": [secrets]}
    write_private(layout.ENCRYPTION, json.dumps(config, indent=2))
    _note_shared(record)


def shared() -> dict[str, str]:
    found = {path: system.read(path) for path in _SHARED}
    for path in (path for path, text in found.items() if not text):
        raise MusterError(f"{path} is missing. Copy it from another control-plane host, or restore it from a backup.")
    return found


def receive(record: MemberRecord, texts: Mapping[str, str]) -> None:
    _clear()
    for path in _SHARED:
        write_private(path, texts[path])
    os.chmod(layout.CA, 0o644)
    _note_shared(record)


def _clear() -> None:
    """An earlier run may have been killed halfway through another set of keys."""
    shutil.rmtree(layout.PKI, ignore_errors=True)
    for path in (*_KUBECONFIGS, layout.CLIENT_PEM):
        files.discard(path)


def _note_shared(record: MemberRecord) -> None:
    for path in _SHARED:
        with open(path, "rb") as file:
            os.fsync(file.fileno())
    record.ca = hashlib.sha256(system.read(layout.CA).encode()).hexdigest()
    record.save()


def issue(record: MemberRecord, kubeadm: Kubeadm, names: list[object]) -> None:
    """Makes what the host lacks. The API server's certificate is made anew for other `names`, and it reloads that."""
    # kubeadm would make a new CA in place of one that is missing.
    shared()
    for key in set(glob.glob(f"{layout.PKI}/**/*.key", recursive=True)) - set(_SHARED):
        pair = (key, f"{key[:-4]}.crt")
        outdated = key == f"{layout.PKI}/apiserver.key" and record.certified != names
        if outdated or not os.path.exists(pair[1]):
            for path in pair[::-1]:
                files.discard(path)
    kubeadm.phase("certs", "all")
    record.certified = names
    record.save()
    missing = [path for path in (*_KUBECONFIGS, layout.CLIENT_PEM) if not os.path.exists(path)]
    if missing:
        with tempfile.TemporaryDirectory(dir="/run") as scratch:
            kubeadm.phase("kubeconfig", "all", f"--kubeconfig-dir={scratch}")
            for path in set(missing) & set(_KUBECONFIGS):
                write_private(path, system.read(f"{scratch}/{os.path.basename(path)}"))
            if layout.CLIENT_PEM in missing:
                _give_kubelet(system.read(f"{scratch}/kubelet.conf"))


def _give_kubelet(kubeconfig: str) -> None:
    """As a kubelet keeps a certificate that it asked for itself, so that it also renews this one."""
    encoded = re.findall(r"client-(?:certificate|key)-data: (\S+)", kubeconfig)
    path = f"{layout.CERT_DIR}/kubelet-client-{time.strftime('%Y-%m-%d-%H-%M-%S')}.pem"
    write_private(path, "".join(base64.b64decode(each).decode() for each in encoded))
    files.discard(layout.CLIENT_PEM)
    os.symlink(path, layout.CLIENT_PEM)
