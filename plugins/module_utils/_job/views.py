"""The little that decisions need of a Job, a pod and an event. A set of thousands keeps these, never the objects."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from .._clock import parse_time
from .._labels import POOL_LABEL
from . import matrix, names
from .containers import Object

# Events are stamped to the second. Within one, they come in this order.
_STAGES = {"Pulling": 1, "Pulled": 2, "Failed": 3, "SuccessfulCreate": 1}


def _time(stamp: str | None) -> float | None:
    return parse_time(stamp) if stamp else None


def _true_condition(status: Object, *kinds: str) -> Object:
    conditions = {item["type"]: item for item in status.get("conditions") or [] if item["status"] == "True"}
    return next((conditions[kind] for kind in kinds if kind in conditions), {})


def _version(metadata: Object) -> int:
    version = metadata.get("resourceVersion", "")
    return int(version) if version.isdigit() else 0


@dataclass(frozen=True)
class ContainerView:
    name: str
    image: str
    #: main, init, sidecar or other.
    role: str
    #: waiting, running or terminated.
    state: str
    reason: str
    message: str
    rc: int | None
    started: float | None
    finished: float | None
    memory_limit: str | None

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
    def telling(self) -> ContainerView:
        """The container whose exit code and log explain the pod's end: the main one, unless another failed it."""
        failed = [item for item in self.containers if item.rc and item.role != "sidecar"]
        first = next((item for item in failed if item.role == "init"), None)
        return first or (self.main if self.main in failed or not failed else failed[0])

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
            *((item, "main" if item["name"] == main else "other") for item in spec["containers"]),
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
    #: succeeded, failed, or None while the Job's conditions say neither.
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

    @classmethod
    def of(cls, job: Object) -> JobView:
        metadata, spec, status = job["metadata"], job["spec"], job.get("status", {})
        labels, notes = metadata.get("labels") or {}, metadata.get("annotations") or {}
        # FailureTarget comes first; Failed follows only when the last pod has shut down.
        end = _true_condition(status, "Complete", "Failed", "FailureTarget")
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
            verdict=("succeeded" if end["type"] == "Complete" else "failed") if end else None,
            reason=end.get("reason") or "",
            message=end.get("message") or "",
            began=any(status.get(count) for count in ("ready", "succeeded", "failed")),
            entries=spec.get("completions") if spec.get("completionMode") == "Indexed" else None,
            deleting="deletionTimestamp" in metadata,
            suspended=bool(spec.get("suspend")),
            awaits_objects=names.AWAITS_OBJECTS_NOTE in notes,
            ttl=spec.get("ttlSecondsAfterFinished"),
            deadline=spec.get("activeDeadlineSeconds"),
            record=notes.get(names.RESULT_NOTE),
            summary=summary(job),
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
    #: When it reached us, on the monotonic clock.
    received: float

    @classmethod
    def of(cls, event: Object, received: float) -> Notice | None:
        reason, message = event.get("reason") or "", event.get("message") or ""
        if (reason, message) == ("Failed", "Error: ImagePullBackOff"):
            # It repeats on its own, and would hide that a new pull has begun.
            return None
        stamp = event.get("lastTimestamp") or event.get("eventTime") or ""
        return cls(reason, message, (stamp[:19], _STAGES.get(reason, 0)), received)


@dataclass(frozen=True)
class JobSnapshot:
    """One Job at one moment. Its pods are in order of creation, and include those since deleted."""

    job: JobView
    pods: tuple[PodView, ...] = ()
    #: By the UID of the Job or pod.
    notices: dict[str, Notice] = field(default_factory=dict)
    gone: bool = False


def in_order(pods: list[PodView]) -> tuple[PodView, ...]:
    return tuple(sorted(pods, key=lambda pod: (pod.index, pod.attempt, pod.created, pod.phase != "Failed")))
