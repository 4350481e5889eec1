"""The Kubernetes API as plain JSON, with a timeout on every request and retries where they are safe."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

from .._clock import Deadline, format_time
from .._errors import MusterError
from .._values import Version
from .access import Access, expired
from .connections import Upgraded
from .session import Line, Session

if TYPE_CHECKING:
    import urllib3

Object = dict[str, Any]
Query = Mapping[str, Any]

MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
_JSON = "application/json, */*"
_TABLE = "application/json;as=Table;g=meta.k8s.io;v=v1"

READ_TIMEOUT = 30
#: How long a request is retried: long enough for an API server to restart, once it has answered at all.
PATIENCE = 60
FIRST_CONTACT_PATIENCE = 2
#: A server that has just restarted refuses everyone but its administrators until it has loaded its roles.
WARM_UP = 15
PAGE_SIZE = 500

_GROUPS = {
    "batch": ("cronjobs", "jobs"),
    "apps": ("controllerrevisions", "daemonsets", "deployments", "replicasets", "statefulsets"),
    "networking.k8s.io": ("networkpolicies",),
    "storage.k8s.io": ("storageclasses",),
    "admissionregistration.k8s.io": ("validatingadmissionpolicies",),
    "policy": ("poddisruptionbudgets",),
    "coordination.k8s.io": ("leases",),
    "certificates.k8s.io": ("certificatesigningrequests",),
    "authorization.k8s.io": ("selfsubjectaccessreviews", "subjectaccessreviews"),
    "rbac.authorization.k8s.io": ("clusterrolebindings", "clusterroles", "rolebindings", "roles"),
}


def path(resource: str, name: str | None = None, *, namespace: str | None = None, sub: str | None = None) -> str:
    """The URL path of a resource, such as path("pods", "web", namespace="default", sub="log")."""
    group = next((group for group, resources in _GROUPS.items() if resource in resources), None)
    parts = [*(("namespaces", namespace) if namespace else ()), resource, name, sub]
    if {name, namespace} & {"", ".", ".."}:
        # Such a name would turn a request for one object into one for all of them.
        raise MusterError(f"'{name or namespace or ''}' cannot name one of the cluster's {resource}. Give a name.")
    root = f"/apis/{group}/v1/" if group else "/api/v1/"
    return root + "/".join(quote(part, safe=":") for part in parts if part)


class Unreachable(MusterError):
    """No reply came."""


class ApiError(MusterError):
    """The API server refused a request."""

    def __init__(self, method: str, url_path: str, status: int, body: bytes, *, repeated: bool = False) -> None:
        try:
            reply = dict(json.loads(body))
        except (TypeError, ValueError):
            reply = {}
        self.status = status
        self.reason: str = reply.get("reason") or ""
        self.details: Object = reply.get("details") or {}
        self.detail: str = reply.get("message") or " ".join(body.decode(errors="replace").split())[:200] or "no reason"
        #: An earlier try of this request may have taken effect, so a conflict may be with our own write.
        self.repeated = repeated
        remedy = {
            **dict.fromkeys((301, 302, 303, 307, 308), " A redirect is never followed, so name the final address."),
            401: " Renew the kubeconfig's credentials.",
            407: " Check the proxy's user and password.",
            403: " If this is a missing permission, grant it (see docs/rbac.md).",
        }.get(status, " Check the control plane's health, then run again." if status >= 500 else "")
        super().__init__(f"The API server refused {method} {url_path} ({status}): {self.detail.rstrip('.')}.{remedy}")


class CredentialsRefused(ApiError):
    """The credentials are not accepted, or no longer, and no better ones are to be had. `detail` says why."""

    def __init__(self, method: str, url_path: str, why: str, *, repeated: bool = False) -> None:
        super().__init__(
            method, url_path, 401, json.dumps({"reason": "Unauthorized", "message": why}).encode(), repeated=repeated
        )


@contextmanager
def if_permitted() -> Iterator[None]:
    """For checks and clean-up that a narrow role need not allow."""
    try:
        yield
    except ApiError as error:
        if error.status != 403:
            raise


@dataclass(frozen=True)
class Listing:
    items: list[Object]
    resource_version: str


#: The connection option that holds a Foreseen.
FORESEEN = "_foreseen"


@dataclass(frozen=True)
class Foreseen:
    """Under --check: what the control plane's plan would leave, for the pools to be planned against."""

    version: Version
    #: The entries of the cluster's record.
    record: Mapping[str, str]
    #: The KubeletConfiguration that nodes share, as it was and is to be declared. Both are empty if it stays.
    kubelet_before: Mapping[str, Any]
    kubelet_after: Mapping[str, Any]


class Cluster:
    """One API server. Safe to share between threads."""

    def __init__(self, session: Session, foreseen: Foreseen | None = None) -> None:
        self._session, self.foreseen = session, foreseen
        self._answered = False
        self._clock_offset = 0.0
        self._warming_up = Deadline(0)
        self._was_down = Deadline(0)
        self._granted: set[tuple[str, str, bool]] = set()

    @property
    def access(self) -> Access:
        return self._session.line.access

    @classmethod
    def connect(cls, params: Mapping[str, Any]) -> Cluster:
        """From the connection options. No request is made yet."""
        try:
            return cls(Session(params), params.get(FORESEEN))
        except ImportError:
            raise MusterError(
                "The Python package kubernetes is missing where this task runs. Install it: pip install kubernetes"
            ) from None

    def expect_a_restart(self) -> None:
        """For a task that begins just after an API server was restarted, and so cannot have seen it go down."""
        self._warming_up = Deadline(WARM_UP)

    def get(self, url_path: str, query: Query | None = None) -> Object:
        return self.request("GET", url_path, query=query)

    def find(self, url_path: str) -> Object | None:
        return self._unless_missing("GET", url_path)

    def pages(self, url_path: str, query: Query | None = None) -> Iterator[Object]:
        """A list, a page at a time, for callers that keep only a little of each object."""
        token = None
        while True:
            page = self.get(url_path, {"limit": PAGE_SIZE, **(query or {}), "continue": token})
            yield page
            token = page["metadata"].get("continue")
            if not token:
                return

    def list(self, url_path: str, *, labels: str | None = None, fields: str | None = None) -> Listing:
        items, version = [], ""
        for page in self.pages(url_path, {"labelSelector": labels, "fieldSelector": fields}):
            version = page["metadata"].get("resourceVersion", "")
            for item in page.get("items") or []:
                item["metadata"].pop("managedFields", None)
                items.append(item)
        return Listing(items, version)

    def table(self, url_path: str) -> Iterator[Object]:
        """The columns that `kubectl get` shows, by name. They are a small fraction of the objects' size."""
        reply = self.request("GET", url_path, query={"includeObject": "None"}, accept=_TABLE)
        columns = [column["name"] for column in reply["columnDefinitions"]]
        return (dict(zip(columns, row["cells"])) for row in reply.get("rows") or [])

    def create(self, url_path: str, body: Object, *, dry_run: bool = False) -> Object:
        """Give the object a name, never generateName: the request is repeated when its reply is lost."""
        return self.request("POST", url_path, body=body, query={"dryRun": "All" if dry_run else None})

    def replace(self, url_path: str, body: Object) -> Object:
        return self.request("PUT", url_path, body=body)

    def patch(self, url_path: str, body: Any, *, kind: str = MERGE_PATCH) -> Object:
        return self.request("PATCH", url_path, body=body, content_type=kind)

    def delete(self, url_path: str, *, uid: str | None = None, propagation: str = "Background") -> bool:
        """Deletes the object with its dependents. False if it was not there."""
        options = {"propagationPolicy": propagation, **({"preconditions": {"uid": uid}} if uid else {})}
        return self._unless_missing("DELETE", url_path, options) is not None

    def version(self) -> Version:
        running = Version.parse(self.get("/version").get("gitVersion", ""), "the API server's version")
        return self.foreseen.version if self.foreseen else running

    def now(self) -> float:
        """The time by the API server's clock, on which all controllers agree whatever their own clocks say."""
        if not self._answered:
            self.version()
        return time.time() + self._clock_offset

    def request(
        self,
        method: str,
        url_path: str,
        *,
        body: Any = None,
        query: Query | None = None,
        content_type: str = "application/json",
        patience: float = PATIENCE,
        accept: str = _JSON,
        warn: Callable[[str], None] | None = None,
    ) -> Object:
        """Retries lost connections, 429 and 5xx for `patience` seconds, and renews the credentials once on 401."""
        reply = self._send(
            method, url_path, query, body, content_type, patience, READ_TIMEOUT, preload=True, accept=accept
        )
        if warn:
            # Each of the server's warnings is a header of the form: 299 - "text"
            for header in reply.headers.getlist("Warning"):
                warn(header.partition('"')[2].rpartition('"')[0].replace('\\"', '"').replace("\\\\", "\\"))
        try:
            return dict(json.loads(reply.data))
        except (TypeError, ValueError):
            raise MusterError(
                f"{self.access.server} answered {url_path} with something other than JSON. "
                "Check that the kubeconfig names a Kubernetes API server."
            ) from None

    @contextmanager
    def stream(
        self, url_path: str, query: Query | None = None, *, silence: float = READ_TIMEOUT, patience: float = PATIENCE
    ) -> Iterator[Iterator[bytes]]:
        """A watch or a log, as chunks. Reading raises Unreachable if it breaks or is silent for `silence` seconds."""
        from urllib3.exceptions import HTTPError

        reply = self._send("GET", url_path, query, None, "", patience, silence, preload=False)

        def chunks() -> Iterator[bytes]:
            try:
                yield from reply.stream(1 << 16)
            except (HTTPError, OSError) as error:
                raise self._unreachable(error) from None

        try:
            yield chunks()
        finally:
            reply.close()
            reply.release_conn()

    @contextmanager
    def upgraded(
        self, url_path: str, query: Query, headers: Mapping[str, str], *, silence: float
    ) -> Iterator[Upgraded]:
        """A connection that has switched to the protocol that the headers ask for."""
        reply = self._send("GET", url_path, query, None, "", 1, silence, preload=False, more_headers=headers)
        try:
            if reply.status != 101:
                raise MusterError(
                    f"{self.access.server} does not switch to a WebSocket. Let any proxy before it pass them."
                )
            yield Upgraded(reply)
        finally:
            reply.close()
            reply.release_conn()

    def _unless_missing(self, method: str, url_path: str, body: Any = None) -> Object | None:
        try:
            return self.request(method, url_path, body=body)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def _send(
        self,
        method: str,
        url_path: str,
        query: Query | None,
        body: Any,
        content_type: str,
        patience: float,
        silence: float,
        *,
        preload: bool,
        accept: str = _JSON,
        more_headers: Mapping[str, str] | None = None,
    ) -> urllib3.BaseHTTPResponse:
        import urllib3

        arguments = urlencode({key: value for key, value in (query or {}).items() if value is not None}, doseq=True)
        target = f"{url_path}?{arguments}" if arguments else url_path
        payload = None if body is None else json.dumps(body, separators=(",", ":")).encode()
        deadline, first_contact = Deadline(patience), Deadline(FIRST_CONTACT_PATIENCE)
        pause, renewed, repeated, refusals = 0.1, False, False, 0
        right = (method, url_path, preload)
        refused: Line | None = None
        untried, of_ssh = set(self.access.other_ways), None
        while True:
            line, refused = self._line(method, url_path, refused), None
            access = line.access
            headers = [("Accept", accept), *access.impersonation, *(more_headers or {}).items()]
            headers += [("Content-Type", content_type)] if payload else []
            headers += [("Authorization", access.authorization)] if access.authorization else []
            failure: MusterError
            try:
                reply = line.connections.send(
                    method, access.server + target, headers, payload, silence=silence, preload=preload
                )
                self._note_clock(reply.headers.get("Date", ""))
                self._answered = True
                if reply.status < 300:
                    self._granted.add(right)
                    return reply
                failure = refusal = ApiError(method, url_path, reply.status, reply.data, repeated=repeated)
            except (urllib3.exceptions.HTTPError, OSError) as error:
                failure, repeated = self._unreachable(error), True
                # With ssh in the kubeconfig, the direct ways are known to be shut, so their errors say little.
                of_ssh = failure if access.ssh else of_ssh
                failure = of_ssh or failure
                untried.discard(access.way)
                self._session.move_on(line)
                if untried:
                    continue
                if not self._answered and first_contact.passed:
                    raise failure from None
                self._warming_up = self._was_down = Deadline(WARM_UP)
            else:
                if reply.status == 401 and not renewed:
                    refused, renewed = line, True
                    continue
                # One member may be at fault. If all refuse, this ends at the first again.
                if reply.status == 401 and access.other_ways and refusals <= len(access.other_ways):
                    refusals += 1
                    self._session.move_on(line)
                    continue
                # A restart can fall between two requests, or a load balancer hide it. These are then its only signs.
                if reply.status in (502, 503, 504) or (reply.status in (401, 403) and right in self._granted):
                    self._granted.discard(right)
                    self._warming_up = Deadline(WARM_UP)
                if reply.status in (502, 503, 504):
                    self._was_down = self._warming_up
                if reply.status == 401:
                    failure, final = self._refusal(refusal, method, url_path, access)
                    # The reader of a stream tries again by itself, and must learn the cause before it gives up.
                    if final or (not preload and deadline.passed and self._was_down.passed):
                        raise failure
                if reply.status in (401, 403) and not self._warming_up.passed:
                    time.sleep(0.5)
                    continue
                if reply.status not in (429, 500, 502, 503, 504):
                    raise failure
                if reply.status != 429:
                    repeated = True
                    self._session.move_on(line)
                asked = reply.headers.get("Retry-After", "")
                pause = max(pause, min(int(asked), 10)) if asked.isdigit() else pause
            if deadline.passed:
                raise failure
            time.sleep(min(pause, deadline.remaining))
            pause = min(pause * 2, 2)

    def _note_clock(self, date: str) -> None:
        if parsed := parsedate_tz(date):
            offset = mktime_tz(parsed) - time.time()
            # The header holds whole seconds, and is as old as the reply. Clocks that are this close agree.
            self._clock_offset = offset if abs(offset) > 3 else 0.0

    def _line(self, method: str, url_path: str, refused: Line | None) -> Line:
        was_logged_in = self._session.line.logged_in
        try:
            return self._session.fresh_line(refused)
        except MusterError as error:
            if not was_logged_in:
                raise
            why = f"the credentials expired or were refused, and getting new ones failed. {error}"
            raise CredentialsRefused(method, url_path, why) from None

    def _refusal(self, error: ApiError, method: str, url_path: str, access: Access) -> tuple[ApiError, bool]:
        """The server does not say what is wrong with credentials. Also tells whether waiting is sure not to help."""
        ended = expired(access, self.now())
        if ended:
            why = f"the {ended[0]} expired at {format_time(ended[1])}"
        elif access.authorization or access.cert:
            why = f"{error.detail.rstrip('.')}; the credentials have expired, were revoked, or are another cluster's"
        else:
            why = f"{error.detail.rstrip('.')}; no credentials were sent"
        return CredentialsRefused(method, url_path, why, repeated=error.repeated), ended is not None

    def _unreachable(self, error: BaseException) -> Unreachable:
        explanation = self._session.line.connections.explain(error)
        return Unreachable(f"Cannot reach the API server at {self.access.server}: {explanation}")
