"""What the control_plane role's actions on a host share."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError

from ...module_utils._agent import layout
from ...module_utils._agent.control_plane import requests
from ...module_utils._agent.control_plane.context import Context
from ...module_utils._agent.control_plane.requests import Message, Ready, Reply, Request
from ...module_utils._agent.model import Facts, FactsRequest, HostChange
from ...module_utils._control_plane import kubeconfig
from ...module_utils._control_plane.config.kubeadm_config import encryption_of
from ...module_utils._control_plane.execution.host_plan import HostPlanner, HostWork
from ...module_utils._control_plane.execution.run import ClusterRun
from ...module_utils._control_plane.operations.base import Operation
from ...module_utils._control_plane.planning.changes import Change
from ...module_utils._control_plane.rotation import Rotation
from ...module_utils._control_plane.snapshot import Candidate
from ...module_utils._errors import MusterError
from ...module_utils._host import plan
from ...module_utils._host.containerd.spec import ContainerdSpec
from ...module_utils._host.kubelet.spec import REMOVED_VARIABLES, KubeletSpec
from ...module_utils._host.parts import Blob
from ...module_utils._host.reading import Findings
from ...module_utils._module import Result
from .._action import end_with_parent
from .._connection import cluster_run
from .._run_files import SealedFile, cluster_state
from .action import NodeAction, blobs_of
from .ssh import uncompressed
from .supplies import ControllerSupplies
from .templates import render


class ControlPlaneAction(NodeAction):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> Result:
        end_with_parent()
        self.state = cluster_state()
        self.keys = SealedFile(self.state.keys)
        return super().run(tmp, task_vars)

    def fails_when_unreachable(self) -> bool:
        return True

    @cached_property
    def controller(self) -> ClusterRun:
        return cluster_run(self.report)

    @property
    def operation(self) -> Operation:
        return self.controller.operation

    @property
    def seen(self) -> Candidate:
        """As the operation takes it to be."""
        is_planned = self.state.round.exists() and self.operation.plans_hosts
        return (self.operation.cluster.hosts if is_planned else {}).get(self.host) or self.state.seen(self.host)

    @property
    def work(self) -> HostWork:
        return self.state.work[self.host]

    @property
    def ready(self) -> Ready:
        views = (self.state.seen(host).observation for host in self.operation.addresses)
        return {view["address"]: view["ready"] for view in views if view}

    @cached_property
    def specs(self) -> tuple[KubeletSpec, ContainerdSpec]:
        variables = {**self.role_variables("kubelet", *REMOVED_VARIABLES), **self.role_variables("containerd")}
        return KubeletSpec.parse(variables, {}), ContainerdSpec.parse(variables)

    @property
    def supplies(self) -> ControllerSupplies:
        return ControllerSupplies(self.task_vars, self.report.warn)

    @property
    def context(self) -> Context:
        seen = self.seen
        address = seen.observation["address"] if seen.observation else ""
        context = Context(str(self.controller.holder), address, seen.node_name, seen.runtime)
        context = replace(context, administrator=kubeconfig.administrators_name())
        if not (self.state.round.exists() and self.operation.plans_hosts):
            return context
        operation, cluster, work = self.operation, self.operation.cluster, self.state.work.get(self.host)
        return replace(
            context,
            address=operation.addresses.get(self.host, address),
            cluster=cluster.spec.name,
            members=operation.addresses,
            generation=cluster.generation,
            fixed=cluster.fixed,
            adopted=cluster.adopted,
            restored=cluster.restored,
            documents=work.change.documents if work else {},
            files=cluster.kubeadm.files if work and operation.target.edits else {},
        )

    def ask(
        self, request: Request, change: HostChange | None = None, kubeadm: Blob | None = None, **more: Any
    ) -> Reply:
        """`more` lies over the context."""
        change = change or HostChange(staging=self.send([kubeadm] if kubeadm else []))
        context = replace(self.context, change=change, kubeadm=kubeadm.digest if kubeadm else None, **more)
        reply = Reply(
            json.loads(self.call("internal_control_plane", Message(type(request).__name__, request, context))["reply"])
        )
        for notice in reply.get("notices", []):
            self.report.warn(notice)
        return reply

    def keep_kubeconfig(self, reply: Reply) -> bool:
        if admin := reply.get("kubeconfig"):
            kubeconfig.keep(self.controller, kubeconfig.for_user(self.controller, admin, self.context.address))
        return bool(admin)

    def look_again(self) -> Facts:
        spec, etcd_data = self.specs[0], self.controller.declaration.spec.etcd_data
        bound = [spec.settings.get(key) for key in ("address", "healthzBindAddress")]
        files = [path for path in (spec.client_ca_file, *(spec.tls_files or ())) if path and path.startswith("/")]
        addresses = [*spec.node_ips, *filter(None, bound)]
        return self.look(FactsRequest(spec.hostname, None, spec.endpoint, files, addresses, etcd_data))

    def planner(self, change: Change, findings: Findings) -> HostPlanner:
        return HostPlanner(self.operation, change, *self.specs, self.supplies, render, findings)

    def plan(self, change: Change, facts: Facts, ca: str | None, findings: Findings) -> HostWork:
        has_api = self.operation.cluster.has_api and self.state.progress.read().has_api
        return self.planner(change, findings).plan(facts, ca, self.controller.cluster if has_api else None)

    def plan_again_if_needed(self) -> HostWork:
        """containerd's config depends on the release that the package brought, and the kubelet's files on the CA."""
        if self.work.node.packages:
            return self.plan_again()
        is_known = self.operation.cluster.ca and not self.work.change.rotates
        return self.work if is_known else self.plan_again(self.work.context.facts)

    def plan_again(self, facts: Facts | None = None) -> HostWork:
        """From a fresh look at the host, unless `facts` are given."""
        work, findings, before = self.work, Findings(), self.work.context.facts
        facts = replace(facts or self.look_again(), membership=before.membership, has_etcd_data=before.has_etcd_data)
        ca = self.rotated_files.get(layout.CA) or self.operation.cluster.ca_of(self.seen) or self.keys.read()[layout.CA]
        planned = self.plan(work.change, facts, ca, findings)
        findings.stop_at_problems()
        self.state.work[self.host] = planned
        return planned

    @property
    def rotated_files(self) -> dict[str, str]:
        """Those that the host is to have at its next stage of the rotation, if it goes on to that."""
        if not self.work.change.rotates:
            return {}
        reached = self.operation.cluster.stage_of(self.seen)
        return Rotation(**self.keys.read()).files_at(self.operation.target.rotation, reached)

    @property
    def remote_folder(self) -> str:
        """The ssh user's, for as long as this task lasts."""
        return str(self._connection._shell.tmpdir or self._make_tmp_path()).rstrip("/")

    @contextlib.contextmanager
    def offered(self, request: Request) -> Iterator[Callable[[Path], None]]:
        """Has the host offer an archive. Yields what fetches that to a path."""
        remote = self.ask(request)["path"]

        def fetch(local: Path) -> None:
            """As a stream. Ansible's `fetch` would hold it all in memory, because of `become`."""
            try:
                with uncompressed(self._connection, 1 << 30):
                    self._connection.fetch_file(remote, str(local))
            except AnsibleError as error:
                raise MusterError(f"The backup could not be fetched into {local.parent}: {error.message}") from None

        try:
            yield fetch
        finally:
            with contextlib.suppress(MusterError, AnsibleConnectionFailure):
                self.ask(requests.DiscardBackup())

    def prepare(self, *, has_quorum: bool = False, restoring: bool = False) -> Result:
        """Gives the host its certificates, its kubelet and the images of its static pods."""
        operation, cluster, work, keys = (
            self.operation,
            self.operation.cluster,
            self.plan_again_if_needed(),
            self.keys.read(),
        )
        change, is_new, blobs = work.change, not self.seen.in_service, blobs_of(work.node)
        # The lead of a new cluster got it with the request for the keys.
        kubeadm = work.kubeadm if cluster.ca or self.host != cluster.roster.lead else None
        takes_the_key = operation.target.encryption == "read" and encryption_of(self.seen.applied) == "off"
        request = requests.Prepare(
            shared=keys if is_new else {},
            encryption_key=keys[layout.ENCRYPTION] if takes_the_key else "",
            renews=bool(change.due),
            changes_node=bool(work.node.reasons),
            pauses_with=self.ready if change.node.pauses and has_quorum else None,
            pulls=is_new or change.anew,
            unproven=operation.leaves_unproven,
            restoring=restoring,
        )
        sent = self.host_change(
            work.node,
            [blob.digest for blob in blobs],
            timeout=work.context.spec.timeout,
            await_confirmation=not is_new,
            keep_failure=has_quorum and cluster.policy.on_failure == "hold",
        )
        unstaged = [blob for blob in blobs if blob.digest not in work.context.facts.staged]
        self.ask(request, replace(sent, staging=self.send([*unstaged, *filter(None, [kubeadm])])), kubeadm)
        return {"changed": True, "reasons": change.summary, "diff": self.diff(work)}

    def blank(self, request: requests.Blank) -> None:
        removal = plan.blanking(self.seen.facts or Facts())
        self.ask(request, self.host_change(removal) if removal.changes else None)

    def diff(self, work: HostWork) -> list[dict[str, str]]:
        before, after = (
            "".join(render("kubelet/config.yaml.j2", config=documents[kind]) for kind in sorted(documents))
            for documents in (work.change.host.applied, work.change.documents)
        )
        header = "kubeadm's configuration"
        own = [{"before_header": header, "after_header": header, "before": before, "after": after}]
        return [*self.outcome(work.node, work.context.facts)["diff"], *(own if before != after else [])]
