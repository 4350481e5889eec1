"""Reads kubeconfigs, and finds their contexts, clusters and users as kubectl merges them."""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ... import _values as values
from ..._errors import InputError
from ..access import Origin
from .kubeconfig_yaml import parse


@dataclass(frozen=True)
class KubeconfigEntry:
    """A context, a cluster or a user, or a map inside one. Unknown fields are ignored, and empty ones are not set."""

    kind: str
    name: str
    fields: Mapping[str, Any]
    option: str
    #: None for a kubeconfig that was given as a map.
    file: Path | None = None
    #: The way from the entry to this map, such as "exec.".
    prefix: str = ""

    def origin(self, key: str) -> Origin:
        return Origin(self.option, f"{self.prefix}{key} of {self.kind} {values.quoted(self.name)}")

    def has(self, *keys: str) -> bool:
        return any(self.fields.get(key) not in (None, "", [], {}) for key in keys)

    def text(self, key: str) -> str:
        return self._as_text(self.fields.get(key), key)

    def texts(self, key: str) -> list[str]:
        return [self._as_text(item, f"{key}[{index}]") for index, item in enumerate(self._shaped(key, list))]

    def flag(self, key: str) -> bool:
        try:
            return self.has(key) and values.boolean(self.fields[key], key)
        except InputError as error:
            raise self.origin(key).error(f"is unusable: {error.problem}") from None

    def inner(self, key: str) -> KubeconfigEntry:
        return replace(self, fields=self._shaped(key, dict), prefix=f"{self.prefix}{key}.")

    def items(self, key: str) -> list[KubeconfigEntry]:
        listed = {f"{key}[{index}]": item for index, item in enumerate(self._shaped(key, list))}
        return [replace(self, fields=listed).inner(place) for place in listed]

    def path(self, key: str) -> Path:
        """A relative one starts at the kubeconfig's directory."""
        return Path(os.path.normpath(self.directory / os.path.expanduser(self.text(key))))

    @property
    def directory(self) -> Path:
        return self.file.parent if self.file else Path.cwd()

    def pem(self, key: str) -> tuple[str | None, Origin]:
        """From the base64 in `key`-data, else from the file that `key` names."""
        if self.has(f"{key}-data"):
            origin = self.origin(f"{key}-data")
            try:
                data = base64.b64decode("".join(self.text(f"{key}-data").split()), validate=True)
            except ValueError:
                raise origin.error("is not valid base64. Fetch the kubeconfig again.") from None
            return data.decode("utf-8-sig", errors="replace"), origin
        origin = self.origin(key)
        if "-----BEGIN" in self.text(key) or self.text(key).startswith("LS0tLS1CRUdJTi"):
            # An error about a missing file would show the key.
            raise origin.error(f"holds the content, where a path belongs. Put it, in base64, under {key}-data.")
        return origin.read(self.path(key)) if self.has(key) else None, origin

    def _shaped(self, key: str, shape: type[Any]) -> Any:
        value = self.fields[key] if self.has(key) else shape()
        if not isinstance(value, shape):
            raise self.origin(key).error(
                f"must be {values.kind_of(shape())}, but is {values.kind_of(value)}. Correct it."
            )
        return value

    def _as_text(self, value: object, key: str) -> str:
        try:
            return "" if value is None else values.text(value, key)
        except InputError:
            raise self.origin(key).error(f"must be text, but is {values.kind_of(value)}. Quote it.") from None


@dataclass(frozen=True)
class Kubeconfig:
    """Several files are one kubeconfig: the first to define a name, or to set the current context, wins."""

    option: str
    documents: list[tuple[Path | None, dict[str, Any]]]

    @classmethod
    def load(cls, source: object, option: str) -> Kubeconfig:
        """From a map, or from paths joined as in KUBECONFIG."""
        if isinstance(source, Mapping):
            return cls(option, [(None, json.loads(json.dumps(source, default=str)))])
        written = values.text(source, option).strip()
        if "\n" in written or written.startswith("{"):
            raise InputError(
                option, "holds a kubeconfig's text. Give its path, or pass it through the from_yaml filter."
            )
        paths = [os.path.expanduser(os.path.expandvars(part)) for part in written.split(os.pathsep) if part]
        files = [Path(path).absolute() for path in dict.fromkeys(paths) if os.path.exists(path)]
        if not files:
            raise InputError(option, f"{written} does not exist. Name the cluster's kubeconfig file.")
        return cls(option, [(file, read_document(file, option)) for file in files])

    @property
    def current_context(self) -> str:
        return str(next(filter(None, (document.get("current-context") for _file, document in self.documents)), ""))

    def entries(self, kind: str) -> dict[str, KubeconfigEntry]:
        try:
            return {
                str(item.get("name")): KubeconfigEntry(
                    kind, str(item.get("name")), _body(item, kind), self.option, file
                )
                for file, document in reversed(self.documents)
                for item in filter(None, document.get(f"{kind}s") or [])
            }
        except (AttributeError, TypeError):
            raise InputError(
                self.option, f"a field is missing or damaged under '{kind}s'. Fetch the kubeconfig again."
            ) from None

    def entry(self, kind: str, name: str, blamed: str | None = None) -> KubeconfigEntry:
        known = self.entries(kind)
        if name not in known:
            remedy = values.suggestion(name, known) if known else "Name the file that kubectl uses."
            raise InputError(blamed or self.option, f"the kubeconfig has no {kind} {values.quoted(name)}. {remedy}")
        return known[name]


def _body(item: dict[str, Any], kind: str) -> dict[str, Any]:
    body = item.get(kind) or {}
    if not isinstance(body, dict):
        raise TypeError(kind)
    return body


def read_document(file: Path, option: str) -> dict[str, Any]:
    try:
        document = parse(file.read_bytes()) or {}
    except OSError as error:
        raise InputError(option, f"cannot read {file}: {error.strerror}. Name a readable file.") from None
    except ValueError as error:
        raise InputError(option, f"{file} {error}. Repair it, or fetch it again.") from None
    if not isinstance(document, dict):
        raise InputError(option, f"{file} is not a kubeconfig. Name the file that kubectl uses.")
    return document
