"""The keys that a control plane's hosts share, and the certificates and kubeconfigs that each has of its own."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import re
import tempfile
import time
from collections.abc import Iterator, Mapping
from typing import Any

from ..._clock import Deadline
from ..._errors import MusterError
from .. import files, layout, system
from ..checks import probe
from .context import validity_period_of
from .kubeadm import Kubeadm
from .member_record import MemberRecord, write_private

CONFIG = os.path.dirname(layout.PKI)
ADMIN_KUBECONFIG, SUPER_ADMIN_KUBECONFIG = f"{CONFIG}/admin.conf", f"{CONFIG}/super-admin.conf"
_AUTHORITIES = ("ca", "front-proxy-ca", "etcd/ca")
_SHARED = (
    *(f"{layout.PKI}/{name}.{end}" for name in _AUTHORITIES for end in ("crt", "key")),
    *(f"{layout.PKI}/sa.key", f"{layout.PKI}/sa.pub"),
)
_OWN = (
    *("apiserver", "apiserver-etcd-client", "apiserver-kubelet-client", "front-proxy-client"),
    *("etcd/server", "etcd/peer", "etcd/healthcheck-client"),
)
AUTHORITIES = tuple(f"{layout.PKI}/{name}.crt" for name in _AUTHORITIES)
CERTIFICATES = (*AUTHORITIES, *(f"{layout.PKI}/{name}.crt" for name in _OWN))
KUBECONFIGS = (ADMIN_KUBECONFIG, f"{CONFIG}/controller-manager.conf", f"{CONFIG}/scheduler.conf")
OWN_FILES = (*(f"{layout.PKI}/{name}.{end}" for name in _OWN for end in ("crt", "key")), *KUBECONFIGS)
SERVING_KEY = f"{layout.PKI}/ca-serving.key"
#: Shared too, where they exist.
_OPTIONAL = (layout.ENCRYPTION, layout.ROTATION, layout.SIGNING_CA, layout.SERVING_CA, SERVING_KEY)
_RELOAD_TIMEOUT = 70
#: Flags whose files are each host's own.
_NOT_SHARED = ("audit-log-path", "log-file", "tls-cert-file", "tls-private-key-file")


def create(record: MemberRecord, kubeadm: Kubeadm) -> None:
    """Makes a new cluster's keys."""
    clear()
    kubeadm.phase("certs", "all")
    make_encryption_key()
    _note_shared(record)


def make_encryption_key() -> None:
    if not os.path.exists(layout.ENCRYPTION):
        key = {"name": "key1", "secret": base64.b64encode(os.urandom(32)).decode()}
        secrets = {"resources": ["secrets"], "providers": [{"secretbox": {"keys": [key]}}, {"identity": {}}]}
        config = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration", "resources": [secrets]}
        write_private(layout.ENCRYPTION, json.dumps(config, indent=2))


def take_encryption_key(text: str) -> None:
    """An API server writes with the first provider, and reads with any."""
    write_private(layout.ENCRYPTION, text)
    config = json.loads(text)
    config["resources"][0]["providers"].reverse()
    write_private(layout.DECRYPTION, json.dumps(config, indent=2))


def _named_files(documents: Mapping[str, Any]) -> Iterator[str]:
    """The files that the servers' flags name, such as an adopted cluster's encryption keys."""
    for component in ("apiServer", "controllerManager", "scheduler"):
        for flag in documents.get("ClusterConfiguration", {}).get(component, {}).get("extraArgs", []):
            path = flag["value"]
            is_own = flag["name"] in _NOT_SHARED or os.path.splitext(path)[0] in (
                f"{layout.PKI}/{each}" for each in _OWN
            )
            if path.startswith("/") and os.path.isfile(path) and not is_own and path not in KUBECONFIGS:
                yield path


def shared(documents: Mapping[str, Any]) -> dict[str, str]:
    """The text of every file that the hosts have in common, by path."""
    found = {path: system.read(path) for path in _SHARED}
    for path in (path for path, text in found.items() if not text):
        raise MusterError(f"{path} is missing. Copy it from another control-plane host, or restore it from a backup.")
    more = [*_named_files(documents), *filter(os.path.exists, _OPTIONAL)]
    return {**found, **{path: system.read(path) for path in more}}


def receive(record: MemberRecord, texts: Mapping[str, str]) -> None:
    """A host that has the cluster's keys already gets only the files that it lacks, unless it has missed a rotation."""
    is_behind = bool(texts) and texts.get(layout.ROTATION, "") != system.read(layout.ROTATION)
    afresh = not record.ca or record.restoring or is_behind
    if afresh:
        clear()
    for path, text in texts.items():
        if not os.path.exists(path) or (afresh and path.startswith(f"{CONFIG}/")):
            write_private(path, text)
    if afresh:
        os.chmod(layout.CA, 0o644)
        _note_shared(record)


def clear() -> None:
    """An earlier run may have been killed halfway through another set of keys."""
    for path in (*_SHARED, *_OPTIONAL, *OWN_FILES, layout.DECRYPTION, SUPER_ADMIN_KUBECONFIG, layout.CLIENT_PEM):
        files.discard(path)


def _note_shared(record: MemberRecord) -> None:
    for path in _SHARED:
        with open(path, "rb") as file:
            os.fsync(file.fileno())
    rotation = json.loads(system.read(layout.ROTATION) or "{}")
    record.ca = rotation.get("identity") or hashlib.sha256(system.read(layout.CA).encode()).hexdigest()
    record.save()


def issue(record: MemberRecord, kubeadm: Kubeadm, names: list[object], endpoint: str) -> None:
    """Makes what the host lacks. The API server's certificate is made anew for other `names`, and it reloads that."""
    # kubeadm would make a new CA in place of one that is missing.
    shared({})
    due = [name for name in _OWN if not all(os.path.exists(f"{layout.PKI}/{name}.{end}") for end in ("crt", "key"))]
    if record.certified != names:
        _issue_certificates(kubeadm, list(dict.fromkeys(["apiserver", *due])))
        _await_reload(record.address)
    elif due:
        _issue_certificates(kubeadm, due)
    record.certified = names
    record.save()
    missing = [path for path in (*KUBECONFIGS, layout.CLIENT_PEM) if not os.path.exists(path)]
    if endpoint and f"https://{endpoint}" not in system.read(ADMIN_KUBECONFIG):
        missing.append(ADMIN_KUBECONFIG)
    _issue_kubeconfigs(kubeadm, missing)


def reissue(record: MemberRecord, kubeadm: Kubeadm) -> None:
    """All of the host's own, from the CAs that sign now."""
    _issue_certificates(kubeadm, list(_OWN))
    _await_reload(record.address)
    _issue_kubeconfigs(kubeadm, [*KUBECONFIGS, layout.CLIENT_PEM])
    files.discard(SUPER_ADMIN_KUBECONFIG)


def _issue_certificates(kubeadm: Kubeadm, names: list[str]) -> None:
    """Halfway through a rotation, pods may not know the new CA yet, so the API server's comes from the old one."""
    apart = [name for name in names if name == "apiserver" and os.path.exists(layout.SERVING_CA)]
    if others := [name for name in names if name not in apart]:
        _issue_from({}, kubeadm, others)
    if apart:
        _issue_from({layout.CA: layout.SERVING_CA, f"{layout.PKI}/ca.key": SERVING_KEY}, kubeadm, apart)


def _issue_from(stand_ins: Mapping[str, str], kubeadm: Kubeadm, names: list[str]) -> None:
    """Made elsewhere and then moved, so that a server which restarts meanwhile is never without one."""
    with tempfile.TemporaryDirectory(dir="/run") as scratch:
        os.mkdir(f"{scratch}/etcd")
        for path in _SHARED:
            os.symlink(stand_ins.get(path, path), scratch + path[len(layout.PKI) :])
        kubeadm.with_settings(certificatesDir=scratch).phase("certs", "all")
        for name in names:
            for end in ("key", "crt"):
                write_private(f"{layout.PKI}/{name}.{end}", system.read(f"{scratch}/{name}.{end}"))


def _await_reload(address: str) -> None:
    """An API server notices new files at once, or else within a minute. One that is down has nothing to reload."""
    wanted = "".join(system.read(f"{layout.PKI}/apiserver.crt").split())
    for _attempt in Deadline(_RELOAD_TIMEOUT).attempts(longest=0.5):
        if probe.certificate(address, layout.API_PORT) in (None, wanted):
            return


def _issue_kubeconfigs(kubeadm: Kubeadm, paths: list[str]) -> None:
    if paths:
        with tempfile.TemporaryDirectory(dir="/run") as scratch:
            kubeadm.phase("kubeconfig", "all", f"--kubeconfig-dir={scratch}")
            for path in set(paths) & set(KUBECONFIGS):
                write_private(path, _with_every_ca(system.read(f"{scratch}/{os.path.basename(path)}")))
            if layout.CLIENT_PEM in paths:
                _give_kubelet(system.read(f"{scratch}/kubelet.conf"))


def renew(record: MemberRecord, kubeadm: Kubeadm) -> None:
    """All but the CAs. etcd reads its new ones for each connection; the other servers and the kubelet must restart."""
    record.restart_due = True
    record.save()
    if os.path.exists(layout.SIGNING_CA):
        reissue(record, kubeadm)
    else:
        kubeadm.run("certs", "renew", "all")
        _issue_kubeconfigs(kubeadm, [layout.CLIENT_PEM])


def trusting(kubeconfig: str, ca: str) -> str:
    """The text of one of kubeadm's kubeconfigs, with other CAs."""
    return re.sub(r"(?<=certificate-authority-data: )\S+", base64.b64encode(ca.encode()).decode(), kubeconfig)


def _with_every_ca(kubeconfig: str) -> str:
    """kubeadm puts in only the first."""
    return trusting(kubeconfig, system.read(layout.CA))


def have_kubeconfigs_trust_the_cas() -> None:
    for path in KUBECONFIGS:
        write_private(path, _with_every_ca(system.read(path)))


def administrators_kubeconfig(documents: Mapping[str, Any], name: str) -> str:
    period = validity_period_of(documents)
    flags = (f"--client-name={name}", "--org=kubeadm:cluster-admins", f"--validity-period={period}")
    return _with_every_ca(Kubeadm(documents).run("kubeconfig", "user", *flags))


def _give_kubelet(kubeconfig: str) -> None:
    """As a kubelet keeps a certificate that it asked for itself, so that it also renews this one."""
    encoded = re.findall(r"client-(?:certificate|key)-data: (\S+)", kubeconfig)
    path = f"{layout.CERT_DIR}/kubelet-client-{time.strftime('%Y-%m-%d-%H-%M-%S')}.pem"
    write_private(path, "".join(base64.b64decode(each).decode() for each in encoded))
    files.discard(layout.CLIENT_PEM)
    os.symlink(path, layout.CLIENT_PEM)
