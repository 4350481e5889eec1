"""Empties cordoned nodes through the eviction API, so that disruption budgets hold."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from .._clients.kubernetes import ApiError, Cluster, Query, Unreachable, path
from .._clock import Deadline
from .._errors import MusterError
from .._pool.model import Node, PoolRecord, Step
from .._pool.pods import CORDON_TAINT, Pod
from .._pool.policy import DrainPolicy
from .._values import listed
from .nodes import in_parallel, pods_on

_TERMINATING = "to terminate"


@dataclass(frozen=True)
class Target:
    policy: DrainPolicy
    #: A kubelet that is not Ready never reports that a pod has ended, so there is no waiting for that.
    ready: bool
    #: Given up for dead: each pod gets one try, and nothing is refused.
    dead: bool


def targets_of(
    steps: Iterable[Step], records: Mapping[str, PoolRecord], nodes: Mapping[str, Node]
) -> dict[str, Target]:
    return {
        step.node: Target(records[step.pool].spec.drain, nodes[step.node].ready, step.dead)
        for step in steps
        if step.drains and step.node in nodes
    }


def list_pods(cluster: Cluster, query: Query | None = None) -> Iterator[Pod]:
    return (Pod.from_api(item) for page in cluster.pages(path("pods"), query) for item in page.get("items") or [])


def tenants(cluster: Cluster, nodes: Collection[str]) -> list[Pod]:
    """The pods that a drain of these nodes has to evict or wait for."""
    pods = [Pod.from_api(item) for item in pods_on(cluster, nodes)]
    return [pod for pod in pods if not pod.resident and not pod.finished]


def refuse_losses(pods: Collection[Pod], targets: Mapping[str, Target]) -> None:
    """Names every pod that eviction would destroy for good, or whose data it would."""
    problems = []
    for pod in pods:
        target = targets[pod.node]
        if target.dead or pod.terminating or pod.controller == "Job":
            continue
        if not pod.controller and not target.policy.force:
            problems.append(f"pod {pod} on {pod.node} has no controller to bring it back (allow with drain.force)")
        if pod.empty_dir and not target.policy.delete_emptydir_data:
            problems.append(f"pod {pod} on {pod.node} has emptyDir data (allow with drain.delete_emptydir_data)")
    if problems:
        raise MusterError(f"The drain is refused: {listed(problems)}. Move those pods yourself, or allow it.")


def drain(
    cluster: Cluster, targets: Mapping[str, Target], progress: Callable[[str], None], check: Callable[[], None]
) -> None:
    """Returns when the nodes are empty. `check` is called throughout, and stops the drain by raising."""
    deadlines = {node: Deadline(target.policy.timeout) for node, target in targets.items()}
    original: set[str] | None = None
    said: dict[str, str] = {}
    remaining, usual_wait = set(targets), Deadline(3)
    # Pods are listed once more after their last eviction, so the longest deadline gets a little extra.
    for _ in Deadline(max(deadline.seconds for deadline in deadlines.values()) + 2).attempts(first=0.2):
        check()
        pods = tenants(cluster, remaining)
        if original is None:
            original = {pod.uid for pod in pods}
        # A pod that tolerates the cordon comes straight back, and evicting its successors would never end.
        pods = [pod for pod in pods if pod.uid in original or not pod.tolerates(CORDON_TAINT)]
        refuse_losses(pods, targets)
        waits = in_parallel(lambda pod: _evict_or_wait(cluster, pod, targets[pod.node]), pods)
        waiting = {pod: wait for pod, wait in zip(pods, waits) if wait}
        remaining = {pod.node for pod in waiting}
        if not remaining:
            return
        for pod, wait in waiting.items():
            if said.get(pod.uid) != wait and (wait != _TERMINATING or usual_wait.passed):
                said[pod.uid] = wait
                progress(f"  {pod.node}: waiting for pod {pod} {wait}")
        late = min((node for node in remaining if deadlines[node].passed), default=None)
        if late:
            causes = listed(f"pod {pod} {wait}" for pod, wait in waiting.items() if pod.node == late)
            raise MusterError(
                f"The drain of {late} did not end within {deadlines[late].seconds}s. It was waiting for {causes}. "
                "Give those pods room elsewhere, relax the budget, or raise drain.timeout."
            )


def _evict_or_wait(cluster: Cluster, pod: Pod, target: Target) -> str:
    """Evicts the pod if it is time to. Returns what is still awaited of it, if anything."""
    if pod.controller == "Job" and target.ready and not pod.terminating:
        return "to finish its Job"
    wait = _TERMINATING if pod.terminating else _evict(cluster, pod)
    return "" if target.dead or (wait == _TERMINATING and not target.ready) else wait


def _evict(cluster: Cluster, pod: Pod) -> str:
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    }
    url = path("pods", pod.name, namespace=pod.namespace, sub="eviction")
    try:
        cluster.request("POST", url, body=eviction, patience=0)
    except Unreachable:
        return "to be evicted, but the API server did not answer"
    except ApiError as error:
        causes = {cause.get("reason"): cause.get("message", "") for cause in error.details.get("causes") or []}
        if error.status in (404, 409) or "NamespaceTerminating" in causes:
            return _TERMINATING
        if error.status != 429 and error.status < 500:
            raise
        cause = (causes.get("DisruptionBudget") or error.detail).rstrip(".")
        return f"to be let go ({cause[:1].lower()}{cause[1:]})"
    return _TERMINATING
