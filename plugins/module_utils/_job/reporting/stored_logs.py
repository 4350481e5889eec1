"""The logs of jobs that this task has not followed, for job_info."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from ..._clients.kubernetes import Cluster, path
from ..._clock import Deadline
from ..._errors import MusterError
from ..._secrets import MASK, Secrets
from .. import records
from ..files.helpers import RECEIVER
from ..following.views import ContainerView, JobView, PodView
from ..manifests.isolation import GUARD
from ..options.containers import Object
from .logs import PATIENCE, tail_limit
from .logtext import LogText
from .outcome import Outcome


def _has_news(container: ContainerView) -> bool:
    is_a_helper = container.role == "collector" or container.name in (RECEIVER, GUARD)
    return container.has_log and (bool(container.rc) or not is_a_helper)


def read(cluster: Cluster, jobs: Sequence[tuple[JobView, Outcome, tuple[PodView, ...]]]) -> list[list[Object]]:
    """For each job, the end of each container's log. Once its pods are gone, there is only what was recorded."""
    limit = tail_limit(sum(len(pod.containers) for _job, _known, pods in jobs for pod in pods))

    def of_job(job: JobView, known: Outcome, pods: tuple[PodView, ...]) -> list[Object]:
        found = Secrets()
        secrets = found if pods and records.find_secrets(cluster, job, found) else None
        logs = [_tail(cluster, pod, each, limit, secrets) for pod in pods for each in pod.containers if _has_news(each)]
        recorded = [part for part in known.parts if part.stdout]
        return logs or [_entry(part.pod, part.container, part.stdout, whole=part.whole) for part in recorded]

    with ThreadPoolExecutor(8) as workers:
        return list(workers.map(lambda each: of_job(*each), jobs))


def _entry(pod: str | None, container: str | None, text: str, *, whole: bool, error: str | None = None) -> Object:
    return {"pod": pod, "container": container, "text": text, "truncated": not whole, "error": error}


def _tail(cluster: Cluster, pod: PodView, container: ContainerView, limit: int, secrets: Secrets | None) -> Object:
    if secrets is None:
        return _entry(pod.name, container.name, MASK, whole=False, error="its Secrets may not be read, to mask them")
    text, deadline, most_lines, lines = LogText(limit, stamped=False), Deadline(PATIENCE), limit // 32, 0
    where = path("pods", pod.name, namespace=pod.namespace, sub="log")
    try:
        with cluster.stream(where, {"container": container.name, "tailLines": most_lines}, patience=2) as chunks:
            for chunk in chunks:
                text.feed(chunk)
                lines += chunk.count(b"\n")
                if deadline.passed:
                    break
    except MusterError as error:
        return _entry(pod.name, container.name, "", whole=False, error=str(error))
    text.flush()
    tail, whole = text.tail(secrets)
    whole = whole and lines < most_lines and not deadline.passed
    return _entry(pod.name, container.name, secrets.scrub(tail), whole=whole)
