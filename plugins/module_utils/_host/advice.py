"""Warnings about a host that will work, but perhaps not as its user expects."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from typing import TYPE_CHECKING

from .._agent import layout
from .._values import Version
from . import versions
from .containerd import files as containerd_files
from .context import HostContext

if TYPE_CHECKING:
    from .plan import HostPlan


def warnings(plan: HostPlan, context: HostContext, kubelet: Version) -> Iterator[str]:
    spec = context.spec
    networks = _cni_configs(plan, context)
    if len(networks) > 1 and (spec.cni_config or spec.cni_config_dir):
        yield f"{layout.CNI_CONFIG} holds {', '.join(networks)}, and containerd loads only the first."
    if plan.level == "join" and not plan.config.get("clusterDNS") and not spec.standalone:
        yield "The cluster's DNS address was not found. Set kubelet_cluster_dns."
    runtime = context.containerd.version or containerd_files.packaged_version(context.facts)
    if runtime and spec.runtime == "containerd" and (faults := list(_runtime_faults(plan, kubelet, runtime))):
        yield f"{' '.join(faults)} Upgrade its package, or set containerd_version."


def _cni_configs(plan: HostPlan, context: HostContext) -> list[str]:
    """Those that the host will have."""
    written = {file.path for change in plan.changes for file in change.write}
    removed = {path for change in plan.changes for path in change.remove}
    return sorted(
        posixpath.basename(path)
        for path in {*context.facts.files, *written} - removed
        if posixpath.dirname(path) == layout.CNI_CONFIG and path.endswith((".conf", ".conflist", ".json"))
    )


def _runtime_faults(plan: HostPlan, kubelet: Version, runtime: Version) -> Iterator[str]:
    if plan.level in ("join", "drain") and (advice := versions.runtime_advice(kubelet, runtime)):
        yield advice
    if plan.seeding and plan.seeding.arriving and not versions.can_pin(runtime):
        yield f"containerd {runtime} cannot pin images, so a run puts back any that the kubelet collects."
