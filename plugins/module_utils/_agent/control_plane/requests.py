"""All that the controller can ask of a control-plane host. Each can be repeated, so a rerun finishes a killed run."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

from ..._clock import Deadline
from ..._errors import MusterError
from .. import apply, files, layout, system
from ..checks import probe, progress
from ..containers import images
from ..containers.runtime import Runtime
from ..model import HostChange
from ..record import HostRecord, locked
from . import (
    enrolment,
    leaving,
    local_api,
    manifests,
    observation,
    pki,
    recovery,
    rotating,
    run_lock,
    snapshots,
    trials,
    upkeep,
)
from .context import API_SERVER, COMPONENTS, Context
from .etcd_data import has_etcd_data
from .kubeadm import Kubeadm
from .member import ControlPlaneMember
from .member_record import MemberRecord, write_private
from .static_pods import TIMEOUT

Reply = dict[str, Any]
#: For the quorum check: the components that each member last said were healthy, by its address.
Ready = dict[str, list[str]]


@dataclass(frozen=True)
class Request:
    #: It also runs in check mode.
    is_read_only: ClassVar[bool] = False
    #: All of it runs under the host's lock. The others take that for the parts which need it.
    is_locked: ClassVar[bool] = False

    def run(self, context: Context) -> Reply | None:
        raise NotImplementedError


@dataclass(frozen=True)
class Message:
    """A request as it crosses the connection."""

    kind: str
    request: Request
    context: Context

    @classmethod
    def parse(cls, sent: dict[str, Any]) -> Message:
        kind = next(each for each in Request.__subclasses__() if each.__name__ == sent["kind"])
        context = {**sent["context"], "change": HostChange(**sent["context"].get("change", {}))}
        return cls(sent["kind"], kind(**sent["request"]), Context(**context))

    def carry_out(self) -> Reply:
        try:
            with _changing(self.context) if self.request.is_locked else contextlib.nullcontext():
                return self.request.run(self.context) or {}
        except OSError as error:
            raise MusterError(f"{error.filename or 'The host'}: {error.strerror}.") from None


@contextlib.contextmanager
def _changing(context: Context) -> Iterator[None]:
    with locked():
        run_lock.renew(context.holder)
        yield
        run_lock.renew(context.holder)


def _change_the_node(change: HostChange, context: Context, *, pauses: bool = False) -> Reply:
    """With `pauses`, the static pods are stopped in order, and started again even if the change has failed."""
    notices, has_failed, member = list[str](), True, ControlPlaneMember(context) if pauses else None
    try:
        if member:
            with _changing(context):
                member.pause()
        apply.carry_out(change, notices.append)
        has_failed = False
    finally:
        if member:
            with locked():
                member.resume(waits=not has_failed)
    return {"notices": notices}


@dataclass(frozen=True)
class Check(Request):
    """What only the host can tell about a plan."""

    is_read_only = True
    #: The digest of a kubeadm, or None for the one that is installed, and a configuration for it.
    configurations: list[tuple[str | None, dict[str, Any]]]
    connections: list[tuple[str, int, float]]
    reads_metrics: bool

    def run(self, context: Context) -> Reply:
        metrics = local_api.get(context.address, "/metrics") if self.reads_metrics else None
        return {
            "images": [trials.validate(context, digest, documents) for digest, documents in self.configurations],
            "answering": trials.answering(self.connections),
            "deprecated": trials.deprecated_apis(metrics or ""),
        }


class Inspect(Request):
    is_read_only = True

    def run(self, context: Context) -> Reply:
        return trials.read_kubeadms_own(context)


class AdminKubeconfig(Request):
    """There is none if a build was cut short before it gave the administrator any rights."""

    is_read_only = True

    def run(self, context: Context) -> Reply:
        if local_api.get(context.address, "/api/v1/namespaces/kube-system/configmaps/kubeadm-config") is None:
            return {}
        record = MemberRecord.find()
        if record is None:
            return {"kubeconfig": system.read(pki.ADMIN_KUBECONFIG)}
        return {"kubeconfig": pki.administrators_kubeconfig(record.applied, context.administrator)}


@dataclass(frozen=True)
class Lock(Request):
    #: The host's CA, whether it has etcd's data, and its configuration, as the run has seen them.
    as_seen: list[Any]
    etcd_data: str
    dead_holder: str | None

    def run(self, context: Context) -> None:
        with locked():
            run_lock.take(context.holder, dead=self.dead_holder)
            record = MemberRecord.find()
            has_data = has_etcd_data(record.fixed["etcd_data"] if record else self.etcd_data)
            if [record and record.ca, has_data, record.applied if record else {}] != self.as_seen:
                run_lock.release(context.holder)
                raise MusterError("Another run has changed this host since this one looked at it. Run again.")


class Unlock(Request):
    def run(self, context: Context) -> None:
        run_lock.release(context.holder)


@dataclass(frozen=True)
class SaveRecord(Request):
    is_locked = True
    members: dict[str, str]
    fixed: dict[str, Any]

    def run(self, context: Context) -> None:
        # A host that is about to be adopted has none yet.
        if record := MemberRecord.find():
            record.members, record.generation, record.fixed = self.members, context.generation, self.fixed
            record.save()


@dataclass(frozen=True)
class Adopt(Request):
    is_locked = True
    ca: str | None
    applied: dict[str, Any]

    def run(self, context: Context) -> None:
        enrolment.adopt(context, self.ca, self.applied)


@dataclass(frozen=True)
class SharedKeys(Request):
    """Makes them, if the cluster has none yet."""

    is_locked = True
    encrypts: bool

    def run(self, context: Context) -> Reply:
        record = MemberRecord.find()
        if not (record and record.ca):
            record = enrolment.enrol(context)
            record.certified = enrolment.certified(context, context.documents)
            pki.create(record, Kubeadm(context.documents))
        if self.encrypts:
            pki.make_encryption_key()
        return {"shared": pki.shared(record.applied)}


@dataclass(frozen=True)
class TryImages(Request):
    is_locked = True
    #: By image.
    commands: dict[str, list[str]]

    def run(self, context: Context) -> Reply:
        record = HostRecord.load()
        images.bring(Runtime(context.endpoint), record, context.change, record.containerd.get("snapshotter"))
        return {"refused": trials.refused_flags(context, self.commands)}


@dataclass(frozen=True)
class TakeKeys(Request):
    """Those of a rotation's stage."""

    is_locked = True
    texts: dict[str, str] = field(repr=False)
    reissues: bool
    restarts: bool

    def run(self, context: Context) -> None:
        record, kubeadm = MemberRecord.load(), Kubeadm(context.documents)
        rotating.take(record, kubeadm, self.texts, reissues=self.reissues, restarts=self.restarts)


@dataclass(frozen=True)
class NoteStage(Request):
    is_locked = True
    stage: int
    is_last: bool = False

    def run(self, context: Context) -> None:
        rotating.note(self.stage, is_last=self.is_last)


@dataclass(frozen=True)
class Prepare(Request):
    """Gives the host its certificates, its kubelet and the images of its static pods."""

    shared: dict[str, str] = field(repr=False)
    encryption_key: str = field(repr=False)
    renews: bool
    changes_node: bool
    #: Set if the static pods must stop for the change to the node.
    pauses_with: Ready | None
    pulls: bool
    unproven: bool
    restoring: bool

    def run(self, context: Context) -> Reply:
        with _changing(context):
            record = enrolment.enrol(context, unproven=self.unproven, restoring=self.restoring)
            kubeadm, reply = Kubeadm(context.documents), Reply()
            pki.receive(record, self.shared)
            if self.encryption_key:
                pki.take_encryption_key(self.encryption_key)
            endpoint = context.documents["ClusterConfiguration"].get("controlPlaneEndpoint", "")
            pki.issue(record, kubeadm, enrolment.certified(context, context.documents), endpoint)
            if self.renews:
                pki.renew(record, kubeadm)
            for path, text in context.files.items():
                write_private(path, text)
        if self.pauses_with is not None:
            CheckQuorum(self.pauses_with).run(context)
        if self.changes_node:
            reply = _change_the_node(context.change, context, pauses=self.pauses_with is not None)
        with _changing(context):
            enrolment.write_what_kubeadm_reads(context)
            runtime, member = Runtime(context.endpoint), ControlPlaneMember(context)
            wanted = member.wanted(anew=True).values() if self.pulls else ()
            for image in set(map(manifests.image, wanted)) - set(runtime.images()):
                runtime.pull(image)
            member.resume_etcd()
        return reply


@dataclass(frozen=True)
class StartEtcd(Request):
    is_locked = True
    #: It starts a new etcd cluster, which only the controller, seeing all hosts, allows.
    first: bool

    def run(self, context: Context) -> None:
        ControlPlaneMember(context).start_etcd(first=self.first)


@dataclass(frozen=True)
class RestoreEtcd(Request):
    is_locked = True
    #: Its path on the host, and the digest of the snapshot in it.
    archive: str
    digest: str
    bump: int

    def run(self, context: Context) -> None:
        ControlPlaneMember(context).restore_etcd(self.archive, self.digest, self.bump)


class StartServers(Request):
    is_locked = True

    def run(self, context: Context) -> None:
        ControlPlaneMember(context).start_servers()


@dataclass(frozen=True)
class Health(Request):
    #: What was healthy earlier in the run gets a moment to be so again.
    expected: list[str]

    def run(self, context: Context) -> Reply:
        for _attempt in Deadline(observation.PATIENCE).attempts(first=0.5):
            if all(observation.is_healthy(name, context.address) for name in self.expected):
                break
        return {"observation": observation.observe()}


@dataclass(frozen=True)
class CheckQuorum(Request):
    """Fails unless the others can do without this host."""

    ready: Ready

    def run(self, context: Context) -> None:
        observation.insist_on_quorum("visit", context.address, context.members.values(), self.ready)


class AwaitBoot(Request):
    """A reboot takes the run's lock away. An API server that starts before its etcd may exit once or twice."""

    def run(self, context: Context) -> None:
        with locked():
            run_lock.take(context.holder)
        for _attempt in Deadline(TIMEOUT, lambda: progress.any_busy(*COMPONENTS)).attempts(first=0.5):
            if all(observation.is_healthy(name, context.address) for name in COMPONENTS):
                return


@dataclass(frozen=True)
class ChangePods(Request):
    is_locked = True
    anew: bool
    is_a_new_step: bool
    #: None where there is no quorum to keep.
    ready: Ready | None
    restarts_etcd: bool

    def run(self, context: Context) -> None:
        member = ControlPlaneMember(context)
        wanted = member.wanted(anew=self.anew)
        differs = any(manifests.read(name) != text for name, text in wanted.items())
        if self.ready is not None and (differs or MemberRecord.load().restart_due):
            CheckQuorum(self.ready).run(context)
        member.change(wanted, is_a_new_step=self.is_a_new_step, restarts_etcd=self.restarts_etcd)


class AwaitPods(Request):
    """Fails, with its log, for a static pod that does not become healthy."""

    is_locked = True

    def run(self, context: Context) -> None:
        ControlPlaneMember(context).verify()


class Confirm(Request):
    def run(self, context: Context) -> Reply:
        with _changing(context):
            ControlPlaneMember(context).confirm(is_proven=True)
        return _change_the_node(HostChange(goal="confirm"), context)


class Revert(Request):
    def run(self, context: Context) -> Reply:
        host = HostRecord.load()
        good = host.last_good or {}
        earlier = good.get("parts", {}).get("kubelet", {}).get("notes", {}).get("version")
        pauses = bool(good.get("cleared_pods")) or earlier not in (None, host.kubelet.get("version"))
        reply = _change_the_node(HostChange(goal="revert"), context, pauses=pauses)
        with _changing(context):
            ControlPlaneMember(context).revert()
        return reply


@dataclass(frozen=True)
class RemoveMember(Request):
    """The member that leaves is this host, or one that cannot do it itself."""

    is_locked = True
    address: str
    ready: Ready

    def run(self, context: Context) -> None:
        leaving.remove_member(context, self.address, self.ready)


@dataclass(frozen=True)
class Blank(Request):
    #: etcd's data is set aside, or deleted along with all that was set aside before.
    keep_data: bool = False
    everything: bool = False

    def run(self, context: Context) -> Reply:
        notices: list[str] = []
        if MemberRecord.find():
            run_lock.renew(context.holder)
        leaving.blank(context, notices.append, keep_data=self.keep_data, everything=self.everything)
        return {"notices": notices}


@dataclass(frozen=True)
class Upload(Request):
    """Puts in the cluster what kubeadm keeps there, and returns the add-ons that the controller applies itself."""

    is_locked = True
    documents: dict[str, Any]
    kubelet_config: bool
    addons: list[str]
    upgrades_dns: bool

    def run(self, context: Context) -> Reply:
        kubeadm, uploading = Kubeadm(context.documents), Kubeadm(self.documents)
        attempts = Deadline(60, lambda: progress.any_busy(API_SERVER)).attempts()
        if not any(probe.status("127.0.0.1", layout.API_PROXY_PORT, "/readyz") == 200 for _ in attempts):
            raise MusterError(f"No API server answers through the host's proxy. See journalctl -u {layout.API_PROXY}.")
        keeps = bool(context.adopted) and os.path.exists(pki.SUPER_ADMIN_KUBECONFIG)
        try:
            # kubeadm needs this once, to give admin.conf its rights. Nothing could ever take its own away.
            if not keeps:
                files.discard(pki.SUPER_ADMIN_KUBECONFIG)
                uploading.phase("kubeconfig", "super-admin")
            uploading.phase("upload-config", "all" if self.kubelet_config else "kubeadm")
            uploading.phase("bootstrap-token", "--skip-token-print")
        finally:
            if not keeps:
                files.discard(pki.SUPER_ADMIN_KUBECONFIG)
        if self.upgrades_dns:
            kubeadm.phase("addon", "coredns")
        printed = {name: kubeadm.phase("addon", name, "--print-manifest") for name in self.addons}
        return {
            "manifests": printed,
            "kubeconfig": pki.administrators_kubeconfig(context.documents, context.administrator),
        }


@dataclass(frozen=True)
class BackUp(Request):
    #: Its owner is to read the archive.
    readers_folder: str

    def run(self, context: Context) -> Reply:
        with locked():
            return snapshots.back_up(context, self.readers_folder)


class ListSnapshots(Request):
    is_read_only = True

    def run(self, context: Context) -> Reply:
        return {"names": [os.path.basename(path) for path in recovery.snapshots()]}


@dataclass(frozen=True)
class OfferSnapshot(Request):
    is_read_only = True
    name: str
    readers_folder: str

    def run(self, context: Context) -> Reply:
        return snapshots.offer(self.name, self.readers_folder)


class DiscardBackup(Request):
    is_read_only = True

    def run(self, context: Context) -> None:
        snapshots.discard_archives()


class BeginRestore(Request):
    is_locked = True

    def run(self, context: Context) -> None:
        leaving.stop_for_a_restore(context)


@dataclass(frozen=True)
class Repoint(Request):
    """For a worker. Its copy of the cluster's record changes too, since a run with no API goes by that.

    It also notes the restore, so that no later run can lead it back to the hosts from before.
    """

    built: dict[str, Any]

    def run(self, context: Context) -> Reply:
        reply = _change_the_node(context.change, context)
        with locked():
            record = HostRecord.load()
            record.notes("kubelet").update(built=self.built, restored=context.restored)
            record.save()
        return reply


class EndRestore(Request):
    def run(self, context: Context) -> None:
        with locked():
            if record := MemberRecord.find():
                record.restoring = False
                record.save()


class Compact(Request):
    is_locked = True

    def run(self, context: Context) -> None:
        upkeep.compact(context.address)


@dataclass(frozen=True)
class Defragment(Request):
    is_locked = True
    #: None where etcd takes no writes in any case.
    ready: Ready | None

    def run(self, context: Context) -> None:
        if self.ready is not None:
            CheckQuorum(self.ready).run(context)
        upkeep.defragment(context.address, [each for each in context.members.values() if each != context.address])


@dataclass(frozen=True)
class RaiseQuota(Request):
    is_locked = True
    quota: int

    def run(self, context: Context) -> None:
        ControlPlaneMember(context).raise_quota(self.quota)


class SetDataAside(Request):
    is_locked = True

    def run(self, context: Context) -> None:
        leaving.set_corrupt_data_aside(context)


@dataclass(frozen=True)
class Disarm(Request):
    is_locked = True
    alarm: str
    #: For NOSPACE: the quota, and the addresses of the members that must be within it.
    quota: int
    addresses: list[str]

    def run(self, context: Context) -> None:
        if self.quota:
            upkeep.refuse_if_still_full(self.addresses, self.quota)
        upkeep.disarm(context.address, self.alarm)
