from __future__ import annotations

import contextlib
import shlex
from dataclasses import replace
from functools import cached_property
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError

from ..module_utils._agent import layout
from ..module_utils._agent.model import ADDRESS, CheckRequest, Facts, FactsRequest, HostChange
from ..module_utils._clients.kubernetes import Cluster
from ..module_utils._cluster import tokens
from ..module_utils._cluster.built import BuiltCluster
from ..module_utils._control_plane.snapshot import Candidate
from ..module_utils._errors import MusterError
from ..module_utils._host import checks, foresight
from ..module_utils._host.containerd.spec import ContainerdSpec
from ..module_utils._host.context import HostContext
from ..module_utils._host.kubelet import files as kubelet_files
from ..module_utils._host.kubelet.spec import REMOVED_VARIABLES, KubeletSpec
from ..module_utils._host.model import NETWORK_MOVE
from ..module_utils._host.reading import Findings
from ..module_utils._host.registration import Registration
from ..module_utils._module import Result
from ..module_utils._pool.model import Host
from ..module_utils._pool.options.table import POOL
from ..module_utils._pool.planning.patching import Updates
from ..module_utils._run import bundle
from ..module_utils._run.declared import pools_with_machine
from ..module_utils._run.waves.checks import request_for
from ..plugin_utils import _journal as journal
from ..plugin_utils._connection import cluster_of_a_machine, connection_options, named_cluster
from ..plugin_utils._inventory import PlayInventory
from ..plugin_utils._roles import updates
from ..plugin_utils._roles.action import NodeAction, blobs_of, display
from ..plugin_utils._roles.supplies import ControllerSupplies
from ..plugin_utils._roles.survey import Survey, Surveyor, claim
from ..plugin_utils._roles.templates import render
from ..plugin_utils._run_files import cluster_state, run_directory, run_state, verify_state


class ActionModule(NodeAction):
    def step_survey(self) -> Result:
        """For a pool: reports, and never fails."""
        try:
            survey = Survey() if self._pool.get("only_packages") else self._survey(for_pool=True)
            found, problem = self._updates()
        except AnsibleConnectionFailure as error:
            name = str(self.variable("kubelet_hostname") or "").strip().lower()
            run_state().surveys[self.host] = Host(self.host, name, "unreachable", reasons=(error.message,))
            return {**_summary(Survey()), "reachable": False, "reasons": [error.message]}
        summary = _summary(survey)
        run_state().surveys[self.host] = Host(
            self.host,
            summary["node_name"] or "",
            change=survey.level,
            reasons=tuple(self.report.secrets.scrub(summary["reasons"])),
            mends=tuple(survey.plan.mends),
            restarts=survey.plan.services,
            problems=tuple(self.report.secrets.scrub(summary["problems"])),
            warnings=tuple(self.report.secrets.scrub(self._survey_warnings(survey))),
            unconfirmed=bool(survey.facts and survey.facts.unconfirmed),
            updates=found,
            update_problem=self.report.secrets.scrub(problem),
        )
        # In check mode no wave follows, so the plan shows what would change on a member.
        if self._task.check_mode and self._task.diff and survey.context and survey.context.notes:
            diff = self.outcome(survey.plan, survey.context.facts)["diff"]
            run_state().diffs[self.host] = self.report.secrets.scrub_diff(diff)
        return summary

    def step_foresee(self) -> Result:
        """Before there is a cluster to ask. A host that cannot be reached is left to its pool, which may wake it."""
        state, findings = cluster_state(), Findings()
        cluster = state.declaration.read().spec
        with contextlib.suppress(AnsibleConnectionFailure), findings.collected():
            variables = {**self.role_variables("kubelet", *REMOVED_VARIABLES), **self.role_variables("containerd")}
            spec = KubeletSpec.parse(variables, self._pool)
            bound = [spec.settings.get(key) for key in ("address", "healthzBindAddress")]
            facts = self.look(FactsRequest(endpoint=spec.endpoint, addresses=[*spec.node_ips, *filter(None, bound)]))
            little = Facts(networks=facts.networks, firewalls=facts.firewalls)
            state.first_workers[self.host] = Candidate(self.host, little, "", spec.node_ips)
            net = cluster.network
            built = BuiltCluster(cluster.name, {}, net.provider, net.pod_subnet, net.service_subnet, "", "")
            built = replace(built, policy=net.provider != "addon" if net.policy is None else net.policy)
            context = HostContext(spec, ContainerdSpec.parse(variables), facts, facts.clock, built=built)
            shared = cluster.kubeadm_config.get("KubeletConfiguration", {})
            mends = foresight.mends(context, shared, spec.version or cluster.version, render, findings)
            # A real run has these in its pool's plan, which a check cannot make without the cluster.
            if mends and self._task.check_mode:
                display.display(self.report.shown(f"{self.host}, if it joins: {'; '.join(mends)}"))
        run_state().surveys[self.host] = Host(self.host, self.host, problems=tuple(findings.problems))
        return {}

    def _updates(self) -> tuple[Updates | None, str]:
        """For a patch: what it would do here, or else why that cannot be found out."""
        parse = POOL.options["patching"].type.parse
        try:
            return self._pool.get("patching") and updates.find(self, parse(self._pool["patching"], "")), ""
        except MusterError as error:
            return None, str(error)

    def _survey_warnings(self, survey: Survey) -> list[str]:
        """The role gives its own warnings as it works on a host, so these are for a host that it will not visit."""
        warnings = list(survey.findings.warnings) if self._task.check_mode or survey.level == "none" else []
        state = str((survey.context and self.variable("kubelet_state")) or "present").strip().lower()
        if state != "present":
            warnings.append(
                f"kubelet_state: {state} is ignored, because a pool decides that for its members. To take the node "
                "out of service, cordon it, or take its host out of the pool's machines."
            )
        return warnings

    def step_stage(self) -> Result:
        survey = self._sound_survey()
        blobs, pulls = blobs_of(survey.plan), survey.plan.seeding.pulls if survey.plan.seeding else []
        missing = [blob for blob in blobs if not (survey.facts and blob.digest in survey.facts.staged)]
        if missing or pulls:
            digests = [blob.digest for blob in blobs]
            self.carry_out(HostChange(goal="stage", stage=digests, staging=self.send(missing), pulls=pulls))
        return {"changed": bool(missing or pulls)}

    def step_preflight(self) -> Result:
        survey = self._sound_survey()
        if survey.level == "join" and not self._pool and not (survey.context and survey.context.spec.pool):
            self._warn_if_a_spare(survey)
        if survey.level != "none":
            self.saved_plan.write(survey)
        return _summary(survey)

    def step_host(self) -> Result:
        survey: Survey = self.saved_plan.read()
        if survey.plan.packages and not self._task.check_mode:
            # The config depends on the release that the package brought.
            survey = self._sound_survey()
            self.saved_plan.write(survey)
        context, plan = survey.context, survey.plan
        if not context:
            raise AssertionError("a sound survey has a context")
        if plan.mends and not self._pool:
            display.display(self.report.shown(f"{self.host}: {'; '.join(plan.mends)}"))
        if plan.reasons and not self._task.check_mode:
            change = self.host_change(
                plan,
                context.facts.staged,
                timeout=context.spec.timeout,
                await_confirmation=bool(self._pool.get("await_confirmation")),
                keep_failure=bool(self._pool.get("keep_failure")),
            )
            with contextlib.ExitStack() as cleanup:
                if plan.bootstrap:
                    # Images are pulled before the kubelet starts.
                    lifetime = tokens.LIFETIME * (1 + len(change.pulls))
                    token = context.spec.bootstrap_token or cleanup.enter_context(
                        tokens.minted(self._cluster(), context.facts.node_name, lifetime)
                    )
                    self.report.secrets.add(token)
                    change = replace(change, bootstrap=kubelet_files.kubeconfig(render, plan.notes["probe"], token))
                self._tell_the_wave(restarted=layout.KUBELET in plan.restart)
                self.carry_out(change)
        return self.outcome(plan, context.facts)

    def step_node(self) -> Result:
        survey: Survey = self.saved_plan.read()
        context = survey.context
        if context is None or context.cluster is None:
            return {}
        registration = Registration(context, survey.plan, self.report.warnings)
        drift = registration.drift(context.node)
        if not self._task.check_mode:
            registration.carry_out(self._cluster())
        before, after = ("".join(f"{line}\n" for line in marks.lines()) for marks in (drift.before, drift.after))
        header = f"node/{registration.name}"
        diff = {"before_header": header, "after_header": header, "before": before, "after": after}
        marked = survey.plan.goal == "present" and before != after
        result = {"changed": bool(survey.outstanding) or marked, "reasons": survey.outstanding}
        return {**result, "diff": diff} if marked else result

    def step_restart(self) -> Result:
        if not self._task.check_mode:
            self.carry_out(HostChange(goal="restart"))
        return {"changed": True}

    def step_check_before(self) -> Result:
        cluster = self._cluster()
        self.run_checks(self.visit.step.node, replace(self._subjects(cluster), moment="before"), cluster)
        return {}

    def step_verify(self) -> Result:
        cluster, visit = self._cluster(), self.visit
        self.pass_checks(cluster, visit.step.node, request_for(visit, self._subjects(cluster)))
        return {}

    def _subjects(self, cluster: Cluster) -> CheckRequest:
        return checks.subjects(cluster, every_peer=NETWORK_MOVE in self.visit.step.reason)

    def step_verify_alone(self) -> Result:
        """For the playbook `verify`: reports, and never fails."""
        state = verify_state()
        assignment = state.assignments[self.host]
        try:
            state.failures[self.host] = self.run_checks(assignment.node, assignment.request).failures
        except (AnsibleConnectionFailure, MusterError) as error:
            state.failures[self.host] = {ADDRESS: f"its host cannot be asked ({' '.join(str(error).split())[-200:]})"}
        return {}

    def step_collect(self) -> Result:
        """For a bug report. It never fails."""
        try:
            command = f"sh -c {shlex.quote(bundle.SCRIPT)}"
            reply = self._low_level_execute_command(command)  # type: ignore[no-untyped-call]
            files = bundle.of_a_host(reply["stdout"], self.report.secrets)
        except AnsibleError as error:
            files = {"unreachable": bundle.masked(error.message, self.report.secrets)}
        journal.collected()[self.host] = files
        return {}

    def step_confirm(self) -> Result:
        self.carry_out(HostChange(goal="confirm"))
        return {}

    def step_revert(self) -> Result:
        self.carry_out(HostChange(goal="revert"))
        return {"changed": True}

    @cached_property
    def _pool(self) -> dict[str, Any]:
        """Empty when the role runs alone."""
        return self.variable("__kubelet_pool") or {}

    def _tell_the_wave(self, *, restarted: bool) -> None:
        """Before the change is sent, since a host that is lost meanwhile may have made it."""
        if self._pool.get("in_wave"):
            with run_state().wave.edit() as wave:
                if visit := wave.visit(self.host):
                    visit.changed, visit.restarted = True, restarted

    def _warn_if_a_spare(self, survey: Survey) -> None:
        """The role joins a host whatever the pools say, and it must not fail for what is wrong with them."""
        inventory, pools = PlayInventory(self.task_vars, self._templar, self._loader, ()), list[str]()
        with contextlib.suppress(MusterError):
            cluster = self._cluster if survey.context and survey.context.cluster else None
            pools = pools_with_machine(self.host, self.variable("muster_pools"), inventory, cluster)
        for pool in pools[:1]:
            self.report.warn(
                f"{self.host} is a spare of pool '{pool}', and the role alone joins it outside the pool, which then "
                "cannot use it. Leave it out of this play, or set adopt or takeover on the pool."
            )

    def _connection_options(self) -> dict[str, Any]:
        settings = run_state().settings
        if self._pool and settings.exists():
            pools = settings.read().cluster
            return connection_options(cluster_of_a_machine(self.variable, self.task_vars, pools), self.report.secrets)
        return connection_options(named_cluster(self.variable, self.task_vars), self.report.secrets)

    def _cluster(self) -> Cluster:
        return Cluster.connect(self._connection_options())

    def _survey(self, *, for_pool: bool) -> Survey:
        try:
            variables = {**self.role_variables("kubelet", *REMOVED_VARIABLES), **self.role_variables("containerd")}
            pool, connection = self._pool, self._connection_options()
        except MusterError as error:
            survey = Survey()
            survey.findings.problems.append(str(error))
            return survey
        supplies = ControllerSupplies(self.task_vars, self.report.warn)
        survey = Surveyor(variables, pool, connection, supplies, self.look, for_pool).run()
        claim(run_directory(), survey, self.host)
        return survey

    def _sound_survey(self) -> Survey:
        survey = self._survey(for_pool=False)
        survey.findings.stop_at_problems()
        for warning in survey.findings.warnings:
            self.report.warn(warning)
        return survey


def _summary(survey: Survey) -> Result:
    """What the role's next task and the pools' planner go by."""
    return {
        "reachable": True,
        "node_name": survey.facts.node_name if survey.facts else None,
        "change": survey.level,
        "reasons": [*survey.plan.reasons, *survey.outstanding],
        "problems": list(dict.fromkeys(survey.findings.problems)),
        "packages": survey.plan.packages,
    }
