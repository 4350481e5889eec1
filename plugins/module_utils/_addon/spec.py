"""An add-on as the user declares it: the module's options, or one entry of a list of add-ons."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from .. import _values as values
from .._errors import InputError
from .._host.sources import is_url
from .table import ADDON

#: helm stores the values in a Secret, which holds no more.
LARGEST_VALUES = 1 << 20
_GOES_WITH = {"checksum": "manifest", "repo": "chart", "version": "chart", "values": "chart"}


@dataclass(frozen=True)
class Manifest:
    #: A file, a folder or a URL.
    location: str = field(repr=False)
    #: Such as "sha256:<hex digits>".
    checksum: str | None = None


@dataclass(frozen=True)
class Chart:
    #: A name in `repo`, an oci:// reference, or the path of a folder or an archive.
    reference: str
    repo: str | None = field(default=None, repr=False)
    version: str | None = None
    values: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @property
    def is_local(self) -> bool:
        return not self.repo and "://" not in self.reference


@dataclass(frozen=True)
class AddonSpec:
    name: str
    #: None for an add-on that must be absent. Its record says what it was.
    source: Manifest | Chart | None
    namespace: str
    wait: bool
    timeout: int
    delete_data: bool = False
    rolls_back: bool = True

    @classmethod
    def parse(cls, entry: Mapping[str, Any]) -> AddonSpec:
        return cls.of(ADDON.read(values.mapping(entry, "an add-on", keys=ADDON.options)))

    @classmethod
    def of(cls, read: Mapping[str, Any]) -> AddonSpec:
        """From the parsed options."""
        source = _source({key: v for key, v in read.items() if v is not None}) if read["state"] == "present" else None
        own = {key: read[key] for key in ("name", "namespace", "wait", "delete_data")}
        return cls(**own, source=source, timeout=read["wait_timeout"], rolls_back=read["on_failure"] == "rollback")


def _source(given: Mapping[str, Any]) -> Manifest | Chart:
    if "manifest" in given and "chart" in given:
        raise InputError("manifest", "cannot go together with chart. Declare two add-ons.")
    if "manifest" not in given and "chart" not in given:
        raise InputError("manifest", "is missing, and so is chart. Give one of them.")
    for option, owner in _GOES_WITH.items():
        if option in given and owner not in given:
            raise InputError(option, f"is only for an add-on with a {owner}. Leave it out.")
    return _manifest(given) if "manifest" in given else _chart(given)


def _manifest(given: Mapping[str, Any]) -> Manifest:
    location = given["manifest"].removeprefix("file://")
    if "://" in location:
        _check_url(location, "manifest", ("https", "http"))
    if "checksum" not in given:
        if is_url(location):
            raise InputError(
                "checksum",
                "is missing, and without it whoever serves the URL decides what runs in the cluster. "
                "Write sha256: and the digits that sha256sum prints for the file.",
            )
        return Manifest(location)
    written = given["checksum"].strip().lower()
    found = re.fullmatch(r"(?:(sha256|sha512): *)?([0-9a-f]{64}|[0-9a-f]{128})", written)
    if not found or found[1] not in (None, algorithm := f"sha{len(found[2]) * 4}"):
        raise InputError("checksum", "is not a checksum. Write sha256:<64 hex digits> or sha512:<128 hex digits>.")
    return Manifest(location, f"{algorithm}:{found[2]}")


def _chart(given: Mapping[str, Any]) -> Chart:
    reference = given["chart"].removeprefix("file://")
    repo = given.get("repo")
    if repo:
        _check_url(repo, "repo", ("https", "http", "oci"))
        if not re.fullmatch(r"\w[\w.-]*", reference, re.ASCII):
            raise InputError("chart", "is not a chart's name. With repo, give the name alone, such as metrics-server.")
        if repo.startswith("oci://"):
            reference, repo = f"{repo.rstrip('/')}/{reference}", None
    if "://" in reference:
        if not reference.startswith("oci://"):
            raise InputError("chart", "is a URL. Give the chart's name, and its repository's URL as repo.")
        _check_url(reference, "chart", ("oci",))
        if "@" in urlsplit(reference).netloc:
            raise InputError("chart", "has a login in its oci:// address. Log in with helm registry login instead.")
    version = given.get("version")
    chart = Chart(reference, repo, version, _chart_values(given.get("values")))
    if version and chart.is_local:
        raise InputError("version", "is only for a chart in a repository. Give repo too, or leave it out.")
    return chart


def _chart_values(value: object) -> dict[str, Any]:
    """As JSON holds them, which is how helm stores them."""
    try:
        encoded = json.dumps(values.mapping(value, "values"), default=str, allow_nan=False)
    except (TypeError, ValueError, RecursionError):
        raise InputError("values", "holds something that JSON cannot, such as .inf. Write it as quoted text.") from None
    if len(encoded) > LARGEST_VALUES:
        raise InputError("values", "is larger than 1 MiB, which helm cannot store. Move the bulk to a manifest.")
    return dict(json.loads(encoded))


def _check_url(url: str, option: str, schemes: tuple[str, ...]) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in schemes and parts.hostname and parts.port != 0 and " " not in url
    except ValueError:
        usable = False
    if not usable:
        # It is not quoted, because it may hold a password.
        raise InputError(option, f"is not a URL that can be used. Write {schemes[0]}://HOST/PATH, with no spaces.")
