"""Where binaries, archives and images come from."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from .. import _values as values
from .._errors import InputError
from .._values import Version
from .reading import line

ARCHITECTURES = ("amd64", "arm64", "ppc64le", "s390x")
_ARCHIVE_ENDINGS = (".tar", ".tgz", ".gz", ".zst", ".zstd", ".tzst", ".xz", ".bz2")
_NAME_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REFERENCE = re.compile(rf"({_NAME_PART}(?:/{_NAME_PART})*)(:\w[\w.-]{{0,127}})?(@sha256:[0-9a-f]{{64}})?", re.ASCII)


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def shown(location: str) -> str:
    """Without a URL's password or signed query."""
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", location) if is_url(location) else location


@dataclass(frozen=True)
class Source:
    option: str
    #: A URL or a controller path. It and the checksum may hold {version}, {minor} and {arch}.
    location: str
    #: "<algorithm>:<hex digits or the URL of a checksum file>".
    checksum: str | None = None
    #: What to call an image or binary that does not name itself.
    name: str | None = None
    #: The keys of the map that this came from.
    version: Version | None = None
    arch: str | None = None

    def filled(self, arch: str, version: object = None) -> Source:
        words = {"{arch}": arch}
        if version:
            words.update({"{version}": str(version), "{minor}": ".".join(str(version).split(".")[:2])})

        def fill(text: str) -> str:
            return re.sub(r"\{\w+\}", lambda word: words.get(word[0], word[0]), text)

        return replace(self, location=fill(self.location), checksum=self.checksum and fill(self.checksum))

    @property
    def looks_like_a_file(self) -> bool:
        """As opposed to a registry reference."""
        written = self.location
        return "://" in written or written.startswith(("/", "./", "../", "~")) or written.endswith(_ARCHIVE_ENDINGS)


def checksum(value: object, option: str) -> str:
    written = line(value, option)
    found = re.fullmatch(r"(?:(sha256|sha512):\s*)?(https?://\S+|[0-9a-f]{64}|[0-9a-f]{128})", written, re.IGNORECASE)
    if found and is_url(found[2]):
        return f"{(found[1] or 'sha256').lower()}:{found[2]}"
    if found and (found[1] or "").lower() in ("", algorithm := f"sha{len(found[2]) * 4}"):
        return f"{algorithm}:{found[2].lower()}"
    raise InputError(option, "is not a checksum. Write sha256:<64 hex digits>, or sha256:<URL of a checksum file>.")


def source(value: object, option: str) -> Source:
    if isinstance(value, Mapping) or str(value).lstrip().startswith(('{"', "{'")):
        fields = values.mapping(value, option, keys=("src", "checksum", "name"))
    else:
        fields = {"src": value}
    location = line(fields.get("src") or "", option)
    if not location:
        raise InputError(option, "names no file. Give a path or URL, or a map with src.")
    return Source(
        option,
        location[len("file://") :] if location.startswith("file://") else location,
        checksum(fields["checksum"], f"{option}.checksum") if fields.get("checksum") else None,
        line(fields["name"], f"{option}.name") if fields.get("name") else None,
    )


def alternatives(value: Any, option: str) -> list[Source]:
    """One source, or a map of them by version or architecture, nested in either order."""
    if isinstance(value, str) and value.lstrip().startswith(('{"', "{'")):
        value = values.mapping(value, option)
    if not isinstance(value, Mapping) or {"src", "checksum", "name"} & set(value):
        return [source(value, option)]
    found = []
    for key, item in values.mapping(value, option).items():
        inner = alternatives(item, f"{option}.{key}")
        if re.match(r"[vV]?\d", key):
            found += [replace(each, version=Version.parse(key, f"a key of {option}")) for each in inner]
        else:
            found += [replace(each, arch=values.choice(key, f"a key of {option}", ARCHITECTURES)) for each in inner]
    return found


def source_list(value: object, option: str) -> list[Source]:
    """Each item may be a map by architecture."""
    items = values.sequence(value, option, commas=not is_url(str(value)))
    return [each for index, item in enumerate(items) for each in alternatives(item, f"{option}[{index}]")]


def for_arch(sources: list[Source], arch: str) -> list[Source]:
    return [each for each in sources if each.arch in (None, arch)]


def qualified(reference: str) -> str | None:
    """The name under which the kubelet asks for this image, or None if it is not a reference."""
    first, slash, rest = reference.partition("/")
    if slash and (re.search(r"[.:]", first) or first == "localhost"):
        registry = "docker.io" if first == "index.docker.io" else first
    else:
        registry, rest = "docker.io", reference
    found = _REFERENCE.fullmatch(rest) if len(reference) < 512 else None
    if not found or not re.fullmatch(r"(?:[A-Za-z0-9.-]+|\[[0-9a-fA-F:]+\])(?::\d+)?", registry):
        return None
    library = "library/" if registry == "docker.io" and "/" not in found[1] else ""
    return f"{registry}/{library}{found[1]}{found[3] or found[2] or ':latest'}"
