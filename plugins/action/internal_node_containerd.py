from __future__ import annotations

from ..module_utils._agent.model import Facts, FactsRequest
from ..module_utils._host.containerd.spec import ContainerdSpec
from ..module_utils._host.model import HostPlan
from ..module_utils._host.plan import for_containerd
from ..module_utils._host.reading import Findings
from ..module_utils._module import Result
from ..plugin_utils._roles.action import NodeAction
from ..plugin_utils._roles.supplies import ControllerSupplies
from ..plugin_utils._roles.templates import render


class ActionModule(NodeAction):
    def step_preflight(self) -> Result:
        plan, facts = self._plan()
        self.saved_plan.write((plan, facts))
        return {"change": plan.level, "reasons": list(plan.reasons), "packages": plan.packages}

    def step_host(self) -> Result:
        plan, facts = self.saved_plan.read()
        if plan.packages and not self._task.check_mode:
            plan, facts = self._plan()
        if plan.reasons and not self._task.check_mode:
            self.carry_out(self.host_change(plan))
        return self.outcome(plan, facts)

    def _plan(self) -> tuple[HostPlan, Facts]:
        spec = ContainerdSpec.parse(self.role_variables("containerd"))
        facts, findings = self.look(FactsRequest()), Findings()
        plan = for_containerd(spec, facts, ControllerSupplies(self.task_vars, self.report.warn), render, findings)
        findings.stop_at_problems()
        for warning in findings.warnings:
            self.report.warn(warning)
        return plan, facts
