"""muster_cluster.users, as typed values."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from ... import _values as values
from ..._errors import InputError
from ..._labels import is_dns_label, is_dns_name
from ..._schema import DNS_LABEL, DNS_NAME, DURATION, Option, Table, a_list, a_map, text

#: In seconds. The API server issues no token for less than the first.
_SHORTEST, _LONGEST = 600, 3650 * 86400
_ROLE = r"[^\s/%]*[^\s/%.][^\s/%]*"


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


def _name(value: object, option: str) -> str:
    if not (is_dns_name(name := values.text(value, option).strip()) and len(name) <= 63):
        problem = f"{values.quoted(name)} cannot name a user. Use up to 63 small letters, digits, '-' and '.'."
        raise InputError(option, problem)
    return name


def _role(value: object, option: str) -> str:
    if not re.fullmatch(_ROLE, role := values.text(value, option).strip()):
        raise InputError(option, f"{values.quoted(role)} cannot name a ClusterRole. Write one such as view.")
    return role


def _lifetime(lifetime: int, option: str) -> int:
    if not _SHORTEST <= lifetime <= _LONGEST:
        raise InputError(option, f"is {lifetime} s. Give from 10m to 3650d, such as 90d.")
    return lifetime


def _namespace(value: object, option: str) -> str:
    if not is_dns_label(name := values.text(value, option).strip()):
        raise InputError(option, f"{values.quoted(name)} cannot name a namespace. Correct it.")
    return name


def _user(value: object, option: str) -> User:
    read = _USER.parse(value, option)
    # An empty list, as a template may give, must not grant the role everywhere.
    if "namespaces" in values.mapping(value, option) and not read["namespaces"]:
        remedy = "Name some, or leave it out to give the role in the whole cluster."
        raise InputError(f"{option}.namespaces", f"is empty. {remedy}")
    return User(read["name"], read["role"], tuple(sorted(set(read["namespaces"]))), read["expires"], option)


def _with_own_names(listed: tuple[User, ...], _option: str) -> list[User]:
    users: dict[str, User] = {}
    for user in (user for user in listed if users.setdefault(user.name, user) is not user):
        raise InputError(f"{user.option}.name", f"'{user.name}' is {users[user.name].option} too. Use another.")
    return list(listed)


_USER = Table(
    {
        "name": Option(text(_name, DNS_NAME), "Up to 63 lower-case letters, digits, `-` and `.`.", required=True),
        "role": Option(text(_role, _ROLE), "A ClusterRole, such as `view`.", required=True),
        "namespaces": Option(
            a_list(text(_namespace, DNS_LABEL), commas=True),
            "Where the role is bound. They must exist once the add-ons are applied. By default the whole cluster.",
            [],
        ),
        "expires": Option(
            DURATION.then(_lifetime),
            "From `10m` to `3650d`. A run in the last third of that writes a new file, and earlier copies last until "
            "they expire.",
            "30d",
        ),
    }
)
USERS = a_list(replace(a_map(_USER), parse=_user)).then(_with_own_names)
