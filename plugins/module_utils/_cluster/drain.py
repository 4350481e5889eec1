"""Empties cordoned nodes through the eviction API, so that disruption budgets hold."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable, Mapping

from .._clients.kubernetes import ApiError, Cluster, Unreachable, if_permitted, path
from .._clock import Deadline
from .._errors import MusterError
from .._pool import eviction
from .._pool.eviction import DETACHING, TERMINATING, Wait
from .._pool.eviction import Target as Target
from .._pool.model import Node, Step
from .._pool.options.spec import PoolSpec
from .._pool.pods import CORDON_TAINT, Json, Pod
from .._values import listed
from .nodes import find_node, in_parallel, pods_on
from .volumes import attachments_of, read_local_volumes

#: Most pods and volumes go within this many seconds, and are not worth a line.
_USUAL_WAIT = 3
#: A node annotation with this prefix holds a scale-down back for a while, as it does the cluster autoscaler's.
_DELAY_DELETION = "delay-deletion.cluster-autoscaler.kubernetes.io/"
_LONGEST_DELAY = 120


def targets_of(steps: Iterable[Step], specs: Mapping[str, PoolSpec], nodes: Mapping[str, Node]) -> dict[str, Target]:
    return {
        step.node: Target(
            specs[step.pool].drain,
            nodes[step.node].ready,
            step.dead,
            step.shrinks,
            guards_volumes=step.may_strand_volumes and not specs[step.pool].abandon_volumes,
        )
        for step in steps
        if step.drains and step.node in nodes
    }


def tenants(cluster: Cluster, nodes: Collection[str]) -> list[Pod]:
    """The pods that a drain of these nodes has to evict or wait for."""
    return [pod for pod in map(Pod.from_api, pods_on(cluster, nodes)) if eviction.must_leave(pod)]


def refuse_losses(pods: Collection[Pod], targets: Mapping[str, Target]) -> None:
    """Names every pod that eviction would destroy for good, or whose data it would."""
    problems = [f"pod {pod} on {pod.node} {loss}" for pod in pods for loss in eviction.losses(pod, targets[pod.node])]
    if problems:
        raise MusterError(f"The drain is refused: {listed(problems)}. Move those pods yourself, or allow it.")


def _refuse_stranding(cluster: Cluster, targets: Mapping[str, Target]) -> None:
    """A node may have got a volume since the plan was made, as from a pod that an earlier wave moved there."""
    names = sorted(name for name, target in targets.items() if target.guards_volumes)
    if names and (objection := read_local_volumes(cluster).objection(names, "abandon_volumes")):
        raise MusterError(f"{listed(names)} cannot retire, because {objection}")


def drain(
    cluster: Cluster, targets: Mapping[str, Target], progress: Callable[[str], None], check: Callable[[], None]
) -> None:
    """Returns when the pods are gone and their volumes detached. `check` runs throughout, and stops it by raising."""
    _refuse_stranding(cluster, targets)
    drains = {name: _NodeDrain(cluster, name, target, progress) for name, target in targets.items()}
    # Nodes are looked at once more after their last eviction, so the longest deadline gets a little extra.
    for _ in Deadline(max((one.deadline.seconds for one in drains.values()), default=0) + 2).attempts(first=0.2):
        check()
        found: dict[str, list[Pod]] = {name: [] for name in drains}
        for pod in map(Pod.from_api, pods_on(cluster, drains)):
            found[pod.node].append(pod)
        leaving = [pod for name, one in drains.items() for pod in one.sort_pods(found[name])]
        refuse_losses(leaving, targets)
        for pod, wait in zip(leaving, in_parallel(lambda pod: drains[pod.node].evict_or_wait(pod), leaving)):
            if wait:
                drains[pod.node].waits[f"pod {pod}"] = wait
        in_parallel(_NodeDrain.wait_for_node, [one for one in drains.values() if not one.waits])
        for name, one in sorted(drains.items()):
            one.report()
            if not one.waits:
                del drains[name]
        if not drains:
            return
        if late := min((name for name, one in drains.items() if one.late), default=None):
            raise drains[late].timed_out()


class _NodeDrain:
    """One node's drain, between one look at the cluster and the next."""

    def __init__(self, cluster: Cluster, name: str, target: Target, progress: Callable[[str], None]) -> None:
        self._cluster, self._name, self._target, self._progress = cluster, name, target, progress
        self.deadline = Deadline(target.policy.timeout)
        #: What the last look found to wait for, by subject, such as "pod default/web-0".
        self.waits: dict[str, Wait] = {}
        self._started = time.monotonic()
        self._emptied: float | None = None
        self._original: set[str] | None = None
        self._staying: list[Pod] = []
        self._news: list[str] = []
        self._said: set[str] = set()

    def sort_pods(self, pods: Collection[Pod]) -> list[Pod]:
        """Starts a look. Returns the pods that have yet to leave, and remembers those that stay."""
        if self._original is None:
            self._original = {pod.uid for pod in pods}
        self.waits, self._staying, leaving = {}, [], []
        for pod in pods:
            # A pod that tolerates the cordon comes straight back, and evicting its successors would never end.
            came_back = pod.uid not in self._original and pod.tolerates(CORDON_TAINT)
            if came_back or not eviction.must_leave(pod, scale_down=self._target.scale_down):
                self._staying.append(pod)
            elif eviction.given_up(pod, self._target.policy, self._cluster.now()):
                self._staying.append(pod)
                self._news.append(f"going on without pod {pod}, which is stuck in Terminating")
            else:
                leaving.append(pod)
        return leaving

    def evict_or_wait(self, pod: Pod) -> Wait | None:
        """Evicts the pod if it is time to. Returns what is still awaited of it, if anything."""
        target = self._target
        if pod.terminating:
            return eviction.wait_for_deletion(pod, self._cluster.now()) if target.ready and not target.dead else None
        wait = eviction.wait_for_job(pod, target, time.monotonic() - self._started, self._cluster.now())
        wait = wait or evict(self._cluster, pod)
        return None if target.dead or (wait == TERMINATING and not target.ready) else wait

    def wait_for_node(self) -> None:
        """For when the pods are gone. Only a working kubelet unmounts volumes, so no other node is waited for."""
        node = find_node(self._cluster, self._name) if self._target.ready and not self._target.dead else None
        if node is None:
            return
        self._emptied = self._emptied or time.monotonic()
        waited = time.monotonic() - self._emptied
        self._wait_for_volumes(node, waited)
        if self._target.scale_down and waited < _LONGEST_DELAY and not self.deadline.passed:
            for key in node.annotations:
                if key.startswith(_DELAY_DELETION):
                    self.waits[f"the annotation {key}"] = Wait("to be removed")

    def _wait_for_volumes(self, node: Node, waited: float) -> None:
        if not node.volumes:
            return
        users = [pod for pod in self._staying if pod.terminating or not pod.finished]
        limit = self._target.policy.skip_volumes_after
        for volume in eviction.still_to_detach(node.volumes, attachments_of(self._cluster, users, self._news.append)):
            if limit is not None and waited >= limit:
                self._news.append(f"going on with volume {volume} still attached")
            else:
                self.waits[f"volume {volume}"] = DETACHING

    def report(self) -> None:
        """Prints what it has not printed before."""
        early = time.monotonic() - self._started < _USUAL_WAIT
        waiting = [
            f"waiting for {subject} {wait.what}"
            for subject, wait in self.waits.items()
            if not (early and wait in (TERMINATING, DETACHING))
        ]
        for line in (*self._news, *waiting):
            if line not in self._said:
                self._said.add(line)
                self._progress(f"  {self._name}: {line}")
        self._news.clear()

    @property
    def late(self) -> bool:
        return self.deadline.passed and any(wait.remedy for wait in self.waits.values())

    def timed_out(self) -> MusterError:
        # The list is cut short, so pods that are merely on their way out come last.
        waits = sorted(self.waits.items(), key=lambda item: item[1] == TERMINATING)
        causes = listed(f"{subject} {wait.what}" for subject, wait in waits)
        remedies = " ".join(dict.fromkeys(wait.remedy for _, wait in waits if wait.remedy))
        return MusterError(
            f"The drain of {self._name} did not end within {self.deadline.seconds}s. It was waiting for {causes}. "
            f"{remedies}"
        )


def evict(cluster: Cluster, pod: Pod) -> Wait:
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    }
    try:
        cluster.request("POST", path("pods", pod.name, namespace=pod.namespace, sub="eviction"), body=body, patience=0)
    except Unreachable:
        return eviction.NO_ANSWER
    except ApiError as error:
        if error.status == 500 and "more than one PodDisruptionBudget" in error.detail:
            return eviction.wait_for_one_budget(_budgets_over(cluster, pod))
        if wait := eviction.wait_after_refusal(error.status, error.detail, error.details):
            return wait
        raise
    return TERMINATING


def _budgets_over(cluster: Cluster, pod: Pod) -> list[Json]:
    budgets = []
    with if_permitted():
        budgets = cluster.list(path("poddisruptionbudgets", namespace=pod.namespace)).items
    return eviction.budgets_over(pod, budgets)
