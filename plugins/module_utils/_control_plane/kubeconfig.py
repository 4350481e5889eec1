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
from .._clients.access import Access
from .._clients.credentials.kubeconfig import FROM_VARIABLES, OTHER_SERVERS, resolve_access
from .._clients.credentials.kubeconfig_yaml import parse, render
from .._errors import InputError
from . import reaching
from .config.spec import ClusterSpec
from .private_files import literally, make_folder
from .reaching import CERTIFIED_NAME, Route, url
from .rounds.renewal import Expiry
from .rounds.roster import Candidate
from .run import ClusterRun
from .state import Declaration, Design

_ROUTES = {
    "own": "The API answers directly.",
    "outside": "The API answers at the address that ssh connects to.",
    "ssh": "The API's port is not open to this controller, so the playbooks and modules reach it through ssh.",
}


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


def source_for_the_status(declaration: Declaration, hosts: Mapping[str, Candidate]) -> str | None:
    """The member to fetch a credential from. None if the file will do, or no member serves."""
    if (found := find(declaration)) and not found.has_expired:
        return None
    for each in filter(None, map(hosts.get, declaration.candidates)):
        if each.serves and each.membership and each.membership["cluster"] == declaration.spec.name:
            return each.host
    return None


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
    return _addressed(document, url(address), "own", {name: address}, {})


def context_name(declaration: Declaration) -> str:
    return str(declaration.cluster["context"] or declaration.spec.name)


def _cluster_of(document: dict[str, Any]) -> dict[str, Any]:
    return dict(document["clusters"][0]["cluster"])


def _route_of(document: dict[str, Any]) -> Route:
    listed = next(each for each in _cluster_of(document)["extensions"] if each["name"] == OTHER_SERVERS)["extension"]
    return "ssh" if "ssh" in listed else "outside" if "tls-server-name" in listed else "own"


def _front(spec: ClusterSpec, route: Route) -> str | None:
    """The virtual IP is in the hosts' own subnet, so it is of no use from outside."""
    if spec.endpoint:
        return spec.endpoint.url
    return url(spec.virtual_ip) if spec.virtual_ip and route != "outside" else None


def _direct(route: Route, addresses: Mapping[str, str], hosts: Mapping[str, Candidate]) -> dict[str, str]:
    """Each host's URL for kubectl."""
    ways = reaching.ways("own" if route == "ssh" else route, addresses, hosts)
    return {host: way.server for host, way in ways.items()}


def _addressed(
    document: dict[str, Any], server: str, route: Route, addresses: Mapping[str, str], hosts: Mapping[str, Candidate]
) -> dict[str, Any]:
    """kubectl ignores the extension, which lists the members."""
    cluster, members = _cluster_of(document), set(_direct(route, addresses, hosts).values())
    listed: dict[str, Any] = {"servers": sorted(members)}
    if cluster.get("tls-server-name") == CERTIFIED_NAME:
        del cluster["tls-server-name"]
    if route == "outside":
        listed["tls-server-name"] = CERTIFIED_NAME
        cluster.update({"tls-server-name": CERTIFIED_NAME} if server in members else {})
    elif route == "ssh":
        ways = sorted(reaching.ways(route, addresses, hosts).values(), key=lambda way: way.server)
        listed["ssh"] = [{"server": way.server, "command": list(way.ssh)} for way in ways]
    cluster.update(server=server, extensions=[{"name": OTHER_SERVERS, "extension": listed}])
    return {**document, "clusters": [{**document["clusters"][0], "cluster": cluster}]}


def _wanted(document: dict[str, Any], design: Design, hosts: Mapping[str, Candidate]) -> dict[str, Any]:
    """With the endpoint, else the virtual IP, else a host that is up, once the round's work is done."""
    spec, server, route = design.kubeadm.spec, _cluster_of(document).get("server", ""), _route_of(document)
    addresses = {host: address for host, address in design.addresses.items() if host != design.leaving}
    members = _direct(route, addresses, hosts)
    up = [each for host, each in members.items() if hosts[host].serves] or list(members.values())
    name = spec.endpoint.host if spec.endpoint else spec.virtual_ip
    applied = [hosts[host].applied for host in members if hosts[host].in_service]
    certified = (
        all(name in each["ClusterConfiguration"]["apiServer"]["certSANs"] for each in applied) if name else False
    )
    if (front := _front(spec, route)) and (certified or not design.stage.is_held):
        server = front
    elif server not in up:
        server = up[0]
    return _addressed(document, server, route, addresses, hosts)


def _in_use(run: ClusterRun) -> dict[str, Any] | None:
    """None if there is none, or it is not ours to change."""
    return run.unsaved_kubeconfig.read() or ((found := find(run.declaration)) and found.document) or None


def see_to(run: ClusterRun, design: Design, *, now: bool) -> list[str]:
    """Returns the plan's line for it. With `now`, the file is written."""
    found, file = find(run.declaration), run.declaration.kubeconfig
    if found is None and run.unsaved_kubeconfig.read():
        # That this controller lacks a file is no change to the cluster.
        run.report.progress(f"This check has fetched a credential and not saved it. A real run writes {file}.")
        return []
    if found is None or (run.check_mode and found.is_due(design.kubeadm.spec.renew_before)):
        return [f"write {file}"]
    if not (document := _in_use(run)):
        return []
    if now:
        _make_its_folder(file)
    wanted = _wanted(document, design, {host: run.seen(host) for host in design.addresses})
    if wanted == document:
        return []
    if now:
        write(file, wanted)
    return [f"point {file} at {_cluster_of(wanted)['server']}"]


def point_at_members(
    run: ClusterRun, addresses: Mapping[str, str], hosts: Mapping[str, Candidate], *, try_them: bool = True
) -> None:
    """Before the API is first used. The controller may have moved, or another may have replaced every host."""
    if not (document := _in_use(run)):
        return
    spec, server, route = run.declaration.spec, _cluster_of(document).get("server", ""), _route_of(document)
    answering: list[str] = []
    if try_them:
        access = resolve_access({**run.connection, "kubeconfig": document})
        trust = Access(ca=access.ca, verify=access.verify, proxy=access.proxy, origins=access.origins)
        route, answering = reaching.find(addresses, hosts, _front(spec, "own"), trust, route)
    front = _front(spec, route)
    if _addressed(document, server, route, addresses, hosts) == document and answering != [front]:
        return
    usable = answering or list(_direct(route, addresses, hosts).values())
    wanted = _addressed(document, server if server in (front, *usable) else usable[0], route, addresses, hosts)
    if route != _route_of(document):
        run.report.progress(_ROUTES[route])
    if run.declaration.saves_the_kubeconfig(run.check_mode):
        if wanted != document:
            write(run.declaration.kubeconfig, wanted)
    else:
        run.unsaved_kubeconfig.write(wanted)
        run.connection = {**run.connection, "kubeconfig": wanted}


def refuse_losing_its_server(run: ClusterRun, leaving: list[str]) -> None:
    found = find(run.declaration)
    if found and not found.document and urlsplit(run.cluster.access.server).hostname in leaving:
        raise InputError(
            "muster_kubeconfig",
            f"{run.declaration.kubeconfig} names {run.cluster.access.server}, which is to leave the control plane, and "
            "a file that you have written is never changed. Point it at a host that stays.",
        )


def _make_its_folder(file: Path) -> None:
    file = file.resolve()
    # A kubeconfig that needs no change may be on a read-only volume.
    if not file.exists() or os.access(file.parent, os.W_OK):
        make_folder(file.parent, literally(file.name), f".{literally(file.name)}.*.partial")


def write(file: Path, document: dict[str, Any]) -> None:
    file = file.resolve()
    _make_its_folder(file)
    with tempfile.NamedTemporaryFile(
        dir=file.parent, prefix=f".{file.name}.", suffix=".partial", delete=False
    ) as draft:
        draft.write(render(document, like=b""))
    os.replace(draft.name, file)
