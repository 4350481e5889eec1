"""The little that decisions need of a Job, a pod and an event. A set of thousands keeps these, never the objects."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from ..._clock import parse_time
from ..._labels import COLLECTOR, POOL_LABEL
from .. import names
from ..options import matrix
from ..options.containers import Object

# Events are stamped to the second. Within one, they come in this order.
_STAGES = {"Pulling": 1, "Pulled": 2, "Failed": 3, "SuccessfulCreate": 1}
#: The reason of the event that says that a Secret in imagePullSecrets is missing.
NO_PULL_SECRET = "FailedToRetrieveImagePullSecret"
_QUEUE_LABEL = "kueue.x-k8s.io/queue-name"


def _time(stamp: str | None) -> float | None:
    return parse_time(stamp) if stamp else None


def _true_condition(status: Object, *kinds: str) -> Object:
    conditions = {item["type"]: item for item in status.get("conditions") or [] if item["status"] == "True"}
    return next((conditions[kind] for kind in kinds if kind in conditions), {})


def _version(metadata: Object) -> int:
    version = metadata.get("resourceVersion", "")
    return int(version) if version.isdigit() else 0


def _indexes(ranges: str | None) -> frozenset[int]:
    """From a Job's status, which writes them as "1,3-5"."""
    spans = [span.split("-") for span in ranges.split(",")] if ranges else []
    return frozenset(index for span in spans for index in range(int(span[0]), int(span[-1]) + 1))


def _names(note: str | None) -> tuple[str, ...]:
    return tuple(note.split(",")) if note else ()


@dataclass(frozen=True)
class ContainerView:
    name: str
    image: str
    #: main, init, sidecar, collector or other.
    role: str
    #: waiting, running or terminated.
    state: str
    reason: str
    message: str
    rc: int | None
    started: float | None
    finished: float | None
    memory_limit: str | None
    restarts: int
    #: The code of its latest exit, even if it is being restarted.
    last_rc: int | None
    #: Whether it runs, and has passed any startupProbe.
    up: bool

    @property
    def has_log(self) -> bool:
        return self.state != "waiting" or self.last_rc is not None

    @classmethod
    def of(cls, container: Object, status: Object, role: str) -> ContainerView:
        state, detail = next(iter((status.get("state") or {"waiting": {}}).items()))
        return cls(
            name=container["name"],
            image=container.get("image", ""),
            role=role,
            state=state,
            reason=detail.get("reason") or "",
            message=detail.get("message") or "",
            rc=detail.get("exitCode"),
            # A container that could not be started has the start of the epoch here.
            started=_time(detail.get("startedAt")) or None,
            finished=_time(detail.get("finishedAt")),
            memory_limit=container.get("resources", {}).get("limits", {}).get("memory"),
            restarts=status.get("restartCount", 0),
            last_rc=detail.get("exitCode", status.get("lastState", {}).get("terminated", {}).get("exitCode")),
            up=state == "running" and bool(status.get("started")),
        )


@dataclass(frozen=True)
class PodView:
    name: str
    namespace: str
    uid: str
    version: int
    #: The name of its Job. None unless the pod belongs to one of the collection's.
    job_id: str | None
    job_uid: str
    created: float
    index: int
    attempt: int
    node: str | None
    phase: str
    reason: str
    message: str
    unschedulable: str | None
    disruption: str | None
    deleting: bool
    containers: tuple[ContainerView, ...]
    gates: tuple[str, ...]
    restarts_in_place: bool
    #: True when `phase` is what the job's own containers earn, and not what Kubernetes says. See proxies.py.
    overruled: bool = False
    #: True when only a container that a webhook added keeps the pod from ending.
    held_open: bool = False

    @property
    def main(self) -> ContainerView:
        return next((item for item in self.containers if item.role == "main"), self.containers[-1])

    @property
    def ended(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def began(self) -> bool:
        """Whether the main container has run."""
        return self.main.state != "waiting" or self.phase == "Succeeded"

    @property
    def starting(self) -> ContainerView | None:
        """The init container or sidecar that the main container is waiting for."""
        pending = (
            item
            for item in self.containers
            if (item.role == "init" and item.rc != 0) or (item.role == "sidecar" and not item.up)
        )
        return None if self.began else next(pending, None)

    @property
    def telling(self) -> ContainerView:
        """The container whose exit code and log explain the pod's end: the main one, unless another failed it."""
        failed = [item for item in self.containers if item.rc and item.role not in ("sidecar", "collector")]
        first = next((item for item in failed if item.role == "init"), None)
        if not first and (starting := self.starting) and starting.has_log:
            return starting
        return first or (self.main if self.main in failed or not failed else failed[0])

    def runs(self, container: str) -> bool:
        return any(item.name == container and item.state == "running" for item in self.containers)

    @property
    def awaits_collection(self) -> bool:
        """Once proxies.py has judged it: its command is over, and its collector holds it."""
        return self.ended and self.overruled and self.runs(COLLECTOR)

    def as_deleted(self) -> PodView:
        return replace(self, deleting=True)

    @classmethod
    def of(cls, pod: Object) -> PodView:
        metadata, spec, status = pod["metadata"], pod["spec"], pod.get("status", {})
        labels, notes = metadata.get("labels") or {}, metadata.get("annotations") or {}
        reported = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
        statuses = {item["name"]: item for item in reported}
        main = notes.get(names.CONTAINER_NOTE)
        roles = [
            *((item, "sidecar" if item.get("restartPolicy") else "init") for item in spec.get("initContainers", ())),
            *((item, {main: "main", COLLECTOR: "collector"}.get(item["name"], "other")) for item in spec["containers"]),
        ]
        job_id = labels.get("batch.kubernetes.io/job-name")
        owners = {owner["kind"] for owner in metadata.get("ownerReferences", ())}
        scheduled: Object = next((item for item in status.get("conditions", ()) if item["type"] == "PodScheduled"), {})
        disruption = _true_condition(status, "DisruptionTarget")
        return cls(
            name=metadata["name"],
            namespace=metadata["namespace"],
            uid=metadata["uid"],
            version=_version(metadata),
            job_id=job_id if job_id == labels.get(names.ID_LABEL) and owners <= {"Job"} else None,
            job_uid=labels.get("batch.kubernetes.io/controller-uid", ""),
            created=parse_time(metadata["creationTimestamp"]),
            index=int(notes.get("batch.kubernetes.io/job-completion-index", 0)),
            attempt=int(notes.get("batch.kubernetes.io/job-index-failure-count", 0)),
            node=spec.get("nodeName"),
            phase=status.get("phase", "Pending"),
            reason=status.get("reason") or "",
            message=status.get("message") or "",
            unschedulable=scheduled.get("message") if scheduled.get("status") == "False" else None,
            disruption=disruption.get("message") or disruption.get("reason"),
            deleting="deletionTimestamp" in metadata,
            containers=tuple(ContainerView.of(item, statuses.get(item["name"], {}), role) for item, role in roles),
            gates=tuple(gate["name"] for gate in spec.get("schedulingGates", ())),
            restarts_in_place=spec.get("restartPolicy") == "OnFailure",
        )


@dataclass(frozen=True)
class JobView:
    id: str
    namespace: str
    uid: str
    version: int
    #: False for a Job that the collection did not create, even a copy of one that it did.
    ours: bool
    format: str | None
    name: str
    run_id: str | None
    set_name: str | None
    pool: str | None
    fingerprint: str
    created: float
    started: float | None
    finished: float | None
    #: succeeded, failed, or None while neither the Job's conditions nor our annotation say.
    verdict: str | None
    reason: str
    message: str
    #: Whether any pod has been ready or has ended.
    began: bool
    entries: int | None
    deleting: bool
    suspended: bool
    awaits_objects: bool
    ttl: int | None
    deadline: int | None
    record: str | None
    summary: Object
    completions: int | None
    parallelism: int
    retries: int
    completed_indexes: frozenset[int]
    failed_indexes: frozenset[int]
    #: The names of the pod's ordinary containers, without those that a webhook adds.
    containers: tuple[str, ...]
    queue: str | None
    #: The CronJob of ours that has started it.
    cron_job: str | None
    #: How many of its pods have failed.
    failures: int
    #: Set while a command with `isolated: false` has no result. See claims.py.
    claim: str | None
    #: See names.UNMASKED_NOTE.
    unmasked_in: str | None
    #: The names of the Secrets among its objects.
    own_secrets: tuple[str, ...]
    #: The spec of its pods.
    pod: Object = field(repr=False, compare=False)
    #: True when `verdict` comes from the job's own containers, and is not on the Job yet. See proxies.py.
    overruled: bool = False
    #: True when `record` has been read from its Secret.
    is_opened: bool = False

    @property
    def several_pods(self) -> bool:
        """Whether a patch has made it run several pods that have no index."""
        return self.entries is None and max(self.completions or 1, self.parallelism) > 1

    @property
    def has_collector(self) -> bool:
        return COLLECTOR in self.containers

    @property
    def queued(self) -> bool:
        """Whether someone else has suspended it."""
        return self.suspended and not self.awaits_objects

    @classmethod
    def of(cls, job: Object) -> JobView:
        metadata, spec, status = job["metadata"], job["spec"], job.get("status", {})
        labels, notes = metadata.get("labels") or {}, metadata.get("annotations") or {}
        # FailureTarget comes first; Failed follows only when the last pod has shut down.
        end = _true_condition(status, "Complete", "Failed", "FailureTarget")
        verdict = ("succeeded" if end["type"] == "Complete" else "failed") if end else None
        # A renewal that was on its way can put a claim back beside the result.
        claim = None if names.RESULT_NOTE in notes else notes.get(names.CLAIM_NOTE)
        if notes.get(names.VERDICT_NOTE) in ("succeeded", "failed"):
            verdict = notes[names.VERDICT_NOTE]
        containers = spec["template"]["spec"]["containers"]
        return cls(
            id=metadata["name"],
            namespace=metadata["namespace"],
            uid=metadata["uid"],
            version=_version(metadata),
            ours=(labels.get(names.CREATOR_LABEL), labels.get(names.ID_LABEL)) == (names.CREATOR, metadata["name"])
            and names.FORMAT_NOTE in notes,
            format=notes.get(names.FORMAT_NOTE),
            name=notes.get(names.NAME_NOTE, metadata["name"]),
            run_id=notes.get(names.RUN_NOTE),
            set_name=notes.get(names.SET_NOTE),
            pool=labels.get(POOL_LABEL),
            fingerprint=notes.get(names.FINGERPRINT_NOTE, ""),
            created=parse_time(metadata["creationTimestamp"]),
            started=_time(status.get("startTime")),
            finished=_time(end.get("lastTransitionTime")),
            verdict=None if claim else verdict,
            reason=end.get("reason") or "",
            message=end.get("message") or "",
            began=bool(claim) or any(status.get(count) for count in ("ready", "succeeded", "failed")),
            entries=spec.get("completions") if spec.get("completionMode") == "Indexed" else None,
            deleting="deletionTimestamp" in metadata,
            suspended=bool(spec.get("suspend")),
            awaits_objects=names.AWAITS_OBJECTS_NOTE in notes,
            ttl=spec.get("ttlSecondsAfterFinished"),
            deadline=spec.get("activeDeadlineSeconds"),
            record=notes.get(names.RESULT_NOTE),
            summary=summary(job),
            completions=spec.get("completions"),
            parallelism=spec.get("parallelism", 1),
            retries=spec.get("backoffLimitPerIndex", spec.get("backoffLimit", 0)),
            completed_indexes=_indexes(status.get("completedIndexes")),
            failed_indexes=_indexes(status.get("failedIndexes")),
            containers=_names(notes.get(names.OWN_CONTAINERS_NOTE)) or tuple(item["name"] for item in containers),
            queue=labels.get(_QUEUE_LABEL),
            cron_job=labels.get(names.ID_LABEL) if names.SCHEDULED_LABEL in labels else None,
            failures=status.get("failed", 0),
            claim=claim,
            unmasked_in=notes.get(names.UNMASKED_NOTE),
            own_secrets=_names(notes.get(names.OWN_SECRETS_NOTE)),
            pod=spec["template"]["spec"],
        )


def summary(job: Object) -> Object:
    """A Job as a diff shows it: with the names of its variables, and never their values."""
    main: Object = next(iter(job["spec"]["template"]["spec"]["containers"]), {})
    shown = {
        "image": main.get("image"),
        "command": [*matrix.unwrapped(main.get("command") or []), *(main.get("args") or [])],
        "env": sorted(item["name"] for item in main.get("env") or [] if not item["name"].startswith("MUSTER_")),
        "resources": main.get("resources"),
        "pool": (job["metadata"].get("labels") or {}).get(POOL_LABEL),
        "fingerprint": (job["metadata"].get("annotations") or {}).get(names.FINGERPRINT_NOTE),
    }
    return {key: value for key, value in shown.items() if value}


@dataclass(frozen=True)
class Notice:
    """The latest event about an object."""

    reason: str
    message: str
    order: tuple[str, int]

    @classmethod
    def of(cls, event: Object) -> Notice | None:
        reason, message = event.get("reason") or "", event.get("message") or ""
        if reason == "Failed" and message in ("Error: ImagePullBackOff", "Error: ErrImagePull"):
            # These would hide the pull's own error, or that a new pull has begun.
            return None
        stamp = event.get("lastTimestamp") or event.get("eventTime") or ""
        return cls(reason, message, (stamp[:19], _STAGES.get(reason, 0)))


@dataclass(frozen=True)
class JobSnapshot:
    """One Job at one moment. Its pods are in order of creation, and include those since deleted."""

    job: JobView
    pods: tuple[PodView, ...] = ()
    #: By the UID of the Job or pod.
    notices: dict[str, Notice] = field(default_factory=dict)
    gone: bool = False
    #: The UIDs of the pods that name a missing Secret in imagePullSecrets.
    without_pull_secret: frozenset[str] = frozenset()


def in_order(pods: list[PodView]) -> tuple[PodView, ...]:
    return tuple(sorted(pods, key=lambda pod: (pod.index, pod.attempt, pod.created, pod.phase != "Failed")))
