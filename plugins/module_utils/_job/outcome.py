"""How a job stands or ended: as a task returns it, and as it is recorded on the Job."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from .._values import listed
from . import diagnose
from .containers import Object
from .views import JobView, PodView

#: The rc of a job that failed with no exit code of its own.
NO_EXIT_CODE = -1
RECORDED_LOG = 4096
# An object's annotations may hold 256 KiB in all.
_LONGEST_RECORD = 200_000
_LAST_LINES = 10


@dataclass
class Part:
    """The last try of a plain job, or of one entry of a matrix."""

    status: str = "pending"
    reason: str = ""
    rc: int | None = None
    node: str | None = None
    pod: str | None = None
    container: str | None = None
    outputs: Any = field(default_factory=dict)
    #: True when the job wrote outputs that are not JSON.
    garbled: bool = False
    stdout: str = ""
    #: False when stdout is only the log's tail.
    whole: bool = True

    def output_fields(self) -> Object:
        return {
            # Ansible takes any rc but 0, even None, for a failure.
            **({} if self.rc is None else {"rc": self.rc}),
            "stdout": self.stdout,
            "stdout_lines": self.stdout.splitlines(),
            "stdout_truncated": not self.whole,
            "outputs": self.outputs,
        }


@dataclass
class Outcome:
    status: str
    reason: str = ""
    #: For a failure: what, why and what to do, after the job's name.
    message: str = ""
    duration: int | None = None
    is_matrix: bool = False
    parts: list[Part] = field(default_factory=lambda: [Part()])
    pods: list[Object] = field(default_factory=list)

    @property
    def outputs(self) -> Any:
        return [part.outputs for part in self.parts] if self.is_matrix else self.parts[0].outputs

    @property
    def telling(self) -> Part:
        return next((part for part in self.parts if part.status == "failed"), self.parts[0])

    @property
    def rc(self) -> int | None:
        return {"succeeded": 0, "failed": self.telling.rc or NO_EXIT_CODE}.get(self.status)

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
        result = Part(rc=self.rc, outputs=self.outputs, stdout=stdout, whole=whole).output_fields()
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
            record = json.dumps(asdict(replace(self, parts=parts, pods=pods)), separators=(",", ":"))
            if len(record) <= _LONGEST_RECORD:
                return record
        return json.dumps(asdict(replace(self, parts=[], pods=[])))


def recorded(job: JobView) -> Outcome | None:
    """The outcome on the Job, unless it is damaged or the Job's conditions contradict it. It may have no parts."""
    try:
        stored = json.loads(job.record or "")
        outcome = Outcome(**{**stored, "parts": [Part(**part) for part in stored["parts"]]})
    except (KeyError, TypeError, ValueError):
        return None
    return outcome if job.verdict in (None, outcome.status) else None


def standing(job: JobView) -> str:
    """A Job that we have given up on, or a receipt, counts as finished before the controller has marked it so."""
    outcome = None if job.verdict else recorded(job)
    return job.verdict or (outcome.status if outcome else "running" if job.began else "pending")


def parse_outputs(message: str) -> Any:
    """None if the job wrote something other than JSON."""

    def refuse(constant: str) -> None:
        raise ValueError(constant)

    try:
        outputs = json.loads(message, parse_constant=refuse) if message.strip() else {}
        # A lone surrogate is valid in JSON, and cannot be printed.
        json.dumps(outputs, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return None
    return outputs


def _part(pod: PodView) -> Part:
    failed = pod.phase == "Failed" or (pod.deleting and not pod.ended)
    status = "failed" if failed else "succeeded" if pod.ended else "running" if pod.began else "pending"
    outputs = parse_outputs(pod.main.message) if pod.main.state == "terminated" else {}
    return Part(
        status=status,
        reason=diagnose.pod_failure(pod).reason if failed else "",
        rc=0 if status == "succeeded" else pod.telling.rc,
        node=pod.node,
        pod=pod.name,
        container=pod.telling.name,
        outputs={} if outputs is None else outputs,
        garbled=outputs is None,
    )


def observed(job: JobView, pods: tuple[PodView, ...], cause: diagnose.Cause | None = None) -> Outcome:
    """The outcome that the Job and its pods show, without logs. With a `cause`, it has failed."""
    cause = cause or (diagnose.job_failure(job, pods) if job.verdict == "failed" else None)
    status = "failed" if cause else job.verdict or ("running" if job.began or any(p.began for p in pods) else "pending")
    last = {pod.index: pod for pod in sorted(pods, key=lambda pod: pod.phase == "Succeeded")}
    parts = [_part(last[index]) if index in last else Part() for index in range(job.entries or 1)]
    for part in parts:
        if status == "succeeded":
            part.status, part.reason, part.rc = status, "", 0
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
        reason=cause.reason if cause else "Completed" if status == "succeeded" else _waiting_reason(pods),
        message=message,
        duration=None if end is None else max(0, round(end - min(starts))),
        is_matrix=job.entries is not None,
        parts=parts,
        pods=[{"name": pod.name, "node": pod.node, "phase": pod.phase, "rc": pod.telling.rc} for pod in pods],
    )


def _waiting_reason(pods: tuple[PodView, ...]) -> str:
    waiting = (pod for pod in pods if not pod.began and not pod.ended)
    return next(("Unschedulable" if pod.unschedulable and not pod.node else pod.main.reason for pod in waiting), "")


def best_known(job: JobView, pods: tuple[PodView, ...]) -> Outcome:
    """The record where there is one, since it outlives the pods and knows why we stopped the Job."""
    stored = recorded(job)
    if stored and stored.parts:
        return stored
    seen = observed(job, pods)
    return replace(stored, parts=seen.parts, pods=seen.pods) if stored else seen
