"""A pool on the user's own machines, as its options describe it."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ... import _values as values
from ..._disruption import Disruption
from ..._errors import InputError
from ..._labels import POOL_LABEL, PREFIX, Taint, label_value, parse_labels, parse_taints
from ..._secrets import secrets_in
from ..._values import Version
from ..planning.patching import Patching
from . import policy
from .hooks import ON_DEMAND, parse_hooks
from .names import pool_name
from .policy import DrainPolicy, Healing, ScaleDown, UpgradePolicy
from .windows import Window, parse_windows

MOST_MACHINES, MOST_ZONES = 5000, 10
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


@dataclass(frozen=True)
class HostSettings:
    """The pool's options that only a run on the host, or a new machine, can apply."""

    version: Version | None
    kubelet_config: dict[str, Any]
    seed_images: list[Any]
    container_runtime: str
    machine: dict[str, Any] | None = None

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> HostSettings:
        return cls(**{key: _FIELDS[key][0](value, key) for key, value in options.items()})

    def as_options(self) -> dict[str, Any]:
        return {**vars(self), "version": str(self.version) if self.version else None}

    @property
    def digest(self) -> str:
        """Without the version, which the Node itself shows. It is stored, so it must never be worked out otherwise."""
        digest = hashlib.sha256(json.dumps([self.kubelet_config, self.seed_images], sort_keys=True).encode())
        return f"{self.container_runtime}/{digest.hexdigest()[:12]}"

    @property
    def identity(self) -> str:
        made_from = hashlib.sha256(json.dumps(self.machine, sort_keys=True).encode()).hexdigest()[:12]
        return f"{self.digest}/{self.version}" + ("" if self.machine is None else f"/{made_from}")

    def disruption_from(self, earlier: HostSettings) -> Disruption:
        """For a host that cannot be asked yet, because it is still to get the earlier settings."""
        other_version = self.version and not (earlier.version and self.version.admits(earlier.version))
        moves = other_version or self.container_runtime != earlier.container_runtime
        drivers = {each.kubelet_config.get("cgroupDriver") for each in (self, earlier)}
        return "drain" if moves or len(drivers) > 1 else "restart"


@dataclass(frozen=True)
class PoolSpec:
    name: str
    state: str
    size: int
    #: None stands for a bound that was never given, and so follows `size` until autoscaling is turned on.
    min_size: int | None
    max_size: int | None
    autoscaling: bool
    autohealing: bool
    version: Version | None
    kubelet_config: dict[str, Any]
    labels: dict[str, str]
    taints: tuple[Taint, ...]
    startup_taints: tuple[Taint, ...]
    tags: tuple[str, ...]
    upgrade_policy: UpgradePolicy
    wait_for_pool_ready: bool
    wait_timeout: int
    node_type: str
    zone: str
    region: str
    container_runtime: str
    machines: tuple[Machine, ...]
    seed_images: list[Any]
    adopt: bool
    takeover: bool
    drain: DrainPolicy
    healing: Healing
    scale_down: ScaleDown
    hooks: dict[str, str]
    soak: int
    on_failure: str
    windows: tuple[Window, ...]
    patching: Patching
    power_timeout: int
    abandon_volumes: bool
    #: The option `machine`. With it, `machines` holds those that the pool has created.
    machine_options: dict[str, Any] | None
    zones: tuple[str, ...]

    @classmethod
    def parse(
        cls, options: Mapping[str, Any], prefix: str = "", *, current: PoolSpec | None = None, whole: bool = False
    ) -> PoolSpec:
        """An option left out keeps its `current` value; if the options are the `whole` truth, it means its default."""
        given = {key: value for key, value in options.items() if key in OPTIONS and value is not None}
        absent = parse_state(given.get("state", "present"), f"{prefix}state") == "absent"
        kept = current.as_options() if current else {}
        kept = {"version": kept.get("version")} if whole and not absent else {**kept, "state": None}
        kept = {key: value for key, value in kept.items() if value is not None}
        merged = {**kept, **given}
        surge = {"upgrade_policy": policy.SURGE} if "machine" in merged else {}
        for key, defaults in {**policy.DEFAULTS, **surge}.items():
            written = values.mapping(given.get(key), prefix + key, keys=defaults)
            base = defaults if key in given and not written else kept.get(key, defaults)
            merged[key] = {**base, **{name: value for name, value in written.items() if value is not None}}
        if "size" not in merged and not absent:
            raise InputError(f"{prefix}size", "is missing. Say how many nodes the pool has, such as size: 3.")
        parsed = {key: parse(merged.get(key, default), prefix + key) for key, (parse, default) in _FIELDS.items()}
        spec = cls(machine_options=parsed.pop("machine"), **parsed)
        _check_on_demand(spec, prefix)
        check_startup_taints(spec.startup_taints, spec.taints, f"{prefix}startup_taints")
        return spec if absent else _with_bounds(spec, prefix, current, sized="size" in given)

    @property
    def present(self) -> bool:
        return self.state == "present"

    @property
    def on_demand(self) -> bool:
        """It creates and destroys its machines."""
        return self.machine_options is not None

    @property
    def title(self) -> str:
        """How a message begins."""
        return f"Pool '{self.name}'"

    @property
    def bounds(self) -> tuple[int, int]:
        low = min(1, self.size) if self.min_size is None else self.min_size
        return low, max(low, self.size) if self.max_size is None else self.max_size

    @cached_property
    def by_key(self) -> dict[str, Machine]:
        return {machine.key: machine for machine in self.machines}

    @cached_property
    def candidates(self) -> dict[str, Machine]:
        """The machines of the pool's node type, zone and region."""
        wanted = {trait: getattr(self, trait).lower() for trait in PICKERS if getattr(self, trait)}
        return {
            key: machine
            for key, machine in self.by_key.items()
            if all(getattr(machine, trait).lower() == value for trait, value in wanted.items())
        }

    @cached_property
    def host_settings(self) -> HostSettings:
        return HostSettings(
            self.version, self.kubelet_config, self.seed_images, self.container_runtime, self.machine_options
        )

    def check_time_zones(self, prefix: str = "") -> None:
        for index, window in enumerate(self.windows):
            window.time_zone(f"{prefix}windows[{index}]")

    def machine(self, key: str) -> Machine:
        """Also for a member that is no longer among the machines."""
        return self.by_key.get(key) or Machine(key)

    def labels_for(self, machine_key: str) -> dict[str, str]:
        machine = self.machine(machine_key)
        traits = {label: getattr(machine, trait) for trait, label in PICKERS.items() if getattr(machine, trait)}
        return {**traits, **self.labels, POOL_LABEL: self.name}

    def as_options(self) -> dict[str, Any]:
        """Options that parse back to this spec."""
        return {
            **{key: getattr(self, key) for key in _FIELDS},
            "machine": self.machine_options,
            "zones": list(self.zones),
            **{key: policy.as_option(getattr(self, key)) for key in policy.DEFAULTS},
            **{key: getattr(self, key) or None for key in PICKERS},
            "version": str(self.version) if self.version else None,
            "taints": [taint.as_api() for taint in self.taints],
            "startup_taints": [taint.as_api() for taint in self.startup_taints],
            "tags": list(self.tags),
            "windows": [window.text for window in self.windows],
            "machines": [machine.as_option() for machine in self.machines],
        }


def _with_bounds(spec: PoolSpec, prefix: str, current: PoolSpec | None, *, sized: bool) -> PoolSpec:
    low, high = spec.bounds
    if low > high and (spec.autoscaling or spec.min_size is not None):
        raise InputError(f"{prefix}min_size", f"{low} is above max_size ({high}). Lower it, or raise max_size.")
    if not spec.autoscaling:
        return spec
    if sized and not low <= spec.size <= high:
        raise InputError(
            f"{prefix}size",
            f"{spec.size} is outside min_size ({low}) and max_size ({high}). With autoscaling, keep it between them.",
        )
    size = current.size if current and current.present else spec.size
    return replace(spec, size=max(low, min(size, high)), min_size=low, max_size=high)


def _check_on_demand(spec: PoolSpec, prefix: str) -> None:
    if not spec.on_demand:
        for option in (
            *(f"hooks.{hook}" for hook in ON_DEMAND if hook in spec.hooks),
            *(["zones"] if spec.zones else []),
        ):
            raise InputError(
                prefix + option, "is only for a pool that creates its machines. Set machine in place of machines."
            )
        return
    for hook in (hook for hook in ON_DEMAND if hook not in spec.hooks):
        raise InputError(
            f"{prefix}hooks.{hook}",
            f"is missing. A pool with machine needs the hooks create, destroy and list. Name a task file, such as "
            f"hooks/{hook}.yml.",
        )
    for hook in (hook for hook in ("power_on", "power_off") if hook in spec.hooks):
        raise InputError(f"{prefix}hooks.{hook}", "is for spares, and a pool with machine has none. Take it out.")
    if spec.zone:
        raise InputError(f"{prefix}zone", f"picks among existing machines. With machine, write zones: [{spec.zone}].")


def check_startup_taints(startup: Iterable[Taint], lasting: Iterable[Taint], option: str) -> None:
    taken = {taint.identity for taint in lasting}
    for taint in startup:
        if taint.identity in taken:
            raise InputError(option, f"'{taint}' is in taints too. Keep it in one of them.")


def with_kubelet_config(entry: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """An entry of muster_pools may give it under Scaleway's name."""
    if "kubelet_args" in entry and "kubelet_config" in entry:
        raise InputError(f"{prefix}kubelet_args", "is another name for kubelet_config, which is given too. Keep one.")
    return {"kubelet_config": entry.get("kubelet_args"), **entry}


def with_cluster_version(options: Mapping[str, Any], server: Callable[[], Version | None]) -> dict[str, Any]:
    """`version: cluster` stands for the API server's release."""
    follows = str(options.get("version")).strip().lower() == "cluster"
    return {**options, "version": (release := server()) and str(release)} if follows else dict(options)


def parse_state(value: object, option: str) -> str:
    return values.choice(value, option, ("present", "absent"))


def _count(value: object, option: str) -> int:
    return values.integer(value, option, maximum=MOST_MACHINES)


def _bound(value: object, option: str) -> int | None:
    return None if value is None else _count(value, option)


def parse_version(value: object, option: str) -> Version | None:
    return None if value in (None, "") else Version.parse(value, option)


def parse_pool_labels(value: object, option: str) -> dict[str, str]:
    labels = parse_labels(value, option)
    for key in labels:
        if key.startswith(PREFIX):
            raise InputError(option, f"'{key}' has the prefix that the collection keeps for itself. Use another key.")
    return labels


def parse_tags(value: object, option: str) -> tuple[str, ...]:
    tags = (values.text(tag, option).strip() for tag in values.sequence(value, option, commas=True))
    return tuple(dict.fromkeys(filter(None, tags)))


def _runtime(value: object, option: str) -> str:
    if str(value).strip().lower() == "docker":
        raise InputError(option, "the kubelet cannot use Docker by itself. Use containerd, or remote with cri-dockerd.")
    return values.choice(value, option, ("containerd", "remote"))


def _machines(value: object, option: str) -> tuple[Machine, ...]:
    listed = values.sequence(value, option, commas=True)
    if len(listed) > MOST_MACHINES:
        raise InputError(option, f"names {len(listed)} machines, and a pool holds {MOST_MACHINES}. Split the pool.")
    machines: dict[str, Machine] = {}
    for index, item in enumerate(listed):
        machine = Machine.parse(item, f"{option}[{index}]")
        if machines.setdefault(machine.key, machine) is not machine:
            raise InputError(option, f"names {values.quoted(machine.name)} twice. Keep one.")
    return tuple(machines[key] for key in sorted(machines))


def _machine_options(value: object, option: str) -> dict[str, Any] | None:
    given = None if value is None else values.mapping(value, option)
    public = re.compile(r"(ssh|authorized)_?keys?$", re.IGNORECASE)
    for key in (key for key, item in (given or {}).items() if secrets_in(item if public.search(key) else {key: item})):
        raise InputError(
            f"{option}.{key}",
            "looks like a secret, which the pool's record would hold in clear. Put it in a variable of its own, for "
            "the hooks to read.",
        )
    return given


def _zones(value: object, option: str) -> tuple[str, ...]:
    zones = tuple(dict.fromkeys(label_value(zone, option) for zone in values.sequence(value, option, commas=True)))
    if len(zones) > MOST_ZONES or "" in zones:
        raise InputError(option, f"must name at most {MOST_ZONES} zones, none of them empty. Correct the list.")
    return zones


def _storable(parse: Callable[[object, str], Any]) -> Callable[[object, str], Any]:
    def parse_storable(value: object, option: str) -> Any:
        try:
            return json.loads(json.dumps(parse(value, option), allow_nan=False))
        except (TypeError, ValueError):
            raise InputError(option, "holds a value that JSON cannot, such as a date. Quote that value.") from None

    return parse_storable


_FIELDS: dict[str, tuple[Callable[[Any, str], Any], Any]] = {
    "name": (pool_name, None),
    "state": (parse_state, "present"),
    "size": (_count, 0),
    "min_size": (_bound, None),
    "max_size": (_bound, None),
    "autoscaling": (values.boolean, False),
    "autohealing": (values.boolean, False),
    "version": (parse_version, None),
    "kubelet_config": (_storable(values.mapping), None),
    "labels": (parse_pool_labels, None),
    "taints": (parse_taints, None),
    "startup_taints": (parse_taints, None),
    "tags": (parse_tags, None),
    "upgrade_policy": (UpgradePolicy.parse, None),
    "wait_for_pool_ready": (values.boolean, True),
    "wait_timeout": (policy.timeout, 600),
    "node_type": (label_value, None),
    "zone": (label_value, None),
    "region": (label_value, None),
    "container_runtime": (_runtime, "containerd"),
    "machines": (_machines, None),
    "seed_images": (_storable(values.sequence), None),
    "adopt": (values.boolean, False),
    "takeover": (values.boolean, False),
    "drain": (DrainPolicy.parse, None),
    "healing": (Healing.parse, None),
    "scale_down": (ScaleDown.parse, None),
    "hooks": (parse_hooks, None),
    "soak": (lambda value, option: values.duration(value or 0, option), 0),
    "on_failure": (lambda value, option: values.choice(value or "rollback", option, ("rollback", "hold")), None),
    "windows": (parse_windows, None),
    "patching": (Patching.parse, None),
    "power_timeout": (policy.timeout, 900),
    "abandon_volumes": (values.boolean, False),
    "machine": (_storable(_machine_options), None),
    "zones": (_zones, None),
}
OPTIONS = tuple(_FIELDS)
