"""The flags and feature gates that later kubelets lack. A kubelet that is given one does not start.

The binary cannot be asked: a plan is made before any host has it, on a controller that may be unable to run it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ... import _releases as releases
from ..._values import Version
from . import flags


def flags_gone(version: Version) -> set[str]:
    return {name for each in releases.up_to(version) for name in each.removed_flags.split()}


def gates_gone(version: Version) -> set[str]:
    return {name for each in releases.up_to(version) for name in each.removed_gates.split()}


def _gate_name(setting: str) -> str:
    return setting.partition("=")[0].strip()


def lacking(arguments: list[str], version: Version) -> list[str]:
    """What these arguments name and that kubelet lacks. Values are left out, since one may be a password."""
    pairs = flags.pairs(arguments)
    gates = [_gate_name(each) for name, value in pairs if name == "feature-gates" for each in (value or "").split(",")]
    return [
        *(f"--{name}" for name, _value in pairs if name in flags_gone(version)),
        *(f"the feature gate {name}" for name in gates if name in gates_gone(version)),
    ]


def still_taken(inherited: list[str], version: Version) -> list[str]:
    """A taken-over kubelet's flags stand in no variable from which a user could remove one, so the role does."""
    kept = []
    for argument in inherited:
        if not lacking([argument], version):
            kept.append(argument)
        elif argument.startswith("--feature-gates="):
            gates = [
                each for each in argument.partition("=")[2].split(",") if _gate_name(each) not in gates_gone(version)
            ]
            kept += [f"--feature-gates={','.join(gates)}"] if gates else []
    return kept


def problems(extra_args: list[str], inherited: list[str], gates: Iterable[str], version: Version) -> Iterator[str]:
    """`gates` are those of the finished config."""
    for what in lacking(extra_args, version):
        yield f"kubelet_extra_args: kubelet {version} no longer has {what}, and would not start. Remove it."
    for name in sorted(set(gates) & gates_gone(version)):
        yield (
            f"kubelet_feature_gates: kubelet {version} no longer has the gate {name}, and would not start. Remove it. "
            f"If it comes from the cluster's or a taken-over config, set kubelet_config.featureGates.{name}: null."
        )
    provider = dict(flags.pairs([*inherited, *extra_args])).get("cloud-provider")
    if provider and provider != "external" and not releases.has(version, "built-in cloud providers"):
        yield (
            f"kubelet_extra_args: kubelet {version} has no built-in cloud providers, and would get "
            f"--cloud-provider={provider}. Run that cloud's controller manager, and set --cloud-provider=external."
        )
