"""The tasks of the table that only look: is the node well, and are its workloads?"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Literal

from ..._agent.model import CheckRequest
from ..._host import checks
from ..._pool.model import Node, Owner
from ..._pool.planning.members import runs_version
from ..._values import listed
from .rollout import SHORT_WAIT, Rollout
from .wave import Visit

#: Until a restarted kubelet reports, which it does at once, the Ready condition is stale.
_FIRST_REPORT = 15
#: A node whose network has just been put right takes two of the kubelet's status rounds to be Ready again.
_RECOVERY = 30
#: How long a workload's status may lag behind an eviction.
_STATUS_LAG = 1
_QUIET_WAIT = 5
_LONGEST_POD_START = 120

#: Given the visits that still wait and the seconds that have passed, says by host what each still waits for.
Troubles = Callable[[Sequence[Visit], float], dict[str, str]]


def node_timeout(visit: Visit) -> int:
    if visit.step.verb == "heal":
        return min(visit.spec.wait_timeout, SHORT_WAIT)
    return max(visit.spec.wait_timeout, _RECOVERY) if visit.undoing else visit.spec.wait_timeout


def request_for(visit: Visit, found: CheckRequest) -> CheckRequest:
    """For the checks on the node after its work. `found` has their subjects."""
    step, timeout = visit.step, node_timeout(visit)
    if step.verb == "join":
        # It may have to wait for a pod network and a kube-proxy whose images are still being pulled.
        return replace(found, new_node=True, pod_timeout=timeout, timeout=timeout)
    pod_timeout = min(timeout, _LONGEST_POD_START)
    # Its kube-proxy may have been stopped too.
    was_down = step.drains or step.heals or step.resumes or not visit.was_working
    moment: Literal["after", "undone"] = "undone" if visit.undoing else "after"
    patience = pod_timeout if was_down and step.node else checks.TIMEOUT
    mends = bool(step.extra_work and found.service)
    return replace(found, moment=moment, pod_timeout=pod_timeout, timeout=patience, mends_service_rules=mends)


def _await(run: Rollout, visits: Sequence[Visit], timeout: Callable[[Visit], int], troubles: Troubles) -> None:
    said: set[tuple[str, str]] = set()
    for elapsed in run.cluster.wait(max(map(timeout, visits))):
        causes = troubles(visits, elapsed)
        for visit in visits:
            if (cause := causes.get(visit.host)) and elapsed >= timeout(visit):
                run.fail(visit, f"after {timeout(visit)}s {cause}")
            elif cause and elapsed >= _QUIET_WAIT and (visit.host, cause) not in said:
                said.add((visit.host, cause))
                run.report.progress(f"  waiting for {visit.step.title}: {cause}")
        visits = [visit for visit in visits if visit.host in causes and visit.active]
        if not visits:
            return


def _node_trouble(run: Rollout, visit: Visit, node: Node | None) -> str:
    step = visit.step
    if node is None:
        return "it has not registered"
    if visit.boot_id and node.boot_id != visit.boot_id:
        return "its kubelet has not reported since the reboot"
    if step.wait and not node.ready:
        return f"it is NotReady ({node.complaint})"
    version = run.cluster.record(step.pool).settings_for(step).version if step.work == "apply" else None
    if not runs_version(node, version):
        return f"it runs {node.version}, not {version}"
    if not step.wait or visit.undoing:
        return ""
    if step.work and (new := set(node.pressures) - set(visit.node.pressures if visit.node else ())):
        return f"it reports {' and '.join(sorted(new))}, so its kubelet evicts pods"
    joined = step.verb == "join" and bool(step.work) and not step.heals
    unready = run.cluster.unready_daemon_sets(node, visit.owners, joined=joined)
    return f"it has no ready pod of {listed(unready)}" if unready else ""


def await_nodes(run: Rollout, visits: Sequence[Visit]) -> None:
    def troubles(waiting: Sequence[Visit], elapsed: float) -> dict[str, str]:
        nodes, found = run.nodes(waiting), {}
        for visit in waiting:
            node = nodes.get(visit.step.node)
            stale = visit.restarted and node and node.heartbeat == visit.heartbeat
            if stale and elapsed < min(_FIRST_REPORT, node_timeout(visit)):
                found[visit.host] = "its kubelet has not reported since the restart"
            elif cause := _node_trouble(run, visit, node):
                found[visit.host] = cause
        return found

    _await(run, visits, node_timeout, troubles)


def _workloads(visits: Iterable[Visit]) -> set[Owner]:
    return {owner for visit in visits for owner in visit.owners if owner.kind != "DaemonSet"}


def await_workloads(run: Rollout, visits: Sequence[Visit]) -> None:
    def troubles(waiting: Sequence[Visit], _elapsed: float) -> dict[str, str]:
        short, found = run.cluster.shortfalls(_workloads(waiting)), {}
        stranded = {o for v in waiting if v.step.may_strand_pods for o in v.owners if o in short}
        stranded = {owner for owner in stranded if run.cluster.lacks_room(owner)}
        for visit in waiting:
            own = [owner for owner in visit.owners if owner in short]
            causes = [short[owner] for owner in own if not (visit.step.may_strand_pods and owner in stranded)]
            if causes or run.cluster.now() < visit.drained_at + _STATUS_LAG:
                found[visit.host] = listed(causes) or "its workloads' status is not up to date"
            else:
                for owner in own:
                    run.report.warn(f"{owner} has pods that fit on no node, now that {visit.step.title} is drained.")
                visit.owners = tuple(owner for owner in visit.owners if owner not in own)
        return found

    if watched := [visit for visit in visits if _workloads([visit])]:
        _await(run, watched, lambda visit: max(visit.spec.wait_timeout, _STATUS_LAG + 1), troubles)
    for visit in watched:
        visit.lost_workloads = bool(visit.failure)


def soak(run: Rollout, visits: Sequence[Visit]) -> None:
    """A workload that someone changes meanwhile is left out, since its own rollout takes pods down."""
    for visit in visits:
        run.report.progress(f"  {visit.step.title} must stay well for {visit.spec.soak}s before the others follow")
    for elapsed in run.cluster.wait(max(visit.spec.soak for visit in visits), pause=2):
        nodes, short = run.nodes(visits), run.cluster.shortfalls(_workloads(visits), unchanged_only=True)
        for visit in visits:
            cause = _node_trouble(run, visit, nodes.get(visit.step.node))
            if cause := cause or listed(short[owner] for owner in visit.owners if owner in short):
                run.fail(visit, f"{elapsed:.0f}s into its soak, {cause}")
        visits = [visit for visit in visits if visit.active and elapsed < visit.spec.soak]
        if not visits:
            return
