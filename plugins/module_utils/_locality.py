"""Scaleway's regions, zones and ids, as people type them."""

from __future__ import annotations

import re
from dataclasses import dataclass

from . import _values as values
from ._errors import InputError

UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_REGION = r"[a-z]{2}-[a-z]{3,7}"


def region(value: object, option: str) -> str:
    word = values.text(value, option).strip().lower()
    if not re.fullmatch(_REGION, word):
        raise InputError(option, f"{values.quoted(value)} is not a region. Write a form such as fr-par.")
    return word


def zone(value: object, option: str) -> str:
    word = values.text(value, option).strip().lower()
    if not re.fullmatch(rf"{_REGION}-[0-9]{{1,2}}", word):
        raise InputError(option, f"{values.quoted(value)} is not a zone. Write a form such as fr-par-1.")
    return word


def region_of(zone_name: str) -> str:
    return zone_name.rpartition("-")[0]


@dataclass(frozen=True)
class Id:
    """Terraform shows an id behind its region or zone, and people paste it so."""

    uuid: str
    region: str | None = None

    @classmethod
    def parse(cls, value: object, option: str) -> Id:
        match = re.fullmatch(
            rf"(?:({_REGION})(?:-[0-9]{{1,2}})?/)?({UUID})", values.text(value, option).strip().lower()
        )
        if not match:
            raise InputError(
                option, f"{values.quoted(value)} is not an id. Write its UUID, alone or after a prefix such as fr-par/."
            )
        return cls(match[2], match[1])
