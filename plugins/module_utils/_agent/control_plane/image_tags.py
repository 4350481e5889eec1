"""The tags of the static pods' images."""

from __future__ import annotations

import re


def tag_of(image: str) -> str:
    return image.partition("@")[0].rpartition("/")[2].partition(":")[2]


def release(tag: str) -> tuple[int, ...]:
    """The three numbers of a tag such as v1.34.3 or 3.5.21-0. Empty for a tag that has none."""
    found = re.match(r"v?(\d+)\.(\d+)\.(\d+)", tag)
    return tuple(map(int, found.groups())) if found else ()
