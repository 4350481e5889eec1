"""A pool's candidates."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ... import _values as values
from ..._errors import InputError
from ..._labels import label_value

MOST_MACHINES = 5000
#: What picks machines for a pool, and the label that each gives its node.
PICKERS = {
    "node_type": "node.kubernetes.io/instance-type",
    "zone": "topology.kubernetes.io/zone",
    "region": "topology.kubernetes.io/region",
}
TRAITS = (*PICKERS, "failure_domain")


@dataclass(frozen=True)
class Machine:
    name: str
    node_type: str = ""
    zone: str = ""
    region: str = ""
    failure_domain: str = ""

    @classmethod
    def parse(cls, value: object, option: str) -> Machine:
        given = values.mapping(value, option, keys=("name", *TRAITS)) if isinstance(value, Mapping) else {"name": value}
        name = values.text(given.get("name") or "", f"{option}.name").strip()
        if not 0 < len(name) <= 253:
            raise InputError(option, "needs a name of at most 253 characters. Give the machine's host name.")
        traits = {trait: label_value(given.get(trait), f"{option}.{trait}") for trait in PICKERS}
        if given.get("failure_domain") is not None:
            traits["failure_domain"] = values.text(given["failure_domain"], f"{option}.failure_domain").strip()
        return cls(name, **traits)

    @property
    def key(self) -> str:
        """Host names are the same whatever their letter case."""
        return self.name.lower()

    @property
    def domain(self) -> str:
        return self.failure_domain or self.zone

    def as_option(self) -> dict[str, str]:
        return {key: value for key, value in vars(self).items() if value}


def parse_machines(value: object, option: str) -> tuple[Machine, ...]:
    listed = values.sequence(value, option, commas=True)
    if len(listed) > MOST_MACHINES:
        raise InputError(option, f"names {len(listed)} machines, and a pool holds {MOST_MACHINES}. Split the pool.")
    machines: dict[str, Machine] = {}
    for index, item in enumerate(listed):
        machine = Machine.parse(item, f"{option}[{index}]")
        if machines.setdefault(machine.key, machine) is not machine:
            raise InputError(option, f"names {values.quoted(machine.name)} twice. Keep one.")
    return tuple(machines[key] for key in sorted(machines))
