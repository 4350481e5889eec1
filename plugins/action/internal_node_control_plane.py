"""The control_plane role's tasks that only look at a host, and the one that lets go of it."""

from __future__ import annotations

import contextlib
import json
from dataclasses import replace

from ansible.errors import AnsibleConnectionFailure

from ..module_utils._agent.control_plane import requests
from ..module_utils._agent.model import Facts, HostChange
from ..module_utils._control_plane import kubeconfig, observe
from ..module_utils._control_plane.execution import host_checks
from ..module_utils._control_plane.planning import upgrade
from ..module_utils._control_plane.planning.comparing import change_for, declared_documents
from ..module_utils._control_plane.planning.steps import TryUpgrade
from ..module_utils._control_plane.snapshot import Candidate
from ..module_utils._errors import InputError, MusterError
from ..module_utils._host import checks
from ..module_utils._host.reading import Findings
from ..module_utils._module import Result
from ..plugin_utils._backup_choice import chosen
from ..plugin_utils._roles import updates
from ..plugin_utils._roles.control_plane import ControlPlaneAction
from ..plugin_utils._roles.ssh import login_of


class ActionModule(ControlPlaneAction):
    def step_look(self) -> Result:
        """Reports, and never fails."""
        progress = self.state.progress.read()
        if self.host not in (*self.controller.declaration.candidates, *progress.former, *progress.workers):
            return {}
        if progress.projected or (progress.keeps_facts and self.host in self.state.hosts):
            return {}
        findings, seen = Findings(), Candidate(self.host)
        with findings.collected():
            try:
                seen = observe.candidate(self.host, self.look_again(), self.specs[0])
            except AnsibleConnectionFailure as error:
                seen = Candidate(self.host, unseen=" ".join(error.message.split())[-200:].rstrip("."))
        self.state.hosts[self.host] = replace(seen, login=login_of(self._connection), problems=findings.problems)
        return {}

    def step_begin_paths(self) -> Result:
        if request := self.state.paths.get(self.host):
            with contextlib.suppress(AnsibleConnectionFailure):
                self.call("internal_node_paths", request)
        return {}

    def step_finish_paths(self) -> Result:
        if request := self.state.paths.get(self.host):
            with contextlib.suppress(AnsibleConnectionFailure):
                reply = self.call("internal_node_paths", replace(request, begins=False))
                self.state.heard[self.host] = json.loads(reply["reply"])
        return {}

    def step_list_snapshots(self) -> Result:
        """The restore refuses a host that it needs and cannot reach."""
        with contextlib.suppress(AnsibleConnectionFailure):
            if self.host in (*self.controller.declaration.candidates, *self.state.progress.read().former):
                self.state.snapshots[self.host] = self.ask(requests.ListSnapshots())["names"]
        return {}

    def step_fetch_snapshot(self) -> Result:
        """The next task says why there is none."""
        with contextlib.suppress(InputError):
            host, name = chosen(self.controller.declaration)
            if host == self.host:
                with self.offered(requests.OfferSnapshot(name, self.remote_folder)) as fetch:
                    fetch(self.state.archive)
        return {}

    def step_check(self) -> Result:
        """Makes the host's plan. It reports too, so that the next task can name the problems of all hosts at once."""
        facts, findings = self.seen.facts, Findings()
        if not (facts and self.host in self.operation.planned_hosts) or self.seen.is_projected:
            return {}
        with findings.collected():
            self._make_plan(facts, findings)
        for warning in findings.warnings:
            self.report.warn(f"{self.host}: {warning}")
        if findings.problems:
            self.state.hosts[self.host] = replace(self.state.seen(self.host), problems=findings.problems)
        elif self._task.check_mode and self.work.change.summary:
            # A host that joins gets what the members have.
            is_shown = self._task.diff and (self.seen.in_service or not self.operation.cluster.has_api)
            self.state.diffs[self.host] = self.report.secrets.scrub_diff(self.diff(self.work) if is_shown else [])
            return {"changed": True}
        return {}

    def _make_plan(self, facts: Facts, findings: Findings) -> None:
        operation, cluster, declared = self.operation, self.operation.cluster, self.controller.declaration
        patches = declared.scope.extra_work == "patch" and self.host not in declared.in_maintenance
        change = change_for(operation, self.seen, updates.find(self, cluster.policy.patching) if patches else None)
        self.state.work[self.host] = work = self.plan(change, facts, cluster.ca_of(self.seen), findings)
        if self.state.progress.read().projected:
            return
        upgrades = bool(operation.releases) and self.seen.in_service and not cluster.snapshot.did(TryUpgrade)
        if upgrades:
            self.state.work[self.host] = replace(work, archives=self.planner(change, findings).foresee_upgrade(facts))
        findings.stop_at_problems()
        self._try(findings, upgrades=upgrades)

    def _try(self, findings: Findings, *, upgrades: bool) -> None:
        """What only the host can tell: whether kubeadm takes the configuration, and whom the host reaches."""
        operation, seen, change = self.operation, self.seen, self.work.change
        planner, targets, wanted = self.planner(change, findings), host_checks.targets(operation, self.host), []
        if seen == operation.cluster.lead and upgrades:
            wanted = [(planner.kubeadm(each), declared_documents(operation, seen, each)) for each in operation.releases]
        elif seen == operation.cluster.lead and operation.target.edits and seen.applied != change.documents:
            wanted = [(planner.kubeadm(change.release), change.documents)]
        reads_metrics = upgrades and seen.serves and not self.controller.declaration.confirmed
        if not (targets or wanted or reads_metrics):
            return
        installed = seen.record and seen.record["kubeadm"]
        tried = [(None if blob.digest == installed else blob.digest, documents) for blob, documents in wanted]
        staging = self.send([blob for blob, _ in wanted if blob.digest != installed])
        reply = self.ask(requests.Check(tried, targets, reads_metrics), HostChange(staging=staging))
        findings.problems += host_checks.problems(operation, targets, reply["answering"])
        if upgrades:
            findings.problems += upgrade.removed_apis(
                reply["deprecated"], operation.releases[-1], operation.cluster.spec.name
            )
            self.state.work[self.host] = replace(self.work, images=reply["images"])

    def step_unlock(self) -> Result:
        try:
            if self.host in self.operation.locked_hosts:
                self.ask(requests.Unlock())
        except AnsibleConnectionFailure:
            self.report.warn(f"{self.host} cannot be reached, so its lock is left to expire.")
        return {}

    def step_connect(self) -> Result:
        """For the status, which has no rounds."""
        declared = self.controller.declaration
        seen = map(self.state.seen, declared.candidates)
        able = (
            each.host
            for each in seen
            if each.serves and each.membership and each.membership["cluster"] == declared.spec.name
        )
        if self.host == next(able, None) and not kubeconfig.is_usable(self.controller, self.seen.ca):
            self.keep_kubeconfig(self.ask(requests.AdminKubeconfig()))
        return {}

    def step_prove(self) -> Result:
        """With nothing to compare with, every check must pass."""
        if node := self.state.progress.read().unproven.get(self.host):
            cluster, operation = self.controller.cluster, self.operation
            found = checks.subjects(cluster, operation.lost_addresses, every_peer=True)
            request = replace(found, new_node=True, api_server=self.host in operation.planned_hosts)
            if failures := self.run_checks(node, request, cluster).failures:
                raise MusterError(f"The node {node} is Ready, but {checks.explain(cluster, node, failures)}.")
        return {}
