"""Makes a node a member of the control plane: first of etcd, and then with the three servers of Kubernetes."""

from __future__ import annotations

import copy
import os
import re
import shutil
from collections.abc import Collection

from ..._errors import MusterError
from .. import files, layout, probe, system
from ..record import HostRecord
from ..runtime import Runtime
from . import etcd
from .etcd import Etcd
from .kubeadm import Kubeadm
from .member_record import MemberRecord, has_etcd_data, manifest_path
from .request import COMPONENTS, ETCD, MemberRequest
from .static_pods import StaticPods


class ControlPlaneMember:
    def __init__(self, request: MemberRequest) -> None:
        self._request, self._record = request, MemberRecord.load()
        runtime = Runtime(HostRecord.load().kubelet["endpoint"])
        self._pods = StaticPods(runtime, request.node_name, request.address, self._record.manifests)
        self._data: str = request.fixed["etcd_data"]
        self._others = [address for address in request.members.values() if address != request.address]

    def resume_etcd(self) -> None:
        """Waits for nothing: a member that has data may need the others' votes to be healthy."""
        if has_etcd_data(self._data) and not os.path.exists(manifest_path(ETCD)):
            self._write_etcd()

    def check_others(self, serving: Collection[str]) -> None:
        """Before a restart. A host that is down itself has nothing to lose, and a cluster of one no choice."""
        if not self._others or probe.status(self._request.address, layout.API_PORT, "/readyz") != 200:
            return
        voters = [each.address for each in Etcd([self._request.address]).members() if not each.learner]
        down = [f"etcd at {each}" for each in voters if not etcd.is_healthy(each)]
        down += [
            f"the API server at {each}" for each in serving if probe.status(each, layout.API_PORT, "/readyz") != 200
        ]
        if down:
            raise MusterError(
                f"This host's control plane must restart, and {down[0]} is not healthy, so it was left as it is. "
                "Bring that up, then run again."
            )

    def start_etcd(self, *, first: bool) -> None:
        """`first` starts a new, empty etcd cluster. Only the controller, having seen every host, can allow that."""
        if has_etcd_data(self._data):
            check = self._pods.health(ETCD) if self._record.applied or not self._others else self._voting
            self._pods.change({ETCD: check}, self._write_etcd)
        elif first and not self._record.etcd_has_run:
            self._pods.change({ETCD: self._pods.health(ETCD)}, lambda: self._write_etcd(state="new"))
            self._note_etcd()
            # With `new` in its manifest, a host that lost its data would serve an empty cluster to every node.
            self._pods.change({ETCD: self._pods.health(ETCD)}, self._write_etcd)
        else:
            self._join_etcd()
        self._note_etcd()

    def _note_etcd(self) -> None:
        self._record.etcd_has_run = True
        if self._record.applied:
            self._record.manifests[ETCD] = system.read(manifest_path(ETCD))
        self._record.save()

    def _voting(self) -> str | None:
        cluster = Etcd([*self._others, self._request.address])
        return cluster.promote(self._request.address) or self._pods.health(ETCD)()

    def _join_etcd(self) -> None:
        request, cluster = self._request, Etcd(self._others)
        self._pods.remove(ETCD)
        peers = [f"{member.name or request.node_name}={member.peer_url}" for member in cluster.admit(request.address)]
        pods = StaticPods(self._pods.runtime, request.node_name, request.address, good={})
        try:
            pods.change({ETCD: self._voting}, lambda: self._write_etcd(peers=",".join(sorted(peers))))
        except MusterError:
            if cluster.withdraw(request.address):
                pods.remove(ETCD)
                shutil.rmtree(f"{self._data}/member", ignore_errors=True)
            raise

    def _write_etcd(self, *, state: str = "existing", peers: str = "") -> None:
        """etcd reads these two flags only while it has no data. They are kept, so that nothing restarts for them."""
        request = self._request
        manifest = system.read(manifest_path(ETCD)) or self._record.manifests.get(ETCD, "")
        kept = re.findall(r"--initial-cluster=(\S+)", manifest) or [
            f"{request.node_name}={etcd.peer_url(request.address)}"
        ]
        documents = copy.deepcopy(request.documents)
        local = documents["ClusterConfiguration"].setdefault("etcd", {}).setdefault("local", {})
        local["extraArgs"] = [
            *local.get("extraArgs", []),
            {"name": "initial-cluster", "value": peers or kept[0]},
            {"name": "initial-cluster-state", "value": state},
        ]
        os.makedirs(self._data, exist_ok=True)
        os.chmod(self._data, 0o700)
        Kubeadm(documents).phase("etcd", "local")

    def start_servers(self) -> None:
        request, record = self._request, self._record
        checks = {name: self._pods.health(name) for name in COMPONENTS if name != ETCD}
        self._pods.change(checks, lambda: Kubeadm(request.documents).phase("control-plane", "all"))
        if not record.applied:
            # It has been without an API server, and would wait up to a minute before it tried again.
            system.run("systemctl", "restart", layout.KUBELET)
        record.manifests = {name: system.read(manifest_path(name)) for name in COMPONENTS}
        record.applied = request.documents
        record.save()
        for path in set(system.matching(f"{layout.API_SERVER_FILES}/*")) - set(request.files):
            files.discard(path)
