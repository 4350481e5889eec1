"""Decides which proxy leads to a server. The rules are Go's, so that kubectl and we take the same way."""

from __future__ import annotations

import contextlib
import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes, urlsplit

from .access import Access, Origin, basic
from .ssh_tunnel import tunnel

_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Proxy:
    #: Without the user and password, so it is safe to show.
    url: str
    origin: Origin
    authorization: str | None = field(default=None, repr=False)


def named_proxy(access: Access) -> str | None:
    """As a kubeconfig's proxy-url."""
    return tunnel(access.ssh).url if access.ssh else access.proxy


def proxy_for(access: Access, environment: Mapping[str, str]) -> Proxy | None:
    """A kubeconfig's proxy-url always applies. The variables never apply to loopback, nor to what NO_PROXY lists."""
    if named := named_proxy(access):
        return _parse(named, access.origin("proxy"))
    url = urlsplit(access.server)
    variable = _variable(f"{url.scheme}_proxy", environment)
    if not variable:
        return None
    no_proxy = environment.get(_variable("no_proxy", environment), "")
    if _is_exempt(url.hostname or "", url.port or _PORTS[url.scheme], no_proxy):
        return None
    return _parse(environment[variable], Origin(variable))


def _variable(name: str, environment: Mapping[str, str]) -> str:
    return next((spelling for spelling in (name.upper(), name) if environment.get(spelling)), "")


def _parse(written: str, origin: Origin) -> Proxy:
    # No error quotes the value, which may hold a password.
    written = written.strip()
    try:
        url = urlsplit(written if "://" in written else f"http://{written}")
        usable = (
            url.hostname
            and url.port != 0
            and not re.search(r"\s", written)
            and written.count("@") == url.netloc.count("@")
        )
    except ValueError:
        usable = False
    if usable and url.scheme.startswith("socks"):
        raise origin.error("names a SOCKS proxy, which is not supported. Use an HTTP proxy, or forward the port.")
    if not usable or url.scheme not in _PORTS:
        raise origin.error(
            "is not a proxy's address. Write http://HOST:PORT, and percent-encode any user and password before it."
        )
    login, _at, address = url.netloc.rpartition("@")
    authorization = basic(unquote_to_bytes(login if ":" in login else f"{login}:")) if login else None
    return Proxy(f"{url.scheme}://{address}", origin, authorization)


def _is_exempt(host: str, port: int, no_proxy: str) -> bool:
    address = _address(host)
    if host == "localhost" or (address and address.is_loopback):
        return True
    return any(_matches(rule.strip(), host, port) for rule in no_proxy.lower().split(","))


def _matches(rule: str, host: str, port: int) -> bool:
    """A rule that makes no sense matches nothing. A name is never resolved to compare it with an address."""
    address = _address(host)
    if rule == "*":
        return True
    if re.fullmatch(r".+/[0-9]+", rule):
        with contextlib.suppress(ValueError):
            return address is not None and address in ipaddress.ip_network(rule, strict=False)
    if with_port := re.fullmatch(r"(?:\[(.*)\]|([^:]*)):([^:]*)", rule):
        if with_port[3] not in ("", str(port)):
            return False
        rule = with_port[1] or with_port[2]
    if address or not rule:
        return address is not None and address == _address(rule)
    host = _ascii(host)
    if rule.startswith((".", "*.")):
        return host.endswith("." + _ascii(rule.partition(".")[2]))
    return f".{host}".endswith("." + _ascii(rule))


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host.partition("%")[0])
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _ascii(name: str) -> str:
    try:
        return name.encode("idna").decode()
    except UnicodeError:
        return name
