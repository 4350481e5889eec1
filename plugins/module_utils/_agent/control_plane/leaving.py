"""Takes a host out of the control plane: out of etcd first, and then all that it holds of the cluster."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Callable

from .. import apply, files, layout, system
from ..containers.runtime import Runtime
from ..model import HostChange
from ..record import locked
from . import manifests, observation, pki, snapshots
from .etcd import Etcd
from .member_record import MemberRecord
from .request import COMPONENTS, ETCD, MemberRequest
from .static_pods import StaticPods


def _pods(request: MemberRequest) -> StaticPods:
    return StaticPods(Runtime(request.endpoint), request.node_name, request.address, good={})


def remove_member(request: MemberRequest) -> None:
    """The member that leaves is this host, or one that cannot be reached."""
    address = request.arguments["leaving"]
    staying = [each for each in request.members.values() if each != address]
    cluster = Etcd(staying)
    if not any(member.address == address for member in cluster.patiently(Etcd.members)):
        return
    observation.insist_on_quorum("remove", address, staying, request.arguments["ready"])
    cluster.move_leader_from(address)
    if address == request.address:
        # Its clients then go to the other API servers, and do not hang on one that has lost its etcd.
        _pods(request).stop(COMPONENTS[1:])
        observation.insist_on_quorum("remove", address, staying, request.arguments["ready"])
    cluster.remove(address)


def stop_for_a_restore(request: MemberRequest) -> None:
    """The record comes first, so that no other run takes what is left for a cluster."""
    record = MemberRecord.find()
    if record is None:
        return
    record.restoring = True
    record.save()
    _pods(request).remove(*reversed(COMPONENTS))
    snapshots.set_aside(record.fixed["etcd_data"])
    record.applied, record.manifests, record.last_good, record.restart_due = {}, {}, None, False
    record.save()


def blank(request: MemberRequest, warn: Callable[[str], None]) -> None:
    """The record goes last, so that a run that is killed finds the host again."""
    with locked():
        record = MemberRecord.find()
        if record:
            for name in COMPONENTS:
                files.discard(manifests.path(name))
            if Runtime(request.endpoint).name():
                _pods(request).remove(ETCD)
    if request.change:
        apply.carry_out(HostChange(**request.change), warn)
    if record is None:
        return
    data = record.fixed["etcd_data"]
    if request.arguments.get("keep_data"):
        snapshots.set_aside(data)
    kept = system.matching(f"/{snapshots.KEPT}*", data) if request.arguments.get("everything") else []
    # The kubelet role has saved the files of kubeadm's that it replaced, such as the CA's certificate.
    originals = layout.ORIGINALS + pki.CONFIG
    for folder in (f"{data}/member", *(data + name for name in kept), layout.API_SERVER_FILES, layout.PKI, originals):
        if os.path.exists(folder):
            shutil.rmtree(folder)
    pki.clear()
    for path in (layout.KUBEADM, f"{layout.KUBELET_HOME}/instance-config.yaml", layout.MEMBER_RECORD):
        files.discard(path)
    for folder in (data, layout.MANIFESTS, pki.CONFIG, os.path.dirname(originals), layout.ORIGINALS, layout.STATE_DIR):
        with contextlib.suppress(OSError):
            os.rmdir(folder)
