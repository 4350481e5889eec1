"""The two containers through which files enter and leave a job's pod. Each ends by itself if no run comes for it."""

from __future__ import annotations

from collections.abc import Sequence

from ..._errors import InputError
from ..._labels import COLLECTOR, FILES_VOLUME
from ..options.containers import Object, literal
from ..options.spec import JobSpec
from .options import INPUTS, Placed, is_within

RECEIVER = "muster-receiver"
#: In a helper: the shared volume, and the folder under which the collector sees the job's own volumes.
HOME, JOB = "/muster", "/job"
#: Within the shared volume. It appears in one step, when all files have come.
RECEIVED = "files"
#: Each helper waits for a `sleep`, whose process id is in this file. Killing that lets it go on.
SLEEPER = f"{HOME}/sleeper"
KEEP = f"{HOME}/keep"
_NOBODY = 65534

_RECEIVE = f"""trap 'exit 143' TERM
sleep "$1" & echo $! > {SLEEPER}; wait $! 2>/dev/null
rm -f {SLEEPER}
[ -d {HOME}/{RECEIVED} ] || {{ echo "No run sent the job's files within $1 s."; exit 1; }}"""
# It always exits with 0, so that the pod ends as the command did.
_COLLECT = f"""trap 'exit 0' TERM
sleep "$1" & echo $! > {SLEEPER}; wait $! 2>/dev/null
if [ -s {KEEP} ]; then sleep "$(cat {KEEP})" & wait $!; fi
exit 0"""


def folders_of(files: Sequence[Placed]) -> dict[str, str]:
    """By each target, its name among the received files. Folders with one target are merged."""
    return {target: str(number) for number, target in enumerate(dict.fromkeys(each.target for each in files))}


def added_to(pod: Object, spec: JobSpec, files: Sequence[Placed]) -> Object:
    """The pod's spec with the helpers that the job needs."""
    if not spec.has_helpers:
        return pod
    main, *others = pod["containers"]
    own = list(main.get("volumeMounts") or ())
    folders = {**folders_of(files), **({INPUTS: "inputs"} if spec.inputs else {})}
    for mount in (mount for mount in own if mount["mountPath"].rstrip("/") in folders):
        raise InputError(
            f"{spec.prefix}files",
            f"{mount['mountPath']} is where the volume '{mount['name']}' is mounted. Use a folder within it, or "
            "another.",
        )
    mounts = [*own, *(_shared(target, f"{RECEIVED}/{name}") for target, name in folders.items())]
    for number, artifact in enumerate(sorted(spec.artifacts, key=lambda each: each.path)):
        if not any(is_within(artifact.path, mount["mountPath"]) for mount in mounts):
            mounts.append(_shared(artifact.path, f"artifact-{number}"))
    pod = {
        **pod,
        "volumes": [*pod.get("volumes", ()), {"name": FILES_VOLUME, "emptyDir": {}}],
        "containers": [{**main, "volumeMounts": mounts}, *others],
    }
    if spec.files or spec.inputs:
        receiver = _with_the_files(helper(RECEIVER, _RECEIVE, spec.start_timeout, spec, pod))
        pod["initContainers"] = [receiver, *pod.get("initContainers", ())]
    if spec.has_collector:
        collector = _with_the_files(helper(COLLECTOR, _COLLECT, spec.collector_lifetime, spec, pod))
        collector["volumeMounts"] += [
            {**mount, "mountPath": JOB + mount["mountPath"]}
            for mount in mounts
            if "subPathExpr" not in mount and (spec.keep_failed or _holds_an_artifact(mount, spec))
        ]
        pod["containers"].append(collector)
    return pod


def _holds_an_artifact(mount: Object, spec: JobSpec) -> bool:
    where = mount["mountPath"]
    return any(is_within(each.path, where) or is_within(where, each.path) for each in spec.artifacts)


def _shared(where: str, part: str) -> Object:
    return {"name": FILES_VOLUME, "mountPath": where, "subPath": part}


def _with_the_files(container: Object) -> Object:
    return {**container, "volumeMounts": [{"name": FILES_VOLUME, "mountPath": HOME}]}


def helper(name: str, script: str, seconds: int, spec: JobSpec, pod: Object) -> Object:
    """A container that every quota and policy admits if it admits the job's own. The script's $1 is `seconds`."""
    main = pod["containers"][0]
    return {
        "name": name,
        "image": spec.helper_image,
        "command": ["sh", "-c", literal(script), name, str(seconds)],
        "resources": _resources(main.get("resources") or {}),
        "securityContext": _security({**(pod.get("securityContext") or {}), **(main.get("securityContext") or {})}),
    }


def _resources(main: Object) -> Object:
    """A quota wants of each container what it wants of the job's own."""
    requests, limits = {"cpu": "10m", "memory": "16Mi"}, {"cpu": "1", "memory": "256Mi"}
    limited = set(main.get("limits") or ())
    return {
        "requests": {
            name: amount for name, amount in requests.items() if name in {*limited, *(main.get("requests") or ())}
        },
        "limits": {name: amount for name, amount in limits.items() if name in limited},
    }


def _security(main: Object) -> Object:
    """A helper is the job's own user, to read whatever that writes. Beside a job that may be root, it is root."""
    if not (main.get("runAsNonRoot") or main.get("runAsUser")):
        return {"allowPrivilegeEscalation": False}
    return {
        "runAsNonRoot": True,
        "runAsUser": main.get("runAsUser") or _NOBODY,
        **{key: main[key] for key in ("runAsGroup",) if key in main},
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
