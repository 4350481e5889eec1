"""A part of Debian's archive: its own signed index, and only the packages that the roles may install."""

from __future__ import annotations

import re
import shlex
import shutil
import tempfile
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ..machine_image import KEYRING, NODE_PACKAGES, source_line
from ..shell import run


def write(suite: str, files: Path) -> None:
    """Each file goes under `files` by its URL's host and path."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        state, sources = Path(scratch, "state"), Path(scratch, "sources.list")
        (state / "partial").mkdir(parents=True)
        sources.write_text(source_line(suite))
        settings = {
            **dict.fromkeys(("Dir::State::Lists", "Dir::Cache::Archives", "Dir::Cache"), state),
            "Dir::Etc::SourceList": sources,
            "Dir::Etc::SourceParts": "/dev/null",
            "Dir::Etc::Trusted": KEYRING,
            "Dir::State::status": "/dev/null",
            "APT::Sandbox::User": "root",
            "Acquire::Languages": "en",
            "Debug::NoLocking": "true",
        }
        options = [f"--option={name}={value}" for name, value in settings.items()]

        def place(url: str) -> Path:
            file = files / urlsplit(url).netloc / unquote(urlsplit(url).path).lstrip("/")
            file.parent.mkdir(parents=True, exist_ok=True)
            return file

        run("apt-get", *options, "update", timeout=600)
        for index in state.glob("*_dists_*"):
            # apt names its copy after the URL, and may keep it compressed.
            url = "http://" + re.sub(r"\.(lz4|gz|xz|zst)$", "", index.name).replace("_", "/")
            place(url).write_text(run("/usr/lib/apt/apt-helper", "cat-file", index).stdout)

        install = ("apt-get", *options, "--quiet=2", "install", *NODE_PACKAGES.split(","))
        listed = run(*install, "--print-uris").stdout
        run(*install, "--download-only", timeout=1800)
        for url, name, *_ in map(shlex.split, listed.splitlines()):
            shutil.move(state / name, place(url))
