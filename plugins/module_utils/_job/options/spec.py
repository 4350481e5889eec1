"""One job's options, checked and typed."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ... import _values as values
from ..._errors import InputError
from ..._labels import is_dns_name
from ..._pool.options.names import pool_name
from .. import names
from ..files.options import Artifact, FileSource, Input, parse_artifacts, parse_files
from . import containers
from .containers import Object
from .cron import CronSchedule
from .matrix import Entry, parse_matrix

OPTIONS = (
    *("name", "namespace", "run_id", *containers.OPTIONS, "service_account", "image_pull_secrets", "volumes", "pool"),
    *("from_pod", "container", "keep_containers", "pod_spec", "sidecars", "cache", "patch", "objects", "matrix"),
    *("parallelism", "retries", "start_timeout", "timeout", "ttl", "wait", "rerun", "state"),
    *("files", "artifacts", "helper_image", "keep_failed", "schedule", "timezone", "overlap", "network"),
)
OBJECT_RESOURCES = {"ConfigMap": "configmaps", "Secret": "secrets", "PersistentVolumeClaim": "persistentvolumeclaims"}
NETWORKS = ("cluster", "internet", "none")
LONGEST_NAME = 4096
START_TIMEOUT = 300
TIMEOUT = 3600
RUN_TTL = 1200
HELPER_IMAGE = "docker.io/library/busybox:1.37.0"


@dataclass(frozen=True)
class Cache:
    host_path: str
    mount_path: str
    key: str
    #: False if the job gave no key.
    is_named: bool

    def directory(self, namespace: str) -> str:
        """Namespaces share one only by naming the same key."""
        owner = None if self.is_named or namespace == "default" else namespace
        # Always with a digest: keys that differ only in case must not meet on a case-blind file system.
        return posixpath.join(self.host_path, names.job_name(self.key, owner))


@dataclass(frozen=True)
class JobSpec:
    name: str
    #: What comes before an option's name in an error, such as "jobs[2].".
    prefix: str
    set_name: str | None
    run_id: str | None
    #: Empty until the connection has supplied the default.
    namespace: str
    #: What the shorthand options say about the main container and about the pod, as Kubernetes fields.
    main: Object
    pod: Object
    pool: str | None
    from_pod: str | None
    container: str | None
    keep_containers: tuple[str, ...]
    pod_spec: Object
    sidecars: tuple[Object, ...]
    cache: Cache | None
    patch: Object
    objects: tuple[Object, ...]
    matrix: tuple[Entry, ...] | None
    parallelism: int | None
    retries: int
    start_timeout: int
    timeout: int
    ttl: int | None
    wait: bool
    rerun: bool
    present: bool
    needs: tuple[str, ...]
    isolated: bool
    files: tuple[FileSource, ...]
    artifacts: tuple[Artifact, ...]
    helper_image: str
    #: In seconds. 0 keeps no pod.
    keep_failed: int
    schedule: CronSchedule | None
    network: str
    #: Its set fills these in.
    inputs: tuple[Input, ...] = ()

    @property
    def has_collector(self) -> bool:
        return self.isolated and bool(self.artifacts or self.keep_failed)

    @property
    def has_helpers(self) -> bool:
        return self.has_collector or bool(self.files or self.inputs)

    @property
    def collector_lifetime(self) -> int:
        """The artifacts get as long to leave as the files had to come."""
        return self.timeout + self.start_timeout

    @property
    def deadline(self) -> int:
        """The Job's. A collector must end before it, or Kubernetes would fail a Job whose command has succeeded."""
        return self.start_timeout + (self.collector_lifetime + 10 if self.has_collector else self.timeout)

    @cached_property
    def id(self) -> str:
        """The Job's name."""
        return names.job_name(self.name, self.run_id, self.set_name)

    @cached_property
    def run_label(self) -> str:
        """With no run_id, a set is a run, and so is a lone job."""
        if self.run_id:
            return names.label(self.run_id)
        return names.job_name(self.set_name, None, self.set_name) if self.set_name else self.id

    @property
    def cache_label(self) -> str | None:
        """The jobs that share a node for their cache. Jobs on different pools cannot."""
        return names.digest([self.run_label, self.cache.directory(self.namespace), self.pool]) if self.cache else None

    @property
    def pod_count(self) -> int:
        return 1 if self.matrix is None else len(self.matrix)

    @property
    def pods_at_once(self) -> int:
        patched = (self.patch.get("spec") or {}).get("parallelism")
        return patched if isinstance(patched, int) else self.parallelism or self.pod_count

    def patches(self, field: str) -> bool:
        """Whether `patch` has the last word on that field of the Job's spec."""
        return field in (self.patch.get("spec") or {})

    @classmethod
    def parse(cls, options: Mapping[str, Any], prefix: str = "", set_name: str | None = None) -> JobSpec:
        def option(name: str, parse: Callable[[Any, str], Any], default: Any = None) -> Any:
            return default if options.get(name) in (None, "") else parse(options[name], prefix + name)

        run_id = option("run_id", any_name)
        present = option("state", lambda value, name: values.choice(value, name, ("present", "absent"))) != "absent"
        pod = {
            "serviceAccountName": option("service_account", _object_name),
            "imagePullSecrets": option("image_pull_secrets", _pull_secrets),
            "volumes": option("volumes", containers.raw_objects),
        }
        main = containers.container_fields(options, prefix)
        spec = cls(
            name=any_name(options.get("name"), f"{prefix}name"),
            prefix=prefix,
            set_name=set_name,
            run_id=run_id,
            namespace=option("namespace", containers.dns_label, ""),
            main=main,
            pod={field: value for field, value in pod.items() if value},
            pool=option("pool", pool_name),
            from_pod=option("from_pod", _pod_reference),
            container=option("container", containers.dns_label),
            keep_containers=option("keep_containers", _each(containers.dns_label, commas=True), ()),
            pod_spec=option("pod_spec", containers.raw_object, {}),
            sidecars=option("sidecars", _each(containers.sidecar), ()),
            cache=option("cache", _cache),
            patch=option("patch", containers.raw_object, {}),
            objects=option("objects", _each(_owned_object), ()),
            matrix=option("matrix", parse_matrix),
            parallelism=option("parallelism", positive),
            retries=option("retries", lambda value, name: values.integer(value, name, maximum=100), 0),
            start_timeout=option("start_timeout", _timeout, START_TIMEOUT),
            timeout=option("timeout", _timeout, TIMEOUT),
            ttl=option("ttl", _ttl, RUN_TTL if run_id else None),
            wait=option("wait", values.boolean, True),
            rerun=option("rerun", values.boolean, False),
            present=present,
            needs=tuple(dict.fromkeys(option("needs", _each(any_name), ()))) if present else (),
            isolated=option("isolated", values.boolean, True),
            files=parse_files(options.get("files"), f"{prefix}files", main.get("workingDir")) if present else (),
            artifacts=parse_artifacts(options.get("artifacts"), f"{prefix}artifacts", main.get("workingDir"))
            if present
            else (),
            helper_image=option("helper_image", containers.word)
            or os.environ.get("MUSTER_HELPER_IMAGE", "").strip()
            or HELPER_IMAGE,
            keep_failed=option("keep_failed", _time_to_keep, 0),
            schedule=CronSchedule.parse(options, prefix),
            network=option("network", lambda value, name: values.choice(value, name, NETWORKS), "cluster"),
        )
        if spec.present:
            _check_together(spec)
        return spec


def any_name(value: object, option: str) -> str:
    name = "" if value is None else containers.clean_text(value, option)
    if not name.strip():
        raise InputError(option, "is missing or empty. Give a name; any text will do.")
    if len(name) > LONGEST_NAME:
        raise InputError(option, f"is longer than {LONGEST_NAME} characters. Shorten it.")
    return name


def positive(value: object, option: str) -> int:
    return values.integer(value, option, minimum=1)


def _each(parse: Callable[[Any, str], Any], *, commas: bool = False) -> Callable[[Any, str], tuple[Any, ...]]:
    return lambda value, option: tuple(
        parse(item, f"{option}[{index}]") for index, item in enumerate(values.sequence(value, option, commas=commas))
    )


def _object_name(value: object, option: str) -> str:
    name = values.text(value, option).strip()
    if not is_dns_name(name):
        raise InputError(
            option, f"{values.quoted(name)} cannot name an object. Use lower-case letters, digits, '-' and '.'."
        )
    return name


def _pull_secrets(value: object, option: str) -> list[Object]:
    items = values.sequence(value, option, commas=True)
    return [{"name": _object_name(item.get("name") if isinstance(item, Mapping) else item, option)} for item in items]


def _pod_reference(value: object, option: str) -> str:
    namespace, slash, name = values.text(value, option).strip().rpartition("/")
    return (f"{containers.dns_label(namespace, option)}/" if slash else "") + _object_name(name, option)


def _timeout(value: object, option: str) -> int:
    seconds = values.duration(value, option)
    if not seconds:
        raise InputError(option, "is zero, but every job has a deadline. Give a duration, such as 10m or 30d.")
    return seconds


def _ttl(value: object, option: str) -> int | None:
    return None if str(value).strip().lower() in ("none", "never") else values.duration(value, option)


def _time_to_keep(value: object, option: str) -> int:
    if str(value).strip().lower() in ("true", "yes"):
        raise InputError(option, "must say for how long. Give a duration, such as 30m.")
    return 0 if str(value).strip().lower() in ("false", "no", "never") else values.duration(value, option)


def _cache(value: object, option: str) -> Cache | None:
    given = values.mapping(value, option, keys=("host_path", "mount_path", "key"))
    if not given:
        return None

    def directory(name: str, default: str) -> str:
        written = containers.clean_text(given.get(name) or default, f"{option}.{name}").strip()
        if not written.startswith("/") or ".." in written.split("/"):
            raise InputError(f"{option}.{name}", f"{values.quoted(written)} must start with / and hold no '..'.")
        return posixpath.normpath(written)

    is_named = given.get("key") is not None
    key = any_name(given["key"], f"{option}.key") if is_named else "default"
    return Cache(directory("host_path", "/var/cache/muster"), directory("mount_path", "/cache"), key, is_named)


def _owned_object(value: object, option: str) -> Object:
    given = containers.raw_object(value, option)
    kind = values.choice(given.get("kind") or "", f"{option}.kind", OBJECT_RESOURCES)
    metadata = values.mapping(given.get("metadata"), f"{option}.metadata")
    metadata["name"] = _object_name(metadata.get("name") or "", f"{option}.metadata.name")
    if "labels" in metadata:
        metadata["labels"] = values.mapping(metadata["labels"], f"{option}.metadata.labels")
    for field in set(given) & {"data", "stringData", "binaryData"}:
        data = values.mapping(given[field], f"{option}.{field}")
        given[field] = {key: values.text(item, f"{option}.{field}.{key}") for key, item in data.items()}
    for key, encoded in given.get("data", {}).items() if kind == "Secret" else ():
        if not re.fullmatch(r"[A-Za-z0-9+/\r\n]*={0,2}\s*", encoded) or len("".join(encoded.split())) % 4:
            raise InputError(f"{option}.data.{key}", "is not base64. Put plain text under stringData.")
    return {"apiVersion": "v1", **given, "kind": kind, "metadata": metadata}


def _check_together(spec: JobSpec) -> None:
    if spec.keep_containers and not spec.from_pod:
        raise InputError(f"{spec.prefix}keep_containers", "applies to a cloned pod. Set from_pod, or leave it out.")
    if spec.parallelism and spec.matrix is None:
        raise InputError(f"{spec.prefix}parallelism", "applies to a matrix. Set matrix, or leave it out.")
    patched = spec.patch.get("spec")
    if spec.matrix and isinstance(patched, dict) and patched.get("completions") not in (None, len(spec.matrix)):
        raise InputError(
            f"{spec.prefix}patch",
            f"sets completions, so its pods would not match the {len(spec.matrix)} entries of the matrix. Change the "
            "matrix instead.",
        )
    moving = {"files": spec.files, "artifacts": spec.artifacts}
    if spec.schedule:
        others = {"needs": spec.needs, "objects": spec.objects, "run_id": spec.run_id, "keep_failed": spec.keep_failed}
        for option in (
            option for option, given in {**moving, **others, "isolated": not spec.isolated}.items() if given
        ):
            raise InputError(
                spec.prefix + option,
                "cannot go with schedule, since no playbook is there when the job runs. Leave one out.",
            )
    if spec.isolated and not spec.wait and (spec.files or spec.has_collector):
        raise InputError(
            f"{spec.prefix}wait",
            "is false, and files, artifacts and keep_failed need the task to stay. Use async instead.",
        )
    if spec.isolated:
        return
    remedy = "which a job with isolated: false cannot use. Run it in the cluster."
    if not spec.main.get("command"):
        raise InputError(f"{spec.prefix}command", "is missing, and a job with isolated: false has no image. Give one.")
    if any("valueFrom" in variable for variable in spec.main.get("env", ())):
        raise InputError(f"{spec.prefix}env", f"holds a valueFrom, {remedy}")
    for option, given in (
        ("matrix", spec.matrix),
        ("objects", spec.objects),
        ("env_from", spec.main.get("envFrom")),
        ("network", spec.network != "cluster"),
        *moving.items(),
    ):
        if given:
            raise InputError(spec.prefix + option, f"is set, {remedy}")
    if not spec.wait:
        raise InputError(f"{spec.prefix}wait", f"is false, {remedy}")
