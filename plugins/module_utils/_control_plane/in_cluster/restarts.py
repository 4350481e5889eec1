"""Restarts the pods that are older than a moment: one at a time for each workload, and within its budget."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from ..._addon.objects import dig
from ..._clients.kubernetes import Cluster, Object, path
from ..._clock import Deadline, format_time, parse_time
from ..._cluster.drain import evict
from ..._cluster.owners import is_ready
from ..._errors import MusterError
from ..._module import Reporter
from ..._pool import eviction
from ..._pool.options.policy import DrainPolicy
from ..._pool.pods import Pod, controller_of
from ..._values import listed

#: How many workloads are restarted side by side.
_AT_ONCE = 5


class _Workload:
    """The pods of one controller."""

    def __init__(self, cluster: Cluster, pods: list[Object], since: float) -> None:
        self._cluster = cluster
        self._ready_before = sum(map(is_ready, pods))
        self._rolls_itself = _start_a_rollout(cluster, pods[0], since)

    def advance(self, pods: list[Object], old: list[Object]) -> str:
        """Says what is waited for."""
        if self._rolls_itself:
            return "to be replaced by its workload's rollout"
        if any("deletionTimestamp" in pod["metadata"] for pod in pods):
            return "for a pod of its workload to terminate"
        # An old pod that is not ready serves nobody, and may be so for good.
        unready = [pod for pod in old if not is_ready(pod)]
        if not unready and sum(map(is_ready, pods)) < self._ready_before:
            return "for the new pod of its workload to be ready"
        return evict(self._cluster, Pod.from_api((unready or old)[0])).what


def _start_a_rollout(cluster: Cluster, pod: Object, since: float) -> bool:
    """As `kubectl rollout restart` does, where the workload then starts each new pod before it stops an old one."""
    item, where, namespace = pod, "", pod["metadata"]["namespace"]
    while (owner := controller_of(item)).get("apiVersion") == "apps/v1":
        where = path(f"{owner['kind'].lower()}s", owner["name"], namespace=namespace)
        if not (item := cluster.find(where) or {}):
            return False
    spec = item["spec"]
    rolling = dig(spec, "strategy", "rollingUpdate") or dig(spec, "updateStrategy", "rollingUpdate") or {}
    most = str(rolling.get("maxUnavailable", 1))
    unavailable = math.floor(int(most[:-1]) * spec.get("replicas", 100) / 100) if most.endswith("%") else int(most)
    if unavailable or spec.get("paused") or str(rolling.get("maxSurge", 0)) in ("0", "0%"):
        return False
    annotations = {"kubectl.kubernetes.io/restartedAt": format_time(since)}
    cluster.patch(where, {"spec": {"template": {"metadata": {"annotations": annotations}}}})
    return True


def _why_it_stays(pod: Pod, policy: DrainPolicy) -> str:
    if pod.controller == "Job":
        return "has not finished its Job"
    return " and ".join(eviction.losses(pod, eviction.Target(policy, ready=True, dead=False)))


def restart(
    cluster: Cluster,
    since: float,
    is_affected: Callable[[Object], bool],
    policy: DrainPolicy,
    report: Reporter,
    keep_the_lock: Callable[[], None],
) -> None:
    """It gives up once no pod has gone for as long as a drain may take."""

    def is_old(item: Object) -> bool:
        pod, started = Pod.from_api(item), item["status"].get("startTime")
        return bool(started) and parse_time(started) < since and not (pod.static or pod.finished) and is_affected(item)

    # A pod that starts within that very second could not be told from an old one.
    time.sleep(min(3, max(0, since + 1 - cluster.now())))
    workloads: dict[str, _Workload] = {}
    patience, left = Deadline(policy.timeout), math.inf
    for _attempt in Deadline(math.inf).attempts(first=0.5, longest=1):
        by_owner: dict[str, list[Object]] = {}
        for item in cluster.list(path("pods"), fields="status.phase!=Succeeded,status.phase!=Failed").items:
            by_owner.setdefault(controller_of(item).get("uid") or item["metadata"]["uid"], []).append(item)
        old = {uid: found for uid, pods in by_owner.items() if (found := list(filter(is_old, pods)))}
        staying = {uid: why for uid, pods in old.items() if (why := _why_it_stays(Pod.from_api(pods[0]), policy))}
        waits = {}
        for uid in sorted(set(old) - set(staying), key=lambda uid: (uid not in workloads, uid))[:_AT_ONCE]:
            workloads[uid] = workloads.get(uid) or _Workload(cluster, by_owner[uid], since)
            waits[uid] = f"is waiting {workloads[uid].advance(by_owner[uid], old[uid])}"
        if (count := sum(map(len, old.values()))) < left:
            patience, left = Deadline(policy.timeout), count
            keep_the_lock()
            report.progress(f"Pods that have yet to restart: {count}")
        if not old:
            return
        has_a_job = any(Pod.from_api(old[uid][0]).controller == "Job" for uid in staying)
        if patience.passed or not (waits or has_a_job):
            causes = listed(f"pod {Pod.from_api(old[uid][0])} {why}" for uid, why in {**waits, **staying}.items())
            raise MusterError(
                f"The old keys stay in force, because pods still use them: {causes}. Restart or delete those pods, or "
                "set the option under muster_cluster.control_plane. Then run muster.kube.rotate again."
            )
