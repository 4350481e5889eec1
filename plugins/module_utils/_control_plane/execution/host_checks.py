"""The connections that a control-plane host tries before anything changes, and what their outcome means."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..._addon.objects import dig
from ..._agent import layout
from ..._host import routed
from ..._host.firewall import shutting
from ..config.spec import OPTION
from ..operations.base import Operation
from ..planning.preflight import SHARED_PORTS
from ..snapshot import Candidate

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
    virtual_ip = operation.cluster.spec.virtual_ip
    if virtual_ip and host == operation.cluster.roster.lead and not any(_may_hold(e, virtual_ip) for e in members):
        found.append((virtual_ip, layout.API_PORT, 1))
    return found


def _may_hold(host: Candidate, virtual_ip: str) -> bool:
    """It may have moved between the looks at two hosts, so one that is set up for it counts."""
    if not host.facts or virtual_ip in map(routed.address_of, host.facts.networks):
        return True
    names = dig(host.applied, "ClusterConfiguration", "apiServer", "certSANs") or [virtual_ip]
    return layout.VIRTUAL_IP in host.facts.parts and virtual_ip in names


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
