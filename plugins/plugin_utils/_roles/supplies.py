"""The controller's files and downloads, as planning asks for them."""

from __future__ import annotations

import contextlib
import glob
import json
import mmap
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ...module_utils._errors import InputError
from ...module_utils._host.kubelet.spec import RELEASES
from ...module_utils._host.parts import Blob
from ...module_utils._host.sources import Source, is_url, shown
from ...module_utils._host.supplies import ImageArchive
from ...module_utils._values import Version
from .._paths import locate, search_directories
from . import archives
from .cache import DownloadCache

_ELF_MACHINES = {0x3E: "amd64", 0xB7: "arm64", 0x15: "ppc64le", 0x1600: "s390x"}
_LONGEST_TEXT = 1 << 20


@contextlib.contextmanager
def _blaming(option: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            option, f"{error.filename or 'a file'} cannot be used: {error.strerror}. Correct that."
        ) from None
    except UnicodeError:
        raise InputError(option, "names a file that is not text. Correct the path.") from None


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(20)


class ControllerSupplies:
    def __init__(
        self, task_vars: Mapping[str, Any], warn: Callable[[str], None], cache: DownloadCache | None = None
    ) -> None:
        self._task_vars = task_vars
        self._warn = warn
        self._cache = cache or DownloadCache()

    def exists(self, written: str) -> bool:
        return locate(written, self._task_vars) is not None

    def _located(self, written: str, option: str) -> Path:
        found = locate(written, self._task_vars)
        if found is None:
            where = "" if os.path.isabs(os.path.expanduser(written)) else ", beside the inventory or the playbook"
            raise InputError(option, f"{written} does not exist on the controller{where}. Correct the path.")
        return found

    def text(self, written: str, option: str) -> str:
        if "-----BEGIN " in written:
            return written
        with _blaming(option):
            path = self._located(written, option)
            if path.stat().st_size > _LONGEST_TEXT:
                raise InputError(
                    option, f"{path} is over 1 MiB, too big for a config or certificate. Correct the path."
                )
            text = path.read_text(encoding="utf-8-sig")
        if text.startswith("$ANSIBLE_VAULT"):
            raise InputError(option, f"{path} is encrypted. Give its text instead, with lookup('file', ...).")
        return text

    def directory(self, written: str, option: str) -> dict[str, str]:
        with _blaming(option):
            entries = sorted(self._located(written, option).iterdir())
        return {each.name: self.text(str(each), option) for each in entries if each.is_file() and each.name[0] != "."}

    def _fetched(self, source: Source) -> Path:
        if is_url(source.location):
            if not source.checksum:
                self._warn(
                    f"{source.option}: {shown(source.location)} has no checksum, so its first download is trusted."
                )
            return self._cache.download(source)
        path = self._located(source.location, source.option)
        self._cache.verify(path, source)
        return path

    def _program(self, path: Path, source: Source, arch: str) -> Blob:
        head = _head(path)
        if not head.startswith((b"\x7fELF", b"#!")):
            raise InputError(source.option, f"{shown(source.location)} is not a Linux program. Name the binary itself.")
        built_for = _ELF_MACHINES.get(int.from_bytes(head[18:], "little"), arch) if head[:2] != b"#!" else arch
        if built_for != arch:
            raise InputError(
                source.option,
                f"{shown(source.location)} is built for {built_for}, and the host is {arch}. Put {{arch}} in the path.",
            )
        return self._cache.blob(path)

    def binary(self, source: Source, arch: str) -> Blob:
        with _blaming(source.option):
            return self._program(self._fetched(source), source, arch)

    def programs(self, source: Source, arch: str) -> dict[str, Blob]:
        def is_program(path: Path) -> bool:
            return path.is_file() and _head(path).startswith((b"\x7fELF", b"#!"))

        with _blaming(source.option):
            path = self._fetched(source)
            if is_program(path):
                name = os.path.basename(source.name or urlsplit(source.location).path)
                return {name: self._program(path, source, arch)}
            if not path.is_dir():
                packed = path
                path = self._cache.made(
                    ["programs", self._cache.digest(packed)], lambda to: _unpack(packed, source, to)
                )
            found = [
                each
                for each in sorted((path / "bin" if (path / "bin").is_dir() else path).iterdir())
                if is_program(each)
            ]
            if not found:
                raise InputError(source.option, f"{shown(source.location)} holds no programs. Correct the path.")
            return {each.name: self._program(each, source, arch) for each in found}

    def archive(self, source: Source) -> ImageArchive:
        with _blaming(source.option):
            path = self._fetched(source)
            key = ["image", self._cache.digest(path), source.name]
            prepared = self._cache.made(key, lambda directory: archives.prepare(path, source, directory))
            repacked = prepared / "image.tar.gz"
            blob = self._cache.blob(repacked if repacked.exists() else path)
            return ImageArchive(blob, shown(source.location), **json.loads((prepared / "about.json").read_text()))

    def versions(self, source: Source) -> list[Version]:
        if is_url(source.location) or "{version}" not in source.location:
            return []
        written = os.path.expanduser(source.location)
        bases = [Path("/")] if os.path.isabs(written) else search_directories(self._task_vars)
        found = []
        for template in (str(base / written) for base in bases):
            pattern = re.escape(template).replace(r"\{version\}", r"(\d+\.\d+\.\d+)").replace(r"\{minor\}", r"[\d.]+")
            matches = (
                re.fullmatch(pattern, path) for path in glob.glob(re.sub(r"\{\w+\}", "*", glob.escape(template)))
            )
            found += [Version.parse(match[1], source.option) for match in matches if match]
        return found

    def version_of(self, kubelet: Blob) -> Version | None:
        """Read, not run: it may be for another architecture. Go's linker ends a version stamp with a zero byte."""

        def stamps() -> list[str]:
            with open(kubelet.path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                found = re.findall(rb"v(1\.\d{2,3}\.\d{1,3})(?:[-+][\w.+-]{1,40})?\x00", content)
            return sorted({stamp.decode() for stamp in found})

        found = self._cache.learnt(["version", kubelet.digest], stamps)
        return Version.parse(found[0], "kubelet_binary") if len(found) == 1 else None

    def newest_release(self, series: Version) -> Version:
        """Asked at most once a day, so that the hosts of one roll get the same answer."""
        with _blaming("kubelet_version"):
            pointer = Source("kubelet_version", f"{RELEASES}/stable-{series}.txt#{time.strftime('%F')}")
            return Version.parse(self._cache.download(pointer).read_text(), "kubelet_version")


def _unpack(path: Path, source: Source, directory: Path) -> None:
    """Flat, and only regular files, so that no name in the archive can lead outside the directory."""
    directory.mkdir()
    with archives.opened(path, source, directory) as archive:
        for member in archive.getmembers():
            content = archive.extractfile(member) if member.isfile() else None
            if content:
                with (directory / os.path.basename(member.name)).open("wb") as file:
                    shutil.copyfileobj(content, file, 1 << 20)
