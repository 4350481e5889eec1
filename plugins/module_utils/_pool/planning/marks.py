"""Which of a node's labels, taints and cordon must change for its pool. Other people's are never among them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..._labels import POOL_LABEL, Taint, parse_taints
from ..._marks import Marking
from ..model import CORDON_ANNOTATION, Member, Node, PoolRecord
from ..options.spec import PoolSpec


def marks_of(spec: PoolSpec) -> set[str]:
    """The pool's own labels and taints as text. Only a taint has a colon, so the two never clash."""
    return {f"{key}={value}" for key, value in spec.labels.items()} | {str(taint) for taint in spec.taints}


def already_on(node: Node, spec: PoolSpec) -> tuple[str, ...]:
    carried = {f"{key}={value}" for key, value in node.labels.items()} | {str(taint) for taint in node.taints}
    return tuple(sorted(marks_of(spec) & carried))


def with_spec(record: PoolRecord | None, spec: PoolSpec) -> PoolRecord:
    """The record under its new options. It remembers the marks that they drop, and the settings that they replace."""
    if record is None:
        return PoolRecord(spec)
    dropped = (set(record.dropped) | marks_of(record.spec)) - marks_of(spec)
    had_hosts = record.shape or any(member.applied for member in record.members.values())
    proven = record.proven or (record.spec.host_settings if had_hosts else None)
    if spec.on_demand:
        spec = replace(spec, machines=record.spec.machines)
        record = replace(record, shape=record.shape if spec.machine_options == record.spec.machine_options else None)
        # With no member, nothing could ever prove new settings to the reconciler, and they can harm none.
        proven = proven if any(member.counts for member in record.members.values()) else None
    return replace(
        record, spec=spec, dropped=tuple(sorted(dropped)), proven=None if proven == spec.host_settings else proven
    )


def evicting_taints(node: Node, spec: PoolSpec) -> list[Taint]:
    """The NoExecute taints that the node lacks. Setting one evicts pods with no regard for disruption budgets."""
    return [taint for taint in spec.taints if taint.effect == "NoExecute" and taint not in node.taints]


def member_patch(node: Node, member: Member, record: PoolRecord, *, drained: bool = False) -> dict[str, Any]:
    """A merge patch that gives the node its pool's marks, or {} if it has them."""
    spec = record.spec
    later = [] if drained else evicting_taints(node, spec)
    return _patch(
        node,
        spec.labels_for(member.machine),
        [taint for taint in spec.taints if taint not in later],
        set(record.dropped) - set(member.kept),
        leave={taint.identity for taint in later},
    )


def differences(node: Node, patch: Mapping[str, Any]) -> list[str]:
    """What a patch of its labels and taints would put right, in words that follow the node's name."""
    labels, taints = patch.get("metadata", {}).get("labels", {}), patch.get("spec", {}).get("taints")
    wanted = (
        node.taints
        if taints is None
        else parse_taints([{k: v for k, v in each.items() if k != "timeAdded"} for each in taints], "taints")
    )
    return [
        *(
            f"has the label {key}" if value is None else f"lacks the label {key}={value}"
            for key, value in labels.items()
        ),
        *(f"lacks the taint {taint}" for taint in wanted if taint not in node.taints),
        *(f"has the taint {taint}" for taint in node.taints if taint not in wanted),
    ]


def release_patch(node: Node, member: Member, record: PoolRecord) -> dict[str, Any]:
    """Takes the pool's marks off an adopted node. Its type, zone and region stay true, so those labels stay."""
    unwanted = (set(record.dropped) | marks_of(record.spec)) - set(member.kept)
    return _patch(node, {}, [], unwanted | {f"{POOL_LABEL}={record.spec.name}"}, leave=set())


def _patch(
    node: Node, labels: dict[str, str], taints: list[Taint], unwanted: set[str], leave: set[tuple[str, str]]
) -> dict[str, Any]:
    """The taints with an identity in `leave` stay for now, even if they are unwanted."""
    dropped_labels = [key for key, value in node.labels.items() if f"{key}={value}" in unwanted]
    dropped_taints = [taint for taint in node.taints if str(taint) in unwanted and taint.identity not in leave]
    return Marking(labels, taints, dropped_labels, dropped_taints).patch(node.name, node.labels, node.api_taints)


def cordon(node: Node) -> dict[str, Any]:
    """The mark and the cordon go on together, so that no crash leaves a cordon that seems to be someone else's."""
    if node.cordoned:
        return {}
    return {"metadata": {"annotations": {CORDON_ANNOTATION: "true"}}, "spec": {"unschedulable": True}}


def uncordon(node: Node) -> dict[str, Any]:
    if not node.our_cordon:
        return {}
    return {"metadata": {"annotations": {CORDON_ANNOTATION: None}}, "spec": {"unschedulable": None}}
