"""How stored records grow: a record is read through migrations, and written in the newest format."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ._errors import MusterError

Document = dict[str, Any]


@dataclass(frozen=True)
class Formats:
    #: For each format but the newest, what turns its document into one of the next.
    migrations: Mapping[int, Callable[[Document], Document]]

    @property
    def newest(self) -> int:
        return len(self.migrations) + 1

    def refuse_newer(self, subject: str, written: int) -> None:
        if written > self.newest:
            raise MusterError(
                f"{subject} has format {written}, and this release reads up to {self.newest}. "
                "It was left as it is. Upgrade the muster.kube collection."
            )

    def migrate(self, document: Document, written: int) -> Document:
        for version in range(written, self.newest):
            document = self.migrations[version](document)
        return document
