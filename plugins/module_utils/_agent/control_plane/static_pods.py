"""Starts the control plane's static pods, says at once why one does not come up, and puts the last good one back."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from ..._clock import Deadline
from ..._errors import MusterError
from .. import files, layout, system
from ..checks import health, probe, progress
from ..containers.runtime import EXITED, NAME_LABEL, RUNNING, Runtime
from . import manifests, observation
from .context import ELECTED, ETCD
from .member_record import write_private

#: This and the next count only the time in which nothing is busy with the start.
TIMEOUT = 240
#: How long a pod may have no container running. The kubelet's first two restarts take 10 s together.
AFTER_AN_EXIT, BEFORE_THE_FIRST = 15, 60
#: A server that ran this long has accepted its settings. On a slow machine it may exit for a limit of its own, and
#: get further the next time.
LONG_RUN = 45
#: How long the kubelet gets to stop a pod, which is longer than the pod's own grace period.
STOP_TIMEOUT = 40

_REMEDY = "Correct the cause, then run again."

#: Says what is not true of a component yet, or None.
Check = Callable[[], "str | None"]


@dataclass
class _Watch:
    """One pod, from before its manifest is written."""

    component: str
    runtime: Runtime
    node_name: str
    manifest: str = ""
    had_a_pod: bool = False
    is_replaced: bool = True
    #: The containers from before the start. Whenever they exit, that is no fault of the start.
    old: set[bytes] = field(default_factory=set)
    crashed: list[bytes] = field(default_factory=list)
    #: When each container was first and last seen running.
    seen: dict[bytes, tuple[float, float]] = field(default_factory=dict)
    idle: float = 0
    last_look: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        self.manifest = manifests.read(self.component)
        self.had_a_pod = bool(self.runtime.pods("kube-system", f"{self.component}-{self.node_name}"))
        self._note_old()

    def _note_old(self) -> None:
        self.old = {*self._containers(RUNNING), *self._containers(EXITED)}

    def _containers(self, state: int) -> list[bytes]:
        return self.runtime.containers("kube-system", f"{self.component}-{self.node_name}", state)

    def begin(self) -> None:
        """Once the manifest is written. If that is as it was, an old container that runs will do."""
        self.is_replaced = manifests.read(self.component) != self.manifest
        if not self.is_replaced:
            self._note_old()
        self.idle, self.last_look = 0, time.monotonic()

    @property
    def may_lose_its_lease(self) -> bool:
        """A leader exits while the API server restarts, or just after, though nothing is wrong with it."""
        return self.component in ELECTED and not self.is_replaced

    @property
    def old_one_has_exited(self) -> bool:
        exited = self._containers(EXITED)
        return bool(exited) and self.old.issuperset(exited) and not self._containers(RUNNING)

    @property
    def is_stale(self) -> bool:
        """Its pod is from another manifest, or does not run."""
        return self.had_a_pod and ((self.is_replaced and bool(self.old)) or not self._containers(RUNNING))

    def runs(self, since: float) -> bool:
        running, now = set(self._containers(RUNNING)), time.monotonic()
        self.seen.update({each: (self.seen.get(each, (now,))[0], now) for each in running})
        lasted = [each for each, (first, last) in self.seen.items() if last - first > LONG_RUN]
        outdated = self.old if self.is_replaced else set()
        exited = [each for each in self._containers(EXITED) if each not in outdated]
        self.crashed += [each for each in exited if each not in (*self.old, *lasted, *self.crashed)]
        if running:
            self.idle = 0
        elif not progress.any_busy(*progress.POD_STARTERS):
            self.idle += now - self.last_look
        self.last_look = now
        patience = AFTER_AN_EXIT if self.crashed else BEFORE_THE_FIRST
        if (len(self.crashed) > 1 and not running) or ((exited or self.crashed) and self.idle > patience):
            raise self.failure("exits as it starts")
        if self.idle > BEFORE_THE_FIRST:
            lines = [line for line in health.journal(layout.KUBELET, since) if self.component in line]
            raise MusterError(f"The kubelet does not start {self.component}. Its journal says:{_quoted(lines)}")
        return bool(running - outdated)

    def failure(self, what: str) -> MusterError:
        newest = (self._containers(RUNNING) or self._containers(EXITED))[-1:]
        lines = [line for container in newest for line in self.runtime.output(container)]
        return MusterError(f"{self.component} {what}. Its log says:{_quoted(lines)}")


def _is_cut_off() -> bool:
    """A kubelet that has not reached an API server since it started never stops a pod, nor starts its successor."""
    return probe.status("127.0.0.1", layout.API_PROXY_PORT, "/readyz") != 200


def _quoted(lines: list[str]) -> str:
    return "".join(f"\n  {line}" for line in health.telling_lines(lines)) or " nothing."


@dataclass(frozen=True)
class StaticPods:
    runtime: Runtime
    node_name: str
    address: str
    #: The last good manifests.
    good: Mapping[str, str]

    def health(self, component: str) -> Check:
        lack = "it has no quorum" if component == ETCD else "its health check does not pass"
        return lambda: None if observation.is_healthy(component, self.address) else lack

    def change(self, texts: Mapping[str, str], check: Check | None = None, remedy: str = _REMEDY) -> None:
        """Writes these manifests, and waits for their pods. `check` stands in for the usual one of health."""
        cut_off = _is_cut_off()
        try:
            self._change(texts, check, cut_off=cut_off)
        except MusterError as error:
            outcome = f"{self._undo(list(texts), cut_off=cut_off)} {remedy}".strip()
            raise MusterError(f"{error}\n{outcome}".strip()) from None

    def start(self, texts: Mapping[str, str]) -> None:
        """The same, but a failure is the caller's to undo."""
        self._change(texts, None, cut_off=_is_cut_off())

    def _change(self, texts: Mapping[str, str], check: Check | None, *, cut_off: bool) -> None:
        since, watches = time.time(), [_Watch(name, self.runtime, self.node_name) for name in texts]
        checks = {name: check or self.health(name) for name in texts}
        for watch in watches:
            if watch.manifest != texts[watch.component]:
                write_private(manifests.path(watch.component), texts[watch.component])
            watch.begin()
        if cut_off:
            self._remove_pods([watch.component for watch in watches if watch.is_stale])
        # These begin again once the API server is healthy, so that no exit before then counts as a crash.
        last = [watch for watch in watches if watch.may_lose_its_lease]
        self._await([watch for watch in watches if watch not in last], checks, since)
        for watch in last:
            watch.begin()
        self._await(last, checks, since)

    def _await(self, watches: list[_Watch], checks: Mapping[str, Check], since: float) -> None:
        deadline = Deadline(TIMEOUT, lambda: progress.any_busy(*(watch.component for watch in watches)))
        for _attempt in deadline.attempts(first=0.2, longest=0.3):
            for watch in watches:
                if watch.may_lose_its_lease and watch.old_one_has_exited:
                    # The kubelet starts a new pod with no back-off.
                    self._remove_pod(f"{watch.component}-{self.node_name}")
            lacking = {w.component: checks[w.component]() if w.runs(since) else "it has not started" for w in watches}
            watches = [watch for watch in watches if lacking[watch.component]]
            if not watches:
                return
        raise watches[0].failure(f"is not healthy after {deadline.elapsed:.0f} s: {lacking[watches[0].component]}")

    def stop(self, components: Collection[str]) -> None:
        """Through the kubelet if it will, which gives each server its time to close its connections."""
        patience = Deadline(0 if _is_cut_off() else STOP_TIMEOUT)
        for name in components:
            files.discard(manifests.path(name))
        for _attempt in patience.attempts(longest=0.2):
            if not any(self.runtime.ready_pods(NAME_LABEL, f"{name}-{self.node_name}") for name in components):
                return
        self._remove_pods(list(components))

    def remove(self, *components: str) -> None:
        for name in components:
            files.discard(manifests.path(name))
        self._remove_pods(list(components))

    def _remove_pods(self, components: list[str]) -> None:
        names = [f"{component}-{self.node_name}" for component in components]
        if not any(self.runtime.pods("kube-system", name) for name in names):
            return
        system.run("systemctl", "stop", layout.KUBELET)
        try:
            for name in names:
                self._remove_pod(name)
        finally:
            system.run("systemctl", "start", layout.KUBELET)

    def _remove_pod(self, name: str) -> None:
        """The runtime refuses while it is still starting a container that the kubelet asked for."""
        deadline = Deadline(30)
        for _attempt in deadline.attempts():
            try:
                for container in self.runtime.containers("kube-system", name, RUNNING):
                    self.runtime.stop_container(container)
                for pod in self.runtime.pods("kube-system", name):
                    self.runtime.remove_pod(pod)
            except MusterError:
                if deadline.passed:
                    raise
            else:
                return

    def _undo(self, components: list[str], *, cut_off: bool) -> str:
        """Returns the sentence that says how the host was left."""
        changed = [name for name in components if name in self.good]
        changed = [name for name in changed if manifests.read(name) != self.good[name]]
        # A first etcd that has not come up may still hold a vote, so only its caller can take it away.
        for name in set(components) - set(self.good) - {ETCD}:
            files.discard(manifests.path(name))
        if not changed:
            return ""
        try:
            self._change({name: self.good[name] for name in changed}, None, cut_off=cut_off)
        except MusterError as error:
            return f"The last good manifests were put back, but that did not help: {error}"
        return "The last good manifests were put back, and the host runs on them."
