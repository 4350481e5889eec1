"""The formats of a pool's record.

To store something new after a format is released: add the migration from it, and keep a record of it under
tests/unit/formats.
"""

from __future__ import annotations

from .._formats import Document, Formats


def _from_1(document: Document) -> Document:
    """Format 1 does not say whether its options ever passed on a node, so they count as proven."""
    return {**document, "notes": {**document["notes"], "proven": None}}


#: Formats 3 to 5 only add keys, each with a default.
POOL_FORMATS = Formats({1: _from_1, 2: dict, 3: dict, 4: dict})
