"""The cluster that the roles and playbooks talk to."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

from ..module_utils import _certificates as certificates
from ..module_utils import _values as values
from ..module_utils._clients.credentials.kubeconfig import FROM_VARIABLES, VARIABLES, resolve_access
from ..module_utils._clients.credentials.sensitive import inline_secrets
from ..module_utils._clients.kubernetes import FORESEEN
from ..module_utils._control_plane.config.spec import default_kubeconfig
from ..module_utils._control_plane.config.table import cluster_name
from ..module_utils._control_plane.execution.run import ClusterRun
from ..module_utils._errors import InputError
from ..module_utils._module import Reporter
from ..module_utils._secrets import Secrets
from ._paths import place_for, with_located_credentials
from ._run_files import SealedFile, cluster_state, run_state


def named_cluster(variable: Callable[[str], Any], task_vars: Mapping[str, Any]) -> dict[str, Any]:
    """muster_kubeconfig and muster_context, over the K8S_AUTH_* variables. The token is not among them."""
    options = {option: os.environ.get(name) for option, name in VARIABLES.items() if option != "api_key"}
    named = {"kubeconfig": named_kubeconfig(variable, task_vars), "context": variable("muster_context")}
    options.update({option: value for option, value in named.items() if value})
    return with_located_credentials(options, task_vars)


def named_kubeconfig(variable: Callable[[str], Any], task_vars: Mapping[str, Any]) -> Any:
    """With a muster_cluster and no muster_kubeconfig, it is that cluster's own, never the one that kubectl uses."""
    if kubeconfig := variable("muster_kubeconfig"):
        declaration = cluster_state().declaration
        if isinstance(kubeconfig, str) and declaration.exists():
            # The file may not be there, and then a relative path would not be found.
            place = place_for(os.path.expandvars(kubeconfig), task_vars)
            return str(place) if place == declaration.read().kubeconfig else kubeconfig
        return kubeconfig
    if declared := values.mapping(variable("muster_cluster"), "muster_cluster"):
        name = cluster_name(declared.get("name") or "", "muster_cluster.name")
        return str(place_for(default_kubeconfig(name), task_vars))
    return None


def kubeconfig_in_use(named: Any) -> Any:
    """--check and status write no kubeconfig. Where they need a new one, it stands in for the cluster's file."""
    state = cluster_state()
    unsaved = SealedFile(state.unsaved_kubeconfig).read()
    return unsaved if unsaved and named == str(state.declaration.read().kubeconfig) else named


def connection_options(cluster: Mapping[str, Any], secrets: Secrets) -> dict[str, Any]:
    """What a module would be given."""
    options = {**cluster, "api_key": os.environ.get(VARIABLES["api_key"]), FROM_VARIABLES: True}
    options["kubeconfig"] = kubeconfig_in_use(options["kubeconfig"])
    secrets.add(options["api_key"], *inline_secrets(options))
    foreseen = cluster_state().foreseen
    return {**options, FORESEEN: foreseen.read()} if foreseen.exists() else options


def cluster_run(report: Reporter) -> ClusterRun:
    state = cluster_state()
    declaration, unsaved = state.declaration.read(), SealedFile(state.unsaved_kubeconfig)
    connection = {**connection_options(declaration.cluster, report.secrets), FORESEEN: None}
    return ClusterRun(state, run_state(), declaration, connection, unsaved, report)


def cluster_of_a_machine(
    variable: Callable[[str], Any], task_vars: Mapping[str, Any], pools: Mapping[str, Any]
) -> dict[str, Any]:
    """A pool's machine joins the pools' cluster. It may name another way there, but not another cluster."""
    own = named_cluster(lambda name: variable(name) or pools.get(name.removeprefix("muster_")), task_vars)
    if own != pools:
        ours, theirs = (resolve_access({**cluster, FROM_VARIABLES: True}) for cluster in (own, pools))
        mine, pools_own = (set(certificates.blocks(access.ca or "")) for access in (ours, theirs))
        if ours.server != theirs.server and mine and pools_own and not mine & pools_own:
            raise InputError(
                "muster_kubeconfig" if own["kubeconfig"] != pools["kubeconfig"] else "muster_context",
                f"this host's leads to {ours.server}, and the pools are in another cluster, at {theirs.server}. "
                "Set it once, in group_vars/all.",
            )
    return own
