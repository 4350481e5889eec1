"""The add-ons of muster_cluster, each through the module `addon`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..._addon.chart import helm
from ..._addon.manifest.sources import read_manifest
from ..._addon.spec import Chart, Manifest
from ..._addon.task import ensure
from ..._clients.kubernetes import Cluster
from ..._errors import InputError, MusterError
from ..._host.sources import is_url
from ..._module import Reporter, Result
from ..config.spec import Addon


@contextlib.contextmanager
def _naming(addon: Addon) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{addon.option}.{error.option}", error.problem) from None
    except MusterError as error:
        raise MusterError(f"{addon.option}: {error}", changed=bool(error.result.get("changed"))) from None


def check(addons: Iterable[Addon]) -> None:
    """Refuses what can be refused with no cluster and no network."""
    for addon in addons:
        with _naming(addon):
            source = addon.spec.source
            if isinstance(source, Chart):
                helm.find_program()
                if source.is_local:
                    helm.local_path(source)
            elif isinstance(source, Manifest) and not is_url(source.location):
                read_manifest(source, addon.spec.timeout)


def apply(cluster: Cluster, addons: Iterable[Addon], check_mode: bool, report: Reporter, *, wait: bool) -> Result:
    """In order. With `wait`, each is ready before the next, unless it says not to wait."""
    changed, diff = False, list[object]()
    for addon in addons:
        with _naming(addon):
            result = ensure(cluster, replace(addon.spec, wait=wait and addon.spec.wait), check_mode, report)
        if result["changed"]:
            count = sum(each["action"] not in ("unchanged", "kept") for each in result["objects"])
            report.progress(
                f"Add-on '{addon.spec.name}': {count} objects {'would change' if check_mode else 'changed'}"
            )
        changed, diff = changed or result["changed"], [*diff, *result["diff"]]
    return {"changed": changed, "diff": diff}
