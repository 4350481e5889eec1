"""Carries out an order on the node."""

from __future__ import annotations

import contextlib
import glob
import io
import os
import time
from collections.abc import Callable
from typing import Any

from .._errors import MusterError
from .._values import Version
from . import files, health, images, layout, system, teardown
from .layout import CONTAINERD, KUBELET, TARGET
from .model import HostChange
from .record import HostRecord, locked
from .runtime import Runtime

Warn = Callable[[str], None]


def carry_out(order: HostChange, warn: Warn) -> None:
    with locked():
        record = HostRecord.load()
        try:
            if order.goal == "present":
                _converge(record, order, warn)
            elif order.goal == "absent":
                _remove(record, order, warn)
            elif order.goal == "stopped":
                system.run("systemctl", "disable", "--now", KUBELET, TARGET)
            else:
                _restart(record, order)
        except OSError as error:
            raise MusterError(_explained(error)) from None


def _explained(error: Exception) -> str:
    return f"{error.filename or 'The host'}: {error.strerror}." if isinstance(error, OSError) else str(error)


def _active() -> list[str]:
    return [name for name, unit in system.units([CONTAINERD, KUBELET]).items() if unit["ActiveState"] == "active"]


def _start(unit: str, notes: dict[str, Any], timeout: float, verb: str = "restart") -> None:
    since = time.time()
    # A failure shows in the wait, which has the journal to explain it with.
    system.attempt("systemctl", verb, unit)
    if unit == CONTAINERD:
        health.runtime(notes.get("endpoint", layout.CONTAINERD_ENDPOINT), since, timeout)
    else:
        health.kubelet(notes, since, timeout)


def _converge(record: HostRecord, order: HostChange, warn: Warn) -> None:
    transaction = files.Transaction(record, order)
    before, had_images = dict(record.notes("kubelet")), list(record.images)
    # The units that may be running on something other than the last good files.
    touched = set() if record.last_good is None else {CONTAINERD, KUBELET}
    try:
        transaction.begin(_active())
        try:
            _change(transaction, before, touched, warn)
        finally:
            if "kubelet" in order.parts:
                files.discard(layout.BOOTSTRAP_KUBECONFIG)
    except (MusterError, OSError) as error:
        if set(record.images) - set(had_images):
            with contextlib.suppress(MusterError):
                images.release(Runtime(record.notes("kubelet")["endpoint"]), record, had_images)
        raise MusterError(f"{_explained(error)}\n{_undo(transaction, touched)}") from None
    transaction.commit()
    if order.images is not None and set(record.images) - set(order.images):
        images.release(Runtime(record.notes("kubelet")["endpoint"]), record, order.images)
        record.save()


def _change(transaction: files.Transaction, before: dict[str, Any], touched: set[str], warn: Warn) -> None:
    order, record = transaction.order, transaction.record
    kubelet, containerd = (order.parts.get(name) for name in ("kubelet", "containerd"))
    if order.clear_pods and before:
        touched.add(KUBELET)
        system.run("systemctl", "stop", KUBELET)
        _clear_pods(before, warn)
    # A running kubelet starts a static pod at once, so those wait for their images.
    manifests = [path for path in order.write if os.path.dirname(path) == layout.MANIFESTS]
    transaction.lay(path for path in order.write if path not in manifests)
    transaction.remove_unwanted()
    if kubelet:
        system.prepare_kernel()
        if layout.BINARY in order.write and not kubelet["notes"]["version_is_certain"]:
            _check_version(kubelet["notes"]["version"])
    if order.enable:
        system.run("systemctl", "enable", "--no-reload", *order.enable)
    if order.restart or any(path.startswith(layout.UNITS) for path in (*order.write, *order.remove)):
        system.run("systemctl", "daemon-reload")
    if containerd and CONTAINERD in order.restart:
        touched.add(CONTAINERD)
        _start(CONTAINERD, containerd["notes"], order.timeout)
    if not kubelet:
        return
    notes = kubelet["notes"]
    images.bring(Runtime(notes["endpoint"]), record, order, containerd["notes"]["snapshotter"] if containerd else None)
    transaction.lay(manifests)
    if order.bootstrap:
        for stale in glob.glob(f"{layout.CERT_DIR}/kubelet-client-*.pem"):
            os.unlink(stale)
        files.write(layout.BOOTSTRAP_KUBECONFIG, io.BytesIO(order.bootstrap.encode()), 0o600)
    if order.restart:
        if KUBELET in order.restart:
            touched.add(KUBELET)
        _start(KUBELET, notes, order.timeout, "restart" if KUBELET in order.restart else "start")
    if TARGET in order.enable:
        system.run("systemctl", "start", "--no-block", TARGET)
    if order.bootstrap:
        # The kubelet has written its own spelling of the same settings.
        transaction.lay([layout.KUBECONFIG])


def _check_version(wanted: str) -> None:
    said = system.run(layout.BINARY, "--version").split()[-1:]
    if str(Version.parse("".join(said), "kubelet_binary")) != wanted:
        raise MusterError(f"kubelet_binary: it is version {said[0]}, not {wanted}. Set kubelet_version to match.")


def _undo(transaction: files.Transaction, touched: set[str]) -> str:
    """Returns the sentence that says how the host was left."""
    record = transaction.record
    good = record.last_good["parts"] if record.last_good else record.parts
    try:
        if KUBELET in transaction.order.restart and "kubelet" not in good and record.last_good:
            ours = [TARGET] if KUBELET in record.last_good["active"] else [TARGET, KUBELET]
            system.attempt("systemctl", "disable", *ours)
        was_up = transaction.roll_back()
        system.run("systemctl", "daemon-reload")
        for unit in (unit for unit in (CONTAINERD, KUBELET) if unit in touched):
            part = good.get(unit.partition(".")[0])
            if unit not in was_up:
                system.attempt("systemctl", "stop", unit)
            elif part:
                _start(unit, part["notes"], transaction.order.timeout)
            else:
                system.run("systemctl", "restart", unit)
        transaction.forget_attempt()
    except (MusterError, OSError) as error:
        return f"The last good files were put back, but that did not help: {_explained(error)}"
    if KUBELET in was_up:
        return "The last good files were put back, and the kubelet runs on them. Correct the cause, then run again."
    return "The host's files were put back as they were. Correct the cause, then run again."


def _clear_pods(notes: dict[str, Any], warn: Warn) -> None:
    runtime = Runtime(notes["endpoint"])
    if runtime.name():
        teardown.remove_pods(runtime, warn)
    else:
        warn(f"The container runtime at {notes['endpoint']} does not answer, so its pods and images were left.")
    teardown.clear_data(notes["data_dir"])


def _remove(record: HostRecord, order: HostChange, warn: Warn) -> None:
    notes = record.notes("kubelet")
    if "kubelet" in order.parts:
        for unit in (KUBELET, TARGET):
            system.attempt("systemctl", "disable", "--now", unit)
        if KUBELET in _active():
            system.run("systemctl", "stop", KUBELET)
        runtime = Runtime(notes["endpoint"])
        if "containerd" in record.parts and not runtime.name():
            with contextlib.suppress(MusterError):
                _start(CONTAINERD, record.notes("containerd"), 30, "start")
        _clear_pods(notes, warn)
        teardown.clear_data(layout.KUBELET_HOME)
        teardown.clear_identity()
        if runtime.name():
            images.release(runtime, record, keep=())
        record.images = {}
    if f"{layout.UNITS}/{CONTAINERD}" in order.remove:
        system.attempt("systemctl", "disable", "--now", CONTAINERD)
    transaction = files.Transaction(record, order)
    transaction.remove_unwanted()
    system.run("systemctl", "daemon-reload")
    if "containerd" in order.parts:
        system.attempt("systemctl", "try-restart", CONTAINERD)
    system.attempt("systemctl", "reset-failed", KUBELET)
    transaction.commit()


def _restart(record: HostRecord, order: HostChange) -> None:
    if "kubelet" not in record.parts:
        raise MusterError("This host has no kubelet of the role's to restart. Run the role first.")
    if record.notes("kubelet")["runtime"] == "containerd":
        _start(CONTAINERD, record.notes("containerd"), order.timeout)
    _start(KUBELET, record.notes("kubelet"), order.timeout)
