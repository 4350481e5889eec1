"""Holds the CNI configs that the role writes to the plugins that the host will have."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Collection, Iterator

from .._agent import layout
from .._agent.model import Facts
from .._spelling import slip_of
from .parts import File, ServiceChange
from .reading import Findings


def _plugin_types(text: str) -> Iterator[object]:
    """None stands for a plugin with no type."""
    config = json.loads(text)
    for plugin in config.get("plugins") or [config]:
        yield plugin.get("type")
        yield from filter(None, [(plugin.get("ipam") or {}).get("type")])


def check(change: ServiceChange, files: Collection[File], facts: Facts, option: str, findings: Findings) -> None:
    """A DaemonSet may bring a plugin later, so only a name that is plainly misspelt is refused."""
    paths = {*facts.files, *(file.path for file in files)} - set(change.remove)
    plugins = {posixpath.basename(path) for path in paths if posixpath.dirname(path) == layout.CNI_BIN}
    for file in files:
        name = posixpath.basename(file.path)
        is_config = posixpath.dirname(file.path) == layout.CNI_CONFIG and name.endswith((".conf", ".conflist", ".json"))
        if not is_config or not isinstance(file.content, str):
            continue
        try:
            types = list(_plugin_types(file.content))
        except (ValueError, TypeError, AttributeError):
            findings.warnings.append(f"{option}: {name} is not a CNI config in JSON, so no pod may start. Correct it.")
            continue
        for kind in (kind for kind in types if str(kind) not in plugins):
            if not kind:
                findings.warnings.append(f"{option}: a plugin in {name} has no type, so no pod will start. Add it.")
            elif file in change.write and (meant := slip_of(str(kind), sorted(plugins))):
                findings.problems.append(
                    f"{option}: the host will have no CNI plugin '{kind}'. Did you mean '{meant}'?"
                )
            else:
                findings.warnings.append(
                    f"{option}: {name} uses the CNI plugin '{kind}', which the host will not have unless a DaemonSet "
                    "brings it. Add it to kubelet_cni_packages, or correct the name."
                )
