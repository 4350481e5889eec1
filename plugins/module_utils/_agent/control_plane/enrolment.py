"""Makes a host one of the cluster's: its record, and kubeadm."""

from __future__ import annotations

import json
import os
from typing import Any

from .. import layout
from ..record import signature
from . import manifests, pki, trials
from .context import COMPONENTS, Context
from .etcd_data import has_etcd_data
from .kubeadm import Kubeadm
from .member_record import MemberRecord, write_private


def enrol(context: Context, *, unproven: bool = False, restoring: bool = False) -> MemberRecord:
    """Claims the host for the cluster, before anything of that is on it."""
    record = MemberRecord.find() or MemberRecord("", "", {}, {})
    if not (record.applied and has_etcd_data(context.fixed["etcd_data"])):
        record.cluster, record.address, record.fixed = context.cluster, context.address, context.fixed
        record.members, record.generation = context.members, context.generation
        record.adopted, record.restored = context.adopted, context.restored
        record.applied, record.unproven, record.restoring = {}, unproven, restoring
        record.save()
    if context.kubeadm:
        _install_kubeadm(context, context.kubeadm, record)
        record.save()
    return record


def adopt(context: Context, ca: str | None, applied: dict[str, Any]) -> None:
    """For a host that kubeadm made. What runs there becomes its last good manifests.

    Every API server must have the proxy's address in its certificate before any kubelet goes through a proxy.
    """
    record = MemberRecord(context.cluster, context.address, context.members, context.fixed, ca, etcd_has_run=True)
    record.generation, record.adopted, record.restored = context.generation, context.adopted, context.restored
    record.applied, record.manifests = applied, {name: manifests.read(name) for name in COMPONENTS}
    _install_kubeadm(context, str(context.kubeadm), record)
    pki.issue(record, Kubeadm(applied), certified(context, applied), "")


def _install_kubeadm(context: Context, digest: str, record: MemberRecord) -> None:
    os.makedirs(layout.BIN_DIR, exist_ok=True)
    trials.unpack_kubeadm(context, digest, layout.KUBEADM)
    record.kubeadm = [signature(layout.KUBEADM), digest]


def certified(context: Context, documents: dict[str, Any]) -> list[object]:
    """All that the names in the API server's certificate follow from."""
    cluster = documents["ClusterConfiguration"]
    return [cluster["apiServer"]["certSANs"], cluster["networking"], context.address, context.node_name]


def write_what_kubeadm_reads(context: Context) -> None:
    """Its kubelet phases write these, and `kubeadm upgrade` by hand needs them. Our kubelet reads neither."""
    endpoint, home = context.endpoint, layout.KUBELET_HOME
    flags = f'KUBELET_KUBEADM_ARGS="--hostname-override={context.node_name} --container-runtime-endpoint={endpoint}"\n'
    config = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
    texts = {
        f"{home}/kubeadm-flags.env": flags,
        f"{home}/instance-config.yaml": json.dumps({**config, "containerRuntimeEndpoint": endpoint}),
    }
    for path, text in texts.items():
        # An adopted kubelet's own flags are there, and it needs them again if its takeover is rolled back.
        if not (context.adopted and os.path.exists(path)):
            write_private(path, text)
