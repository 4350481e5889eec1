"""The control_plane role's steps on a host for a backup, a restore and `state: absent`."""

from __future__ import annotations

import contextlib
import time
from dataclasses import asdict, replace
from pathlib import Path

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.utils.display import Display

from ..module_utils import _certificates as certificates
from ..module_utils._agent import layout
from ..module_utils._agent.control_plane.request import MemberRequest
from ..module_utils._agent.model import HostChange
from ..module_utils._control_plane.recovery import backups, restore
from ..module_utils._errors import MusterError
from ..module_utils._host import cluster_services, parts, plan
from ..module_utils._host.model import HostPlan
from ..module_utils._module import Result
from ..plugin_utils._roles.control_plane import ControlPlaneAction
from ..plugin_utils._roles.ssh import uncompressed
from ..plugin_utils._roles.templates import render


class ActionModule(ControlPlaneAction):
    CHANGING = ("back_up", "stop", "restore", "blank_workers", "blank_members")

    @property
    def _remote_folder(self) -> str:
        """The ssh user's, for as long as this task lasts."""
        return str(self._connection._shell.tmpdir or self._make_tmp_path()).rstrip("/")

    def step_back_up(self) -> Result:
        declaration, spec = self.declaration, self.declaration.spec
        if self.host != self.state.round.read().backup_host:
            return {}
        asked = declaration.playbook == "backup" or (declaration.playbook == "reconcile" and not self.design.stage.move)
        remote = self.ask(self.request("back_up", readers_folder=self._remote_folder))["path"]
        try:
            kind = "" if asked else backups.BEFORE_A_CHANGE
            path = backups.store(
                lambda to: self._fetch(remote, to), declaration.backups, spec.name, kind, spec.backups.keep
            )
        finally:
            with contextlib.suppress(MusterError, AnsibleConnectionFailure):
                self.ask(MemberRequest("discard_backup"))
        with self.state.progress.edit() as progress:
            progress.backed_up = True
        Display().display(f"Backup: {path} ({path.stat().st_size / (1 << 20):.1f} MiB)")
        return {"changed": True, "path": str(path)}

    def _fetch(self, remote: str, local: Path) -> None:
        """As a stream. Ansible's `fetch` would hold it all in memory, because of `become`."""
        try:
            with uncompressed(self._connection, 1 << 30):
                self._connection.fetch_file(remote, str(local))
        except AnsibleError as error:
            raise MusterError(f"The backup could not be fetched into {local.parent}: {error.message}") from None

    def step_repoint(self) -> Result:
        """Gives a worker's proxy the hosts that the cluster is restored onto, and no others."""
        facts, built = self.seen.facts, self.design.built
        if (
            not (facts and layout.API_PROXY in facts.parts)
            or facts.parts["kubelet"]["notes"].get("built") == built.as_json()
        ):
            return {}
        ca, change = "".join(certificates.blocks(facts.certificates[layout.CA])), HostPlan()
        proxy = cluster_services.api_proxy(built, ca, layout.CA, render, control_plane=False)
        change.include(parts.compare(proxy, facts), facts, notes_differ=False)
        sent, arguments = asdict(self.host_change(change)), {"built": built.as_json()}
        self.ask(MemberRequest("repoint", change=sent, restored=self.design.restored, arguments=arguments))
        return {"changed": True}

    def step_stop(self) -> Result:
        archive = self.declaration.archive
        if archive and self.host == self.design.roster.lead:
            self.keep_keys(backups.read(archive.path, "muster_backup")[1])
        if self.host not in self.state.round.read().locked:
            return {}
        self.ask(self.request("stop"))
        return {"changed": True}

    def step_restore(self) -> Result:
        archive = self.declaration.archive
        if not (archive and self.host == self.design.roster.first):
            return {}
        remote = f"{self._remote_folder}/backup.tar.gz"
        with uncompressed(self._connection, archive.path.stat().st_size):
            self._transfer_file(str(archive.path), remote)  # type: ignore[no-untyped-call]
        source = {
            "archive": remote,
            "sha256": archive.snapshot_digest,
            "bump": restore.revision_bump(archive.revision, time.time()),
        }
        self.ask(self.request("start", etcd=True, first=True, restore=source))
        return {"changed": True}

    def step_restart(self) -> Result:
        """A kubelet keeps what it knew of the cluster, and registers only as it starts."""
        try:
            self.carry_out(HostChange(goal="restart"))
        except MusterError as error:
            self.report.warn(f"{self.host}: {error}\nRun muster.kube.site to put it right.")
        return {"changed": True}

    def step_restored(self) -> Result:
        if self.host in self.state.round.read().locked:
            self.ask(MemberRequest("restored"))
        return {}

    def step_blank_workers(self) -> Result:
        return {} if self.host in self.state.round.read().locked else self._blank()

    def step_blank_members(self) -> Result:
        return self._blank() if self.host in self.state.round.read().locked else {}

    def _blank(self) -> Result:
        facts = self.seen.facts
        if not (facts and self.host in self.state.round.read().blanking):
            return {}
        removal = plan.blanking(facts)
        request = MemberRequest(
            "blank", str(self.declaration.holder), node_name=facts.node_name, endpoint=self.seen.runtime
        )
        change = asdict(self.host_change(removal)) if removal.changes else {}
        self.ask(replace(request, change=change, arguments={"everything": True}))
        return {"changed": True}
