"""What a blank machine needs and lacks for a kubelet, as far as that can be told before there is a cluster."""

from __future__ import annotations

from typing import Any

from .._agent import layout
from .._values import Version
from . import cluster_services, leftovers, preflight, resolvers, swap
from .context import HostContext
from .kubelet import config
from .model import HostPlan
from .parts import File, Render
from .reading import Findings


def mends(
    context: HostContext, shared: dict[str, Any], version: Version, render: Render, findings: Findings
) -> list[str]:
    """What cannot be mended goes into `findings`. `shared` is the KubeletConfiguration that the cluster will have."""
    spec, facts, plan = context.spec, context.facts, HostPlan()
    if context.notes or facts.foreign:
        return []
    findings.problems += [*preflight.cgroups(context.facts), *preflight.host(context)]
    findings.problems += cluster_services.unenforced(context, context.built) if context.built else []
    plan.config = config.build(
        spec, version, cluster=config.cluster_layer(shared), inherited=None, credentials={}, findings=findings
    )
    swap.keep_off(plan, context, spec.extra_args, render, findings)
    resolvers.choose(plan, context, spec.extra_args, findings)
    findings.problems += preflight.settings(context, plan.config, version, spec.extra_args)
    is_routed = context.built and context.built.provider == "routed"
    if not spec.cni_config_dir:
        names = list(spec.cni_config) or ([layout.ROUTED_CONFIG] if is_routed else [])
        leftovers.clear(plan, context, [File(f"{layout.CNI_CONFIG}/{name}", "") for name in names], findings)
    opens = facts.firewalls and spec.firewall is not None
    return [*plan.mends, *([f"open the firewall ({', '.join(facts.firewalls)})"] if opens else [])]
