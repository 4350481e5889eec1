"""Carries out a step of the control plane's plan on one of its hosts."""

from __future__ import annotations

import contextlib
import json
import time
from dataclasses import asdict, replace
from functools import singledispatchmethod

from ansible.errors import AnsibleConnectionFailure

from ..module_utils import _certificates as certificates
from ..module_utils._agent import layout
from ..module_utils._agent.control_plane import requests
from ..module_utils._agent.control_plane.context import API_SERVER, ETCD
from ..module_utils._agent.model import Facts, HostChange
from ..module_utils._agent.patches.packages import PackageRequest
from ..module_utils._cluster.lock import Holder
from ..module_utils._control_plane import backups, observe
from ..module_utils._control_plane.config.kubeadm_config import init_configuration
from ..module_utils._control_plane.declaration import BackupArchive
from ..module_utils._control_plane.execution.kubeadm_binary import find_kubeadm
from ..module_utils._control_plane.operations.restore import revision_bump
from ..module_utils._control_plane.operations.rotate import Rotate
from ..module_utils._control_plane.planning import steps, upgrade
from ..module_utils._control_plane.planning.comparing import declared_documents
from ..module_utils._control_plane.planning.stages import Stage
from ..module_utils._control_plane.rotation import Rotation
from ..module_utils._errors import MusterError
from ..module_utils._host import cluster_services, parts
from ..module_utils._host.model import HostPlan
from ..module_utils._host.reading import Problems
from ..module_utils._module import Result
from ..module_utils._values import Version
from ..plugin_utils._roles.action import display
from ..plugin_utils._roles.control_plane import ControlPlaneAction
from ..plugin_utils._roles.ssh import uncompressed
from ..plugin_utils._roles.templates import render

_UNCHANGED = {"changed": False}


class ActionModule(ControlPlaneAction):
    def step_take(self) -> Result:
        """A host that the step is not for is not contacted."""
        step = self.state.round.read().plan.steps[int(self._task.args["number"])]
        return {"changed": True, **(self.take(step) or {})} if self.host in step.hosts else {}

    @singledispatchmethod
    def take(self, step: steps.Step) -> Result | None:
        raise AssertionError(f"{step} is not a step for a host")

    @property
    def _facts(self) -> Facts:
        return self.seen.facts or Facts()

    @property
    def _archive(self) -> BackupArchive:
        if not (archive := self.controller.declaration.archive):
            raise AssertionError("only a restore has an archive")
        return archive

    @take.register
    def _lock(self, step: steps.Lock) -> Result:
        seen, declared, holder = self.state.seen(self.host), self.controller.declaration, self._facts.lock_holder
        is_dead = declared.force_unlock or (
            (other := Holder.parse(holder or "")) and self.controller.holder.outlived(other)
        )
        as_seen = [seen.record and seen.record["ca"], seen.has_data, seen.record["applied"] if seen.record else {}]
        self.ask(requests.Lock(as_seen, declared.spec.etcd_data, holder if is_dead else None))
        return _UNCHANGED

    @take.register
    def _save_record(self, step: steps.SaveRecords) -> None:
        self.ask(requests.SaveRecord(self.operation.cluster.roster.addresses, dict(step.fixed)))

    @take.register
    def _inspect(self, step: steps.InspectHosts) -> Result:
        seen, spec = self.seen, self.controller.declaration.spec
        kubeadm = find_kubeadm(spec, Version(*seen.tag(API_SERVER)), self._facts.arch, self.supplies)
        documents = {"InitConfiguration": init_configuration(self.context.address, seen.node_name, seen.runtime)}
        reply = self.ask(requests.Inspect(), kubeadm=kubeadm, documents=documents)
        self.state.hosts[self.host] = replace(seen, inspection=observe.inspection(seen, reply))
        return _UNCHANGED

    @take.register
    def _fetch_credential(self, step: steps.FetchCredential) -> Result:
        is_kept = self.keep_kubeconfig(self.ask(requests.AdminKubeconfig()))
        return {"changed": is_kept and self.controller.declaration.saves_the_kubeconfig}

    @take.register
    def _back_up(self, step: steps.BackUp) -> Result:
        declared, kind = self.controller.declaration, backups.BEFORE_A_CHANGE if step.before_a_change else ""
        with self.offered(requests.BackUp(self.remote_folder)) as fetch:
            spec, scratch = declared.spec, self.state.directory / "to-encrypt.tar.gz"
            path = backups.store(fetch, declared.backups, spec.name, kind, spec.backups, scratch)
        with self.state.progress.edit() as progress:
            progress.backup = str(path)
        display.display(f"Backup: {path} ({path.stat().st_size / (1 << 20):.1f} MiB)")
        return {"path": str(path)}

    @take.register
    def _try_upgrade(self, step: steps.TryUpgrade) -> Result:
        """For every step of an upgrade. The lead also tries each server with the declared flags."""
        operation, lead = self.operation, self.operation.cluster.roster.lead
        of_each_release = upgrade.needed_images(self.state.work[lead].images, self.seen.tag(ETCD))
        change, commands = self.host_change(self.work.archives), {}
        for release, images in zip(operation.releases, of_each_release) if self.host == lead else ():
            commands.update(upgrade.commands(declared_documents(operation, self.seen, release), images))
        needed = [image for images in of_each_release for image in images if image not in (change.images or ())]
        pulls = list(dict.fromkeys([*change.pulls, *needed]))
        if problems := list(
            upgrade.refused_flags(self.ask(requests.TryImages(commands), replace(change, pulls=pulls))["refused"])
        ):
            raise Problems(problems)
        return {"changed": bool(change.imports or set(pulls) - set(self._facts.images))}

    @take.register
    def _adopt(self, step: steps.AdoptHosts) -> None:
        self.ask(
            requests.Adopt(self.seen.record and self.seen.record["ca"], self.seen.applied), kubeadm=self.work.kubeadm
        )

    @take.register
    def _install(self, step: steps.InstallPackages) -> None:
        self.call("internal_node_packages", PackageRequest("install", self.work.node.packages))

    @take.register
    def _share_keys(self, step: steps.ShareKeys) -> Result:
        request, is_new = requests.SharedKeys(self.operation.target.encryption == "read"), not self.operation.cluster.ca
        self.keys.write(self.ask(request, kubeadm=self.work.kubeadm if is_new else None)["shared"])
        return {"changed": is_new}

    @take.register
    def _prepare(self, step: steps.Prepare) -> Result:
        return self.prepare(restoring=step.restoring)

    @take.register
    def _create_etcd(self, step: steps.CreateEtcd) -> None:
        self.ask(requests.StartEtcd(first=True))

    @take.register
    def _join_etcd(self, step: steps.JoinEtcd) -> None:
        self.ask(requests.StartEtcd(first=False))

    @take.register
    def _start_servers(self, step: steps.StartServers) -> None:
        if self.host == step.joins_etcd_first:
            self.ask(requests.StartEtcd(first=False))
        self.ask(requests.StartServers())

    @take.register
    def _check_health(self, step: steps.CheckHealth) -> Result:
        """One that does not answer counts as down."""
        seen, view = self.state.seen(self.host), None
        with contextlib.suppress(AnsibleConnectionFailure):
            view = self.ask(requests.Health(seen.ready or self.seen.ready))["observation"]
        self.state.hosts[self.host] = replace(seen, facts=replace(seen.facts or Facts(), observation=view))
        return _UNCHANGED

    @take.register
    def _await_health(self, step: steps.AwaitHealth) -> Result:
        """The pools may hold a repair of their own, so the run fails only after them."""
        try:
            self.ask(requests.AwaitPods())
        except MusterError as error:
            with self.state.progress.edit() as progress:
                progress.failure = f"{self.host} is as declared, and is not well: {error}\nSee docs/recovery.md."
        return _UNCHANGED

    @take.register
    def _point_worker(self, step: steps.PointWorkers) -> Result | None:
        """Gives its proxy the hosts that the cluster is restored onto, and no others."""
        facts, built = self._facts, self.operation.cluster.built
        if layout.API_PROXY not in facts.parts or self.seen.built == built.as_json():
            return _UNCHANGED
        ca, change = "".join(certificates.blocks(facts.certificates[layout.CA])), HostPlan()
        proxy = cluster_services.api_proxy(built, ca, layout.CA, render, control_plane=False)
        change.include(parts.compare(proxy, facts), facts, notes_differ=False)
        self.ask(requests.Repoint(built.as_json()), self.host_change(change))
        return None

    @take.register
    def _read_keys(self, step: steps.ReadKeys) -> Result:
        self.keys.write(backups.read(self._archive.file, "muster_backup")[1])
        return _UNCHANGED

    @take.register
    def _stop(self, step: steps.Stop) -> None:
        self.ask(requests.BeginRestore())

    @take.register
    def _restore_etcd(self, step: steps.RestoreEtcd) -> None:
        archive, remote = self._archive, f"{self.remote_folder}/backup.tar.gz"
        with uncompressed(self._connection, archive.file.stat().st_size):
            self._transfer_file(str(archive.file), remote)  # type: ignore[no-untyped-call]
        self.ask(requests.RestoreEtcd(remote, archive.snapshot_digest, revision_bump(archive.revision, time.time())))

    @take.register
    def _restart_worker(self, step: steps.RestartWorkers) -> None:
        try:
            self.carry_out(HostChange(goal="restart"))
        except MusterError as error:
            self.report.warn(f"{self.host}: {error}\nRun muster.kube.site to put it right.")

    @take.register
    def _end_restore(self, step: steps.EndRestore) -> None:
        self.ask(requests.EndRestore())

    @take.register
    def _blank(self, step: steps.Blank) -> None:
        self.blank(requests.Blank(everything=True))

    @take.register
    def _make_keys(self, step: steps.MakeKeys) -> Result:
        operation, shared = self.operation, self.ask(requests.SharedKeys(encrypts=False))["shared"]
        if operation.cluster.rotation:
            self.keys.write(json.loads(shared[layout.ROTATION]))
        elif isinstance(operation, Rotate) and (new := operation.rotation) and (record := self.seen.membership):
            self.keys.write(asdict(Rotation.begin(shared, str(record["ca"]), new["number"], new["kinds"])))
        return _UNCHANGED

    @take.register
    def _end_rotation(self, step: steps.EndRotation) -> None:
        self.ask(requests.NoteStage(Stage.ENDED, is_last=True))

    @take.register
    def _compact(self, step: steps.Compact) -> None:
        self.ask(requests.Compact())

    @take.register
    def _defragment(self, step: steps.Defragment) -> None:
        self.ask(requests.Defragment(self.ready if step.checks_the_quorum else None))

    @take.register
    def _raise_quota(self, step: steps.RaiseQuota) -> None:
        self.ask(requests.RaiseQuota(step.quota))

    @take.register
    def _set_data_aside(self, step: steps.SetDataAside) -> None:
        self.ask(requests.SetDataAside())

    @take.register
    def _disarm(self, step: steps.Disarm) -> None:
        self.ask(requests.Disarm(step.alarm, step.quota, [at for at, ready in self.ready.items() if ETCD in ready]))
