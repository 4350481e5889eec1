"""Sends one Job's pods their files, collects their artifacts, and lets them go."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path

from ..._clients.kubernetes import Cluster
from ..._clients.remote_command import Container
from ..._errors import MusterError
from ..._labels import COLLECTOR
from .. import store
from ..following import proxies
from ..following.diagnose import Cause
from ..following.views import JobSnapshot, JobView, PodView
from ..options.spec import JobSpec
from . import cache, helpers, packing
from .artifacts import cause_of
from .options import Placed
from .streams import Helper, HelperGone

#: Of all of a task's jobs together.
_AT_ONCE = threading.Semaphore(4)
#: Kubernetes must not end a pod that is kept, just as its time runs out.
_MARGIN = 30


class NotCollected(MusterError):
    """The pod still holds the artifact, so a rerun can fetch it."""


def _in_background(work: Callable[[], object]) -> Future[object]:
    """Not by an executor, whose threads would keep an interrupted task alive."""
    future: Future[object] = Future()

    def run() -> None:
        try:
            with _AT_ONCE, contextlib.suppress(HelperGone):
                work()
            future.set_result(None)
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Transfers:
    def __init__(
        self,
        cluster: Cluster,
        spec: JobSpec,
        job: JobView,
        files: Sequence[Placed] = (),
        inputs: Mapping[str, Path | None] | None = None,
    ) -> None:
        self._cluster, self._spec, self._job, self._files, self._inputs = cluster, spec, job, files, inputs or {}
        #: By the pod's UID.
        self._sending: dict[str, Future[object]] = {}
        self._finishing: dict[str, Future[object]] = {}
        self._packing, self._package = threading.Lock(), list[packing.Package]()
        #: The names of the pods that stay for keep_failed.
        self.kept: list[str] = []
        if (files or inputs) and not job.began:
            _in_background(self._packed)

    def tend(self, snapshot: JobSnapshot) -> Cause | None:
        """While the Job goes on. A Cause if it cannot."""
        for pod in (pod for pod in snapshot.pods if not pod.deleting):
            if pod.runs(helpers.RECEIVER) and pod.uid not in self._sending:
                self._sending[pod.uid] = _in_background(functools.partial(self._send, pod))
            if pod.awaits_collection:
                self._start_finishing(snapshot, pod)
        for error in (each.exception() for each in self._finishing.values() if each.done()):
            if error:
                raise error
        for error in (each.exception() for each in self._sending.values() if each.done()):
            if isinstance(error, (MusterError, OSError)):
                return Cause(
                    "FilesNotSent", "could not be sent its files: {}", "Its command has not run.", cause_of(error)
                )
            if error:
                raise error
        return None

    def rescue(self, snapshot: JobSnapshot) -> None:
        """Takes what the commands have written so far, before their pods are stopped."""
        for pod in (
            pod for pod in snapshot.pods if pod.began and pod.runs(COLLECTOR) and pod.uid not in self._finishing
        ):
            with contextlib.suppress(MusterError):
                self._collect(pod)

    def finish(self, snapshot: JobSnapshot) -> None:
        """Once the Job's result is recorded."""
        for pod in (pod for pod in snapshot.pods if pod.awaits_collection and not pod.deleting):
            self._start_finishing(snapshot, pod)
        errors = [each.exception() for each in self._finishing.values()]
        for error in filter(None, errors):
            raise error
        if any(pod.held_open for pod in snapshot.pods) and not self.kept:
            store.stop(self._cluster, self._job)

    def close(self) -> None:
        with self._packing:
            for package in self._package:
                package.close()

    def _helper(self, pod: PodView, name: str) -> Helper:
        return Helper(Container(self._cluster, pod.namespace, pod.name, name))

    def _packed(self) -> packing.Package:
        with self._packing:
            if not self._package:
                self._package.append(packing.pack(self._files, self._inputs, int(self._job.created), cache.root()))
            return self._package[0]

    def _send(self, pod: PodView) -> None:
        self._helper(pod, helpers.RECEIVER).send(self._packed())

    def _start_finishing(self, snapshot: JobSnapshot, pod: PodView) -> None:
        if pod.uid not in self._finishing:
            counts = pod.phase == "Succeeded" or proxies.is_last_try(snapshot.job, snapshot.pods, pod)
            stays = counts and pod.phase == "Failed" and bool(self._spec.keep_failed)
            self.kept += [pod.name] if stays else []
            self._finishing[pod.uid] = _in_background(lambda: self._finish(pod, collects=counts, stays=stays))

    def _finish(self, pod: PodView, *, collects: bool, stays: bool) -> None:
        if collects:
            self._collect(pod)
        if not stays:
            self._helper(pod, COLLECTOR).release()
            return
        needed = (
            round(self._cluster.now() - (self._job.started or self._job.created)) + self._spec.keep_failed + _MARGIN
        )
        store.patch(self._cluster, self._job, spec={"activeDeadlineSeconds": max(needed, self._job.deadline or 0)})
        self._helper(pod, COLLECTOR).keep(self._spec.keep_failed)

    def _collect(self, pod: PodView) -> None:
        held, helper = cache.JobArtifacts(self._job.uid), self._helper(pod, COLLECTOR)
        for artifact in (each for each in self._spec.artifacts if not held.find(each, pod.index)):
            try:
                name = held.file_name(artifact, pod.index)
                held.put(artifact, pod.index, functools.partial(helper.fetch, artifact.path, name))
            except HelperGone:
                raise
            except (MusterError, OSError) as error:
                raise NotCollected(
                    f"the artifact {artifact.path} of job '{self._spec.name}' could not be collected: "
                    f"{cause_of(error)}. "
                    f"Its pod holds it until {self._spec.collector_lifetime} s after its start."
                ) from None
