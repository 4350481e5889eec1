"""How a job stands or ended: as a task returns it, and as it is recorded on the Job."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ..._secrets import MASK, Secrets
from ..._values import listed
from ..following import diagnose, proxies
from ..following.views import JobView, PodView
from ..options.containers import Object
from . import outputs

#: The rc of a job that failed with no exit code of its own.
NO_EXIT_CODE = -1
RECORDED_LOG = 4096
# An object's annotations may hold 256 KiB in all.
_LONGEST_RECORD = 200_000
_LAST_LINES = 10


@dataclass
class LastTry:
    """The last try of a plain job, or of one entry of a matrix."""

    status: str = "pending"
    reason: str = ""
    rc: int | None = None
    node: str | None = None
    pod: str | None = None
    container: str | None = None
    outputs: Any = field(default_factory=dict)
    #: True when the job wrote outputs that are not JSON, or are past a limit.
    garbled: bool = False
    stdout: str = ""
    #: False when stdout is only the log's tail.
    whole: bool = True
    #: True when its outputs went with its pod, or only their masked form is left.
    lost: bool = False

    @property
    def lacks_outputs(self) -> bool:
        return self.lost or (self.garbled and self.status == "succeeded")

    def output_fields(self) -> Object:
        return {
            # Ansible takes any rc but 0, even None, for a failure.
            **({} if self.rc is None else {"rc": self.rc}),
            "stdout": self.stdout,
            "stdout_lines": self.stdout.splitlines(),
            "stdout_truncated": not self.whole,
            **({} if self.lacks_outputs else {"outputs": self.outputs}),
        }


@dataclass
class Outcome:
    status: str
    reason: str = ""
    #: For a failure: what, why and what to do, after the job's name.
    message: str = ""
    duration: int | None = None
    is_matrix: bool = False
    parts: list[LastTry] = field(default_factory=lambda: [LastTry()])
    pods: list[Object] = field(default_factory=list)

    @property
    def outputs(self) -> Any:
        return [part.outputs for part in self.parts] if self.is_matrix else self.parts[-1].outputs

    @property
    def lacks_outputs(self) -> bool:
        """Nothing may then compute with `outputs`."""
        return any(part.lacks_outputs for part in (self.parts if self.is_matrix else self.parts[-1:]))

    @property
    def telling(self) -> LastTry:
        return next((part for part in self.parts if part.status == "failed"), self.parts[0])

    @property
    def rc(self) -> int | None:
        return {"succeeded": 0, "failed": self.telling.rc or NO_EXIT_CODE}.get(self.status)

    @property
    def says_all(self) -> bool:
        """Of a record: whether the pods hold nothing more."""
        return bool(self.parts) and all(part.whole and not part.lost for part in self.parts)

    def masked(self, secrets: Secrets) -> Outcome:
        """As it may be stored or shown."""
        parts = [
            replace(part, outputs=secrets.scrub_data(part.outputs), stdout=secrets.scrub(part.stdout))
            for part in self.parts
        ]
        return replace(self, message=secrets.scrub(self.message), parts=parts)

    def without_outputs(self) -> Outcome:
        return replace(
            self, parts=[replace(part, outputs=MASK, lost=True) if part.outputs else part for part in self.parts]
        )

    def as_job(self, name: str, namespace: str) -> Object:
        return {
            "name": name,
            "namespace": namespace,
            "status": self.status,
            "reason": self.reason,
            "node": self.telling.node,
            "duration": self.duration,
            "pods": self.pods,
        }

    def as_result(self, name: str, namespace: str) -> Object:
        stdout = "\n".join(part.stdout for part in self.parts if part.stdout)
        whole = all(part.whole for part in self.parts)
        result = LastTry(
            rc=self.rc, outputs=self.outputs, stdout=stdout, whole=whole, lost=self.lacks_outputs
        ).output_fields()
        if self.is_matrix:
            result["matrix"] = [
                {
                    "index": index,
                    "status": part.status,
                    "reason": part.reason,
                    "node": part.node,
                    **part.output_fields(),
                }
                for index, part in enumerate(self.parts)
            ]
        return {**result, "job": self.as_job(name, namespace)}

    def complaint(self, name: str) -> str:
        lines = [line[-300:] for line in self.telling.stdout.splitlines()[-_LAST_LINES:]]
        return f"job '{name}' {self.message}" + "".join(f"\n{line}" for line in ["Its last lines:", *lines] if lines)

    def as_record(self) -> str:
        """What does not fit is left out, and is read from the pods for as long as they last."""
        for room, pods in ((RECORDED_LOG, self.pods), (0, self.pods), (0, [])):
            parts = [
                replace(part, stdout=part.stdout[-room:] if room else "", whole=False)
                if len(part.stdout) > room
                else part
                for part in self.parts
            ]
            fields = asdict(replace(self, parts=parts, pods=pods))
            for stored in fields["parts"]:
                stored["outputs"] = MASK if stored.pop("lost") else stored["outputs"]
            record = json.dumps(fields, separators=(",", ":"))
            if len(record) <= _LONGEST_RECORD:
                return record
        return json.dumps(asdict(replace(self, parts=[], pods=[])))


def recorded(job: JobView) -> Outcome | None:
    """The outcome on the Job, unless it is damaged or the Job's conditions contradict it. It may have no parts."""
    try:
        stored = json.loads(job.record or "")
        outcome = Outcome(**{**stored, "parts": [LastTry(**part) for part in stored["parts"]]})
    except (KeyError, TypeError, ValueError, RecursionError):
        return None
    for part in outcome.parts:
        if outputs.too_deep(part.outputs):
            part.outputs, part.garbled = {}, True
        if job.unmasked_in != "record" and not job.is_opened:
            part.lost, part.whole = outputs.is_masked(part.outputs), part.whole and MASK not in str(part.stdout)
    return outcome if job.verdict in (None, outcome.status) else None


def standing(job: JobView) -> str:
    """A Job that we have given up on, or a receipt, counts as finished before the controller has marked it so."""
    outcome = None if job.verdict else recorded(job)
    return job.verdict or (outcome.status if outcome else "running" if job.began else "pending")


def _part(pod: PodView) -> LastTry:
    failed = pod.phase == "Failed" or (pod.deleting and not pod.ended)
    status = "failed" if failed else "succeeded" if pod.ended else "running" if pod.began else "pending"
    written = outputs.parse(pod.main.message) if pod.main.state == "terminated" else {}
    return LastTry(
        status=status,
        reason=diagnose.pod_failure(pod).reason if failed else "",
        rc=0 if status == "succeeded" else pod.telling.rc,
        node=pod.node,
        pod=pod.name,
        container=pod.telling.name,
        outputs={} if written is None else written,
        garbled=written is None,
    )


def _entries(job: JobView, pods: tuple[PodView, ...], status: str) -> list[LastTry]:
    """A part for each index. A successPolicy lets a Job succeed although some failed, or never ended."""
    last = {pod.index: pod for pod in sorted(pods, key=lambda pod: pod.phase == "Succeeded")}
    parts, ended = [], job.completed_indexes | job.failed_indexes
    for index in range(job.entries or 0):
        pod = last.get(index)
        part = _part(pod) if pod else LastTry(whole=index not in ended, lost=index in job.completed_indexes)
        if index in job.completed_indexes or (part.status == "succeeded" and pod and not pod.deleting):
            part.status, part.reason, part.rc = "succeeded", "", 0
        elif status == "succeeded" and pod and pod.deleting:
            part.status, part.reason, part.rc = "skipped", "SuccessPolicy", None
        elif index in job.failed_indexes:
            part.status, part.reason = "failed", part.reason or "Error"
        elif status == "succeeded" and part.status != "failed":
            part.status, part.reason = "skipped", "SuccessPolicy"
        parts.append(part)
    return parts


def _parts(job: JobView, pods: tuple[PodView, ...], status: str) -> list[LastTry]:
    if job.entries:
        return _entries(job, pods, status)
    succeeded = [pod for pod in pods if pod.phase == "Succeeded"]
    if job.several_pods:
        shown = succeeded if status == "succeeded" else list(pods)
        lost = (job.completions or 0) - len(shown) if status == "succeeded" else 0
        parts = [*(LastTry(whole=False, lost=True) for _ in range(lost)), *map(_part, shown)] or [LastTry()]
    else:
        # The Job of a command that ran outside the cluster never had a pod.
        is_gone = status == "succeeded" and job.completions != 0
        parts = [_part((succeeded or pods)[-1]) if pods else LastTry(whole=not is_gone, lost=is_gone)]
    for part in parts if status == "succeeded" else ():
        part.status, part.reason, part.rc = status, "", 0
    return parts


def observed(job: JobView, pods: tuple[PodView, ...], cause: diagnose.Cause | None = None) -> Outcome:
    """The outcome that the Job and its pods show, without logs. With a `cause`, it has failed."""
    job, pods = proxies.judged(job, pods)
    cause = cause or (diagnose.job_failure(job, pods) if job.verdict == "failed" else None)
    status = "failed" if cause else job.verdict or ("running" if job.began or any(p.began for p in pods) else "pending")
    parts = _parts(job, pods, status)
    message = cause.sentence() if cause else ""
    failed = [str(index) for index, part in enumerate(parts) if part.status == "failed"]
    if job.entries and failed and cause:
        message += f" Failed matrix entries: {listed(failed, 20)} ({len(failed)} of {job.entries})."
    for part in parts:
        if cause and part.status in ("pending", "running"):
            part.status, part.reason = "failed", cause.reason
    starts = [pod.main.started for pod in pods if pod.main.started] or [job.started or job.created]
    ends = [pod.main.finished for pod in pods if pod.main.finished]
    end = max(ends, default=job.finished) if status in ("succeeded", "failed") else None
    return Outcome(
        status=status,
        reason=cause.reason if cause else "Completed" if status == "succeeded" else _waiting_reason(job, pods),
        message=message,
        duration=None if end is None else max(0, round(end - min(starts))),
        is_matrix=job.entries is not None,
        parts=parts,
        pods=[{"name": pod.name, "node": pod.node, "phase": pod.phase, "rc": pod.telling.rc} for pod in pods],
    )


def _waiting_reason(job: JobView, pods: tuple[PodView, ...]) -> str:
    if job.queued or any(pod.gates and not pod.deleting for pod in pods):
        return "Queued"
    waiting = (pod for pod in pods if not pod.began and not pod.ended)
    return next(("Unschedulable" if pod.unschedulable and not pod.node else pod.main.reason for pod in waiting), "")


def best_known(job: JobView, pods: tuple[PodView, ...]) -> Outcome:
    """The record where there is one, since it outlives the pods and knows why we stopped the Job."""
    job, pods = proxies.judged(job, pods)
    stored = recorded(job)
    if stored and stored.parts:
        return stored
    seen = observed(job, pods)
    return replace(stored, parts=seen.parts, pods=seen.pods) if stored else seen


def with_outputs_of(known: Outcome, pods: tuple[PodView, ...], secrets: Secrets) -> Outcome:
    """While the pods last, they have what a record has masked. What `secrets` would not mask again stays lost."""
    written = {pod.name: _part(pod).outputs for pod in pods if pod.main.state == "terminated"}

    def restored(part: LastTry) -> LastTry:
        found = written.get(part.pod or "")
        is_safe = found == part.outputs or secrets.scrub_data(found) != found
        return replace(part, outputs=found, lost=False) if part.lost and found is not None and is_safe else part

    return replace(known, parts=list(map(restored, known.parts)))
