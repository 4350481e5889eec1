"""muster_pools, read against the inventory. The list is the whole truth: an option left out means its default."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

from .. import _values as values
from .._clients.kubernetes import Cluster
from .._cluster.records import Records
from .._errors import InputError, Mistakes
from .._pool.created import Listing
from .._pool.model import Host, PoolPlan, PoolRecord
from .._pool.options.machines import MOST_MACHINES, TRAITS, Machine
from .._pool.options.names import OWN
from .._pool.options.spec import HostSettings, PoolSpec, with_cluster_version
from .._pool.options.table import ENTRY
from .._pool.planning.on_demand import as_listed
from .._pool.planning.power import with_those_that_are_off
from .._schema import STATE
from .._values import Version, listed
from .providers import PROVIDERS


class Inventory(Protocol):
    @property
    def names(self) -> Collection[str]:
        """Every host."""

    @property
    def visible(self) -> Collection[str]:
        """The hosts that --limit leaves."""

    def match(self, pattern: str) -> list[str]:
        """The hosts of an Ansible pattern, whatever the limit, without the machines that pools have created."""

    def strays(self, pattern: str) -> list[str]:
        """The terms of the pattern that should add hosts, and are neither a group nor a match for any host."""

    def variable(self, host: str, name: str) -> Any:
        """None if the host does not have it."""

    def hook_file(self, written: str, option: str) -> str:
        """The path of a task file on the controller. Raises InputError if Ansible could not include it."""


@dataclass(frozen=True)
class Declared:
    """One entry of muster_pools."""

    name: str
    provider: str
    present: bool
    #: How errors name the entry.
    option: str
    options: dict[str, Any]
    #: `machines`, as one Ansible pattern.
    pattern: str = ""

    def spec(self, current: PoolSpec | None, server: Callable[[], Version | None] = lambda: None) -> PoolSpec:
        options = with_cluster_version(self.options, server)
        spec = PoolSpec.parse(options, f"{self.option}.", current=current, whole=True)
        if current and spec.on_demand != current.on_demand:
            had = "machine" if current.on_demand else "machines"
            raise InputError(
                f"{self.option}.{'machine' if spec.on_demand else 'machines'}",
                f"the pool '{self.name}' was made with {had}, and cannot change that. Declare a new pool, and set "
                "state: absent on this one.",
            )
        return spec

    def refuse_retiring_by_a_typo(self, plan: PoolPlan, inventory: Inventory) -> None:
        """Ansible passes over a misspelt name in a pattern, and the member that it meant would then be retired."""
        spec = plan.record.spec
        left_out = [step.node for step in plan.steps if step.verb == "retire" and step.machine not in spec.by_key]
        if spec.present and left_out and (strays := inventory.strays(self.pattern)):
            raise InputError(
                f"{self.option}.machines",
                f"{values.quoted(strays[0])} matches no host of the inventory, and {listed(left_out)} would be "
                "retired for not being among the machines. Correct that name, or take it out if this is meant.",
            )


def parse_declared(muster_pools: object, inventory: Inventory) -> list[Declared]:
    """Checks the whole list, and makes no request."""
    pools, names = [], dict[str, str]()
    with Mistakes() as mistakes:
        for index, item in enumerate(values.sequence(muster_pools, "muster_pools")):
            with mistakes.noted():
                pools.append(parse_entry(item, f"muster_pools[{index}]", inventory, names))
    return pools


def parse_entry(
    item: object, option: str, inventory: Inventory, names: dict[str, str], *, with_credentials: bool = True
) -> Declared:
    """`names` has the option of each entry so far, by its name, and gets this one's."""
    entry = written = values.mapping(item, option)
    provider = values.choice(entry.get("provider") or OWN, f"{option}.provider", (OWN, *PROVIDERS))
    if provider in PROVIDERS:
        name = PROVIDERS[provider].check(entry, option, with_credentials)
    else:
        with Mistakes() as mistakes:
            ENTRY.note_unknown_keys(written, option, mistakes)
            # A misspelt option is not also missing.
            unless, entry = "is missing" if mistakes.errors else None, {**written, "machines": None}
            with mistakes.noted(unless):
                entry = _own_options(written, option, inventory)
            with mistakes.noted(unless):
                spec = Declared("", provider, True, option, entry).spec(None)
                spec.check_time_zones(f"{option}.")
        name = spec.name
    if names.setdefault(name, option) != option:
        raise InputError(f"{option}.name", f"'{name}' is the name of {names[name]} too. Keep one.")
    present = STATE.parse(entry.get("state") or "present", f"{option}.state") == "present"
    return Declared(name, provider, present, option, entry, _pattern(written, option) if present else "")


def narrowed(pools: list[Declared], only: Collection[str] | None) -> list[Declared]:
    """The pools that muster_only names."""
    names = [pool.name for pool in pools]
    for name in only or ():
        if name not in names:
            remedy = values.suggestion(name, names) if names else "Declare it there."
            raise InputError("muster_only", f"there is no pool {values.quoted(name)} in muster_pools. {remedy}")
    return [pool for pool in pools if only is None or pool.name in only]


def machines_by_pool(muster_pools: object, inventory: Inventory) -> dict[str, list[str]]:
    """The hosts that each entry's `machines` matches. Nothing else of the list is checked."""
    found = {}
    for index, item in enumerate(values.sequence(muster_pools, "muster_pools")):
        option = f"muster_pools[{index}]"
        entry = values.mapping(item, option)
        if pattern := _pattern(entry, option):
            found[str(entry.get("name"))] = inventory.match(pattern)
    return found


def pools_with_machine(
    host: str, muster_pools: object, inventory: Inventory, connect: Callable[[], Cluster] | None
) -> list[str]:
    """The pools that have the host among their machines: by muster_pools, or else by the cluster's records."""
    pools = [name for name, machines in machines_by_pool(muster_pools, inventory).items() if host in machines]
    if pools or connect is None:
        return pools
    records = Records(connect()).own
    return [name for name, record in records.items() if host.lower() in {*record.spec.by_key, *record.members}]


def _pattern(entry: Mapping[str, Any], option: str) -> str:
    return ",".join(str(term).strip() for term in values.sequence(entry.get("machines"), f"{option}.machines"))


def _own_options(entry: dict[str, Any], option: str, inventory: Inventory) -> dict[str, Any]:
    if entry.get("machine") is not None:
        if entry.get("machines") is not None:
            raise InputError(
                f"{option}.machine",
                "cannot go with machines. Keep machine to have the hooks create the machines, or machines to pick "
                "them from the inventory.",
            )
        return entry
    if str(entry.get("state")).strip().lower() == "absent":
        # The record knows the members, so the group that they came from may be gone already.
        return {**entry, "machines": None}
    if entry.get("machines") is None:
        raise InputError(
            f"{option}.machines",
            "is missing. Name the candidates by an inventory group or pattern, or set machine to have them created.",
        )
    return {**entry, "machines": _machines(entry["machines"], f"{option}.machines", inventory)}


def _machines(value: object, option: str, inventory: Inventory) -> list[dict[str, str]]:
    patterns = [values.text(item, option).strip() for item in values.sequence(value, option, commas=True)]
    for index, pattern in enumerate(patterns):
        if pattern in patterns[:index]:
            raise InputError(option, f"names {values.quoted(pattern)} twice. Keep one.")
    hosts = inventory.match(",".join(patterns)) if patterns else []
    if patterns and not hosts:
        raise InputError(option, f"{values.quoted(','.join(patterns))} matches no host of the inventory. Correct it.")
    if len(hosts) > MOST_MACHINES:
        raise InputError(option, f"matches {len(hosts)} hosts, and a pool holds {MOST_MACHINES}. Split the pool.")
    return [_machine(host, inventory).as_option() for host in hosts]


def _machine(host: str, inventory: Inventory) -> Machine:
    try:
        return Machine.parse({"name": host, **{t: inventory.variable(host, f"muster_{t}") for t in TRAITS}}, "")
    except InputError as error:
        raise InputError(f"muster_{error.option.lstrip('.')} of {host}", error.problem) from None


def find_hosts(
    specs: Iterable[PoolSpec],
    stored: Mapping[str, PoolRecord],
    inventory: Inventory,
    surveys: Mapping[str, Host],
    listings: Mapping[str, Listing],
) -> dict[str, Host]:
    """The pools' candidates and members that are in the inventory, with what `surveys` found on them."""
    names = {name.lower(): name for name in inventory.names}
    hosts = {}
    for spec in specs:
        record = stored.get(spec.name) or PoolRecord(spec)
        created = listings[spec.name].machines if spec.on_demand else ()
        for key in (*record.members, *record.power, *spec.by_key, *created):
            if key in names and key not in hosts:
                name = names[key]
                host = surveys.get(name) or Host(name, "", "reachable" if name in inventory.visible else "hidden")
                node = host.node or inventory.variable(name, "kubelet_hostname") or name
                hosts[key] = replace(host, node=str(node).strip().lower(), maintenance=in_maintenance(name, inventory))
    return with_those_that_are_off(as_listed(hosts, stored, listings), stored.values(), surveys)


def in_maintenance(host: str, inventory: Inventory) -> bool:
    return values.boolean(inventory.variable(host, "muster_maintenance") or False, f"muster_maintenance of {host}")


def role_settings(spec: PoolSpec, machine: str, settings: HostSettings) -> dict[str, Any]:
    """The kubelet role's __kubelet_pool."""
    return {
        "name": spec.name,
        "state": "present",
        "labels": spec.labels_for(machine),
        "taints": [taint.as_api() for taint in spec.taints],
        "startup_taints": [taint.as_api() for taint in spec.startup_taints],
        "takeover": spec.takeover,
        "allow_upgrade": True,
        **{key: value for key, value in settings.as_options().items() if value is not None and key != "machine"},
    }
