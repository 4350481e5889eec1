from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ..module_utils._agent.patches.packages import PackageRequest, not_installed
from ..module_utils._errors import MusterError
from ..module_utils._module import Result
from ..plugin_utils._roles import updates
from ..plugin_utils._roles.action import NodeAction
from ..plugin_utils._run_files import run_state


class ActionModule(NodeAction):
    """Missing packages, and what comes before and after Ansible's own apt, dnf and reboot in a patch."""

    @property
    def _names(self) -> list[str]:
        return self.visit.step.updates.names if self.visit.step.updates else []

    def _ask(self, step: str) -> dict[str, Any]:
        return updates.ask(self, step, self.visit.spec.patching, self._names)

    def _note(self, **fields: object) -> None:
        with run_state().wave.edit() as wave:
            vars(wave.visit(self.host)).update(fields)

    def step_install(self) -> Result:
        self.call("internal_node_packages", PackageRequest("install", list(self._task.args["packages"])))
        return {"changed": True}

    def step_download(self) -> Result:
        self._ask("download")
        return {"changed": True}

    def step_before_install(self) -> Result:
        manager = self._ask("prepare")["manager"]
        self._note(irreversible=True)
        return {"manager": manager, "packages": self._names, "lock_timeout": self.visit.spec.patching.lock_timeout}

    def step_after_install(self) -> Result:
        for result in (self.variable(f"__kubelet_{manager}") for manager in ("apt", "dnf")):
            if result.get("failed"):
                printed = "\n".join(str(result.get(stream) or "") for stream in ("stdout", "stderr"))
                raise not_installed(printed, "; ".join(map(str, [result.get("msg"), *result.get("failures", [])])))
        if (cause := self._ask("check")["reboot"]) and self.visit.spec.patching.reboot == "never":
            run_state().reboots[self.visit.step.node] = cause
            self.report.warn(f"{self.host} needs a reboot ({cause}), and patching.reboot is never.")
        return {}

    def step_before_reboot(self) -> Result:
        policy, found = self.visit.spec.patching, self._ask("reboot_need")
        cause = found["reboot"] or ("patching.reboot is always" if policy.reboot == "always" else "")
        if cause:
            self._note(irreversible=True, boot_id=found["boot_id"])
        return {"cause": cause, "timeout": policy.reboot_timeout}

    def step_after_reboot(self) -> Result:
        """Ansible's module has waited for the host, and its failure would not say what to do."""
        said = str(self.variable("__kubelet_reboot").get("msg") or "").strip().rstrip(".")
        waited = f"patching.reboot_timeout ({self.visit.spec.patching.reboot_timeout}s)"
        try:
            found = self._ask("reboot_need")
        except AnsibleConnectionFailure:
            raise MusterError(f"it did not come back from its reboot within {waited}. Look at its console") from None
        if found["boot_id"] == self.visit.boot_id:
            raise MusterError(f"it was told to reboot, and has not done so ({said or f'waited for {waited}'})")
        if found["reboot"]:
            raise MusterError(f"it has rebooted, and still needs a reboot: {found['reboot']}. Check its boot loader")
        return {}

    def step_started(self) -> Result:
        """The user's own tasks may have rebooted the host too."""
        if self.visit.boot_id or not self.visit.step.patches:
            self._note(boot_id=self._ask("started")["boot_id"])
        return {}
