"""Finds Scaleway's address, key and default location: in options, then the environment, then its config file."""

from __future__ import annotations

import ipaddress
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .. import _locality as locality
from .. import _values as values
from .._errors import InputError, MusterError

DEFAULT_API_URL = "https://api.scaleway.com"


@dataclass(frozen=True)
class ScalewaySettings:
    secret_key: str = field(repr=False)
    api_url: str
    region: str
    #: Where a new pool goes when it names no zone.
    default_zone: str


def resolve_settings(params: Mapping[str, Any], id_region: str | None = None) -> ScalewaySettings:
    """`id_region` is the prefix of the id that the task is about, which outranks any default."""
    path = _config_path()
    profile = _profile(path, _given(params.get("profile")) or _given(os.environ.get("SCW_PROFILE")))

    def setting(option: str | None, key: str, parse: Callable[[object, str], str]) -> str | None:
        variable = f"SCW_{key.upper()}"
        sources = [(params.get(option), option)] if option else []
        sources += [(os.environ.get(variable), variable), (profile.get(key), f"{key} in {path}")]
        return next((parse(value, source) for value, source in sources if _given(value)), None)

    secret_key = setting("secret_key", "secret_key", _secret_key)
    if not secret_key:
        raise InputError("secret_key", f"is not set. Give it, set SCW_SECRET_KEY, or put it in {path}.")
    named = locality.region(params["region"], "region") if _given(params.get("region")) else None
    if named and id_region and named != id_region:
        raise InputError("region", f"is {named}, but the id's prefix says {id_region}. Correct one of them.")
    zone = setting("zone", "default_zone", locality.zone)
    zone_region = locality.region_of(zone) if zone else None
    region = named or id_region or setting(None, "default_region", locality.region) or zone_region
    if not region:
        raise InputError("region", "is not set. Give it, set SCW_DEFAULT_REGION, or write the id as fr-par/<uuid>.")
    return ScalewaySettings(
        secret_key,
        setting("api_url", "api_url", _api_url) or DEFAULT_API_URL,
        region,
        zone if zone and zone_region == region else f"{region}-1",
    )


def _given(value: object) -> str:
    return "" if value is None else str(value).strip()


def _secret_key(value: object, source: str) -> str:
    key = _given(value)
    if not re.fullmatch(locality.UUID, key.lower()):
        cause = "is an access key" if key.startswith("SCW") else "is not a UUID"
        raise InputError(source, f"{cause}. Use the secret key of a Scaleway API key.")
    return key


def _api_url(value: object, source: str) -> str:
    # The value is never echoed: a URL can hold a password.
    written = _given(value).rstrip("/")
    try:
        url = urlsplit(written)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable or not re.fullmatch(r"[-A-Za-z0-9._~:/\[\]]+", written):
        raise InputError(source, f"is not a plain address. Write a form such as {DEFAULT_API_URL}.")
    if url.scheme == "http" and not _is_loopback(url.hostname or ""):
        raise InputError(source, "is http://, which would send the secret key unencrypted. Use https://.")
    return written


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _config_path() -> Path:
    home = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    return Path(os.path.expanduser(os.environ.get("SCW_CONFIG_PATH") or f"{home}/scw/config.yaml"))


def _profile(path: Path, asked: str) -> dict[str, Any]:
    """The chosen profile laid over the file's top level, which Scaleway's tools call the profile "default"."""
    config = _read_config(path)
    name = asked or _given(config.get("active_profile")) or "default"
    if name == "default":
        return config
    profiles = values.mapping(config.get("profiles"), f"profiles in {path}")
    if name not in profiles:
        raise InputError(
            "profile",
            f"there is no profile {values.quoted(name)} in {path}. {values.suggestion(name, [*profiles, 'default'])}",
        )
    chosen = values.mapping(profiles[name], f"the profile {name} in {path}")
    return {**config, **{key: value for key, value in chosen.items() if _given(value)}}


def _read_config(path: Path) -> dict[str, Any]:
    try:
        content = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise InputError(str(path), f"cannot be read ({error.strerror}). Correct that, or SCW_CONFIG_PATH.") from None
    try:
        import yaml
    except ImportError:
        raise MusterError(f"Reading {path} needs the Python package PyYAML. Install it: pip install PyYAML") from None
    try:
        return values.mapping(yaml.safe_load(content), str(path))
    except (yaml.YAMLError, ValueError) as error:
        # The parser's own message quotes the line, which may be the one with the key.
        mark = getattr(error, "problem_mark", None)
        where = f" near line {mark.line + 1}" if mark else ""
        raise InputError(str(path), f"is not valid YAML{where}. Correct it.") from None
