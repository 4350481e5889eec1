"""All that the phases ask of the cluster. The property tests give them a model in its place."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, MutableMapping
from typing import Protocol

from ..._agent.layout import TEST_PODS
from ..._clients.kubernetes import Cluster, if_permitted, path
from ..._clock import Deadline, format_time
from ..._cluster import drain, events, host_keys, nodes, store, tokens
from ..._cluster.drain import Target
from ..._cluster.lock import Lock
from ..._cluster.nodes import Patch
from ..._cluster.owners import Owners
from ..._cluster.records import Records, write_record
from ..._cluster.volumes import read_local_volumes
from ..._host import checks
from ..._module import Reporter
from ..._pool.model import Node, Owner, PoolRecord
from ..._pool.pods import Pod

#: A pool's ConfigMap as last read or written, and the record in it.
Stored = tuple[store.PoolSummary, PoolRecord]


class Backend(Protocol):
    def now(self) -> float: ...

    def wait(self, seconds: float, pause: float = 0.5) -> Iterator[float]:
        """Yields the seconds that have passed: at once, after pauses of up to `pause`, and when the time is up."""

    def renew_lock(self, seconds: int) -> None: ...

    def record(self, pool: str) -> PoolRecord: ...

    def save(self, record: PoolRecord) -> None: ...

    def nodes(self, names: Collection[str]) -> dict[str, Node]: ...

    def available_nodes(self) -> set[str]: ...

    def edit_nodes(self, found: Iterable[Node], decide: Callable[[Node], Patch]) -> dict[str, Node]: ...

    def delete_nodes(self, names: Collection[str]) -> None: ...

    def refuse_losses(self, targets: Mapping[str, Target]) -> None: ...

    def drain(self, targets: Mapping[str, Target]) -> None: ...

    def undrained(self, names: Collection[str]) -> set[str]: ...

    def objection_to_losing(self, node: str) -> str:
        """For the sake of its local volumes."""

    def host_key(self, machine: str) -> str: ...

    def owners_on(self, names: Collection[str]) -> dict[str, set[Owner]]: ...

    def shortfalls(self, owners: Collection[Owner], *, unchanged_only: bool = False) -> dict[Owner, str]: ...

    def lacks_room(self, owner: Owner) -> bool: ...

    def unready_daemon_sets(self, node: Node, before: Collection[Owner], *, joined: bool) -> list[str]: ...

    def has_more_to_check(self) -> bool:
        """Than that a pod starts."""

    def pods_started_since(self, node: str, moment: float) -> list[str]: ...

    def remove_tokens(self, names: Collection[str]) -> None: ...

    def announce(self, reason: str, messages: Mapping[str, str], *, is_warning: bool = False) -> None: ...


def stored_records(records: Records) -> dict[str, Stored]:
    return {pool: (records.entries[pool], record) for pool, record in records.own.items()}


class LiveBackend:
    """Works from the records as this run last saw them. It holds the lock, and a write fails if one has changed."""

    def __init__(self, cluster: Cluster, lock: Lock, records: MutableMapping[str, Stored], report: Reporter) -> None:
        self._cluster, self._lock, self._records, self._report = cluster, lock, records, report
        self._owners = Owners(cluster, report.warn)

    def now(self) -> float:
        return self._cluster.now()

    def wait(self, seconds: float, pause: float = 0.5) -> Iterator[float]:
        start, deadline = time.monotonic(), Deadline(seconds)
        for _ in deadline.attempts(longest=pause):
            self._lock.check()
            elapsed = time.monotonic() - start
            yield elapsed
            if elapsed >= seconds:
                return
        yield seconds

    def renew_lock(self, seconds: int) -> None:
        self._lock.renew(seconds)

    def record(self, pool: str) -> PoolRecord:
        return self._records[pool][1]

    def save(self, record: PoolRecord) -> None:
        entry, current = self._records[record.spec.name]
        if record != current:
            self._records[record.spec.name] = (write_record(self._cluster, record, entry) or entry, record)

    def nodes(self, names: Collection[str]) -> dict[str, Node]:
        return nodes.find_nodes(self._cluster, names)

    def available_nodes(self) -> set[str]:
        return nodes.available_nodes(self._cluster)

    def edit_nodes(self, found: Iterable[Node], decide: Callable[[Node], Patch]) -> dict[str, Node]:
        return nodes.edit_nodes(self._cluster, found, decide)

    def delete_nodes(self, names: Collection[str]) -> None:
        nodes.in_parallel(lambda name: self._cluster.delete(path("nodes", name)), names)

    def refuse_losses(self, targets: Mapping[str, Target]) -> None:
        drain.refuse_losses(drain.tenants(self._cluster, targets), targets)

    def drain(self, targets: Mapping[str, Target]) -> None:
        drain.drain(self._cluster, targets, self._report.progress, self._lock.check)

    def undrained(self, names: Collection[str]) -> set[str]:
        return {pod.node for pod in drain.tenants(self._cluster, names)}

    def objection_to_losing(self, node: str) -> str:
        return read_local_volumes(self._cluster).objection([node], "abandon_volumes")

    def host_key(self, machine: str) -> str:
        return host_keys.known(machine)

    def owners_on(self, names: Collection[str]) -> dict[str, set[Owner]]:
        return self._owners.on_nodes(names)

    def shortfalls(self, owners: Collection[Owner], *, unchanged_only: bool = False) -> dict[Owner, str]:
        return self._owners.shortfalls(owners, unchanged_only=unchanged_only)

    def lacks_room(self, owner: Owner) -> bool:
        return self._owners.lacks_room(owner)

    def unready_daemon_sets(self, node: Node, before: Collection[Owner], *, joined: bool) -> list[str]:
        return self._owners.unready_daemon_sets(node, before, joined=joined)

    def has_more_to_check(self) -> bool:
        return checks.has_subjects(self._cluster)

    def pods_started_since(self, node: str, moment: float) -> list[str]:
        found = nodes.pods_on(self._cluster, [node])
        started = [pod for pod in found if pod["status"].get("startTime", "") >= format_time(moment)]
        pods = [Pod.from_api(pod) for pod in started if not pod["spec"].get("hostNetwork")]
        return [str(pod) for pod in pods if not (pod.terminating or pod.finished or pod.name.startswith(TEST_PODS))]

    def remove_tokens(self, names: Collection[str]) -> None:
        with if_permitted():
            tokens.remove_leftovers(self._cluster, names)

    def announce(self, reason: str, messages: Mapping[str, str], *, is_warning: bool = False) -> None:
        events.announce(self._cluster, reason, self._report.secrets.scrub(dict(messages)), is_warning=is_warning)
