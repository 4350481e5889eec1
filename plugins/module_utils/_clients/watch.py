"""Follows a collection of objects through dropped and silent connections and expired history."""

from __future__ import annotations

import json
import threading
from collections.abc import Generator, Iterator
from dataclasses import dataclass

from .kubernetes import ApiError, Cluster, Object, Unreachable

#: The server is asked to end each watch this soon, so a connection that stays silent any longer is dead.
WATCH_SECONDS = 8
SILENCE = WATCH_SECONDS + 4


@dataclass(frozen=True)
class WatchEvent:
    uid: str
    #: None if the object went while nobody was watching.
    item: Object | None
    deleted: bool = False


def changes(
    cluster: Cluster, url_path: str, stop: threading.Event, *, labels: str | None = None, fields: str | None = None
) -> Iterator[WatchEvent]:
    """Every object there is, then every change, until `stop` is set. After a gap, unchanged objects come again."""
    selectors = {"labelSelector": labels, "fieldSelector": fields}
    known: set[str] = set()
    version: str | None = None
    failures = 0
    while not stop.wait(min(0.05 * 2**failures, 2) if version or failures else 0):
        if version is None:
            # Only the list is patient, and only its failure is final.
            version = yield from _relist(cluster, url_path, selectors, known)
        query = {"watch": 1, "resourceVersion": version, "allowWatchBookmarks": 1, "timeoutSeconds": WATCH_SECONDS}
        try:
            for kind, item in _events(cluster, url_path, {**selectors, **query}):
                if stop.is_set():
                    return
                failures, version = 0, item["metadata"]["resourceVersion"]
                if kind != "BOOKMARK":
                    uid = item["metadata"]["uid"]
                    (known.discard if kind == "DELETED" else known.add)(uid)
                    yield WatchEvent(uid, item, deleted=kind == "DELETED")
            failures = 0
        except (ApiError, Unreachable) as error:
            status = error.status if isinstance(error, ApiError) else 500
            if status < 500 and status not in (401, 410, 429):
                raise
            failures = min(failures + 1, 6)
            # Listing also gets past a proxy that never lets a watch through, and a server restored from a backup.
            version = None if status in (401, 410) or failures > 1 else version


def _relist(cluster: Cluster, url_path: str, selectors: Object, known: set[str]) -> Generator[WatchEvent, None, str]:
    """Brings `known` up to date, and returns the version to watch from."""
    listed, version = set(), ""
    for page in cluster.pages(url_path, {**selectors, "limit": 200}):
        version = page["metadata"]["resourceVersion"]
        for item in page.get("items") or []:
            listed.add(item["metadata"]["uid"])
            yield WatchEvent(item["metadata"]["uid"], item)
    yield from (WatchEvent(uid, None, deleted=True) for uid in known - listed)
    known.clear()
    known.update(listed)
    return version


def _events(cluster: Cluster, url_path: str, query: Object) -> Iterator[tuple[str, Object]]:
    with cluster.stream(url_path, query, silence=SILENCE, patience=0) as chunks:
        partial = b""
        for chunk in chunks:
            *lines, partial = (partial + chunk).split(b"\n")
            for line in filter(bytes.strip, lines):
                try:
                    event = json.loads(line)
                    kind, item = event["type"], event["object"]
                except (KeyError, TypeError, ValueError):
                    raise Unreachable(f"The watch of {url_path} was garbled. Check any proxy on the way.") from None
                if kind == "ERROR":
                    raise ApiError("GET", url_path, item.get("code") or 500, json.dumps(item).encode())
                yield kind, item
