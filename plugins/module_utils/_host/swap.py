"""Turns swap off for good, unless the kubelet is told to run with it."""

from __future__ import annotations

from .._agent import layout
from .context import HostContext
from .kubelet import flags
from .model import HostPlan
from .parts import File, Render
from .reading import Findings

_DROP_IN = "muster-no-swap.conf"
#: systemd applies it to every swap unit: those of fstab, zram-generator and GPT partitions too.
EVERY_SWAP_UNIT = f"{layout.UNITS}/swap.d/{_DROP_IN}"
_ALLOW = "set kubelet_config.failSwapOn: false"


def keep_off(
    plan: HostPlan, context: HostContext, arguments: list[str], render: Render, findings: Findings
) -> list[File]:
    """Returns the files that keep it off. Nobody's own file is edited, so swap returns at the boot after they go."""
    facts = context.facts
    if not flags.switch(arguments, "fail-swap-on", otherwise=plan.config.get("failSwapOn", True)):
        return []
    if facts.container:
        if facts.swap:
            findings.problems.append(
                f"Swap is on, and belongs to the host of this container. Run swapoff --all there, or {_ALLOW}."
            )
        return []
    if facts.swap and not facts.swap_fits:
        findings.problems.append(
            "Swap is on, and holds more than the free memory, so turning it off would kill processes. Stop what uses "
            f"the memory and run swapoff --all, or {_ALLOW}."
        )
    if not (facts.swap or facts.swap_at_boot or EVERY_SWAP_UNIT in facts.files):
        return []
    services = [name for _kind, name in facts.swap_at_boot if name.endswith(".service")]
    paths = [EVERY_SWAP_UNIT, *(f"{layout.UNITS}/{name}.d/{_DROP_IN}" for name in services)]
    plan.swap_off = facts.swap
    if facts.swap or not set(paths) <= set(facts.files):
        sources = ", ".join(name for _kind, name in facts.swap_at_boot)
        plan.mends.append("turn swap off for good" + (sources and f" ({sources})"))
    return [
        *(File(path, render("kubelet/no-swap.conf.j2", path=path)) for path in paths),
        File(f"{layout.UNITS}/{layout.KUBELET}.d/{_DROP_IN}", render("kubelet/swapoff.conf.j2"), 0o600),
    ]
