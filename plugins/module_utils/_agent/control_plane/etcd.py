"""etcd's membership, through its JSON gateway."""

from __future__ import annotations

import contextlib
import http.client
import json
import ssl
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from ..._clock import Deadline
from ..._errors import MusterError
from .. import layout

CLIENT_PORT, PEER_PORT = 2379, 2380
#: etcd refuses to change its members until all have been connected for 5 s, and an election may come on top.
PATIENCE = 90


class EtcdError(MusterError):
    """etcd did not answer, or refused."""


@dataclass(frozen=True)
class Member:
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


def _call(address: str, path: str, body: Mapping[str, Any] | None = None) -> dict[str, Any]:
    context, pki = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), f"{layout.PKI}/etcd"
    context.load_verify_locations(f"{pki}/ca.crt")
    context.load_cert_chain(f"{pki}/healthcheck-client.crt", f"{pki}/healthcheck-client.key")
    connection = http.client.HTTPSConnection(address, CLIENT_PORT, timeout=10, context=context)
    try:
        connection.request("GET" if body is None else "POST", path, None if body is None else json.dumps(body))
        reply = connection.getresponse()
        answer = dict(json.loads(reply.read()))
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise EtcdError(f"etcd at {address} does not answer ({getattr(error, 'strerror', None) or error})") from None
    finally:
        connection.close()
    if reply.status != 200:
        raise EtcdError(f"etcd at {address} says: {answer.get('message') or answer.get('reason') or reply.status}")
    return answer


def is_healthy(address: str) -> bool:
    """It has a leader and no alarm, and can read through a quorum."""
    try:
        return _call(address, "/health").get("health") == "true"
    except EtcdError:
        return False


class Etcd:
    """The cluster, by way of whichever of these hosts is healthy."""

    def __init__(self, addresses: Collection[str]) -> None:
        self._addresses = addresses

    def _ask(self, action: str, **body: Any) -> dict[str, Any]:
        for address in filter(is_healthy, self._addresses):
            return _call(address, f"/v3/cluster/member/{action}", body)
        raise EtcdError(f"no healthy etcd member answers at {', '.join(self._addresses)}")

    def members(self) -> list[Member]:
        return [
            Member(str(each["ID"]), each.get("name", ""), each["peerURLs"][0], bool(each.get("isLearner")))
            for each in self._ask("list", linearizable=True)["members"]
        ]

    def admit(self, address: str) -> list[Member]:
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
                raise MusterError(
                    "This host has etcd's data, and is no longer among its members. Stop the kubelet and its pods, "
                    "move the data away, and run again to join anew."
                )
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


def in_the_way(members: list[Member], address: str, ours: Collection[str]) -> list[Member]:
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
