"""Labels, taints and node names: the vocabulary that pools, nodes and jobs share."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from . import _values as values
from ._errors import InputError

PREFIX = "muster.kube/"
POOL_LABEL = f"{PREFIX}pool"
HOSTNAME_LABEL = "kubernetes.io/hostname"
CONTROL_PLANE_LABEL = "node-role.kubernetes.io/control-plane"
#: In a job's pod: the container that holds it until its artifacts are fetched, and the volume of its files.
COLLECTOR, FILES_VOLUME = "muster-collector", "muster-files"
SYSTEM_NAMESPACE = "muster-system"
#: Holds the accounts of muster_cluster.users.
USERS_NAMESPACE = "muster-users"
#: The add-ons under which kube-proxy and CoreDNS are applied.
KUBE_PROXY, DNS = SYSTEM_ADDONS = ("muster-kube-proxy", "muster-dns")
EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")

_WORD = re.compile(r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_WORD_RULE = "Use at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"


def is_dns_label(name: str) -> bool:
    return len(name) <= 63 and re.fullmatch(_DNS_LABEL, name) is not None


def is_dns_name(name: str) -> bool:
    return len(name) <= 253 and re.fullmatch(rf"{_DNS_LABEL}(?:\.{_DNS_LABEL})*", name) is not None


def node_name(value: object, option: str) -> str:
    """The name that a kubelet registers for this host name: trimmed and lower-cased."""
    name = values.text(value, option).strip().lower()
    if not is_dns_name(name):
        raise InputError(option, f"{values.quoted(value)} cannot name a node. Use letters, digits, '-' and '.' only.")
    return name


def label_key(value: object, option: str) -> str:
    key = values.text(value, option).strip()
    prefix, slash, name = key.rpartition("/")
    if not _WORD.fullmatch(name) or (slash and not is_dns_name(prefix)):
        raise InputError(
            option,
            f"{values.quoted(key)} is not a valid key. {_WORD_RULE}, after an optional prefix such as example.com/.",
        )
    return key


def label_value(value: object, option: str) -> str:
    word = "" if value is None else values.text(value, option).strip()
    if word and not _WORD.fullmatch(word):
        raise InputError(option, f"{values.quoted(word)} is not a valid value. {_WORD_RULE}.")
    return word


def parse_labels(value: object, option: str) -> dict[str, str]:
    """Labels from a map, or from key=value items as kubectl takes them."""
    given = values.list_or_map(value, option, commas=True)
    if isinstance(given, dict):
        pairs = list(given.items())
    elif all(isinstance(item, str) and "=" in item for item in given):
        pairs = [item.split("=", 1) for item in given]
    else:
        raise InputError(option, "must be a map of labels. Write it as {key: value}.")
    labels: dict[str, str] = {}
    for written_key, written_value in pairs:
        key = label_key(written_key, option)
        word = label_value(written_value, f"{option}.{key}")
        if labels.setdefault(key, word) != word:
            raise InputError(option, f"gives '{key}' two values. Keep one.")
    return labels


@dataclass(frozen=True, order=True)
class Taint:
    key: str
    value: str
    effect: str

    @classmethod
    def from_api(cls, taint: Mapping[str, Any]) -> Taint:
        return cls(taint["key"], taint.get("value") or "", taint["effect"])

    @property
    def identity(self) -> tuple[str, str]:
        """A node holds one taint per key and effect."""
        return (self.key, self.effect)

    def as_api(self) -> dict[str, str]:
        return {"key": self.key, **({"value": self.value} if self.value else {}), "effect": self.effect}

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


def _taint(item: object, option: str, default_key: str | None = None) -> Taint:
    if isinstance(item, Mapping):
        fields = {"key": default_key, **values.mapping(item, option, keys=("key", "value", "effect"))}
    else:
        written = values.text(item, option)
        head, colon, effect = written.rpartition(":")
        key, equals, value = head.partition("=")
        if default_key is not None and not equals:
            # Under a map's key, "ci:NoSchedule" is a value and an effect, and "NoSchedule" an effect alone.
            key, value = default_key, head
        elif not colon:
            raise InputError(
                option,
                f"{values.quoted(written)} has no effect. Write key=value:Effect, such as dedicated=ci:NoSchedule.",
            )
        fields = {"key": key, "value": value, "effect": effect}
    for needed in ("key", "effect"):
        if fields.get(needed) in (None, ""):
            raise InputError(option, f"the taint has no {needed}. Write key=value:Effect or {{key, value, effect}}.")
    return Taint(
        label_key(fields["key"], option),
        label_value(fields.get("value"), option),
        values.choice(fields["effect"], f"{option} effect", EFFECTS),
    )


def parse_taints(value: object, option: str) -> tuple[Taint, ...]:
    """Sorted taints, from a list of "key=value:Effect" or {key, value, effect}, or a map of those by key."""
    given = values.list_or_map(value, option, commas=True)
    if isinstance(given, dict) and isinstance(given.get("effect"), str) and "key" in given:
        given = [given]
    if isinstance(given, dict):
        taints = [_taint(item, f"{option}.{key}", key) for key, item in given.items()]
    else:
        taints = [_taint(item, f"{option}[{index}]") for index, item in enumerate(given)]
    seen: dict[tuple[str, str], Taint] = {}
    for taint in taints:
        if seen.setdefault(taint.identity, taint) != taint:
            raise InputError(option, f"'{seen[taint.identity]}' and '{taint}' share a key and an effect. Keep one.")
    return tuple(sorted(seen.values()))
