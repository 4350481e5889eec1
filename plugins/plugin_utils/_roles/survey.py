"""Gathers what a host's plan depends on, from the variables, the host and the cluster, and makes the plan."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...module_utils import _certificates as certificates
from ...module_utils._agent import layout
from ...module_utils._agent.model import Facts, FactsRequest, Probe
from ...module_utils._clients.credentials.kubeconfig import CONNECTION_OPTIONS, NoCredentials
from ...module_utils._clients.kubernetes import Cluster
from ...module_utils._cluster import built_record
from ...module_utils._cluster.built import PROXY_URL, BuiltCluster
from ...module_utils._control_plane.in_cluster import load_balancer
from ...module_utils._disruption import Disruption
from ...module_utils._errors import InputError
from ...module_utils._host import authorities, cluster_services, discovery, plan
from ...module_utils._host.containerd.spec import ContainerdSpec
from ...module_utils._host.context import HostContext
from ...module_utils._host.kubelet import credentials
from ...module_utils._host.kubelet.spec import KubeletSpec
from ...module_utils._host.model import HostPlan
from ...module_utils._host.parts import digest_of
from ...module_utils._host.reading import Findings
from ...module_utils._host.registration import Registration
from ...module_utils._host.supplies import Supplies
from .._run_files import cluster_state
from .templates import render


@dataclass
class Survey:
    findings: Findings = field(default_factory=Findings)
    facts: Facts | None = None
    context: HostContext | None = None
    plan: HostPlan = field(default_factory=HostPlan)
    #: What is to be done in the cluster, once the host is right.
    outstanding: list[str] = field(default_factory=list)

    @property
    def level(self) -> Disruption:
        return "quiet" if self.outstanding and self.plan.level == "none" else self.plan.level


@dataclass
class Surveyor:
    variables: Mapping[str, Any]
    pool: Mapping[str, Any]
    #: The controller's connection options.
    connection: Mapping[str, Any]
    supplies: Supplies
    look: Callable[[FactsRequest], Facts]
    #: The pool has not drained yet, and wants to know whether it must.
    for_pool: bool = False
    survey: Survey = field(default_factory=Survey)

    def run(self) -> Survey:
        with self.survey.findings.collected():
            self._fill(self.survey)
        return self.survey

    def _fill(self, survey: Survey) -> None:
        findings, spec, containerd = survey.findings, None, None
        with findings.collected():
            spec = KubeletSpec.parse(self.variables, self.pool)
        with findings.collected():
            containerd = ContainerdSpec.parse(self.variables)
        cluster, server, ca, built, signer = None, None, None, None, ""
        with findings.collected():
            if spec and not spec.standalone:
                cluster, server, ca = self._reach(spec)
                built = built_record.find(cluster) if cluster and spec.state == "present" else None
            if cluster and built and not spec.ca_cert:
                published = authorities.of(discovery.rotation_record(cluster))
                ca, signer = published.trusted or ca, published.signer
        if findings.problems or spec is None or containerd is None:
            # A pool still needs to know which node this is.
            survey.facts = self.look(FactsRequest(node_name=spec.hostname if spec else None)) if self.for_pool else None
            return
        survey.facts = facts = self.look(self._facts_request(spec, server, ca, built))
        spec = replace(spec, allow_upgrade=spec.allow_upgrade or self.for_pool)
        context = HostContext(spec, containerd, facts, time.time(), server, ca, by_pool=bool(self.pool), signer=signer)
        if cluster and (spec.state == "present" or not self.pool):
            context = replace(context, cluster=discovery.view(cluster, facts.node_name))
        if context.notes.get("pool") and context.node and not self.pool:
            context = replace(context, spec=KubeletSpec.parse(self.variables, context.notes["pool"]))
        if spec.state == "present" and not spec.standalone:
            context = _with_server(cluster_services.in_built_cluster(context, built, findings))
            context = discovery.with_network(context, cluster)
        survey.context = context
        survey.plan = plan.for_kubelet(context, self.supplies, render, findings)
        findings.problems += _joining_problems(context, survey.plan, cluster)
        if cluster and built and survey.plan.level == "join":
            findings.problems += load_balancer.conflicts(cluster, _declared_load_balancer(), facts.networks)
        if not findings.problems:
            registration = Registration(context, survey.plan, findings.warnings)
            survey.outstanding = registration.outstanding(cluster if context.cluster else None)

    def _reach(self, spec: KubeletSpec) -> tuple[Cluster | None, str | None, str | None]:
        """The controller's way into the cluster, and the server and CA for the host."""
        ca = None
        if spec.ca_cert and not credentials.on_host(spec.ca_cert, self.supplies):
            ca = credentials.authority(spec.ca_cert, "kubelet_ca_cert", self.supplies)
        named = any(self.connection[option] for option in CONNECTION_OPTIONS)
        try:
            cluster = Cluster.connect(self.connection) if named or _has_ambient_cluster() else None
        except NoCredentials:
            cluster = None
        own = certificates.blocks(cluster.access.ca or "") if cluster else []
        if cluster and spec.api_server and ca and not named and not set(own) & set(certificates.blocks(ca)):
            # Whatever kubectl happens to point at is not the cluster that the variables name.
            cluster = None
        if cluster is None:
            return None, spec.api_server, ca
        return cluster, spec.api_server or cluster.access.server, ca if spec.ca_cert else "".join(own) or None

    def _facts_request(
        self, spec: KubeletSpec, server: str | None, ca: str | None, built: BuiltCluster | None
    ) -> FactsRequest:
        probe = None
        if server and spec.state == "present":
            cert, key = credentials.client_paths(spec, self.supplies)
            probe = Probe(server=server, cert_file=cert, key_file=key)
            probe.update({"ca": ca} if ca else {"ca_file": spec.ca_cert or layout.CA})
            if built and not spec.api_server:
                probe.update({"server": PROXY_URL, "other_servers": built.urls})
        bound = [spec.settings.get(key) for key in ("address", "healthzBindAddress")]
        return FactsRequest(
            node_name=spec.hostname,
            probe=probe,
            endpoint=spec.endpoint,
            watch=credentials.host_files(spec, self.supplies),
            addresses=[*spec.node_ips, *filter(None, bound)],
        )


def _has_ambient_cluster() -> bool:
    """KUBECONFIG=/dev/null is the usual way to say that there is none."""
    return os.environ.get("KUBECONFIG") != os.devnull


def _with_server(context: HostContext) -> HostContext:
    """A node that has joined needs to be told nothing."""
    known = context.notes.get("probe") or {}
    server = context.server or known.get("server")
    ca = context.ca or (None if context.spec.ca_cert else context.facts.certificates.get(layout.CA))
    if not server:
        raise InputError(
            "muster_kubeconfig",
            "is not set, so there is no cluster to join. Set it, or kubelet_api_server, "
            "kubelet_ca_cert and kubelet_bootstrap_token.",
        )
    if not ca and not context.spec.ca_cert:
        raise InputError("kubelet_ca_cert", "is not set, and no kubeconfig holds the cluster's CA. Set it.")
    return replace(context, server=server, ca=ca and "".join(certificates.blocks(ca)))


def _declared_load_balancer() -> load_balancer.Declared:
    """Only if this run applies it. Otherwise the addresses that count are those of the one that runs."""
    stored = cluster_state().declaration
    declaration = stored.read() if stored.exists() else None
    return declaration.spec.built_in.get("load_balancer") if declaration and declaration.scope.builds else None


def _joining_problems(context: HostContext, wanted: HostPlan, cluster: Cluster | None) -> list[str]:
    spec = context.spec
    mints = wanted.bootstrap and not spec.bootstrap_token
    if cluster is None:
        lacking = (
            "kubelet_bootstrap_token: the node needs one, and no kubeconfig can mint it. Set it, or muster_kubeconfig."
        )
        return [lacking] if mints and "error" not in context.facts.api else []
    registers = wanted.level == "join" and spec.register_node
    return discovery.joining_problems(cluster, context.facts, registers=registers, mints=mints)


def claim(directory: Path, survey: Survey, host: str) -> None:
    """Hosts that join in one run cannot see each other in the cluster yet, so they check here."""
    if not (survey.context and survey.facts) or survey.context.spec.standalone:
        return
    for what, value in (("node name", survey.facts.node_name), ("machine id", survey.facts.machine_id)):
        file = directory / f"claim-{digest_of([what, value])}"
        if survey.plan.goal == "absent":
            file.unlink(missing_ok=True)
        elif survey.plan.level == "join" and value:
            try:
                file.symlink_to(json.dumps(host))
            except FileExistsError:
                if (other := json.loads(os.readlink(file))) != host:
                    survey.findings.problems.append(
                        f"This host and {other} have the same {what} ({value}). Give each machine its own."
                    )
