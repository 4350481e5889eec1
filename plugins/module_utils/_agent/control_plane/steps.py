"""The control_plane role's steps on a host. Each can be repeated, so a run that is killed is finished by the next."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

from ..._clock import Deadline
from ..._errors import InputError, MusterError
from .. import apply, files, layout, probe, system
from ..model import HostChange
from ..record import HostRecord, locked, signature
from ..runtime import Runtime
from . import network_checks, pki, run_lock
from .kubeadm import Kubeadm, Refused
from .member import ControlPlaneMember
from .member_record import MemberRecord, has_etcd_data, write_private
from .request import MemberRequest

Reply = dict[str, Any]


def carry_out(request: MemberRequest) -> Reply:
    try:
        return _STEPS[request.step](request)
    except OSError as error:
        raise MusterError(f"{error.filename or 'The host'}: {error.strerror}.") from None


@contextlib.contextmanager
def _changing(request: MemberRequest) -> Iterator[None]:
    with locked():
        run_lock.renew(request.holder)
        yield
        run_lock.renew(request.holder)


def _unpack_kubeadm(request: MemberRequest, path: str) -> None:
    with files.payload(HostChange(**request.change), str(request.kubeadm)) as source:
        files.write(path, source, 0o755, request.kubeadm)


def _check(request: MemberRequest) -> Reply:
    if request.documents:
        # /tmp often forbids programs.
        with tempfile.TemporaryDirectory(dir="/var/lib") as scratch:
            if request.kubeadm:
                _unpack_kubeadm(request, f"{scratch}/kubeadm")
            try:
                Kubeadm(request.documents, f"{scratch}/kubeadm" if request.kubeadm else layout.KUBEADM).run(
                    "config", "validate"
                )
            except Refused as error:
                raise InputError(
                    "muster_cluster.kubeadm_config", f"kubeadm refuses it: {error.cause}. Correct that."
                ) from None
    return {"answering": network_checks.answering(request.arguments["targets"])}


def _lock(request: MemberRequest) -> Reply:
    with locked():
        run_lock.take(request.holder, dead=request.arguments["dead_holder"])
        record = MemberRecord.find()
        found = [record and record.ca, has_etcd_data(request.fixed["etcd_data"]), record.applied if record else {}]
        if found != request.arguments["as_seen"]:
            run_lock.release(request.holder)
            raise MusterError("Another run has changed this host since this one looked at it. Run again.")
    return {}


def _unlock(request: MemberRequest) -> Reply:
    run_lock.release(request.holder)
    return {}


def _enrol(request: MemberRequest) -> MemberRecord:
    """Claims the host for the cluster, before anything of that is on it, and installs kubeadm."""
    record = MemberRecord.find() or MemberRecord("", "", {}, {})
    record.cluster, record.address = request.cluster, request.address
    record.members, record.fixed = request.members, request.fixed
    record.save()
    if request.kubeadm:
        os.makedirs(layout.BIN_DIR, exist_ok=True)
        _unpack_kubeadm(request, layout.KUBEADM)
        record.kubeadm = [signature(layout.KUBEADM), request.kubeadm]
        record.save()
    return record


def _certified(request: MemberRequest) -> list[object]:
    cluster = request.documents["ClusterConfiguration"]
    return [cluster["apiServer"]["certSANs"], cluster["networking"], request.address, request.node_name]


def _keys(request: MemberRequest) -> Reply:
    with _changing(request):
        record = MemberRecord.find()
        if not (record and record.ca):
            record = _enrol(request)
            record.certified = _certified(request)
            pki.create(record, Kubeadm(request.documents))
        return {"shared": pki.shared()}


def _prepare(request: MemberRequest) -> Reply:
    notices: list[str] = []
    with _changing(request):
        record, kubeadm = _enrol(request), Kubeadm(request.documents)
        if not record.ca:
            pki.receive(record, request.arguments["shared"])
        pki.issue(record, kubeadm, _certified(request))
        for path, text in request.files.items():
            write_private(path, text)
    if request.arguments["changes_node"]:
        apply.carry_out(HostChange(**request.change), notices.append)
    with _changing(request):
        endpoint = HostRecord.load().kubelet["endpoint"]
        _write_what_kubeadm_reads(request, endpoint)
        runtime = Runtime(endpoint)
        present = runtime.images()
        for image in kubeadm.run("config", "images", "list").split():
            if image.rpartition("/")[2].startswith(("etcd", "kube-a", "kube-c", "kube-s")) and image not in present:
                runtime.pull(image)
        ControlPlaneMember(request).resume_etcd()
    return {"notices": notices}


def _write_what_kubeadm_reads(request: MemberRequest, endpoint: str) -> None:
    """Its kubelet phases write these, and `kubeadm upgrade` by hand needs them. Our kubelet reads neither."""
    flags = f'KUBELET_KUBEADM_ARGS="--hostname-override={request.node_name} --container-runtime-endpoint={endpoint}"\n'
    config = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
    write_private(f"{layout.KUBELET_HOME}/kubeadm-flags.env", flags)
    write_private(
        f"{layout.KUBELET_HOME}/instance-config.yaml", json.dumps({**config, "containerRuntimeEndpoint": endpoint})
    )


def _start(request: MemberRequest) -> Reply:
    with _changing(request):
        member, arguments = ControlPlaneMember(request), request.arguments
        if arguments["restarts"]:
            member.check_others(arguments["serving"])
        if arguments["etcd"]:
            member.start_etcd(first=arguments["first"])
        if arguments["servers"]:
            member.start_servers()
    return {}


def _publish(request: MemberRequest) -> Reply:
    """Puts in the cluster what kubeadm keeps there, and returns what the controller puts there itself."""
    with _changing(request):
        if not any(probe.status("127.0.0.1", layout.API_PROXY_PORT, "/readyz") == 200 for _ in Deadline(60).attempts()):
            raise MusterError(f"No API server answers through the host's proxy. See journalctl -u {layout.API_PROXY}.")
        if request.arguments["uploaded"]:
            uploading = Kubeadm(request.arguments["uploaded"])
            try:
                # kubeadm needs this once, to give admin.conf its rights. Nothing could ever take its own away.
                uploading.phase("kubeconfig", "super-admin")
                uploading.phase("upload-config", "all")
                uploading.phase("bootstrap-token", "--skip-token-print")
            finally:
                files.discard(f"{pki.CONFIG}/super-admin.conf")
        kubeadm = Kubeadm(request.documents)
        manifests = {name: kubeadm.phase("addon", name, "--print-manifest") for name in request.arguments["addons"]}
        return {"manifests": manifests, "kubeconfig": system.read(pki.ADMIN_KUBECONFIG)}


_STEPS: dict[str, Callable[[MemberRequest], Reply]] = {
    "check": _check,
    "lock": _lock,
    "keys": _keys,
    "prepare": _prepare,
    "start": _start,
    "publish": _publish,
    "unlock": _unlock,
    "resolve": lambda request: {"silent": network_checks.silent_servers(**request.arguments)},
}
