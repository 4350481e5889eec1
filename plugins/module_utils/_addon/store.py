"""Keeps an add-on's record in its ConfigMap."""

from __future__ import annotations

import contextlib

from .._clients.kubernetes import JSON_PATCH, ApiError, Cluster, Object, path
from .._clients.system_namespace import create_in_system_namespace
from .._cluster.store import RECORD_LABEL
from .._errors import MusterError
from .._labels import PREFIX, SYSTEM_NAMESPACE
from .lock import AddonLock
from .record import Record, decode, encode, record_name

#: Differs after every run that held the lock, also one that left the record's data as it was.
_LAST_RUN = f"{PREFIX}last-run"


class Overtaken(Exception):
    """Another run has been at the add-on since this one looked, so it must look again."""


class Store:
    def __init__(self, cluster: Cluster, addon: str, lock: AddonLock) -> None:
        self._cluster, self._addon, self._lock = cluster, addon, lock
        self._path = path("configmaps", record_name(addon), namespace=SYSTEM_NAMESPACE)
        found = cluster.find(self._path)
        self.exists, self._version = found is not None, _version(found)
        self._data = (found.get("data") or {}) if found else None
        self.record = Record() if self._data is None else decode(addon, self._data)

    def lock(self) -> None:
        """Comes before every write, to the record or to an object."""
        if self._lock.held:
            self._lock.check()
            return
        contended = self._lock.acquire()
        self._lock.callback(self._sign)
        if contended or _version(self._stored()) != self._version:
            raise Overtaken

    def save(self, record: Record) -> None:
        """Writes it if it differs, unless another run has written since this one read."""
        if self.exists and record == self.record:
            return
        self.lock()
        data = encode(record)
        try:
            if self.exists:
                steps = [
                    {"op": "test", "path": "/data", "value": self._data},
                    {"op": "add", "path": "/data", "value": data},
                ]
                self._cluster.patch(self._path, steps, kind=JSON_PATCH)
            else:
                metadata = {"name": record_name(self._addon), "labels": {RECORD_LABEL: "addon"}}
                create_in_system_namespace(self._cluster, "configmaps", {"metadata": metadata, "data": data})
        except ApiError as error:
            if error.status not in (404, 409, 422):
                raise
            # The conflict is with our own write when its reply was lost and the request repeated.
            if not error.repeated or self._stored().get("data") != data:
                raise MusterError(
                    f"The record of add-on '{self._addon}' was changed by another run during this one. "
                    "Let that run end, then run again."
                ) from None
        self.exists, self._data, self.record = True, data, record

    def remove(self) -> None:
        self.lock()
        self._cluster.delete(self._path)

    def _sign(self) -> None:
        body = {"metadata": {"annotations": {_LAST_RUN: self._lock.holder.run}}}
        # The record may be gone, and another error may be on its way.
        with contextlib.suppress(MusterError):
            self._cluster.patch(self._path, body)

    def _stored(self) -> Object:
        return self._cluster.find(self._path) or {}


def _version(config_map: Object | None) -> str:
    return config_map["metadata"]["resourceVersion"] if config_map else ""
