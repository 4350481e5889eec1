"""Objects of any kind: finds where the API serves them, and reads, applies and deletes them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from urllib.parse import quote

from .._clients.kubernetes import PATIENCE, ApiError, Cluster, Unreachable
from .._clock import Deadline
from .objects import Kind, Object, Ref

_APPLY_PATCH = "application/apply-patch+yaml"
_ONLY_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
_MALFORMED = ("failed to create typed patch object", "failed to convert new object", "strict decoding error")
_API_VERSION = re.compile(r"(?:[a-z0-9][a-z0-9.-]*/)?[a-z0-9][a-z0-9-]*")


@dataclass(frozen=True)
class Resource:
    api_version: str
    kind: str
    plural: str
    namespaced: bool
    verbs: tuple[str, ...]

    def path(self, namespace: str = "", name: str = "") -> str:
        parts = [*(("namespaces", namespace) if namespace else ()), self.plural, name]
        return "/".join([_root(self.api_version), *(quote(part, safe=":") for part in parts if part)])


def _root(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def is_malformed(error: ApiError) -> bool:
    """Server-side apply answers 500 to an unknown field or a wrong type, although trying again cannot help."""
    return any(words in error.detail for words in _MALFORMED)


class Api:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._resources: dict[str, dict[str, Resource]] = {}
        self._groups: dict[str, list[str]] = {}

    def forget(self) -> None:
        """CRDs have changed what is served."""
        self._resources, self._groups = {}, {}

    def groups(self) -> dict[str, list[str]]:
        """The API versions of each group, the preferred one first."""
        if not self._groups:
            listed = self.cluster.get("/apis")["groups"]
            self._groups = {"": ["v1"]}
            self._groups.update({item["name"]: [each["groupVersion"] for each in item["versions"]] for item in listed})
        return self._groups

    def resources(self, api_version: str, patience: float = PATIENCE) -> dict[str, Resource]:
        """By kind."""
        if api_version not in self._resources:
            try:
                well_formed = _API_VERSION.fullmatch(api_version)
                reply = self.cluster.request("GET", _root(api_version), patience=patience) if well_formed else {}
            except ApiError as error:
                if error.status != 404:
                    raise
                reply = {}
            self._resources[api_version] = {
                item["kind"]: Resource(
                    api_version, item["kind"], item["name"], item["namespaced"], tuple(item.get("verbs") or ())
                )
                for item in reply.get("resources") or []
                if "/" not in item["name"]
            }
        return self._resources[api_version]

    def resource(self, kind: Kind, api_version: str | None = None) -> Resource | None:
        """In that version if it is served, else in any."""
        for version in (*filter(None, [api_version]), *self.groups().get(kind[0], ())):
            if found := self.resources(version).get(kind[1]):
                return found
        return None

    def find(self, ref: Ref, api_version: str | None = None) -> Object | None:
        resource = self.resource(ref.group_kind, api_version)
        if resource is None:
            return None
        return self.cluster.find(resource.path(ref.namespace if resource.namespaced else "", ref.name))

    def outlines(self, resource: Resource, namespace: str = "") -> Iterator[Object]:
        """Every object of the resource, with only its kind and metadata."""
        token = None
        while True:
            query = {"limit": 500, "continue": token}
            page = self.cluster.request("GET", resource.path(namespace), query=query, accept=_ONLY_METADATA)
            for item in page.get("items") or []:
                item["metadata"].pop("managedFields", None)
                yield {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": item["metadata"]}
            if not (token := page["metadata"].get("continue")):
                return

    def path_of(self, body: Object) -> str:
        ref = Ref.of(body)
        return self.resources(body["apiVersion"])[ref.kind].path(ref.namespace, ref.name)

    def apply(
        self, body: Object, manager: str, *, dry_run: bool = False, warn: Callable[[str], None] | None = None
    ) -> Object:
        """Server-side apply. The manifest wins a field that someone else has set."""
        query = {"fieldManager": manager, "force": "true", "fieldValidation": "Strict"}
        query.update({"dryRun": "All"} if dry_run else {})
        failure: Exception
        # The client's own retries would spend a minute on a misspelt field.
        for _attempt in Deadline(PATIENCE).attempts():
            try:
                return self.cluster.request(
                    "PATCH",
                    self.path_of(body),
                    body=body,
                    query=query,
                    content_type=_APPLY_PATCH,
                    patience=0,
                    warn=warn,
                )
            except Unreachable as error:
                failure = error
            except ApiError as error:
                failure = error
                if (error.status < 500 and error.status != 429) or is_malformed(error) or "webhook" in error.detail:
                    break
        raise failure

    def put_back(self, earlier: Object) -> None:
        """Over the object as it is now, if there is one, along with who owned each field."""
        where = self.path_of(earlier)
        # The first write makes us the owner of each field that it changes. The second gives those back.
        for _write in range(2):
            self._overwrite(where, earlier)

    def _overwrite(self, where: str, body: Object) -> None:
        """A custom resource takes no write that does not name the version that it replaces."""
        deadline = Deadline(PATIENCE)
        for _attempt in deadline.attempts():
            try:
                if live := self.cluster.find(where):
                    current = {key: live["metadata"][key] for key in ("uid", "resourceVersion")}
                    self.cluster.replace(where, {**body, "metadata": {**body["metadata"], **current}})
            except ApiError as error:
                if error.status != 409 or deadline.passed:
                    raise
            else:
                return

    def delete(self, live: Object) -> None:
        """Only that very object: one that has taken its name meanwhile is someone else's."""
        try:
            self.cluster.delete(self.path_of(live), uid=live["metadata"]["uid"])
        except ApiError as error:
            if error.status != 409:
                raise
