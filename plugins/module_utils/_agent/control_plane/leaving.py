"""Takes a host out of the control plane: out of etcd first, and then all that it holds of the cluster."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Callable, Mapping

from .. import apply, files, layout, system
from ..containers.runtime import Runtime
from ..record import locked
from . import manifests, observation, pki, snapshots
from .context import COMPONENTS, ETCD, Context
from .etcd import Etcd
from .member_record import MemberRecord
from .static_pods import StaticPods


def _pods(context: Context) -> StaticPods:
    return StaticPods(Runtime(context.endpoint), context.node_name, context.address, good={})


def remove_member(context: Context, address: str, ready: Mapping[str, list[str]]) -> None:
    staying = [each for each in context.members.values() if each != address]
    cluster = Etcd(staying)
    if not any(member.address == address for member in cluster.patiently(Etcd.members)):
        return
    observation.insist_on_quorum("remove", address, staying, ready)
    cluster.move_leader_from(address)
    if address == context.address:
        # Its clients then go to the other API servers, and do not hang on one that has lost its etcd.
        _pods(context).stop(COMPONENTS[1:])
        observation.insist_on_quorum("remove", address, staying, ready)
    cluster.remove(address)


def stop_for_a_restore(context: Context) -> None:
    """The record comes first, so that no other run takes what is left for a cluster."""
    record = MemberRecord.find()
    if record is None:
        return
    record.restoring = True
    record.save()
    # etcd goes first, or the API server would take itself out of the Service `kubernetes` as it stops. A node whose
    # kube-proxy pod is not in the backup would keep the emptied nftables chain, and its pods would lose that Service.
    _pods(context).remove(ETCD)
    _pods(context).remove(*reversed(COMPONENTS[1:]))
    snapshots.set_aside(record.fixed["etcd_data"])
    record.applied, record.manifests, record.last_good, record.restart_due = {}, {}, None, False
    record.save()


def set_corrupt_data_aside(context: Context) -> None:
    _pods(context).remove(*reversed(COMPONENTS))
    snapshots.set_aside(MemberRecord.load().fixed["etcd_data"], snapshots.CORRUPT)


def blank(context: Context, warn: Callable[[str], None], *, keep_data: bool, everything: bool) -> None:
    """The record goes last, so that a run that is killed finds the host again."""
    with locked():
        record = MemberRecord.find()
        if record:
            for name in COMPONENTS:
                files.discard(manifests.path(name))
            if Runtime(context.endpoint).name():
                _pods(context).remove(ETCD)
    if context.change.goal == "absent":
        apply.carry_out(context.change, warn)
    if record is None:
        return
    data = record.fixed["etcd_data"]
    if keep_data:
        snapshots.set_aside(data)
    kept = [name for why in snapshots.KEPT for name in system.matching(f"/{why}*", data)] if everything else []
    # The kubelet role has saved the files of kubeadm's that it replaced, such as the CA's certificate.
    originals = layout.ORIGINALS + pki.CONFIG
    secret = (layout.API_SERVER_FILES, layout.PKI, originals, *(() if keep_data else (layout.SNAPSHOTS,)))
    for folder in (f"{data}/member", *(data + name for name in kept), *secret):
        if os.path.exists(folder):
            shutil.rmtree(folder)
    pki.clear()
    for path in (layout.KUBEADM, f"{layout.KUBELET_HOME}/instance-config.yaml", layout.MEMBER_RECORD):
        files.discard(path)
    for folder in (data, layout.MANIFESTS, pki.CONFIG, os.path.dirname(originals), layout.ORIGINALS, layout.STATE_DIR):
        with contextlib.suppress(OSError):
            os.rmdir(folder)
