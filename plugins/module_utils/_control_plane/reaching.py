"""How the controller reaches the API servers: at their own addresses, at those in front of them, or through ssh."""

from __future__ import annotations

import os
import socket
import subprocess
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

from .._agent import layout
from .._clients.access import Access, Way
from .._clients.connections import CONNECT_TIMEOUT, Connections
from .._clients.proxies import proxy_for
from .._clients.ssh_tunnel import LOGIN_TIMEOUT
from .._clock import Deadline
from .._errors import MusterError
from .._values import listed
from .config.spec import OPTION
from .snapshot import Candidate, Login

Route = Literal["own", "outside", "ssh"]
#: kubeadm puts this name in every API server's certificate, so an address in front of a host need not be there.
CERTIFIED_NAME = "kubernetes"


def url(address: str) -> str:
    return f"https://{f'[{address}]' if ':' in address else address}:{layout.API_PORT}"


def ways(route: Route, addresses: Mapping[str, str], hosts: Mapping[str, Candidate]) -> dict[str, Way]:
    """By host. One that ssh did not reach has no way through ssh, since each task would wait for it."""
    if route == "own":
        return {host: Way(url(address)) for host, address in addresses.items()}
    if route == "outside":
        return {host: Way(url(hosts[host].login.name or own), CERTIFIED_NAME) for host, own in addresses.items()}
    return {
        host: Way(url(address), ssh=_forwarding(hosts[host].login, address))
        for host, address in addresses.items()
        if hosts[host].facts and hosts[host].login.ssh
    }


def _forwarding(login: Login, address: str, *first: str) -> tuple[str, ...]:
    program, *options, destination = login.ssh
    return (program, *first, *options, "-W", f"{address}:{layout.API_PORT}", destination)


def find(
    addresses: Mapping[str, str], hosts: Mapping[str, Candidate], front: str | None, trust: Access, current: Route
) -> tuple[Route, list[str]]:
    """The best route, and the servers that answer on it with the cluster's certificate.

    `front` is the endpoint or the virtual IP. While that answers, ssh is not needed.
    """
    seen = {host: address for host, address in addresses.items() if hosts[host].facts}
    routes: list[Route] = ["outside", "own", "ssh"] if current == "outside" else ["own", "outside", "ssh"]
    if all(hosts[host].login.name in ("", address) for host, address in seen.items()):
        routes.remove("outside")
    for route in routes:
        if route == "ssh" and front and _answers(trust.by(Way(front))):
            return "own", [front]
        tried = list(ways(route, seen, hosts).values())
        with ThreadPoolExecutor() as workers:
            answers = workers.map(_answers, map(trust.by, tried))
            if answering := [way.server for way, answer in zip(tried, answers) if answer]:
                return route, answering
    return current, []


def _answers(access: Access) -> bool:
    return not fault_of(access)


def fault_of(access: Access, patience: float = 0) -> str:
    """Why that very server does not answer with the cluster's certificate, if it does not."""
    from urllib3.exceptions import HTTPError

    for _attempt in Deadline(patience).attempts(longest=0.5):
        connections = Connections(access)
        try:
            connections.send("GET", f"{access.server}/version", (), None, silence=CONNECT_TIMEOUT)
        except (HTTPError, OSError) as error:
            cause = connections.explain(error).rstrip(".")
        else:
            return ""
    return f"{access.server} does not answer as this cluster ({cause})"


def refuse_if_out_of_reach(addresses: Mapping[str, str], hosts: Mapping[str, Candidate]) -> None:
    """Before there is an API server to ask."""
    places = [place for host, own in addresses.items() for place in dict.fromkeys((own, hosts[host].login.name))]
    with ThreadPoolExecutor() as workers:
        if any(workers.map(_is_open, filter(None, places))):
            return
    causes = []
    for host, address in addresses.items():
        if not (cause := _why_ssh_cannot(hosts[host].login, address)):
            return
        causes.append(f"{host}: {cause}")
    raise MusterError(
        f"The controller does not reach {listed(addresses)} on {layout.API_PORT}/tcp, directly or through ssh. "
        "Open that port to the controller, set AllowTcpForwarding in the hosts' sshd_config and log in with a key, or "
        f"set {OPTION}.endpoint to a load balancer. Nothing was changed. ({'; '.join(causes)})"
    )


def _is_open(address: str) -> bool:
    """A port that refuses is open, with nothing behind it yet. What a proxy reaches cannot be known."""
    if proxy_for(Access(url(address)), os.environ):
        return True
    try:
        socket.create_connection((address, layout.API_PORT), CONNECT_TIMEOUT).close()
    except OSError as error:
        return isinstance(error, ConnectionRefusedError)
    return True


def _why_ssh_cannot(login: Login, address: str) -> str:
    if not login.ssh:
        return "Ansible does not log in there with ssh and a key file or agent"
    # A shared connection, or a quiet one, does not say why it cannot forward.
    command = _forwarding(login, address, "-o", "ControlPath=none", "-o", "LogLevel=INFO")
    try:
        done = subprocess.run(command, input=b"", capture_output=True, timeout=LOGIN_TIMEOUT, check=False)
    except subprocess.TimeoutExpired:
        return "ssh does not answer"
    said = " ".join(done.stderr.decode(errors="replace").split())
    return "" if done.returncode == 0 or "open failed: connect failed" in said else said[-200:] or "ssh has failed"
