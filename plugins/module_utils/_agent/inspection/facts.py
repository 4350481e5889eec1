"""Everything that the controller needs to know about a host, in one look that changes nothing."""

from __future__ import annotations

import contextlib
import glob
import json
import os
import re
import socket
import stat
import sys
import time
from typing import Any

from ..._errors import MusterError
from .. import layout, system
from ..checks import probe, service_rules
from ..containers.runtime import Runtime
from ..control_plane import etcd_data, member_record, observation, rotating, run_lock
from ..model import Facts, FactsRequest, HostAddress, Seen
from ..record import HostRecord, locked
from . import firewalls, foreign, machine, swap

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_CONTROL_PLANE = (f"{layout.PKI}/ca.key", f"{layout.MANIFESTS}/kube-apiserver.yaml", layout.MEMBER_RECORD)
_LONGEST_TEXT = 1 << 17


def gather(request: FactsRequest) -> Facts:
    if os.geteuid() != 0:
        raise MusterError("The role needs root on the host. Let the ssh user use sudo, and leave become on.")
    if not os.path.isdir("/run/systemd/system"):
        return Facts(systemd=False, node_name=request.node_name or socket.gethostname().lower())
    with locked():
        return _gather(request, HostRecord.load())


def _gather(request: FactsRequest, record: HostRecord) -> Facts:
    notes = record.kubelet
    added = [f"{name}.service" for name in layout.CLUSTER_SERVICES if name in record.parts]
    units = system.units([layout.KUBELET, layout.CONTAINERD, layout.TARGET, *added])
    kubelet = units[layout.KUBELET]
    other = None if notes else foreign.kubelet(kubelet)
    hostname = socket.gethostname().strip().lower()
    node_name = notes.get("node_name") or request.node_name or foreign.node_name(other) or hostname
    asked = request.probe or notes.get("probe")
    endpoint = request.endpoint or record.containerd.get("endpoint", layout.CONTAINERD_ENDPOINT)
    files = _files(record, request.watch)
    membership, built = member_record.describe(), record.notes("kubelet").get("built", {})
    absent, links = system.absent_modules(), _links()
    return Facts(
        hostname=hostname,
        node_name=node_name,
        machine_id=system.read("/etc/machine-id").strip(),
        arch=_ARCHITECTURES.get(os.uname().machine, os.uname().machine),
        family=family(system.read("/etc/os-release")),
        cgroup_version=2 if os.path.exists("/sys/fs/cgroup/cgroup.controllers") else 1,
        kernel=os.uname().release,
        glibc=system.glibc(),
        python=Facts.python if os.path.realpath(Facts.python) == os.path.realpath(sys.executable) else sys.executable,
        swap=len(system.read("/proc/swaps").splitlines()) > 1,
        swap_fits=swap.fits_in_memory(),
        swap_at_boot=swap.at_boot(),
        firewalls=firewalls.found(),
        ufw_rules=list(firewalls.ufw_rules()),
        ssh_client=machine.ssh_client(),
        container=machine.is_container(),
        missing_cgroups=machine.missing_cgroups(),
        enforces_selinux=machine.enforces_selinux(),
        boot_line=machine.boot_line(),
        resolv_confs=machine.resolv_confs(),
        bridge_ports=machine.bridge_ports(),
        addresses=_addresses(links, request.addresses),
        networks=networks(links or [], system.read("/proc/net/route")),
        ports=_ports(kubelet["MainPID"]),
        missing_tools=[
            tool for tool in (*layout.TOOLS, "runc", "haproxy", "keepalived", "wg") if not system.which(tool)
        ],
        unloadable_modules=[module for module in absent if system.attempt("modprobe", "--dry-run", module) is None],
        kernel_ready=not absent and not system.unset_sysctls(),
        has_nft_queue=machine.has_nft_queue(),
        control_plane=any(map(os.path.exists, _CONTROL_PLANE)),
        membership=membership,
        observation=observation.observe(),
        rotation=rotating.held() if membership else None,
        has_etcd_data=etcd_data.has_etcd_data(membership["fixed"]["etcd_data"] if membership else request.etcd_data),
        lock_holder=run_lock.holder(),
        parts=record.parts,
        interrupted=record.last_good is not None and not record.unconfirmed,
        unconfirmed=record.unconfirmed,
        staged=os.listdir(layout.STAGED) if os.path.isdir(layout.STAGED) else [],
        taken_over=record.taken_over,
        files=files,
        texts=_texts(record) if request.texts else {},
        certificates=_certificates([layout.CA, layout.CLIENT_PEM, layout.SERVING_PEM, *request.watch]),
        active=[name for name, unit in units.items() if unit["ActiveState"] == "active"],
        enabled=[name for name, unit in units.items() if unit.get("UnitFileState") == "enabled"],
        healthy=bool(notes) and kubelet["ActiveState"] == "active" and probe.healthz(*notes["healthz"]),
        lacks_service_rules=bool(built) and service_rules.are_missing(Runtime(endpoint), built["service_subnet"]),
        overriding=foreign.overriding_drop_ins(),
        drop_ins=foreign.added_drop_ins(record.owned),
        foreign=other,
        containerd_users=foreign.containerd_users(),
        edited_runtime_config=foreign.edited_runtime_config(record),
        runtime_drop_ins={path: system.read(path) for path in sorted(glob.glob(layout.CONTAINERD_DROP_INS))},
        owned_images=list(record.images),
        api=probe.api_server(asked, node_name) if asked else {},
        **_runtime(endpoint, pins=bool(record.images)),
        clock=time.time(),
    )


def family(os_release: str) -> str:
    names = " ".join(re.findall(r"^ID(?:_LIKE)?=[\"']?([^\"'\n]*)", os_release, re.MULTILINE)).split()
    if {"debian", "ubuntu"} & set(names):
        return "debian"
    return "redhat" if {"rhel", "fedora", "centos"} & set(names) else "other"


def _files(record: HostRecord, watch: list[str]) -> dict[str, Seen]:
    patterns = [*(f"{directory}/*" for directory in layout.SHARED_DIRECTORIES), f"{layout.REGISTRIES}/*/*"]
    shared = [path for pattern in patterns for path in glob.glob(pattern)]
    owned = record.owned
    seen = {}
    for path in {*owned, *shared, *watch, layout.CONTAINERD_CONFIG}:
        with contextlib.suppress(OSError):
            status = os.stat(path)
            if stat.S_ISREG(status.st_mode):
                hashed = path in owned or os.path.dirname(path) != layout.CNI_BIN
                seen[path] = Seen(
                    digest=record.digest(path) if hashed else None,
                    mode=stat.S_IMODE(status.st_mode),
                    root=status.st_uid == status.st_gid == 0,
                )
    return seen


def _texts(record: HostRecord) -> dict[str, str]:
    shown = [path for path, entry in record.owned.items() if not entry["secret"] and os.path.isfile(path)]
    return {path: system.read(path) for path in shown if os.path.getsize(path) < _LONGEST_TEXT}


def _certificates(paths: list[str]) -> dict[str, str]:
    """Only the certificates: the kubelet keeps its key in the same file."""
    pattern = r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----"
    found = {path: "\n".join(re.findall(pattern, system.read(path))) for path in paths}
    return {path: f"{pem}\n" for path, pem in found.items() if pem}


def _links() -> list[dict[str, Any]] | None:
    listed = system.attempt("ip", "-json", "address")
    # kube-proxy gives this interface the address of every Service, on every node.
    return None if listed is None else [link for link in json.loads(listed) if link.get("ifname") != "kube-ipvs0"]


def _addresses(links: list[dict[str, Any]] | None, claimed: list[str]) -> list[str]:
    if links is None:
        return [address for address in claimed if _can_bind(address)]
    return [address["local"] for link in links for address in link.get("addr_info", []) if "local" in address]


def networks(links: list[dict[str, Any]], route_table: str) -> list[HostAddress]:
    """From the output of `ip -json address`, and the text of /proc/net/route."""
    routes = [row.split() for row in route_table.splitlines()[1:]]
    defaults = sorted((int(row[6]), row[0]) for row in routes if row[1] == row[7] == "00000000")
    return [
        HostAddress(
            interface=f"{address['local']}/{address['prefixlen']}",
            device=link["ifname"],
            mtu=link["mtu"],
            default=bool(defaults) and defaults[0][1] == link["ifname"],
        )
        for link in links
        for address in link.get("addr_info", [])
        if address.get("family") == "inet" and address.get("scope") == "global" and link["ifname"] != "lo"
    ]


def _can_bind(address: str) -> bool:
    try:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as listener:
            listener.bind((address, 0))
    except OSError:
        return False
    return True


def _ports(kubelet_pid: str) -> list[int]:
    rows = [row.split() for table in ("tcp", "tcp6") for row in system.read(f"/proc/net/{table}").splitlines()[1:]]
    own = set()
    for descriptor in glob.glob(f"/proc/{kubelet_pid}/fd/*"):
        with contextlib.suppress(OSError):
            own.add(os.readlink(descriptor))
    listening = [row for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" not in own]
    return sorted({int(row[1].rpartition(":")[2], 16) for row in listening})


def _runtime(endpoint: str, *, pins: bool) -> dict[str, Any]:
    runtime = Runtime(endpoint)
    name, version = runtime.identity() or (None, "")
    if name != "containerd":
        version = system.attempt("containerd", "--version") or ""
    release = re.search(r"(?:^|\s)v?(\d+\.\d+\.\d+)", version)
    found: dict[str, Any] = {"containerd_version": release and release[1]}
    with contextlib.suppress(MusterError):
        if name:
            pinned = runtime.pinned() if pins and name == "containerd" else []
            found.update(runtime_name=name, images=runtime.images(), pinned=pinned)
    return found
