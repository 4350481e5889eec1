"""The control_plane role's steps on a host. Each can be repeated, so a run that is killed is finished by the next."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from typing import Any

from ..._clock import Deadline
from ..._errors import MusterError
from .. import apply, files, layout, system
from ..checks import probe, progress
from ..containers import images
from ..containers.runtime import Runtime
from ..model import HostChange
from ..record import HostRecord, locked, signature
from . import leaving, local_api, manifests, network_checks, observation, pki, run_lock, snapshots, static_pods, trials
from .kubeadm import Kubeadm
from .member import ControlPlaneMember
from .member_record import MemberRecord, has_etcd_data, write_private
from .request import API_SERVER, COMPONENTS, MemberRequest

Reply = dict[str, Any]
#: The steps that also run in check mode.
READ_ONLY = ("check", "inspect", "connect")


def carry_out(request: MemberRequest) -> Reply:
    try:
        return _STEPS[request.step](request) or {}
    except OSError as error:
        raise MusterError(f"{error.filename or 'The host'}: {error.strerror}.") from None


@contextlib.contextmanager
def _changing(request: MemberRequest) -> Iterator[None]:
    with locked():
        run_lock.renew(request.holder)
        yield
        run_lock.renew(request.holder)


def _under_the_lock(step: Callable[[MemberRequest], Reply | None]) -> Callable[[MemberRequest], Reply | None]:
    def run(request: MemberRequest) -> Reply | None:
        with _changing(request):
            return step(request)

    return run


@contextlib.contextmanager
def _paused(request: MemberRequest) -> Iterator[None]:
    """The static pods are stopped in order, and started again even if the change between has failed."""
    member, has_failed = ControlPlaneMember(request), True
    try:
        with _changing(request):
            member.pause()
        yield
        has_failed = False
    finally:
        with locked():
            member.resume(waits=not has_failed)


def _check(request: MemberRequest) -> Reply:
    arguments = request.arguments
    metrics = local_api.get(request.address, "/metrics") if arguments["deprecated"] else None
    return {
        "images": [trials.validate(request, digest, documents) for digest, documents in arguments["validate"]],
        "answering": network_checks.answering(arguments["targets"]),
        "deprecated": trials.deprecated_apis(metrics or ""),
    }


def _connect(request: MemberRequest) -> Reply:
    """An administrator's kubeconfig, unless a build was cut short before it gave that any rights."""
    if local_api.get(request.address, "/api/v1/namespaces/kube-system/configmaps/kubeadm-config") is None:
        return {}
    if request.arguments["as_it_is"]:
        return {"kubeconfig": system.read(pki.ADMIN_KUBECONFIG)}
    return {"kubeconfig": pki.fresh_admin_kubeconfig(Kubeadm(MemberRecord.load().applied))}


def _lock(request: MemberRequest) -> None:
    """Also brings the host's record up to date."""
    with locked():
        run_lock.take(request.holder, dead=request.arguments["dead_holder"])
        record = MemberRecord.find()
        data = (record.fixed if record else request.arguments)["etcd_data"]
        found = [record and record.ca, has_etcd_data(data), record.applied if record else {}]
        if found != request.arguments["as_seen"]:
            run_lock.release(request.holder)
            raise MusterError("Another run has changed this host since this one looked at it. Run again.")
        if record and (members := request.arguments["members"]):
            record.members, record.generation, record.fixed = members, request.generation, request.fixed
            record.save()


def _enrol(request: MemberRequest) -> MemberRecord:
    """Claims the host for the cluster, before anything of that is on it, and installs kubeadm."""
    record = MemberRecord.find() or MemberRecord("", "", {}, {})
    if not (record.applied and has_etcd_data(request.fixed["etcd_data"])):
        record.cluster, record.address, record.fixed = request.cluster, request.address, request.fixed
        record.members, record.generation = request.members, request.generation
        record.adopted, record.restored = request.adopted, request.restored
        record.applied, record.unproven = {}, request.arguments.get("unproven", False)
        record.restoring = request.arguments.get("restoring", False)
        record.save()
    if request.kubeadm:
        os.makedirs(layout.BIN_DIR, exist_ok=True)
        trials.unpack_kubeadm(request, request.kubeadm, layout.KUBEADM)
        record.kubeadm = [signature(layout.KUBEADM), request.kubeadm]
        record.save()
    return record


def _adopt(request: MemberRequest) -> None:
    """For a host that kubeadm made. What runs there becomes its last good manifests.

    Every API server must have the proxy's address in its certificate before any kubelet goes through a proxy.
    """
    record = MemberRecord(request.cluster, request.address, request.members, request.fixed, request.arguments["ca"])
    record.generation, record.adopted, record.restored = request.generation, request.adopted, request.restored
    record.applied, record.manifests = request.arguments["applied"], {name: manifests.read(name) for name in COMPONENTS}
    record.etcd_has_run = True
    os.makedirs(layout.BIN_DIR, exist_ok=True)
    trials.unpack_kubeadm(request, str(request.kubeadm), layout.KUBEADM)
    record.kubeadm = [signature(layout.KUBEADM), str(request.kubeadm)]
    pki.issue(record, Kubeadm(record.applied), _certified(request, record.applied), "")


def _certified(request: MemberRequest, documents: dict[str, Any]) -> list[object]:
    cluster = documents["ClusterConfiguration"]
    return [cluster["apiServer"]["certSANs"], cluster["networking"], request.address, request.node_name]


def _keys(request: MemberRequest) -> Reply:
    record = MemberRecord.find()
    if not (record and record.ca):
        record = _enrol(request)
        record.certified = _certified(request, request.documents)
        pki.create(record, Kubeadm(request.documents))
    if request.arguments["encrypts"]:
        pki.make_encryption_key()
    return {"shared": pki.shared(record.applied)}


def _prepare(request: MemberRequest) -> Reply:
    notices, arguments = list[str](), request.arguments
    with _changing(request):
        record, kubeadm = _enrol(request), Kubeadm(request.documents)
        pki.receive(record, arguments["shared"])
        if arguments["encryption_key"]:
            pki.take_encryption_key(arguments["encryption_key"])
        endpoint = request.documents["ClusterConfiguration"].get("controlPlaneEndpoint", "")
        pki.issue(record, kubeadm, _certified(request, request.documents), endpoint)
        if arguments["renews"]:
            pki.renew(record, kubeadm)
        for path, text in request.files.items():
            write_private(path, text)
    if arguments["pauses"]:
        observation.insist_on_quorum("visit", request.address, request.members.values(), arguments["ready"])
    if arguments["changes_node"]:
        with _paused(request) if arguments["pauses"] else contextlib.nullcontext():
            apply.carry_out(HostChange(**request.change), notices.append)
    with _changing(request):
        _write_what_kubeadm_reads(request)
        runtime, member = Runtime(request.endpoint), ControlPlaneMember(request)
        wanted = member.wanted(anew=True).values() if arguments["pulls"] else ()
        for image in set(map(manifests.image, wanted)) - set(runtime.images()):
            runtime.pull(image)
        member.resume_etcd()
    return {"notices": notices}


def _write_what_kubeadm_reads(request: MemberRequest) -> None:
    """Its kubelet phases write these, and `kubeadm upgrade` by hand needs them. Our kubelet reads neither."""
    endpoint, home = request.endpoint, layout.KUBELET_HOME
    flags = f'KUBELET_KUBEADM_ARGS="--hostname-override={request.node_name} --container-runtime-endpoint={endpoint}"\n'
    config = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
    texts = {
        f"{home}/kubeadm-flags.env": flags,
        f"{home}/instance-config.yaml": json.dumps({**config, "containerRuntimeEndpoint": endpoint}),
    }
    for path, text in texts.items():
        # An adopted kubelet's own flags are there, and it needs them again if its takeover is rolled back.
        if not (request.adopted and os.path.exists(path)):
            write_private(path, text)


def _start(request: MemberRequest) -> None:
    member = ControlPlaneMember(request)
    if request.arguments["etcd"]:
        member.start_etcd(first=request.arguments["first"])
    else:
        member.start_servers()


def _change(request: MemberRequest) -> None:
    member, arguments = ControlPlaneMember(request), request.arguments
    wanted = member.wanted(anew=arguments["anew"])
    restarts = MemberRecord.load().restart_due or any(manifests.read(name) != text for name, text in wanted.items())
    if restarts and arguments["ready"] is not None:
        observation.insist_on_quorum("visit", request.address, request.members.values(), arguments["ready"])
    member.change(wanted, is_a_new_step=arguments["is_a_new_step"])


def _confirm(request: MemberRequest) -> None:
    with _changing(request):
        ControlPlaneMember(request).confirm()
        record = MemberRecord.load()
        record.unproven = False
        record.save()
    apply.carry_out(HostChange(goal="confirm"), print)


def _reverts_the_kubelet(host: HostRecord) -> bool:
    good = host.last_good or {}
    earlier = good.get("parts", {}).get("kubelet", {}).get("notes", {}).get("version")
    return bool(good.get("cleared_pods")) or earlier not in (None, host.kubelet.get("version"))


def _revert(request: MemberRequest) -> Reply:
    notices: list[str] = []
    with _paused(request) if _reverts_the_kubelet(HostRecord.load()) else contextlib.nullcontext():
        apply.carry_out(HostChange(goal="revert"), notices.append)
    with _changing(request):
        ControlPlaneMember(request).revert()
    return {"notices": notices}


def _verify(request: MemberRequest) -> Reply:
    notices: list[str] = []
    with _changing(request):
        ControlPlaneMember(request).verify()
    if request.change:
        apply.carry_out(HostChange(**request.change), notices.append)
    return {"notices": notices}


def _before_a_reboot(request: MemberRequest) -> None:
    observation.insist_on_quorum("visit", request.address, request.members.values(), request.arguments["ready"])


def _started(request: MemberRequest) -> None:
    """A reboot takes the run's lock away. An API server that starts before its etcd may exit once or twice."""
    with locked():
        run_lock.take(request.holder)
    for _attempt in Deadline(static_pods.TIMEOUT, lambda: progress.any_busy(*COMPONENTS)).attempts(first=0.5):
        if all(observation.is_healthy(name, request.address) for name in COMPONENTS):
            return


def _health(request: MemberRequest) -> Reply:
    """What was healthy earlier in the run gets a moment to be so again."""
    for _attempt in Deadline(observation.PATIENCE).attempts(first=0.5):
        if all(observation.is_healthy(name, request.address) for name in request.arguments["expected"]):
            break
    return {"observation": observation.observe()}


def _images(request: MemberRequest) -> Reply:
    record = HostRecord.load()
    images.bring(Runtime(request.endpoint), record, HostChange(**request.change), record.containerd.get("snapshotter"))
    return {"refused": trials.refused_flags(request)}


def _publish(request: MemberRequest) -> Reply:
    """Puts in the cluster what kubeadm keeps there, and returns what the controller puts there itself."""
    arguments, kubeadm = request.arguments, Kubeadm(request.documents)
    attempts = Deadline(60, lambda: progress.any_busy(API_SERVER)).attempts()
    if not any(probe.status("127.0.0.1", layout.API_PROXY_PORT, "/readyz") == 200 for _ in attempts):
        raise MusterError(f"No API server answers through the host's proxy. See journalctl -u {layout.API_PROXY}.")
    uploading = Kubeadm(arguments["uploaded"])
    keeps = bool(request.adopted) and os.path.exists(pki.SUPER_ADMIN_KUBECONFIG)
    try:
        # kubeadm needs this once, to give admin.conf its rights. Nothing could ever take its own away.
        if not keeps:
            files.discard(pki.SUPER_ADMIN_KUBECONFIG)
            uploading.phase("kubeconfig", "super-admin")
        uploading.phase("upload-config", "all" if arguments["kubelet_config"] else "kubeadm")
        uploading.phase("bootstrap-token", "--skip-token-print")
    finally:
        if not keeps:
            files.discard(pki.SUPER_ADMIN_KUBECONFIG)
    if arguments["upgrade_dns"]:
        kubeadm.phase("addon", "coredns")
    printed = {name: kubeadm.phase("addon", name, "--print-manifest") for name in arguments["addons"]}
    return {"manifests": printed, "kubeconfig": system.read(pki.ADMIN_KUBECONFIG)}


def _blank(request: MemberRequest) -> Reply:
    notices: list[str] = []
    if MemberRecord.find():
        run_lock.renew(request.holder)
    leaving.blank(request, notices.append)
    return {"notices": notices}


def _back_up(request: MemberRequest) -> Reply:
    with locked():
        return snapshots.back_up(request)


def _repoint(request: MemberRequest) -> None:
    """For a worker. Its copy of the cluster's record changes too, since a run with no API goes by that.

    It also notes the restore, so that no later run can lead it back to the hosts from before.
    """
    apply.carry_out(HostChange(**request.change), print)
    with locked():
        record = HostRecord.load()
        record.notes("kubelet").update(built=request.arguments["built"], restored=request.restored)
        record.save()


def _restored(_request: MemberRequest) -> None:
    with locked():
        if record := MemberRecord.find():
            record.restoring = False
            record.save()


_STEPS: dict[str, Callable[[MemberRequest], Reply | None]] = {
    "check": _check,
    "inspect": trials.read_kubeadms_own,
    "connect": _connect,
    "lock": _lock,
    "unlock": lambda request: run_lock.release(request.holder),
    "adopt": _under_the_lock(_adopt),
    "keys": _under_the_lock(_keys),
    "images": _under_the_lock(_images),
    "prepare": _prepare,
    "start": _under_the_lock(_start),
    "health": _health,
    "before_reboot": _before_a_reboot,
    "started": _started,
    "change": _under_the_lock(_change),
    "verify": _verify,
    "confirm": _confirm,
    "revert": _revert,
    "remove": _under_the_lock(leaving.remove_member),
    "blank": _blank,
    "publish": _under_the_lock(_publish),
    "resolve": lambda request: {"silent": network_checks.silent_servers(**request.arguments)},
    "back_up": _back_up,
    "discard_backup": lambda _request: snapshots.discard_archives(),
    "stop": _under_the_lock(leaving.stop_for_a_restore),
    "repoint": _repoint,
    "restored": _restored,
}
