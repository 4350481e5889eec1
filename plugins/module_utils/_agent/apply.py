"""Carries out a change on the node."""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Callable, Iterator

from .._errors import MusterError
from .._values import Version
from . import files, firewall, layout, mending, services, staging, system, teardown
from .checks import service_rules
from .containers import images
from .containers.runtime import Runtime
from .layout import CONTAINERD, KUBELET, TARGET
from .model import HostChange, KubeletNotes
from .record import HostRecord, locked
from .transaction import Transaction

Warn = Callable[[str], None]
_FIREWALL = f"{layout.FIREWALL}.service"


def carry_out(change: HostChange, warn: Warn) -> None:
    with locked():
        record = HostRecord.load()
        goals: dict[str, Callable[[], object]] = {
            "present": lambda: _converge(record, change, warn),
            "absent": lambda: _remove(record, change, warn),
            "stopped": lambda: system.run("systemctl", "disable", "--now", KUBELET, TARGET),
            "restart": lambda: _restart(record, change),
            "stage": lambda: staging.stage(record, change),
            "confirm": lambda: _confirm(Transaction(record, change)),
            "revert": lambda: _revert(Transaction(record, change), warn),
        }
        try:
            goals[change.goal]()
        except OSError as error:
            raise MusterError(_explained(error)) from None


def _explained(error: Exception) -> str:
    return f"{error.filename or 'The host'}: {error.strerror}." if isinstance(error, OSError) else str(error)


def _converge(record: HostRecord, change: HostChange, warn: Warn) -> None:
    transaction = Transaction(record, change)
    before, touched = record.kubelet.copy(), set(transaction.restarted)
    try:
        # First, since a host that has a record is no longer blank to the next run.
        mending.set_aside(change.set_aside)
        mending.delete_links(change.delete_links)
        transaction.begin(services.active_units())
        try:
            _change(transaction, before, touched, warn)
        finally:
            if "kubelet" in change.parts:
                files.discard(layout.BOOTSTRAP_KUBECONFIG)
    except (MusterError, OSError) as error:
        outcome = "" if change.keep_failure else _undo(transaction, touched, warn)
        raise MusterError(f"{_explained(error)}\n{outcome}".strip()) from None
    transaction.complete()
    if change.await_confirmation:
        record.save()
    else:
        _confirm(transaction)


def _confirm(transaction: Transaction) -> None:
    record, last_good = transaction.record, transaction.record.last_good
    if last_good is None:
        return
    if not record.unconfirmed:
        raise MusterError("The host's last change was interrupted, so it cannot be confirmed. Run again.")
    record.failed_before = []
    transaction.confirm()
    wanted = last_good["wanted_images"]
    if wanted is not None:
        runtime = Runtime(record.kubelet["endpoint"])
        images.drop_last_good(runtime, last_good.get("replaced_images", []), restore=False)
        if set(record.images) - set(wanted):
            images.release(runtime, record, wanted)
            record.save()


def _change(transaction: Transaction, before: KubeletNotes, touched: set[str], warn: Warn) -> None:
    change, record = transaction.change, transaction.record
    kubelet, containerd = (change.parts.get(name) for name in ("kubelet", "containerd"))
    if change.clear_pods and before:
        touched.add(KUBELET)
        system.run("systemctl", "stop", KUBELET)
        _clear_pods(before, warn)
    touched.update(_stop_removed(change))
    # A running kubelet starts a static pod at once, so those wait for their images.
    manifests = [path for path in change.write if os.path.dirname(path) == layout.MANIFESTS]
    transaction.lay(path for path in change.write if path not in manifests)
    transaction.remove_unwanted()
    if kubelet:
        system.prepare_kernel()
        if layout.BINARY in change.write and not kubelet["notes"]["version_is_certain"]:
            _check_version(kubelet["notes"]["version"])
    if change.enable:
        system.run("systemctl", "enable", "--no-reload", *change.enable)
    if change.restart or any(path.startswith(layout.UNITS) for path in (*change.write, *change.remove)):
        system.run("systemctl", "daemon-reload")
    if change.swap_off:
        mending.turn_swap_off()
    if _FIREWALL in change.restart:
        touched.add(_FIREWALL)
        firewall.follow_our_files()
    if containerd and CONTAINERD in change.restart:
        touched.add(CONTAINERD)
        services.CONTAINERD.start(containerd["notes"], change.timeout)
    for service in services.CLUSTER_SERVICES:
        if service.unit in change.restart and change.parts.get(service.name):
            touched.add(service.unit)
            service.start({}, change.timeout)
    if not kubelet:
        return
    notes = kubelet["notes"]
    images.bring(Runtime(notes["endpoint"]), record, change, containerd["notes"]["snapshotter"] if containerd else None)
    transaction.lay(manifests)
    if change.restarts_pods:
        system.run("systemctl", "stop", KUBELET)
        teardown.remove_pods(Runtime(notes["endpoint"]), warn)
    if change.bootstrap:
        files.write(layout.BOOTSTRAP_KUBECONFIG, io.BytesIO(change.bootstrap.encode()), 0o600)
    if change.restart:
        if KUBELET in change.restart:
            touched.add(KUBELET)
        with _without(layout.CLIENT_PEM, bool(change.bootstrap)), _without(layout.SERVING_PEM, change.renews_serving):
            services.KUBELET.start(notes, change.timeout, "restart" if KUBELET in change.restart else "start")
    if change.restart_kube_proxy:
        service_rules.restart_kube_proxy(Runtime(notes["endpoint"]))
    if TARGET in change.enable:
        system.run("systemctl", "start", "--no-block", TARGET)
    if change.bootstrap:
        # The kubelet has written its own spelling of the same settings.
        transaction.lay([layout.KUBECONFIG])


@contextlib.contextmanager
def _without(certificate: str, is_due: bool) -> Iterator[None]:
    """Takes the link to one of the kubelet's certificates away, so that it asks for another. A failure puts it back."""
    target = os.readlink(certificate) if is_due and os.path.islink(certificate) else ""
    if is_due:
        files.discard(certificate)
    try:
        yield
    except MusterError:
        if target and not os.path.lexists(certificate):
            os.symlink(target, certificate)
        raise


def _stop_removed(change: HostChange) -> list[str]:
    """While their files are still there, since their scripts take away their routes and rules."""
    removed = [each for each in services.CLUSTER_SERVICES if change.parts.get(each.name, True) is None]
    for service in removed:
        service.retire()
    return [service.unit for service in removed]


def _check_version(wanted: str) -> None:
    said = system.run(layout.BINARY, "--version").split()[-1:]
    if str(Version.parse("".join(said), "kubelet_binary")) != wanted:
        raise MusterError(f"kubelet_binary: it is version {said[0]}, not {wanted}. Set kubelet_version to match.")


def _undo(transaction: Transaction, touched: set[str], warn: Warn) -> str:
    """Returns the sentence that says how the host was left."""
    try:
        was_up = _restore(transaction, touched, warn)
    except (MusterError, OSError) as error:
        return f"The last good files were put back, but that did not help: {_explained(error)}"
    if transaction.change.await_confirmation:
        # The pool says how it leaves the node, once it has verified it.
        return ""
    if KUBELET in was_up:
        return "The last good files were put back, and the kubelet runs on them. Correct the cause, then run again."
    return "The host's files were put back as they were. Correct the cause, then run again."


def _revert(transaction: Transaction, warn: Warn) -> None:
    if transaction.record.last_good is not None:
        _restore(transaction, set(transaction.restarted), warn)


def _restore(transaction: Transaction, touched: set[str], warn: Warn) -> list[str]:
    """Puts the last good files and images back, and restarts the `touched` units. Returns those that were up."""
    record, last_good = transaction.record, transaction.record.last_good or {}
    good, notes = last_good.get("parts", record.parts), record.kubelet
    if KUBELET in transaction.restarted and "kubelet" not in good:
        ours = [TARGET] if KUBELET in last_good["active"] else [TARGET, KUBELET]
        system.attempt("systemctl", "disable", *ours)
    for service in services.CLUSTER_SERVICES:
        if service.name in record.parts and service.name not in good:
            service.retire()
    if record.unconfirmed and last_good["cleared_pods"]:
        # Pods that started under the new settings can no more carry over than the old ones could.
        system.run("systemctl", "stop", KUBELET)
        _clear_pods(notes, warn)
    if notes:
        with contextlib.suppress(MusterError):
            runtime = Runtime(notes["endpoint"])
            images.drop_last_good(runtime, last_good.pop("replaced_images", []), restore=True)
            images.release(runtime, record, last_good.get("images", list(record.images)))
    if record.unconfirmed:
        # From here on the host is between two states, as it is after an interrupted change.
        record.unconfirmed = False
        for name, part in record.parts.items():
            part["stamp"] = None if f"{name}.service" in touched else part["stamp"]
        record.save()
    was_up = transaction.roll_back()
    if "kubelet" not in good:
        mending.put_back()
    if _FIREWALL in touched:
        firewall.follow_our_files()
    system.run("systemctl", "daemon-reload")
    for service in (service for service in services.SERVICES if service.unit in touched):
        if service.unit not in was_up:
            system.attempt("systemctl", "stop", service.unit)
        elif service.name in good:
            service.start(good[service.name]["notes"], transaction.change.timeout)
        else:
            system.run("systemctl", "restart", service.unit)
    transaction.forget_attempt()
    return was_up


def _clear_pods(notes: KubeletNotes, warn: Warn) -> None:
    runtime = Runtime(notes["endpoint"])
    if runtime.name():
        teardown.remove_pods(runtime, warn)
    else:
        warn(f"The container runtime at {notes['endpoint']} does not answer, so its pods and images were left.")
    teardown.clear_data(notes["data_dir"])


def _remove(record: HostRecord, change: HostChange, warn: Warn) -> None:
    notes = record.kubelet
    if "kubelet" in change.parts:
        for unit in (KUBELET, TARGET):
            system.attempt("systemctl", "disable", "--now", unit)
        if KUBELET in services.active_units():
            system.run("systemctl", "stop", KUBELET)
        runtime = Runtime(notes["endpoint"])
        if "containerd" in record.parts and not runtime.name():
            with contextlib.suppress(MusterError):
                services.CONTAINERD.start(record.containerd, 30, "start")
        _clear_pods(notes, warn)
        teardown.clear_data(layout.KUBELET_HOME)
        teardown.clear_identity()
        teardown.delete_kube_proxys_tables()
        if {layout.ROUTES, layout.POD_NETWORK} & set(record.parts):
            # Its address would draw the traffic of any later pod network with the same subnet.
            system.attempt("ip", "link", "delete", layout.BRIDGE)
        if runtime.name():
            images.release(runtime, record, keep=())
        record.images = {}
    _stop_removed(change)
    own_unit = f"{layout.UNITS}/{CONTAINERD}" in change.remove
    if own_unit:
        system.attempt("systemctl", "disable", "--now", CONTAINERD)
    transaction = Transaction(record, change)
    transaction.remove_unwanted()
    if "kubelet" in change.parts:
        mending.put_back()
    if layout.FIREWALL in change.parts:
        firewall.follow_our_files()
    system.run("systemctl", "daemon-reload")
    if own_unit:
        # Ours may have stood in for a package's, which Docker or others still need.
        system.attempt("systemctl", "enable", "--now", CONTAINERD)
    elif "containerd" in change.parts:
        system.attempt("systemctl", "try-restart", CONTAINERD)
    system.attempt("systemctl", "reset-failed", KUBELET)
    transaction.commit()


def _restart(record: HostRecord, change: HostChange) -> None:
    if "kubelet" not in record.parts:
        raise MusterError("This host has no kubelet of the role's to restart. Run the role first.")
    if record.kubelet["runtime"] == "containerd":
        services.CONTAINERD.start(record.containerd, change.timeout)
    for service in services.CLUSTER_SERVICES:
        if service.name in record.parts:
            service.start({}, change.timeout, "start")
    services.KUBELET.start(record.kubelet, change.timeout)
