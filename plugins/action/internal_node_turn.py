"""The control_plane role's entry points for the table of phases."""

from __future__ import annotations

from dataclasses import asdict, replace

from ansible.errors import AnsibleConnectionFailure

from ..module_utils._agent import layout
from ..module_utils._agent.model import HostChange
from ..module_utils._host import plan
from ..module_utils._module import Result
from ..plugin_utils._roles.action import blobs_of
from ..plugin_utils._roles.control_plane import ControlPlaneAction
from ..plugin_utils._run_files import run_state


class ActionModule(ControlPlaneAction):
    def step_health(self) -> Result:
        """On every member, before each turn. One that does not answer counts as down."""
        if self.host in self.state.round.read().locked and self.host in self.design.addresses:
            before = self.state.health.get(self.host) or self.seen.observation
            try:
                request = self.request("health", expected=before["ready"] if before else [])
                self.state.health[self.host] = self.ask(request)["observation"]
            except AnsibleConnectionFailure:
                self.state.health[self.host] = None
        return {}

    @property
    def _ready(self) -> dict[str, list[str]]:
        return {view["address"]: view["ready"] for view in self.state.health.values() if view}

    def step_stage(self) -> Result:
        work = self.plan_again_if_needed()
        blobs, pulls = blobs_of(work.node), work.node.seeding.pulls if work.node.seeding else []
        missing, digests = (
            [blob for blob in blobs if blob.digest not in work.context.facts.staged],
            [b.digest for b in blobs],
        )
        if missing or pulls:
            self.carry_out(HostChange(goal="stage", stage=digests, staging=self.send(missing), pulls=pulls))
            context = replace(work.context, facts=replace(work.context.facts, staged=digests))
            self.state.work[self.host] = replace(work, context=context)
        return {"changed": bool(missing or pulls)}

    def step_apply(self) -> Result:
        # An update of containerd's package may call for another config.
        work = self.plan_again() if self.work.extra_work and not self.design.stage.is_held else self.work
        policy = self.declaration.spec.control_plane.policy
        if not work.changes:
            return {}
        # Before the change is sent, since a host that is lost meanwhile may have made it.
        with run_state().wave.edit() as wave:
            if visit := wave.visit(self.host):
                visit.changed, visit.restarted = True, layout.KUBELET in work.node.restart
        result = self.prepare(renews=bool(work.due), ready=self._ready, keep_failure=policy.on_failure == "hold")
        self.change_static_pods(self._ready)
        return result

    def step_before_reboot(self) -> Result:
        """The drain and the updates may have taken long enough for another member to fail."""
        self.ask(self.request("before_reboot", ready=self._ready))
        return {}

    def step_started(self) -> Result:
        self.ask(self.request("started"))
        return {}

    def step_verify(self) -> Result:
        (visit,) = run_state().wave.read().visits
        joined = (visit.planned_step or visit.step).verb == "join"
        is_changed = visit.step.resumes or visit.step.heals or self.work.extra_work or self.work.node.reasons
        self.verify(pod=bool(joined or is_changed), new_node=joined)
        return {}

    def step_confirm(self) -> Result:
        self.ask(self.request("confirm"))
        return {}

    def step_revert(self) -> Result:
        self.ask(self.request("revert"))
        return {"changed": True}

    def step_restart(self) -> Result:
        self.carry_out(HostChange(goal="restart"))
        return {"changed": True}

    def step_remove(self) -> Result:
        """On the host that leaves, or on the lead if that cannot do it."""
        design, leaving, facts = self.design, str(self.design.leaving), self.seen.facts
        if leaving in design.roster.members:
            self.ask(self.request("remove", leaving=design.addresses[leaving], ready=self._ready))
        if not self.state.candidates[leaving].facts:
            self.report.warn(
                f"{leaving} could not be reached, so it still holds the cluster's keys and a copy of etcd's data. Wipe "
                "it, or leave it among the machines, and the first run that reaches it makes it a blank spare."
            )
        elif self.host == leaving and facts and facts.membership:
            removal = plan.blanking(facts)
            request = self.request("blank", keep_data=leaving in design.roster.superseded)
            self.ask(replace(request, change=asdict(self.host_change(removal)) if removal.changes else {}))
        return {"changed": True}
