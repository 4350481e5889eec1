"""What a drain does about each pod, and what it tells the user to do when that is not enough."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from .._values import listed
from .options.policy import DrainPolicy
from .pods import AUTOSCALER, Json, Pod, selects

_LONGEST_QUOTE = 400
#: After this long, the pod of a job that has failed is only kept to be looked at, and no drain waits for that.
_TIME_TO_COLLECT = 60


@dataclass(frozen=True)
class Target:
    """A node to drain."""

    policy: DrainPolicy
    #: A kubelet that is not Ready never reports that a pod has ended, so there is no waiting for that.
    ready: bool
    #: Given up for dead: each pod gets one try, and nothing is refused.
    dead: bool
    #: The autoscaler is retiring it, so the cluster autoscaler's annotations count.
    scale_down: bool = False
    #: It retires, and must not take the only copy of a volume along.
    guards_volumes: bool = False


@dataclass(frozen=True)
class Wait:
    #: Continues "waiting for pod web-0".
    what: str
    #: For when the drain runs out of time. A wait that has none is simply given up then.
    remedy: str = ""


TERMINATING = Wait("to terminate", "Raise drain.timeout above the pod's grace period.")
DETACHING = Wait(
    "to detach",
    "Check the volume's CSI driver and its VolumeAttachment, raise drain.timeout, or set drain.skip_volumes_after to "
    "go on with it attached.",
)
NO_ANSWER = Wait("to be evicted, but the API server did not answer", "Check the control plane's health.")


def must_leave(pod: Pod, *, scale_down: bool = False) -> bool:
    """Whether a drain evicts the pod or waits for it. One that is being deleted holds its volumes until it is gone."""
    if pod.static or (pod.finished and not pod.terminating):
        return False
    if scale_down and pod.per_node and "enable-ds-eviction" in pod.autoscaler:
        return pod.autoscaler["enable-ds-eviction"] == "true"
    return not pod.daemon_set


def _opts_out(pod: Pod) -> str:
    value = pod.autoscaler.get("safe-to-evict")
    return f'is annotated {AUTOSCALER}safe-to-evict: "{value}"' if value in ("false", "on-completion") else ""


def blocks_scale_down(pod: Pod) -> str:
    """Why the autoscaler must not evict the pod, to follow its name. Empty if it may."""
    if pod.per_node or pod.terminating or pod.safe_to_evict:
        return ""
    allow = f'(allow with the annotation {AUTOSCALER}safe-to-evict: "true")'
    if reason := _opts_out(pod):
        return reason
    if pod.controller == "Job":
        return "has not finished its Job"
    if not pod.controller:
        return f"has no controller to bring it back {allow}"
    if volumes := [name for name in pod.local_volumes if not pod.may_lose(name)]:
        return f"has local data in {listed(volumes)} {allow}"
    return ""


def losses(pod: Pod, target: Target) -> list[str]:
    """Why evicting the pod would destroy something that nobody has agreed to lose. Each follows the pod's name."""
    if target.dead or pod.terminating or pod.controller == "Job":
        return []
    if target.scale_down and not blocks_scale_down(pod):
        return []
    # Such a pod has come to the node since the autoscaler chose it.
    found = [_opts_out(pod)] if target.scale_down and _opts_out(pod) else []
    if not pod.controller and not target.policy.force:
        found.append("has no controller to bring it back (allow with drain.force)")
    if pod.empty_dir and not target.policy.delete_emptydir_data:
        found.append("has emptyDir data (allow with drain.delete_emptydir_data)")
    return found


def wait_for_job(pod: Pod, target: Target, elapsed: float, now: float = 0) -> Wait | None:
    """None if the pod is to be evicted now, `elapsed` seconds into the drain."""
    if pod.controller != "Job" or not target.ready or (target.scale_down and pod.safe_to_evict):
        return None
    if pod.kept_since is not None and now >= pod.kept_since + _TIME_TO_COLLECT:
        return None
    limit = target.policy.evict_jobs_after
    if target.scale_down:
        remedy = "Run again when the Job has ended."
    elif limit is None or elapsed < limit:
        remedy = "Let the Job end or delete it, raise drain.timeout, or set drain.evict_jobs_after to evict its pod."
    elif pod.empty_dir and not target.policy.delete_emptydir_data:
        remedy = "The Job's pod has emptyDir data, so drain.evict_jobs_after needs drain.delete_emptydir_data too."
    else:
        return None
    return Wait("to finish its Job", remedy)


def given_up(pod: Pod, policy: DrainPolicy, now: float) -> bool:
    """Whether the pod has been stuck in Terminating for so long that a drain goes on without it."""
    limit = policy.skip_terminating_after
    return limit is not None and pod.grace_ends is not None and now >= pod.grace_ends + limit


def wait_for_deletion(pod: Pod, now: float) -> Wait:
    if pod.grace_ends is None or now < pod.grace_ends:
        return TERMINATING
    skip = "or set drain.skip_terminating_after to go on without the pod."
    if pod.finalizers:
        return Wait(
            f"to terminate (its grace period is over, and it still has the finalizer {listed(pod.finalizers)})",
            f"Repair the controller that should remove the finalizer, {skip}",
        )
    return Wait(
        "to terminate (its grace period is over, and the kubelet has not confirmed that it stopped)",
        f"Look in the kubelet's log for a container or a mount that hangs, {skip}",
    )


def wait_after_refusal(status: int, message: str, details: Json) -> Wait | None:
    """Reads the API server's refusal of an eviction. None if waiting cannot help, as with a missing permission."""
    causes = {cause.get("reason"): cause.get("message", "") for cause in details.get("causes") or []}
    # A webhook or a policy chooses its own status code, even 404, so only the server's wording tells them apart.
    if ("admission webhook" in message and "denied the request" in message) or "ValidatingAdmissionPolicy" in message:
        return _held(message, "Do what the denial asks, or raise drain.timeout if an operator is moving the pod.")
    if "failed calling webhook" in message:
        return _held(message, "Repair the webhook that the API server cannot call.")
    if status in (404, 409) or "NamespaceTerminating" in causes:
        return TERMINATING
    if "DisruptionBudget" in causes or details.get("kind") == "poddisruptionbudget":
        remedy = "Give those pods room elsewhere, relax the budget, or raise drain.timeout."
        return _held(causes.get("DisruptionBudget") or message, remedy)
    return _held(message, NO_ANSWER.remedy) if status == 429 or status >= 500 else None


def _held(cause: str, remedy: str) -> Wait:
    """Other programs write the cause, so it is made safe for a terminal."""
    line = " ".join("".join(c if c.isprintable() else " " for c in cause).split()).rstrip(".")
    line = line if len(line) <= _LONGEST_QUOTE else f"{line[:_LONGEST_QUOTE]}..."
    return Wait(f"to be let go ({line[:1].lower()}{line[1:]})", remedy)


def budgets_over(pod: Pod, budgets: Iterable[Json]) -> list[Json]:
    return [
        budget
        for budget in budgets
        if budget["metadata"]["namespace"] == pod.namespace and selects(budget["spec"].get("selector"), pod.labels)
    ]


def wait_for_one_budget(budgets: Collection[Json]) -> Wait:
    """For a pod that several disruption budgets select. `budgets` is empty where they may not be read."""
    names = f": {listed(budget['metadata']['name'] for budget in budgets)}" if budgets else ""
    return Wait(
        f"to be let go (it is under more than one disruption budget{names})",
        "Kubernetes never evicts a pod that is under two budgets: delete one, or narrow its selector.",
    )


def still_to_detach(attached: Collection[str], kept: Collection[str | None]) -> list[str]:
    """`kept` names the volumes of the pods that stay on the node, with None for each whose name is not known."""
    others = sorted(set(attached) - set(kept))
    return others if len(others) > sum(name is None for name in kept) else []
