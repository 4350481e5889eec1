"""Warnings about options that are valid, but do not do what their author is likely to expect."""

from __future__ import annotations

from collections.abc import Iterator

from .spec import JobSpec


def cautions(spec: JobSpec) -> Iterator[str]:
    job = f"job '{spec.name}'"
    if not spec.isolated:
        return
    patched = spec.patch.get("spec") or {}
    if spec.pod_spec.get("restartPolicy") not in (None, "Never"):
        yield (
            f"The restartPolicy in the pod_spec of {job} is not used: each try gets a pod of its own, which keeps "
            "its exit code and log. Set retries instead."
        )
    if ((patched.get("template") or {}).get("spec") or {}).get("restartPolicy") == "OnFailure":
        yield (
            f"The patch of {job} sets restartPolicy: OnFailure, so Kubernetes deletes its pod when it fails for good, "
            "and its exit code and log may be lost. Set retries instead."
        )
    several = any(patched.get(field) not in (None, 1) for field in ("completions", "parallelism"))
    if spec.matrix is None and several and patched.get("completionMode") != "Indexed":
        yield (
            f"The patch of {job} makes it run several pods. Its stdout joins their logs, and its outputs are those of "
            "one. Use a matrix to get a result for each."
        )
