"""Which of a control plane's certificates are due."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ... import _certificates as certificates
from ..._agent import layout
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

    @classmethod
    def of(cls, name: str, pem: str) -> Expiry | None:
        found = certificates.certificate(pem)
        return cls(name, found.starts, found.expires, found.is_ca) if found else None

    def is_due(self, renew_before: int | None, now: float) -> bool:
        """By default a short-lived one is not due from birth. A kubelet renews its own by nine tenths of its life."""
        lifetime = self.expires - self.starts
        margin = min(DEFAULT_RENEW_BEFORE, lifetime / 3) if renew_before is None else renew_before
        return self.expires - now < (min(margin, lifetime / 10) if self.name == KUBELET else margin)


def expiries(pems: Mapping[str, str]) -> list[Expiry]:
    """From an Observation's certificates."""
    names = {path: posixpath.relpath(path, layout.PKI).removeprefix("../").removesuffix(".crt") for path in pems}
    found = (Expiry.of(KUBELET if path == layout.CLIENT_PEM else names[path], pem) for path, pem in pems.items())
    return [each for each in found if each]


def first_due(pems: Mapping[str, str], renew_before: int | None, now: float) -> Expiry | None:
    due = [each for each in expiries(pems) if not each.is_ca and each.is_due(renew_before, now)]
    return min(due, key=lambda each: each.expires, default=None)


def have_expired(pems: Mapping[str, str], now: float) -> bool:
    return any(each.expires <= now and each.name != KUBELET for each in expiries(pems))


def reason(due: Expiry, now: float) -> str:
    verb = "expired" if due.expires <= now else "expires"
    return f"renew its certificates ({due.name} {verb} at {format_time(due.expires)})"


def ca_warnings(pems: Mapping[str, str], now: float) -> Iterator[str]:
    for each in expiries(pems):
        if each.is_ca and each.expires - now < min(365 * DAY, (each.expires - each.starts) / 3):
            yield (
                f"The CA '{each.name}' expires at {format_time(each.expires)}, and no run renews a CA. Follow "
                "Kubernetes's guide to rotating one by hand."
            )
