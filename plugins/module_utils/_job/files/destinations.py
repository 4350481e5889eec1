"""An artifact's `dest`: a folder in which what a job wrote is replaced, whole or not at all."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ..._errors import InputError, MusterError
from ..._processes import take_lock
from . import untrusted, written
from .options import Artifact, is_within
from .written import MARKER

_LOCK_TIMEOUT = 900


def place_of(artifact: Artifact) -> Path:
    return Path(os.path.realpath(os.path.expanduser(artifact.dest or "")))


def _beside(place: Path, what: str) -> Path:
    return place.with_name(f".{place.name}.muster-{what}")


def check_all(artifacts: Iterable[Artifact]) -> set[str]:
    """Before anything is created. Returns every path that saving them may write."""
    places: dict[Path, Artifact] = {}
    for artifact in artifacts:
        if artifact.dest:
            place = place_of(artifact)
            _check(place, f"{artifact.option}.dest")
            for other in (
                each for each in places if is_within(str(place), str(each)) or is_within(str(each), str(place))
            ):
                raise InputError(
                    f"{artifact.option}.dest",
                    f"{place} overlaps with {places[other].option}.dest. Give each a folder of its own.",
                )
            places[place] = artifact
    return {str(each) for place in places for each in (place, _beside(place, "new"), _beside(place, "old"))}


def _check(place: Path, option: str) -> None:
    try:
        is_free = not place.exists() or (place.is_dir() and (read_marker(place) or not any(place.iterdir())))
    except OSError as error:
        raise InputError(option, f"{place} cannot be read ({error.strerror}). Name another folder.") from None
    if not is_free or os.path.ismount(place):
        raise InputError(
            option,
            f"{place} holds what no job has put there. Name a new folder, such as one within it.",
        )
    above = next(each for each in place.parents if each.exists())
    if not (above.is_dir() and os.access(above, os.W_OK | os.X_OK)):
        raise InputError(
            option, f"{place} cannot be made, since {above} is no folder that may be written to. Name another."
        )


def read_marker(place: Path) -> dict[str, Any]:
    return {key: value for key, value in _whole_marker(place).items() if key != "files"}


def _whole_marker(place: Path) -> dict[str, Any]:
    with contextlib.suppress(OSError, TypeError, ValueError):
        return dict(json.loads((place / MARKER).read_text()))
    return {}


def save(artifact: Artifact, archives: Mapping[str, Path], marker: Mapping[str, Any]) -> list[str]:
    """`archives` are by their folders within `dest`. Returns the names of what was left out."""
    place, skipped = place_of(artifact), list[str]()
    new, old = _beside(place, "new"), _beside(place, "old")
    place.parent.mkdir(parents=True, exist_ok=True)
    with _locked(place.parent):
        _put_back(old, place)
        try:
            _clear(new, old)
            new.mkdir()
            for folder, source in archives.items():
                (new / folder).mkdir(exist_ok=True)
                with tarfile.open(source, "r:") as archive:
                    untrusted.unpack(archive, new / folder, skipped, without=MARKER)
            whole = {**marker, "files": written.contents(new)}
            with open(new / MARKER, "x", encoding="utf-8") as file:
                json.dump(whole, file)
            _check(place, f"{artifact.option}.dest")
            if earlier := _whole_marker(place):
                written.carry_over(place, earlier.get("files"), new)
            if place.exists():
                place.rename(old)
            new.rename(place)
        except (tarfile.TarError, ValueError, OverflowError) as error:
            raise MusterError(f"its archive cannot be unpacked ({error})") from None
        finally:
            _put_back(old, place)
            _clear(new, old)
    return skipped


def _put_back(old: Path, place: Path) -> None:
    """After a stop between the two renames, only `old` has the user's files."""
    if old.exists() and not read_marker(place):
        old.rename(place)


def _clear(*folders: Path) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if not take_lock(descriptor, _LOCK_TIMEOUT):
            raise MusterError(f"another run has been saving in {folder} for {_LOCK_TIMEOUT} s")
        yield
    finally:
        os.close(descriptor)
