"""Decides what to do to a host. It reads nothing but its arguments."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from .. import _releases as releases
from .._agent import layout
from .._agent.layout import KUBELET, TARGET
from .._agent.model import Facts
from .._values import Version
from . import advice, cluster_services, leftovers, parts, preflight, resolvers, seeding, swap, versions
from . import cni as cni_check
from .containerd import choice
from .containerd import config as containerd_config
from .containerd import files as containerd_files
from .containerd.spec import ContainerdSpec
from .context import HostContext
from .kubelet import binary, config, credentials, removals
from .kubelet import files as kubelet_files
from .kubelet.spec import POOL_MARKS
from .kubelet.superseded import holds_superseded, trusts_no_current_ca
from .model import NETWORK_MOVE, HostPlan, files_changed
from .parts import Render
from .reading import Findings
from .sources import Source
from .supplies import Supplies

#: The kubelet's notes whose change disturbs running pods, in a user's words.
_MOVES = {"runtime": "runtime", "endpoint": "runtime", "cgroup_driver": "cgroup driver", "data_dir": "data directory"}


def for_containerd(
    spec: ContainerdSpec, facts: Facts, supplies: Supplies, render: Render, findings: Findings
) -> HostPlan:
    """The containerd role by itself."""
    if spec.state == "absent":
        if "kubelet" in facts.parts and facts.parts["kubelet"]["notes"]["runtime"] == "containerd":
            findings.problems.append("containerd_state: the kubelet here runs on it. Use kubelet_state: absent first.")
        return _removal(facts, ["containerd"])
    plan, spec = HostPlan(), choice.chosen(spec, facts, None, findings)
    if spec.manage_config and facts.edited_runtime_config is not None and not spec.takeover:
        findings.problems.append(preflight.edited_config_problem("containerd_takeover"))
    _include_containerd(plan, spec, facts, containerd_files.wanted(spec, facts, None, supplies, render, findings))
    if not spec.takeover:
        findings.problems += [
            preflight.conflict_problem(path, "containerd_takeover") for path in plan.changes[0].conflicts
        ]
    _include_packages(plan, facts, findings)
    findings.warnings += advice.drop_ins(facts, layout.CONTAINERD)
    return plan


def for_kubelet(context: HostContext, supplies: Supplies, render: Render, findings: Findings) -> HostPlan:
    spec, facts = context.spec, context.facts
    if spec.state == "present":
        return _present(context, supplies, render, findings)
    if context.notes.get("control_plane"):
        findings.problems.append(preflight.WORKERS_ONLY)
    if not context.notes:
        if facts.foreign:
            findings.warnings.append("This host's kubelet is not the role's, so it was left alone.")
        return HostPlan(goal=spec.state)
    if spec.pool and not context.by_pool and not spec.allow_upgrade:
        findings.problems.append(_pools_own(context, f"make it {spec.state}"))
    if spec.state == "stopped":
        up = {KUBELET, TARGET} & {*facts.active, *facts.enabled}
        return HostPlan(goal="stopped", reasons={"the kubelet is to be stopped": "drain"} if up else {})
    return blanking(facts)


def blanking(facts: Facts) -> HostPlan:
    """Removes the kubelet, and all that came with it."""
    shared = "containerd" in facts.parts and facts.parts["containerd"]["notes"]["wanted_alone"]
    return _removal(facts, ["kubelet", *layout.CLUSTER_SERVICES, *([] if shared else ["containerd"])])


def _pools_own(context: HostContext, what: str) -> str:
    return (
        f"This node belongs to the pool '{context.spec.pool.get('name', '')}', and the role alone would {what} with "
        "no drain. Run muster.kube.pools, or drain the node and set kubelet_allow_upgrade: true."
    )


def _removal(facts: Facts, names: list[str]) -> HostPlan:
    changes = [parts.removal(name, facts) for name in names if name in facts.parts]
    return HostPlan("absent", changes, {f"{change.name} is to be removed": "drain" for change in changes})


def _include_containerd(plan: HostPlan, spec: ContainerdSpec, facts: Facts, wanted: parts.WantedPart) -> None:
    before = facts.parts["containerd"]["notes"] if "containerd" in facts.parts else None
    plan.include(parts.compare(wanted, facts), facts, before != wanted.notes)
    plan.packages += containerd_files.packages(spec, facts)


def _include_packages(plan: HostPlan, facts: Facts, findings: Findings) -> None:
    findings.problems += preflight.package_problems(plan.packages, facts)
    if plan.packages:
        plan.reasons[f"missing packages: {', '.join(plan.packages)}"] = "quiet"


def _present(context: HostContext, supplies: Supplies, render: Render, findings: Findings) -> HostPlan:
    spec, facts = context.spec, context.facts
    findings.problems[:0] = preflight.cgroups(facts)
    findings.problems += [*preflight.ownership(context), *preflight.host(context)]
    findings.problems += [] if context.control_plane else preflight.connection(context)
    program, inherited, held, cni = None, None, credentials.Credentials(), []
    with findings.collected():
        program = binary.find(spec, facts.arch, context.installed_version, context.server_version, supplies)
        versions.check_skew(program.version, context.server_version)
    with findings.collected():
        inherited = kubelet_files.inheritance(context)
    with findings.collected():
        held = credentials.build(spec, facts, context.server, context.ca, supplies, context.now)
    with findings.collected():
        cni = kubelet_files.cni_files(context, supplies)
    version = program.version if program else spec.version or context.server_version or releases.NEWEST
    if spec.runtime == "containerd":
        stays = context.installed_version and context.installed_version.series == version.series
        runtime = choice.chosen(context.containerd, facts, None if stays else version, findings)
        context = replace(context, containerd=runtime)
    # kubeadm issues a control-plane kubelet's first certificate.
    is_superseded = not spec.client_files and holds_superseded(layout.CLIENT_PEM, context)
    bootstrap = (held.needs_bootstrap or is_superseded) and not context.control_plane
    plan = HostPlan(packages=preflight.tool_packages(facts), bootstrap=bootstrap)
    plan.config = config.build(
        spec,
        version,
        cluster=kubelet_files.cluster_config(context),
        inherited=inherited.config if inherited else None,
        credentials=held.config,
        findings=findings,
    )
    their_flags = inherited.flags if inherited else []
    arguments = [*their_flags, *spec.extra_args]
    mending = swap.keep_off(plan, context, arguments, render, findings)
    mending += resolvers.choose(plan, context, arguments, findings)
    leftovers.clear(plan, context, cni, findings)
    findings.problems += removals.problems(spec.extra_args, their_flags, plan.config.get("featureGates", {}), version)
    findings.problems += preflight.settings(context, plan.config, version, arguments)
    with findings.collected():
        _include_runtime(plan, context, version, supplies, render, findings)
    cluster_services.include(plan, context, held.probe, render, findings)
    if facts.lacks_service_rules:
        plan.restart_kube_proxy = True
        plan.mends.append("restart kube-proxy, since pods reach no Service")
    if not facts.kernel_ready:
        plan.reasons["a kernel module or sysctl is not set"] = "quiet"
    if program:
        wanted = kubelet_files.wanted(context, program, plan.config, held, inherited, [*cni, *mending], render)
        plan.notes = wanted.notes
        plan.include(
            parts.compare(wanted, facts), facts, _without_pool_marks(context.notes) != _without_pool_marks(wanted.notes)
        )
        option = "kubelet_cni_config_dir" if spec.cni_config_dir else "kubelet_cni_config"
        cni_check.check(plan.changes[-1], cni, facts, option, findings)
        if plan.bootstrap:
            # The kubelet overwrites this file as it bootstraps.
            write = plan.changes[-1].write
            write += [file for file in wanted.files if file.path == layout.KUBECONFIG and file not in write]
        _include_joining(plan, context)
        _include_upgrades(plan, context, findings)
        findings.warnings += advice.warnings(plan, context, version)
    plan.reasons.update(dict.fromkeys(plan.mends, "quiet"))
    _include_packages(plan, facts, findings)
    if not context.may_take_over:
        conflicts = [path for change in plan.changes for path in change.conflicts]
        findings.problems += [preflight.conflict_problem(path, "kubelet_takeover") for path in conflicts]
    return plan


def _without_pool_marks(notes: dict[str, Any]) -> dict[str, Any]:
    """A pool changes its labels and taints through the API, so the host's copy of them may lag."""
    return {**notes, "pool": {key: value for key, value in notes.get("pool", {}).items() if key not in POOL_MARKS}}


def _default_sandbox(context: HostContext, kubelet: Version) -> str:
    facts = context.facts
    if context.spec.runtime != "containerd":
        return versions.sandbox_image(kubelet, facts.owned_images)
    asked = facts.parts["containerd"]["notes"].get("for_kubelet", {}) if "containerd" in facts.parts else {}
    usual = versions.sandbox_image(kubelet, [asked.get("sandbox", "")])
    configs = (context.containerd.config, containerd_files.inherited_config(facts))
    named = next(filter(None, map(containerd_config.sandbox_image, configs)), None)
    return named or (context.built.mirrored(usual) if context.built else usual)


def _include_runtime(
    plan: HostPlan, context: HostContext, kubelet: Version, supplies: Supplies, render: Render, findings: Findings
) -> None:
    spec, facts, ours = context.spec, context.facts, context.spec.runtime == "containerd"
    sandbox = spec.sandbox_image or [Source("kubelet_sandbox_image", _default_sandbox(context, kubelet))]
    plan.seeding = images = seeding.plan(sandbox, spec.seed_images, facts, supplies, findings)
    pins = ours or facts.runtime_name == "containerd"
    if images.imports and facts.runtime_name and not pins:
        findings.problems.append(
            f"kubelet_seed_images: only containerd can import {images.imports[0].source}, and the runtime is "
            f"{facts.runtime_name}. Name the images in a registry instead."
        )
    if images.arriving:
        plan.reasons[f"missing images: {', '.join(images.arriving)}"] = "quiet"
    elif set(facts.owned_images) != set(images.wanted) or (pins and not set(images.wanted) <= set(facts.pinned)):
        plan.reasons["the pinned images changed"] = "quiet"
    if ours:
        asked = {
            "sandbox": images.sandbox,
            "systemd": plan.config.get("cgroupDriver") == "systemd",
            "endpoint": spec.endpoint,
            "proxy": kubelet_files.proxy_settings(context),
        }
        wanted = containerd_files.wanted(context.containerd, facts, asked, supplies, render, findings)
        _include_containerd(plan, context.containerd, facts, wanted)


def _include_joining(plan: HostPlan, context: HostContext) -> None:
    """Joining, joining again, and taking over."""
    spec, facts = context.spec, context.facts
    plan.takeover = bool(facts.foreign or facts.overriding or (spec.takeover and facts.edited_runtime_config))
    # A control-plane host may be changed while no API server runs.
    unregistered = spec.register_node and context.node is None and bool(context.cluster or not context.control_plane)
    if not (context.notes or facts.foreign):
        plan.reasons = {"the host has no kubelet": "join"}
    elif unregistered:
        plan.reasons["the node is not registered"] = "join"
    elif plan.bootstrap:
        plan.reasons["it needs a new client certificate"] = "restart"
    plan.renews_serving = holds_superseded(layout.SERVING_PEM, context)
    plan.restarts_pods = bool(context.notes) and trusts_no_current_ca(context)
    if plan.renews_serving:
        plan.reasons["it needs a new serving certificate"] = "restart"
    if plan.restarts_pods:
        plan.reasons["its pods must restart, since they trust no CA that the cluster has"] = "restart"
    if (unregistered or plan.bootstrap or plan.renews_serving) and KUBELET not in plan.restart:
        plan.restart.append(KUBELET)
    if facts.foreign:
        plan.reasons["takeover"] = "drain"


def _include_upgrades(plan: HostPlan, context: HostContext, findings: Findings) -> None:
    """The changes that want a drain first. Outside a pool, only a patch release needs no permission."""
    spec, facts, before, after = context.spec, context.facts, context.notes, plan.notes
    old, new = context.installed_version, Version.parse(after["version"], "kubelet_version")
    moved = [key for key in _MOVES if before and before[key] != after[key]]
    moves = [f"{_MOVES[key]} {before[key]} to {after[key]}" for key in moved]
    providers = [notes["built"]["provider"] for notes in (before, after) if "built" in notes]
    moves += [NETWORK_MOVE + " to ".join(providers)] if len(set(providers)) > 1 else []
    plan.clear_pods = bool(set(moved) - {"runtime"})
    patches: list[str] = []
    if old and old != new:
        (patches if old.series == new.series else moves).append(old.move_to(new))
        plan.reasons.pop(files_changed([layout.BINARY]), None)
    release = context.containerd.version
    is_other = release != choice.recorded(facts, "version") and str(release) != facts.containerd_version
    if before and spec.runtime == "containerd" and is_other:
        patches.append(f"containerd {facts.containerd_version} to {release or 'its package'}")
    plan.reasons.update(dict.fromkeys([*moves, *patches], "drain"))
    if spec.allow_upgrade:
        return
    if (moves or patches) and spec.pool and not context.by_pool:
        findings.problems.append(_pools_own(context, f"change its {[*moves, *patches][0]}"))
    elif moves:
        findings.problems.append(
            f"Changing the {' and the '.join(moves)} disturbs running pods, and outside a pool nothing drains the "
            "node. Drain it, then set kubelet_allow_upgrade: true."
        )
