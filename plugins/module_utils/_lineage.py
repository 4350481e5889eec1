"""Tells from the names of CAs whether a rotation has come between them. _certificates.py reads the names."""

from __future__ import annotations

from collections.abc import Collection

#: In the name of a CA that a rotation has made, before the digest of the first CA of its line.
SUCCEEDS = "muster.kube "


def is_rotated(*names: str) -> bool:
    return any(SUCCEEDS in name for name in names)


def is_superseded(issuer: str, authorities: Collection[str]) -> bool:
    """Whether a rotation, or a restore from before one, has put these CAs in the issuer's place."""
    return issuer not in authorities and is_rotated(issuer, *authorities)


def differ(one: Collection[str], other: Collection[str]) -> bool:
    """By a rotation. A cluster that has had none may trust more CAs in one place than in another."""
    return set(one) != set(other) and is_rotated(*one, *other)
