"""The points at which a user's task files run for a node."""

from __future__ import annotations

from ... import _values as values
from ..._errors import InputError

HOOKS = {
    "before_drain": "Runs before every change to a member and before it retires, also when there is no drain.",
    "after_drain": "Runs after the drain, if there is one, and before the work.",
    "before_uncordon": "Runs once a changed or new node is verified.",
    "after_uncordon": "Runs once that node takes pods again.",
    "check": "Runs before the next wave and after a soak, until it passes.",
    "on_failure": "Runs after a node has failed, and has been rolled back or held.",
    "power_on": "Switches a spare on.",
    "power_off": "Switches a retired machine off.",
    "fence": "Cuts the power of a dead member.",
    "create": "Makes a machine, for a pool with `machine`.",
    "destroy": "Deletes such a machine.",
    "list": "Finds those that exist.",
}
#: These come in pairs: what the first ones take out of service, the last ones put back.
BEFORE_WORK = ("before_drain", "after_drain")
AFTER_WORK = ("before_uncordon", "after_uncordon")
#: These run on the controller, since the host may be off, or may not exist.
POWER, ON_DEMAND = ("power_on", "power_off", "fence"), ("create", "destroy", "list")
#: muster_roll_tasks runs as a hook does, under this name.
ROLL = "roll"


def parse_path(written: object, option: str) -> str:
    if not isinstance(written, str):
        raise InputError(
            option,
            f"must be the path of a task file, but is {values.kind_of(written)}. Put the tasks in a file, and "
            f"name that, such as hooks/{option.rpartition('.')[2]}.yml.",
        )
    return written.strip()


def those_given(paths: dict[str, str | None], _option: str) -> dict[str, str]:
    return {hook: path for hook, path in paths.items() if path}
