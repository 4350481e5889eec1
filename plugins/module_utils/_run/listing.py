"""Finds the machines that pools have created, by their list hooks, and hands them to Ansible as hosts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .._clients.kubernetes import Cluster, path
from .._cluster import built_record, host_keys
from .._errors import InputError, MusterError
from .._pool import created
from .._pool.created import Listing, Login, Namer
from .._pool.model import PoolRecord
from .._pool.options.spec import PoolSpec
from .declared import Inventory
from .state import Parts, StateFile


@dataclass(frozen=True)
class Request:
    """For one pool's list hook."""

    #: With no machines yet.
    listing: Listing
    muster_step: dict[str, Any]
    file: str
    timeout: int
    #: The members' host keys, as the record has them.
    host_keys: dict[str, str]


class MachinesState:
    def __init__(self, directory: Path) -> None:
        #: By the host that the hook runs for. That stands for no machine, and has the variables of the pool's group.
        self.requests: Parts[Request] = Parts(directory / "requests")
        #: By pool. One that --limit hides has none.
        self.listings: Parts[Listing] = Parts(directory / "listings")
        #: By host: the pool, for each that the next add_host task is to add.
        self.to_add: StateFile[dict[str, str]] = StateFile(directory / "to-add")
        #: By host: its variables, encrypted.
        self.variables: Parts[bytes] = Parts(directory / "variables")
        #: By host: the pool, for each that is to leave the inventory again, unless it is a member by then.
        self.temporary: Parts[str] = Parts(directory / "temporary")

    def add(self, hosts: Mapping[str, str]) -> None:
        self.to_add.write(dict(hosts))
        self.temporary.update(hosts)


def ask(
    state: MachinesState,
    specs: Iterable[PoolSpec],
    stored: Mapping[str, PoolRecord],
    cluster: Cluster | str,
    inventory: Inventory,
) -> bool:
    """Notes which list hooks to run, and says whether there are any. With no API, `cluster` is its name."""
    state.requests.clear()
    state.listings.clear()
    specs = [spec for spec in specs if spec.on_demand]
    cluster_id, tag = _identity(cluster) if specs else ("", "")
    for spec in specs:
        record = stored.get(spec.name) or PoolRecord(spec)
        zones = tuple(dict.fromkeys(filter(None, (*spec.zones, *(each.zone for each in record.spec.machines)))))
        listing, file = Listing(Namer(cluster_id, spec.name), record.cluster_tag or tag, zones), ""
        try:
            file = inventory.hook_file(spec.hooks["list"], "hooks.list")
        except InputError as error:
            listing = replace(listing, error=error.problem)
        step = {"pool": spec.name, "action": "list", "node": "", "zone": "", "zones": list(zones)}
        told = {**step, "machine": spec.machine_options, "tags": created.tags(listing.cluster_tag, spec.name)}
        keys = {key: member.login.host_key for key, member in record.members.items()}
        state.requests[f"muster-list-{spec.name}"] = Request(listing, told, file, spec.power_timeout, keys)
    state.add({f"muster-list-{spec.name}": spec.name for spec in specs})
    return bool(specs)


def _identity(cluster: Cluster | str) -> tuple[str, str]:
    """Its id, and its tag. That is its name if it has one, so that a restore can list the machines with no API."""
    if isinstance(cluster, str):
        return "", cluster
    cluster_id, built = cluster.get(path("namespaces", "kube-system"))["metadata"]["uid"], built_record.find(cluster)
    return cluster_id, built.name if built else cluster_id


def answered(request: Request, listed: object, ssh_args: str) -> tuple[Listing, dict[str, dict[str, Any]]]:
    """Takes muster_machines. Returns the listing, and the variables of each machine that has an address."""
    try:
        machines, strangers = request.listing.sorted_out(listed)
    except MusterError as error:
        return replace(request.listing, error=str(error)), {}
    given, variables = dict(listed) if isinstance(listed, Mapping) else {}, {}
    for name, login in machines.items():
        # Whichever was seen first.
        machines[name] = replace(login, host_key=request.host_keys.get(name) or host_keys.known(name) or login.host_key)
        if login.address:
            variables[name] = host_variables(name, given[name], machines[name], ssh_args)
    listing = replace(request.listing, machines=machines, strangers=strangers)
    host_keys.forget(lambda name: listing.is_ours(name) and name not in machines and name not in request.host_keys)
    return listing, variables


def host_variables(name: str, given: Mapping[str, Any], login: Login, ssh_args: str) -> dict[str, Any]:
    """`given` is from a hook, and `ssh_args` are those of the pool's group."""
    ssh = host_keys.ssh_variables(name, login.host_key, str(given.get("ansible_ssh_args", ssh_args)))
    # These would mean something else to add_host.
    own = {key: value for key, value in given.items() if key not in ("name", "hostname", "groups", "groupname")}
    return {**own, **ssh, "kubelet_hostname": name}
