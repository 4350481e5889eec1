"""Reads all that a set depends on, so that whatever can be refused is refused before anything is created."""

from __future__ import annotations

import os
import socket
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ..._clients.credentials.kubeconfig import SERVICE_ACCOUNT
from ..._clients.kubernetes import Cluster, path
from ..._cluster.placement import find_placement
from ..._errors import InputError
from ..._labels import Taint
from ..._module import Params
from ..._secrets import Secrets
from .. import names, records, store
from ..files import destinations
from ..files.sources import Scanner
from ..following.views import JobView
from ..manifests.clone import clone_setting
from ..manifests.manifest import Setting
from ..options import sensitive
from ..options.containers import Object, dns_label
from ..options.sets import SetSpec
from ..options.spec import JobSpec

Taints = Mapping[str, Sequence[Taint]]


def _own_namespace() -> str | None:
    try:
        return (SERVICE_ACCOUNT / "namespace").read_text().strip()
    except OSError:
        return None


def default_namespace(cluster: Cluster | None) -> str:
    if os.environ.get("MUSTER_NAMESPACE"):
        return dns_label(os.environ["MUSTER_NAMESPACE"], "MUSTER_NAMESPACE")
    return (cluster.access.namespace if cluster else None) or _own_namespace() or "default"


def scope(cluster: Cluster, options: Params) -> str | None:
    """The namespace that the parsed options name, or None for all."""
    if options["all_namespaces"]:
        return None
    return dns_label(options["namespace"], "namespace") if options["namespace"] else default_namespace(cluster)


def selector(wanted: SetSpec) -> str:
    """Selects the set's Jobs and pods, and perhaps some of the same set's other runs."""
    if wanted.name is None:
        return f"{names.ID_LABEL}={wanted.jobs[0].id}"
    runs = {job.run_label for job in wanted.jobs}
    return f"{names.SET_LABEL}={names.label(wanted.name)}" + (
        f",{names.RUN_LABEL}={runs.pop()}" if len(runs) == 1 else ""
    )


def existing_jobs(cluster: Cluster, wanted: SetSpec) -> dict[str, JobView]:
    """By the job's name."""
    if len(wanted.jobs) == 1:
        lone = store.find(cluster, wanted.jobs[0].namespace, wanted.jobs[0].id)
        found = [lone] if lone else []
    else:
        namespaces = sorted({job.namespace for job in wanted.jobs})
        found = [job for namespace in namespaces for job in store.list_jobs(cluster, namespace, selector(wanted))]
    by_place = {(job.namespace, job.id): job for job in store.judged(cluster, found, selector(wanted))}
    return {
        spec.name: store.check_ours(job) for spec in wanted.jobs if (job := by_place.get((spec.namespace, spec.id)))
    }


def settings(
    cluster: Cluster,
    wanted: SetSpec,
    known_taints: Taints | None = None,
    warn: Callable[[str], None] = lambda _words: None,
) -> dict[str, Setting]:
    """By the job's name. A pool in `known_taints` is not looked up."""
    taints = dict(known_taints or {})
    sources: dict[tuple[str, str], Object] = {}
    # A report that is saved among the sources is no edit of them.
    scanner = Scanner(destinations.check_all(each for spec in wanted.jobs for each in spec.artifacts), warn)
    found = {spec.name: Setting() for spec in wanted.jobs}
    for spec in (spec for spec in wanted.jobs if spec.present and spec.isolated):
        if spec.pool and spec.pool not in taints:
            taints[spec.pool] = find_placement(cluster, spec.pool, f"{spec.prefix}pool")
        if spec.from_pod:
            place = _source(spec, spec.from_pod)
            if place not in sources:
                sources[place] = _pod(cluster, spec, *place)
            found[spec.name] = clone_setting(sources[place], spec)
        if spec.pool:
            found[spec.name] = replace(found[spec.name], taints=taints[spec.pool])
        if spec.files:
            found[spec.name] = replace(found[spec.name], files=scanner.files_of(spec))
    return found


def read_secrets(cluster: Cluster, wanted: SetSpec, found: Mapping[str, Setting], secrets: Secrets) -> None:
    """Those that are in the cluster already, and that the jobs could print."""
    named: dict[str, set[str]] = {}
    for spec in (spec for spec in wanted.jobs if spec.present and spec.isolated):
        parts = [spec.main, spec.pod, spec.pod_spec, spec.sidecars, spec.patch, found[spec.name].clone]
        named.setdefault(spec.namespace, set()).update(sensitive.secrets_named_by(parts))
    for namespace, in_it in named.items():
        records.read_secrets(cluster, namespace, in_it, secrets)


def _source(spec: JobSpec, reference: str) -> tuple[str, str]:
    if reference == "self":
        return _own_namespace() or spec.namespace, os.environ.get("MUSTER_POD_NAME") or socket.gethostname()
    namespace, _, name = reference.rpartition("/")
    return namespace or spec.namespace, name


def _pod(cluster: Cluster, spec: JobSpec, namespace: str, name: str) -> Object:
    pod = cluster.find(path("pods", name, namespace=namespace))
    if pod:
        return pod
    remedy = (
        "'self' works only when Ansible runs in a pod; if it does, set MUSTER_POD_NAME to that pod's name."
        if spec.from_pod == "self"
        else "Correct the name; a pod elsewhere is NAMESPACE/NAME."
    )
    raise InputError(f"{spec.prefix}from_pod", f"there is no pod '{name}' in namespace {namespace}. {remedy}")
