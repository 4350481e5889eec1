"""How an add-on was when it was last ready, kept from the start of an update until that is ready or rolled back."""

from __future__ import annotations

import base64
import gzip
import json
from collections.abc import Iterable
from dataclasses import dataclass, field

from .._clients.kubernetes import ApiError, Cluster, if_permitted, path
from .._clients.system_namespace import create_in_system_namespace
from .._formats import Formats
from .._labels import SYSTEM_NAMESPACE
from .objects import Object, Ref
from .record import record_name

_FORMATS = Formats({})


@dataclass(frozen=True)
class LastGood:
    #: Of a manifest: each object that has been changed since, as it was. None for one that has been created.
    objects: dict[Ref, Object | None] = field(default_factory=dict)
    #: Of a chart: the revision, and the digest of its chart.
    revision: int = 0
    chart: str = ""


class LastGoodStore:
    """A Secret, since the objects may be Secrets. Where none can be written, only this run can roll back."""

    def __init__(self, cluster: Cluster, addon: str) -> None:
        self._cluster, self._name = cluster, record_name(addon)
        self._path = path("secrets", self._name, namespace=SYSTEM_NAMESPACE)
        self._kept: LastGood | None = None

    def find(self) -> LastGood | None:
        with if_permitted():
            if not self._kept and (stored := self._cluster.find(self._path)):
                document = json.loads(gzip.decompress(base64.b64decode(stored["data"]["last-good"])))
                _FORMATS.refuse_newer(f"The Secret {SYSTEM_NAMESPACE}/{self._name}", document["format"])
                objects = {Ref(*ref): body for ref, body in document["objects"]}
                self._kept = LastGood(objects, document["revision"], document["chart"])
        return self._kept

    def keep(self, good: LastGood) -> None:
        self._kept, document = good, {**vars(good), "objects": list(good.objects.items()), "format": _FORMATS.newest}
        packed = base64.b64encode(gzip.compress(json.dumps(document).encode())).decode()
        body = {"metadata": {"name": self._name}, "data": {"last-good": packed}}
        try:
            if self._cluster.find(self._path):
                self._cluster.replace(self._path, body)
            else:
                create_in_system_namespace(self._cluster, "secrets", body)
        except ApiError as error:
            # It is not permitted, or too large.
            if error.status not in (403, 413, 422):
                raise

    def drop(self) -> None:
        with if_permitted():
            if self.find():
                self._cluster.delete(self._path)
        self._kept = None


def with_earlier(touched: Iterable[tuple[Ref, Object | None]], earlier: LastGood | None) -> LastGood:
    return LastGood({**dict(touched), **(earlier.objects if earlier else {})})
