"""Checks an image archive on the controller, so that a node is never sent one that it cannot import."""

from __future__ import annotations

import contextlib
import gzip
import io
import json
import posixpath
import shutil
import subprocess
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from ...module_utils._errors import InputError
from ...module_utils._host.sources import Source, qualified, shown
from .cache import hashed
from .downloads import LONGEST_WAIT

_ZSTD, _GZIP = b"\x28\xb5\x2f\xfd", b"\x1f\x8b"
_NAME, _REF_NAME = "io.containerd.image.name", "org.opencontainers.image.ref.name"
_DAMAGE = (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile, KeyError, ValueError, TypeError, AttributeError)


@contextlib.contextmanager
def opened(path: Path, source: Source, scratch: Path) -> Iterator[tarfile.TarFile]:
    """A plain, gzip or zstd tar. Whatever is wrong with it, now or while it is read, is reported by its name."""
    try:
        with _uncompressed(path, source, scratch) as file, tarfile.open(fileobj=file) as archive:
            archive.getmembers()
            # tarfile takes a file that ends between two members for a whole one.
            archive.fileobj.seek(archive.offset)
            if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise EOFError("it ends early")
            yield archive
    except _DAMAGE as error:
        cause = str(error).strip("'\"").splitlines()[0].rstrip(":") if str(error) else type(error).__name__
        raise InputError(
            source.option,
            f"{shown(source.location)} is truncated, damaged or the wrong kind of archive ({cause}). Make it again.",
        ) from None


def _magic(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


@contextlib.contextmanager
def _uncompressed(path: Path, source: Source, scratch: Path) -> Iterator[IO[bytes]]:
    magic = _magic(path)
    with path.open("rb") as packed, tempfile.TemporaryFile(dir=scratch) as plain:
        if magic.startswith(_GZIP):
            shutil.copyfileobj(gzip.GzipFile(fileobj=packed), plain, 1 << 20)
        elif magic == _ZSTD:
            if not shutil.which("zstd"):
                raise InputError(source.option, f"{shown(source.location)} needs zstd on the controller. Install it.")
            command = ["zstd", "--decompress", "--stdout", "--long=31"]
            done = subprocess.run(
                command, stdin=packed, stdout=plain, stderr=subprocess.PIPE, timeout=LONGEST_WAIT, check=False
            )
            if done.returncode:
                raise EOFError(done.stderr.decode(errors="replace").rpartition(" : ")[2].strip())
        else:
            yield packed
            return
        plain.seek(0)
        yield plain


class _Images:
    def __init__(self, archive: tarfile.TarFile) -> None:
        self.archive = archive
        self.members = {posixpath.normpath(member.name): member for member in archive.getmembers()}
        self.all_platforms = True
        self._verified: set[str] = set()

    def open(self, name: str) -> IO[bytes]:
        member = self.members.get(posixpath.normpath(name))
        file = member and self.archive.extractfile(member)
        if not file:
            raise ValueError(f"it lacks {name}")
        return file

    def json(self, name: str) -> Any:
        return json.load(self.open(name))

    def blob(self, descriptor: dict[str, Any]) -> str:
        algorithm, _, digest = descriptor["digest"].partition(":")
        name = f"blobs/{algorithm}/{digest}"
        if name not in self._verified and hashed(self.open(name), algorithm) != digest:
            raise ValueError(f"{name} does not match its digest")
        self._verified.add(name)
        return name

    def oci_ids(self, descriptor: dict[str, Any]) -> list[tuple[str, str]]:
        """The architecture and id of each image below it."""
        manifest = self.json(self.blob(descriptor))
        if "manifests" in manifest:
            held = [
                each for each in manifest["manifests"] if f"blobs/{each['digest'].replace(':', '/')}" in self.members
            ]
            self.all_platforms &= len(held) == len(manifest["manifests"])
            return [found for each in held for found in self.oci_ids(each)]
        for layer in manifest["layers"]:
            self.blob(layer)
        return [(self.json(self.blob(manifest["config"])).get("architecture"), manifest["config"]["digest"])]

    def docker_id(self, entry: dict[str, Any]) -> tuple[str, str]:
        config = self.json(entry["Config"])
        for layer, diff_id in zip(entry["Layers"], config["rootfs"]["diff_ids"]):
            compressed = self.open(layer).read(4).startswith((_GZIP, _ZSTD))
            if not compressed and f"sha256:{hashed(self.open(layer))}" != diff_id:
                raise ValueError(f"{layer} does not match its digest")
        return (config["architecture"], f"sha256:{hashed(self.open(entry['Config']))}")


def prepare(path: Path, source: Source, directory: Path) -> None:
    """Writes about.json in the directory, and image.tar.gz if the archive cannot be sent as it is."""
    directory.mkdir()
    with opened(path, source, directory) as archive:
        reader = _Images(archive)
        oci = "oci-layout" in reader.members
        listing_name = "index.json" if oci else "manifest.json"
        listing = reader.json(listing_name)
        entries = listing["manifests"] if oci else listing
        images: dict[str, dict[str, list[str]]] = {}
        for entry in entries:
            names = _names(entry, oci, source, alone=len(entries) == 1)
            for arch, image_id in reader.oci_ids(entry) if oci else [reader.docker_id(entry)]:
                for name in names:
                    images.setdefault(name, {}).setdefault(arch, []).append(image_id)
        if not images:
            raise InputError(
                source.option,
                f"{shown(source.location)} does not name its image. Save it with a full name, or write {{src, name}}.",
            )
        readable = _magic(path).startswith(_GZIP) or _is_plain(path)
        if listing != reader.json(listing_name) or not readable:
            _repack(archive, listing_name, json.dumps(listing).encode(), directory / "image.tar.gz")
    (directory / "about.json").write_text(json.dumps({"images": images, "all_platforms": reader.all_platforms}))


def _is_plain(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(262)[257:] == b"ustar"


def _names(entry: dict[str, Any], oci: bool, source: Source, *, alone: bool) -> list[str]:
    """The entry's names as the kubelet will ask for them. Corrects the entry where containerd would not."""
    if oci:
        notes = entry.get("annotations") or {}
        # The OCI name may be a bare tag.
        written = [name for name in [notes.get(_NAME) or notes.get(_REF_NAME, "")] if set(name) & set("/:@")]
    else:
        written = entry.get("RepoTags") or []
    if source.name and not alone:
        raise InputError(source.option, f"{shown(source.location)} holds several images, so it cannot be given a name.")
    names = []
    for name in [source.name] if source.name else written:
        full = qualified(name)
        if full is None:
            raise InputError(source.option, f"'{name}' is not a valid image name. Use a form such as toolchain:1.")
        names.append(full)
    if oci and names != written:
        entry["annotations"] = {**(entry.get("annotations") or {}), _NAME: names[0]}
    elif source.name:
        entry["RepoTags"] = names
    return names


def _repack(archive: tarfile.TarFile, listing_name: str, listing: bytes, target: Path) -> None:
    with tarfile.open(target, "w:gz", compresslevel=1) as repacked:
        for member in archive.getmembers():
            if posixpath.normpath(member.name) == listing_name:
                entry = tarfile.TarInfo(listing_name)
                entry.size = len(listing)
                repacked.addfile(entry, io.BytesIO(listing))
            else:
                repacked.addfile(member, archive.extractfile(member) if member.isfile() else None)
