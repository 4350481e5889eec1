"""Reads and writes the collection's Jobs."""

from __future__ import annotations

from collections.abc import Iterator

from .._clients.kubernetes import ApiError, Cluster, path
from .._clock import Deadline
from .._errors import MusterError
from . import names
from .following import proxies, views
from .following.views import JobView, PodView
from .options.containers import Object

_PAGE_SIZE = 200
_DELETION_PATIENCE = 300
# Passing its deadline is the one way to make the Job controller remove a Job's pods and start no more.
STOP = {"activeDeadlineSeconds": 1}


def _items(cluster: Cluster, resource: str, namespace: str | None, labels: str) -> Iterator[Object]:
    for page in cluster.pages(path(resource, namespace=namespace), {"labelSelector": labels, "limit": _PAGE_SIZE}):
        yield from page.get("items") or []


def list_jobs(cluster: Cluster, namespace: str | None, labels: str) -> list[JobView]:
    return [JobView.of(item) for item in _items(cluster, "jobs", namespace, labels)]


def list_pods(cluster: Cluster, namespace: str | None, labels: str) -> list[PodView]:
    return [PodView.of(item) for item in _items(cluster, "pods", namespace, labels)]


def by_job(pods: list[PodView]) -> dict[str, tuple[PodView, ...]]:
    """Pods by the UID of their Job."""
    groups: dict[str, list[PodView]] = {}
    for pod in pods:
        groups.setdefault(pod.job_uid, []).append(pod)
    return {uid: views.in_order(group) for uid, group in groups.items()}


def pods_of(cluster: Cluster, job: JobView) -> tuple[PodView, ...]:
    return views.in_order(list_pods(cluster, job.namespace, f"batch.kubernetes.io/controller-uid={job.uid}"))


def find(cluster: Cluster, namespace: str, job_id: str) -> JobView | None:
    found = cluster.find(path("jobs", job_id, namespace=namespace))
    return JobView.of(found) if found else None


def check_ours(job: JobView) -> JobView:
    place = f"Job {job.namespace}/{job.id}"
    if not job.ours:
        raise MusterError(
            f"{place} exists and was not created by muster.kube, so it is left alone. Delete it, or use another name."
        )
    if job.format != names.FORMAT:
        raise MusterError(f"{place} was written by a newer muster.kube, so it is left alone. Upgrade the collection.")
    return job


def judged(cluster: Cluster, jobs: list[JobView], labels: str) -> list[JobView]:
    """The Jobs, with the verdict of their own containers where a proxy hides it. `labels` selects their pods."""
    in_doubt = {job.namespace for job in jobs if job.verdict != "succeeded" and not job.record and not job.claim}
    pods = by_job([pod for namespace in sorted(in_doubt) for pod in list_pods(cluster, namespace, labels)])
    return [proxies.judged(job, pods.get(job.uid, ()))[0] for job in jobs]


def stop(cluster: Cluster, job: JobView) -> None:
    patch(cluster, job, spec=STOP)


def patch(cluster: Cluster, job: JobView, *, notes: Object | None = None, spec: Object | None = None) -> JobView | None:
    """Changes that very Job, and never a successor of the same name. None if it is gone."""
    body = {"metadata": {"uid": job.uid, **({"annotations": notes} if notes else {})}, "spec": spec or {}}
    try:
        return JobView.of(cluster.patch(path("jobs", job.id, namespace=job.namespace), body))
    except ApiError as error:
        if error.status in (404, 409, 422):
            current = find(cluster, job.namespace, job.id)
            if not current or current.uid != job.uid:
                return None
        raise


def delete(cluster: Cluster, resource: str, namespace: str, name: str, uid: str, *, wait: bool = False) -> None:
    """Deletes that very object. With `wait`, it and its pods are gone on return."""
    url_path = path(resource, name, namespace=namespace)
    try:
        # In the foreground the Job outlasts its pods, so a run that is killed here cannot start a second copy later.
        cluster.delete(url_path, uid=uid, propagation="Foreground" if wait and resource == "jobs" else "Background")
    except ApiError as error:
        if error.status != 409:
            raise
    if not wait:
        return
    for _ in Deadline(_DELETION_PATIENCE).attempts(longest=1):
        found = cluster.find(url_path)
        if not found or found["metadata"]["uid"] != uid:
            return
    raise MusterError(
        f"{resource}/{name} in namespace {namespace} is still being deleted after {_DELETION_PATIENCE} s. "
        "Its pods may be on a node that is down: bring it back or delete the Node, then run again."
    )
