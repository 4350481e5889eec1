"""Decides from an object's status whether it is ready, and says what it lacks."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from .objects import API_SERVICE, CRD, JOB, Object, dig, kind_of

_WORKLOADS = (("apps", "Deployment"), ("apps", "StatefulSet"), ("apps", "DaemonSet"))
_MUST_BE_TRUE = {CRD: "Established", API_SERVICE: "Available", ("", "Pod"): "Ready", JOB: "Complete"}


@dataclass(frozen=True)
class Lack:
    reason: str
    #: Waiting will not help.
    final: bool = False


def lack_of(live: Object) -> Lack | None:
    """None if it is ready."""
    kind = kind_of(live)
    if kind in _WORKLOADS:
        return _of_workload(live)
    if kind == ("", "Pod") and dig(live, "status", "phase") in ("Succeeded", "Failed"):
        return Lack("it has failed", final=True) if live["status"]["phase"] == "Failed" else None
    if kind == JOB and dig(live, "spec", "suspend"):
        return None
    if kind == JOB and (failed := _condition(live, "Failed")).get("status") == "True":
        return Lack(f"it has failed{_why(failed)}", final=True)
    if kind == CRD and (names := _condition(live, "NamesAccepted")).get("status") == "False":
        return Lack(f"its names are taken{_why(names)}", final=True)
    wanted = _MUST_BE_TRUE.get(kind, "Ready")
    condition = _condition(live, wanted)
    if not condition and kind not in _MUST_BE_TRUE:
        return None
    if condition.get("status") != "True":
        return Lack(f"it is not {wanted}{_why(condition)}")
    seen = condition.get("observedGeneration") or dig(live, "status", "observedGeneration")
    if kind not in _MUST_BE_TRUE and isinstance(seen, int) and seen < live["metadata"].get("generation", 0):
        return Lack("its controller has not seen the change")
    return None


def _of_workload(live: Object) -> Lack | None:
    spec, status = live["spec"], live.get("status") or {}
    if status.get("observedGeneration", 0) < live["metadata"]["generation"]:
        return Lack("its controller has not seen the change")
    if live["kind"] == "DaemonSet":
        wanted = running = status.get("desiredNumberScheduled", 0)
        available, updated = status.get("numberAvailable", 0), status.get("updatedNumberScheduled", 0)
    else:
        wanted, running = spec.get("replicas", 1), status.get("replicas", 0)
        available, updated = status.get("availableReplicas", 0), status.get("updatedReplicas", 0)
    if available < wanted:
        return Lack(f"{available} of {wanted} pods are available{_why(_condition(live, 'ReplicaFailure'))}")
    if spec.get("paused") or dig(spec, "updateStrategy", "type") == "OnDelete":
        return None
    to_update = wanted - (dig(spec, "updateStrategy", "rollingUpdate", "partition") or 0)
    if updated < to_update:
        return Lack(f"{updated} of {to_update} pods are up to date")
    return Lack(f"{running - wanted} old pods are still running") if running > wanted else None


def cleans_up_after_itself(body: Object) -> bool:
    """Such a Job is meant to be gone once it has finished."""
    return dig(body, "spec", "ttlSecondsAfterFinished") is not None


def is_finished_job(live: Object) -> bool:
    ends = (_condition(live, name).get("status") for name in ("Complete", "Failed"))
    return kind_of(live) == JOB and "True" in ends


def pod_selector(live: Object) -> str | None:
    labels = dig(live, "spec", "selector", "matchLabels") if kind_of(live) in (*_WORKLOADS, JOB) else None
    return ",".join(f"{key}={value}" for key, value in labels.items()) if labels else None


def trouble_of(pods: Iterable[Object]) -> str | None:
    """What holds up the first of these pods that says so."""
    for pod in pods:
        name, status = pod["metadata"]["name"], pod.get("status") or {}
        if (scheduled := _condition(pod, "PodScheduled")).get("status") == "False":
            return f"pod {name} has no node{_why(scheduled)}"
        for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
            state = dig(container, "state", "waiting") or dig(container, "state", "terminated") or {}
            if state.get("reason") not in (None, "Completed", "PodInitializing"):
                return f"container {container['name']} of pod {name} is in {state['reason']}{_why(state, 'message')}"
        if status.get("phase") != "Succeeded" and _condition(pod, "Ready").get("status") != "True":
            return f"pod {name} is {status.get('phase', 'Pending')} and not Ready"
    return None


def _condition(live: Object, name: str) -> Object:
    conditions = dig(live, "status", "conditions")
    listed = conditions if isinstance(conditions, list) else []
    return next((item for item in listed if dig(item, "type") == name), {})


def _why(condition: Object, otherwise: str = "reason") -> str:
    words = condition.get("message") or condition.get(otherwise)
    return f" ({str(words).rstrip('.')})" if words else ""
