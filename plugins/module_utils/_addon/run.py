"""What the steps of one add-on's run share."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from .._clock import Deadline
from .._module import Reporter
from .._secrets import Secrets
from .api import Api
from .changes import ObjectChange
from .last_good import LastGoodStore
from .spec import AddonSpec
from .store import Store


@dataclass
class Run:
    spec: AddonSpec
    api: Api
    store: Store
    report: Reporter
    check_mode: bool
    #: Masked in diffs and messages, but not in the names of objects: a Secret often holds a word such as "admin".
    secrets: Secrets = field(default_factory=Secrets)
    #: What has been done so far, or in check mode would be.
    done: list[ObjectChange] = field(default_factory=list)
    #: Whether helm was run, or would be. A chart can change when none of its objects does.
    ran_helm: bool = False

    @cached_property
    def last_good(self) -> LastGoodStore:
        return LastGoodStore(self.api.cluster, self.spec.name)

    @property
    def changed(self) -> bool:
        return self.ran_helm or any(change.changes for change in self.done)

    @property
    def manager(self) -> str:
        """The field manager. Each add-on has its own, so that two can set fields of one namespace."""
        return f"muster.kube/addon-{self.spec.name}"

    def deadline(self) -> Deadline:
        return Deadline(self.spec.timeout)

    def note(self, changes: Iterable[ObjectChange]) -> None:
        for change in changes:
            self.done.append(change)
            if change.reason:
                self.warn(f"{change.ref} is kept: {change.reason}")

    def say(self, line: str) -> None:
        self.report.progress(f"add-on '{self.spec.name}': {self.secrets.scrub(line)}")

    def warn(self, line: str) -> None:
        self.report.warn(f"add-on '{self.spec.name}': {self.secrets.scrub(line)}")
