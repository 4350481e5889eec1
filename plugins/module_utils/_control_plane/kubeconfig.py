"""The user's kubeconfig for a cluster from muster_cluster."""

from __future__ import annotations

import base64
import os
import re
import socket
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .. import _certificates as certificates
from .._agent.model import ENDPOINT
from .._clients.access import Access, Way
from .._clients.credentials.kubeconfig import FROM_VARIABLES, OTHER_SERVERS, resolve_access
from .._clients.credentials.kubeconfig_yaml import parse, render
from .._errors import InputError
from . import reaching
from .config.spec import OPTION, ClusterSpec
from .declaration import Declaration
from .execution.run import ClusterRun
from .operations.base import Operation
from .planning.renewal import Expiry
from .private_files import literally, make_folder
from .reaching import CERTIFIED_NAME, Route, url
from .snapshot import Candidate, Kubeconfig

_PATIENCE_BEFORE, _PATIENCE_AT_THE_END = 5, 30
_ROUTES = {
    "own": "The API answers directly.",
    "outside": "The API answers at the address that ssh connects to.",
    "ssh": "The API's port is not open to this controller, so the playbooks and modules reach it through ssh.",
}


def _read(run: ClusterRun) -> tuple[Access, dict[str, Any] | None] | None:
    """The one in use, with its document unless somebody else wrote it or added to it. None if there is none."""
    file, unsaved = run.declaration.kubeconfig, run.unsaved_kubeconfig.read()
    if not (unsaved or _has_content(file)):
        return None
    access = resolve_access({**run.connection, "kubeconfig": unsaved or str(file)})
    document = unsaved or parse(file.read_bytes())
    entries = [document.get(kind) or [] for kind in ("clusters", "users", "contexts")]
    ours = all(len(each) == 1 for each in entries) and OTHER_SERVERS in str(entries[0][0]["cluster"].get("extensions"))
    return access, document if ours else None


def _has_content(file: Path) -> bool:
    return file.exists() and not (file.is_file() and not file.stat().st_size)


def _own_document(run: ClusterRun) -> dict[str, Any] | None:
    return found[1] if (found := _read(run)) else None


def _expiry(access: Access) -> Expiry | None:
    found = certificates.certificate(access.cert or "")
    return Expiry("", found.starts, found.expires, found.is_ca) if found else None


def describe(run: ClusterRun) -> Kubeconfig | None:
    if not (found := _read(run)):
        return None
    access, is_ours = found[0], found[1] is not None
    ca, own = access.ca or "", certificates.certificate(access.cert or "")
    expiry = _expiry(access) if is_ours else None
    return Kubeconfig(
        certificates.lineage(ca), is_ours, expiry, access.server, certificates.names(ca), own.issuer if own else ""
    )


def expiry_of_the_file(declaration: Declaration) -> Expiry | None:
    exists = _has_content(declaration.kubeconfig)
    return _expiry(resolve_access({**declaration.cluster, FROM_VARIABLES: True})) if exists else None


def is_usable(run: ClusterRun, ca: str) -> bool:
    return bool(
        (found := describe(run)) and not (found.has_expired(time.time()) or found.is_superseded(certificates.names(ca)))
    )


def keep(run: ClusterRun, document: dict[str, Any]) -> None:
    """In the user's file, or for this run alone."""
    if run.declaration.saves_the_kubeconfig:
        write(run.declaration.kubeconfig, document)
    else:
        run.unsaved_kubeconfig.write(document)
        run.connection = {**run.connection, "kubeconfig": document}


def administrators_name() -> str:
    """For the audit log. A certificate's name has at most 64 characters."""
    who = re.sub(r"[^\w.@-]", "", f"{os.environ.get('USER') or os.getuid()}@{socket.gethostname()}", flags=re.ASCII)
    return f"muster:admin:{who[:44]}:{os.urandom(3).hex()}"


def for_a_token(run: ClusterRun, user: str, token: str, namespace: str) -> dict[str, Any]:
    """It leads where the administrator's does."""
    access, name = resolve_access(run.connection), run.declaration.spec.name
    cluster = {
        "server": access.server,
        "certificate-authority-data": base64.b64encode((access.ca or "").encode()).decode(),
    }
    cluster.update({"tls-server-name": access.tls_server_name} if access.tls_server_name else {})
    own = f"{name}-{user}"
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": own, "user": {"token": token}}],
        "contexts": [{"name": own, "context": {"cluster": name, "user": own, "namespace": namespace}}],
        "current-context": own,
    }


def for_user(run: ClusterRun, admin: str, address: str) -> dict[str, Any]:
    """From the text of one of kubeadm's, and the address of the host that it came from. A renewal keeps its server."""
    given, declaration, before = parse(admin.encode()), run.declaration, _own_document(run)
    name, ca = declaration.spec.name, given["clusters"][0]["cluster"]["certificate-authority-data"]
    cluster = {**(_cluster_of(before) if before else {}), "certificate-authority-data": ca}
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": f"{name}-admin", "user": given["users"][0]["user"]}],
        "contexts": [{"name": context_name(declaration), "context": {"cluster": name, "user": f"{name}-admin"}}],
        "current-context": context_name(declaration),
    }
    return document if before else _addressed(document, url(address), "own", {name: address}, {})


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


def _is_certified(operation: Operation) -> bool:
    """Whether every API server's certificate has the endpoint, or else the virtual IP."""
    spec, hosts = (
        operation.cluster.spec,
        (operation.cluster.hosts[h] for h in operation.addresses if h != operation.leaving),
    )
    name = spec.endpoint.host if spec.endpoint else spec.virtual_ip
    return all(
        name in each.applied["ClusterConfiguration"]["apiServer"]["certSANs"] for each in hosts if each.in_service
    )


def _wanted(document: dict[str, Any], operation: Operation, *, with_front: bool = True) -> dict[str, Any]:
    """With the endpoint, else the virtual IP, else a host that is up, once the round's work is done."""
    spec, hosts = operation.cluster.spec, operation.cluster.hosts
    server, route = _cluster_of(document).get("server", ""), _route_of(document)
    addresses = {host: address for host, address in operation.addresses.items() if host != operation.leaving}
    members = _direct(route, addresses, hosts)
    up = [each for host, each in members.items() if hosts[host].serves] or list(members.values())
    if (front := _front(spec, route)) and with_front and (operation.target.edits or _is_certified(operation)):
        server = front
    elif server not in up:
        server = up[0]
    return _addressed(document, server, route, addresses, hosts)


def _fault_of_a_new_front(
    run: ClusterRun, document: dict[str, Any], wanted: dict[str, Any], patience: float = 0
) -> str:
    """Behind ssh, this controller is not expected to reach the virtual IP."""
    spec, route, server = run.operation.cluster.spec, _route_of(wanted), _cluster_of(wanted)["server"]
    is_new = server == _front(spec, route) != _cluster_of(document).get("server")
    if not is_new or (route == "ssh" and not spec.endpoint):
        return ""
    return reaching.fault_of(_trust(run, wanted).by(Way(server)), patience)


def _trust(run: ClusterRun, document: dict[str, Any] | str) -> Access:
    access = resolve_access({**run.connection, "kubeconfig": document})
    return Access(ca=access.ca, verify=access.verify, proxy=access.proxy, origins=access.origins)


def refuse_a_dead_endpoint(run: ClusterRun) -> None:
    """Before the certificates get its name, since they lose the old endpoint's at the same time."""
    endpoint = run.operation.cluster.spec.endpoint
    if endpoint and not _is_certified(run.operation):
        trust = _trust(run, run.connection["kubeconfig"])
        if fault := reaching.fault_of(trust.by(Way(endpoint.url, CERTIFIED_NAME)), _PATIENCE_BEFORE):
            raise InputError(
                f"{OPTION}.endpoint",
                f"the check '{ENDPOINT}' fails: {fault}. Nothing was changed. Have it forward to the control plane "
                "first. If it cannot until the certificates have its name, add that to extra_sans first.",
            )


def insist_on_the_endpoint(run: ClusterRun) -> bool:
    """At the end of a run that could not point the file there earlier. Says whether it does so now."""
    document, operation, file = _own_document(run), run.operation, run.declaration.kubeconfig
    if not (document and operation.plans_hosts) or run.state.round.read().plan.waits:
        return False
    if fault := _fault_of_a_new_front(run, document, wanted := _wanted(document, operation), _PATIENCE_AT_THE_END):
        raise InputError(
            f"{OPTION}.{'endpoint' if operation.cluster.spec.endpoint else 'virtual_ip'}",
            f"the check '{ENDPOINT}' fails: {fault}. {file} names a control-plane host instead. Correct it, or let "
            "this controller reach it.",
        )
    if wanted != document:
        write(file, wanted)
    return wanted != document


def update(run: ClusterRun, *, now: bool, shown: Sequence[Sequence[str]] = ()) -> list[str]:
    """With `now`, writes the file. Returns the plan's line, unless a check has `shown` that in an earlier plan."""
    found, file, lines = _read(run), run.declaration.kubeconfig, []
    if found is None:
        lines = [f"write {file}"]
    # A check that has only fetched a credential has no file to point anywhere.
    elif (document := found[1]) and _has_content(file):
        if now:
            _make_its_folder(file)
        if (wanted := _wanted(document, run.operation)) != document:
            server = _cluster_of(wanted)["server"]
            moves = server != _cluster_of(document).get("server")
            lines = [f"point {file} at {server}" if moves else f"list the control-plane hosts anew in {file}"]
            if now:
                is_dead = _fault_of_a_new_front(run, document, wanted)
                write(file, _wanted(document, run.operation, with_front=not is_dead))
    return [line for line in lines if not (run.declaration.check_mode and any(line in each for each in shown))]


def point_at_members(
    run: ClusterRun,
    spec: ClusterSpec,
    addresses: Mapping[str, str],
    hosts: Mapping[str, Candidate],
    *,
    try_them: bool = True,
) -> None:
    """Before the API is first used. The controller may have moved, or another may have replaced every host."""
    if not (document := _own_document(run)):
        return
    server, route = _cluster_of(document).get("server", ""), _route_of(document)
    answering: list[str] = []
    if try_them:
        route, answering = reaching.find(addresses, hosts, _front(spec, "own"), _trust(run, document), route)
    front = _front(spec, route)
    if _addressed(document, server, route, addresses, hosts) == document and answering != [front]:
        return
    usable = answering or list(_direct(route, addresses, hosts).values())
    wanted = _addressed(document, server if server in (front, *usable) else usable[0], route, addresses, hosts)
    if route != _route_of(document):
        run.report.progress(_ROUTES[route])
    if wanted != document:
        keep(run, wanted)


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
