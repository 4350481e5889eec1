"""Frees etcd's space, and lifts its alarms."""

from __future__ import annotations

import re

from ..._clock import Deadline
from ..._errors import MusterError
from . import etcd, observation
from .context import API_SERVER
from .etcd import EtcdError

#: In seconds. Either may rewrite gigabytes.
_TIMEOUT = 600


def compact(address: str) -> None:
    """Drops every revision but the newest, as the API server does every five minutes while it can write."""
    try:
        etcd.call(address, "/v3/kv/compaction", {"revision": etcd.status(address).revision, "physical": True}, _TIMEOUT)
    except EtcdError as error:
        if "has been compacted" not in str(error):
            raise


def defragment(address: str, others: list[str]) -> None:
    """The member answers nobody meanwhile, so it must not lead."""
    if others:
        etcd.Etcd(others).move_leader_from(address)
    etcd.call(address, "/v3/maintenance/defragment", {}, _TIMEOUT)


def with_quota(manifest: str, quota: int) -> str:
    without = re.sub(r"(?m)^ *- --quota-backend-bytes=.*\n", "", manifest)
    return re.sub(r"(?m)^( *- )etcd\n", rf"\g<0>\1--quota-backend-bytes={quota}\n", without, count=1)


def refuse_if_still_full(addresses: list[str], quota: int) -> None:
    if (size := max(etcd.status(each).size for each in addresses)) > 0.95 * quota:
        raise MusterError(
            f"etcd takes no writes, and its data really is too large: {size >> 20} MiB after compacting, of a quota of "
            f"{quota >> 20} MiB. Delete objects, or raise quota-backend-bytes in "
            "muster_cluster.kubeadm_config.ClusterConfiguration.etcd.local.extraArgs, and run again."
        )


def disarm(address: str, kind: str) -> None:
    def lift(_cluster: etcd.Etcd) -> None:
        for alarm in etcd.call(address, "/v3/maintenance/alarm", {"action": "GET"}).get("alarms", ()):
            if alarm["alarm"] == kind:
                etcd.call(address, "/v3/maintenance/alarm", {**alarm, "action": "DEACTIVATE"})

    etcd.Etcd([address]).patiently(lift)
    # Or the next look would take the control plane for one that is down.
    for _attempt in Deadline(observation.PATIENCE).attempts():
        if observation.is_healthy(API_SERVER, address):
            return
