"""The cluster's side of a wave: what comes before the work on its hosts, and what comes after."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from .._clients.kubernetes import Cluster, path
from .._clock import Deadline
from .._cluster.drain import drain, refuse_losses, targets_of, tenants
from .._cluster.lock import Lock, LockLost
from .._cluster.nodes import cordon, edit_nodes, find_nodes, in_parallel, uncordon
from .._cluster.records import Records
from .._errors import MusterError
from .._pool import marks
from .._pool.members import runs_version
from .._pool.model import Node, Step, Wave
from .._pool.progress import after_closing, after_opening
from .._values import listed

#: How long the lock is kept for the kubelet role's work on a wave. Ansible visits only a few hosts at a time.
_HOST_WORK, _PER_HOST = 1800, 30
#: A restarted kubelet reports at once. Until then, Ready is what its predecessor said.
_FIRST_REPORT = 15
#: How long a node gets to come back from healing, or a passing fault elsewhere to clear.
_SHORT_WAIT = 60
#: What a step of each verb tried to do to its host, for the error.
_ATTEMPTS = {"join": "join", "update": "update", "drain": "update", "retire": "clean"}


@dataclass(frozen=True)
class Rollout:
    cluster: Cluster
    records: Records
    lock: Lock
    progress: Callable[[str], None]

    def open(self, wave: Wave) -> dict[str, str]:
        """Drains what must be. Returns the nodes' last heartbeats, for `close`."""
        pools = sorted({step.pool for step in wave})
        self.lock.renew(_SHORT_WAIT + max(self.records.own[pool].spec.drain.timeout for pool in pools))
        for pool in pools:
            self._await_room([step for step in wave if step.pool == pool and step.min_available and not step.dead])
        self._drain([step for step in wave if step.drains])
        self.lock.renew(_HOST_WORK + _PER_HOST * len(wave))
        for pool in pools:
            self.records.save(after_opening(self.records.own[pool], tuple(s for s in wave if s.pool == pool)))
        restarting = [step.node for step in wave if step.work == "apply" and step.min_available is not None]
        return {name: node.heartbeat for name, node in find_nodes(self.cluster, restarting).items()}

    def close(self, wave: Wave, failures: Mapping[str, str], heartbeats: Mapping[str, str]) -> list[str]:
        """Sees the steps through, apart from the machines that `failures` names. Returns what could not be healed."""
        pools = sorted({step.pool for step in wave})
        self.lock.renew(max(self.records.own[pool].spec.wait_timeout for pool in pools))
        worked = [step for step in wave if step.machine not in failures]
        failures = {**failures, **self._await_nodes([s for s in worked if s.work and s.verb != "retire"], heartbeats)}
        done = {step.node: step for step in wave if step.machine not in failures}
        nodes = find_nodes(self.cluster, [step.node for step in wave])
        nodes.update(edit_nodes(self.cluster, [nodes[name] for name in done if name in nodes], self._marking(done)))

        leaving = {s.node for s in wave if s.verb == "retire" and not self._adopted(s)}
        edit_nodes(self.cluster, [node for name, node in nodes.items() if name not in leaving], uncordon)
        cleaned = [nodes[name] for name, step in done.items() if step.work == "remove" and name in nodes]
        in_parallel(lambda node: self.cluster.delete(path("nodes", node.name)), cleaned)
        for pool in pools:
            self.records.save(after_closing(self.records.own[pool], tuple(s for s in done.values() if s.pool == pool)))

        failed = [(step, failures[step.machine].rstrip(".")) for step in wave if step.machine in failures]
        stopping = [
            f"Pool '{s.pool}' could not {_ATTEMPTS[s.verb]} {s.node}: {why}." for s, why in failed if s.verb != "heal"
        ]
        if stopping:
            causes = " ".join(stopping[:5])
            remedy = "" if causes.endswith("run again.") else " Correct the cause, and run again."
            raise MusterError(f"{causes} The roll stops here.{remedy}")
        return [f"Pool '{step.pool}': a restart did not heal {step.node}: {why}." for step, why in failed]

    def _adopted(self, step: Step) -> bool:
        return self.records.own[step.pool].members[step.machine].adopted

    def _marking(self, steps: Mapping[str, Step]) -> Callable[[Node], dict[str, object]]:
        def decide(node: Node) -> dict[str, object]:
            step = steps[node.name]
            record = self.records.own[step.pool]
            member = record.members[step.machine]
            if step.verb == "retire":
                return marks.release_patch(node, member, record) if member.adopted else {}
            return marks.member_patch(node, member, record, drained=step.drains)

        return decide

    def _await_room(self, steps: Collection[Step]) -> None:
        """Nodes may have broken since the plan was made, so the budget is checked again against the cluster."""
        if not steps:
            return
        record = self.records.own[next(iter(steps)).pool]
        members = [member.node for member in record.members.values() if member.counts]
        going = {step.node for step in steps}
        min_available = max(step.min_available or 0 for step in steps)
        for attempt in Deadline(min(_SHORT_WAIT, record.spec.wait_timeout)).attempts(first=0.5):
            self.lock.check()
            available = {name for name, node in find_nodes(self.cluster, members).items() if node.available}
            if not going & available or len(available - going) >= min_available:
                return
            down = listed(sorted(set(members) - available))
            if not attempt:
                self.progress(f"  waiting for {down} to be available")
        raise MusterError(
            f"Pool '{record.spec.name}' must keep {min_available} nodes available, and with {down} unavailable "
            f"it cannot spare {listed(sorted(going))}. The roll stops here. Repair what is down, and run again."
        )

    def _drain(self, steps: Collection[Step]) -> None:
        nodes = find_nodes(self.cluster, [step.node for step in steps])
        targets = targets_of(steps, self.records.own, nodes)
        if not targets:
            return
        try:
            refuse_losses(tenants(self.cluster, targets), targets)
            edit_nodes(self.cluster, nodes.values(), cordon)
            drain(self.cluster, targets, self.progress, self.lock.check)
        except LockLost:
            raise
        except MusterError as error:
            members = {s.node for s in steps if self.records.own[s.pool].members[s.machine].counts}
            edit_nodes(self.cluster, find_nodes(self.cluster, members).values(), uncordon)
            raise MusterError(f"{error} The roll stops here, and keeps {listed(sorted(targets))}.") from None

    def _await_nodes(self, steps: Collection[Step], heartbeats: Mapping[str, str]) -> dict[str, str]:
        """Why each machine that did not come up did not."""
        specs = {step.node: self.records.own[step.pool].spec for step in steps}
        deadlines = {
            s.node: Deadline(
                min(specs[s.node].wait_timeout, _SHORT_WAIT) if s.verb == "heal" else specs[s.node].wait_timeout
            )
            for s in steps
        }
        first_report, patience = Deadline(_FIRST_REPORT), Deadline(5)
        pending, failures, said = list(steps), {}, set()
        for _ in Deadline(max((d.seconds for d in deadlines.values()), default=0)).attempts(longest=0.5):
            self.lock.check()
            nodes = find_nodes(self.cluster, [step.node for step in pending])
            waiting = []
            for step in pending:
                node, late = nodes.get(step.node), deadlines[step.node].passed
                version = specs[step.node].version if step.work == "apply" else None
                if node is None:
                    cause = "it has not registered"
                elif step.wait and not node.ready:
                    cause = f"it is NotReady ({node.complaint})"
                elif not runs_version(node, version):
                    cause = f"it runs {node.version}, not {version}"
                elif node.heartbeat == heartbeats.get(step.node) and not (first_report.passed or late):
                    cause = "its kubelet has not reported since the restart"
                else:
                    continue
                if late:
                    failures[step.machine] = f"after {deadlines[step.node].seconds}s {cause}"
                    continue
                waiting.append(step)
                if patience.passed and step.node not in said:
                    said.add(step.node)
                    self.progress(f"  waiting for {step.node}: {cause}")
            pending = waiting
            if not pending:
                break
        return failures
