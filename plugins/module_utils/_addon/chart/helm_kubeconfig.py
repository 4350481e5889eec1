"""A kubeconfig that takes helm to the task's own cluster as its own user, whichever options named them."""

from __future__ import annotations

import base64
from typing import Any
from urllib.parse import unquote

from ..._clients.access import Access
from ..._clients.proxies import named_proxy


def kubeconfig_for(access: Access) -> dict[str, Any]:
    cluster = {
        "server": access.server,
        # client-go refuses a CA together with insecure-skip-tls-verify.
        "certificate-authority-data": _encoded(access.ca) if access.verify else None,
        "insecure-skip-tls-verify": not access.verify,
        "tls-server-name": access.tls_server_name,
        "proxy-url": named_proxy(access),
    }
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "task",
        "contexts": [{"name": "task", "context": {"cluster": "task", "user": "task"}}],
        "clusters": [{"name": "task", "cluster": cluster}],
        "users": [{"name": "task", "user": _user(access)}],
    }


def _user(access: Access) -> dict[str, Any]:
    user: dict[str, Any] = {"client-certificate-data": _encoded(access.cert)}
    user["client-key-data"] = _encoded(access.key or access.cert)
    scheme, _, credential = (access.authorization or "").partition(" ")
    if scheme == "Bearer":
        user["token"] = credential
    elif scheme == "Basic":
        user["username"], _, user["password"] = base64.b64decode(credential).decode(errors="replace").partition(":")
    for header, value in access.impersonation:
        what, _, key = header.partition("-")[2].partition("-")
        if what.lower() == "group":
            user.setdefault("as-groups", []).append(value)
        elif what.lower() == "extra":
            user.setdefault("as-user-extra", {}).setdefault(unquote(key), []).append(value)
        else:
            user["as-uid" if what.lower() == "uid" else "as"] = value
    return user


def _encoded(pem: str | None) -> str | None:
    return base64.b64encode(pem.encode()).decode() if pem else None
