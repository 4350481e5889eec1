"""What a job keeps of the pod that it is cloned from."""

from __future__ import annotations

from ... import _values as values
from ..._errors import InputError
from ..options.containers import Object
from ..options.spec import JobSpec
from . import injected
from .manifest import Setting

_POD_FIELDS_DROPPED = (
    *("nodeName", "ephemeralContainers", "hostname", "subdomain", "readinessGates", "schedulingGates"),
    *("restartPolicy", "activeDeadlineSeconds", "serviceAccount"),
    # Admission works these out again, and refuses a pod that brings other values.
    *("priority", "preemptionPolicy", "overhead"),
)
_CONTAINER_FIELDS_DROPPED = ("livenessProbe", "readinessProbe", "startupProbe", "resizePolicy")
_DEFAULT_GRACE = 30


def clone_setting(pod: Object, spec: JobSpec) -> Setting:
    """From a live pod. What webhooks added to it is left out, since they add it to the job's pod too."""
    whole = cloned(pod["spec"], spec)
    written, metadata = injected.as_written(pod, {spec.container or "", *spec.keep_containers})
    return Setting(cloned(written, spec), clone_metadata=metadata, whole_clone=whole) if metadata else Setting(whole)


def cloned(source: Object, spec: JobSpec) -> Object:
    """A pod spec whose only container is the main one, from a live pod's spec."""
    by_name = {container["name"]: container for container in source["containers"]}
    initial = source.get("initContainers") or []
    main = spec.container or source["containers"][0]["name"]
    already_kept = {main, *(container["name"] for container in initial)}
    kept = [name for name in dict.fromkeys(spec.keep_containers) if name not in already_kept]
    for option, name in (("container", main), *(("keep_containers", name) for name in kept)):
        if name not in by_name:
            raise InputError(
                spec.prefix + option,
                f"pod '{spec.from_pod}' has no container '{name}'. {values.suggestion(name, by_name)}",
            )
    tokens = {
        volume["name"]
        for volume in source.get("volumes") or []
        if volume["name"].startswith("kube-api-access-") and "projected" in volume
    }

    def stripped(container: Object) -> Object:
        # On the host's network every port is a host port.
        ports = [] if source.get("hostNetwork") else container.get("ports") or []
        return _without_empty_lists(
            {
                **_without(container, *_CONTAINER_FIELDS_DROPPED),
                "ports": [_without(port, "hostPort", "hostIP") for port in ports],
                "volumeMounts": [mount for mount in container.get("volumeMounts") or [] if mount["name"] not in tokens],
            }
        )

    pod = {
        **_without(source, *_POD_FIELDS_DROPPED),
        "containers": [stripped(by_name[main])],
        "initContainers": [
            *map(stripped, initial),
            *({**stripped(by_name[name]), "restartPolicy": "Always"} for name in kept),
        ],
        "volumes": [volume for volume in source.get("volumes") or [] if volume["name"] not in tokens],
    }
    if pod.get("terminationGracePeriodSeconds") == _DEFAULT_GRACE:
        del pod["terminationGracePeriodSeconds"]
    return _without_empty_lists(pod)


def _without(item: Object, *fields: str) -> Object:
    return {field: value for field, value in item.items() if field not in fields}


def _without_empty_lists(item: Object) -> Object:
    return {field: value for field, value in item.items() if value != []}
