"""All that one task of a playbook run tells a later one.

Each task runs in a process of its own, so the state is kept in a private directory. Ansible's variables would put
its secrets within reach of -v, and every task would pay for their size. Each part is a file, so that a task reads
only what it needs.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import pickle
import shutil
from bisect import bisect_right
from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any, Generic, TypeVar

from .._cluster.lock import Holder
from .._errors import MusterError
from .._pool.model import Host, Scope, Wave
from .._pool.planning.patching import ExtraWork
from .._pool.planning.postpone import Postponed
from .._processes import take_lock
from .waves.backend import Stored
from .waves.wave import WaveState

T = TypeVar("T")

_LOCK_TIMEOUT = 300


@dataclass(frozen=True)
class RunSettings:
    """Read once, by the first task. Later ones run for other hosts, which may have other variables."""

    scope: Scope
    #: The connection options that name the cluster. A token is not among them.
    cluster: dict[str, Any]
    #: The ansible-playbook process, to which the lock belongs.
    holder: Holder
    muster_pools: object = None
    #: Only under `site`, which is about to run them.
    muster_jobs: object = None
    #: The pools to work on. None means all.
    only: tuple[str, ...] | None = None
    force_unlock: bool = False
    ignore_windows: bool = False
    extra_work: ExtraWork = field(default_factory=ExtraWork)
    #: The run has been through a control plane first.
    with_control_plane: bool = False
    #: Those of its nodes that must have had their turn before the extra work is over.
    other_nodes: tuple[str, ...] = ()
    playbook: str = "pools"
    #: The waves are the control plane's, whose record is not a pool's.
    control_plane: bool = False
    salt: str = field(default_factory=lambda: os.urandom(16).hex())


@dataclass
class RunProgress:
    """The little that is known of the run as a whole."""

    #: There are pools of own machines to work on.
    active: bool = False
    locked: bool = False
    waves: int = 0
    #: The hooks' files by pool.
    hook_files: dict[str, dict[str, str]] = field(default_factory=dict)
    #: Why the pools will not be as declared even after the waves.
    obstacles: list[str] = field(default_factory=list)
    #: How many machines each pool has had woken. The plan is made again after that.
    woken: dict[str, int] = field(default_factory=dict)
    #: When the first wave began, to tell how long the rest will take.
    began: float = 0
    #: The hosts that have joined, or been adopted.
    joined: list[str] = field(default_factory=list)
    #: The created machines that the plan brings or takes away. In the end, each must be a member or gone.
    in_passage: list[str] = field(default_factory=list)
    #: The errors that stopped the roll, by host.
    errors: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Play:
    """What a play's `hosts` and `serial` need."""

    hosts: list[str]
    sizes: list[int]

    def wave_of(self, host: str) -> int:
        return bisect_right(list(accumulate(self.sizes)), self.hosts.index(host))


@dataclass(frozen=True)
class PlannedWave:
    number: int
    steps: Wave
    #: By machine.
    host_names: dict[str, str]


class StateFile(Generic[T]):
    def __init__(self, file: Path) -> None:
        self._file = file

    def exists(self) -> bool:
        return self._file.exists()

    def read(self) -> T:
        value: T = pickle.loads(self._file.read_bytes())
        return value

    def write(self, value: T) -> None:
        self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = self._file.with_name(f"{self._file.name}.{os.getpid()}")
        draft.write_bytes(pickle.dumps(value))
        draft.replace(self._file)

    @contextlib.contextmanager
    def edit(self) -> Iterator[T]:
        """The hosts of a wave do this at the same time."""
        with self._file.with_suffix(".lock").open("w") as lock:
            if not take_lock(lock.fileno(), _LOCK_TIMEOUT):
                raise MusterError(f"Another task of this run has held {lock.name} for too long. Run again.")
            value = self.read()
            try:
                yield value
            finally:
                self.write(value)


class Parts(MutableMapping[str, T]):
    """One part for each host or pool. A value is read once."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._read: dict[str, T] = {}

    def forget(self) -> None:
        self._read.clear()

    def _file(self, key: str) -> Path:
        return self._directory / hashlib.sha256(key.encode()).hexdigest()

    def __getitem__(self, key: str) -> T:
        if key not in self._read:
            if not self._file(key).exists():
                raise KeyError(key)
            self._read[key] = StateFile[tuple[str, T]](self._file(key)).read()[1]
        return self._read[key]

    def __setitem__(self, key: str, value: T) -> None:
        self._read[key] = value
        StateFile[tuple[str, T]](self._file(key)).write((key, value))

    def __delitem__(self, key: str) -> None:
        self._read.pop(key, None)
        self._file(key).unlink()

    def __iter__(self) -> Iterator[str]:
        return (StateFile[tuple[str, T]](file).read()[0] for file in self._directory.glob("*"))

    def __len__(self) -> int:
        return len(list(self._directory.glob("*")))


class RunState:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.settings: StateFile[RunSettings] = StateFile(directory / "settings")
        #: The hosts that --limit leaves.
        self.visible: StateFile[list[str]] = StateFile(directory / "visible")
        self.progress: StateFile[RunProgress] = StateFile(directory / "progress")
        #: By name: "survey", "wake", "plan_again", and the rounds of waves from "0".
        self.plays: Parts[Play] = Parts(directory / "plays")
        #: By host: the kubelet role's settings for its survey, and what that found.
        self.survey_settings: Parts[dict[str, Any]] = Parts(directory / "survey-settings")
        self.surveys: Parts[Host] = Parts(directory / "surveys")
        #: By host: what --check --diff is to show of its files.
        self.diffs: Parts[list[dict[str, str]]] = Parts(directory / "diffs")
        #: By pool.
        self.records: Parts[Stored] = Parts(directory / "records")
        #: By the round and the place in it, as in "0 3".
        self.planned_waves: Parts[PlannedWave] = Parts(directory / "waves")
        self.postponed: StateFile[Postponed] = StateFile(directory / "postponed")
        #: By host: why its last task failed. The error is printed once, after any roll-back.
        self.causes: Parts[str] = Parts(directory / "causes")
        #: By node: why it needs a reboot that its pool does not allow, after this run's updates.
        self.reboots: Parts[str] = Parts(directory / "reboots")
        #: By host: the groups in which the user's later plays find it.
        self.groups: StateFile[dict[str, list[str]]] = StateFile(directory / "groups")
        #: The wave that is under way.
        self.wave: StateFile[WaveState] = StateFile(directory / "wave")

    def clear(self) -> None:
        """One ansible-playbook may import the playbooks more than once."""
        shutil.rmtree(self._directory, ignore_errors=True)
        for parts in vars(self).values():
            if isinstance(parts, Parts):
                parts.forget()
