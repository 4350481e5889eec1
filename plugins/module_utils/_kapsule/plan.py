"""Decides what must be written to make a Kapsule pool as wanted, or refuses before anything is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from .._errors import InputError, MusterError
from .._labels import POOL_LABEL
from .._values import Version
from .pool import EXTERNAL, Config, Object, stands_for
from .spec import WantedPool, check_config, with_default_bounds

FIXED = (
    "node_type",
    "zone",
    "container_runtime",
    "placement_group_id",
    "root_volume_type",
    "root_volume_size_in_gb",
    "public_ip_disabled",
)
SET_ENDPOINTS = ("labels", "taints", "startup_taints")
_ROOT_VOLUME = ("root_volume_type", "root_volume_size_in_gb")
GOING = ("deleting", "deleted")
_RELATED = (
    {"min_size", "max_size"},
    {"max_unavailable", "max_surge"},
    {"node_type", "autoscaling", "autohealing"},
    {"taints", "startup_taints"},
)


@dataclass(frozen=True)
class KapsulePlan:
    #: The pool that stays and is updated. With none, one is created.
    keep: Object | None
    #: The pools that go, once the one that stays has as many ready nodes.
    retire: Sequence[Object]
    before: Config | None
    after: Config
    warnings: Sequence[str] = ()

    @property
    def actions(self) -> list[str]:
        if self.before is None:
            return ["create"]
        changed = differences(self.before, self.after)
        if self.retire:
            left_to_scaleway = [name for name in _ROOT_VOLUME if getattr(self.after, name) is None]
            fixed = [name for name in changed if name in FIXED and name not in left_to_scaleway]
            return [f"replace for {', '.join(fixed)}" if fixed else "finish the replacement"]
        updated = [name for name in changed if name != "version"]
        upgrade = [f"upgrade to {self.after.version}"] if "version" in changed else []
        return ([f"update {', '.join(updated)}"] if updated else []) + upgrade


@dataclass(frozen=True)
class Writes:
    """The requests that update one pool, in the order they are sent: an upgrade obeys the new upgrade policy."""

    patch: Object
    sets: Object
    upgrade: str | None


def plan_pool(wanted: WantedPool, lineage: Sequence[Object], cluster_version: str, default_zone: str) -> KapsulePlan:
    living = [pool for pool in lineage if pool["status"] not in GOING]
    if not living:
        return KapsulePlan(None, (), None, _fresh(wanted, cluster_version, default_zone))
    # The oldest, because a successor's size and autoscaling are provisional until its predecessor has gone.
    before = Config.of(living[0])
    keep = next((pool for pool in reversed(living) if not _fixed_differences(wanted, Config.of(pool))), None)
    retire = [pool for pool in living if pool is not keep]
    if retire and not wanted.replace:
        raise _needs_replace(wanted, living)
    if retire and EXTERNAL in (before.node_type, wanted.given.get("node_type")):
        raise InputError("replace", "cannot move to or from an external pool, whose nodes you add. Use a new name.")
    after = _laid_over(wanted, before)
    if keep is None:
        after, warnings = _without_what_cannot_move(wanted, before, after)
        version = _version(wanted, cluster_version, cluster_version)
        return KapsulePlan(None, retire, before, _checked(before, replace(after, version=version)), warnings)
    kept = Config.of(keep)
    settled: dict[str, Any] = {name: getattr(kept, name) for name in FIXED}
    settled["security_group_id"] = wanted.given.get("security_group_id", kept.security_group_id)
    settled["version"] = _version(wanted, kept.version, cluster_version)
    return KapsulePlan(keep, retire, before, _checked(before, replace(after, **settled)))


def empty_cluster_warnings(name: str, after: Config, others: Sequence[Object], cluster_type: str) -> list[str]:
    """Scaleway's Terraform provider refuses this. What the API itself does was never recorded, so it only warns."""
    has_nodes = after.size or any(pool["size"] for pool in others if pool["status"] not in GOING)
    if has_nodes or "dedicated" in cluster_type or after.node_type == EXTERNAL:
        return []
    return [
        f"Pool '{name}' has size 0, and no other pool of its cluster has a node. A cluster with a shared control plane "
        "needs at least one, so Scaleway may refuse this. Keep one pool at size 1 or more, and declare it first."
    ]


def writes_for(pool: Object, after: Config) -> Writes:
    current = Config.of(pool)
    if after.autoscaling:
        after = replace(after, size=current.size)
    have, want = (config.as_api(stands_for(pool)) for config in (current, after))
    changed = {key: value for key, value in want.items() if have.get(key) != value}
    return Writes(
        {key: value for key, value in changed.items() if key not in SET_ENDPOINTS},
        {key: value for key, value in changed.items() if key in SET_ENDPOINTS},
        after.version if after.version != current.version else None,
    )


def standing_in(config: Config, capacity: int) -> Config:
    """A successor while its predecessor lives: as large, and out of reach of an autoscaler that would find it idle."""
    size = max(capacity, config.min_size if config.autoscaling else config.size)
    return replace(config, autoscaling=False, size=size, max_size=max(size, config.max_size))


def differences(before: Config, after: Config) -> list[str]:
    return [each.name for each in fields(Config) if getattr(before, each.name) != getattr(after, each.name)]


def _fresh(wanted: WantedPool, cluster_version: str, default_zone: str) -> Config:
    for needed in ("node_type", "size"):
        if needed not in wanted.given:
            raise InputError(needed, f"is required, since pool '{wanted.name}' does not exist yet. Give it.")
    given = {"zone": default_zone, **with_default_bounds(wanted.given)}
    config = Config(**given, version=_version(wanted, cluster_version, cluster_version))
    check_config(vars(config))
    return config


def _laid_over(wanted: WantedPool, before: Config) -> Config:
    after = replace(before, **wanted.given)
    return replace(
        after,
        size=before.size if after.autoscaling else after.size,
        # Jobs find the pool by this label, so setting other labels never takes it away.
        labels={**{key: value for key, value in before.labels.items() if key == POOL_LABEL}, **after.labels},
        tags=before.tags if set(before.tags) == set(after.tags) else after.tags,
    )


def _checked(before: Config, after: Config) -> Config:
    """Only what changes is judged, and never the size: bringing a pool within new bounds is the autoscaler's work."""
    changed = set(differences(before, after))
    check_config({name: getattr(after, name) for group in _RELATED if changed & group for name in group})
    return after


def _fixed_differences(wanted: WantedPool, config: Config) -> list[str]:
    return [name for name in FIXED if name in wanted.given and wanted.given[name] != getattr(config, name)]


def _needs_replace(wanted: WantedPool, living: Sequence[Object]) -> MusterError:
    if len(living) > 1:
        names = " and ".join(f"'{pool['name']}'" for pool in living)
        return InputError(
            "replace", f"pool '{wanted.name}' is halfway through a replacement, as {names}. Set it to true to finish."
        )
    current = Config.of(living[0])
    names = ", ".join(changed := _fixed_differences(wanted, current))
    changes = ", ".join(f"{_shown(getattr(current, name))} to {_shown(wanted.given[name])}" for name in changed)
    return InputError(
        names,
        f"cannot change on the existing pool '{wanted.name}' (from {changes}). Keep what it has, or set "
        "replace: true to bring up a new pool and then delete this one.",
    )


def _shown(value: object) -> str:
    return str(value).lower()


def _without_what_cannot_move(wanted: WantedPool, before: Config, after: Config) -> tuple[Config, list[str]]:
    """A successor does not inherit what may be impossible for it. Scaleway does not say who chose a value."""
    # Groups belong to one zone.
    lost = ["placement_group_id", "security_group_id"] if after.zone != before.zone else []
    # The node type decides whether there is a local disk, and how large it is.
    lost += _ROOT_VOLUME if after.node_type != before.node_type else []
    lost += ["root_volume_size_in_gb"] if after.root_volume_type == "l_ssd" != before.root_volume_type else []
    # No new pool can have this type.
    lost += ["root_volume_type"] if before.root_volume_type == "b_ssd" else []
    dropped: dict[str, Any] = {name: None for name in lost if name not in wanted.given and getattr(before, name)}
    warnings = [
        f"The new pool '{wanted.name}' does not inherit the {name} {getattr(before, name)}, and gets Scaleway's "
        f"default. Give {name} to choose."
        for name in dropped
    ]
    return replace(after, **dropped), warnings


def _version(wanted: WantedPool, current: str, cluster_version: str) -> str:
    """In full, since it is not known whether an upgrade takes a bare x.y."""
    for candidate in (current, cluster_version):
        if wanted.version is None or wanted.version.admits(Version.parse(candidate, "Scaleway's version")):
            return candidate
    raise InputError(
        "version",
        f"is {wanted.version}, but Kapsule creates and upgrades pools only at their cluster's version, "
        f"{cluster_version}. Use that, or upgrade the cluster first.",
    )
