"""Reads the logs of a job's pods in the background. Nothing here can hold a job up for long, or fail it."""

from __future__ import annotations

import contextlib
import threading
import time

from ..._clients.kubernetes import ApiError, Cluster, path
from ..._clock import Deadline
from ..._errors import MusterError
from ..._module import Reporter
from ..following.views import ContainerView, PodView
from ..options.spec import JobSpec
from .logtext import LogText
from .outcome import Outcome
from .screen import Screen

#: The tail kept of one log, and of all a task's logs together.
TAIL = 1 << 20
ALL_TAILS = 4 << 20
_SHORTEST_TAIL = 1024
#: More pods than this are not followed live. Their logs are shown when they end.
MOST_FOLLOWED = 32
#: How long a finished job waits for its logs.
PATIENCE = 15
#: A log that takes longer than this to read, once its container has ended, gives only its end.
CATCH_UP = 5
_SILENCE = 20
_FINAL_SILENCE = 5
_FINAL_TRIES = 4


def tail_limit(pods: int) -> int:
    return max(_SHORTEST_TAIL, min(TAIL, ALL_TAILS // max(pods, 1)))


class LogReaders:
    """What the logs of one task share."""

    def __init__(self, cluster: Cluster, screen: Screen, report: Reporter, limit: int) -> None:
        self.cluster, self.screen, self.report, self.limit = cluster, screen, report, limit
        self.followers = threading.Semaphore(MOST_FOLLOWED)
        self.readers = threading.Semaphore(8)
        self.warned = False


class _Log:
    """One container's log: followed while it runs, then read to its end from where the following stopped."""

    def __init__(self, log_readers: LogReaders, namespace: str, pod: str, container: str, title: str | None) -> None:
        self._readers, self._container, self._title = log_readers, container, title
        self._path = path("pods", pod, namespace=namespace, sub="log")
        self._text = LogText(log_readers.limit)
        self._lock = threading.Lock()
        self._followed = False
        self._ending, self._closed = threading.Event(), threading.Event()
        self.problem: str | None = "it came too slowly"

    def follow(self) -> None:
        if not self._followed and not self._ending.is_set() and self._readers.followers.acquire(blocking=False):
            self._followed = True
            threading.Thread(target=self._follow, daemon=True).start()

    def finish(self) -> None:
        if not self._ending.is_set():
            self._ending.set()
            threading.Thread(target=self._finish, daemon=True).start()

    def close(self, deadline: Deadline) -> None:
        self._closed.wait(deadline.remaining)
        with self._lock:
            self._ending.set()
            self._closed.set()
            self._show(self._text.flush())
        if self._title:
            self._readers.screen.catch_up(self._title)

    def tail(self) -> tuple[str, bool]:
        return self._text.tail(self._readers.report.secrets)

    def _show(self, lines: bytes) -> None:
        if lines and self._title:
            self._readers.screen.show(self._title, lines)

    def _read(self, stop: threading.Event, silence: float, budget: Deadline | None = None, **query: object) -> bool:
        """One stream. False if the budget ran out before the log did."""
        query = {"container": self._container, "timestamps": "true", "sinceTime": self._text.since, **query}
        with self._readers.cluster.stream(self._path, query, silence=silence, patience=0) as chunks:
            for count, chunk in enumerate(chunks):
                with self._lock:
                    if stop.is_set():
                        break
                    if count == 0:
                        self._text.resume()
                    self._show(self._text.feed(chunk))
                if budget and budget.passed:
                    return False
        return True

    def _follow(self) -> None:
        pause = 0.0
        try:
            while not self._ending.wait(pause):
                lasted = Deadline(1)
                with contextlib.suppress(MusterError):
                    self._read(self._ending, _SILENCE, follow="true")
                pause = 0.5 if lasted.passed else min(pause * 2 + 0.5, 5)
        finally:
            self._readers.followers.release()

    def _finish(self) -> None:
        refusals = 0
        while not self._closed.is_set():
            try:
                with self._readers.readers:
                    if not self._closed.is_set():
                        self._read_to_end()
                break
            except MusterError as error:
                status = error.status if isinstance(error, ApiError) else None
                self.problem = error.detail if isinstance(error, ApiError) else str(error)
                if status == 404:
                    self.problem = None if self._followed else "its pod is gone"
                refusals += status not in (None, 429)
                if refusals >= _FINAL_TRIES or status in (400, 403, 404):
                    break
                time.sleep(0.1 * 2**refusals)
        self._closed.set()

    def _read_to_end(self) -> None:
        if not self._read(self._closed, _FINAL_SILENCE, Deadline(CATCH_UP)):
            with self._lock:
                self._text.skip_ahead()
            self._read(self._closed, _FINAL_SILENCE, sinceTime=None, tailLines=self._readers.limit // 32)
        if not self._closed.is_set():
            self.problem = self._text.kubelet_error()


class JobLogs:
    def __init__(self, log_readers: LogReaders, spec: JobSpec, *, live: bool) -> None:
        self._readers, self._spec, self._live = log_readers, spec, live
        #: By pod and container: how often it had been restarted, and its log since then.
        self._logs: dict[tuple[str, str], tuple[int, _Log]] = {}

    def update(self, pods: tuple[PodView, ...], *, final: bool = False) -> None:
        for pod in pods:
            for container in {pod.main, pod.telling}:
                # What the main container waits for is of interest only if the job ends there.
                on_its_way = container.role == "sidecar" or (container.role == "init" and not container.rc)
                if not container.has_log or (on_its_way and not final):
                    continue
                log = self._log_of(pod, container)
                if final or container.state == "terminated":
                    log.finish()
                else:
                    log.follow()

    def read_to_end(self, pod: PodView) -> None:
        """For a pod that is about to be deleted."""
        deadline = Deadline(CATCH_UP)
        for (name, _), (_, log) in self._logs.items():
            if name == pod.name:
                log.close(deadline)

    def close(self, patience: float = PATIENCE) -> None:
        deadline = Deadline(patience)
        for _, log in self._logs.values():
            log.close(deadline)

    def fill(self, outcome: Outcome) -> None:
        """Gives each part its log, where that says more than the part already holds."""
        self.close()
        for part in outcome.parts:
            _, log = self._logs.get((part.pod or "", part.container or ""), (0, None))
            if log:
                text, whole = log.tail()
                if (whole and not log.problem) or len(text) >= len(part.stdout):
                    part.stdout, part.whole = text, whole and not log.problem
                if log.problem and not self._readers.warned:
                    self._readers.warned = True
                    self._readers.report.warn(
                        f"The log of job '{self._spec.name}' could not be read to its end ({log.problem}), so its "
                        "stdout is incomplete, as others may be. Check that kubectl logs works.",
                    )

    def _log_of(self, pod: PodView, container: ContainerView) -> _Log:
        restarts, log = self._logs.get((pod.name, container.name), (0, None))
        if log and restarts >= container.restarts:
            return log
        if log:
            log.close(Deadline(0))
        title = self._spec.name + ("" if self._spec.matrix is None else f"[{pod.index}]")
        log = _Log(self._readers, pod.namespace, pod.name, container.name, title if self._live else None)
        self._logs[pod.name, container.name] = (container.restarts, log)
        return log
