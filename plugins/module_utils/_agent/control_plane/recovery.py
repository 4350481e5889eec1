"""What a control-plane host does with no run: it keeps snapshots, and stands down if a restore has replaced it.

systemd runs this from a copy in /etc/muster. _host/recovery.py lists the modules that the copy needs.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import time
from collections.abc import Iterable
from urllib.parse import urlsplit

from ..._errors import MusterError
from .. import files, layout, system
from . import archive, etcd
from .local_api import LocalApi
from .member_record import MemberRecord, write_private

KEEP = 5
#: With less of its disk free than this, a kubelet evicts pods.
_LEAST_FREE = 0.15
#: Holds the time of the restore that replaced this host.
_REPLACED = f"{layout.STATE_DIR}/replaced"
_RECORD = "/api/v1/namespaces/muster-system/configmaps/cluster"
#: Its own API server then fails the checks of keepalived and of a load balancer too.
_SHUT = f"INPUT --protocol tcp --dport {layout.API_PORT} --jump DROP"
#: In seconds: between two looks, for how long after its start it also asks the others at each, and how often later.
_LOOK, _EAGER, _LATER = 3, 120, 60


def snapshots() -> list[str]:
    """Oldest first."""
    return sorted(system.matching(f"{layout.SNAPSHOTS}/*.tar.gz"))


def take_a_snapshot() -> None:
    record, scratch = MemberRecord.load(), f"{layout.SNAPSHOTS}/scratch"
    if record.restoring or not record.applied or _is_replaced(record):
        return
    os.makedirs(layout.SNAPSHOTS, mode=0o700, exist_ok=True)
    shutil.rmtree(scratch, ignore_errors=True)
    _make_room(2 * etcd.status(record.address).size)
    os.mkdir(scratch)
    try:
        taken = archive.write(record, scratch, draft := f"{scratch}/draft")
        with open(draft, "rb") as file:
            os.fsync(file.fileno())
        os.replace(draft, f"{layout.SNAPSHOTS}/{archive.name_of(record.cluster, taken)}.tar.gz")
    finally:
        shutil.rmtree(scratch)
    for old in snapshots()[:-KEEP]:
        files.discard(old)


def _make_room(size: int) -> None:
    """Older snapshots give way to a new one, but the newest stays until there is that."""
    disk, spare = shutil.disk_usage(layout.SNAPSHOTS), snapshots()[:-1]
    lacking = size + int(disk.total * _LEAST_FREE) - disk.free
    if lacking > sum(map(os.path.getsize, spare)):
        raise MusterError(f"No snapshot is taken, since {layout.SNAPSHOTS} lacks {lacking >> 20} MiB. Make room there.")
    while lacking > 0:
        lacking -= os.path.getsize(spare[0])
        files.discard(spare.pop(0))


def _is_replaced(record: MemberRecord) -> bool:
    return int(system.read(_REPLACED) or 0) > record.restored


def _latest_restore(servers: Iterable[str]) -> int:
    """That any of these tells of. Only a server with this cluster's own CA is believed."""
    asked = (LocalApi.as_administrator(url.hostname or "", 2, url.port or 443) for url in map(urlsplit, servers))
    return max((int(api.call("GET", _RECORD).body.get("data", {}).get("restored", 0)) for api in asked), default=0)


def _edit_the_rule(verb: str) -> bool:
    return system.attempt("iptables", "--wait", "5", "--table", "mangle", verb, *_SHUT.split()) is not None


def watch(fronts: list[str]) -> None:
    """`fronts` are the URLs of the virtual IP and the endpoint. A spare is not asked: it may hold a trial restore."""
    began, asked, may_be_shut = time.monotonic(), 0.0, True
    while True:
        with contextlib.suppress(MusterError):
            record, now = MemberRecord.load(), time.monotonic()
            is_due = now - began < _EAGER or now - asked > _LATER
            if is_due and record.applied and not (record.restoring or _is_replaced(record)):
                others = [f"https://{at}:{layout.API_PORT}" for at in record.members.values() if at != record.address]
                asked, restored = now, _latest_restore([*fronts, *others])
                if restored > record.restored:
                    write_private(_REPLACED, str(restored))
                    print("The cluster has been restored without this host, so its API is shut.", flush=True)
            if _is_replaced(record):
                may_be_shut = _edit_the_rule("--check") or _edit_the_rule("--insert")
            elif may_be_shut:
                may_be_shut = _edit_the_rule("--delete")
        time.sleep(_LOOK)


def main(verb: str, *fronts: str) -> None:
    os.umask(0o077)
    try:
        if verb == "snapshot":
            take_a_snapshot()
        elif verb == "watch":
            watch(list(fronts))
        else:
            _edit_the_rule("--delete")
            files.discard(_REPLACED)
    except (MusterError, OSError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
