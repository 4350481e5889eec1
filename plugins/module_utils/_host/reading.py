"""Reads a role's variables so that every mistake is reported at once."""

from __future__ import annotations

import contextlib
import ipaddress
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar
from urllib.parse import urlsplit

from .. import _values as values
from .._errors import InputError, InputErrors, MusterError

T = TypeVar("T")


class Problems(MusterError):
    """Everything that stands in the way, before anything has changed."""

    def __init__(self, problems: list[str]) -> None:
        self.problems = list(dict.fromkeys(problems))
        listed = "".join(f"\n- {problem}" for problem in self.problems)
        super().__init__(problems[0] if len(self.problems) == 1 else f"{len(self.problems)} problems:{listed}")


class Findings:
    def __init__(self) -> None:
        self.problems: list[str] = []
        self.warnings: list[str] = []

    @contextlib.contextmanager
    def collected(self) -> Iterator[None]:
        try:
            yield
        except Problems as error:
            self.problems += error.problems
        except InputErrors as error:
            self.problems += map(str, error.errors)
        except MusterError as error:
            self.problems.append(str(error))

    def stop_at_problems(self) -> None:
        if self.problems:
            raise Problems(self.problems)


class Reader(Findings):
    """A variable that is empty or bad reads as `otherwise`."""

    def __init__(self, variables: Mapping[str, Any], prefix: str) -> None:
        super().__init__()
        self._variables = variables
        self._prefix = prefix

    def __call__(self, name: str, parse: Callable[[Any, str], T], otherwise: T) -> T:
        value = self._variables.get(self._prefix + name)
        if value is not None and value != "":
            with self.collected():
                return parse(value, self._prefix + name)
        return otherwise

    def optional(self, name: str, parse: Callable[[Any, str], T]) -> T | None:
        return self(name, parse, None)


def line(value: object, option: str) -> str:
    """Text that can stand on one line of a unit or config file."""
    text = values.text(value, option).strip()
    if re.search(r"[\x00-\x1f\x7f\x85\u2028\u2029\ud800-\udfff]", text):
        raise InputError(option, "holds a line break or a control character. Write it on one line.")
    return text


def one_of(*choices: str) -> Callable[[Any, str], str]:
    return lambda value, option: values.choice(value, option, choices)


def port(value: object, option: str) -> int:
    return values.integer(value, option, minimum=1, maximum=65535)


def address(value: object, option: str) -> str:
    try:
        return str(ipaddress.ip_address(line(value, option).strip("[]")))
    except ValueError:
        raise InputError(option, f"{values.quoted(value)} is not an IP address. Write one such as 10.0.0.5.") from None


def addresses(value: object, option: str) -> list[str]:
    return [address(item, option) for item in values.sequence(value, option, commas=True)]


def subnets(value: object, option: str) -> list[str]:
    """An address stands for itself alone."""
    found = []
    for item in values.sequence(value, option, commas=True):
        try:
            found.append(str(ipaddress.ip_network(line(item, option))))
        except ValueError:
            raise InputError(option, f"{values.quoted(item)} is not a subnet. Write one such as 10.0.0.0/24.") from None
    return found


def directory(value: object, option: str) -> str:
    written = line(value, option)
    path = posixpath.normpath(written)
    if not re.match(r"/[^/]", path) or path.endswith("\\"):
        raise InputError(option, f"{values.quoted(written)} is not a directory below /. Write an absolute path.")
    return path


def url(value: object, option: str, schemes: tuple[str, ...] = ("https", "http")) -> str:
    """The error leaves the value out, since a URL may hold a password."""
    written = line(value, option).rstrip("/")
    written = written if "://" in written else f"{schemes[0]}://{written}"
    with contextlib.suppress(ValueError):
        parts = urlsplit(written)
        if parts.scheme in schemes and parts.hostname and parts.port != 0 and " " not in written:
            return written
    raise InputError(option, f"is not a usable address. Write it as {schemes[0]}://HOST:PORT.")


def proxy(value: object, option: str) -> dict[str, str]:
    """The environment variables that Go programs read."""
    given = {key.lower(): item for key, item in values.mapping(value, option).items() if item not in (None, "")}
    given = values.mapping(given, option, keys=("http_proxy", "https_proxy", "no_proxy"))
    exempt = values.sequence(given.pop("no_proxy", None), f"{option}.no_proxy", commas=True)
    found = {key.upper(): url(item, f"{option}.{key}", ("http", "https", "socks5")) for key, item in given.items()}
    return {**found, "NO_PROXY": ",".join(line(item, f"{option}.no_proxy") for item in exempt)} if found else {}


def document(value: object, option: str) -> dict[str, Any]:
    """A map that JSON can hold."""

    def checked(item: object, where: str) -> Any:
        if isinstance(item, Mapping):
            return {key: checked(inner, f"{where}.{key}") for key, inner in values.mapping(item, where).items()}
        if isinstance(item, (list, tuple)):
            return [checked(inner, f"{where}[{index}]") for index, inner in enumerate(item)]
        if item is None or isinstance(item, (str, int, float)):
            return item
        raise InputError(where, f"YAML read this as {values.kind_of(item)}; quote it.")

    return dict(checked(values.mapping(value, option), option))
