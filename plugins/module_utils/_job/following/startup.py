"""What keeps a job from starting, and whether that can pass by itself."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto
from typing import Literal, NamedTuple

from ... import _values as values
from ..._clock import format_time
from ..._errors import InputError
from .diagnose import Cause, on_node
from .views import NO_PULL_SECRET, ContainerView, JobSnapshot, Notice, PodView

#: create: the API server admits the Job, its objects or its pod. node: the kubelet prepares volumes and the network.
Stage = Literal["create", "queue", "schedule", "node", "pull", "container"]


class Outlook(Enum):
    HOPELESS = auto()
    LASTS = auto()
    LASTS_IF_REPEATED = auto()
    MAY_BE_LATE = auto()
    CAN_PASS = auto()


#: For how many seconds a cause is put up with. None: until start_timeout.
GRACE: dict[Outlook, float | None] = {
    Outlook.HOPELESS: 0,
    Outlook.LASTS: 4,
    # A kubelet's second try comes ten seconds after the first.
    Outlook.LASTS_IF_REPEATED: 15,
    # An operator or another task may be creating the object at this moment.
    Outlook.MAY_BE_LATE: 30,
    Outlook.CAN_PASS: None,
}


class Rule(NamedTuple):
    stage: Stage
    #: Is given the cluster's reason and message.
    matches: Callable[[str], object]
    outlook: Outlook
    #: The job's reason. Empty: the cluster's own.
    reason: str
    remedy: str


def _says(pattern: str) -> Callable[[str], object]:
    return re.compile(pattern, re.IGNORECASE).search


def _never_fits_quota(text: str) -> bool:
    """Whether the request is more than the whole quota, so that nobody's leaving makes room."""
    found = re.search(r"exceeded quota: .*requested: (\S+), used: \S+, limited: (\S+)", text)
    if not found:
        return False
    requested, limits = (dict(re.findall(r"([^=,]+)=([^,]+)", amounts)) for amounts in found.groups())
    try:
        return any(
            values.quantity(requested.get(name, 0), name) > values.quantity(limits[name], name) for name in limits
        )
    except InputError:
        return False


_ANYTHING = _says("")
_MISSING = _says(r'(?:configmap|secret|persistentvolumeclaim) "[^"]*" not found|non-existent \w+ key|find key')
_MISSING_FOR_POD = _says(r'(?:serviceaccount|runtimeclass) "[^"]*" not found|no PriorityClass with name')
_BUSY_SERVER = _says(r"Internal error occurred|etcdserver: |too many requests|Timeout: |cannot be fulfilled")
_BUSY_REGISTRY = _says(
    r"(?<![\w:./-])(?:5[0-9]{2}|429|408)(?![\w./-])|too ?many ?requests|QPS exceeded|RegistryUnavailable"
    r"|i/o timeout|handshake timeout|timeout exceeded|timeout awaiting|timed out|deadline exceeded|context canceled"
    r"|connection reset|: (?:unexpected )?EOF\b|stream error|server misbehaving|temporary failure"
    r"|service unavailable|bad gateway"
)
_NO_SUCH_IMAGE = _says(r"not found|manifest unknown|name unknown|no match for platform")
_BUSY_RUNTIME = _says(r"deadline exceeded|timed out waiting|failed to sync \w+ cache|is reserved for")
_CREATE_IT = "Create it in the job's namespace, give it in objects, or correct the name."
_FIT_POLICY = "Change the job to fit the namespace's quota, policy and service accounts, or change those."
_CORRECT_IMAGE = (
    "Correct the image's name or image_pull_secrets, or preload it with kubelet_seed_images "
    "under a tag other than latest."
)
_PRELOAD = "Correct the image's name, or preload it with kubelet_seed_images."
_ADDED_TWICE = "If an admission webhook adds it, leave it out of keep_containers, sidecars and pod_spec."
_CORRECT_CONTAINER = "Correct its command, mounts or security context."

#: Every start-up cause. The first rule of a stage that matches decides, and each stage's last rule matches anything.
RULES = (
    # A policy's own words may be anything, so they must not reach the rules below.
    Rule("create", _says(r"denied (?:the )?request"), Outlook.LASTS, "FailedCreate", _FIT_POLICY),
    Rule("create", _never_fits_quota, Outlook.LASTS, "FailedCreate", "Ask for less, or raise the namespace's quota."),
    Rule("create", _says("exceeded quota|unknown for quota"), Outlook.CAN_PASS, "FailedCreate", "Free the quota."),
    Rule("create", _says("failed calling webhook"), Outlook.CAN_PASS, "FailedCreate", "Bring that webhook back up."),
    Rule("create", _says("Duplicate value|must be unique"), Outlook.LASTS, "FailedCreate", _ADDED_TWICE),
    Rule("create", _BUSY_SERVER, Outlook.CAN_PASS, "FailedCreate", "Check the control plane's health."),
    Rule("create", _MISSING_FOR_POD, Outlook.MAY_BE_LATE, "FailedCreate", "Create it, or correct the name."),
    Rule("create", _ANYTHING, Outlook.LASTS, "FailedCreate", _FIT_POLICY),
    Rule("queue", _ANYTHING, Outlook.CAN_PASS, "Queued", "Ask that queue, or whoever holds it, for room."),
    Rule("schedule", _MISSING, Outlook.MAY_BE_LATE, "MissingObject", _CREATE_IT),
    Rule(
        "schedule", _ANYTHING, Outlook.CAN_PASS, "Unschedulable", "Lower its resources, check its pool, or add nodes."
    ),
    Rule("node", _MISSING, Outlook.MAY_BE_LATE, "MissingObject", _CREATE_IT),
    Rule("node", _ANYTHING, Outlook.CAN_PASS, "", "Check that node and its volumes."),
    Rule("pull", _says("^InvalidImageName|^ErrImageNeverPull"), Outlook.HOPELESS, "", _PRELOAD),
    Rule("pull", _BUSY_REGISTRY, Outlook.CAN_PASS, "ImagePullFailed", "Check the registry, and the node's way to it."),
    Rule("pull", _NO_SUCH_IMAGE, Outlook.LASTS, "ImagePullFailed", _CORRECT_IMAGE),
    Rule("pull", _says(NO_PULL_SECRET), Outlook.MAY_BE_LATE, "ImagePullFailed", _CORRECT_IMAGE),
    Rule("pull", _ANYTHING, Outlook.LASTS_IF_REPEATED, "ImagePullFailed", _CORRECT_IMAGE),
    Rule("container", _MISSING, Outlook.MAY_BE_LATE, "MissingObject", _CREATE_IT),
    Rule("container", _BUSY_RUNTIME, Outlook.CAN_PASS, "", "Check that node's container runtime."),
    Rule("container", _says(r"exited (?:[3-9]|[0-9]{2,}) times"), Outlook.HOPELESS, "", _CORRECT_CONTAINER),
    Rule("container", _ANYTHING, Outlook.LASTS_IF_REPEATED, "", _CORRECT_CONTAINER),
)

_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "RegistryUnavailable", "ImageInspectError")
_CONTAINER_FAILURES = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError", "CrashLoopBackOff")


def classify(stage: Stage, reason: str, detail: str, what: str) -> Cause:
    """`reason` and `detail` are the cluster's words. `what` is ours, as in a Cause."""
    rule = next(rule for rule in RULES if rule.stage == stage and rule.matches(f"{reason}: {detail}"))
    what = "cannot start: {}" if rule.reason == "MissingObject" else what
    return Cause(rule.reason or reason, what, rule.remedy, detail, GRACE[rule.outlook])


def obstacles(snapshot: JobSnapshot) -> dict[str, Cause]:
    """What keeps pods from starting, by the UID of the pod or Job."""
    job = snapshot.job
    if job.queued:
        holder = f"the queue '{job.queue}'" if job.queue else "a queue or a person"
        return {job.uid: classify("queue", "", f"{holder} has suspended its Job", "is queued: {}")}
    live = [pod for pod in snapshot.pods if not pod.ended and not pod.deleting]
    found = {pod.uid: _pod_obstacle(pod, snapshot) for pod in live if not pod.began}
    notice = snapshot.notices.get(job.uid)
    newest = format_time(max((pod.created for pod in snapshot.pods), default=0))
    # A refusal from before the last pod was created is over.
    if notice and notice.reason == "FailedCreate" and not live and notice.order[0] > newest[:19]:
        detail = notice.message.removeprefix("Error creating: ")
        found[job.uid] = classify("create", notice.reason, detail, "cannot start: its pod cannot be created ({})")
    return {uid: cause for uid, cause in found.items() if cause}


def _pod_obstacle(pod: PodView, snapshot: JobSnapshot) -> Cause | None:
    if pod.gates:
        return classify("queue", "", f"its pod has the scheduling gate {', '.join(pod.gates)}", "is queued: {}")
    if pod.unschedulable and not pod.node:
        return classify("schedule", "", pod.unschedulable, "has no node: {}")
    notice = snapshot.notices.get(pod.uid)
    for container in pod.containers:
        if container.state == "waiting" and container.reason in _PULL_FAILURES:
            return _pull_obstacle(pod, container, notice, pod.uid in snapshot.without_pull_secret)
        if cause := _container_obstacle(pod, container):
            return cause
    if not notice or not notice.reason.startswith(("Failed", "Network")):
        return None
    if any(container.state != "waiting" for container in pod.containers):
        return None
    return classify("node", notice.reason, notice.message, f"is held up{on_node(pod)}: {{}}")


def _pull_obstacle(pod: PodView, container: ContainerView, notice: Notice | None, no_secret: bool) -> Cause:
    detail = container.message or container.reason
    # Between two pulls, an older kubelet says only that it is backing off. The error is then in an event.
    vague = container.reason == "ImagePullBackOff" and '": ' not in detail
    if vague and notice and notice.message.startswith("Failed to pull"):
        detail, vague = notice.message, False
    what = f"cannot start: the pull of image '{container.image}'{on_node(pod)} failed ({{}})"
    cause = classify("pull", NO_PULL_SECRET if no_secret else container.reason, detail, what)
    under_way = notice and notice.reason == "Pulling"
    return replace(cause, grace=None) if under_way else replace(cause, vague=vague)


def _container_obstacle(pod: PodView, container: ContainerView) -> Cause | None:
    reason, detail = container.reason, container.message or container.reason
    if container.role == "sidecar" and container.state != "running" and container.last_rc is not None:
        exits = container.restarts + 1
        times = "once" if exits == 1 else f"{exits} times"
        detail = f"sidecar '{container.name}' has exited {times}, last with code {container.last_rc}"
        return classify("container", "CrashLoopBackOff", detail, f"cannot start{on_node(pod)}: {{}}")
    if container.state != "waiting":
        return None
    if reason in ("InvalidImageName", "ErrImageNeverPull"):
        what = f"cannot start: image '{container.image}' cannot be used{on_node(pod)} ({{}})"
        return classify("pull", reason, detail, what)
    if reason in _CONTAINER_FAILURES:
        what = f"cannot start: container '{container.name}' does not come up{on_node(pod)} ({{}})"
        return classify("container", reason, detail, what)
    return None
