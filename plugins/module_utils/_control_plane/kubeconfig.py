"""The user's kubeconfig for a cluster from muster_cluster."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .. import _certificates as certificates
from .._agent import layout
from .._clients.credentials.kubeconfig import FROM_VARIABLES, OTHER_SERVERS, resolve_access
from .._clients.credentials.kubeconfig_yaml import parse, render
from .._errors import InputError
from .private_files import make_folder
from .rounds.renewal import Expiry
from .rounds.roster import Candidate
from .run import ClusterRun
from .state import Declaration, Design


@dataclass(frozen=True)
class Found:
    """What the file holds now."""

    ca: list[str]
    #: None for a file that somebody else wrote or added to, which is used and never changed.
    document: dict[str, Any] | None = field(repr=False)
    #: Of its client certificate, if it has one.
    expiry: Expiry | None

    @property
    def has_expired(self) -> bool:
        return bool(self.document and self.expiry and self.expiry.expires <= time.time())

    def is_due(self, renew_before: int | None) -> bool:
        return bool(self.document and self.expiry and self.expiry.is_due(renew_before, time.time()))


def find(declaration: Declaration) -> Found | None:
    file = declaration.kubeconfig
    if not file.exists() or (file.is_file() and not file.stat().st_size):
        return None
    access = resolve_access({**declaration.cluster, FROM_VARIABLES: True})
    document = parse(file.read_bytes())
    entries = [document.get(kind) or [] for kind in ("clusters", "users", "contexts")]
    ours = all(len(each) == 1 for each in entries) and OTHER_SERVERS in str(entries[0][0]["cluster"].get("extensions"))
    return Found(certificates.blocks(access.ca or ""), document if ours else None, Expiry.of("", access.cert or ""))


def is_for(found: Found, ca: str) -> bool:
    return bool(set(found.ca) & set(certificates.blocks(ca)))


def refuse_another_cluster(found: Found, ca: str, declaration: Declaration) -> None:
    if not is_for(found, ca):
        raise InputError(
            "muster_kubeconfig",
            f"{declaration.kubeconfig} is for another cluster than '{declaration.spec.name}', and is never "
            "overwritten. Move the file, or name another.",
        )


def for_user(admin: str, declaration: Declaration, address: str) -> dict[str, Any]:
    """From the text of kubeadm's admin.conf, and the address of the host that it came from."""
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
    return _addressed(document, _url(address), [_url(address)])


def context_name(declaration: Declaration) -> str:
    return str(declaration.cluster["context"] or declaration.spec.name)


def _url(address: str) -> str:
    return f"https://{address}:{layout.API_PORT}"


def _addressed(document: dict[str, Any], server: str, members: list[str]) -> dict[str, Any]:
    """kubectl ignores the list of the members."""
    entry, others = document["clusters"][0], [{"name": OTHER_SERVERS, "extension": {"servers": sorted(members)}}]
    return {
        **document,
        "clusters": [{**entry, "cluster": {**entry["cluster"], "server": server, "extensions": others}}],
    }


def _wanted(document: dict[str, Any], design: Design, hosts: Mapping[str, Candidate], *, done: bool) -> dict[str, Any]:
    """With the endpoint, else the virtual IP, else a host that is up. `done` is once the round's work is."""
    spec, server = design.kubeadm.spec, document["clusters"][0]["cluster"].get("server")
    members = {host: _url(address) for host, address in design.addresses.items() if host != design.leaving}
    up = [url for host, url in members.items() if hosts[host].serves] or list(members.values())
    name = spec.endpoint.host if spec.endpoint else spec.virtual_ip
    applied = [hosts[host].applied for host in members if hosts[host].in_service]
    certified = all(name in each["ClusterConfiguration"]["apiServer"]["certSANs"] for each in applied)
    if name and (certified or (done and not design.stage.is_held)):
        server = spec.endpoint.url if spec.endpoint else _url(name)
    elif server not in up:
        server = up[0]
    return _addressed(document, server, list(members.values()))


def see_to(run: ClusterRun, design: Design, *, now: bool) -> list[str]:
    """Returns the plan's line for it. With `now`, the file is written."""
    found, file = find(run.declaration), run.declaration.kubeconfig
    if found is None or (run.check_mode and found.is_due(design.kubeadm.spec.renew_before)):
        return [f"write {file}"]
    hosts = {host: run.seen(host) for host in design.addresses}
    wanted = found.document and _wanted(found.document, design, hosts, done=True)
    if not wanted or wanted == found.document:
        return []
    if now:
        write(file, wanted)
    return [f"point {file} at {wanted['clusters'][0]['cluster']['server']}"]


def point_at_members(run: ClusterRun, design: Design, hosts: Mapping[str, Candidate]) -> None:
    """Before the API is first used, since another controller may have replaced every host that the file names."""
    found = find(run.declaration)
    if found and found.document and not run.check_mode:
        known = found.document["clusters"][0]["cluster"]["extensions"][0]["extension"]["servers"]
        if set(known) != set(map(_url, design.addresses.values())):
            write(run.declaration.kubeconfig, _wanted(found.document, design, hosts, done=False))


def refuse_losing_its_server(run: ClusterRun, leaving: list[str]) -> None:
    found = find(run.declaration)
    if found and not found.document and urlsplit(run.cluster.access.server).hostname in leaving:
        raise InputError(
            "muster_kubeconfig",
            f"{run.declaration.kubeconfig} names {run.cluster.access.server}, which is to leave the control plane, and "
            "a file that you have written is never changed. Point it at a host that stays.",
        )


def write(file: Path, document: dict[str, Any]) -> None:
    file = file.resolve()
    make_folder(file.parent)
    with tempfile.NamedTemporaryFile(dir=file.parent, prefix=f".{file.name}.", delete=False) as draft:
        draft.write(render(document, like=b""))
    os.replace(draft.name, file)
