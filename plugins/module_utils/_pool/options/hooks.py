"""The points at which a user's task files run for a node."""

from __future__ import annotations

from ... import _values as values
from ..._errors import InputError

#: These come in pairs: what the first ones take out of service, the last ones put back.
BEFORE_WORK = ("before_drain", "after_drain")
AFTER_WORK = ("before_uncordon", "after_uncordon")
#: These run on the controller, since the host may be off.
POWER = ("power_on", "power_off", "fence")
#: So do these, which a pool has if it creates its machines.
ON_DEMAND = ("create", "destroy", "list")
HOOKS = (*BEFORE_WORK, *AFTER_WORK, "check", "on_failure", *POWER, *ON_DEMAND)
#: muster_roll_tasks runs as a hook does, under this name.
ROLL = "roll"


def parse_hooks(value: object, option: str) -> dict[str, str]:
    """Each hook's path, as it is written."""
    hooks = {}
    for name, written in values.mapping(value, option, keys=HOOKS).items():
        if written is not None and not isinstance(written, str):
            raise InputError(
                f"{option}.{name}",
                f"must be the path of a task file, but is {values.kind_of(written)}. Put the tasks in a file, and "
                f"name that, such as hooks/{name}.yml.",
            )
        if written and written.strip():
            hooks[name] = written.strip()
    return hooks
