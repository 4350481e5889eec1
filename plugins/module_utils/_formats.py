"""How stored records grow: a record is read through migrations, and written in the lowest format that holds it.

So an older release can still read whatever uses nothing new, and refuses the rest by its format.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

Document = dict[str, Any]


@dataclass(frozen=True)
class Formats:
    #: For each format but the newest, what turns its document into one of the next.
    migrations: Mapping[int, Callable[[Document], Document]]
    #: The keys that each format added. A key that is listed nowhere belongs to the newest.
    keys: Mapping[int, frozenset[str]]

    @property
    def newest(self) -> int:
        return len(self.migrations) + 1

    def migrate(self, document: Document, written: int) -> Document:
        for version in range(written, self.newest):
            document = self.migrations[version](document)
        return document

    def since(self, key: str) -> int:
        return next((version for version, keys in self.keys.items() if key in keys), self.newest)

    def worth_writing(self, values: Mapping[str, Any], defaults: Mapping[str, Any], prefix: str = "") -> Document:
        """The values without the defaults of keys that came after format 1."""
        return {key: value for key, value in values.items() if self.since(prefix + key) == 1 or value != defaults[key]}

    def lowest_for(self, keys: Iterable[str]) -> int:
        return max(map(self.since, keys), default=1)
