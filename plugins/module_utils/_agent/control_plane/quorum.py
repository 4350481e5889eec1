"""Decides whether the control plane can bear a step. The controller asks before each, and the host again as it acts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from ..model import EtcdMember
from .context import API_SERVER, ELECTED, ETCD

#: etcd's alarms.
NOSPACE, CORRUPT = "NOSPACE", "CORRUPT"
#: A visit is anything that may take a host down for a while.
Action = Literal["visit", "add", "remove"]


@dataclass(frozen=True)
class Seat:
    """A member of etcd, and the host that it runs on."""

    name: str
    address: str
    #: The components that are healthy there.
    up: frozenset[str]
    learner: bool = False


def seats(members: Iterable[EtcdMember], ready: Mapping[str, Iterable[str]]) -> list[Seat]:
    """`ready` is what each host last said of itself, by address. Two components answer only on its loopback."""
    return [
        Seat(
            member["name"] or member["address"],
            member["address"],
            frozenset({*member["up"], *(set(ELECTED) & set(ready.get(member["address"], ())))}),
            member["learner"],
        )
        for member in members
    ]


def majority(voters: int) -> int:
    return voters // 2 + 1


def objection(members: Sequence[Seat], alarms: Sequence[str], action: Action, address: str) -> str | None:
    """Why the action on the host at that address is not safe now, or None if it is."""
    voters = [each for each in members if not each.learner]
    others = [each for each in voters if each.address != address]
    down = ", ".join(each.name for each in voters if ETCD not in each.up)
    if alarms:
        return f"etcd has raised an alarm ({', '.join(alarms)})"
    if sum(ETCD in each.up for each in voters) < majority(len(voters)):
        return f"etcd has no quorum, with {down or 'its members'} down"
    for learner in (each for each in members if each.learner and each.address != address):
        return f"etcd has the learner {learner.name}, which is neither promoted nor removed"
    # One member has nobody to stand in for it, and no other way to become two.
    if len(voters) == 1 and action != "remove":
        return None
    after = {"visit": len(voters), "add": len(others) + 1, "remove": len(others)}[action]
    healthy = sum(ETCD in each.up for each in others)
    if healthy < majority(after):
        cause = f"etcd is down on {down}" if down else f"etcd has only {len(voters)} members"
        return f"{cause}, so {healthy} of {after} would be left to vote, which is no majority"
    lost = {name for each in voters if each.address == address for name in each.up}
    for name in (API_SERVER, *ELECTED):
        if name in lost and not any(name in each.up for each in others):
            return f"no other host has a healthy {name}"
    return None
