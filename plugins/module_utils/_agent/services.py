"""The services that the roles run on a host, in the order in which they start."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import layout, system
from .checks import health


@dataclass(frozen=True)
class Service:
    #: The name of its part in the host's record.
    name: str
    unit: str
    #: Takes its part's notes, when it was started, and a timeout. Raises unless it is healthy by then.
    await_health: Callable[[Any, float, float], None]
    #: A script whose `stop` takes away what the service keeps in the kernel. Stopping the unit leaves that.
    script: str | None = None

    def retire(self) -> None:
        system.attempt("systemctl", "disable", "--now", self.unit)
        if self.script:
            system.attempt(self.script, "stop")

    def start(self, notes: object, timeout: float, verb: str = "restart") -> None:
        since = time.time()
        # A failure shows in the wait, which has the journal to explain it with.
        system.attempt("systemctl", verb, self.unit)
        self.await_health(notes, since, timeout)


CONTAINERD = Service("containerd", layout.CONTAINERD, health.runtime)
KUBELET = Service("kubelet", layout.KUBELET, health.kubelet)
CLUSTER_SERVICES = tuple(
    Service(name, f"{name}.service", await_health, script)
    for name, await_health, script in (
        (layout.FIREWALL, health.stays_up(layout.FIREWALL, 0), layout.KEEP_OPEN),
        (layout.API_PROXY, health.api_proxy, None),
        (layout.ROUTES, health.stays_up(layout.ROUTES, 0), layout.KEEP_ROUTES),
        (layout.POD_NETWORK, health.stays_up(layout.POD_NETWORK, 0), layout.KEEP_PEERS),
        (layout.NETWORK_POLICY, health.stays_up(layout.NETWORK_POLICY, 0), layout.KEEP_FILTERING),
        (layout.RECOVERY, health.stays_up(layout.RECOVERY, 0), layout.RECOVER),
        (layout.VIRTUAL_IP, health.stays_up(layout.VIRTUAL_IP, 0.5), None),
    )
)
SERVICES = (CONTAINERD, *CLUSTER_SERVICES, KUBELET)


def active_units() -> list[str]:
    units = system.units([service.unit for service in SERVICES])
    return [name for name, unit in units.items() if unit["ActiveState"] == "active"]
