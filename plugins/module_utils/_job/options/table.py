"""The options of a job."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ... import _schema as schema
from ... import _values as values
from ..._errors import InputError
from ..._labels import is_dns_name
from ..._pool.options.table import NAME as POOL_NAME
from ..._schema import BOOLEAN, DNS_LABEL, DNS_NAME, DURATION, MAP, Option, Table, a_list, a_map, choice, either, text
from .. import names
from . import containers, cron
from .containers import OBJECT, Object
from .matrix import parse_matrix

OBJECT_RESOURCES = {"ConfigMap": "configmaps", "Secret": "secrets", "PersistentVolumeClaim": "persistentvolumeclaims"}
LONGEST_NAME = 4096
RUN_TTL = 1200
CLEANUP_AGE = 7200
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


def any_name(value: object, option: str) -> str:
    name = "" if value is None else containers.clean_text(value, option)
    if not name.strip():
        raise InputError(option, "is missing or empty. Give a name; any text will do.")
    if len(name) > LONGEST_NAME:
        raise InputError(option, f"is longer than {LONGEST_NAME} characters. Shorten it.")
    return name


def _object_name(value: object, option: str) -> str:
    name = values.text(value, option).strip()
    if not is_dns_name(name):
        raise InputError(
            option, f"{values.quoted(name)} cannot name an object. Use lower-case letters, digits, '-' and '.'."
        )
    return name


def _pull_secret(item: object, option: str) -> Object:
    return {"name": _object_name(item.get("name") if isinstance(item, Mapping) else item, option)}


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


def _directory(value: object, option: str) -> str:
    written = containers.clean_text(value, option).strip()
    if not written.startswith("/") or ".." in written.split("/"):
        raise InputError(option, f"{values.quoted(written)} must start with / and hold no '..'.")
    return posixpath.normpath(written)


def _cache(value: object, option: str) -> Cache | None:
    read = _CACHE.parse(value, option)
    cache = Cache(read["host_path"], read["mount_path"], read["key"] or "default", is_named=read["key"] is not None)
    return cache if values.mapping(value, option) else None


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


def _paths(first: str, **options: Option) -> schema.Type:
    """Text stands for the first option."""
    table = Table(options)

    def parse(value: object, option: str) -> dict[str, Any]:
        return table.parse({first: value} if isinstance(value, str) else value, option)

    return a_list(schema.Type("map", "raw", {"type": "string", "pattern": r"\S"}, parse, table))


_NAME, _LABEL = text(any_name, r"[\s\S]*\S[\s\S]*"), text(containers.dns_label, DNS_LABEL)
_OBJECT_NAME, _DIRECTORY = text(_object_name, DNS_NAME), text(_directory, "/.*")
_PATH = text(lambda value, option: containers.clean_text(value, option).strip())
_DEADLINE = replace(schema.TIMEOUT, parse=_timeout)
_FALSE = schema.Type("", "", {"const": False}, values.boolean)
_CACHE = Table(
    {
        "host_path": Option(_DIRECTORY, "Where the node keeps the caches.", "/var/cache/muster"),
        "mount_path": Option(_DIRECTORY, "Where the job finds it.", "/cache"),
        "key": Option(_NAME, "Each key has its own directory. With no key, each namespace has its own."),
    }
)

#: Of the module `job`.
JOB = Table(
    {
        "name": Option(
            _NAME, "Any text. With `run_id` it identifies the job, and gives the Job its name.", required=True
        ),
        "namespace": Option(
            _LABEL, "By default `MUSTER_NAMESPACE`, then the context's, the service account's, and `default`."
        ),
        "run_id": Option(_NAME, "Ties the jobs of one run together. They prefer the same node, and share a `cache`."),
        **containers.SHORTHAND.options,
        "service_account": Option(_OBJECT_NAME, "Without one, and without `from_pod`, the pod gets no token."),
        "image_pull_secrets": Option(
            a_list(either("name", _pull_secret, _OBJECT_NAME, MAP), commas=True), "The Secrets to pull images with."
        ),
        "volumes": Option(a_list(OBJECT), "As a pod's `volumes`."),
        "pool": Option(POOL_NAME, "The pool to run on, own or Kapsule. The pod selects it, and tolerates its taints."),
        "from_pod": Option(
            text(_pod_reference, f"({DNS_LABEL}/)?{DNS_NAME}"),
            "A pod whose spec is cloned, as `NAME` or `NAMESPACE/NAME`, without what admission webhooks added to it. "
            "`self` is the pod that Ansible runs in: `MUSTER_POD_NAME`, or else the host name.",
        ),
        "container": Option(
            _LABEL, "The main container's name. By default the first of the clone or of `pod_spec`, or else `main`."
        ),
        "keep_containers": Option(
            a_list(_LABEL, commas=True), "The clone's other containers that are kept, as sidecars.", []
        ),
        "pod_spec": Option(
            OBJECT,
            "Part of a pod's spec, merged over the clone. Lists of named items merge by name, and null removes a "
            "field. The options above win over both.",
            {},
        ),
        "sidecars": Option(
            a_list(replace(MAP, parse=containers.sidecar)),
            "Containers that run beside the main one, and are stopped when it ends. Each needs a name and an image.",
            [],
        ),
        "cache": Option(
            replace(a_map(_CACHE), parse=_cache),
            "A directory on the node. A run's later jobs with the same key and pool go to the node of the first.",
        ),
        "patch": Option(OBJECT, "Merged over the whole Job, last, as `pod_spec` is. It cannot rename the Job.", {}),
        "objects": Option(
            a_list(replace(MAP, parse=_owned_object)),
            "ConfigMaps, Secrets and PersistentVolumeClaims that exist before the pod starts, and go with the Job. A "
            "Secret's values are masked.",
            [],
        ),
        "files": Option(
            _paths(
                "src",
                src=Option(
                    _PATH,
                    "A file or folder where the module runs. As for `copy`, a last `/` means the folder's contents.",
                    required=True,
                ),
                dest=Option(
                    _PATH,
                    "Where it is in the container. By default `working_dir`. Folders with the same one are merged.",
                ),
                exclude=Option(
                    a_list(_PATH, commas=True),
                    "Patterns of what to leave out. One with no slash, such as `*.pyc`, matches at any depth.",
                    [],
                ),
            ),
            "What is in the pod before the command starts, as at most 50 maps of `src`, `dest` and `exclude`. Their "
            "contents make a job differ. Private files in a folder, such as `.env`, `.ssh` and `.git`, are left out.",
            [],
        ),
        "artifacts": Option(
            _paths(
                "path",
                path=Option(
                    _PATH,
                    "A folder in the container. Unless it is within a volume or the files, an empty volume is "
                    "mounted there.",
                    required=True,
                ),
                dest=Option(_PATH, "Where to save it, where the module runs."),
                optional=Option(BOOLEAN, "Lets the folder be missing or empty.", False),
            ),
            "What is collected when the command ends, also when it fails, as at most 50 maps of `path`, `dest` and "
            "`optional`. The jobs that need this one find each under `/inputs/JOB/FOLDER`.",
            [],
        ),
        "network": Option(
            choice("cluster", "internet", "none"),
            "What the job can reach. `internet` is DNS and public addresses, and no pod, Service, node or link-local "
            "address. With that or `none`, nothing can reach the job, and it runs only where NetworkPolicy is "
            "enforced.",
            "cluster",
        ),
        "helper_image": Option(
            text(containers.word, schema.WORD),
            "For `files`, `artifacts`, `keep_failed` and `network`. By default `MUSTER_HELPER_IMAGE`, then "
            f"`{HELPER_IMAGE}`.",
        ),
        "keep_failed": Option(
            either("duration", _time_to_keep, DURATION, choice("never", "no", "false"), _FALSE, ansible="str"),
            "How long the pod of the last try stays after a failure, with its files and a shell. It goes sooner if "
            "the job runs again, or its node is drained.",
        ),
        "schedule": Option(
            text(cron.parse_schedule, r"@?[A-Za-z]{5,8}|\S+(\s+\S+){4}"),
            "When to run, in cron's five fields, or as `@daily` and the like. The job is then a CronJob.",
        ),
        "timezone": Option(
            text(cron.parse_time_zone, r"[A-Za-z][\w/+-]*"), "The IANA time zone of `schedule`. By default UTC."
        ),
        "overlap": Option(
            choice(*cron.OVERLAPS), "For a scheduled run that is due while the last goes on. By default it is skipped."
        ),
        "matrix": Option(
            a_list(MAP, parse=parse_matrix),
            "At most 1,000 maps of variables. The command runs once for each, as one Indexed Job. It needs "
            "`command`, and `/bin/sh` in the image.",
        ),
        "parallelism": Option(schema.number(1), "How many entries of the `matrix` run at once. By default all."),
        "retries": Option(
            schema.number(maximum=100), "How often a failed pod is tried again, for each entry of a `matrix`.", 0
        ),
        "start_timeout": Option(
            _DEADLINE, "How long the job may take to get running, with any wait in a queue or for a quota.", "5m"
        ),
        "timeout": Option(_DEADLINE, "How long it may then run, with all its retries and entries.", "1h"),
        "ttl": Option(
            either("duration or never", _ttl, DURATION, choice("never", "none"), ansible="str"),
            "How long the finished Job stays. By default `20m` with a `run_id`, and otherwise for ever.",
        ),
        "wait": Option(
            BOOLEAN, "Follows the job to its end. Otherwise a later task with the same options re-attaches to it.", True
        ),
        "rerun": Option(BOOLEAN, "Runs it again although an identical job has succeeded.", False),
        "state": Option(schema.STATE, "`absent` deletes the Job or CronJob, with its pods and objects.", "present"),
    }
)

#: Of an entry of muster_jobs, or of a job_set.
IN_A_SET = JOB.with_options(
    needs=Option(
        a_list(_NAME), "The jobs that must succeed first. Their outputs are in `MUSTER_INPUTS`, as JSON by name.", []
    ),
    isolated=Option(
        BOOLEAN,
        "False runs the command where the module runs. If a run dies during it, later runs fail until the job has "
        "`retries` or `rerun`, or its Job is deleted.",
        True,
    ),
)

#: Of the module `job_set`.
SET = Table(
    {
        "name": Option(
            _NAME, "Any text. It is part of each job's identity, so two sets may share a job's name.", required=True
        ),
        "jobs": Option(a_list(MAP), "At most 2,000 jobs, each as an entry of `muster_jobs`.", required=True),
        "defaults": Option(MAP, "Options for every job. A job's own win, and maps such as `env` are merged."),
        "namespace": Option(_LABEL, "That of the jobs that name none. It defaults as for the module `job`."),
        "run_id": Option(_NAME, "That of the jobs that name none."),
        "max_parallel": Option(schema.number(1), "How many jobs may be under way at once. By default all."),
        "fail_fast": Option(BOOLEAN, "Starts nothing after the first failure. Jobs under way are followed.", False),
        "isolate_all": Option(
            BOOLEAN, "Runs even the jobs with `isolated: false` in the cluster. So does `MUSTER_ISOLATE_ALL`.", False
        ),
    },
    blank=(None,),
)

_SCOPE = Table(
    {
        "namespace": Option(schema.TEXT, "It defaults as for the module `job`."),
        "all_namespaces": Option(BOOLEAN, "Covers every namespace, whatever `namespace` says.", False),
    }
)
#: Of the module `job_info`.
INFO = _SCOPE.with_options(
    name=Option(_NAME, "Only the jobs that were given this name, or the Job that has it."),
    run_id=Option(_NAME, "Only this run's jobs."),
    pool=Option(POOL_NAME, "Only the jobs on this pool."),
    status=Option(choice("pending", "running", "succeeded", "failed"), "Only the jobs with this status."),
    logs=Option(BOOLEAN, "Also returns the end of each container's log, for sidecars and earlier tries too.", False),
    query=Option(schema.TEXT, "A JMESPath expression over `jobs`. Its value is returned as `result`."),
)
#: Of the module `job_cleanup`.
CLEANUP = _SCOPE.with_options(
    older_than=Option(
        DURATION,
        "The age from which it removes. A lingering container gets at most a minute.",
        f"{CLEANUP_AGE // 3600}h",
    )
)
