"""Keeps an add-on's record in its ConfigMap."""

from __future__ import annotations

import contextlib

from .._clients.kubernetes import JSON_PATCH, MERGE_PATCH, ApiError, Cluster, Object, path
from .._clients.system_namespace import create_in_system_namespace
from .._cluster.store import RECORD_LABEL
from .._errors import MusterError
from .._labels import PREFIX, SYSTEM_NAMESPACE
from .record import Record, decode, encode, record_name

#: When a run last saw its helm at work, in seconds since the epoch by the API server's clock.
HEARTBEAT = f"{PREFIX}helm-seen"


class Store:
    def __init__(self, cluster: Cluster, addon: str) -> None:
        self._cluster, self._addon = cluster, addon
        self._path = path("configmaps", record_name(addon), namespace=SYSTEM_NAMESPACE)
        found = cluster.find(self._path)
        self.exists = found is not None
        self._data = (found.get("data") or {}) if found else None
        self.record = Record() if self._data is None else decode(addon, self._data)

    def save(self, record: Record) -> None:
        """Writes it if it differs, unless another run has written since this one read."""
        if self.exists and record == self.record:
            return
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
        self._cluster.delete(self._path)

    def beat(self) -> None:
        """Tells other runs that helm is at work. A beat that is lost must not stop helm."""
        body = {"metadata": {"annotations": {HEARTBEAT: str(int(self._cluster.now()))}}}
        with contextlib.suppress(MusterError):
            self._cluster.request("PATCH", self._path, body=body, content_type=MERGE_PATCH, patience=0)

    def seconds_since_beat(self) -> float:
        written = (self._stored().get("metadata", {}).get("annotations") or {}).get(HEARTBEAT, "")
        return self._cluster.now() - (int(written) if written.isdecimal() else 0)

    def _stored(self) -> Object:
        return self._cluster.find(self._path) or {}
