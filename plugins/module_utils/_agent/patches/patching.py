"""The steps of a patch on a host, and installing what it lacks."""

from __future__ import annotations

import os
from typing import Any

from ..._errors import MusterError
from . import packages, reboots
from .packages import PackageRequest

_SERVICES_TIMEOUT = 300


def carry_out(request: PackageRequest) -> dict[str, Any]:
    if request.step == "install":
        return _install(list(request.packages))
    steps = {"survey": _survey, "download": _download, "prepare": _prepare, "check": _check, "started": _started}
    try:
        found = steps[request.step](request) if request.step in steps else {}
    except OSError as error:
        raise MusterError(f"{error.filename or 'The host'}: {error.strerror}.") from None
    return {**found, "reboot": reboots.need(os.uname().release), "boot_id": reboots.boot_id()}


def _install(names: list[str]) -> dict[str, Any]:
    try:
        packages.manager().install(names)
    except MusterError as error:
        raise MusterError(
            f"The host lacks {', '.join(names)}, and cannot install that: {' '.join(str(error).split()).rstrip('.')}. "
            "Mend its package sources, or install that yourself, then run again."
        ) from None
    return {}


def _survey(request: PackageRequest) -> dict[str, Any]:
    manager = packages.manager()
    with manager.fresh_index(request):
        if request.packages == "security" and (why := manager.why_no_fixes_show()):
            raise MusterError(f"packages: security would never find a fix, since {why}. Set patching.packages: all")
        pending, kept_back = manager.pending(request), manager.kept_back(request)
        unknown = [] if isinstance(request.packages, str) or not request.packages else manager.unknown(request.packages)
    for name in sorted(set(pending) & set(request.excluded)):
        raise MusterError(f"Its updates would take {name} along, which a patch never moves. Hold that package.")
    return {"pending": pending, "kept_back": kept_back, "unknown": unknown}


def _download(request: PackageRequest) -> dict[str, Any]:
    packages.manager().download(request)
    return {}


def _prepare(request: PackageRequest) -> dict[str, Any]:
    manager = packages.manager()
    manager.prepare(request)
    return {"manager": manager.name}


def _check(request: PackageRequest) -> dict[str, Any]:
    """A host that was lost while it installed would otherwise seem to have succeeded."""
    manager = packages.manager()
    manager.finish()
    if left := manager.pending(request):
        raise MusterError(f"{', '.join(sorted(left)[:8])} did not get installed. See the log of {manager.name} there")
    return {}


def _started(_request: PackageRequest) -> dict[str, Any]:
    reboots.await_services(_SERVICES_TIMEOUT)
    return {}
