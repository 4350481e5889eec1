"""The options `metrics`, `storage` and `load_balancer`. Each stands for an add-on, from the template of its name.

The parsed option is the template's `value`. False removes the add-on.
"""

from __future__ import annotations

import posixpath
import re
from ipaddress import IPv4Address, IPv4Network, collapse_addresses, summarize_address_range
from typing import Literal, NamedTuple

from ... import _values as values
from ..._errors import InputError
from ..._host.reading import line
from .network import ipv4_address, is_a_map

_VOLUMES = "/var/lib/volumes"
#: A volume's folder is open to every user, and is deleted with its claim.
_NO_PLACE_FOR_VOLUMES = r"/(bin|boot|dev|etc|lib|proc|run|sbin|sys|tmp|usr|var/lib/(kubelet|etcd)|var/run)(/.*)?|/"


def parse_storage(value: object, option: str) -> str | bool:
    """The folder."""
    if not is_a_map(value):
        return values.boolean(value, option) and _VOLUMES
    option, written = f"{option}.path", values.mapping(value, option, keys=("path",)).get("path") or _VOLUMES
    if not (folder := line(written, option)).startswith("/"):
        raise InputError(option, f"{values.quoted(folder)} is not an absolute path. Write a form such as {_VOLUMES}.")
    folder = posixpath.normpath("/" + folder.lstrip("/"))
    if re.fullmatch(_NO_PLACE_FOR_VOLUMES, folder):
        raise InputError(option, f"{folder} is the system's, or does not last. Use a folder such as {_VOLUMES}.")
    return folder


def parse_load_balancer(value: object, option: str) -> list[str] | Literal[False]:
    """The addresses, as subnets that do not overlap."""
    given = values.mapping(value, option, keys=("addresses",)) if is_a_map(value) else {}
    if not is_a_map(value) and not values.boolean(value, option):
        return False
    option = f"{option}.addresses"
    written = values.sequence(given.get("addresses"), option, commas=True)
    if not written:
        raise InputError(option, "is missing. Give free addresses of the nodes' subnet: 192.168.1.200-192.168.1.220.")
    return [
        str(each) for each in collapse_addresses(e for item in written for e in _subnets(line(item, option), option))
    ]


def _subnets(written: str, option: str) -> list[IPv4Network]:
    if "/" in written:
        try:
            return [IPv4Network(written)]
        except ValueError:
            raise InputError(option, f"{values.quoted(written)} is not a subnet. Write 192.168.1.192/28.") from None
    ends = [each.strip() for each in re.split("[-\N{EN DASH}]", written, maxsplit=1)]
    if ends[-1].isdecimal():
        ends[-1] = f"{ends[0].rpartition('.')[0]}.{ends[-1]}"
    first, last = (IPv4Address(ipv4_address(each, option)) for each in (ends[0], ends[-1]))
    if first > last:
        raise InputError(option, f"{written} ends before it begins. Write {last}-{first}.")
    return list(summarize_address_range(first, last))


class BuiltIn(NamedTuple):
    addon: str
    namespace: str


#: What `network.policy` stands for: the enforcer, or else a warning to whoever creates a policy.
NETWORK_POLICY = "muster-network-policy"
BUILT_IN = {
    "metrics": BuiltIn("muster-metrics", "kube-system"),
    "storage": BuiltIn("muster-storage", "local-path-storage"),
    "load_balancer": BuiltIn("muster-load-balancer", "metallb-system"),
}
