"""What becomes of a finished job's artifacts: they are saved at their `dest`, and handed to the jobs that need them."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..._errors import MusterError
from ..._module import Reporter
from ..._values import listed
from ..options.containers import Object
from ..options.spec import JobSpec
from ..reporting.outcome import Outcome
from . import destinations
from .cache import Collected, JobArtifacts
from .options import Artifact

_GONE = "neither its pod nor this machine's cache holds it any more. To run the job again, set rerun: true on it"


def cause_of(error: Exception) -> str:
    if not isinstance(error, OSError):
        return str(error).rstrip(".")
    return f"{error.strerror or error}{f' ({error.filename})' if error.filename else ''}, where the task runs"


def inputs_of(spec: JobSpec, uids: Mapping[str, str]) -> dict[str, Path | None]:
    """The archives by their paths under /inputs. `uids` are those of the Jobs that it needs."""
    archives: dict[str, Path | None] = {}
    for each in spec.inputs:
        folder = f"{each.job}/{each.artifact.name}"
        archives[each.job] = archives[folder] = None
        for entry in range(each.entries or 1):
            found = JobArtifacts(uids[each.job]).find(each.artifact, entry)
            if found is None:
                raise MusterError(
                    f"job '{spec.name}' needs the artifact {each.artifact.path} of job '{each.job}', and {_GONE}."
                )
            archives[folder if each.entries is None else f"{folder}/{entry}"] = found.archive
    return archives


@dataclass
class Delivery:
    spec: JobSpec
    uid: str
    outcome: Outcome
    report: Reporter
    #: For the task's result, one for each artifact.
    described: list[Object] = field(default_factory=list)
    saved: list[Path] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def make(self, *, check_mode: bool = False) -> Delivery:
        for artifact in self.spec.artifacts:
            place = destinations.place_of(artifact) if artifact.dest else None
            marker = destinations.read_marker(place) if place else {}
            held = [JobArtifacts(self.uid).find(artifact, entry) for entry in range(self.spec.pod_count)]
            if (marker.get("job"), marker.get("path")) != (self.uid, artifact.path):
                marker = {"job": self.uid, "path": artifact.path, **_totals(held)}
                if self._is_whole(artifact, held) and place:
                    self._save(artifact, place, held, marker, check_mode=check_mode)
            shown = {"path": artifact.path, "dest": place and str(place)}
            self.described.append({**shown, "size": marker.get("size"), "checksum": marker.get("checksum")})
        return self

    def _is_whole(self, artifact: Artifact, held: list[Collected | None]) -> bool:
        """Of a job that failed, whatever there is counts. An older report must not pass for this one."""
        statuses = [part.status for part in self.outcome.parts] if self.outcome.is_matrix else []
        missing = [
            str(entry)
            for entry, found in enumerate(held)
            if found and not found.archive and statuses[entry : entry + 1] in ([], ["succeeded"])
        ]
        if self.outcome.status != "succeeded":
            return any(held)
        if missing and not artifact.optional:
            entries = f" in the matrix entries {listed(missing)}" if self.outcome.is_matrix else ""
            self.problems.append(
                f"its artifact folder {artifact.path} is missing or empty{entries}. Correct {artifact.option}.path or "
                "the command, or set optional: true there"
            )
            return False
        is_gone = any(
            not found and statuses[entry : entry + 1] in ([], ["succeeded"]) for entry, found in enumerate(held)
        )
        if is_gone and artifact.dest:
            self.problems.append(f"its artifact {artifact.path} is not in {artifact.dest}, and {_GONE}")
        return not is_gone

    def _save(
        self, artifact: Artifact, place: Path, held: list[Collected | None], marker: Object, *, check_mode: bool
    ) -> None:
        archives = {
            "" if self.spec.matrix is None else str(entry): found.archive
            for entry, found in enumerate(held)
            if found and found.archive
        }
        try:
            skipped = [] if check_mode else destinations.save(artifact, archives, marker)
        except (MusterError, OSError) as error:
            self.problems.append(
                f"its artifact {artifact.path} could not be saved in {place}: {cause_of(error)}. Correct that and run "
                "again, which does not repeat a command that has succeeded"
            )
            return
        self.saved.append(place)
        if skipped:
            self.report.warn(
                f"These are left out of the artifact {artifact.path} of job '{self.spec.name}', being special files or "
                f"links that may lead out of it: {listed(skipped)}."
            )


def _totals(held: list[Collected | None]) -> Object:
    checksums = [found.checksum for found in held if found and found.archive]
    if not checksums:
        return {"size": None, "checksum": None}
    joined = checksums[0] if len(held) == 1 else hashlib.sha256("".join(checksums).encode()).hexdigest()
    return {"size": sum(found.size for found in held if found), "checksum": f"sha256:{joined}"}
