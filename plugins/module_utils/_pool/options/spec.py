"""A pool on the user's own machines, as its options describe it."""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

from ... import _values as values
from ..._disruption import Disruption
from ..._errors import InputError, Mistakes
from ..._labels import POOL_LABEL, Taint
from ..._schema import Table
from ..._values import Version
from ..planning.patching import Patching
from . import policy
from .hooks import ON_DEMAND
from .machines import PICKERS, Machine
from .policy import DrainPolicy, Healing, ScaleDown, UpgradePolicy
from .table import NESTED, POOL
from .windows import Window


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
        return cls(**Table(POOL.part(*(each.name for each in fields(cls))), POOL.blank).read(options))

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
        given = POOL.given(options, prefix)
        absent = str(given.get("state")).strip().lower() == "absent"
        kept = current.as_options() if current else {}
        kept = {"version": kept.get("version")} if whole and not absent else {**kept, "state": None}
        merged = {**kept, **given}
        for key in NESTED:
            if not isinstance(written := _as_a_map(given.get(key)), dict):
                continue
            base = {} if key in given and not written else kept.get(key, {})
            defaults = policy.SURGE if key == "upgrade_policy" and merged.get("machine") is not None else {}
            merged[key] = {**defaults, **base, **{name: value for name, value in written.items() if value is not None}}
        with Mistakes() as mistakes:
            with mistakes.noted():
                parsed = POOL.read(merged, prefix)
            if merged.get("size") is None and not absent:
                missing = "is missing. Say how many nodes the pool has, such as size: 3."
                mistakes.errors.append(InputError(f"{prefix}size", missing))
        parsed.update(machine_options=parsed.pop("machine"), size=parsed["size"] or 0)
        spec = cls(**parsed)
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
            **{key: getattr(self, key) for key in POOL.options},
            "machine": self.machine_options,
            "zones": list(self.zones),
            **{key: policy.as_option(getattr(self, key)) for key in NESTED},
            **{key: getattr(self, key) or None for key in PICKERS},
            "version": str(self.version) if self.version else None,
            "taints": [taint.as_api() for taint in self.taints],
            "startup_taints": [taint.as_api() for taint in self.startup_taints],
            "tags": list(self.tags),
            "windows": [window.text for window in self.windows],
            "machines": [machine.as_option() for machine in self.machines],
        }


def _as_a_map(value: object) -> object:
    """The table refuses one that is not."""
    with contextlib.suppress(InputError):
        return values.mapping(value, "")
    return value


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


def with_cluster_version(options: Mapping[str, Any], server: Callable[[], Version | None]) -> dict[str, Any]:
    """`version: cluster` stands for the API server's release."""
    follows = str(options.get("version")).strip().lower() == "cluster"
    return {**options, "version": (release := server()) and str(release)} if follows else dict(options)
