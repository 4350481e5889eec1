"""One job's options, checked and typed."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..._errors import InputError
from .. import names
from ..files.options import Artifact, FileSource, Input, parse_artifacts, parse_files
from . import containers
from .containers import Object
from .cron import CronSchedule
from .matrix import Entry
from .table import HELPER_IMAGE, IN_A_SET, RUN_TTL, Cache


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
        read = IN_A_SET.read(options, prefix)
        present, main = read["state"] == "present", containers.as_fields(read)
        pod = {"serviceAccountName": "service_account", "imagePullSecrets": "image_pull_secrets", "volumes": "volumes"}
        moved = {"files": parse_files, "artifacts": parse_artifacts}
        worked_out: dict[str, Any] = {
            **{
                key: parse(read[key] if present else (), prefix + key, read["working_dir"])
                for key, parse in moved.items()
            },
            "namespace": read["namespace"] or "",
            "pod": {
                field: list(v) if isinstance(v := read[key], tuple) else v for field, key in pod.items() if read[key]
            },
            "ttl": RUN_TTL if read["run_id"] and options.get("ttl") in (None, "") else read["ttl"],
            "needs": tuple(dict.fromkeys(read["needs"])) if present else (),
            "helper_image": read["helper_image"] or os.environ.get("MUSTER_HELPER_IMAGE", "").strip() or HELPER_IMAGE,
            "keep_failed": read["keep_failed"] or 0,
            "schedule": read["schedule"]
            and CronSchedule(read["schedule"], read["timezone"] or "UTC", read["overlap"] or "skip"),
        }
        own = {key: value for key, value in read.items() if key in cls.__dataclass_fields__}
        spec = cls(**own | worked_out, prefix=prefix, set_name=set_name, main=main, present=present)
        if spec.present:
            _check_together(spec)
        return spec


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
