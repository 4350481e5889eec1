"""The connections that a control-plane host tries before anything changes, and what their outcome means."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..._agent import layout
from ..._host.firewall import shutting
from ..config.spec import OPTION
from ..rounds.preflight import SHARED_PORTS
from ..rounds.roster import Candidate
from ..state import Design
from .work import HostWork

#: An address, a port, and how many seconds to wait.
Target = tuple[str, int, float]


def has_new_documents(work: HostWork) -> bool:
    return work.kubeadm is not None and (not work.membership or work.membership["applied"] != work.documents)


def targets(design: Design, host: str, members: Sequence[Candidate]) -> list[Target]:
    """Each new host and every other try each other. The lead also tries a virtual IP that no member holds yet."""
    new = {each.host for each in members if each.facts and not each.in_service}
    others = [each.host for each in members if each.facts and each.host != host and {each.host, host} & new]
    # A new host's own firewall is opened as it joins.
    shut = {each.host for each in members if each.facts and shutting(each.facts, "input")}
    others = [other for other in others if other not in new & shut]
    found: list[Target] = [(design.addresses[other], port, 5) for other in others for port in SHARED_PORTS]
    virtual_ip, facts = design.kubeadm.spec.virtual_ip, [each.facts for each in members]
    ours = any(not each or layout.VIRTUAL_IP in each.parts for each in facts)
    if virtual_ip and host == design.roster.lead and not ours:
        found.append((virtual_ip, layout.API_PORT, 1))
    return found


def problems(design: Design, tried: Sequence[Target], answering: Sequence[bool]) -> Iterator[str]:
    for other, address in design.addresses.items():
        if shut := [str(port) for (to, port, _), answers in zip(tried, answering) if to == address and not answers]:
            yield (
                f"It does not reach {other} ({address}) on {', '.join(shut)}/tcp. Check the route, the firewalls and "
                "kubelet_firewall.nodes."
            )
    for (address, _port, _timeout), answers in zip(tried, answering):
        if answers and address == design.kubeadm.spec.virtual_ip:
            yield f"{OPTION}.virtual_ip: another machine answers at {address}. Use a free address."
