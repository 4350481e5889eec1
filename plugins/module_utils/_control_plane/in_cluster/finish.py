"""Done means that it works: the nodes are Ready, each new one passes the checks, and the add-ons are there."""

from __future__ import annotations

from collections.abc import Collection

from ..._clients.kubernetes import Cluster, path
from ..._clock import Deadline
from ..._cluster.nodes import edit_nodes, find_nodes, list_nodes
from ..._cluster.records import Records
from ..._errors import MusterError
from ..._host.checks import PASSED
from ..._host.parts import Render
from ..._labels import CONTROL_PLANE_LABEL, SYSTEM_ADDONS
from ..._module import Result
from ..._pool.model import Node
from ..._reports import Planned
from ..._run.health import recorded_addons
from ..._values import listed
from .. import kubeconfig
from ..config.built_in_addons import NETWORK_POLICY
from ..config.spec import OPTION
from ..execution.run import ClusterRun
from . import addons, coredns, kube_proxy
from .coredns import READY_TIMEOUT
from .users import Users


def apply_early_addons(run: ClusterRun) -> Result:
    """Not waited for: a pod network may need the pools' nodes, as they need it."""
    early = [addon for addon in run.declaration.spec.addons if addon.before_pools]
    if not (early and run.declaration.scope.builds) or run.state.awaits_building or run.state.is_gone:
        return {}
    return addons.apply(run.cluster, early, run.declaration.check_mode, run.report, wait=False)


def await_nodes(run: ClusterRun) -> Result:
    """Also notes which hosts have yet to pass the checks."""
    state, operation = run.state, run.operation
    if state.is_gone:
        return {}
    if run.declaration.check_mode:
        # In a real run of `site`, the pools would have cleared it.
        if (obstacle := state.progress.read().obstacle) and not run.declaration.scope.with_pools:
            raise MusterError(f"A real run would stop. {obstacle}")
        return {}
    spec = operation.cluster.spec
    if obstacle := state.progress.read().obstacle or state.progress.read().failure:
        raise MusterError(obstacle)
    early = [addon for addon in spec.addons if addon.before_pools]
    result = addons.apply(run.cluster, early, False, run.report, wait=True)
    result["changed"] |= kube_proxy.follow_the_cluster(run.cluster, spec, run.report)
    members = {host: operation.cluster.hosts[host].node_name for host in operation.planned_hosts}
    nodes = list_nodes(run.cluster)
    new = [name for name in members.values() if name in nodes and PASSED not in nodes[name].annotations]
    if spec.network.provider == "addon" and not early and not all(nodes[name].ready for name in new):
        run.report.warn("The nodes will not be Ready until a pod network runs. Declare one in muster_cluster.addons.")
        return result
    nodes.update(_await_ready(run.cluster, new))
    # An adopted cluster's DNS and pod network are its owner's, and were there before us.
    if operation.cluster.adopted:
        return result
    kube_proxy.await_pods(run.cluster, READY_TIMEOUT)
    coredns.await_a_pod(run.cluster, nodes, operation.lost_addresses)
    by_key = {host.lower(): host for host in run.declaration.visible}
    pooled = {
        key: member.node for record in Records(run.cluster).own.values() for key, member in record.members.items()
    }
    hosts = {**{by_key[key]: name for key, name in pooled.items() if key in by_key}, **members}
    with state.progress.edit() as progress:
        progress.unproven = {
            host: name
            for host, name in hosts.items()
            if name in nodes and nodes[name].ready and PASSED not in nodes[name].annotations
        }
        progress.plays["unproven"] = list(progress.unproven)
    return result


def _await_ready(cluster: Cluster, names: Collection[str]) -> dict[str, Node]:
    waiting: list[Node] = []
    for _attempt in Deadline(READY_TIMEOUT).attempts(longest=0.5):
        nodes = find_nodes(cluster, names)
        if not (waiting := [node for node in nodes.values() if not node.ready]):
            return nodes
    raise MusterError(
        f"After {READY_TIMEOUT} s, {listed(node.name for node in waiting)} is not Ready: {waiting[0].complaint}"
    )


def apply_addons(run: ClusterRun, render: Render) -> Result:
    """Last comes the kubeconfig's server, since an add-on may be what answers there."""
    if run.state.is_gone:
        return {}
    cluster, declared = run.operation.cluster, run.declaration
    every = [*addons.built_in(run.operation, render, run.state.directory), *cluster.spec.addons]
    if run.state.awaits_building:
        for addon in (addon for addon in every if addon.spec.source):
            run.report.plan.append(Planned(f"add-on {addon.spec.name}", "apply"))
            run.report.progress(f"Add-on '{addon.spec.name}' would be applied")
        return {"changed": bool(every)}
    if proven := run.state.progress.read().unproven:
        patch = {"metadata": {"annotations": {PASSED: "true"}}}
        nodes = find_nodes(run.cluster, proven.values()).values()
        edit_nodes(run.cluster, nodes, lambda node: {} if PASSED in node.annotations else patch)
        run.report.progress(f"Ready, and passing the checks: {listed(sorted(proven))}")
    members = [cluster.hosts[host].node_name for host in run.operation.planned_hosts]
    moved = not cluster.adopted and coredns.spread(run.cluster, members, declared.check_mode, run.report)
    late, has_pools = (
        [each for each in every if not each.before_pools],
        declared.scope.with_pools and declared.has_pools,
    )
    anywhere = [each for each in late if each.spec.name == NETWORK_POLICY]
    if late != anywhere and not (cluster.spec.control_plane.schedulable or has_pools or _has_workers(run.cluster)):
        run.report.warn("The add-ons are not applied yet, because no node takes pods. Run muster.kube.site.")
        late = anywhere
    result = addons.apply(run.cluster, late, declared.check_mode, run.report, wait=True)
    known = {*(each.spec.name for each in every), *SYSTEM_ADDONS, NETWORK_POLICY}
    run.report.left_alone(OPTION, (f"the add-on {name}" for name in recorded_addons(run.cluster) if name not in known))
    pointed = not declared.check_mode and kubeconfig.insist_on_the_endpoint(run)
    # Last, since an add-on may make their roles and namespaces.
    users = Users(run).ensure()
    return {
        "changed": moved or pointed or result["changed"] or users["changed"],
        "diff": result["diff"] + users["diff"],
    }


def _has_workers(cluster: Cluster) -> bool:
    return bool(cluster.get(path("nodes"), {"labelSelector": f"!{CONTROL_PLANE_LABEL}", "limit": 1})["items"])
