"""Lets Python cache the bytecode of the collection's shared code.

Ansible's importer compiles each file of a collection anew in every run, which would take most of our part of a run
with nothing to do. This file is not sent to hosts.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path

_SHARED = (f"{__name__}.module_utils.", f"{__name__}.plugin_utils.")


class _SharedCodeFinder:
    """Hands those files to Python's own loader. Their folders, the plugins and all else are left to Ansible's."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if not (path and name.startswith(_SHARED)):
            return None
        file = Path(next(iter(path)), f"{name.rpartition('.')[2]}.py")
        return spec_from_file_location(name, file) if file.is_file() else None


sys.meta_path.insert(0, _SharedCodeFinder)
# What Ansible has loaded so far stays for the whole run, so the garbage collector need not walk it again and again.
gc.freeze()
