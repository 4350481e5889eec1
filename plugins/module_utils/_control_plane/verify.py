"""The controller's part of the playbook `verify`, which runs the checks on every node that a record names."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from .._agent.model import ADDRESS, API, CONTROLLERS, DNS, ENDPOINT, PODS, SERVICES, CheckRequest
from .._clients.kubernetes import Cluster
from .._cluster.nodes import list_nodes
from .._cluster.records import Records
from .._errors import MusterError
from .._host import checks
from .._module import Reporter
from .._pool.describe import table
from .._run.state import Parts, StateFile
from .._values import listed
from . import reaching
from .in_cluster import records

_COLUMNS = (ADDRESS, PODS, SERVICES, DNS, API, CONTROLLERS)
_POD_TIMEOUT = 60
_PLAYBOOK = "muster.kube.verify"


@dataclass(frozen=True)
class Assignment:
    node: str
    request: CheckRequest


class VerifyState:
    def __init__(self, directory: Path) -> None:
        self.hosts: StateFile[list[str]] = StateFile(directory / "hosts")
        #: By host: what it is to check, and then why each check has failed there.
        self.assignments: Parts[Assignment] = Parts(directory / "assignments")
        self.failures: Parts[dict[str, str]] = Parts(directory / "failures")


def begin(cluster: Cluster, state: VerifyState, visible: Iterable[str], report: Reporter) -> None:
    nodes, phases = list_nodes(cluster), records.read_phases(cluster)
    control_plane = dict(phases.members) if phases else {}
    members = {key: member for record in Records(cluster).own.values() for key, member in record.members.items()}
    members.update(control_plane)
    found = replace(checks.subjects(cluster, every_peer=True), pod_timeout=_POD_TIMEOUT, timeout=checks.TIMEOUT)
    assignments = dict[str, Assignment]()
    for host in visible:
        member, is_a_server = members.get(host.lower()), host.lower() in control_plane
        # The host of an adopted node is not ours to touch.
        if member and member.counts and not (member.adopted or member.maintenance):
            is_the_first = is_a_server and not any(each.request.controllers for each in assignments.values())
            assignments[host] = Assignment(
                member.node, replace(found, api_server=is_a_server, controllers=is_the_first)
            )
    if not assignments:
        raise MusterError(
            "No host of the inventory is a member of a pool or of the control plane, so there is nothing to check. "
            "Run muster.kube.site first, or widen --limit."
        )
    if line := checks.skipped(found):
        report.progress(line)
    if others := set(nodes) - {each.node for each in assignments.values()}:
        report.progress(
            f"Not checked, since no host of this run is a working member for them: {listed(sorted(others))}"
        )
    checks.add_policy(cluster, _PLAYBOOK)
    state.failures.clear()
    state.assignments.update(assignments)
    state.hosts.write(list(assignments))


def finish(cluster: Cluster, state: VerifyState, report: Reporter) -> None:
    """`cluster` is new, so it is still at the kubeconfig's own server. Behind ssh, that one is known to be shut."""
    access = cluster.access
    endpoint_fault = "" if any(way.ssh for way in (access.way, *access.other_ways)) else reaching.fault_of(access)
    checks.remove_policy(cluster, _PLAYBOOK)
    rows, errors = list[tuple[str, ...]](), list[str]()
    for host in state.hosts.read():
        assignment = state.assignments[host]
        failures = state.failures.get(host, {ADDRESS: "its host could not be asked; see above"})
        rows.append((assignment.node, *_outcomes(checks.for_node(assignment.request, assignment.node), failures)))
        errors += (
            [f"On the node {assignment.node}, {checks.explain(cluster, assignment.node, failures)}."]
            if failures
            else []
        )
    report.progress(table([("NODE", *(name.upper() for name in _COLUMNS)), *rows]))
    if endpoint_fault:
        errors.append(f"The check '{ENDPOINT}' fails: {endpoint_fault}. kubectl tries no other server.")
    if errors:
        raise MusterError("\n".join(errors))


def _outcomes(request: CheckRequest, failures: Mapping[str, str]) -> Iterable[str]:
    has_a_pod = ADDRESS not in failures
    network = (has_a_pod and subject for subject in (request.peers, request.service, request.dns))
    ran = dict(zip(_COLUMNS, (True, *network, request.api_server, request.controllers)))
    return ("FAILED" if name in failures else "ok" if ran[name] else "" for name in _COLUMNS)
