"""A pool's nested options: how it rolls, drains, heals and shrinks."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ... import _values as values
from ..._errors import InputError

#: Written in place of a duration, for a limit that is not set.
NEVER = "never"

#: The upgrade_policy of a pool that creates its machines, and so is never short of a spare.
SURGE = {"max_unavailable": 0, "max_surge": 1}


@dataclass(frozen=True)
class Amount:
    """A number of nodes, or a percentage of the pool's size."""

    number: int
    percent: bool = False

    @classmethod
    def parse(cls, value: object, option: str) -> Amount:
        if isinstance(value, str) and value.strip().endswith("%"):
            return cls(values.integer(value.strip()[:-1], option, maximum=100), percent=True)
        return cls(values.integer(value, option))

    def rounded_down(self, size: int) -> int:
        return self.number * size // 100 if self.percent else self.number

    def rounded_up(self, size: int) -> int:
        return -(-self.number * size // 100) if self.percent else self.number

    def as_option(self) -> int | str:
        return f"{self.number}%" if self.percent else self.number


@dataclass(frozen=True)
class Budget:
    """At every moment, members <= size + surge, and available members >= size - unavailable."""

    size: int
    surge: int
    unavailable: int


@dataclass(frozen=True)
class UpgradePolicy:
    max_unavailable: Amount
    max_surge: Amount

    def budget(self, size: int) -> Budget:
        surge, unavailable = self.max_surge.rounded_up(size), self.max_unavailable.rounded_down(size)
        return Budget(size, surge, unavailable if surge or unavailable else 1)


@dataclass(frozen=True)
class DrainPolicy:
    timeout: int
    force: bool
    delete_emptydir_data: bool
    #: Seconds from the start of the drain. Here and below, None is never.
    evict_jobs_after: int | None = None
    #: Seconds from the end of the pod's grace period.
    skip_terminating_after: int | None = None
    #: Seconds from when the node's last pod went.
    skip_volumes_after: int | None = None


@dataclass(frozen=True)
class Healing:
    restart_after: int
    replace_after: int
    max_unhealthy: Amount


@dataclass(frozen=True)
class ScaleDown:
    utilization: float
    after: int


def upgrade_policy(given: Mapping[str, Amount], option: str) -> UpgradePolicy:
    if not any(amount.number for amount in given.values()):
        raise InputError(
            option, "with max_surge 0 and max_unavailable 0, no node could ever be updated. Raise one of them."
        )
    return UpgradePolicy(**given)


def drain_policy(given: Mapping[str, Any], option: str) -> DrainPolicy:
    # Not skip_terminating_after: a pod may have been stuck since long before the drain.
    for key in ("evict_jobs_after", "skip_volumes_after"):
        if (given[key] or 0) >= given["timeout"]:
            raise InputError(
                f"{option}.{key}",
                f"{given[key]}s is not less than timeout ({given['timeout']}s), so the drain would fail first. Lower "
                "it, or raise timeout.",
            )
    return DrainPolicy(**given)


def healing(given: Mapping[str, Any], option: str) -> Healing:
    if (replace := given["replace_after"]) < (restart := given["restart_after"]):
        raise InputError(
            option, f"replace_after ({replace}s) comes before restart_after ({restart}s). Set both, in that order."
        )
    return Healing(**given)


def share(value: object, option: str) -> float:
    match = re.fullmatch(r"([0-9]{1,3}(?:\.[0-9]{1,20})?|\.[0-9]{1,20}) *(%?)", str(value).strip())
    found = float(match[1]) / (100 if match[2] else 1) if match else -1
    if not 0 <= found <= 1:
        raise InputError(option, f"{values.quoted(value)} is not a share of a node. Write a form such as 0.5 or 50%.")
    return round(found, 4)


def duration_or_never(value: object, option: str) -> int | None:
    if str(value).strip().lower() == NEVER:
        return None
    try:
        return values.duration(value, option)
    except InputError as error:
        raise InputError(option, f"{error.problem} To set no limit, write {NEVER}.") from None


def as_option(policy: object) -> dict[str, Any]:
    return {key: _written(value) for key, value in vars(policy).items()}


def _written(value: object) -> object:
    if isinstance(value, Amount):
        return value.as_option()
    if isinstance(value, tuple):
        return list(value)
    return NEVER if value is None else value
