"""etcd's membership, status and snapshots, through its JSON gateway."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import http.client
import json
import os
import re
import ssl
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import urlsplit

from ..._clock import Deadline
from ..._errors import MusterError
from .. import layout

T = TypeVar("T")

CLIENT_PORT, PEER_PORT = 2379, 2380
#: etcd refuses to change its members until all have been connected for 5 s, and an election may come on top.
PATIENCE = 90


class EtcdError(MusterError):
    """etcd did not answer, or refused."""


@dataclass(frozen=True)
class ListedMember:
    id: str
    #: Empty until it has started.
    name: str
    peer_url: str
    learner: bool

    @property
    def address(self) -> str:
        return urlsplit(self.peer_url).hostname or ""


def peer_url(address: str) -> str:
    return f"https://{address}:{PEER_PORT}"


@dataclass(frozen=True)
class Status:
    cluster_id: str = ""
    #: The id of the leader.
    leader: str = ""
    revision: int = 0
    size: int = 0
    size_in_use: int = 0
    #: The id of a member and the name of an alarm, for each that is raised.
    raised: list[tuple[str, str]] = field(default_factory=list)

    @property
    def alarms(self) -> list[str]:
        return sorted({name for _member, name in self.raised})


@contextlib.contextmanager
def _reply(
    address: str, path: str, body: Mapping[str, Any] | None, timeout: float
) -> Iterator[http.client.HTTPResponse]:
    context, pki = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), f"{layout.PKI}/etcd"
    connection = http.client.HTTPSConnection(address, CLIENT_PORT, timeout=timeout, context=context)
    try:
        context.load_verify_locations(f"{pki}/ca.crt")
        context.load_cert_chain(f"{pki}/healthcheck-client.crt", f"{pki}/healthcheck-client.key")
        connection.request("GET" if body is None else "POST", path, None if body is None else json.dumps(body))
        reply = connection.getresponse()
        if reply.status != 200:
            answer = dict(json.loads(reply.read()))
            raise EtcdError(f"etcd at {address} says: {answer.get('message') or answer.get('reason') or reply.status}")
        yield reply
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise EtcdError(f"etcd at {address} does not answer ({getattr(error, 'strerror', None) or error})") from None
    finally:
        connection.close()


def call(address: str, path: str, body: Mapping[str, Any] | None = None, timeout: float = 10) -> dict[str, Any]:
    with _reply(address, path, body, timeout) as reply:
        return dict(json.loads(reply.read()))


def is_healthy(address: str) -> bool:
    """It has a leader, and can read through a quorum. A full database shows among the alarms."""
    try:
        return call(address, "/health?exclude=NOSPACE", timeout=5).get("health") == "true"
    except EtcdError:
        return False


def status(address: str) -> Status:
    said = call(address, "/v3/maintenance/status", {})
    raised = re.findall(r"(?:memberID:\s*(\d+)\s+)?alarm:\s*(\w+)", ";".join(said.get("errors", ())))
    header, sizes = said["header"], (int(said["dbSize"]), int(said["dbSizeInUse"]))
    return Status(header["cluster_id"], said.get("leader", ""), int(header["revision"]), *sizes, raised=raised)


def cluster_version(address: str) -> str:
    """Such as 3.5.0. It rises once every member runs the next minor, and from then on none can go back."""
    return str(call(address, "/version")["etcdcluster"])


def members(address: str, *, linearizable: bool = True) -> list[ListedMember]:
    return [
        ListedMember(str(each["ID"]), each.get("name", ""), each["peerURLs"][0], bool(each.get("isLearner")))
        for each in call(address, "/v3/cluster/member/list", {"linearizable": linearizable})["members"]
    ]


def node_names(address: str) -> list[str]:
    """From etcd's own keys, since a backup must not need an API server."""
    start, end = (base64.b64encode(key).decode() for key in (b"/registry/minions/", b"/registry/minions0"))
    found = call(address, "/v3/kv/range", {"key": start, "range_end": end, "keys_only": True, "serializable": True})
    return [base64.b64decode(each["key"]).decode().rpartition("/")[2] for each in found.get("kvs", [])]


def save_snapshot(address: str, path: str) -> str:
    """Returns the file's digest. etcd sends it in pieces, one on each line, and last a digest of the others."""
    digest, is_whole = hashlib.sha256(), False
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        for piece in _snapshot_pieces(address):
            is_whole = piece == digest.digest()
            digest.update(piece)
            file.write(piece)
    if not is_whole:
        raise EtcdError(f"etcd at {address} broke off its snapshot. Run again.")
    return digest.hexdigest()


def _snapshot_pieces(address: str) -> Iterator[bytes]:
    with _reply(address, "/v3/maintenance/snapshot", {}, 60) as reply:
        for line in reply:
            yield base64.b64decode(json.loads(line).get("result", {}).get("blob", ""))


class Etcd:
    """The cluster, by way of whichever of these hosts is healthy."""

    def __init__(self, addresses: Collection[str]) -> None:
        self._addresses = addresses

    def _healthy(self) -> str:
        for address in filter(is_healthy, self._addresses):
            return address
        raise EtcdError(f"no healthy etcd member answers at {', '.join(self._addresses)}")

    def _ask(self, action: str, **body: Any) -> dict[str, Any]:
        return call(self._healthy(), f"/v3/cluster/member/{action}", body)

    def members(self) -> list[ListedMember]:
        return members(self._healthy())

    def patiently(self, action: Callable[[Etcd], T]) -> T:
        failure = None
        for _attempt in Deadline(PATIENCE).attempts(longest=0.5):
            try:
                return action(self)
            except EtcdError as error:
                failure = error
        raise MusterError(f"After {PATIENCE} s, {failure}. Bring every member up, then run again.")

    def move_leader_from(self, address: str) -> None:
        """Removing the leader would stop all writes for an election."""

        def move(cluster: Etcd) -> None:
            leader, voters = status(self._healthy()).leader, [each for each in cluster.members() if not each.learner]
            if any(each.id == leader and each.address == address for each in voters):
                for heir in (each for each in voters if each.address in self._addresses and is_healthy(each.address)):
                    call(address, "/v3/maintenance/transfer-leadership", {"targetID": heir.id})
                    return

        self.patiently(move)

    def remove(self, address: str) -> None:
        self.patiently(lambda it: [it._ask("remove", ID=each.id) for each in it.members() if each.address == address])

    def admit(self, address: str) -> list[ListedMember]:
        """Makes a place for a host that has no data, as a learner, which has no vote to lose. Returns the members."""
        failure = None
        for _attempt in Deadline(PATIENCE).attempts(longest=0.5):
            try:
                members = self.members()
                for member in members:
                    if member.address == address and member.learner and not member.name:
                        return members
                unwanted = in_the_way(members, address, self._addresses)
                if not all(is_healthy(each.address) for each in members if each not in unwanted):
                    raise EtcdError("another member is not healthy")
                for alarm in status(self._healthy()).alarms:
                    raise EtcdError(f"etcd has raised the alarm {alarm}")
                for member in unwanted:
                    self._ask("remove", ID=member.id)
                self._ask("add", peerURLs=[peer_url(address)], isLearner=True)
                return self.members()
            except EtcdError as error:
                failure = error
        raise MusterError(f"This host cannot join etcd: {failure}. Bring every other member up, then run again.")

    def promote(self, address: str) -> str | None:
        """Says why the host is not a voting member yet, if it is not."""
        try:
            own = [member for member in self.members() if member.address == address]
            if not own:
                raise MusterError("This host has etcd's data, and is no longer a member. Run again to join it anew.")
            if own[0].learner:
                self._ask("promote", ID=own[0].id)
        except EtcdError as error:
            return str(error)
        return None

    def withdraw(self, address: str) -> bool:
        """Removes the host if it is still a learner, and says whether it did."""
        with contextlib.suppress(EtcdError):
            for member in self.members():
                if member.address == address and member.learner:
                    self._ask("remove", ID=member.id)
                    return True
        return False


def in_the_way(members: list[ListedMember], address: str, ours: Collection[str]) -> list[ListedMember]:
    """The host's own earlier life, and a learner that a killed run added and never started."""
    unwanted = [
        member
        for member in members
        if member.address == address or (member.learner and not member.name and member.address in ours)
    ]
    for member in members:
        if member.learner and member not in unwanted:
            raise MusterError(
                f"etcd has the learner {member.name or member.peer_url}, and takes one at a time. Promote or remove "
                "it with etcdctl, then run again."
            )
    return unwanted
