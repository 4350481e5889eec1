"""The user's kubeconfig for a cluster from muster_cluster."""

from __future__ import annotations

import os
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import _certificates as certificates
from .._agent import layout
from .._clients.kubeconfig import FROM_VARIABLES, OTHER_SERVERS, resolve_access
from .._clients.kubeconfig_yaml import parse, render
from .._errors import InputError
from .spec import HOME
from .state import Declaration, Design


@dataclass(frozen=True)
class Found:
    """What the file holds now."""

    ca: list[str]
    #: None for a file that somebody else wrote or added to, which is used and never changed.
    document: dict[str, Any] | None = field(repr=False)


def find(declaration: Declaration) -> Found | None:
    file = declaration.kubeconfig
    if not file.exists() or (file.is_file() and not file.stat().st_size):
        return None
    access = resolve_access({**declaration.cluster, FROM_VARIABLES: True})
    document = parse(file.read_bytes())
    entries = [document.get(kind) or [] for kind in ("clusters", "users", "contexts")]
    ours = all(len(each) == 1 for each in entries) and OTHER_SERVERS in str(entries[0][0]["cluster"].get("extensions"))
    return Found(certificates.blocks(access.ca or ""), document if ours else None)


def refuse_another_cluster(found: Found, ca: str, declaration: Declaration) -> None:
    if not set(found.ca) & set(certificates.blocks(ca)):
        raise InputError(
            "muster_kubeconfig",
            f"{declaration.kubeconfig} is for another cluster than '{declaration.spec.name}', and is never "
            "overwritten. Move the file, or name another.",
        )


def for_user(admin: str, declaration: Declaration, design: Design) -> dict[str, Any]:
    """From the text of kubeadm's admin.conf."""
    given, name = parse(admin.encode()), declaration.spec.name
    cluster = {"certificate-authority-data": given["clusters"][0]["cluster"]["certificate-authority-data"]}
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": f"{name}-admin", "user": given["users"][0]["user"]}],
        "contexts": [{"name": context_name(declaration), "context": {"cluster": name, "user": f"{name}-admin"}}],
        "current-context": context_name(declaration),
    }
    return addressed(document, declaration, design)


def context_name(declaration: Declaration) -> str:
    return str(declaration.cluster["context"] or declaration.spec.name)


def addressed(document: dict[str, Any], declaration: Declaration, design: Design) -> dict[str, Any]:
    """With the endpoint, else the virtual IP, else a host that is up. kubectl ignores the list of the others."""
    spec, entry = declaration.spec, document["clusters"][0]
    urls = {host: f"https://{address}:{layout.API_PORT}" for host, address in design.addresses.items()}
    up = [url for host, url in urls.items() if design.serving[host]] or list(urls.values())
    server = entry["cluster"].get("server") if entry["cluster"].get("server") in up else up[0]
    if spec.endpoint or spec.virtual_ip:
        server = spec.endpoint.url if spec.endpoint else f"https://{spec.virtual_ip}:{layout.API_PORT}"
    others = [{"name": OTHER_SERVERS, "extension": {"servers": sorted(urls.values())}}]
    return {
        **document,
        "clusters": [{**entry, "cluster": {**entry["cluster"], "server": server, "extensions": others}}],
    }


def check_writable(file: Path) -> None:
    existing = next(parent for parent in file.resolve().parents if parent.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise InputError("muster_kubeconfig", f"{file} cannot be written. Name a path in a folder that you own.")


def write(file: Path, document: dict[str, Any]) -> None:
    file = file.resolve()
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if file.parent.parent.name == HOME:
        file.parent.chmod(0o700)
        (file.parent / ".gitignore").write_text("*\n")
    with tempfile.NamedTemporaryFile(dir=file.parent, prefix=f".{file.name}.", delete=False) as draft:
        draft.write(render(document, like=b""))
    os.replace(draft.name, file)
