"""Reads a manifest from its file, its folder or its URL."""

from __future__ import annotations

import hashlib
import http.client
import os
import urllib.error
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ..._clock import Deadline
from ..._errors import InputError
from ..._host.sources import is_url, shown
from ..objects import Object
from ..spec import Manifest
from . import documents, kustomize
from .repeats import merge_repeats

LARGEST = 32 << 20
SILENCE = 30
_TRIES = 3
_ENDINGS = (".yml", ".yaml", ".json")


def read_manifest(manifest: Manifest, timeout: int) -> list[Object]:
    found: list[Object] = []
    for where, content in _contents(manifest, timeout):
        if manifest.checksum:
            _verify(content, manifest.checksum, where)
        if not (objects := documents.parse(content, "manifest", where)):
            raise _empty(where, "Restore it, or delete the file if its objects are to go")
        found += objects
        documents.check_count(len(found), "manifest")
    if not found:
        raise _empty(shown(manifest.location), "Name YAML or JSON files")
    for body in found:
        merge_repeats(body)
    return found


def _empty(where: str, remedy: str) -> InputError:
    return InputError(
        "manifest",
        f"{where} holds no object, so what it held would be pruned. {remedy}; to remove the add-on, set state: absent.",
    )


def _contents(manifest: Manifest, timeout: int) -> list[tuple[str, bytes]]:
    if is_url(manifest.location):
        return [(shown(manifest.location), _download(manifest.location, Deadline(max(timeout, SILENCE))))]
    path = Path(os.path.expanduser(manifest.location))
    try:
        path = path.parent if path.name in kustomize.FILE_NAMES and path.is_file() else path
        if path.is_dir() and manifest.checksum:
            raise InputError("checksum", "is for one file or a URL, and manifest is a folder. Leave it out.")
        if path.is_dir() and any((path / name).exists() for name in kustomize.FILE_NAMES):
            rendered = kustomize.render(path, max(timeout, SILENCE))
            _check_size(len(rendered))
            return [(f"the rendered kustomization {path}", rendered)]
        files = _manifests_below(path) if path.is_dir() else [path]
        _check_size(sum(file.stat().st_size for file in files))
        for file in files:
            if not file.is_file():
                raise InputError("manifest", f"{file} is not a regular file. Save the manifest in one.")
        return [(str(file), file.read_bytes()) for file in files]
    except OSError as error:
        raise InputError(
            "manifest", f"cannot read {error.filename}: {error.strerror}. Correct the path or its permissions."
        ) from None


def _manifests_below(folder: Path) -> list[Path]:
    files = list(files_below(folder))
    for file in (file for file in files if file.name in kustomize.FILE_NAMES):
        raise InputError(
            "manifest",
            f"{file.parent} is a kustomization, whose files cannot be applied as they are. Name that folder, or put "
            f"a kustomization.yaml in {folder}.",
        )
    return [file for file in files if file.suffix.lower() in _ENDINGS]


def files_below(folder: Path, above: tuple[Path, ...] = (), *, hidden: bool = False) -> Iterator[Path]:
    """By name. A folder that cannot be read is an error: its objects would else be pruned."""
    real = folder.resolve()
    for entry in () if real in above else sorted(folder.iterdir()):
        if hidden or not entry.name.startswith("."):
            yield from files_below(entry, (*above, real), hidden=hidden) if entry.is_dir() else [entry]


def _check_size(size: int) -> None:
    if size > LARGEST:
        raise InputError("manifest", f"is larger than {LARGEST >> 20} MiB. Split it into several add-ons.")


def _verify(content: bytes, checksum: str, where: str) -> None:
    algorithm, _, expected = checksum.partition(":")
    actual = hashlib.new(algorithm, content).hexdigest()
    if actual != expected:
        raise InputError(
            "checksum",
            f"{where} has the checksum {algorithm}:{actual}, not {expected}. Check that it is the file you mean, "
            "then correct the checksum.",
        )


def _download(url: str, deadline: Deadline) -> bytes:
    cause = ""
    for attempt in deadline.attempts(first=0.5):
        try:
            return _get(url, deadline)
        except urllib.error.HTTPError as error:
            cause = f"HTTP {error.code}"
            if error.code < 500 and error.code != 429:
                break
        except OSError as error:
            cause = str(getattr(error, "reason", None) or error.strerror or type(error).__name__)
        except (ValueError, http.client.HTTPException) as error:
            cause = type(error).__name__
        if attempt + 1 == _TRIES:
            break
    raise InputError("manifest", f"cannot download {shown(url)} ({cause}). Correct the URL, or name a file instead.")


def _get(url: str, deadline: Deadline) -> bytes:
    # Slow to import, and most manifests are files.
    from ansible.module_utils.urls import open_url

    parts = urlsplit(url)
    content = bytearray()
    with open_url(
        parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl(),
        timeout=SILENCE,
        url_username=unquote(parts.username or "") or None,
        url_password=unquote(parts.password or ""),
        force_basic_auth=bool(parts.username),
        unredirected_headers=["authorization"],
        decompress=False,
    ) as reply:
        announced = int(reply.headers.get("Content-Length") or 0)
        _check_size(announced)
        while chunk := reply.read1(1 << 20):
            content += chunk
            _check_size(len(content))
            if deadline.passed:
                raise TimeoutError
    if len(content) < announced:
        raise http.client.IncompleteRead(b"")
    return bytes(content)
