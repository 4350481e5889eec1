"""From a job's options to the Job that runs it."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..._errors import InputError
from ..._labels import HOSTNAME_LABEL, POOL_LABEL, Taint
from .. import names
from ..files import helpers
from ..files.options import Placed
from ..options import matrix
from ..options.containers import Object, check_length, expanded, literal
from ..options.spec import JobSpec
from . import isolation
from .merge import overlay

OUTPUTS_PATH = "/dev/termination-log"
#: A followed Job is given its real TTL only once its result has been read.
SHORTEST_FIRST_TTL = 300
#: A sidecar that ignores SIGTERM holds its finished pod open for this long. Kubernetes' default is 30 s.
SIDECAR_GRACE = 3
#: etcd stores at most 1.5 MiB in an object, and the API server adds to what it is sent.
LARGEST_JOB = 1_400_000
_CACHE_VOLUME = "muster-cache"
# Without this, the cluster autoscaler evicts a running job to remove its node.
_NOT_SAFE_TO_EVICT = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}


@dataclass(frozen=True)
class Setting:
    """What a manifest depends on besides the job's own options."""

    clone: Object | None = None
    taints: Sequence[Taint] = ()
    #: The node that holds the run's cache.
    node: str | None = None
    #: By the name of each job needed, its outputs and the UID of the Job that gave them.
    inputs: Mapping[str, Any] = field(default_factory=dict)
    after: Mapping[str, str] = field(default_factory=dict)
    #: For the clone of a pod that webhooks had added to: the labels and annotations that ask them to do so again,
    #: and the clone with all their additions, from which older releases took the fingerprint.
    clone_metadata: Object = field(default_factory=dict)
    whole_clone: Object | None = None
    files: Sequence[Placed] = ()


def fingerprint(spec: JobSpec, setting: Setting) -> str:
    """Stands for the work. It is taken from the options, so that a new release's manifest reruns nothing.

    Timeouts, retries, parallelism and the TTL are left out: raising a timeout must not repeat a migration.
    """
    main = (
        {**spec.main, "env": sorted(spec.main["env"], key=lambda item: item["name"])}
        if "env" in spec.main
        else spec.main
    )
    work = {
        "main": main,
        "pod": spec.pod,
        "pool": spec.pool,
        "clone": setting.clone,
        "pod_spec": spec.pod_spec,
        "sidecars": spec.sidecars,
        "cache": spec.cache and {name: getattr(spec.cache, name) for name in ("host_path", "mount_path", "key")},
        "patch": spec.patch,
        "objects": [_slow_digest(item, spec) if item["kind"] == "Secret" else item for item in spec.objects],
        "matrix": spec.matrix,
        "after": dict(setting.after),
        "files": [(each.target, each.tree.digest) for each in setting.files],
        "artifacts": sorted(each.path for each in spec.artifacts),
        "network": _network_label(spec),
    }
    return names.digest({part: value for part, value in work.items() if value})


def earlier_fingerprints(spec: JobSpec, setting: Setting) -> Iterator[str]:
    """What earlier releases made of the same work."""
    if setting.whole_clone:
        yield fingerprint(spec, replace(setting, clone=setting.whole_clone))
    if any(each.tree.left_out for each in setting.files):
        whole = [replace(each, tree=replace(each.tree, digest=each.tree.whole_digest())) for each in setting.files]
        yield fingerprint(spec, replace(setting, files=whole))


def _slow_digest(secret: Object, spec: JobSpec) -> str:
    """Whoever can read the Job but not its Secret must not be able to try passwords against the fingerprint cheaply."""
    salt = f"{spec.namespace}/{spec.id}".encode()
    return hashlib.pbkdf2_hmac("sha256", json.dumps(secret, sort_keys=True).encode(), salt, 100_000).hex()


def variables(spec: JobSpec, setting: Setting) -> dict[str, str]:
    return {
        "MUSTER_JOB_NAME": spec.name,
        "MUSTER_RUN_ID": spec.run_id or "",
        "MUSTER_POOL": spec.pool or "",
        "MUSTER_NAMESPACE": spec.namespace,
        "MUSTER_ISOLATED": "true",
        "MUSTER_OUTPUTS": OUTPUTS_PATH,
        **({"MUSTER_INPUTS": json.dumps(dict(setting.inputs), separators=(",", ":"))} if spec.set_name else {}),
    }


def _inputs_secret(spec: JobSpec) -> str:
    return f"{spec.id}-inputs"


def with_secret_inputs(spec: JobSpec, setting: Setting, held: Sequence[str]) -> JobSpec:
    """The job with one more object, from which it takes MUSTER_INPUTS. job_info masks the secrets `held` by it."""
    data = {"inputs": variables(spec, setting)["MUSTER_INPUTS"], **{f"masked-{n}": it for n, it in enumerate(held)}}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": _inputs_secret(spec)}, "stringData": data}
    return replace(spec, objects=(*spec.objects, secret))


def build(spec: JobSpec, setting: Setting, stamp: str = "") -> Object:
    """The Job. `stamp` is its fingerprint."""
    try:
        pod = _pod(spec, setting)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise _misshapen(spec, "pod_spec") from None
    template = {"metadata": overlay(setting.clone_metadata, {"annotations": _NOT_SAFE_TO_EVICT}), "spec": pod}
    job: Object = {"activeDeadlineSeconds": spec.deadline, "template": template}
    if spec.matrix is None:
        job["backoffLimit"] = spec.retries
    else:
        job["completionMode"] = "Indexed"
        job["completions"] = len(spec.matrix)
        job["parallelism"] = min(spec.parallelism or len(spec.matrix), len(spec.matrix))
        job["backoffLimitPerIndex"] = spec.retries
    if spec.retries:
        # Otherwise a retry starts while the try before it is still shutting down.
        job["podReplacementPolicy"] = "Failed"
    # In a set the TTL comes later, when every job has succeeded.
    if spec.ttl is not None and not (spec.set_name and spec.wait):
        job["ttlSecondsAfterFinished"] = max(spec.ttl, SHORTEST_FIRST_TTL) if spec.wait else spec.ttl
    identity = _identity(spec, stamp, pod["containers"][0]["name"])
    manifest = overlay(overlay(identity, {"spec": job}), spec.patch)
    try:
        if (manifest["metadata"]["name"], manifest["metadata"]["namespace"]) != (spec.id, spec.namespace):
            raise InputError(f"{spec.prefix}patch", "changes the Job's name or namespace. Use those options instead.")
        manifest = overlay(manifest, identity)
        template = manifest["spec"]["template"]
        _check_runnable(spec, template["spec"])
        if not (spec.from_pod or template["spec"].keys() & {"serviceAccountName", "serviceAccount"}):
            template["spec"] = {"automountServiceAccountToken": False, **template["spec"]}
        # Last, since they follow the job's user, resources and volumes, wherever those were set.
        template["spec"] = isolation.added_to(helpers.added_to(template["spec"], spec, setting.files), spec)
    except (AttributeError, KeyError, TypeError):
        raise _misshapen(spec, "patch") from None
    _check_size(spec, manifest)
    return overlay(manifest, {"metadata": {"annotations": _contents(spec, manifest)}})


def held_for_objects(manifest: Object) -> Object:
    """The Job, suspended until its objects exist. They come second, since they name it as their owner."""
    if manifest["spec"].get("suspend"):
        return manifest
    hold = {"metadata": {"annotations": {names.AWAITS_OBJECTS_NOTE: "true"}}, "spec": {"suspend": True}}
    return overlay(manifest, hold)


def receipt(spec: JobSpec, stamp: str, claim: str) -> Object:
    """A Job that is complete at once and never has a pod: it stands for a command that runs outside the cluster."""
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "localhost/never-run"}]}
    job = {
        "metadata": {"annotations": {names.CLAIM_NOTE: claim}},
        "spec": {"completions": 0, "template": {"spec": pod}},
    }
    return overlay(_identity(spec, stamp, "main"), job)


def owned(item: Object, spec: JobSpec, uid: str | None) -> Object:
    """One of the job's `objects`, set to go when the Job goes."""
    owners = [{"apiVersion": "batch/v1", "kind": "Job", "name": spec.id, "uid": uid}] if uid else None
    labels = {names.CREATOR_LABEL: names.CREATOR, names.ID_LABEL: spec.id}
    return overlay(item, {"metadata": {"namespace": spec.namespace, "labels": labels, "ownerReferences": owners}})


def _misshapen(spec: JobSpec, option: str) -> InputError:
    shape = "a pod's spec" if option == "pod_spec" else "a Job"
    return InputError(
        spec.prefix + option,
        f"is not shaped like {shape}: a list, a map or a name is misplaced. Check its indentation.",
    )


def _network_label(spec: JobSpec) -> str | None:
    return None if spec.network == "cluster" else spec.network


def _identity(spec: JobSpec, stamp: str, main: str) -> Object:
    labels = {
        names.CREATOR_LABEL: names.CREATOR,
        names.ID_LABEL: spec.id,
        names.NAME_LABEL: names.label(spec.name),
        names.RUN_LABEL: spec.run_label,
        names.SET_LABEL: spec.set_name and names.label(spec.set_name),
        names.CACHE_LABEL: spec.cache_label,
        names.NETWORK_LABEL: _network_label(spec),
        POOL_LABEL: spec.pool,
    }
    notes = {
        names.FORMAT_NOTE: names.FORMAT,
        names.NAME_NOTE: spec.name,
        names.RUN_NOTE: spec.run_id,
        names.SET_NOTE: spec.set_name,
        names.FINGERPRINT_NOTE: stamp,
    }
    template = {"metadata": {"labels": labels, "annotations": {names.CONTAINER_NOTE: main}}}
    metadata = {"name": spec.id, "namespace": spec.namespace, "labels": labels, "annotations": notes}
    return overlay({}, {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": template}})


def _contents(spec: JobSpec, manifest: Object) -> Object:
    containers = [str(container.get("name")) for container in manifest["spec"]["template"]["spec"]["containers"]]
    secrets = [item["metadata"]["name"] for item in spec.objects if item["kind"] == "Secret"]
    return {names.OWN_CONTAINERS_NOTE: ",".join(containers), names.OWN_SECRETS_NOTE: ",".join(secrets) or None}


def _check_size(spec: JobSpec, manifest: Object) -> None:
    size = len(json.dumps(manifest, ensure_ascii=False, separators=(",", ":")).encode(errors="replace"))
    if size > LARGEST_JOB:
        raise InputError(
            spec.prefix.rstrip(".") or f"job '{spec.name}'",
            f"its Job comes to {size} bytes, and the limit is {LARGEST_JOB}. "
            "Move large values from env, command or pod_spec to a volume.",
        )


def _check_runnable(spec: JobSpec, pod: Object) -> None:
    if not pod["containers"] or not all(container.get("image") for container in pod["containers"]):
        raise InputError(f"{spec.prefix}image", f"job '{spec.name}' has none. Set image, or clone a pod with from_pod.")
    # The shorthand options have been checked under their own names.
    for container in (*pod["containers"], *pod.get("initContainers", ())) if spec.pod_spec or spec.patch else ():
        option = f"{spec.prefix}{'pod_spec' if spec.pod_spec else 'patch'}, container '{container['name']}'"
        for item in container.get("env") or ():
            check_length(expanded(str(item.get("value", "")), {}), f"{option}, env {item['name']}", item["name"])
        for word in (*(container.get("command") or ()), *(container.get("args") or ())):
            check_length(expanded(str(word), {}), f"{option}, command")
    given = [container["name"] for container in (*pod["containers"], *pod.get("initContainers", ()), *spec.sidecars)]
    for sidecar in spec.sidecars:
        if given.count(sidecar["name"]) > 2:
            raise InputError(
                f"{spec.prefix}sidecars", f"would give two containers called '{sidecar['name']}'. Rename one."
            )


def _pod(spec: JobSpec, setting: Setting) -> Object:
    given = spec.pod_spec.get("containers") or []
    first = (setting.clone["containers"] if setting.clone else given or [{}])[0]
    main = spec.container or first.get("name") or "main"
    pod = overlay({"containers": [{"name": main}]}, setting.clone or {})
    pod = overlay(pod, {**spec.pod_spec, "containers": [{"name": main, **item} for item in given] or [{"name": main}]})
    pod = overlay(pod, {**spec.pod, "containers": [_main_container(spec, setting, pod["containers"][0])]})
    if spec.sidecars:
        pod = overlay(pod, {"initContainers": list(spec.sidecars)})
    if any(container.get("restartPolicy") == "Always" for container in pod.get("initContainers", ())):
        pod.setdefault("terminationGracePeriodSeconds", SIDECAR_GRACE)
    if spec.cache:
        directory = spec.cache.directory(spec.namespace)
        volume = {"name": _CACHE_VOLUME, "hostPath": {"path": directory, "type": "DirectoryOrCreate"}}
        mount = {"name": _CACHE_VOLUME, "mountPath": spec.cache.mount_path}
        pod = overlay(pod, {"volumes": [volume], "containers": [{"name": main, "volumeMounts": [mount]}]})
    if spec.pool:
        pod = overlay(pod, {"nodeSelector": {POOL_LABEL: spec.pool}})
    if setting.taints:
        tolerations = [{**taint.as_api(), "operator": "Equal"} for taint in setting.taints]
        pod["tolerations"] = [*(item for item in pod.get("tolerations", ()) if item not in tolerations), *tolerations]
    return {**pod, "restartPolicy": "Never", "affinity": _affinity(pod.get("affinity", {}), spec, setting.node)}


def _main_container(spec: JobSpec, setting: Setting, below: Object) -> Object:
    """What to lay over the main container that the clone and pod_spec gave."""
    sources: dict[str, Object] = {name: {"value": literal(value)} for name, value in variables(spec, setting).items()}
    if any(item["metadata"]["name"] == _inputs_secret(spec) for item in spec.objects):
        sources["MUSTER_INPUTS"] = {"valueFrom": {"secretKeyRef": {"name": _inputs_secret(spec), "key": "inputs"}}}
    ours = [{"name": name, **source} for name, source in sources.items()]
    fields = {
        # As with an image's entry point, a new command does not inherit the old one's arguments.
        **({"args": None} if setting.clone and "command" in spec.main and not _sets_args(spec) else {}),
        **spec.main,
        "name": below["name"],
        "env": [*spec.main.get("env", ()), *ours],
        "envFrom": [*below.get("envFrom", ()), *spec.main.get("envFrom", ())] or None,
        "terminationMessagePath": OUTPUTS_PATH,
        "terminationMessagePolicy": "File",
    }
    if spec.matrix is not None:
        command = spec.main.get("command") or below.get("command")
        if not command:
            raise InputError(f"{spec.prefix}command", "is missing, and a matrix wraps it in a shell. Give the command.")
        fields["command"] = matrix.wrapped(command, spec.matrix)
    return fields


def _sets_args(spec: JobSpec) -> bool:
    return any("args" in container for container in spec.pod_spec.get("containers") or [])


def _affinity(given: Object, spec: JobSpec, node: str | None) -> Object:
    preferred = "preferredDuringSchedulingIgnoredDuringExecution"
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    near = {
        "labelSelector": {"matchLabels": {names.RUN_LABEL: spec.run_label}},
        "topologyKey": HOSTNAME_LABEL,
    }
    terms = [*given.get("podAffinity", {}).get(preferred, ()), {"weight": 100, "podAffinityTerm": near}]
    affinity = overlay(given, {"podAffinity": {preferred: terms}})
    if not node:
        return affinity
    pin = {"key": "metadata.name", "operator": "In", "values": [node]}
    # The terms are alternatives, so the pin goes into each.
    choices = given.get("nodeAffinity", {}).get(required, {}).get("nodeSelectorTerms") or [{}]
    pinned = [{**choice, "matchFields": [*choice.get("matchFields", ()), pin]} for choice in choices]
    return overlay(affinity, {"nodeAffinity": {required: {"nodeSelectorTerms": pinned}}})
