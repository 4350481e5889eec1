"""What the control_plane role's actions on a host share."""

from __future__ import annotations

import json
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

from ...module_utils._agent import layout
from ...module_utils._agent.control_plane.request import MemberRequest
from ...module_utils._agent.model import Facts, FactsRequest, HostChange
from ...module_utils._clients.kubernetes import Cluster
from ...module_utils._control_plane.config.kubeadm_config import encryption_of
from ...module_utils._control_plane.hosts.host_plan import HostPlanner
from ...module_utils._control_plane.hosts.work import HostWork
from ...module_utils._control_plane.rounds.roster import Candidate
from ...module_utils._control_plane.state import ClusterState, Declaration, Design
from ...module_utils._host.containerd.spec import ContainerdSpec
from ...module_utils._host.kubelet.spec import REMOVED_VARIABLES, KubeletSpec
from ...module_utils._host.reading import Findings
from ...module_utils._module import Result
from .._action import end_with_parent
from .._connection import connection_options
from .._run_files import SealedFile, cluster_state
from .action import NodeAction, blobs_of
from .supplies import ControllerSupplies
from .templates import render


class ControlPlaneAction(NodeAction):
    """A step that is not due for a host does not contact it."""

    #: The steps of which none begins once one has failed on any host.
    CHANGING: tuple[str, ...] = ()

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> Result:
        end_with_parent()
        self.state: ClusterState = cluster_state()
        if self._task.args["step"] not in self.CHANGING:
            return super().run(tmp, task_vars)
        if self.state.round.read().stopped:
            return {"changed": False}
        result: Result = {"failed": True}
        try:
            result = super().run(tmp, task_vars)
        finally:
            if result.get("failed"):
                with self.state.round.edit() as this_round:
                    this_round.stopped = True
        return result

    def fails_when_unreachable(self) -> bool:
        return True

    @cached_property
    def declaration(self) -> Declaration:
        return self.state.declaration.read()

    @cached_property
    def design(self) -> Design:
        return self.state.design.read()

    @property
    def seen(self) -> Candidate:
        return self.state.candidates.get(self.host) or Candidate(self.host)

    @property
    def work(self) -> HostWork:
        return self.state.work[self.host]

    @cached_property
    def specs(self) -> tuple[KubeletSpec, ContainerdSpec]:
        variables = {**self.role_variables("kubelet", *REMOVED_VARIABLES), **self.role_variables("containerd")}
        return KubeletSpec.parse(variables, {}), ContainerdSpec.parse(variables)

    @property
    def supplies(self) -> ControllerSupplies:
        return ControllerSupplies(self.task_vars, self.report.warn)

    @property
    def keys(self) -> dict[str, str]:
        """The files that the hosts share, if this round has fetched them."""
        return SealedFile(self.state.keys).read()

    def keep_keys(self, texts: dict[str, str]) -> None:
        SealedFile(self.state.keys).write(texts)

    def request(self, step: str, **arguments: Any) -> MemberRequest:
        request = self.design.request(step, self.declaration, self.seen, **arguments)
        if self.host not in self.state.work:
            return request
        return replace(
            request, documents=self.work.documents, files={} if self.design.stage.is_held else self.design.kubeadm.files
        )

    def with_kubeadm(self, request: MemberRequest) -> MemberRequest:
        kubeadm = self.work.kubeadm
        if not (kubeadm and self.work.lacks_kubeadm):
            return request
        return replace(request, kubeadm=kubeadm.digest, change=asdict(HostChange(staging=self.send([kubeadm]))))

    def ask(self, request: MemberRequest) -> dict[str, Any]:
        reply = dict(json.loads(self.call("internal_control_plane", request)["reply"]))
        for notice in reply.get("notices", []):
            self.report.warn(notice)
        return reply

    def look_again(self) -> Facts:
        spec = self.specs[0]
        bound = [spec.settings.get(key) for key in ("address", "healthzBindAddress")]
        files = [path for path in (spec.client_ca_file, *(spec.tls_files or ())) if path and path.startswith("/")]
        return self.look(
            FactsRequest(
                node_name=spec.hostname,
                endpoint=spec.endpoint,
                watch=files,
                addresses=[*spec.node_ips, *filter(None, bound)],
                etcd_data=self.declaration.spec.etcd_data,
            )
        )

    def planner(self, findings: Findings) -> HostPlanner:
        lead = self.state.candidates[self.design.roster.lead]
        return HostPlanner(self.design, self.seen, lead, *self.specs, self.supplies, render, findings)

    def plan(self, facts: Facts, ca: str | None, findings: Findings) -> HostWork:
        options = connection_options(self.declaration.cluster, self.report.secrets)
        return self.planner(findings).plan(
            facts,
            ca,
            Cluster.connect(options) if self.design.answers else None,
            renewed=self.host in self.state.progress.read().renewed,
            any_serves=self.state.candidates[self.design.roster.lead].serves,
        )

    def plan_again_if_needed(self) -> HostWork:
        """containerd's config depends on the release that the package brought, and the kubelet's files on the CA."""
        if self.work.node.packages:
            return self.plan_again()
        return self.work if self.design.ca else self.plan_again(self.work.context.facts)

    def plan_again(self, facts: Facts | None = None) -> HostWork:
        """From a fresh look at the host, unless `facts` are given."""
        work, findings = self.work, Findings()
        facts = replace(
            facts or self.look_again(), membership=work.membership, has_etcd_data=work.context.facts.has_etcd_data
        )
        planned = self.plan(facts, self.design.ca or self.keys[layout.CA], findings)
        findings.stop_at_problems()
        self.state.work[self.host] = work = replace(work, context=planned.context, node=planned.node)
        return work

    def prepare(self, *, renews: bool, ready: dict[str, list[str]] | None = None, keep_failure: bool = False) -> Result:
        """Gives the host its certificates, its kubelet and the images of its static pods.

        `ready` is for the quorum check, and None where there is no quorum to keep.
        """
        design, work, keys = self.design, self.plan_again_if_needed(), self.keys
        kubeadm = work.kubeadm if work.lacks_kubeadm and (design.ca or self.host != design.roster.lead) else None
        change = self.host_change(
            work.node,
            [blob.digest for blob in blobs_of(work.node)],
            timeout=work.context.spec.timeout,
            await_confirmation=not work.is_new,
            keep_failure=keep_failure,
        )
        blobs = [blob for blob in blobs_of(work.node) if blob.digest not in work.context.facts.staged]
        takes_the_key = design.stage.encryption == "read" and encryption_of(self.seen.applied) == "off"
        request = self.request(
            "prepare",
            shared=keys if work.is_new else {},
            encryption_key=keys[layout.ENCRYPTION] if takes_the_key else "",
            renews=renews,
            changes_node=bool(work.node.reasons),
            pauses=work.pauses and ready is not None,
            ready=ready,
            pulls=work.is_new or work.anew,
            unproven=design.stage.has_api or bool(self.declaration.spec.control_plane.policy.hooks),
            restoring=bool(self.declaration.archive) and not self.state.progress.read().restored,
        )
        staging = self.send([*blobs, *filter(None, [kubeadm])])
        self.ask(
            replace(
                request, change=asdict(replace(change, staging=staging)), kubeadm=kubeadm.digest if kubeadm else None
            )
        )
        return {"changed": True, "reasons": work.changes, "diff": self.diff(work)}

    def change_static_pods(self, ready: dict[str, list[str]] | None) -> None:
        """`ready` is for the quorum check, which None leaves out."""
        stage, work = self.design.stage, self.work
        if work.due:
            with self.state.progress.edit() as progress:
                progress.renewed.add(self.host)
        if work.reasons:
            is_a_new_step = work.anew and bool(stage.release or stage.encryption or stage.etcd_tag)
            self.ask(self.request("change", anew=work.anew, is_a_new_step=is_a_new_step, ready=ready))

    def verify(self, *, pod: bool, new_node: bool = False) -> None:
        """Waits for the static pods, and with `pod` proves that another starts."""
        check = HostChange(goal="verify", timeout=self.work.context.spec.timeout, new_node=new_node)
        self.ask(replace(self.request("verify"), change=asdict(check) if pod else {}))

    def diff(self, work: HostWork) -> list[dict[str, str]]:
        before, after = (
            "".join(render("kubelet/config.yaml.j2", config=documents[kind]) for kind in sorted(documents))
            for documents in (work.membership["applied"] if work.membership else {}, work.documents)
        )
        header = "kubeadm's configuration"
        own = [{"before_header": header, "after_header": header, "before": before, "after": after}]
        return [*self.outcome(work.node, work.context.facts)["diff"], *(own if before != after else [])]
