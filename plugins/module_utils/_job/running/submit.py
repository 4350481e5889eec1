"""Sends a job's objects to the API server, and waits out the refusals that can pass."""

from __future__ import annotations

import threading
from dataclasses import replace

from ..._clients.kubernetes import PATIENCE, ApiError, Cluster, Unreachable, path
from ..._clock import Deadline
from ..._errors import MusterError
from ..._module import Reporter
from ..following import startup
from ..following.diagnose import Cause
from ..following.patience import too_late
from ..options import sensitive
from ..options.containers import Object
from ..options.spec import JobSpec
from ..reporting.screen import Screen

#: The client retries a request in silence. After this many seconds it hands back, so that the cause can be shown.
_QUIET_RETRIES = 1


class NotAdmitted(MusterError):
    """A refusal that could have passed was still there at start_timeout."""


def passing_refusal(error: ApiError, body: Object) -> Cause | None:
    if error.status not in (403, 409, 500):
        return None
    cause = startup.classify(
        "create", error.reason, error.detail, f"cannot start: its {body['kind']} is refused ({{}})"
    )
    return replace(cause, detail=sensitive.without_variables(cause.detail, body)) if cause.grace is None else None


class Submitter:
    """One for a task."""

    def __init__(self, cluster: Cluster, screen: Screen, report: Reporter) -> None:
        self.cluster, self._screen, self._report = cluster, screen, report
        #: Keeps a burst of jobs to a few connections.
        self.writers = threading.Semaphore(6)
        self._warned: set[str] = set()

    def post(
        self,
        spec: JobSpec,
        resource: str,
        body: Object,
        start: Deadline,
        *,
        dry_run: bool = False,
        await_quota: bool = True,
    ) -> Object:
        """Creates an object. `start` is when its job must have started."""
        outage, repeated, shown = Deadline(PATIENCE), False, ""
        pauses = Deadline(start.remaining + PATIENCE).attempts()
        while True:
            next(pauses, None)
            try:
                return self._post_once(spec, resource, body, dry_run)
            except Unreachable:
                repeated = True
                if outage.passed:
                    raise
            except ApiError as error:
                error.repeated = repeated = repeated or error.repeated
                cause = passing_refusal(error, body)
                over_quota = cause and error.status == 403
                # The quota may have been filled by an earlier try of this very request, or by another run's.
                if over_quota and (not await_quota or self._exists(resource, body)):
                    raise
                if not cause and (outage.passed or (error.status < 500 and error.status != 429)):
                    raise
                if cause and start.passed:
                    raise NotAdmitted(f"job '{spec.name}' {too_late(spec.start_timeout, cause).sentence()}") from None
                if cause:
                    outage = Deadline(PATIENCE)
                    # A 409 is a race to update the namespace's quota, which the next try wins.
                    if cause.remedy != shown and error.status != 409:
                        shown = cause.remedy
                        self._screen.say(spec.name, f"waiting ({cause.reason}): {cause.detail}")

    def warn(self, spec: JobSpec, words: str) -> None:
        """Passes on the API server's words, once for all the jobs that they are about."""
        if words not in self._warned:
            self._warned.add(words)
            self._report.warn(f"The API server warns about job '{spec.name}': {words}")

    def _exists(self, resource: str, body: Object) -> bool:
        metadata = body["metadata"]
        return bool(self.cluster.find(path(resource, metadata["name"], namespace=metadata["namespace"])))

    def _post_once(self, spec: JobSpec, resource: str, body: Object, dry_run: bool) -> Object:
        with self.writers:
            return self.cluster.request(
                "POST",
                path(resource, namespace=body["metadata"]["namespace"]),
                body=body,
                # A misspelt field is refused, where the server would otherwise drop it.
                query={"fieldValidation": "Strict", "dryRun": "All" if dry_run else None},
                patience=_QUIET_RETRIES,
                warn=lambda words: self.warn(spec, sensitive.without_variables(words, body)),
            )
