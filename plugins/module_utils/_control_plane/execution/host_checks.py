"""The connections that a control-plane host tries before anything changes, and what their outcome means."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..._agent import layout
from ..._host.firewall import shutting
from ..config.spec import OPTION
from ..operations.base import Operation
from ..planning.preflight import SHARED_PORTS

#: An address, a port, and how many seconds to wait.
Target = tuple[str, int, float]


def targets(operation: Operation, host: str) -> list[Target]:
    """Each new host and every other try each other. The lead also tries a virtual IP that no member holds yet."""
    members = [operation.cluster.hosts[each] for each in operation.addresses if each != operation.leaving]
    new = {each.host for each in members if each.facts and not each.in_service}
    others = [each.host for each in members if each.facts and each.host != host and {each.host, host} & new]
    # A new host's own firewall is opened as it joins.
    shut = {each.host for each in members if each.facts and shutting(each.facts, "input")}
    others = [other for other in others if other not in new & shut]
    found: list[Target] = [(operation.addresses[other], port, 5) for other in others for port in SHARED_PORTS]
    virtual_ip, facts = operation.cluster.spec.virtual_ip, [each.facts for each in members]
    ours = any(not each or layout.VIRTUAL_IP in each.parts for each in facts)
    if virtual_ip and host == operation.cluster.roster.lead and not ours:
        found.append((virtual_ip, layout.API_PORT, 1))
    return found


def problems(operation: Operation, tried: Sequence[Target], answering: Sequence[bool]) -> Iterator[str]:
    for other, address in operation.addresses.items():
        if shut := [str(port) for (to, port, _), answers in zip(tried, answering) if to == address and not answers]:
            yield (
                f"It does not reach {other} ({address}) on {', '.join(shut)}/tcp. Check the route, the firewalls and "
                "kubelet_firewall.nodes."
            )
    for (address, _port, _timeout), answers in zip(tried, answering):
        if answers and address == operation.cluster.spec.virtual_ip:
            yield f"{OPTION}.virtual_ip: another machine answers at {address}. Use a free address."
