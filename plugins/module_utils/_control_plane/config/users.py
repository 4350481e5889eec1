"""muster_cluster.users, as typed values."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ... import _values as values
from ..._errors import InputError
from ..._labels import is_dns_label, is_dns_name

#: In seconds. The API server issues no token for less than the first.
_SHORTEST, _USUAL, _LONGEST = 600, 30 * 86400, 3650 * 86400


@dataclass(frozen=True)
class User:
    name: str
    role: str
    #: Empty for the whole cluster.
    namespaces: tuple[str, ...]
    lifetime: int
    #: How errors name it.
    option: str

    @property
    def access(self) -> str:
        return f"{self.role} in {', '.join(self.namespaces) or 'the whole cluster'}"


def parse_users(value: object, option: str) -> list[User]:
    users: dict[str, User] = {}
    for index, item in enumerate(values.sequence(value, option)):
        user = _user(item, f"{option}[{index}]")
        if users.setdefault(user.name, user) is not user:
            raise InputError(f"{user.option}.name", f"'{user.name}' is {users[user.name].option} too. Use another.")
    return list(users.values())


def _user(value: object, option: str) -> User:
    given = values.mapping(value, option, keys=("name", "role", "namespaces", "expires"))
    for key in (key for key in ("name", "role") if given.get(key) in (None, "")):
        raise InputError(f"{option}.{key}", "is missing. Write an entry such as {name: auditor, role: view}.")
    name, role = (values.text(given[key], f"{option}.{key}").strip() for key in ("name", "role"))
    if not (is_dns_name(name) and len(name) <= 63):
        raise InputError(
            f"{option}.name",
            f"{values.quoted(name)} cannot name a user. Use up to 63 small letters, digits, '-' and '.'.",
        )
    if not re.fullmatch(r"[^\s/%]*[^\s/%.][^\s/%]*", role):
        raise InputError(f"{option}.role", f"{values.quoted(role)} cannot name a ClusterRole. Write one such as view.")
    lifetime = _USUAL if given.get("expires") in (None, "") else values.duration(given["expires"], f"{option}.expires")
    if not _SHORTEST <= lifetime <= _LONGEST:
        raise InputError(f"{option}.expires", f"is {lifetime} s. Give from 10m to 3650d, such as 90d.")
    namespaces = _namespaces(given["namespaces"], f"{option}.namespaces") if "namespaces" in given else ()
    return User(name, role, namespaces, lifetime, option)


def _namespaces(value: object, option: str) -> tuple[str, ...]:
    names = sorted({values.text(each, option).strip() for each in values.sequence(value, option, commas=True)})
    if not names:
        raise InputError(option, "is empty. Name some, or leave it out to give the role in the whole cluster.")
    for name in (name for name in names if not is_dns_label(name)):
        raise InputError(option, f"{values.quoted(name)} cannot name a namespace. Correct it.")
    return tuple(names)
