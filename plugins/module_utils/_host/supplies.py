"""What planning needs from the controller's files and downloads."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from .._values import Version
from .parts import Blob
from .sources import Source


@dataclass(frozen=True)
class ImageArchive:
    """An image archive that is whole, and whose images bear fully qualified names."""

    blob: Blob
    source: str
    #: For each name, the image's id on each architecture.
    images: dict[str, dict[str, list[str]]]
    #: False when it lists platforms that it does not hold, as `docker save` does.
    all_platforms: bool


class Supplies(Protocol):
    def exists(self, written: str) -> bool: ...

    def text(self, written: str, option: str) -> str:
        """A file's text. PEM text stands for itself."""

    def directory(self, written: str, option: str) -> dict[str, str]:
        """The text of each file in it."""

    def binary(self, source: Source, arch: str) -> Blob: ...

    def programs(self, source: Source, arch: str) -> dict[str, Blob]:
        """The executables in an archive or a directory, or the one binary."""

    def archive(self, source: Source) -> ImageArchive: ...

    def versions(self, source: Source) -> list[Version]:
        """Those for which a path with {version} in it exists."""

    def version_of(self, kubelet: Blob) -> Version | None: ...

    def newest_release(self, series: Version) -> Version: ...
