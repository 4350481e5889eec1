"""Runs programs that only an image has, such as etcdutl. A static pod does that on any runtime, and with no API."""

from __future__ import annotations

import contextlib
import json
import time
import uuid
from collections.abc import Mapping, Sequence

from ..._clock import Deadline
from ..._errors import MusterError
from .. import files, layout
from ..checks import health, pod_check, progress
from ..containers.runtime import EXITED, RUNNING, Runtime
from .member_record import write_private

_MANIFEST = f"{layout.MANIFESTS}/muster-one-off.json"
START_TIMEOUT, TIMEOUT = 90, 1800


def run(runtime: Runtime, node_name: str, commands: Mapping[str, Sequence[str]], folder: str = "") -> dict[str, str]:
    """`commands` are by image, and see the host's `folder`. Returns, by image, what each that failed has said."""
    name, since = f"muster-one-off-{uuid.uuid4().hex[:8]}", time.time()
    images = {f"command-{number}": image for number, image in enumerate(commands)}
    mounts = [{"name": "folder", "mountPath": folder}] if folder else []
    spec = {
        "restartPolicy": "Never",
        # So that it needs no pod network.
        "hostNetwork": True,
        "terminationGracePeriodSeconds": 0,
        "tolerations": [{"operator": "Exists"}],
        "containers": [
            {"name": key, "image": image, "command": commands[image], "volumeMounts": mounts}
            for key, image in images.items()
        ],
        "volumes": [{"name": "folder", "hostPath": {"path": folder}}] if folder else [],
    }
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "kube-system"}, "spec": spec}
    try:
        write_private(_MANIFEST, json.dumps(pod))
        ended = _await_end(runtime, f"{name}-{node_name}", len(commands), since)
        outcomes = {container: runtime.outcome(container) for container in ended}
        return {
            images[key]: " ".join(health.telling_lines(runtime.output(container)))
            for container, (key, succeeded) in outcomes.items()
            if not succeeded
        }
    finally:
        files.discard(_MANIFEST)


def _await_end(runtime: Runtime, pod: str, count: int, since: float) -> list[bytes]:
    def containers(state: int) -> list[bytes]:
        with contextlib.suppress(MusterError):
            return runtime.containers("kube-system", pod, state)
        return []

    for _attempt in Deadline(TIMEOUT).attempts(longest=0.3):
        for _look in Deadline(START_TIMEOUT, lambda: progress.any_busy(*progress.POD_STARTERS)).attempts(longest=0.3):
            if len(ended := containers(EXITED)) >= count:
                return ended
            if containers(RUNNING):
                break
        else:
            said = pod_check.kubelets_reason(health.journal(layout.KUBELET, since), pod) or "see journalctl -u kubelet"
            raise MusterError(f"The kubelet does not start the helper pod {pod} ({said}). Repair that, and run again.")
    raise MusterError(f"The helper pod {pod} did not finish in {TIMEOUT} s. Check the host's disk, and run again.")
