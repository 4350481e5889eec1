"""Warnings about a host that will work, but perhaps not as its user expects."""

from __future__ import annotations

from collections.abc import Iterator

from .._agent import layout
from .._agent.model import Facts
from .._values import Version
from .context import HostContext
from .kubelet import removals
from .model import HostPlan


def warnings(plan: HostPlan, context: HostContext, kubelet: Version) -> Iterator[str]:
    spec = context.spec
    if plan.level == "join" and not plan.config.get("clusterDNS") and not spec.standalone:
        yield "The cluster's DNS address was not found. Set kubelet_cluster_dns."
    yield from drop_ins(context.facts, layout.KUBELET)
    if spec.runtime == "containerd":
        yield from drop_ins(context.facts, layout.CONTAINERD)
    dropped = removals.lacking((plan.notes["inherited"] or {}).get("flags", []), kubelet)
    if dropped and (kubelet != context.installed_version or not context.notes):
        yield (
            f"The kubelet that was taken over had {', '.join(dropped)}, which kubelet {kubelet} no longer has. "
            "The role leaves that out."
        )


def drop_ins(facts: Facts, unit: str) -> Iterator[str]:
    variables = "kubelet_extra_args or kubelet_proxy" if unit == layout.KUBELET else "containerd_service_overrides"
    if paths := [path for path in facts.drop_ins if f"/{unit}.d/" in path]:
        yield (
            f"{unit} is changed by {', '.join(paths)}, which the role did not write and leaves alone. This host may "
            f"differ from the others. Remove that, and use {variables} instead."
        )
