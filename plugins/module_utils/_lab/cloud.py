"""What `lab_network: cloud` adds: a router between all machines, which filters sources and hides the controller."""

from __future__ import annotations

from .shell import run
from .spec import Lab

MTU = 1450
#: For `podman run`. A redirect would teach a machine the way around the router.
SYSCTLS = ("ip_forward=1", *(f"conf.{device}.send_redirects=0" for device in ("all", "default", "eth0")))


def set_up_the_router(lab: Lab, pid: str) -> None:
    controllers = f"{lab.gateway},{lab.controller.address}"
    rules = [
        "*filter",
        f"-A FORWARD ! -s {lab.machine_subnet} -j DROP",
        f"-A FORWARD -d {controllers} -m conntrack --ctstate NEW -j DROP",
        *("COMMIT", "*nat", f"-A POSTROUTING -s {controllers} -j MASQUERADE", "COMMIT", ""),
    ]
    run("nsenter", "--net", f"--target={pid}", "iptables-restore", stdin="\n".join(rules))


def route_a_controller(lab: Lab, pid: str = "") -> None:
    """This host, or the container with that process."""
    there = ("nsenter", "--net", f"--target={pid}") if pid else ()
    run(*there, "ip", "route", "replace", lab.node_subnet, "via", lab.router.address)
