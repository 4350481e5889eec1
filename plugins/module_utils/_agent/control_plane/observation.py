"""How a control-plane host and its fellow members are. None of this changes anything."""

from __future__ import annotations

import base64
import contextlib
import re
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

from ..._clock import Deadline
from ..._errors import MusterError
from .. import layout, system
from ..checks import probe
from ..model import EtcdMember, Observation
from . import etcd, manifests, pki, quorum
from .context import API_SERVER, COMPONENTS, ETCD
from .etcd import EtcdError, ListedMember
from .local_api import LocalApi
from .member_record import MemberRecord

_PORTS = dict(zip(COMPONENTS[1:], (layout.API_PORT, 10257, 10259)))
_CERTIFICATE = r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----"
_USUAL_QUOTA = 2 << 30
#: An election, or a server that has only just restarted, is over within this many seconds.
PATIENCE = 30


def is_healthy(component: str, address: str) -> bool:
    """Of another host, only etcd and the API server can be asked."""
    if component == ETCD:
        return etcd.is_healthy(address)
    where, path = (address, "/readyz") if component == API_SERVER else ("127.0.0.1", "/healthz")
    return probe.status(where, _PORTS[component], path) == 200


def _is_of_use(component: str, address: str) -> bool:
    """An API server that does not know its own administrator can only be mended as one that is down is: over ssh."""
    if not is_healthy(component, address):
        return False
    return component != API_SERVER or LocalApi.as_administrator(address).call("GET", "/api").status != 401


def observe() -> Observation | None:
    """None unless the host is in a control plane, ours or kubeadm's."""
    record = MemberRecord.find()
    # kubeadm may have upgraded it by hand since the last good ones.
    texts = {name: manifests.read(name) or (record.manifests.get(name, "") if record else "") for name in COMPONENTS}
    address = record.address if record else manifests.flag(texts[API_SERVER], "advertise-address")
    if not address:
        return None
    quota = manifests.flag(texts[ETCD], "quota-backend-bytes")
    with ThreadPoolExecutor() as workers:
        healthy = workers.map(lambda name: _is_of_use(name, address), COMPONENTS)
        members, status = _members(address)
        return Observation(
            address=address,
            tags={name: manifests.tag(text) for name, text in texts.items() if text},
            ready=[name for name, is_ready in zip(COMPONENTS, healthy) if is_ready],
            members=members,
            cluster_id=status.cluster_id,
            alarms=status.alarms,
            corrupt=_corrupt(address, status),
            size=status.size,
            size_in_use=status.size_in_use,
            quota=(int(quota) if quota.isdecimal() else 0) or _USUAL_QUOTA,
            certificates=_certificates(),
        )


def _members(address: str) -> tuple[list[EtcdMember], etcd.Status]:
    """As the etcd at that address lists them, which it can also do with no quorum."""

    def describe(member: ListedMember) -> EtcdMember:
        up = [name for name in (ETCD, API_SERVER) if is_healthy(name, member.address)]
        return EtcdMember(
            name=member.name, address=member.address, learner=member.learner, leader=member.id == status.leader, up=up
        )

    with contextlib.suppress(EtcdError), ThreadPoolExecutor() as workers:
        status = etcd.status(address)
        return list(workers.map(describe, etcd.members(address, linearizable=etcd.is_healthy(address)))), status
    return [], etcd.Status()


def _corrupt(address: str, status: etcd.Status) -> list[str]:
    named = [member for member, alarm in status.raised if alarm == quorum.CORRUPT]
    known = {each.id: each.address for each in etcd.members(address, linearizable=False)} if named else {}
    return [known.get(member, "") for member in named]


def _certificates() -> dict[str, str]:
    """By the file's path. No key comes with them."""
    texts = {path: system.read(path) for path in (*pki.CERTIFICATES, layout.CLIENT_PEM)}
    for path in pki.KUBECONFIGS:
        encoded = re.findall(r"client-certificate-data: (\S+)", system.read(path))
        texts[path] = base64.b64decode("".join(encoded[:1])).decode(errors="replace")
    return {path: found[0] for path, text in texts.items() if (found := re.search(_CERTIFICATE, text))}


def insist_on_quorum(action: quorum.Action, address: str, ask: Iterable[str], ready: Mapping[str, list[str]]) -> None:
    """The last look before acting. `ask` holds the addresses of members, and `ready` is as for quorum.seats."""
    objection = None
    for _attempt in Deadline(PATIENCE).attempts(first=1):
        source = next((each for each in ask if etcd.is_healthy(each)), None)
        members, status = _members(source) if source else ([], etcd.Status())
        if not (objection := quorum.objection(quorum.seats(members, ready), status.alarms, action, address)):
            return
    raise MusterError(f"It is not safe now, because {objection}. Bring the control plane back to health first.")
