"""Carries out the steps that contact no host."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ..._agent import layout
from ..._clients.kubernetes import ApiError, Cluster, Object, path
from ..._clock import Deadline
from ..._cluster.nodes import in_parallel
from ..._errors import MusterError
from ..._host import discovery
from ..._host.registration import Registration
from ..._module import Reporter, Result
from ..._pool.options.spec import PoolSpec
from ..in_cluster import records, restored, rotating
from ..in_cluster.users import Users
from ..operations.restore import Stopped
from ..operations.rotate import Rotate
from ..planning import steps
from .host_plan import CRI_SOCKET, HostWork
from .run import ClusterRun
from .turns import TIME_ON_HOSTS


def take(run: ClusterRun, number: int, declared_pool: Callable[[str], PoolSpec | None]) -> Result:
    step = run.state.round.read().plan.steps[number]
    if isinstance(step, steps.Register):
        for host in step.members:
            _register(run.cluster, run.state.work[host], run.report)
    elif isinstance(step, steps.BeginUpgrade):
        records.note(run.cluster, step.entries)
    elif isinstance(step, steps.RewriteAll):
        run.report.progress(f"Secrets that are written anew: {_rewrite_secrets(run.cluster)}")
    elif isinstance(step, steps.CorrectRecords) and isinstance(run.operation.cluster, Stopped):
        restored.correct_records(run.cluster, run.operation.cluster, declared_pool, run.report)
    elif isinstance(step, steps.RemoveKubeconfig):
        run.declaration.kubeconfig.unlink(missing_ok=True)
    elif isinstance(run.operation, Rotate) and run.operation.rotation:
        _rotate(run, step, run.operation.rotation["number"])
    else:
        raise AssertionError(f"{step} is not a step for the controller")
    return {"changed": True}


def _rotate(run: ClusterRun, step: steps.Step, number: int) -> None:
    cluster = run.operation.cluster
    if isinstance(step, steps.PublishAuthorities):
        rotating.publish(run.cluster, step.authorities)
    elif isinstance(step, steps.RenewClients):
        Users(run).ensure()
        rotating.renew_clients(
            run.cluster, number, cluster.policy.drain, run.report, lambda: run.lease.renew(TIME_ON_HOSTS)
        )
    elif isinstance(step, steps.NoteMoved):
        rotating.note(run.cluster, moved=str(number))
    elif isinstance(step, steps.ForgetOldAuthorities) and (view := cluster.lead.observation):
        front_proxy = view["certificates"][f"{layout.PKI}/front-proxy-ca.crt"]
        rotating.forget_the_old_authorities(run.cluster, cluster.lead.ca, f"{front_proxy}\n")
        Users(run).ensure()
    else:
        raise AssertionError(f"{step} is not a step of a rotation")


def _register(cluster: Cluster, work: HostWork, report: Reporter) -> None:
    context, name = work.context, work.context.facts.node_name
    if not any(cluster.find(path("nodes", name)) for _ in Deadline(context.spec.timeout).attempts(longest=0.5)):
        raise MusterError(f"{work.change.host.host} has not registered its Node. See journalctl -u kubelet there.")
    cluster.patch(path("nodes", name), {"metadata": {"annotations": {CRI_SOCKET: context.spec.endpoint}}})
    Registration(replace(context, cluster=discovery.view(cluster, name)), work.node, report.warnings).carry_out(cluster)


def _rewrite_secrets(cluster: Cluster) -> int:
    """An API server writes back whatever it had to read with another provider than its first."""

    def rewrite(secret: Object) -> None:
        try:
            cluster.replace(
                path("secrets", secret["metadata"]["name"], namespace=secret["metadata"]["namespace"]), secret
            )
        except ApiError as error:
            # Whoever changed it meanwhile has had it encrypted.
            if error.status not in (404, 409):
                raise

    return sum(len(in_parallel(rewrite, page["items"])) for page in cluster.pages(path("secrets"), {"limit": 50}))
