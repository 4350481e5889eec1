"""The machines that a pool creates: their names, and what its hooks say of them."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .. import _values as values
from .._errors import MusterError

#: The inventory group of all pools' created machines. No `machines` pattern matches those.
GROUP = "muster_created"
_RANDOM, _SIGNATURE = 8, 4
_HOST_KEY = re.compile(r"(?:ssh|ecdsa|sk)-[\w@.-]+ [A-Za-z0-9+/]{32,2048}={0,2}(?= |$)")


def group_of(pool: str) -> str:
    return re.sub(r"\W", "_", f"muster_pool_{pool}")


def _letters(count: int, *parts: object) -> str:
    return base64.b32encode(hashlib.sha256("\0".join(map(str, parts)).encode()).digest()).decode().lower()[:count]


@dataclass(frozen=True)
class Namer:
    """A name ends in a digest of the cluster, the pool and the zone, so the pool knows its machines with no record."""

    #: The uid of kube-system, which a restore keeps. Empty while the API server is down.
    cluster_id: str
    pool: str

    @property
    def prefix(self) -> str:
        return re.sub(r"[^a-z0-9]+", "-", self.pool.lower())[:50].strip("-") + "-"

    def new(self, zone: str, *seed: object) -> str:
        return self._signed(_letters(_RANDOM, self.pool, zone, *seed), zone)

    def _signed(self, random: str, zone: str) -> str:
        return self.prefix + random + _letters(_SIGNATURE, self.cluster_id, self.pool, zone, random)

    def zone_of(self, name: str, zones: Iterable[str]) -> str | None:
        """None unless this pool has named the machine, in one of these zones or in none."""
        random = name.removeprefix(self.prefix)[:_RANDOM]
        return next((zone for zone in (*zones, "") if self._signed(random, zone) == name), None)


@dataclass(frozen=True)
class Login:
    """What is stored of a machine's variables. The others may be secret."""

    address: str = ""
    user: str = ""
    port: int = 0
    host_key: str = ""

    @classmethod
    def parse(cls, variables: object, name: str) -> Login:
        """`name` is where the hook has put the variables."""
        if not isinstance(variables, Mapping):
            raise MusterError(
                f"it set {name} to {values.kind_of(variables)}, and must set it to a map of host variables"
            )
        address, user, port, key = map(
            variables.get, ("ansible_host", "ansible_user", "ansible_port", "muster_host_key")
        )
        if not (isinstance(address, str) and re.fullmatch(r"[\w:][\w.:%-]{0,252}", address, re.ASCII)):
            shown = values.quoted(address) if isinstance(address, str) else values.kind_of(address)
            raise MusterError(f"it set {name}.ansible_host to {shown}, and must set it to an address or a DNS name")
        if user and not (isinstance(user, str) and re.fullmatch(r"\w[\w.@-]{0,99}", user)):
            raise MusterError(f"it set {name}.ansible_user to {values.kind_of(user)} that is not a user's name")
        if port and not (re.fullmatch(r"[0-9]{1,5}", str(port)) and int(port) < 65536):
            raise MusterError(f"it set {name}.ansible_port to {values.quoted(port)}, and must set it to a port number")
        found = _HOST_KEY.match(key.strip()) if isinstance(key, str) else None
        if key and not found:
            raise MusterError(f"it set {name}.muster_host_key to what is not a public key, as 'ssh-ed25519 AAAA...' is")
        return cls(address, user or "", int(port or 0), found[0] if found else "")

    def as_variables(self) -> dict[str, Any]:
        given = {"ansible_host": self.address, "ansible_user": self.user, "ansible_port": self.port}
        return {name: value for name, value in given.items() if value}


@dataclass(frozen=True)
class Listing:
    """What a pool's list hook has shown."""

    namer: Namer
    #: What stands for the cluster in the machines' tags.
    cluster_tag: str
    #: Where the pool creates machines, or has done so.
    zones: tuple[str, ...] = ()
    #: Those that the pool has named.
    machines: Mapping[str, Login] = field(default_factory=dict)
    #: Those that only bear its tags.
    strangers: tuple[str, ...] = ()
    #: Why the hook has failed, if it has.
    error: str = ""

    def is_ours(self, name: str) -> bool:
        if not self.namer.cluster_id:
            # Only for a restore, which knows its nodes by their CA, and destroys nothing.
            return bool(re.fullmatch(rf"{self.namer.prefix}[a-z2-7]{{{_RANDOM + _SIGNATURE}}}", name))
        return self.namer.zone_of(name, self.zones) is not None

    def sorted_out(self, listed: object) -> tuple[dict[str, Login], tuple[str, ...]]:
        """Takes muster_machines. A machine that is being made or deleted may have no address."""
        if not isinstance(listed, Mapping):
            raise MusterError(
                f"it set muster_machines to {values.kind_of(listed)}, and must set it to a map from each machine's "
                "name to its host variables"
            )
        ours = {
            name: Login()
            if isinstance(variables, Mapping) and not variables.get("ansible_host")
            else Login.parse(variables, f"muster_machines['{name}']")
            for name, variables in listed.items()
            if self.is_ours(str(name))
        }
        return ours, tuple(sorted(str(name) for name in listed if name not in ours))


def tags(cluster_tag: str, pool: str) -> dict[str, str]:
    return {"muster-cluster": cluster_tag, "muster-pool": pool}


@dataclass(frozen=True)
class Backoff:
    """After new machines have failed, the reconciler waits longer and longer before it creates another."""

    failures: int
    since: int
    cause: str

    @property
    def until(self) -> int:
        return self.since + min(60 << min(self.failures - 1, 6), 3600)
