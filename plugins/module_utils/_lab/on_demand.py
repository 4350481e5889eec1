"""The lab as a cloud: it creates, destroys and lists machines for a pool's hooks."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from .. import _values as values
from .._errors import MusterError
from .._processes import take_lock
from . import inventory, machine_image, machines
from .spec import LAB_LABEL, MOST_WORKERS, SUITES, Lab, LabMachine

HOOKS = ("create", "destroy", "list")
#: The last numbers of the addresses between the workers' and the stand-in for upstream's.
_PLACES = range(11 + MOST_WORKERS, 60)
_NAME, _PLACE = f"{LAB_LABEL}-machine", f"{LAB_LABEL}-place"


def existing(lab: Lab, tags: Mapping[str, str]) -> dict[str, LabMachine]:
    filters = [f"--filter=label={label}" for label in (lab.label, _NAME, *map("=".join, tags.items()))]
    labels = [each["Labels"] for each in json.loads(machines.podman("ps", "--all", "--format=json", *filters).stdout)]
    return {each[_NAME]: lab.machine(each[_NAME], int(each[_PLACE])) for each in labels}


def _create(lab: Lab, step: Mapping[str, Any]) -> None:
    suite = values.choice(step["machine"].get("suite", lab.suite), "machine.suite", SUITES)
    with (lab.ssh / "id").open() as lock:
        # Side by side, two machines would take the same address.
        take_lock(lock.fileno(), 900)
        machine_image.recipe(suite, stock=lab.internet).build(lab.cache)
        taken = {machine.address for machine in existing(lab, {}).values()}
        place = next((each for each in _PLACES if lab.machine("", each).address not in taken), None)
        if place is None:
            raise MusterError(f"The lab creates {len(_PLACES)} machines at most. Make the pool smaller.")
        labels = {_NAME: step["node"], _PLACE: place, **step["tags"]}
        machines.create(lab, lab.machine(step["node"], place), suite, *(f"--label={k}={v}" for k, v in labels.items()))


def run_hook(lab: Lab, hook: str, step: Mapping[str, Any]) -> dict[str, Any]:
    before = existing(lab, step["tags"])
    if hook == "create" and step["node"] not in before:
        _create(lab, step)
    if hook == "destroy" and step["node"] in before:
        machines.remove(lab, [before[step["node"]]])
    after = before if hook == "list" else existing(lab, step["tags"])
    shared = inventory.build(lab)["all"]["children"]["workers"]["vars"]
    shared["muster_host_key"] = (lab.ssh / "host_key.pub").read_text()
    found = {name: {**shared, **inventory.variables_of(machine)} for name, machine in after.items()}
    return {"changed": before != after, "machines": found}
