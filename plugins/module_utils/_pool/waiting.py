"""What a node waits for, as annotations on its Node. Only a run can find that out, and `status` shows it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._labels import PREFIX
from .model import Node

#: The reason of the step that waits for a maintenance window.
FOR_A_WINDOW = f"{PREFIX}awaits-window"
#: The boot id that needs a reboot, and why. After a reboot it no longer holds.
FOR_A_REBOOT = f"{PREFIX}awaits-reboot"


def for_a_reboot(node: Node, cause: str) -> dict[str, str]:
    return {FOR_A_REBOOT: f"{node.boot_id} {cause}" if cause else ""}


def patch(node: Node, found: Mapping[str, str]) -> dict[str, Any]:
    """Sets the annotations that this run has found out about, and removes those of them that are empty."""
    changes = {key: value or None for key, value in found.items() if value != node.annotations.get(key, "")}
    return {"metadata": {"annotations": changes}} if changes else {}


def reasons(node: Node) -> list[str]:
    boot_id, _, why = node.annotations.get(FOR_A_REBOOT, "").partition(" ")
    window = node.annotations.get(FOR_A_WINDOW)
    return [
        *([f"waits for a maintenance window ({window})"] if window else []),
        *([f"waits for a reboot ({why})"] if why and boot_id == node.boot_id else []),
    ]
