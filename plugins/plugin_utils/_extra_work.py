from __future__ import annotations

import os

from ..module_utils import _values as values
from ..module_utils._errors import InputError
from ..module_utils._pool.planning.patching import ExtraWork, Kind
from ._pool_action import PoolAction


def only(action: PoolAction) -> tuple[str, ...] | None:
    """What muster_only names. None means everything."""
    written = values.sequence(action.variables.anywhere("muster_only"), "muster_only", commas=True)
    return tuple(values.text(name, "muster_only").strip() for name in written) or None


def extra_work(action: PoolAction, kind: Kind) -> ExtraWork:
    """What a patch or a roll adds to each node's turn."""
    if kind == "patch":
        return ExtraWork("patch", "patch", only=only(action))
    if kind != "roll":
        return ExtraWork()
    option = "muster_roll_tasks"
    written = values.text(action.variables.anywhere(option) or "", option).strip()
    if not written:
        raise InputError(option, f"is not set. Name a file of tasks, with -e {option}=FILE.")
    tasks = action.inventory.hook_file(written, option)
    # By its name alone, so that a file which has been corrected, or another person's checkout, goes on with the roll.
    return ExtraWork("roll", os.path.basename(tasks), tasks, only=only(action))
