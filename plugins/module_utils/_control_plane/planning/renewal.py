"""Which of a control plane's certificates are due."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..._clock import format_time

DAY = 86400
DEFAULT_RENEW_BEFORE = 60 * DAY
#: With less left than this, a renewal waits for no maintenance window.
URGENT = 14 * DAY
KUBELET = "kubelet.conf"


@dataclass(frozen=True)
class Expiry:
    name: str
    starts: float
    expires: float
    is_ca: bool

    def is_due(self, renew_before: int | None, now: float) -> bool:
        """By default a short-lived one is not due from birth. A kubelet renews its own by nine tenths of its life."""
        lifetime = self.expires - self.starts
        margin = min(DEFAULT_RENEW_BEFORE, lifetime / 3) if renew_before is None else renew_before
        return self.expires - now < (min(margin, lifetime / 10) if self.name == KUBELET else margin)


def first_due(expiries: Iterable[Expiry], renew_before: int | None, now: float) -> Expiry | None:
    due = [each for each in expiries if not each.is_ca and each.is_due(renew_before, now)]
    return min(due, key=lambda each: each.expires, default=None)


def reason(due: Expiry, now: float) -> str:
    verb = "expired" if due.expires <= now else "expires"
    return f"renew its certificates ({due.name} {verb} at {format_time(due.expires)})"


def ca_warnings(expiries: Iterable[Expiry], now: float) -> Iterator[str]:
    for each in expiries:
        if each.is_ca and each.expires - now < min(365 * DAY, (each.expires - each.starts) / 3):
            yield f"The CA '{each.name}' expires at {format_time(each.expires)}. Replace it with muster.kube.rotate."
