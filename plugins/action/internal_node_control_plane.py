"""The control_plane role's steps for one host. A step that is not due for it does not contact it."""

from __future__ import annotations

import json
import time
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

from ansible.errors import AnsibleConnectionFailure
from cryptography.fernet import Fernet

from ..module_utils._agent import layout
from ..module_utils._agent.control_plane.request import MemberRequest
from ..module_utils._agent.model import Facts, FactsRequest, HostChange
from ..module_utils._clients.kubernetes import Cluster
from ..module_utils._cluster.lock import Holder
from ..module_utils._control_plane import finish, host_checks, kubeconfig, publishing
from ..module_utils._control_plane.host_plan import HostPlanner
from ..module_utils._control_plane.roster import Candidate
from ..module_utils._control_plane.state import Declaration, Design
from ..module_utils._control_plane.work import HostWork
from ..module_utils._errors import MusterError
from ..module_utils._host.containerd.spec import ContainerdSpec
from ..module_utils._host.kubelet.spec import REMOVED_VARIABLES, KubeletSpec
from ..module_utils._host.reading import Findings
from ..module_utils._module import Result
from ..plugin_utils._action import end_with_parent
from ..plugin_utils._connection import connection_options
from ..plugin_utils._roles.action import NodeAction, blobs_of
from ..plugin_utils._roles.supplies import ControllerSupplies
from ..plugin_utils._roles.templates import render
from ..plugin_utils._run_files import cluster_state

# Ansible loads this before it forks, so every task has the key, and no disk. A killed run leaves nothing readable.
_CIPHER = Fernet(Fernet.generate_key())
#: The steps that change a host. None of them begins once one has failed on any host.
_CHANGING = ("lock", "keys", "prepare", "first", "join", "serve", "change", "publish")


class ActionModule(NodeAction):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> Result:
        end_with_parent()
        self._state, host = cluster_state(), str((task_vars or {})["inventory_hostname"])
        if self._task.args["step"] not in _CHANGING:
            return super().run(tmp, task_vars)
        if host not in self._state.work or self._state.progress.read().stopped:
            return {"changed": False}
        result: Result = {"failed": True}
        try:
            result = super().run(tmp, task_vars)
        finally:
            if result.get("failed"):
                with self._state.progress.edit() as progress:
                    progress.stopped = True
        return result

    def fails_when_unreachable(self) -> bool:
        return True

    def step_look(self) -> Result:
        """Reports, and never fails."""
        if self.host not in self._declaration.candidates:
            return {}
        findings = Findings()
        with findings.collected():
            try:
                facts = self._look()
                seen = Candidate(self.host, facts, "", self._specs[0].node_ips, facts.clock - time.time())
            except AnsibleConnectionFailure as error:
                seen = Candidate(self.host, unseen=" ".join(error.message.split())[-200:].rstrip("."))
            self._state.candidates[self.host] = seen
        self._state.problems[self.host] = findings.problems
        return {}

    def step_check(self) -> Result:
        """Makes the host's plan. It reports too, so that the next task can name the problems of all hosts at once."""
        roster = self._design.roster if self._state.design.exists() else None
        facts = self._state.candidates.get(self.host, Candidate(self.host)).facts
        if not (roster and facts and self.host in roster.members):
            return {"packages": []}
        findings, result = Findings(), Result(packages=[])
        with findings.collected():
            self._state.work[self.host] = work = self._plan(facts, self._design.ca, findings)
            findings.stop_at_problems()
            self._try(work, findings)
            result["packages"] = work.node.packages
            if self._task.check_mode and work.changes:
                result.update(changed=True, diff=self._diff(work))
        self._state.problems[self.host] = findings.problems
        for warning in findings.warnings:
            self.report.warn(f"{self.host}: {warning}")
        return result

    def _try(self, work: HostWork, findings: Findings) -> None:
        """What only the host can tell: whether kubeadm takes the configuration, and whom the host reaches."""
        design, candidates = self._design, self._state.candidates
        targets = host_checks.targets(design, self.host, [candidates[host] for host in design.roster.members])
        validates = self.host == design.roster.lead and host_checks.has_new_documents(work)
        if targets or validates:
            request = self._request("check", work, targets=targets)
            request = self._with_kubeadm(request, work) if validates else replace(request, documents={})
            findings.problems += host_checks.problems(design, targets, self._ask(request)["answering"])

    def step_lock(self) -> Result:
        facts, declaration = self._work.context.facts, self._declaration
        other = Holder.parse(facts.lock_holder or "")
        dead = declaration.force_unlock or (other and declaration.holder.outlived(other))
        membership = facts.membership
        as_seen = [membership and membership["ca"], facts.has_etcd_data, membership["applied"] if membership else {}]
        self._ask(self._request("lock", self._work, dead_holder=facts.lock_holder if dead else None, as_seen=as_seen))
        return {}

    def step_unlock(self) -> Result:
        if self.host in self._state.work:
            try:
                self._ask(MemberRequest("unlock", str(self._declaration.holder)))
            except AnsibleConnectionFailure:
                self.report.warn(f"{self.host} cannot be reached, so its lock is left to expire.")
        return {}

    def step_keys(self) -> Result:
        design, work = self._design, self._work
        if self.host != design.roster.lead or all(self._state.candidates[host].membership for host in self._state.work):
            return {}
        request = self._request("keys", work)
        shared = self._ask(request if design.ca else self._with_kubeadm(request, work))["shared"]
        self._state.keys.write(_CIPHER.encrypt(json.dumps(shared).encode()))
        return {"changed": not design.ca}

    def step_prepare(self) -> Result:
        """A new host serves nobody yet, so all of them are prepared side by side."""
        return self._prepare() if self._work.is_new else {}

    def step_first(self) -> Result:
        return self._start(etcd=True, first=True) if self.host == self._design.roster.first else {}

    def step_change(self) -> Result:
        """For a host that is in service. Its change is proven, or undone, before the next host's begins."""
        work = self._work
        if work.is_new or not work.changes:
            return {}
        result = self._prepare()
        if work.node.reasons:
            self._prove_node()
        if work.reasons or host_checks.has_new_documents(work):
            self._start(etcd=True, servers=True, restarts=True)
        return result

    def step_join(self) -> Result:
        return self._start(etcd=True) if self._work.is_new and self.host != self._design.roster.first else {}

    def step_serve(self) -> Result:
        return self._start(servers=True) if self._work.is_new else {}

    def step_publish(self) -> Result:
        design, declaration, work = self._design, self._declaration, self._work
        if self.host != design.roster.lead or not self._state.progress.read().publishes:
            return {}
        addons = publishing.wanted_addons(declaration.spec)
        reply = self._ask(
            self._request("publish", work, uploaded=design.kubeadm.uploaded(work.documents), addons=addons)
        )
        self._state.manifests.write(reply["manifests"])
        if kubeconfig.find(declaration) is None:
            kubeconfig.write(declaration.kubeconfig, kubeconfig.for_user(reply["kubeconfig"], declaration, design))
        return {"changed": True}

    def step_resolve(self) -> Result:
        progress, spec = self._state.progress.read(), self._declaration.spec
        if self.host in progress.unproven:
            name = f"kubernetes.default.svc.{spec.dns.domain}"
            arguments = {"servers": list(progress.dns_servers), "name": name, "timeout": finish.DNS_TIMEOUT}
            if silent := self._ask(MemberRequest("resolve", arguments=arguments))["silent"]:
                servers = {address: progress.dns_servers[address] for address in silent}
                raise finish.dns_failure(spec, progress.unproven[self.host], servers)
        return {}

    def _prepare(self) -> Result:
        design, work = self._design, self._work
        shared = json.loads(_CIPHER.decrypt(self._state.keys.read())) if self._state.keys.exists() else {}
        if work.node.packages or not design.ca:
            # containerd's config depends on the release that the package brought, and the kubelet's files on the CA.
            findings = Findings()
            facts = self._look() if work.node.packages else work.context.facts
            planned = self._plan(facts, design.ca or shared[layout.CA], findings)
            findings.stop_at_problems()
            self._state.work[self.host] = work = replace(work, context=planned.context, node=planned.node)
        sends_kubeadm = work.lacks_kubeadm and bool(design.ca or self.host != design.roster.lead)
        staged = work.context.facts.staged
        change = self.host_change(
            work.node,
            [blob.digest for blob in blobs_of(work.node)],
            timeout=work.context.spec.timeout,
            await_confirmation=not work.is_new,
        )
        blobs = [*(blob for blob in blobs_of(work.node) if blob.digest not in staged), *[work.kubeadm] * sends_kubeadm]
        needs_keys = not self._state.candidates[self.host].membership
        request = replace(
            self._request("prepare", work, shared=shared if needs_keys else {}, changes_node=bool(work.node.reasons)),
            change=asdict(replace(change, staging=self.send(blobs))),
            kubeadm=work.kubeadm.digest if sends_kubeadm else None,
        )
        try:
            notices = self._ask(request)["notices"]
        except MusterError:
            if not work.is_new:
                self.carry_out(HostChange(goal="revert"))
            raise
        for notice in notices:
            self.report.warn(notice)
        return {"changed": True, "reasons": work.changes, "diff": self._diff(work)}

    def _prove_node(self) -> None:
        work = self._work
        # A pod cannot start before the pod network does, nor that before an API server.
        has_network = self._design.built.provider == "routed" or work.was_ready
        try:
            if work.node.level != "quiet" and has_network:
                self.carry_out(HostChange(goal="verify", timeout=work.context.spec.timeout))
        except MusterError as error:
            self.carry_out(HostChange(goal="revert"))
            raise MusterError(f"{error}\nThe last good files were put back, and no other host was changed.") from None
        self.carry_out(HostChange(goal="confirm"))

    def _start(
        self, *, etcd: bool = False, servers: bool = False, first: bool = False, restarts: bool = False
    ) -> Result:
        design = self._design
        serving = [design.addresses[host] for host, serves in design.serving.items() if serves]
        self._ask(
            self._request(
                "start", self._work, etcd=etcd, servers=servers, first=first, restarts=restarts, serving=serving
            )
        )
        return {"changed": True}

    def _diff(self, work: HostWork) -> list[dict[str, str]]:
        before, after = (
            "".join(render("kubelet/config.yaml.j2", config=document) for document in documents.values())
            for documents in (work.membership["applied"] if work.membership else {}, work.documents)
        )
        header = "kubeadm's configuration"
        own = [{"before_header": header, "after_header": header, "before": before, "after": after}]
        return [*self.outcome(work.node, work.context.facts)["diff"], *(own if before != after else [])]

    def _look(self) -> Facts:
        spec = self._specs[0]
        bound = [spec.settings.get(key) for key in ("address", "healthzBindAddress")]
        return self.look(
            FactsRequest(
                node_name=spec.hostname,
                endpoint=spec.endpoint,
                watch=[
                    path for path in (spec.client_ca_file, *(spec.tls_files or ())) if path and path.startswith("/")
                ],
                addresses=[*spec.node_ips, *filter(None, bound)],
                etcd_data=self._declaration.spec.etcd_data,
            )
        )

    def _plan(self, facts: Facts, ca: str | None, findings: Findings) -> HostWork:
        design = self._design
        options = connection_options(self._declaration.cluster, self.report.secrets)
        planner = HostPlanner(design, ControllerSupplies(self.task_vars, self.report.warn), render, findings)
        return planner.plan(self.host, *self._specs, facts, ca, Cluster.connect(options) if design.answers else None)

    def _request(self, step: str, work: HostWork, **arguments: Any) -> MemberRequest:
        return self._design.request(step, self._declaration, work, arguments=arguments)

    def _with_kubeadm(self, request: MemberRequest, work: HostWork) -> MemberRequest:
        if not work.lacks_kubeadm:
            return request
        return replace(
            request, kubeadm=work.kubeadm.digest, change=asdict(HostChange(staging=self.send([work.kubeadm])))
        )

    def _ask(self, request: MemberRequest) -> dict[str, Any]:
        return dict(json.loads(self.call("internal_control_plane", request)["reply"]))

    @cached_property
    def _specs(self) -> tuple[KubeletSpec, ContainerdSpec]:
        variables = {**self.role_variables("kubelet", *REMOVED_VARIABLES), **self.role_variables("containerd")}
        return KubeletSpec.parse(variables, {}), ContainerdSpec.parse(variables)

    @cached_property
    def _declaration(self) -> Declaration:
        return self._state.declaration.read()

    @cached_property
    def _design(self) -> Design:
        return self._state.design.read()

    @property
    def _work(self) -> HostWork:
        return self._state.work[self.host]
