"""What it takes to call one server, wherever it was written down."""

from __future__ import annotations

import base64
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from .. import _certificates as certificates
from .._errors import InputError, MusterError


@dataclass(frozen=True)
class Origin:
    """Where a value was written, so that an error can name the place without quoting the value."""

    option: str
    #: Such as "client-key-data of user 'admin'". Empty when the option itself holds the value.
    place: str = ""

    def error(self, problem: str) -> InputError:
        return InputError(self.option, f"{self.place} {problem}".strip())

    def read(self, path: str | Path) -> str:
        """The text of the file that is named here."""
        try:
            return Path(path).read_bytes().decode("utf-8-sig", errors="replace")
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or "it is not a path"
            problem = f"cannot read {path}: {cause}. Correct the path or its permissions."
            raise InputError(self.option, f"{self.place}: {problem}" if self.place else problem) from None


@dataclass(frozen=True)
class Way:
    """One way to a cluster's API. The fields are those of `Access`."""

    server: str
    tls_server_name: str | None = None
    ssh: tuple[str, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Access:
    """Certificates are PEM text, so no key is left in a temporary file."""

    server: str = ""
    ca: str | None = None
    cert: str | None = None
    key: str | None = field(default=None, repr=False)
    authorization: str | None = field(default=None, repr=False)
    verify: bool = True
    tls_server_name: str | None = None
    proxy: str | None = field(default=None, repr=False)
    #: A command whose input and output are a connection to the server. It is used in place of any proxy.
    ssh: tuple[str, ...] = field(default=(), repr=False)
    #: For when this one fails.
    other_ways: tuple[Way, ...] = ()
    #: The Impersonate-* headers. A name may come more than once.
    impersonation: tuple[tuple[str, str], ...] = ()
    #: The context's namespace, else the service account's.
    namespace: str | None = None
    context: str | None = None
    #: Where ca, cert, key and proxy came from.
    origins: Mapping[str, Origin] = field(default_factory=dict)
    #: Adds the credentials that must be fetched: from a plugin, an OIDC issuer, or a file that is rotated.
    login: Callable[[Access], Access] | None = field(default=None, repr=False)
    #: When `login` is due again, in seconds since the epoch.
    renew_at: float = math.inf

    @property
    def way(self) -> Way:
        return Way(self.server, self.tls_server_name, self.ssh)

    def by(self, way: Way, *others: Way) -> Access:
        rest = tuple(each for each in dict.fromkeys(others) if each != way)
        return replace(self, server=way.server, tls_server_name=way.tls_server_name, ssh=way.ssh, other_ways=rest)

    def origin(self, name: str) -> Origin:
        return self.origins.get(name, Origin("kubeconfig"))


class LoginFailed(MusterError):
    """A credential plugin or an OIDC issuer gave no credential."""


def bearer(token: str, origin: Origin) -> str:
    token = token.strip()
    if not token:
        raise origin.error("is empty. Put the token in it.")
    if not (token.isascii() and token.isprintable()):
        raise origin.error("holds a line break or a character outside ASCII. Copy the token again.")
    return f"Bearer {token}"


def basic(login: bytes) -> str:
    """From user:password."""
    return f"Basic {base64.b64encode(login).decode()}"


def token_expiry(token: str) -> float | None:
    """None unless it is a JSON Web Token that says so. Checking its signature is the server's work."""
    try:
        _header, claims, _signature = token.split(".")
        expiry = float(json.loads(base64.urlsafe_b64decode(claims + "=="))["exp"])
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
    return expiry if 0 <= expiry < 2**37 else None


def expired(access: Access, now: float) -> tuple[str, float] | None:
    """Which credential has expired, and when, as far as the credentials themselves tell."""
    ends = {"token": token_expiry(access.authorization or "")}
    try:
        subject = certificates.certificate(access.cert) if access.cert else None
    except ImportError:
        # A module's host need not have the cryptography package.
        subject = None
    ends["client certificate"] = subject.expires if subject else None
    return next(((what, end) for what, end in ends.items() if end is not None and end <= now), None)
