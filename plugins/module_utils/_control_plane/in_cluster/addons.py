"""The add-ons of muster_cluster, each through the module `addon`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from ..._addon.chart import helm
from ..._addon.manifest.sources import read_manifest
from ..._addon.spec import AddonSpec, Chart, Manifest
from ..._addon.task import ensure
from ..._clients.kubernetes import Cluster
from ..._cluster.unprovided import POLICY_WARNING
from ..._errors import InputError, MusterError
from ..._host.parts import Render
from ..._host.sources import is_url
from ..._job.options.table import HELPER_IMAGE
from ..._module import Reporter, Result
from ..._reports import Planned
from ..config.built_in_addons import BUILT_IN, NETWORK_POLICY
from ..config.spec import OPTION, Addon
from ..operations.base import Operation


def built_in(operation: Operation, render: Render, directory: Path) -> Iterator[Addon]:
    """What the cluster's own options stand for. Their manifests are written into the directory."""
    cluster, spec = operation.cluster, operation.cluster.spec

    def addon(name: str, namespace: str, option: str, value: object, *, is_wanted: bool) -> Addon:
        file, shared = directory / f"{name}.yml", {"repository": spec.image_repository, "helper_image": HELPER_IMAGE}
        if is_wanted:
            template = f"control_plane/{option.replace('.', '_')}.yml.j2"
            file.write_text(render(template, value=value, namespace=namespace, warning=POLICY_WARNING, **shared))
        source = {"manifest": str(file)} if is_wanted else {"state": "absent"}
        return Addon(AddonSpec.parse({"name": name, "namespace": namespace, **source}), False, f"{OPTION}.{option}")

    # The hosts remember this choice, so a run that leaves them alone leaves it too.
    if operation.plans_hosts:
        policy, is_ours = cluster.fixed.get("policy"), cluster.built.provider != "addon"
        if is_ours or policy is not None:
            yield addon(NETWORK_POLICY, "kube-system", "network.policy", policy, is_wanted=is_ours or bool(policy))
    for key, value in spec.built_in.items():
        yield addon(BUILT_IN[key].addon, BUILT_IN[key].namespace, key, value, is_wanted=bool(value))


@contextlib.contextmanager
def _naming(addon: Addon) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{addon.option}.{error.option}", error.problem) from None
    except MusterError as error:
        raise MusterError(f"{addon.option}: {error}", changed=bool(error.result.get("changed"))) from None


def check(addons: Iterable[Addon], *, needs_helm: bool = True) -> None:
    """Refuses what can be refused with no cluster and no network."""
    for addon in addons:
        with _naming(addon):
            source = addon.spec.source
            if isinstance(source, Chart):
                if needs_helm:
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
            report.plan.append(Planned(f"add-on {addon.spec.name}", "apply" if addon.spec.source else "remove"))
            report.progress(
                f"Add-on '{addon.spec.name}': {count} objects {'would change' if check_mode else 'changed'}"
            )
        changed, diff = changed or result["changed"], [*diff, *result["diff"]]
    return {"changed": changed, "diff": diff}
