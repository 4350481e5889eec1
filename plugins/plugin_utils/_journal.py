"""Keeps muster_report up to date. Each task adds what it has told, so a run that fails or is killed leaves one too."""

from __future__ import annotations

import io
import json
import os
import tarfile
import time
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..module_utils import _reports as reports
from ..module_utils import _values as values
from ..module_utils._errors import InputError
from ..module_utils._module import Reporter, Result
from ..module_utils._run.state import Parts, StateFile
from ._run_files import run_directory

_OPTION, _BUNDLE = "muster_report", ".tar.gz"


def _target() -> StateFile[Path]:
    return StateFile(run_directory() / "report" / "target")


def _events() -> StateFile[list[dict[str, Any]]]:
    return StateFile(run_directory() / "report" / "events")


def collected() -> Parts[dict[str, str]]:
    """For a bug report, by folder: each file's text."""
    return Parts(run_directory() / "report" / "collected")


def wants_a_bundle() -> bool:
    return _target().exists() and _target().read().name.endswith(_BUNDLE)


def begin(written: object, playbook: str) -> None:
    """Refuses a file that this playbook cannot write, before anything changes."""
    if written in (None, "") or _target().exists():
        return
    file = Path(values.text(written, _OPTION).strip()).expanduser().absolute()
    endings = (".json", ".prom", _BUNDLE) if playbook == "status" else (".json", ".md")
    if file.name.lower().endswith((".prom", ".md", ".gz")) and not file.name.endswith(endings):
        raise InputError(_OPTION, f"muster.kube.{playbook} cannot write {file.name}. End it in {' or '.join(endings)}.")
    if file.is_dir() or not (file.parent.is_dir() and os.access(file.parent, os.W_OK)):
        raise InputError(_OPTION, f"{file} cannot be written. Name a file in a folder that exists, and is yours.")
    _events().write([])
    _target().write(file)


def note(step: str, result: Result, report: Reporter, *, check_mode: bool, playbook: str = "") -> None:
    """`result` is as it may be shown."""
    if not _target().exists():
        return
    diffs = result.get("diff") or []
    event = {
        "step": step,
        "playbook": playbook,
        "check": check_mode,
        "changed": bool(result.get("changed")),
        "plan": list(map(asdict, report.plan)),
        "errors": [result.get("msg", "")] if result.get("failed") else [],
        "warnings": report.warnings,
        "undeclared": report.undeclared,
        "diffs": [
            {"of": each.get("after_header", step), "diff": "\n".join(lines)}
            for each in (diffs if isinstance(diffs, list) else [diffs])
            if (lines := reports.changed_lines(each))
        ],
    }
    with _events().edit() as events:
        events.append(report.secrets.scrub(event))
        run, file = reports.of_a_run(events), _target().read()
        if run["playbook"] == "status":
            # If there is no status, a monitor must not go on reading the last one.
            parts = report.parts or [reports.Part("status", "run", cause, is_well=False) for cause in run["errors"]]
            if step == "status" or run["errors"]:
                _write_status(file, report.secrets.scrub(reports.of_the_status(parts, time.time())))
        else:
            _write(file, (reports.as_markdown(run) if file.suffix == ".md" else json.dumps(run, indent=2)).encode())


def _write_status(file: Path, status: Mapping[str, Any]) -> None:
    text = reports.as_metrics(dict(status)) if file.suffix == ".prom" else json.dumps(status, indent=2)
    if not wants_a_bundle():
        _write(file, text.encode())
        return
    files = {f"{folder}/{name}": own for folder, found in collected().items() for name, own in found.items()}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in {"status.json": text, **files}.items():
            entry, data = tarfile.TarInfo(f"muster-report/{name}"), content.encode(errors="replace")
            entry.size, entry.mtime = len(data), status["time"]
            archive.addfile(entry, io.BytesIO(data))
    _write(file, packed.getvalue())


def _write(file: Path, content: bytes) -> None:
    """A monitor may read it at any moment."""
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    draft.write_bytes(content)
    draft.replace(file)
