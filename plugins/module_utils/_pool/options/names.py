"""What a pool may be called, and what its record is then called."""

from __future__ import annotations

import hashlib
import re

from ..._errors import InputError
from ..._labels import is_dns_label, label_value

#: The provider of pools on the user's own machines.
OWN = "machines"


def pool_name(value: object, option: str) -> str:
    """A pool's name is the value of a label on its nodes."""
    name = label_value(value, option)
    if not name:
        raise InputError(option, "is missing. Give the pool a name, such as builders.")
    return name


def record_name(pool: str) -> str:
    """A label value may hold capitals and '_', which an object's name may not; the digest keeps such names apart."""
    if is_dns_label(pool):
        return f"pool-{pool}"
    slug = re.sub(r"[^a-z0-9]+", "-", pool.lower()).strip("-")
    return f"pool-{slug}.{hashlib.sha256(pool.encode()).hexdigest()[:10]}"
