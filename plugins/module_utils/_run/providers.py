"""The clouds that run a pool's nodes themselves. A pool of own machines is planned and rolled here instead."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .._clients.kubernetes import Cluster
from .._kapsule import declared as kapsule
from .._kapsule.pool import PROVIDER as KAPSULE
from .._module import Reporter, Result


@dataclass(frozen=True)
class Provider:
    #: Takes an entry of muster_pools, how errors name it, and whether it needs credentials.
    #: Returns the pool's name, and makes no request.
    check: Callable[[Mapping[str, Any], str, bool], str]
    #: Takes the entry, the cluster, check mode and the reporter.
    apply: Callable[[Mapping[str, Any], Cluster, bool, Reporter], Result]
    #: The secrets in a muster_pools that has not been checked yet.
    secrets: Callable[[object], list[str]]


PROVIDERS = {KAPSULE: Provider(kapsule.check_declared, kapsule.apply_declared, kapsule.declared_secrets)}
