"""Runs a host's part of the control plane: first etcd, and then the three servers of Kubernetes."""

from __future__ import annotations

import contextlib
import copy
import os
import shutil
import time

from ..._errors import MusterError
from .. import files, layout, system
from ..containers.runtime import Runtime
from . import etcd, image_tags, manifests, rotating, snapshots, upkeep
from .context import API_SERVER, COMPONENTS, ETCD, Context
from .etcd import Etcd, EtcdError
from .etcd_data import has_etcd_data
from .kubeadm import Kubeadm
from .member_record import MemberRecord, write_private
from .static_pods import StaticPods

SERVERS = COMPONENTS[1:]
#: In seconds. The kubelet looks at the containers once a second.
_KUBELETS_RELIST = 1.5


def _restart_kubelet() -> None:
    """It reads a new certificate only then. And one that has been without an API server waits a minute to try again."""
    system.run("systemctl", "restart", layout.KUBELET)


class ControlPlaneMember:
    def __init__(self, context: Context) -> None:
        self._context, self._record = context, MemberRecord.load()
        self._data: str = self._record.fixed["etcd_data"]
        self._others = [address for address in context.members.values() if address != context.address]

    def _pods(self, good: dict[str, str] | None = None) -> StaticPods:
        context = self._context
        good = self._record.manifests if good is None else good
        return StaticPods(Runtime(context.endpoint), context.node_name, context.address, good)

    def resume_etcd(self) -> None:
        """Waits for nothing: a member that has data may need the others' votes to be healthy."""
        if has_etcd_data(self._data) and not manifests.read(ETCD):
            write_private(manifests.path(ETCD), self._record.manifests.get(ETCD) or self._etcd_manifest())

    def start_etcd(self, *, first: bool) -> None:
        """For a new member."""
        if has_etcd_data(self._data):
            self._pods().change({ETCD: self._etcd_manifest()}, self._voting if self._others else None)
        elif first and not self._record.etcd_has_run:
            self._pods().change({ETCD: self._etcd_manifest(state="new")})
            self._note_etcd()
            # With `new` in its manifest, a host that lost its data would serve an empty cluster to every node.
            self._pods().change({ETCD: self._etcd_manifest()})
        else:
            self._join_etcd()
        self._note_etcd()

    def restore_etcd(self, archive: str, digest: str, bump: int) -> None:
        snapshots.restore(self._context, manifests.image(self._etcd_manifest()), archive, digest, bump)
        self._pods().change({ETCD: self._etcd_manifest()})
        self._note_etcd()

    def _note_etcd(self) -> None:
        self._record.etcd_has_run = True
        if self._record.applied:
            self._record.manifests[ETCD] = manifests.read(ETCD)
        self._record.save()

    def _voting(self) -> str | None:
        cluster = Etcd([*self._others, self._context.address])
        return cluster.promote(self._context.address) or self._pods().health(ETCD)()

    def _join_etcd(self) -> None:
        context, cluster, pods = self._context, Etcd(self._others), self._pods(good={})
        pods.remove(ETCD)
        # An empty log would still have the id of the member that lost its data.
        shutil.rmtree(f"{self._data}/member", ignore_errors=True)
        peers = [f"{member.name or context.node_name}={member.peer_url}" for member in cluster.admit(context.address)]
        try:
            pods.change({ETCD: self._etcd_manifest(peers=",".join(sorted(peers)))}, self._voting)
        except MusterError:
            if cluster.withdraw(context.address):
                pods.remove(ETCD)
                shutil.rmtree(f"{self._data}/member", ignore_errors=True)
            raise

    def _etcd_manifest(self, *, state: str = "existing", peers: str = "") -> str:
        """etcd reads these two flags only while it has no data. They are kept, so that nothing restarts for them."""
        context, before = self._context, manifests.read(ETCD) or self._record.manifests.get(ETCD, "")
        kept = manifests.flag(before, "initial-cluster") or f"{context.node_name}={etcd.peer_url(context.address)}"
        documents = copy.deepcopy(context.documents)
        local = documents["ClusterConfiguration"].setdefault("etcd", {}).setdefault("local", {})
        local["extraArgs"] = [
            *local.get("extraArgs", []),
            {"name": "initial-cluster", "value": peers or kept},
            {"name": "initial-cluster-state", "value": state},
        ]
        os.makedirs(self._data, exist_ok=True)
        os.chmod(self._data, 0o700)
        text = Kubeadm(documents).render("etcd", "local")[ETCD]
        # kubeadm's choice may be older than what runs, and etcd goes back only when the user names the tag.
        if "imageTag" not in local and manifests.release(text) < manifests.release(before):
            local["imageTag"] = manifests.tag(before)
            text = Kubeadm(documents).render("etcd", "local")[ETCD]
        return manifests.with_time_to_start(text, before)

    def _server_manifests(self) -> dict[str, str]:
        rendered = Kubeadm(self._context.documents).render("control-plane", "all")
        running = {name: manifests.read(name) or self._record.manifests.get(name, "") for name in rendered}
        texts = {name: rotating.with_the_signing_ca(text) for name, text in rendered.items()}
        return {name: manifests.with_time_to_start(text, running[name]) for name, text in texts.items()}

    def start_servers(self) -> None:
        """For a new member."""
        self._pods().change(self._server_manifests())
        _restart_kubelet()
        self._note_applied()
        self.confirm()

    def wanted(self, *, anew: bool) -> dict[str, str]:
        """The manifests for a member in service. Unless they are made `anew`, the last good ones stay."""
        if not anew:
            return {name: rotating.with_the_signing_ca(text) for name, text in self._record.manifests.items()}
        return {ETCD: self._etcd_manifest(), **self._server_manifests()}

    def change(self, wanted: dict[str, str], *, is_a_new_step: bool, restarts_etcd: bool) -> None:
        """For a member in service. The manifests that it had are kept until `confirm` or `revert`.

        Of the steps of an upgrade, or of turning encryption on, only the last can ever be undone.
        """
        record = self._record
        if is_a_new_step or not record.last_good:
            record.last_good = {"applied": record.applied, "manifests": dict(record.manifests)}
        record.save()
        self._roll(wanted, restarts_etcd=restarts_etcd)
        self._note_applied()

    def _roll(self, wanted: dict[str, str], *, restarts_etcd: bool) -> None:
        """etcd reads its CAs only as it starts."""
        record = self._record
        # The kubelet waits 10 s or more to start a static pod that it gets before it has seen the old one end.
        stopping = {name for name in COMPONENTS if self._others and wanted[name] != manifests.read(name)}
        stopping |= {ETCD} if restarts_etcd else set()
        # Its clients then go to the other API servers, and do not hang on one that has lost its etcd.
        stopping |= {API_SERVER} if ETCD in stopping else set()
        self._pods().stop(SERVERS if record.restart_due else stopping - {ETCD})
        self._pods().stop(stopping & {ETCD})
        time.sleep(_KUBELETS_RELIST if stopping else 0)
        try:
            self._pods().start({ETCD: wanted[ETCD]})
        except MusterError as error:
            raise MusterError(f"{error}\n{self._undo_etcd()}") from None
        self._note_etcd()
        # The roll adds the remedy, after it has said how it leaves the node.
        self._pods().change({name: wanted[name] for name in SERVERS}, remedy="")
        if record.restart_due:
            _restart_kubelet()
            record.restart_due = False

    def raise_quota(self, quota: int) -> None:
        """Only etcd restarts, since an API server that cannot write does not start."""
        self._pods().change({ETCD: upkeep.with_quota(manifests.read(ETCD), quota)})
        self._note_etcd()

    def pause(self) -> None:
        """For a change of the kubelet's release. That would restart all four at once, a few seconds after it starts."""
        self._pods().stop(SERVERS)
        self._pods().stop([ETCD])

    def resume(self, *, waits: bool = True) -> None:
        good = self._record.manifests
        try:
            if waits:
                self._pods().start({ETCD: good[ETCD]})
                self._pods().start({name: good[name] for name in SERVERS})
                if not self._others:
                    _restart_kubelet()
        finally:
            for name in (name for name in COMPONENTS if not manifests.read(name)):
                write_private(manifests.path(name), good[name])

    def _can_run(self, manifest: str) -> bool:
        """Once every member has run a minor release of etcd, its data no longer opens in the one before."""
        minor = manifests.release(manifest)[:2]
        for address in (self._context.address, *self._others):
            with contextlib.suppress(EtcdError):
                return not minor or minor >= image_tags.release(etcd.cluster_version(address))[:2]
        return True

    def _undo_etcd(self) -> str:
        """Returns the sentence that says how the host was left."""
        good = dict(self._record.manifests)
        if not self._can_run(good[ETCD]):
            good[ETCD], outcome = manifests.read(ETCD), "All members have moved on, so etcd cannot be put back."
        elif good[ETCD] == manifests.read(ETCD):
            outcome = "If most of etcd's members are lost for good, see docs/recovery.md for muster.kube.restore."
        else:
            try:
                self._pods().start({ETCD: good[ETCD]})
                self._pods().start({name: good[name] for name in SERVERS})
            except MusterError as error:
                outcome = f"The last good manifests were put back, but that did not help: {error}"
            else:
                outcome = "The last good manifests were put back, and the host runs on them."
        for name in (name for name in SERVERS if not manifests.read(name)):
            write_private(manifests.path(name), good[name])
        return outcome

    def _note_applied(self) -> None:
        record = self._record
        record.manifests = {name: manifests.read(name) for name in COMPONENTS}
        record.applied = self._context.documents
        record.save()

    def verify(self) -> None:
        """A restart of the runtime, or a change of cgroup driver, takes the static pods with it."""
        self._pods().start({name: manifests.read(name) for name in COMPONENTS})

    def confirm(self, *, is_proven: bool = False) -> None:
        self._record.last_good, self._record.unproven = None, self._record.unproven and not is_proven
        self._record.save()
        for path in system.matching(f"{layout.API_SERVER_FILES}/*"):
            if path not in self._record.manifests[API_SERVER]:
                files.discard(path)

    def revert(self) -> None:
        record = self._record
        if record.last_good is None:
            return
        good = dict(record.last_good["manifests"])
        if not self._can_run(good[ETCD]):
            good[ETCD] = record.manifests[ETCD]
        if keys := record.last_good.get("keys"):
            record.restart_due = True
            record.save()
            rotating.write(keys)
        self._roll(good, restarts_etcd=bool(keys))
        record.applied, record.manifests, record.last_good = record.last_good["applied"], good, None
        record.save()
