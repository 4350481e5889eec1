"""Service accounts' tokens."""

from __future__ import annotations

import base64
import json
from dataclasses import dataclass

from ..._clients.kubernetes import Cluster, path


@dataclass(frozen=True)
class Claims:
    #: The id of the key that signed it, and the UID of its account.
    key: str
    account: str
    issued: int
    expires: int


def mint(cluster: Cluster, namespace: str, name: str, lifetime: int) -> str:
    where = path("serviceaccounts", name, namespace=namespace, sub="token")
    return str(cluster.create(where, {"spec": {"expirationSeconds": lifetime}})["status"]["token"])


def read(token: str) -> Claims:
    """Unverified. Raises ValueError for what is no such token."""
    header, body = (json.loads(base64.urlsafe_b64decode(f"{part}==")) for part in token.split(".")[:2])
    account = body.get("kubernetes.io", {}).get("serviceaccount", {}).get("uid", "")
    return Claims(header.get("kid", ""), account, body.get("iat", 0), body.get("exp", 0))
