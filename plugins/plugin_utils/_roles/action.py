"""What the two roles' actions share: reading variables, talking to the host, and handing a plan to the next task."""

from __future__ import annotations

import base64
import contextlib
import gc
import json
import tarfile
from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ...module_utils._agent import layout
from ...module_utils._agent.checks.paths import PathRequest
from ...module_utils._agent.control_plane.requests import Message
from ...module_utils._agent.files import BUNDLE
from ...module_utils._agent.model import CheckReply, CheckRequest, Facts, FactsRequest, HostChange, Import
from ...module_utils._agent.patches.packages import PackageRequest
from ...module_utils._clients.kubernetes import Cluster, path
from ...module_utils._errors import InputError, MusterError
from ...module_utils._host import checks, parts
from ...module_utils._host.model import HostPlan
from ...module_utils._host.parts import Blob
from ...module_utils._host.reading import Findings
from ...module_utils._module import Reporter, Result
from ...module_utils._run.state import StateFile
from ...module_utils._run.waves.wave import Visit
from ...module_utils._spelling import is_task_result, misspelt, slip_of
from .. import _journal as journal
from .._action import plain, unlogged
from .._as_typed import check_as_typed
from .._run_files import run_directory, run_state
from . import templates
from .cache import DownloadCache
from .interpreter import found_quietly
from .ssh import notice_a_silent_host, uncompressed

#: Smaller files travel together, because each transfer starts a process at both ends.
_BUNDLED_BELOW = 64 << 20
_CLUSTER_VARIABLES = {"muster_kubeconfig": None, "muster_context": None}

display = Display()
templates.compile_all()


def blobs_of(plan: HostPlan) -> list[Blob]:
    files = (file.content for change in plan.changes for file in change.write if isinstance(file.content, Blob))
    return [*files, *(archive.blob for archive in (plan.seeding.imports if plan.seeding else ()))]


class NodeAction(ActionBase):
    """Runs the method that the task's `step` names."""

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> Result:
        # This is a fork. A full collection would copy every page of its parent, for each host.
        gc.freeze()
        self.task_vars = found_quietly(task_vars or {})
        super().run(tmp, self.task_vars)
        notice_a_silent_host(self._connection)
        self.report = Reporter(display.display)
        self._discovered: dict[str, Any] = {}
        try:
            result = {"changed": False, **getattr(self, f"step_{self._task.args['step']}")()}
        except MusterError as error:
            result = {"changed": False, "failed": True, "msg": str(error)}
        except OSError as error:
            result = {
                "changed": False,
                "failed": True,
                "msg": f"On the controller, {error.filename}: {error.strerror}.",
            }
        except AnsibleConnectionFailure as error:
            result = {"changed": False, "failed": True, "msg": f"The host is unreachable: {error.message}"}
            if not self.fails_when_unreachable():
                self._tell_the_journal(result)
                raise
        with contextlib.suppress(AnsibleConnectionFailure):
            self._remove_tmp_path(self._connection._shell.tmpdir)  # type: ignore[no-untyped-call]
        for warning in self.report.warnings:
            display.warning(self.report.secrets.scrub(warning))
        if (changes := result.pop("diff", None)) is not None and self._task.diff:
            result["diff"] = self.report.secrets.scrub_diff(changes)
        self._tell_the_journal(result)
        if result.get("failed") and self._is_in_a_wave():
            run_state().causes[self.host] = self.report.shown(str(result["msg"]))
            result["msg"] = "This step has failed. The cause follows, after any roll-back."
        return {**self.report.secrets.scrub(result), **self._discovered}

    def _tell_the_journal(self, result: Result) -> None:
        """A wave reports its own failures, after any roll-back."""
        if result.get("failed") and not self._is_in_a_wave():
            result = {**result, "msg": f"{self.host}: {result['msg']}"}
        elif result["changed"] or self.report.warnings:
            result = {**result, "failed": False}
        else:
            return
        journal.note("on a host", result, self.report, check_mode=bool(self._task.check_mode))

    def _is_in_a_wave(self) -> bool:
        return "__muster_operation" in self.task_vars

    def fails_when_unreachable(self) -> bool:
        """A pool ignores unreachable hosts so that it can clean up after them, and must still hear of it."""
        return "__kubelet_pool" in self.task_vars or self._task.args["step"] == "restart"

    def variable(self, name: str) -> Any:
        try:
            value = self._templar.template(self.task_vars.get(name))
        except AnsibleError as error:
            raise InputError(name, f"cannot be evaluated: {error.message}") from None
        check_as_typed(value, name, self._loader)
        value = plain(value)
        return value if isinstance(value, (str, int, float, list, dict)) or value is None else str(value)

    def role_variables(self, role: str, *also: str) -> dict[str, Any]:
        defaults, findings, found = templates.defaults(role), Findings(), {}
        for name in list(self.task_vars):
            with findings.collected():
                if name in defaults or name in also:
                    found[name] = self.variable(name)
                elif not name.startswith(("ansible_", "_")):
                    self._check_spelling(name, role, {**defaults, **_CLUSTER_VARIABLES})
        findings.stop_at_problems()
        return found

    def _check_spelling(self, name: str, role: str, defaults: Mapping[str, Any]) -> None:
        """Other tools use the role's prefix too, so only a slip that leaves a variable at its default is refused."""
        meant = None if name in defaults else slip_of(name, defaults)
        if meant and not is_task_result(self.task_vars[name]):
            if self.task_vars.get(meant, defaults[meant]) == defaults[meant]:
                raise misspelt(name, meant, f"the {role} role")
            self.report.warn(f"{name} is not a variable of the {role} role. Did you mean {meant}?")

    def look(self, request: FactsRequest) -> Facts:
        reply = self.call("internal_node_facts", replace(request, texts=bool(self._task.diff)))
        facts = Facts(**json.loads(reply["facts"]))
        if not facts.systemd:
            raise MusterError("This host does not run systemd, which the role needs. Leave it out of the play.")
        return facts

    def host_change(self, plan: HostPlan, staged: Collection[str] = (), **more: Any) -> HostChange:
        """Sends the plan's files ahead, unless they are `staged` already, and returns the change that uses them."""
        files = [file for change in plan.changes for file in change.write]
        archives = plan.seeding.imports if plan.seeding else []
        texts = {file.digest: file.content for file in files if isinstance(file.content, str)}
        directories = [*layout.SHARED_DIRECTORIES, plan.notes["data_dir"]] if plan.notes else []
        return HostChange(
            goal=plan.goal,
            parts={change.name: change.part for change in plan.changes},
            write={file.path: file.mode for file in files},
            remove=[each for change in plan.changes for each in change.remove],
            directories=directories,
            contents={digest: base64.b64encode(text.encode()).decode() for digest, text in texts.items()},
            staging=self.send([blob for blob in blobs_of(plan) if blob.digest not in staged]),
            restart=plan.restart,
            enable=plan.enable,
            takeover=plan.takeover,
            clear_pods=plan.clear_pods,
            renews_serving=plan.renews_serving,
            restarts_pods=plan.restarts_pods,
            swap_off=plan.swap_off,
            restart_kube_proxy=plan.restart_kube_proxy,
            set_aside=plan.set_aside,
            delete_links=plan.delete_links,
            images=list(plan.seeding.wanted) if plan.seeding else None,
            imports=[
                Import(
                    digest=each.blob.digest,
                    source=each.source,
                    all_platforms=each.all_platforms,
                )
                for each in archives
            ],
            replaces=[name for each in archives for name in each.images],
            pulls=plan.seeding.pulls if plan.seeding else [],
            **more,
        )

    def carry_out(self, change: HostChange) -> None:
        for warning in self.call("internal_node_change", change)["notices"]:
            self.report.warn(warning)

    @cached_property
    def visit(self) -> Visit:
        """In a wave, as the task began."""
        return next(visit for visit in run_state().wave.read().visits if self.host in (visit.host, visit.worked_from))

    def run_checks(self, node: str, request: CheckRequest, cluster: Cluster | None = None) -> CheckReply:
        with checks.with_policy(cluster, node):
            reply = CheckReply(**json.loads(self.call("internal_node_checks", checks.for_node(request, node))["reply"]))
        for notice in reply.notices if request.moment != "before" else ():
            self.report.warn(notice)
        return reply

    def pass_checks(self, cluster: Cluster, node: str, request: CheckRequest) -> CheckReply:
        """Fails, unless all that fails did so before the change too."""
        reply = self.run_checks(node, request, cluster)
        if reply.new_failures:
            raise MusterError(checks.explain(cluster, node, reply.new_failures))
        if reply.failures:
            self.report.warn(f"On {node}, as before this change, {checks.explain(cluster, node, reply.failures)}.")
            # The run that follows the cluster's declaration then does not end well until they pass.
            cluster.patch(path("nodes", node), {"metadata": {"annotations": {checks.PASSED: None}}})
        return reply

    def outcome(self, plan: HostPlan, facts: Facts) -> Result:
        diff = [entry for change in plan.changes for entry in parts.diffs(change, facts)]
        diff += [{"prepared": "\n".join(plan.reasons)}] if plan.reasons else []
        return {"changed": bool(plan.reasons), "reasons": list(plan.reasons), "restarted": plan.restart, "diff": diff}

    @property
    def saved_plan(self) -> StateFile[Any]:
        """For the role's later tasks on this host."""
        return StateFile(run_directory() / "plans" / parts.digest_of([type(self).__module__, self.host]))

    @property
    def host(self) -> str:
        return str(self.task_vars["inventory_hostname"])

    def call(
        self, module: str, request: FactsRequest | CheckRequest | HostChange | Message | PackageRequest | PathRequest
    ) -> dict[str, Any]:
        with unlogged(self._connection):
            reply = self._execute_module(
                f"muster.kube.{module}", {"request": json.dumps(asdict(request))}, task_vars=self.task_vars
            )
        if "ansible_facts" in reply:
            self._discovered = {"ansible_facts": reply["ansible_facts"]}
        if reply.get("failed"):
            said = str(reply.get("module_stderr") or reply.get("module_stdout") or "").strip()[-500:]
            raise MusterError(f"{reply.get('msg', 'The module failed.')} {said}".strip())
        return dict(reply)

    def send(self, blobs: list[Blob]) -> str:
        """Returns the directory on the host that holds them."""
        if not blobs:
            return ""
        packed = {blob.digest: DownloadCache().packed(blob) for blob in blobs}
        small = {digest: file for digest, file in packed.items() if file.stat().st_size < _BUNDLED_BELOW}
        transfers = {digest: file for digest, file in packed.items() if digest not in small}

        def bundle(draft: Path) -> None:
            with tarfile.open(draft, "w", dereference=True) as archive:
                for digest, file in small.items():
                    archive.add(file, digest)

        if small:
            transfers[BUNDLE] = DownloadCache(run_directory()).made(sorted(small), bundle)
        staging = str(self._connection._shell.tmpdir or self._make_tmp_path())
        with uncompressed(self._connection, sum(file.stat().st_size for file in transfers.values())):
            for name, file in transfers.items():
                self._transfer_file(str(file), f"{staging.rstrip('/')}/{name}")  # type: ignore[no-untyped-call]
        return staging
