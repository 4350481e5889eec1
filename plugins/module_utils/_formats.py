"""How stored records grow: a record is read through migrations, and written in the newest format."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

Document = dict[str, Any]


@dataclass(frozen=True)
class Formats:
    #: For each format but the newest, what turns its document into one of the next.
    migrations: Mapping[int, Callable[[Document], Document]]

    @property
    def newest(self) -> int:
        return len(self.migrations) + 1

    def migrate(self, document: Document, written: int) -> Document:
        for version in range(written, self.newest):
            document = self.migrations[version](document)
        return document
