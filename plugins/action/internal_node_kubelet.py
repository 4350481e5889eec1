from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ..module_utils._agent.model import HostChange
from ..module_utils._clients.kubernetes import Cluster
from ..module_utils._cluster import tokens
from ..module_utils._errors import MusterError
from ..module_utils._host.kubelet import files as kubelet_files
from ..module_utils._host.kubelet.spec import REMOVED_VARIABLES
from ..module_utils._host.registration import Registration
from ..module_utils._module import Result
from ..plugin_utils._connection import POOLS_CLUSTER, cluster_of_a_machine, connection_options, named_cluster
from ..plugin_utils._roles.action import NodeAction
from ..plugin_utils._roles.supplies import ControllerSupplies
from ..plugin_utils._roles.survey import Survey, Surveyor, claim
from ..plugin_utils._roles.templates import render
from ..plugin_utils._run_files import kept, run_directory


class ActionModule(NodeAction):
    def step_survey(self) -> Result:
        """For a pool: reports, and never fails."""
        try:
            survey = self._survey(for_pool=True)
        except AnsibleConnectionFailure as error:
            name = str(self.variable("kubelet_hostname") or "").strip().lower()
            return {**_summary(Survey()), "reachable": False, "node_name": name or None, "reasons": [error.message]}
        # In check mode no wave follows, so this is where --diff shows what would change on a member.
        if self._task.check_mode and self._task.diff and survey.context and survey.context.notes:
            return {**self.outcome(survey.plan, survey.context.facts), **_summary(survey)}
        return _summary(survey)

    def step_preflight(self) -> Result:
        survey = self._sound_survey()
        if survey.level != "none":
            self.keep(survey)
        return _summary(survey)

    def step_host(self) -> Result:
        survey: Survey = self.kept()
        if survey.plan.packages and not self._task.check_mode:
            # The config depends on the release that the package brought.
            survey = self._sound_survey()
            self.keep(survey)
        context, plan = survey.context, survey.plan
        if not context:
            raise AssertionError("a sound survey has a context")
        if plan.reasons and not self._task.check_mode:
            order = self.order(plan, timeout=context.spec.timeout)
            with contextlib.ExitStack() as cleanup:
                if plan.bootstrap:
                    # Images are pulled before the kubelet starts.
                    lifetime = tokens.LIFETIME * (1 + len(order.pulls))
                    token = context.spec.bootstrap_token or cleanup.enter_context(
                        tokens.minted(self._cluster(), context.facts.node_name, lifetime)
                    )
                    self.report.secrets.add(token)
                    order = replace(order, bootstrap=kubelet_files.kubeconfig(render, plan.notes["probe"], token))
                self.carry_out(order)
        return self.outcome(plan, context.facts)

    def step_node(self) -> Result:
        survey: Survey = self.kept()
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

    def _connection_options(self) -> dict[str, Any]:
        pools = kept(POOLS_CLUSTER) if "__kubelet_pool" in self.task_vars else None
        if pools:
            return connection_options(cluster_of_a_machine(self.variable, self.task_vars, pools), self.report.secrets)
        return connection_options(named_cluster(self.variable, self.task_vars), self.report.secrets)

    def _cluster(self) -> Cluster:
        return Cluster.connect(self._connection_options())

    def _survey(self, *, for_pool: bool) -> Survey:
        try:
            variables = {**self.role_variables("kubelet", *REMOVED_VARIABLES), **self.role_variables("containerd")}
            pool, connection = self.variable("__kubelet_pool") or {}, self._connection_options()
        except MusterError as error:
            survey = Survey()
            survey.findings.problems.append(str(error))
            return survey
        supplies = ControllerSupplies(self.task_vars, self.report.warn)
        survey = Surveyor(variables, pool, connection, supplies, self.look, for_pool).run()
        claim(run_directory(), survey, str(self.task_vars["inventory_hostname"]))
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
