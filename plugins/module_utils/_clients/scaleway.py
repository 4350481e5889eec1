"""The pool calls of Scaleway's Kubernetes API, with a timeout on every request and retries where they are safe."""

from __future__ import annotations

import itertools
import json
import socket
import time
from collections.abc import Callable, Mapping
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import quote, urlencode

from .._clock import Deadline
from .scaleway_errors import NoReply, ScalewayError
from .scaleway_settings import ScalewaySettings

Object = dict[str, Any]

REQUEST_TIMEOUT = 30.0
#: How long a request is repeated through lost replies, 429 and 5xx.
PATIENCE = 60.0
#: The same for an address that has never taken a connection, which is more likely mistyped than busy.
FIRST_CONTACT_PATIENCE = 3.0
FIRST_PAUSE = 0.5
LONGEST_PAUSE = 10.0
PAGE_SIZE = 100


class Kapsule:
    """One region. A resource in a transient state is waited for until `deadline`."""

    def __init__(self, settings: ScalewaySettings, deadline: Deadline, progress: Callable[[str], None]) -> None:
        self.settings = settings
        self.deadline = deadline
        #: Whether a write took effect, or may have.
        self.wrote = False
        self._progress = progress
        self._connected = False
        # Not at the top, since it is slow to import and most runs have no Kapsule pool.
        from ansible.module_utils import urls

        self._tls = urls.make_context()
        self._open: Callable[..., Any] = urls.Request(follow_redirects="none", use_netrc=False, decompress=False).open

    def cluster(self, cluster_id: str) -> Object:
        return self._request("GET", f"clusters/{cluster_id}", "read the cluster")

    def pools(self, cluster_id: str) -> list[Object]:
        """Oldest first. The API's name filter matches substrings and misses renamed pools, so it is not used."""
        return self._list(cluster_id, "pools", {})

    def nodes(self, pool: Object) -> list[Object]:
        return self._list(pool["cluster_id"], "nodes", {"pool_id": pool["id"]})

    def find_pool(self, pool_id: str) -> Object | None:
        return self._unless_missing("GET", f"pools/{pool_id}", "read the pool")

    def kubelet_args(self, version: str) -> list[str] | None:
        """The keys that this version allows, or None if Scaleway no longer lists the version."""
        found = self._unless_missing("GET", f"versions/{quote(version, safe='')}", f"describe version {version}")
        return list(found.get("available_kubelet_args") or {}) if found else None

    def create_pool(self, cluster_id: str, body: Object) -> Object:
        def landed() -> Object | None:
            return next((pool for pool in self.pools(cluster_id) if pool["name"] == body["name"]), None)

        return self._request("POST", f"clusters/{cluster_id}/pools", f"create pool '{body['name']}'", body, landed)

    def update_pool(self, pool: Object, body: Object) -> Object:
        return self._request("PATCH", f"pools/{pool['id']}", f"update pool '{pool['name']}'", body)

    def set_on_pool(self, pool: Object, field: str, value: object) -> Object:
        """Labels, taints and startup taints each have an endpoint of their own."""
        target = f"pools/{pool['id']}/set-{field.replace('_', '-')}"
        return self._request("PUT", target, f"set the {field} of pool '{pool['name']}'", {field: value})

    def upgrade_pool(self, pool: Object, version: str) -> Object:
        def landed() -> Object | None:
            found = self.find_pool(pool["id"])
            return found if found and found["version"] == version else None

        doing = f"upgrade pool '{pool['name']}'"
        return self._request("POST", f"pools/{pool['id']}/upgrade", doing, {"version": version}, landed)

    def delete_pool(self, pool: Object) -> None:
        self._unless_missing("DELETE", f"pools/{pool['id']}", f"delete pool '{pool['name']}'")

    def _list(self, cluster_id: str, kind: str, filters: Mapping[str, str]) -> list[Object]:
        found: dict[str, Object] = {}
        doing = f"list the cluster's {kind} in {self.settings.region}"
        for page in itertools.count(1):
            query = urlencode({**filters, "order_by": "created_at_asc", "page": page, "page_size": PAGE_SIZE})
            reply = self._request("GET", f"clusters/{cluster_id}/{kind}?{query}", doing, holding=kind)
            before = len(found)
            found.update((item["id"], item) for item in reply[kind])
            if len(found) == before or len(found) >= reply["total_count"]:
                break
        return list(found.values())

    def _unless_missing(self, method: str, target: str, doing: str) -> Object | None:
        try:
            return self._request(method, target, doing)
        except ScalewayError as error:
            # A bare 404 comes from a wrong api_url, and must not pass for "already gone".
            if error.kind == "not_found":
                return None
            raise

    def _request(
        self,
        method: str,
        target: str,
        doing: str,
        body: Object | None = None,
        landed: Callable[[], Object | None] = lambda: None,
        *,
        holding: str = "name",
    ) -> Object:
        """A POST is not safe to repeat blindly, so after any doubt `landed` is asked whether it took effect."""
        patience, first_contact = Deadline(PATIENCE), Deadline(FIRST_CONTACT_PATIENCE)
        pause, in_doubt, shown = FIRST_PAUSE, False, ""
        while True:
            limit: Deadline | None
            try:
                reply = self._exchange(method, target, doing, body, holding)
            except NoReply as error:
                failure: NoReply | ScalewayError = error
                self._connected |= error.connected
                in_doubt, limit = True, patience if self._connected else first_contact
            except ScalewayError as error:
                failure, self._connected = error, True
                in_doubt |= error.status >= 500
                pause = max(pause, min(error.retry_after, LONGEST_PAUSE))
                limit = patience if error.status == 429 or error.status >= 500 else None
                if error.kind == "transient_state":
                    limit, patience = self.deadline, Deadline(PATIENCE)
            else:
                self._connected = True
                self.wrote |= method != "GET"
                return reply
            self.wrote |= in_doubt and method != "GET"
            again = limit is not None and not limit.passed
            if limit and again:
                if str(failure) != shown:
                    shown = str(failure)
                    self._progress(f"{shown.rpartition('. ')[0]}; trying again")
                time.sleep(min(pause, limit.remaining))
                pause = min(pause * 2, LONGEST_PAUSE)
            if in_doubt and (found := landed()):
                return found
            if not again:
                raise failure

    def _exchange(self, method: str, target: str, doing: str, body: Object | None, holding: str) -> Object:
        settings = self.settings
        headers = {"X-Auth-Token": settings.secret_key, "Accept": "application/json"}
        deadline = Deadline(REQUEST_TIMEOUT)
        try:
            try:
                reply = self._open(
                    method,
                    f"{settings.api_url}/k8s/v1/regions/{settings.region}/{target}",
                    data=None if body is None else json.dumps(body),
                    headers=headers if body is None else {**headers, "Content-Type": "application/json"},
                    http_agent="muster.kube",
                    timeout=REQUEST_TIMEOUT,
                    context=self._tls,
                )
            except HTTPError as error:
                with error:
                    content = _read(error.fp, deadline) if isinstance(error.fp, HTTPResponse) else b""
                raise ScalewayError(doing, error.code, content, error.headers.get("Retry-After", "")) from None
            with reply:
                content = _read(reply, deadline)
        except (OSError, HTTPException, ValueError) as error:
            inner = error.reason if isinstance(error, URLError) else error
            cause = getattr(inner, "strerror", None) or str(inner) or type(inner).__name__
            raise NoReply(settings.api_url, doing, cause, connected=not isinstance(error, URLError)) from None
        try:
            parsed = json.loads(content)
        except ValueError:
            parsed = None
        if not isinstance(parsed, dict) or holding not in parsed:
            raise ScalewayError(doing, reply.status, b"")
        return parsed


def _read(reply: HTTPResponse, deadline: Deadline) -> bytes:
    """The socket's timeout starts anew with every byte, so a reply that trickles needs a deadline too."""
    chunks = []
    while chunk := reply.read1(1 << 16):
        chunks.append(chunk)
        if deadline.passed:
            raise socket.timeout("timed out")
    if reply.length:
        raise ConnectionError("the reply broke off")
    return b"".join(chunks)
