"""The containerd role's variables, as typed values."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ... import _values as values
from ..._errors import InputError
from ..._values import Version
from .. import reading, sources
from ..reading import Reader, line, one_of
from ..sources import Source

_REGISTRY_FILES = ("ca_file", "cert_file", "key_file")


@dataclass(frozen=True)
class Registry:
    url: str | None = None
    mirrors: tuple[str, ...] = ()
    #: Controller paths or PEM texts, by key.
    files: dict[str, str] = field(default_factory=dict, repr=False)
    skip_verify: bool = False
    auth: dict[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class ContainerdSpec:
    state: str
    package: str | None
    #: Set when containerd comes from a release archive.
    version: Version | None
    #: Empty for the official one.
    archive: list[Source]
    runc: list[Source]
    manage_config: bool
    takeover: bool
    config: dict[str, Any] = field(repr=False)
    registries: dict[str, Registry]
    service_overrides: list[tuple[str, str]]
    proxy: dict[str, str] = field(repr=False)
    #: Set when runc is upstream's. No variable gives it: see choice.py.
    runc_version: Version | None = None

    @classmethod
    def parse(cls, variables: Mapping[str, Any]) -> ContainerdSpec:
        read = Reader(variables, "containerd_")
        archive = read.optional("archive", sources.alternatives)
        spec = cls(
            state=read("state", one_of("present", "absent"), "present"),
            package=read.optional("package", line),
            version=read.optional("version", _release),
            archive=archive or [],
            runc=read("runc_binary", sources.alternatives, []),
            manage_config=read("manage_config", values.boolean, True),
            takeover=read("takeover", values.boolean, False),
            config=read("config", reading.document, {}),
            registries=read("registries", _registries, {}),
            service_overrides=read("service_overrides", _directives, []),
            proxy=read("proxy", reading.proxy, {}),
        )
        if archive and not variables.get("containerd_version"):
            read.problems.append("containerd_archive: the config depends on its version. Set containerd_version too.")
        if not spec.manage_config and any(registry.auth for registry in spec.registries.values()):
            read.problems.append(
                "containerd_registries: credentials go in the config, which containerd_manage_config: false leaves "
                "alone. Remove one of the two."
            )
        read.stop_at_problems()
        return spec


def _release(value: object, option: str) -> Version:
    version = Version.parse(value, option)
    if version.patch is None:
        raise InputError(option, f'{version} is not a release. Write all three numbers, such as "{version}.0".')
    return version


def _registries(value: object, option: str) -> dict[str, Registry]:
    found = {}
    for host, item in values.mapping(value, option).items():
        if not re.fullmatch(r"_default|(?:[A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9a-fA-F:]+\])(?::\d+)?", host):
            raise InputError(option, f"{values.quoted(host)} is not a registry. Write HOST or HOST:PORT, or _default.")
        where = f"{option}.{host}"
        keys = ("url", "mirrors", *_REGISTRY_FILES, "skip_verify", "username", "password")
        given = {key: each for key, each in values.mapping(item, where, keys=keys).items() if each not in (None, "")}
        for first, second in (("username", "password"), ("cert_file", "key_file")):
            if (first in given) != (second in given):
                raise InputError(where, f"has only one of {first} and {second}. Set both or neither.")
        mirrors = values.sequence(given.get("mirrors"), f"{where}.mirrors", commas=True)
        found[host] = Registry(
            url=_address(given["url"], f"{where}.url") if "url" in given else None,
            mirrors=tuple(_address(mirror, f"{where}.mirrors") for mirror in mirrors),
            files={key: values.text(given[key], f"{where}.{key}") for key in _REGISTRY_FILES if key in given},
            skip_verify=values.boolean(given.get("skip_verify", False), f"{where}.skip_verify"),
            auth={key: values.text(given[key], f"{where}.{key}") for key in ("username", "password") if key in given},
        )
    return found


def _address(value: object, option: str) -> str:
    url = reading.url(value, option)
    if "@" in url:
        raise InputError(option, "holds credentials. Give them as username and password, under that host's own key.")
    return url


def _directives(value: object, option: str) -> list[tuple[str, str]]:
    directives = []
    for name, given in values.mapping(value, option).items():
        if not re.fullmatch(r"[A-Z][A-Za-z0-9]*", name):
            raise InputError(option, f"{values.quoted(name)} is not a directive. Write a form such as LimitNOFILE.")
        for item in given if isinstance(given, list) else [given]:
            setting = line("" if item is None else item, f"{option}.{name}")
            if setting.endswith("\\"):
                raise InputError(f"{option}.{name}", "ends in a backslash, which would join two lines. Remove it.")
            directives.append((name, setting))
    return directives
